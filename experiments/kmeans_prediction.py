"""Predicted against measured time and memory of k-means, at a fixed number of iterations.

    python experiments/kmeans_prediction.py [ROUNDS]

On blobs that calibration never saw. All predictions are made before the first run, and each case's median run counts.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import finish, machine, start

import bspmine
from bspmine.data.tables.blobs import Blobs

# Rows, columns, clusters, the blobs' spread, floats and strategy.
JOBS = (
    (2_000_000, 6, 20, 1.5, "float64", "rows"),
    (2_000_000, 12, 10, 0.7, "float32", "rows"),
    (600_000, 50, 30, 0.4, "float32", "rows"),
    (500_000, 24, 64, 1.0, "float64", "rows"),
    (100_000, 96, 200, 0.3, "float32", "rows"),
    (300_000, 30, 100, 0.6, "float32", "centroids"),
    (500_000, 16, 25, 0.8, "float32", "restarts"),
)


def main(rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, plans, commands = Path(name), [], []
        finish(start("calibrate", "--algorithm", "kmeans", "--out", folder / "machine.json", ranks=2))
        for number, (rows, columns, clusters, spread, dtype, strategy) in enumerate(JOBS):
            np.save(path := folder / f"{number}.npy", Blobs(rows, columns, clusters, spread, number).array(np.float32))
            options = {"clusters": clusters, "iterations": 20, "tolerance": 0.0, "dtype": dtype, "strategy": strategy}
            options |= {"restarts": 4} if strategy == "restarts" else {}
            plans.append(bspmine.predict("kmeans", path, **options, ranks=[1, 2], machine=folder / "machine.json"))
            commands.append(["run", "kmeans", path, *(f"--{flag}={value}" for flag, value in options.items())])
        for attempt in range(rounds):
            for number, command in enumerate(commands):
                for ranks in (1, 2):
                    finish(start(*command, "--out", folder / f"run-{number}-{ranks}-{attempt}", ranks=ranks))
        print(f"{machine()}\n\n| rows × columns, k | strategy | ranks |", end=" ")
        print("predicted s | measured s | error | counts | memory |")
        print("|--:|---|" + "--:|" * 6)
        errors = []
        for number, ((rows, columns, clusters, *_, strategy), plan) in enumerate(zip(JOBS, plans, strict=True)):
            for ranks in (1, 2):
                cases = bspmine.compare(plan, *folder.glob(f"run-{number}-{ranks}-*")).cases
                case = sorted(cases, key=lambda case: case.run.seconds.algorithm)[len(cases) // 2]
                memory = case.estimate.peak_memory_bytes / case.run.peak_memory_bytes - 1
                errors.append((abs(case.error), abs(memory)))
                seconds = (f"{each.seconds.algorithm:.2f} |" for each in (case.estimate, case.run))
                shares = (f"{each:+.0%} |" for each in (case.error, case.count_error, memory))
                print(f"| {rows:,} × {columns}, {clusters} | {strategy} | {ranks} |", *seconds, *shares)
    for title, each in zip(("time", "peak memory"), zip(*errors, strict=True), strict=True):
        print(f"{title}: median error {statistics.median(each):.0%}, worst {max(each):.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
