"""Does the prediction hold? Every algorithm and strategy, on public and on generated data.

    python experiments/accuracy_study.py FOLDER PUBLIC_DATA [--parts work,shared,…] [--only tree,mlp]

The parts are these:

    work      the predicted work against the trace of the full job, on 1 to 1,024 simulated ranks
    shared    the seconds and the memory on one and two MPI ranks of this machine
    link      the same on two ranks with a 1 Gbit link between them, which needs root
    cost      the time that predicting takes, against that of long jobs
    hard      the time that predicting takes for explosive supports and very wide tables
    demo      the demo, several times over
    counts    the stated formulas against MPI runs of more ranks than there are cores

What is in FOLDER is not made again, so a study can be stopped and taken up. Give --name to time it all once more.
"""

import argparse
from pathlib import Path

import accuracy_counts
import accuracy_demo
import accuracy_seconds
import accuracy_work
from accuracy_cases import JOBS, LONG_JOBS, data_of, hard_jobs
from common import machine

from bspmine.algorithms import FAMILIES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("public", type=Path, help="the folder with the public baskets/ and tables/")
    parser.add_argument("--parts", default="work,shared,link,cost,hard,demo,counts")
    parser.add_argument("--only", default=",".join(FAMILIES))
    parser.add_argument("--name", default="first", help="the subfolder for the calibration and the timed runs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="touch each run's memory first, and predict for that")
    parser.add_argument("--demos", type=int, default=10)
    parser.add_argument("--by-label", action="store_true", help="list the labels whose work is off")
    given = parser.parse_args()
    parts = given.parts.split(",")
    families = given.only.split(",")
    jobs = [job for job in JOBS if job.algorithm in families]
    folder = given.folder.absolute()
    public = given.public.absolute()
    timed_folder = folder / given.name
    timed_folder.mkdir(parents=True, exist_ok=True)

    print(f"{machine()}\n")
    if "work" in parts:
        accuracy_work.study(jobs, folder, public, given.by_label)
    for network in ("shared", "link"):
        if network in parts:
            accuracy_seconds.study(jobs, network, timed_folder / network, folder, public, given.rounds, given.warm)
    profile = timed_folder / "shared" / "machine.json"
    if "cost" in parts:
        for job in LONG_JOBS:
            if job.algorithm in families:
                accuracy_seconds.cost_of_predicting(job, data_of(job, folder, public), profile, timed_folder)
    if "hard" in parts:
        for words in hard_jobs(folder, public):
            if words[0] in families:
                accuracy_seconds.time_of_predicting(words, profile, timed_folder)
    if "demo" in parts:
        accuracy_demo.study(timed_folder / "demo", given.demos)
    if "counts" in parts:
        accuracy_counts.main()


if __name__ == "__main__":
    main()
