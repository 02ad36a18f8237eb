"""Waiting under even and under measured shares, when one of two ranks is three times as slow.

    python experiments/unequal_ranks.py [ROWS [ROUNDS]]

The slow rank is emulated: two busy loops share its core. Waiting is a share of the time for reading and
the algorithm, on Quest T10I4 at 0.1%: of the average rank, as reports give it, and of the one that waited more.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import CORES, finish, generate, machine, record, start

from costmodel import Trace

# The scheduler may share a core out by session and not by process, and each rank is a session of its own.
BUSY = {"args": [sys.executable, "-c", "while True: pass"], "start_new_session": True}


def main(rows: int = 10_000_000, rounds: int = 7) -> None:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "run")
        job = "run", "apriori", generate(Path(name, "quest.dat"), "--rows", rows), "--min-support", "0.1%"
        results: dict[str, list[tuple[float, ...]]] = {"even": [], "measured": []}
        answers = set()
        loops = [subprocess.Popen(**BUSY, preexec_fn=lambda: os.sched_setaffinity(0, CORES[1:2])) for _ in range(2)]
        try:
            for shares in [*results] * rounds:
                finish(start(*job, "--shares", shares, "--overwrite", "--out", out, ranks=2))
                run, trace = record(out), Trace.load(out / "trace.json")
                seconds = run["seconds"]["read"] + run["seconds"]["algorithm"]
                waits = [
                    sum(t.waiting for t in rank.labels if t.phase in ("read", "algorithm")) for rank in trace.ranks
                ]
                results[shares].append(
                    (run["counts"]["shares"][0], seconds, sum(waits) / 2 / seconds, max(waits) / seconds)
                )
                answers.add((out / "itemsets.csv").read_bytes())
        finally:
            for loop in loops:
                loop.kill()
                loop.wait()
    if len(answers) != 1:
        sys.exit("the runs' itemsets differ")
    print(f"{machine()}\n\n| shares | the fast rank's | read + algorithm s | waiting | range | the idler rank's |")
    print("|---|" + "--:|" * 5)
    for shares, each in results.items():
        share, seconds, waiting, most = zip(*each, strict=True)
        print(
            f"| {shares} | {statistics.median(share):.0%} | {statistics.median(seconds):.2f} "
            f"| {statistics.median(waiting):.1%} | {min(waiting):.0%}–{max(waiting):.0%} "
            f"| {statistics.median(most):.1%} |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
