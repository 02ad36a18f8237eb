"""Centres, transposed for sparse rows, so that an entry reads its column of many centres in one piece.

The centres lie in *groups* of 16. A search goes through many rows with one group before it takes the next, so that
only one group has to stay in the cache.
"""

from typing import Annotated, NamedTuple

import numpy as np

from bspmine.algorithms.lloyd.centres import margin_losses_after
from bspmine.algorithms.lloyd.sparse import WORKLOAD
from bspmine.algorithms.lloyd.vectors import distance
from bspmine.backend.arrays import Array, Floats, FloatTable, ReadRealTable
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.numerics.compensated import two_sum

GROUP_CENTRES = 16
LINE_BYTES = 64
_MOVE_ERROR = 2.0**-16
"""A bound on the relative error of a move, with that of the distances which the move adds to."""

CentreGroups = Annotated[Array, "real[:, :, ::1]"]


class TransposedCentres(NamedTuple):
    """Some centres, ready to be searched.

    Attributes
    ----------
    groups : the dtype of the rows, shape (n_groups, width, 16)
        Feature f of centre c is `groups[c // 16, f, c % 16]`. The last group is filled up with zeros.
    norms : float64, shape (2, 16 × n_groups)
        Each centre's |c|², and what rounding has taken from that sum.
    n_centres, first_label, label_mask
        The number of these centres, the number that keys give to the first, and the bits of a key that hold it.
    margin_losses
        They are as in `PackedCentres`.
    """

    groups: Array
    norms: Array
    n_centres: int
    first_label: int
    label_mask: int
    margin_losses: Array


@compiled
def _transpose(values: ReadRealTable, groups: CentreGroups, norms: FloatTable) -> None:
    """Fill `groups`, and add the squares of each centre's features to `norms`, in the order of the features."""
    n_centres, width = values.shape
    for group in range(len(groups)):
        first = group * GROUP_CENTRES
        n_members = min(GROUP_CENTRES, n_centres - first)
        totals = norms[0, first:]
        errors = norms[1, first:]
        for feature in range(width):
            column = groups[group, feature]
            for member in range(n_members):
                column[unsigned(member)] = values[unsigned(first + member), unsigned(feature)]
            for member in range(n_members):
                value = np.float64(column[unsigned(member)])
                totals[unsigned(member)], error = two_sum(totals[unsigned(member)], value * value)
                errors[unsigned(member)] += error
    for centre in range(n_centres):
        norms[0, centre], norms[1, centre] = two_sum(norms[0, centre], norms[1, centre])


@compiled
def _measure_moves(values: ReadRealTable, previous: ReadRealTable, moves: Floats) -> None:
    for centre in range(len(values)):
        moves[centre] = np.sqrt(distance(values, centre, previous, centre, values.shape[1]))


def count_groups(n_centres: int) -> int:
    """Return the number of groups that so many centres take."""
    return -(-n_centres // GROUP_CENTRES)


@kernel("cells", "padded", workload=WORKLOAD)
def transpose_centres(
    values: Array, origin: Array | None, label_mask: int, first_label: int = 0, previous: Array | None = None
) -> tuple[TransposedCentres, tuple[int, int]]:
    """Prepare centres for a search of sparse rows. The units are their features, and those of the whole groups.

    The parameters are those of `pack_centres`. The `origin` is not used, as rows that were measured from it would be
    dense.
    """
    values = np.ascontiguousarray(values)
    n_centres, width = values.shape
    n_groups = count_groups(n_centres)
    length = n_groups * width * GROUP_CENTRES
    space = np.zeros(length + LINE_BYTES, values.dtype)
    first_aligned = -space.ctypes.data % LINE_BYTES // space.itemsize
    groups = space[first_aligned : first_aligned + length].reshape(n_groups, width, GROUP_CENTRES)
    norms = np.zeros((2, n_groups * GROUP_CENTRES))
    _transpose(values, groups, norms)

    moves = None
    if previous is not None:
        moves = np.empty(n_centres)
        _measure_moves(values, np.ascontiguousarray(previous), moves)
    margin_losses = margin_losses_after(moves, n_centres, values.dtype, _MOVE_ERROR)
    return TransposedCentres(groups, norms, n_centres, first_label, label_mask, margin_losses), (values.size, length)
