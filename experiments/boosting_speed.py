"""The estimator of gradient boosting beside LightGBM and XGBoost, on arrays in memory: fitting and predicting.

    python experiments/boosting_speed.py [--rounds N] [--scale SHARE]

The tables and the peers' settings are those of the scoreboard, but here bspmine has one rank and as many threads as
the peers. The sides take turns, and a figure is the median of the rounds. Each side predicts its training rows.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import CORES
from races.peers_boosting import fit_lightgbm, fit_xgboost
from tables import loans

import bspmine

SHAPES = (1_000_000, 28), (200_000, 200)
WARMING_ROWS = 1000

Predictor = Callable[[np.ndarray], np.ndarray]


def by_bspmine(X: np.ndarray, y: np.ndarray, cores: int) -> Predictor:
    fitted = bspmine.GradientBoostingClassifier(n_jobs=cores, device="cpu").fit(X, y)
    return lambda rows: fitted.predict_proba(rows)[:, 1]


def by_lightgbm(layout: str, X: np.ndarray, y: np.ndarray, cores: int) -> Predictor:
    return partial(fit_lightgbm(X, y, cores, layout).predict, num_threads=cores)


SIDES = {
    "bspmine": by_bspmine,
    "LightGBM by rows": partial(by_lightgbm, "row"),
    "LightGBM by columns": partial(by_lightgbm, "col"),
    "XGBoost": lambda X, y, cores: fit_xgboost(X, y, cores).inplace_predict,
}


def lap(fit: Callable[..., Predictor], X: np.ndarray, y: np.ndarray, cores: int) -> tuple[float, float, float]:
    """Return the seconds of fitting and of predicting, and the accuracy."""
    fit(X[:WARMING_ROWS], y[:WARMING_ROWS], cores)
    began = time.perf_counter()
    predict = fit(X, y, cores)
    fitted = time.perf_counter()
    chances = predict(X)
    return fitted - began, time.perf_counter() - fitted, float(np.mean((chances > 0.5) == y))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual rows to generate")
    arguments = parser.parse_args()

    print("| table | cores | side | fit, s | predict, s | right |\n|---|--:|---|--:|--:|--:|")
    for usual_rows, n_columns in SHAPES:
        X, y = loans(round(usual_rows * arguments.scale), 7, n_columns)
        for cores in range(1, min(2, len(CORES)) + 1):
            laps: dict[str, list[Any]] = {name: [] for name in SIDES}
            for _ in range(arguments.rounds):
                for name, fit in SIDES.items():
                    laps[name].append(lap(fit, X, y, cores))
            for name, of_side in laps.items():
                fitting, predicting, accuracy = map(statistics.median, zip(*of_side, strict=True))
                figures = f"{fitting:.2f} | {predicting:.2f} | {accuracy:.2%}"
                print(f"| {len(X):,} × {n_columns} | {cores} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
