"""Centres, laid out for the search of each row's nearest one, with the bounds that this search needs.

The search ranks centres c for a row x by the *score* |c|² − 2 x·c, with both measured from a common origin. It skips a
row whose *margin*, the lead of its nearest centre over all others, is still positive after the centres have moved.
"""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.lloyd import WORKLOAD
from bspmine.algorithms.lloyd.coarse import coarse_relative_error, is_coarse_faster, pack_coarsely
from bspmine.algorithms.lloyd.tiles import GROUP_CENTRES
from bspmine.algorithms.lloyd.vectors import distance
from bspmine.backend.arrays import Array, Floats, ReadRealTable, Reals
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.tiles import MULTIPLY_SHORTS
from bspmine.backend.vectors import MOST_LANES

_FLOAT64_EPSILON = float(np.finfo(np.float64).eps)
_SPARE_ROUNDINGS = 8
"""A score is rounded once for each feature, and at most so many times more."""
_ERROR_SAFETY = 3
_COARSE_ERROR_SAFETY = 4
_SCORE_HEADROOM = 16
_MOVE_HEADROOM = 4


class PackedCentres(NamedTuple):
    """Some centres, ready to be searched. All arrays have the dtype of the rows.

    Attributes
    ----------
    values : shape (n_centres, width)
        The centres themselves.
    first_label, label_mask
        The number that keys give to the first of these centres, and the bits of a key that hold such numbers.
    origin
        The point that scores are measured from, padded with zeros to whole vectors.
    packed
        For each group of four centres, their |c|², and then for each feature their values of −2c.
    errors : shape (4,)
        The bounds on the relative and the absolute error of a score, and then the same for a coarse score. The first
        is NaN if scores could overflow, which leaves every row in doubt.
    margin_losses : shape (1 + n_centres,)
        Entry 1 + j is the most that a row of centre j can have lost of its margin since the last search. Entry 0 is for
        a row with no centre, and is infinite.
    coarse
        The centres in int16, as `pack_coarsely` has them. It is empty if they are not to be scored coarsely.
    """

    values: Array
    first_label: int
    label_mask: int
    origin: Array
    packed: Array
    errors: Array
    margin_losses: Array
    coarse: Array


@compiled
def _pack(values: ReadRealTable, previous: ReadRealTable, origin: Reals, packed: Reals, moves: Floats) -> float:
    """Fill in `packed` and how far each centre has moved. Return the largest |c|²."""
    n_centres, width = values.shape
    largest_norm = 0.0
    for centre in range(n_centres):
        group, member = divmod(centre, GROUP_CENTRES)
        start = group * GROUP_CENTRES * (width + 1) + member
        squared_norm = distance(values, centre, origin, 0, width)
        packed[start] = squared_norm
        for feature in range(width):
            packed[unsigned(start + GROUP_CENTRES * (feature + 1))] = -2 * (
                values[unsigned(centre), unsigned(feature)] - origin[unsigned(feature)]
            )
        moves[centre] = np.sqrt(distance(values, centre, previous, centre, width))
        largest_norm = max(largest_norm, squared_norm)
    return largest_norm


def margin_losses_after(moves: Array | None, n_centres: int, dtype: np.dtype, relative_error: float) -> Array:
    """Return the `margin_losses` of centres that have moved so far. Without moves, every margin is lost."""
    margin_losses = np.full(n_centres + 1, np.inf, dtype)
    if moves is None:
        return margin_losses
    # A row's own centre may have moved away from it, and the one of the others that moved most towards it.
    second_move, largest_move = np.sort(np.append(moves, 0))[-2:].tolist()
    if largest_move < float(np.finfo(dtype).max) / _MOVE_HEADROOM:
        largest_other_move = np.where(moves == largest_move, second_move, largest_move)
        margin_losses[1:] = (moves + largest_other_move) * (1 + relative_error)
    return margin_losses


@kernel("cells", workload=WORKLOAD)
def pack_centres(
    values: Array, origin: Array, label_mask: int, first_label: int = 0, previous: Array | None = None
) -> tuple[PackedCentres, tuple[int]]:
    """Prepare centres for a search. The unit is one feature of one centre.

    Parameters
    ----------
    values : float32 or float64, shape (n_centres, width)
    origin : shape (width,)
        A point near the rows. The nearer it is, the fewer rows are left in doubt.
    label_mask, first_label
        They say how keys number these centres.
    previous : shape (n_centres, width)
        The centres of the last search of the same rows. Without them, every row is searched anew.
    """
    values = np.ascontiguousarray(values)
    n_centres, width = values.shape
    dtype = values.dtype
    float_info = np.finfo(dtype)
    padded_origin = np.zeros(width + MOST_LANES, dtype)
    padded_origin[:width] = origin
    padded_centres = n_centres + -n_centres % GROUP_CENTRES
    packed = np.zeros(padded_centres * (width + 1), dtype)
    moves = np.zeros(n_centres)
    moved_from = values if previous is None else np.ascontiguousarray(previous)
    largest_norm = _pack(values, moved_from, padded_origin, packed, moves)

    # A key loses the low bits of its distance to the label, so that counts as an error too.
    n_roundings = width + _SPARE_ROUNDINGS
    relative_error = _ERROR_SAFETY * (n_roundings * float(float_info.eps) + (label_mask + 1) * _FLOAT64_EPSILON)
    absolute_error = float_info.tiny * n_roundings
    are_scores_safe = largest_norm < float(float_info.max) / _SCORE_HEADROOM and relative_error < 0.5
    fine_errors = (relative_error if are_scores_safe else np.nan, absolute_error)
    coarse_errors = (relative_error + coarse_relative_error(width), _COARSE_ERROR_SAFETY * absolute_error)
    errors = np.array([*fine_errors, *coarse_errors], dtype)

    margin_losses = margin_losses_after(None if previous is None else moves, n_centres, dtype, relative_error)
    coarse = packed[:0]
    if MULTIPLY_SHORTS and are_scores_safe and is_coarse_faster(n_centres, width):
        coarse = pack_coarsely(values - padded_origin[:width])
    centres = PackedCentres(values, first_label, label_mask, padded_origin, packed, errors, margin_losses, coarse)
    return centres, (values.size,)
