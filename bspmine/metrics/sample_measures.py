"""The one measure by which a model's outputs are compared on a sample that a rank holds whole. Greater is better.

A measure has the name that it has in a score. It needs only one float of each row's outputs, which is its *answer*.

>>> answers = answers_of("auc", np.array([[0.9, 0.1], [0.6, 0.4], [0.6, 0.4]]))
>>> measured("auc", answers, targets=np.array([0, 0, 1]))
0.75
"""

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.metrics.ranking import positions

_LARGEST_ERROR = 1e100
"""An error counts as at most so many times the largest target, which keeps R² finite."""


def measure_for(classes: list[str] | None) -> str:
    """Return the AUC for two classes, the accuracy for more, and R² for numbers."""
    if not classes:
        return "r2"
    return "auc" if len(classes) == 2 else "accuracy"


def answers_of(measure: str, outputs: Array) -> Array:
    """Return the answer of each row of some outputs."""
    if measure == "accuracy":
        return outputs.argmax(axis=1)
    last = outputs[:, -1].astype(np.float64)
    return positions(last) if measure == "auc" else last


def measured(measure: str, answers: Array, targets: Array) -> float:
    """Return the measure of some rows' answers. Their `targets` are classes' indices or numbers, and not all equal."""
    if measure == "accuracy":
        return float(np.mean(answers == targets))
    return _auc(answers, targets) if measure == "auc" else _r2(answers, targets)


def _auc(answers: Array, targets: Array) -> float:
    negatives = np.sort(answers[targets == 0])
    positives = np.sort(answers[targets == 1])
    twice_ordered = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return int(twice_ordered.sum()) / (2 * len(negatives) * len(positives))


def _r2(answers: Array, targets: Array) -> float:
    _, exponent = np.frexp(np.abs(targets).max())
    scaled_targets = np.ldexp(targets, -exponent)
    with np.errstate(over="ignore"):
        errors = np.fmin(np.abs(np.ldexp(answers, -exponent) - scaled_targets), _LARGEST_ERROR)
    return float(1 - np.square(errors).mean() / scaled_targets.var())
