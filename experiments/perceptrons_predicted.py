"""Predicted against measured algorithm time and peak memory, with the epochs fixed, for every strategy.

    python experiments/perceptrons_predicted.py [ROUNDS]

The tables are generated, and calibration never saw these networks. All predictions are made before the first run,
and each case's median run counts.
"""

import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from common import finish, machine, start
from perceptrons_vs_peers import labelled

import bspmine

# Rows, columns, strategy, ranks and options.
CASES = (
    (200_000, 24, "exemplar", 1, {"hidden": "48,48", "batch_size": 32, "epochs": 8}),
    (200_000, 24, "exemplar", 2, {"hidden": "200", "batch_size": 500, "epochs": 12, "activation": "tanh"}),
    (200_000, 24, "exemplar", 2, {"hidden": "96,96", "batch_size": 128, "epochs": 4, "exchange": "total"}),
    (200_000, 24, "exemplar", 2, {"hidden": "96,96", "batch_size": 512, "epochs": 4, "reproducible": True}),
    (200_000, 24, "restarts", 2, {"hidden": "64", "batch_size": 100, "epochs": 4, "restarts": 4}),
    (200_000, 24, "column", 2, {"hidden": "128,128", "batch_size": 512, "epochs": 2}),
    (50_000, 150, "exemplar", 1, {"hidden": "300,200", "batch_size": 200, "epochs": 2, "dtype": "float64"}),
    (50_000, 150, "exemplar", 2, {"hidden": "700,300", "batch_size": 2000, "epochs": 2, "optimizer": "sgd"}),
    (50_000, 150, "layer", 2, {"hidden": "300,300,300", "batch_size": 1000, "epochs": 2}),
    (50_000, 150, "neuron", 2, {"hidden": "500,500", "batch_size": 100, "epochs": 1}),
)


def main(rounds: int = 3, algorithm: str = "mlp", jobs: Sequence[Any] = CASES) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows, columns in {case[:2] for case in jobs}:
            np.savetxt(folder / f"{columns}.csv", np.column_stack(labelled(rows, columns)), "%.4g", ",")
        finish(start("calibrate", "--algorithm", algorithm, "--out", folder / "machine.json", ranks=2))
        same = {"target": "last", "machine": folder / "machine.json"}
        plans = [
            bspmine.predict(algorithm, folder / f"{columns}.csv", strategy=strategy, ranks=[ranks], **same, **options)
            for _, columns, strategy, ranks, options in jobs
        ]
        written = [
            [f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in case[-1].items()]
            for case in jobs
        ]
        for attempt in range(rounds):
            for number, ((_, columns, strategy, ranks, _), flags) in enumerate(zip(jobs, written, strict=True)):
                job = "run", algorithm, folder / f"{columns}.csv", "--target=last", f"--strategy={strategy}", *flags
                finish(start(*job, "--out", folder / f"run-{number}-{attempt}", ranks=ranks))
        print(f"{machine()}\n\n| strategy | ranks | options | predicted s | measured s | error | memory's error |")
        print("|---|--:|---|--:|--:|--:|--:|")
        errors = []
        for number, (plan, flags) in enumerate(zip(plans, written, strict=True)):
            cases = bspmine.compare(plan, *folder.glob(f"run-{number}-*")).cases
            case = sorted(cases, key=lambda case: case.run.seconds.algorithm)[len(cases) // 2]
            errors.append(abs(case.error))
            print(
                f"| {case.run.strategy} | {case.run.ranks} | {' '.join(flags)} | {case.estimate.seconds.algorithm:.2f} "
                f"| {case.run.seconds.algorithm:.2f} | {case.error:+.0%} "
                f"| {case.estimate.peak_memory_bytes / case.run.peak_memory_bytes - 1:+.0%} |"
            )
    print(f"\nmedian error {statistics.median(errors):.0%}, worst {max(errors):.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
