"""The losses. Each turns the rows' scores into gradients, and says what value a leaf gets."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.boosting.binned_rows import BinnedRows
from bspmine.algorithms.boosting.blocks import BinnedBlock
from bspmine.algorithms.boosting.kernels.elementary import log_of
from bspmine.algorithms.boosting.kernels.gradients import (
    LOSS_ONE,
    MOST_LOG_LOSS,
    Losses,
    largest_residuals,
    logistic_gradients,
    regression_gradients,
    softmax_gradients,
    subsample_rows,
    total_gradients,
)
from bspmine.algorithms.boosting.kernels.layout import GRADIENT, GRADIENT_ONE, HESSIAN, HESSIAN_ONE, N_SUMS
from bspmine.algorithms.boosting.kernels.medians import DIGIT_BITS, KEY_BITS, N_DIGITS, residuals_of, weigh_digits
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.training_rows import TrainingRows, power_of_two_above
from bspmine.backend.arrays import Array, Floats, Int64s, Int64Table
from bspmine.errors import InputError

_MOST_LOG_STEP = 10.0
"""Under the log loss, a leaf's value is at most this before the learning rate shrinks it."""
_MOST_RESIDUAL = 1e120
_LEAST_PRIOR = 1e-15
"""A class that has no training rows starts with this probability."""
_ROOT = np.zeros(1, np.int64)
_CONSTANT_STEPS = 3
"""A step finds 24 bits or more of the best constant, and the next is fitted to what it leaves."""


class RowDraw(NamedTuple):
    """A round learns from this `fraction` of the training rows, which the stream of this `key` draws."""

    key: int = 0
    fraction: float = 1.0


class RoundSums(NamedTuple):
    """The sums of each output's gradients over the drawn rows, and the mean losses."""

    totals: Int64Table
    training_loss: float
    validation_loss: float


class Loss(ABC):
    """A loss over the rows of a job.

    Attributes
    ----------
    name, n_outputs
        Its name as --loss has it, and the scores that a row has.
    gradient_bound
        The gradient that the whole number `GRADIENT_ONE` stands for at present, in a row of the largest weight.
    """

    name: str
    n_outputs = 1
    gradient_bound = 1.0

    def __init__(self, training: TrainingRows) -> None:
        self._training = training

    @abstractmethod
    def start(self, rows: BinnedRows) -> Floats:
        """Add the best constant to each output's scores, which are 0, and return those constants."""

    @abstractmethod
    def _fill(self, scores: Array, targets: Array, weights: Array, gradients: Array) -> Losses:
        """Call the loss's kernel."""

    def _loss_bounds(self, rows: BinnedRows) -> Floats:
        """Return the loss that `LOSS_ONE` stands for, in a training row and in a validation row."""
        return np.full(2, MOST_LOG_LOSS)

    def renew_gradients(self, rows: BinnedRows, draw: RowDraw) -> RoundSums:
        """Compute all rows' gradients at their present scores. The sums take one allreduce, "loss"."""

        def renew(block: BinnedBlock) -> Int64s:
            gradients = block.load("gradients")
            losses = self._fill(block.load("scores"), block.load("targets"), block.load("weights"), gradients)
            if draw.fraction < 1:
                subsample_rows(gradients, block.load("row_numbers"), *draw)
            block.store("gradients", gradients)
            return np.append(losses, total_gradients(gradients))

        bounds = self._loss_bounds(rows)
        sums = rows.total(renew, "loss")
        weights = self._training.training_weight, self._training.validation_weight or np.nan
        training_loss, validation_loss = (sums[:2] / LOSS_ONE * bounds / weights).tolist()
        return RoundSums(sums[2:].reshape(-1, N_SUMS), training_loss, validation_loss)

    def newton_steps(self, sums: Int64Table, l2: Floats | float, least_hessian: float) -> Floats:
        """Return −G ÷ (H + λ) for each node. The last two parameters are in the unit of the whole hessians."""
        hessians = np.maximum(sums[:, HESSIAN], least_hessian) + l2
        return -sums[:, GRADIENT] / hessians * (self.gradient_bound * HESSIAN_ONE / GRADIENT_ONE)

    def leaf_values(self, rows: BinnedRows, leaves: Int64s, newton_steps: Floats) -> Floats:
        """Return the best values of some leaves. For a smooth loss those are Newton's steps."""
        return newton_steps


class LogLoss(Loss):
    """The log loss. Two classes have one score, which is the log odds of the second. Otherwise each class has one."""

    name = "log_loss"

    def __init__(self, training: TrainingRows) -> None:
        super().__init__(training)
        self._is_binary = len(training.class_weights) == 2
        self.n_outputs = 1 if self._is_binary else len(training.class_weights)

    def start(self, rows: BinnedRows) -> Floats:
        priors = np.maximum(_LEAST_PRIOR, self._training.class_weights / self._training.training_weight)
        odds = priors[1:] / priors[0] if self._is_binary else priors
        initial = np.array([log_of(value) for value in odds.tolist()])
        for output in range(self.n_outputs):
            rows.add_values(output, _ROOT, initial[output : output + 1])
        return initial

    def leaf_values(self, rows: BinnedRows, leaves: Int64s, newton_steps: Floats) -> Floats:
        """Return bounded steps. Where a class is improbable the hessian is tiny, and Newton's step would overshoot."""
        return newton_steps.clip(-_MOST_LOG_STEP, _MOST_LOG_STEP)

    def _fill(self, scores: Array, targets: Array, weights: Array, gradients: Array) -> Losses:
        fill = logistic_gradients if self._is_binary else softmax_gradients
        return fill(scores, targets, weights, gradients)


class _RegressionLoss(Loss):
    """A loss of the residuals. Before each pass, an allreduce "residuals" finds how large they are."""

    _IS_SQUARED: bool
    _residual_bounds = np.ones(2)

    def start(self, rows: BinnedRows) -> Floats:
        initial = np.zeros(1)
        for _ in range(_CONSTANT_STEPS):
            totals = self.renew_gradients(rows, RowDraw()).totals
            value = self.leaf_values(rows, _ROOT, self.newton_steps(totals, 0.0, 1.0))
            rows.add_values(0, _ROOT, value)
            initial += value
        return initial

    def _loss_bounds(self, rows: BinnedRows) -> Floats:
        def measure(block: BinnedBlock) -> Floats:
            return largest_residuals(block.load("scores"), block.load("targets"), block.load("weights"))

        largest = rows.sharing.allreduce(np.max(rows.map(measure), axis=0), "max", label="residuals")
        if largest.max() > _MOST_RESIDUAL:
            raise InputError("boosting has diverged, as each round overshoots by more; give a lower --learning-rate")
        self._residual_bounds = np.array([power_of_two_above(value) for value in largest.tolist()])
        if not self._IS_SQUARED:
            return self._residual_bounds
        self.gradient_bound = self._residual_bounds.item(0)
        return np.square(self._residual_bounds)

    def _fill(self, scores: Array, targets: Array, weights: Array, gradients: Array) -> Losses:
        return regression_gradients(scores, targets, weights, gradients, 1 / self._residual_bounds, self._IS_SQUARED)


class SquaredError(_RegressionLoss):
    name = "squared_error"
    _IS_SQUARED = True


class AbsoluteError(_RegressionLoss):
    """The absolute error. A tree is grown on the residuals' signs, and a leaf's value is their median."""

    name = "absolute_error"
    _IS_SQUARED = False

    def leaf_values(self, rows: BinnedRows, leaves: Int64s, newton_steps: Floats) -> Floats:
        """Return each leaf's lower weighted median, as a float32. An allreduce "medians" finds each digit of it."""
        bound = self._residual_bounds.item(0)
        prefixes = np.zeros(len(leaves), np.int64)
        weight_below = np.zeros(len(leaves), np.int64)
        halves = None
        for shift in range(KEY_BITS - DIGIT_BITS, -1, -DIGIT_BITS):
            weights = rows.total(partial(_weigh_block, leaves, 1 / bound, prefixes, shift), "medians")
            reached = weight_below[:, None] + weights.cumsum(axis=1)
            if halves is None:
                halves = (reached[:, -1:] + 1) // 2
            is_below = reached < halves
            weight_below += (weights * is_below).sum(axis=1)
            prefixes = prefixes * N_DIGITS + is_below.sum(axis=1)
        has_rows = weights.any(axis=1)  # A small --subsample may draw none.
        medians = np.zeros(len(leaves))
        medians[has_rows] = residuals_of(prefixes[has_rows]) * bound
        return medians


def _weigh_block(leaves: Int64s, scale: float, prefixes: Int64s, shift: int, block: BinnedBlock) -> Int64Table:
    of_rows = block.load("scores", 0), block.load("targets"), block.load("gradients", 0)
    return weigh_digits(block.load("order"), block.segments, leaves, *of_rows, scale, prefixes, shift)


def loss_for(settings: BoostingSettings, training: TrainingRows) -> Loss:
    """Return the loss that the settings ask for, or the usual one for the target."""
    if training.classes:
        return LogLoss(training)
    return AbsoluteError(training) if settings.loss == "absolute_error" else SquaredError(training)
