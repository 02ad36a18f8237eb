"""The score of a classifier.

It has `rows`, `accuracy`, `auc` and `log_loss`, and in the order of its `classes`, their `precision`, their `recall`
and the `confusion` matrix. `ranking` explains `auc_error` and `roc`. A measure that the rows do not define is None.

A row whose label training never saw is not an error. Such rows are counted apart, in `unseen_labels`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from heapq import nsmallest
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.names import name_order, some_of
from bspmine.data.tables.table import Table
from bspmine.errors import warn
from bspmine.metrics.ranking import RANKED_CLASSES, RankingTally, RocSummary
from bspmine.metrics.targets import UNSEEN, TrueClasses
from bspmine.runtime import World
from bspmine.runtime.doubling import merge_objects

LISTED_LABELS = 1000
"""A score has a confusion matrix for up to so many classes, and lists so many labels that training never saw."""
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
"""A smaller probability counts as this in the log loss, as in scikit-learn. So a row's loss is at most 36.04."""
_LOSS_SCALE = 2**26
"""Losses are added as whole numbers at this scale, so that their order does not matter. 2³¹ of them fit in an int64."""


class ClassTally:
    """A rank's counts of a table's rows, by their true and their predicted class. `classes` are the model's."""

    def __init__(self, table: Table, classes: list[str], label_map: Mapping[str, str]) -> None:
        self._classes = classes
        self._truth = TrueClasses(table, classes, label_map)
        self._has_matrix = len(classes) <= LISTED_LABELS
        self._matrix = np.zeros(len(classes) ** 2 if self._has_matrix else 0, np.int64)
        self._true_rows = np.zeros(len(classes), np.int64)
        self._predicted_rows = np.zeros(len(classes), np.int64)
        self._correct_rows = np.zeros(len(classes), np.int64)
        self._loss = 0
        self._ranking = RankingTally(len(classes)) if len(classes) <= RANKED_CLASSES else None
        self._unseen_rows = 0
        self._unseen_labels: Counter[str] = Counter()

    def add(self, first_row: int, probabilities: Array) -> None:
        """Add the rows from `first_row` on, whose `probabilities` have the shape (rows, classes)."""
        true_classes = self._truth.between(first_row, first_row + len(probabilities))
        has_output = ~np.isnan(probabilities[:, 0])
        self._add_unseen(first_row, has_output & (true_classes == UNSEEN))
        scored = np.flatnonzero(has_output & (true_classes >= 0))
        if len(scored) < len(probabilities):
            true_classes = true_classes[scored]
            probabilities = probabilities.take(scored, axis=0)

        predicted = probabilities.argmax(axis=1)
        np.add.at(self._true_rows, true_classes, 1)
        np.add.at(self._predicted_rows, predicted, 1)
        np.add.at(self._correct_rows, predicted, (true_classes == predicted).astype(np.int64))
        if self._has_matrix:
            np.add.at(self._matrix, true_classes * len(self._classes) + predicted, 1)

        of_true_class = probabilities[np.arange(len(scored)), true_classes].astype(np.float64)
        losses = -np.log(np.fmax(of_true_class, _LEAST_PROBABILITY).clip(max=1))
        self._loss += int(np.rint(losses * _LOSS_SCALE).astype(np.int64).sum())
        if self._ranking:
            self._ranking.add(true_classes, probabilities)

    def _add_unseen(self, first_row: int, is_unseen: Array) -> None:
        if not is_unseen.any():
            return
        for label, n_rows in self._truth.labels_of(first_row, is_unseen):
            self._unseen_labels[label] += n_rows
            self._unseen_rows += n_rows
        if len(self._unseen_labels) > 2 * LISTED_LABELS:
            self._unseen_labels = Counter({label: self._unseen_labels[label] for label in _listed(self._unseen_labels)})

    def score(self, world: World) -> dict[str, Any]:
        """Return the score of all ranks' rows, and warn of any labels that training never saw."""
        by_class = self._true_rows, self._predicted_rows, self._correct_rows
        counts = np.concatenate([[self._loss, self._unseen_rows], *by_class, self._matrix])
        world.allreduce(counts, label="scores", out=counts)
        loss, unseen_rows = counts[:2].tolist()
        true_rows, predicted_rows, correct_rows, matrix = np.split(counts[2:], len(self._classes) * np.arange(1, 4))
        rows = int(true_rows.sum())
        ranking = self._ranking.summary(world) if self._ranking else RocSummary()

        score = {
            "rows": rows,
            **_hit_rates(true_rows, predicted_rows, correct_rows),
            "auc": ranking.auc,
            "auc_error": ranking.auc_error,
            "log_loss": loss / (_LOSS_SCALE * rows) if rows else None,
            "classes": self._classes,
            "confusion": matrix.reshape(len(self._classes), -1).tolist() if self._has_matrix else None,
            "unseen_labels": self._all_unseen_labels(world, unseen_rows) if unseen_rows else {},
        }
        if rows:
            score["baseline"] = _baseline(self._classes, true_rows, has_auc=ranking.auc is not None)
        if ranking.roc:
            score["roc"] = ranking.roc
        if sum(score["unseen_labels"].values()) < unseen_rows:
            score["unseen_rows"] = unseen_rows
        return score

    def _all_unseen_labels(self, world: World, unseen_rows: int) -> dict[str, int]:
        """Agree with all ranks on the labels to list, warn of them, and add up the rows of each."""
        local_labels = _listed(self._unseen_labels)
        labels = merge_objects(world, local_labels, lambda some, others: _listed({*some, *others}), "unseen labels")
        if world.rank == 0:
            warn(
                f"{unseen_rows:,} rows are not scored, as training never saw their labels "
                f"{some_of(labels)}; it saw {some_of(self._classes)}, "
                "so give --map-label OLD=NEW for any that are the same"
            )
        local_rows = np.array([self._unseen_labels[label] for label in labels], np.int64)
        return dict(zip(labels, world.allreduce(local_rows, label="unseen rows").tolist(), strict=True))


def _listed(labels: Iterable[str]) -> list[str]:
    """Return the labels that a score lists, which are the first in their natural order."""
    return nsmallest(LISTED_LABELS, labels, key=name_order)


def _hit_rates(true_rows: Array, predicted_rows: Array, correct_rows: Array) -> dict[str, Any]:
    """Return the accuracy, and each class's precision and recall. Each array has a count for each class."""
    return {
        "accuracy": _ratio(int(correct_rows.sum()), int(true_rows.sum())),
        "precision": list(map(_ratio, correct_rows.tolist(), predicted_rows.tolist())),
        "recall": list(map(_ratio, correct_rows.tolist(), true_rows.tolist())),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _baseline(classes: list[str], true_rows: Array, has_auc: bool) -> dict[str, Any]:
    """Return the measures of a model that gives every row the classes' frequencies, and so the commonest `class`."""
    rows = int(true_rows.sum())
    commonest = int(true_rows.argmax())
    is_predicted = np.arange(len(classes)) == commonest
    return {
        "class": classes[commonest],
        **_hit_rates(true_rows, rows * is_predicted, true_rows * is_predicted),
        "auc": 0.5 if has_auc else None,
        "log_loss": math.fsum(count * math.log(rows / count) for count in true_rows.tolist() if count) / rows,
    }
