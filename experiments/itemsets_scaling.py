"""Two ranks against one on Quest T10I4 at 0.1%, beside what two independent one-rank copies gain.

    python experiments/itemsets_scaling.py [ROWS [ROUNDS]]

Each rank is one pinned thread. The three arrangements take turns in every order, since a core that has just been
idle may be slower, and each one's median counts.
"""

import statistics
import sys
import tempfile
from itertools import cycle, islice, permutations
from pathlib import Path

from common import finish, generate, machine, record, start


def main(rows: int = 5_000_000, rounds: int = 12) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = "run", "apriori", generate(folder / "quest.dat", "--rows", rows), "--min-support", "0.1%", "--overwrite"
        arrangements = {"one rank": [(1, 0)], "two ranks": [(2, 0)], "two copies": [(1, 0), (1, 1)]}
        times: dict[str, list[tuple[float, float]]] = {arrangement: [] for arrangement in arrangements}
        answers = set()
        for order in islice(cycle(permutations(arrangements.items())), rounds):
            for arrangement, runs in order:
                outs = [folder / str(core) for _, core in runs]
                started = [
                    start(*job, "--strategy=replicated", "--threads", 1, "--out", out, ranks=ranks, first_core=core)
                    for out, (ranks, core) in zip(outs, runs, strict=True)
                ]
                for process in started:
                    finish(process)
                seconds = [record(out)["seconds"] for out in outs]
                times[arrangement].append(max((s["read"] + s["algorithm"], s["total"]) for s in seconds))
                answers |= {(out / "itemsets.csv").read_bytes() for out in outs}
    if len(answers) != 1:
        sys.exit("the runs' itemsets differ")
    print(f"{machine()}; {rows:,} baskets\n\n| | read + algorithm s | range | gain | whole command s | gain |")
    print("|---|" + "--:|" * 5)
    medians = {key: [statistics.median(column) for column in zip(*each, strict=True)] for key, each in times.items()}
    for arrangement, (work, total) in medians.items():
        jobs = len(arrangements[arrangement])
        work_gain, total_gain = (
            jobs * one / this for one, this in zip(medians["one rank"], (work, total), strict=True)
        )
        spread = f"{min(times[arrangement])[0]:.2f}–{max(times[arrangement])[0]:.2f}"
        print(f"| {arrangement} | {work:.2f} | {spread} | {work_gain:.2f} | {total:.2f} | {total_gain:.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
