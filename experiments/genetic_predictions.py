"""Predicted against measured seconds of the algorithm, for rule learning and for users' fitness functions.

    bspmine calibrate -n 2 --algorithm ga --out machine.json
    python experiments/genetic_predictions.py machine.json TABLES

TABLES is the folder of the UCI tables. Each job runs once.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import finish, machine, record, start, timed

import bspmine

SEARCHES = {
    "Rastrigin, 100 reals": {
        "fitness": lambda x: (x * x - 10 * np.cos(2 * np.pi * x)).sum(axis=1),
        **{"genome": "real", "genes": 100, "bounds": (-5, 5), "vectorized": True, "minimize": True},
    },
    "a tour of 60 in pure Python": {
        "fitness": lambda order: sum(abs(a - b) for a in order.tolist() for b in range(20)),
        **{"genome": "permutation", "genes": 60, "generations": 60},
    },
}


def main(profile: str, tables: str) -> None:
    errors = []

    def report(name: str, estimate, seconds: float) -> None:
        errors.append(estimate.seconds.algorithm / seconds - 1)
        print(f"| {name} | {estimate.choice} | {estimate.seconds.algorithm:.2f} | {seconds:.2f} | {errors[-1]:+.0%} |")

    print(f"{machine()}\n\n| job | | predicted | measured | error |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        loans = Path(folder, "agrawal.csv")
        finish(
            start("generate", "agrawal", "--rows", 1_000_000, "--function", 5, "--perturbation", 0.05, "--out", loans)
        )
        jobs = [
            (loans, {"target": "last", "generations": 200}, ["rows", "population"]),
            (loans, {"target": "last", "generations": 30}, ["columns"]),
            (Path(tables, "adult.data"), {"target": "last"}, ["rows", "population", "columns"]),
            (Path(tables, "spambase.data"), {"target": "last"}, ["rows", "islands"]),
            (Path(tables, "letter-recognition.data"), {"target": 1, "generations": 200}, ["rows"]),
        ]
        for data, options, strategies in jobs:
            flags = [f"--{name}={value}" for name, value in options.items()]
            for strategy in strategies:
                ranks = [1, 2] if strategy == "rows" else [2]
                for each in bspmine.predict(
                    "ga", data, ranks=ranks, machine=profile, strategy=strategy, **options
                ).predictions:
                    run = "run", "ga", data, *flags, "--strategy", strategy, "--out", Path(folder, "run"), "--overwrite"
                    finish(start(*run, ranks=each.ranks))
                    report(data.stem, each, record(Path(folder, "run"))["seconds"]["algorithm"])
    for name, options in SEARCHES.items():
        fitness = options.pop("fitness")
        for each in bspmine.predict("ga", fitness, ranks=[1, 2], machine=profile, **options).predictions:
            seconds, _ = timed(lambda: bspmine.evolve(fitness, n_ranks=each.ranks, **options))  # noqa: B023
            report(name, each, seconds - each.seconds.startup)
    print(f"\nmedian error {statistics.median(map(abs, errors)):.0%}, worst {max(errors, key=abs):+.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
