"""Predicted against measured algorithm time, on generated data that calibration never saw.

    python experiments/prediction_accuracy.py [ROUNDS [STRATEGY]]

All predictions are made before the first run. A case counts if its pilot saw at most a tenth of the rows and
its median run took a second or more. Needs about 1.5 GB of scratch space.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import finish, generate, machine, start

import bspmine

# name: rows, basket size, pattern size, items, patterns, supports
DATA = {
    "T5I2": (20_000_000, 5, 2, 1000, 2000, ["0.05%"]),
    "T10I4": (8_000_000, 10, 4, 1000, 2000, ["0.1%", "0.02%"]),
    "T15I5, 5,000 items": (3_000_000, 15, 5, 5000, 5000, ["0.1%"]),
    "T20I6": (2_500_000, 20, 6, 1000, 2000, ["0.25%"]),
    "T40I10": (1_000_000, 40, 10, 1000, 2000, ["1%", "0.5%"]),
    "T25I8, 100 items": (2_000_000, 25, 8, 100, 200, ["3%"]),
}


def main(rounds: int = 3, strategy: str = "count-distribution") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = []
        for seed, (title, (*sizes, supports)) in enumerate(DATA.items()):
            flags = zip(("--rows", "--basket-size", "--pattern-size", "--items", "--patterns"), sizes, strict=True)
            path = generate(folder / f"{seed}.dat", "--seed", seed, *(word for flag in flags for word in flag))
            jobs += [(title, path, support) for support in supports]
        finish(start("calibrate", "--out", folder / "machine.json", ranks=2))
        plans = [
            bspmine.predict(
                "apriori", path, min_support=support, ranks=[1, 2], strategy=strategy, machine=folder / "machine.json"
            )
            for _, path, support in jobs
        ]
        for attempt in range(rounds):
            for number, (_, path, support) in enumerate(jobs):
                for ranks in (1, 2):
                    out = folder / f"run-{number}-{ranks}-{attempt}"
                    finish(
                        start(
                            "run",
                            "apriori",
                            path,
                            "--min-support",
                            support,
                            f"--strategy={strategy}",
                            "--out",
                            out,
                            ranks=ranks,
                        )
                    )
                    (out / "itemsets.csv").unlink()

        print(
            f"{machine()}\n\n| data | support | ranks | pilot saw | predicted s | measured s | range | error | counts |"
        )
        print("|---|" + "--:|" * 8)
        counted = []
        for number, ((title, _, support), plan) in enumerate(zip(jobs, plans, strict=True)):
            for ranks in (1, 2):
                cases = bspmine.compare(plan, *folder.glob(f"run-{number}-{ranks}-*")).cases
                cases.sort(key=lambda case: case.run.seconds.algorithm)
                case, seen = cases[len(cases) // 2], plan.pilot.rows_read / cases[0].run.result["rows"]
                counts = seen <= 0.1 and case.run.seconds.algorithm >= 1
                counted += [case] * counts
                print(
                    f"| {title} | {support} | {ranks} | {seen:.1%} | {case.estimate.seconds.algorithm:.2f} "
                    f"| {case.run.seconds.algorithm:.2f}{'' if counts else ' (left out)'} "
                    f"| {cases[0].run.seconds.algorithm:.2f}–{cases[-1].run.seconds.algorithm:.2f} "
                    f"| {case.error:+.0%} | {case.count_error:+.0%} |"
                )
    errors = [abs(case.error) for case in counted]
    memory = [abs(case.estimate.peak_memory_bytes / case.run.peak_memory_bytes - 1) for case in counted]
    print(
        f"\n{len(counted)} cases: median error {statistics.median(errors):.0%}, worst {max(errors):.0%}; the interval "
        f"held in {sum(case.interval_held for case in counted)}; peak memory's median error "
        f"{statistics.median(memory):.0%}, worst {max(memory):.0%}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
