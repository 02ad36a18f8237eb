"""Test accuracy of the rules that the default options give, over ten seeds, beside a tree of depth 5.

    python experiments/genetic_accuracy.py TABLES

TABLES is the folder of the UCI tables. Spambase has no test file, so every third row is its test.
"""

import statistics
import sys
from pathlib import Path

import numpy as np

import bspmine
from bspmine.data.tables.agrawal import Agrawal


def main(tables: str) -> None:
    def read(name: str, **reading: object) -> tuple:
        frame = bspmine.read_table(Path(tables, name), **reading).to_pandas()
        return frame.iloc[:, :-1], frame.iloc[:, -1].astype(str).str.rstrip(".")

    X, y = read("spambase.data", target="last")
    is_test = np.arange(len(y)) % 3 == 0
    problems = {
        **{f"MONK {k}": [read(f"monks-{k}.{p}", target=1, ignore="last") for p in ("train", "test")] for k in (1, 3)},
        "Agrawal 2": [Agrawal(100_000, 2, seed=seed).arrays() for seed in (0, 1)],
        "adult": [read(f"adult.{part}", target="last") for part in ("data", "test")],
        "spambase": [(X[~is_test], y[~is_test]), (X[is_test], y[is_test])],
    }
    print("| table | mean | least | most rules | tree |\n|---|--:|--:|--:|--:|")
    for name, (train, test) in problems.items():
        learners = [bspmine.GeneticRuleClassifier(random_state=seed).fit(*train) for seed in range(10)]
        scores, rules = [each.score(*test) for each in learners], max(each.model_.n_rules for each in learners)
        tree = bspmine.DecisionTreeClassifier(max_depth=5).fit(*train).score(*test)
        print(f"| {name} | {statistics.mean(scores):.1%} | {min(scores):.1%} | {rules} | {tree:.1%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
