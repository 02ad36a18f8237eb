"""Held-out accuracy against scikit-learn's perceptron at equal settings, as a mean over ten random 80/20 splits.

    python experiments/perceptrons_accuracy.py FOLDER_OF_TABLES [--only NAME]

Both have 100 ReLU neurons, and Adam at a batch of 200, for up to 40 epochs, or 200 on tables of up to 1,000 rows.
scikit-learn gets a pipeline that imputes, standardises and codes as bspmine does for itself.
The wine's quality is a regression, scored by R².
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import bspmine

MONKS = {"target": 1, "ignore": "last", "categorical": range(2, 8)}
TABLES = {
    "spambase.data": {},
    "magic04.data": {},
    "letter-recognition.data": {"target": 1},
    "adult.data": {},
    "credit-g.arff": {},
    "vote.arff": {},
    "soybean.arff": {},
    **{f"monks-{number}.test": MONKS for number in (1, 2, 3)},
    "winequality-white.csv": {},
}


def rivals(is_regression: bool, **same: int) -> tuple[Any, Any]:
    name = "MLPRegressor" if is_regression else "MLPClassifier"
    coding = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    theirs = make_pipeline(coding, getattr(neural_network, name)(**same))
    theirs = TransformedTargetRegressor(theirs, transformer=StandardScaler()) if is_regression else theirs
    return getattr(bspmine, name)(**same), theirs


def scores(path: Path, reading: dict[str, Any]) -> list[float]:
    frame = bspmine.read_table(path, **{"target": "last", **reading}).to_pandas()
    X, y, found = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(), []
    for seed in range(10):
        seen, fresh, known, truth = train_test_split(X, y, test_size=0.2, random_state=seed)
        sides = rivals(path.name.startswith("wine"), max_iter=200 if len(X) <= 1000 else 40, random_state=seed)
        found.append([side.fit(seen, known).score(fresh, truth) for side in sides])
    return (100 * np.mean(found, axis=0)).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="the tables whose names begin so")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    print("| table | bspmine | scikit-learn | difference |\n|---|--:|--:|--:|")
    with threadpool_limits(1):
        for name in (name for name in TABLES if name.startswith(options.only)):
            ours, theirs = scores(options.folder / name, TABLES[name])
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours - theirs:+.2f} |", flush=True)


if __name__ == "__main__":
    main()
