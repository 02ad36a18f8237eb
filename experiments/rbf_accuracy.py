"""Held-out accuracy of the RBF estimators beside scikit-learn's support vector machine with the same kernel.

    python experiments/rbf_accuracy.py FOLDER_OF_TABLES

Both have their default settings. A figure is the mean over five random 80/20 splits, or for over 10,000 rows is that
of one. scikit-learn gets a pipeline that imputes, standardises and codes as bspmine does for itself. The wine's quality
is a regression, scored by R².
"""

import sys
from pathlib import Path

import numpy as np
from perceptrons_accuracy import TABLES, rivals
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

import bspmine


def main(folder: str) -> None:
    print("| table | bspmine | support vectors |\n|---|--:|--:|")
    for name, reading in TABLES.items():
        frame = bspmine.read_table(Path(folder, name), **{"target": "last", **reading}).to_pandas()
        X, y, is_regression, found = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(), name.startswith("wine"), []
        theirs = rivals(False)[1].set_params(mlpclassifier=SVR() if is_regression else SVC(cache_size=1000))
        ours = bspmine.RBFRegressor() if is_regression else bspmine.RBFClassifier()
        for seed in range(1 if len(X) > 10_000 else 5):
            seen, fresh, known, truth = train_test_split(X, y, test_size=0.2, random_state=seed)
            found.append([side.fit(seen, known).score(fresh, truth) for side in (ours, theirs)])
        print(f"| {name} |", *(f"{100 * score:.1f} |" for score in np.mean(found, axis=0)), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
