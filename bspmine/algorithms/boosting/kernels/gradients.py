"""Each loss's gradients and hessians at the rows' present scores, as whole numbers.

The `scores` have the shape (outputs, rows). A row's weight is at most 1 in magnitude. It is positive for a training
row, negative for a validation row, and 0 for a row that is not used.

Each kernel also returns the weighted loss of the training rows and of the validation rows, as whole numbers.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import GPU_FORMS, WORKLOAD
from bspmine.algorithms.boosting.kernels.elementary import bits_of, exponential, logarithm, rounded
from bspmine.algorithms.boosting.kernels.layout import (
    COUNT,
    GRADIENT,
    GRADIENT_ONE,
    HESSIAN,
    HESSIAN_ONE,
    N_SUMS,
    Float32s,
    Gradients,
)
from bspmine.backend.arrays import Floats, FloatTable, Int32s, Int64Table
from bspmine.backend.jit import compiled, inlined
from bspmine.backend.kernel import kernel
from bspmine.numerics.splitmix import uniform

LOSS_ONE = 2.0**31
"""This whole number stands for the largest loss of a row."""
MOST_LOG_LOSS = 64.0
"""A row's log loss counts as no more than this."""
_TILE_ROWS = 512

Losses = tuple[int, int]


@inlined
def _packed(gradient: float, hessian: float, weight: float) -> int:
    """Return a row's weighted gradient and hessian as the two int32 of one word, so that a loop stores vectors."""
    whole_gradient = rounded(gradient * weight * GRADIENT_ONE)
    whole_hessian = max(1, rounded(hessian * weight * HESSIAN_ONE))
    return (whole_hessian << 32) | (whole_gradient & 0xFFFFFFFF) if weight > 0 else 0


@inlined
def _with_log_loss(losses: Losses, loss: float, weight: float) -> Losses:
    bounded = loss if loss < MOST_LOG_LOSS else MOST_LOG_LOSS
    return _with_loss(losses, bounded * (1 / MOST_LOG_LOSS), weight)


@inlined
def _with_loss(losses: Losses, loss: float, weight: float) -> Losses:
    """Add a loss from 0 to 1 to that of the training rows or of the validation rows."""
    whole = rounded(loss * weight * LOSS_ONE)
    return losses[0] + max(whole, 0), losses[1] - min(whole, 0)


@compiled
def _logistic(scores: Floats, targets: Floats, weights: Float32s, words: Int64Table) -> Losses:
    losses = (0, 0)
    for row in range(len(scores)):
        # The margin is the score of the row's own class, and the error is the probability of the other.
        sign = 2 * targets[row] - 1
        margin = sign * scores[row]
        odds = exponential(-abs(margin))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        error = smaller if margin > 0 else larger
        weight = np.float64(weights[row])
        words[0, row] = _packed(-sign * error, smaller * larger, weight)
        losses = _with_log_loss(losses, logarithm(1 + odds) + (0.0 if margin > 0 else -margin), weight)
    return losses


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def logistic_gradients(
    scores: FloatTable, targets: Floats, weights: Float32s, gradients: Gradients
) -> tuple[Losses, tuple[int]]:
    """Fill `gradients` for the log loss of two classes. A score is the log odds of class 1."""
    return _logistic(scores[0], targets, weights, _as_words(gradients)), (len(targets),)


@inlined
def _softmax_terms(scores: FloatTable, start: int, stop: int, largest: Floats, totals: Floats) -> None:
    """Find each row's largest score, and the sum of e**(score − largest) over its classes."""
    for row in range(stop - start):
        largest[row] = -np.inf
        totals[row] = 0.0
    for output in range(len(scores)):
        tile = scores[output, start:stop]
        for row in range(len(tile)):
            largest[row] = tile[row] if tile[row] > largest[row] else largest[row]
    for output in range(len(scores)):
        tile = scores[output, start:stop]
        for row in range(len(tile)):
            totals[row] += exponential(tile[row] - largest[row])


@compiled
def _softmax(
    scores: FloatTable, targets: Floats, weights: Float32s, words: Int64Table, largest: Floats, totals: Floats
) -> Losses:
    n_classes = len(scores)
    # One score is redundant, so Friedman's step is shorter than Newton's by this factor.
    redundancy = n_classes / max(1, n_classes - 1)
    losses = (0, 0)
    for start in range(0, len(targets), len(totals)):
        stop = min(start + len(totals), len(targets))
        tile_targets = targets[start:stop]
        tile_weights = weights[start:stop]
        _softmax_terms(scores, start, stop, largest, totals)
        for output in range(n_classes):
            tile = scores[output, start:stop]
            tile_words = words[output, start:stop]
            for row in range(len(tile)):
                probability = exponential(tile[row] - largest[row]) / totals[row]
                gradient = probability - (1.0 if tile_targets[row] == output else 0.0)
                hessian = redundancy * probability * (1 - probability)
                tile_words[row] = _packed(gradient, hessian, np.float64(tile_weights[row]))
        for row in range(stop - start):
            own_score = scores[int(tile_targets[row]), start + row]
            loss = logarithm(totals[row]) + (largest[row] - own_score)
            losses = _with_log_loss(losses, loss, np.float64(tile_weights[row]))
    return losses


@kernel("rows", "scores", workload=WORKLOAD, gpu=GPU_FORMS)
def softmax_gradients(
    scores: FloatTable, targets: Floats, weights: Float32s, gradients: Gradients
) -> tuple[Losses, tuple[int, int]]:
    """Fill `gradients` for the log loss of any number of classes, each of which has a score."""
    largest, totals = np.empty((2, _TILE_ROWS))
    losses = _softmax(scores, targets, weights, _as_words(gradients), largest, totals)
    return losses, (len(targets), scores.size)


@compiled
def _largest_residual_bits(scores: Floats, targets: Floats, weights: Float32s) -> tuple[int, int]:
    """Compare the floats by their bits, since a loop that takes the maximum of floats is not vectorised."""
    of_training = 0
    of_validation = 0
    for row in range(len(scores)):
        bits = bits_of(abs(scores[row] - targets[row]))
        of_training = max(of_training, bits if weights[row] > 0 else 0)
        of_validation = max(of_validation, bits if weights[row] < 0 else 0)
    return of_training, of_validation


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def largest_residuals(scores: FloatTable, targets: Floats, weights: Float32s) -> tuple[Floats, tuple[int]]:
    """Return the largest magnitude of a residual among the training rows, and among the validation rows."""
    bits = np.array(_largest_residual_bits(scores[0], targets, weights), np.int64)
    return bits.view(np.float64), (len(targets),)


@compiled
def _regression(
    scores: Floats, targets: Floats, weights: Float32s, scales: Floats, is_squared: bool, words: Int64Table
) -> Losses:
    training_scale = scales[0]
    validation_scale = scales[1]
    losses = (0, 0)
    for row in range(len(scores)):
        weight = np.float64(weights[row])
        scale = training_scale if weight > 0 else validation_scale
        residual = (scores[row] - targets[row]) * scale if weight != 0 else 0.0
        sign = (1.0 if residual > 0 else 0.0) - (1.0 if residual < 0 else 0.0)
        gradient = residual if is_squared else sign
        words[0, row] = _packed(gradient, 1.0, weight)
        losses = _with_loss(losses, residual * gradient, weight)
    return losses


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def regression_gradients(
    scores: FloatTable, targets: Floats, weights: Float32s, gradients: Gradients, scales: Floats, is_squared: bool
) -> tuple[Losses, tuple[int]]:
    """Fill `gradients` for the squared or the absolute error.

    The two `scales` bring the residuals of the training rows, and those of the validation rows, within ±1.
    """
    return _regression(scores[0], targets, weights, scales, is_squared, _as_words(gradients)), (len(targets),)


@compiled
def _leave_out(words: Int64Table, row_numbers: Int32s, key: int, fraction: float) -> None:
    for output in range(len(words)):
        for row in range(len(row_numbers)):
            words[output, row] = words[output, row] if uniform(key, row_numbers[row]) < fraction else 0


@kernel("scores", workload=WORKLOAD, gpu=GPU_FORMS)
def subsample_rows(gradients: Gradients, row_numbers: Int32s, key: int, fraction: float) -> tuple[None, tuple[int]]:
    """Keep each row's gradients with the probability `fraction`, by the stream of this key, and zero the others'."""
    _leave_out(_as_words(gradients), row_numbers, key, fraction)
    return None, (gradients.size // 2,)


@compiled
def _add_up(words: Int64Table, totals: Int64Table) -> None:
    for output in range(len(words)):
        gradient = 0
        hessian = 0
        count = 0
        for row in range(words.shape[1]):
            word = words[output, row]
            gradient += (word << 32) >> 32
            hessian += word >> 32
            count += word != 0
        totals[output, GRADIENT] = gradient
        totals[output, HESSIAN] = hessian
        totals[output, COUNT] = count


@kernel("scores", workload=WORKLOAD, gpu=GPU_FORMS)
def total_gradients(gradients: Gradients) -> tuple[Int64Table, tuple[int]]:
    """Return the sums of all rows, with the shape (outputs, `N_SUMS`)."""
    totals = np.empty((len(gradients), N_SUMS), np.int64)
    _add_up(_as_words(gradients), totals)
    return totals, (gradients.size // 2,)


def _as_words(gradients: Gradients) -> Int64Table:
    return gradients.view(np.int64).reshape(gradients.shape[:2])
