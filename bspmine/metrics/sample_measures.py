"""The one measure by which a model's outputs are compared on a sample that a rank holds whole."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.metrics.ranking import positions

_LARGEST_ERROR = 1e100
"""An error counts as at most so many times the largest target, which keeps R² finite."""


@dataclass(frozen=True, eq=False)
class SampleMeasure:
    """The measure that a score has under this `name`, on rows with these `targets`. A greater value is better.

    Examples
    --------
    >>> measure = SampleMeasure.of(np.array([0.0, 0.0, 1.0]), ["no", "yes"])
    >>> measure.name, measure(measure.answers(np.array([[0.9, 0.1], [0.6, 0.4], [0.6, 0.4]])))
    ('auc', 0.75)
    """

    name: str
    targets: Array

    @classmethod
    def of(cls, targets: Array, classes: list[str] | None) -> Self | None:
        """Return the AUC for two classes, the accuracy for more, and R² for numbers. Equal targets have no measure."""
        if not len(targets) or targets.min() == targets.max():
            return None
        if not classes:
            return cls("r2", targets)
        return cls("auc" if len(classes) == 2 else "accuracy", targets)

    def answers(self, outputs: Array) -> Array:
        """Return the one number that the measure needs of each row of some outputs."""
        if self.name == "accuracy":
            return outputs.argmax(axis=1)
        last = outputs[:, -1].astype(np.float64)
        return positions(last) if self.name == "auc" else last

    def __call__(self, answers: Array) -> float:
        """Return the measure of the `answers` for all rows."""
        if self.name == "accuracy":
            return float(np.mean(answers == self.targets))
        return self._auc(answers) if self.name == "auc" else self._r2(answers)

    def _auc(self, answers: Array) -> float:
        negatives = np.sort(answers[self.targets == 0])
        positives = np.sort(answers[self.targets == 1])
        twice_ordered = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
        return int(twice_ordered.sum()) / (2 * len(negatives) * len(positives))

    def _r2(self, answers: Array) -> float:
        _, exponent = np.frexp(np.abs(self.targets).max())
        targets = np.ldexp(self.targets, -exponent)
        with np.errstate(over="ignore"):
            errors = np.fmin(np.abs(np.ldexp(answers, -exponent) - targets), _LARGEST_ERROR)
        return float(1 - np.square(errors).mean() / targets.var())
