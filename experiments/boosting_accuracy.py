"""Held-out scores of gradient boosting beside LightGBM's, both at their defaults, on public tables.

    python experiments/boosting_accuracy.py FOLDER_OF_TABLES [--flights FILE]

Both get the same frame, with its categories and missing values. A figure is the mean over five random 80/20 splits.
The flights are also split by time, with the last two months held out. There the five fits differ only in their seed,
which draws the sample for the bins. The last column is the largest difference between our predictions and those of
LightGBM when it loads our export.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from accuracy_cases import read_flights
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score, roc_auc_score

import bspmine

N_SPLITS = 5
LAST_TRAINING_MONTH = 10
MEASURES = {
    "AUC": lambda model, X, y: roc_auc_score(y, model.predict_proba(X)[:, 1]),
    "accuracy": lambda model, X, y: accuracy_score(y, model.predict(X)),
    "R²": lambda model, X, y: r2_score(y, model.predict(X)),
    "mean absolute error": lambda model, X, y: mean_absolute_error(y, model.predict(X)),
}
TABLES = (
    ("adult.data", "last", "AUC"),
    ("magic04.data", "last", "AUC"),
    ("spambase.data", "last", "AUC"),
    ("letter-recognition.data", 1, "accuracy"),
    ("winequality-white.csv", "quality", "R²"),
    ("winequality-white.csv", "quality", "mean absolute error"),
)

Case = tuple[str, str, pd.DataFrame, np.ndarray, list[np.ndarray]]
"""A title, a measure, X, y, and for each split whether each row is trained on."""


def random_splits(n_rows: int) -> list[np.ndarray]:
    return [np.random.default_rng(seed).permutation(n_rows) < 0.8 * n_rows for seed in range(N_SPLITS)]


def cases(folder: Path, flights_file: Path | None) -> Iterator[Case]:
    for name, target, measure in TABLES:
        frame = bspmine.read_table(folder / name, target=target).to_pandas()
        yield name, measure, frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(), random_splits(len(frame))

    flights = read_flights(flights_file)
    is_late = (flights.pop("late") == "yes").to_numpy()
    since_1970 = pd.to_datetime(flights["time_hour"]) - pd.Timestamp(0, tz="UTC")
    flights["time_hour"] = since_1970.dt.total_seconds()  # LightGBM takes no times.
    flights = flights.astype(dict.fromkeys(["carrier", "tailnum", "origin", "dest"], "category"))
    yield "flights", "AUC", flights, is_late, random_splits(len(flights))
    yield "flights, by time", "AUC", flights, is_late, [(flights["month"] <= LAST_TRAINING_MONTH).to_numpy()] * N_SPLITS


def rivals(measure: str) -> tuple[Any, Any]:
    quiet = {"n_jobs": 1, "verbose": -1}
    if measure == "R²":
        return bspmine.GradientBoostingRegressor(), lightgbm.LGBMRegressor(**quiet)
    if measure == "mean absolute error":
        return bspmine.GradientBoostingRegressor(loss="absolute_error"), lightgbm.LGBMRegressor(objective="l1", **quiet)
    return bspmine.GradientBoostingClassifier(), lightgbm.LGBMClassifier(**quiet)


def export_difference(model: Any, X: pd.DataFrame) -> float:
    loaded = lightgbm.Booster(model_str=model.to_lightgbm()).predict(model.encode(X))
    own = model.predict_proba(X) if model.classes else model.predict(X)
    return float(np.abs(loaded - (own[:, 1] if own.ndim > loaded.ndim else own)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flights", type=Path, help="the package's flights.csv.zip, which is otherwise downloaded")
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", ".*which training never saw")
    print("| table | measure | bspmine | LightGBM | export |\n|---|---|--:|--:|--:|")
    for title, measure, X, y, splits in cases(arguments.folder, arguments.flights):
        scores = []
        for seed, is_trained_on in enumerate(splits):
            sides = [side.set_params(random_state=seed) for side in rivals(measure)]
            sides = [side.fit(X[is_trained_on], y[is_trained_on]) for side in sides]
            scores.append([MEASURES[measure](side, X[~is_trained_on], y[~is_trained_on]) for side in sides])
        ours, theirs = np.mean(scores, axis=0)
        difference = export_difference(sides[0].model_, X[~is_trained_on])
        print(f"| {title} | {measure} | {ours:.4f} | {theirs:.4f} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
