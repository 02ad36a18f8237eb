"""Predicted against measured algorithm time for every strategy, on generated data that calibration never saw.

    python experiments/strategy_accuracy.py [--machine FILE]

All predictions are made before the first run, and each case runs once, on two pinned ranks.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from common import finish, generate, machine, start

import bspmine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--machine", type=Path)
    with tempfile.TemporaryDirectory() as name:
        folder, profile = Path(name), parser.parse_args().machine
        baskets, table = generate(folder / "t15.dat", "--rows", 1_500_000, "--basket-size", 15), folder / "f5.csv"
        shape = "--rows", 2_000_000, "--function", 5, "--perturbation", 0.02
        finish(start("generate", "agrawal", *shape, "--out", table, ranks=2))
        if profile is None:
            finish(start("calibrate", "--out", profile := folder / "machine.json", ranks=2))
        jobs = [
            ("apriori", baskets, {"min_support": "0.2%"}),
            ("tree", table, {"target": "class"}),
            ("forest", table, {"target": "class", "trees": 4, "max_depth": 12}),
        ]
        plans = [bspmine.predict(job, data, ranks=[2], machine=profile, **options) for job, data, options in jobs]
        print(f"{machine()}\n\n| algorithm | strategy | predicted s | measured s | error | counts | memory |")
        print("|---|---|" + "--:|" * 5)
        errors = []
        for (job, data, options), plan in zip(jobs, plans, strict=True):
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            for estimate in plan.predictions:
                out = folder / f"{job}-{estimate.strategy}"
                finish(start("run", job, data, *flags, "--strategy", estimate.strategy, "--out", out, ranks=2))
                (case,) = bspmine.compare(plan, out).cases
                errors.append(abs(case.error))
                print(
                    f"| {job} | {estimate.strategy} | {estimate.seconds.algorithm:.2f} "
                    f"| {case.run.seconds.algorithm:.2f} | {case.error:+.0%} | {case.count_error:+.0%} "
                    f"| {estimate.peak_memory_bytes / case.run.peak_memory_bytes - 1:+.0%} |"
                )
    print(f"\nmedian error {statistics.median(errors):.0%}, worst {max(errors):.0%}")


if __name__ == "__main__":
    main()
