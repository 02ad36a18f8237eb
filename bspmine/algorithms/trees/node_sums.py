"""Add up the rows of new nodes, in whole numbers so that the order of the rows and the ranks cannot matter.

Classes with whole weights are added up exactly. Targets and fractional weights are first turned into whole numbers by a
*frame*, which is a fixed-point format of each node's own. `kernels.frames` describes it. A *side* is the left or the
right child that a split makes, and the *probe* has a bit for each row that goes right.
"""

from typing import NamedTuple, Protocol

import numpy as np

from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.frontier import NodeSums
from bspmine.algorithms.trees.kernels.arrays import (
    CLASS_0,
    CLASS_1,
    FRAME_COLUMNS,
    MIN_WEIGHT,
    N_ROWS,
    NARROW,
    UNIT,
    UNSCALED,
    WEIGHT,
    WEIGHT_SCALE,
    FlagTable,
    NodeSplits,
    RowLookup,
)
from bspmine.algorithms.trees.kernels.frames import (
    HIGHEST,
    NEGATED_LOWEST,
    as_floats,
    first_frame,
    set_units,
    tighten,
)
from bspmine.algorithms.trees.kernels.measure import measure_sides
from bspmine.algorithms.trees.kernels.sampling import MAX_REPEATS
from bspmine.algorithms.trees.row_lookup import TreeRows
from bspmine.algorithms.trees.training_data import TreeTrainingData
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int64s, Int64Table, Words
from bspmine.runtime import World

_ROUNDING_MARGIN = 1 - 2.0**-48
"""A side that has the minimum weight but for rounding is heavy enough."""


def probe_words(n_rows: int) -> int:
    """Return the number of 64-bit words in the probe of so many rows."""
    return (n_rows + 63) // 64


class MarkedLevel(NamedTuple):
    """A level whose rows are marked as going left or right.

    Attributes
    ----------
    winners, splits
        The winning candidates, and the same as arrays by node.
    probe, right_sums
        The probe, and the exact sums of each node's right side, from the entries that this rank has.
    probe_and_sums
        The one int64 array of which those two are views, so that one allreduce completes both. No two ranks set the
        same bit, so the sum of their probes is the union.
    """

    winners: Int64Table
    splits: NodeSplits
    probe: Words
    right_sums: Int64Table
    probe_and_sums: Int64s


class NodeSumming(Protocol):
    """A way to add up nodes. Scores multiply the classes by `class_factors`, and marking uses `marking_lookup`."""

    class_factors: Floats
    marking_lookup: RowLookup

    def roots(self, rows: TreeRows) -> NodeSums:
        """Return the roots of the trees that have these rows."""

    def sides(self, parents: NodeSums, marked: MarkedLevel, is_made: FlagTable) -> NodeSums:
        """Return those sides of the frontier's nodes that are made."""

    def weight_of(self, roots: NodeSums) -> float:
        """Return the weight of the first root."""

    def frames(self, nodes: NodeSums, min_weight: float) -> FloatTable:
        """Return the frames in which to search these nodes for sides of at least `min_weight`."""


class ExactSumming:
    """The way for classes whose rows have whole weights. A left side is its node less the right side."""

    def __init__(self, training: TreeTrainingData, lookup: RowLookup) -> None:
        self.class_factors = np.empty(0) if training.class_factors is None else training.class_factors
        self.marking_lookup = lookup

    def roots(self, rows: TreeRows) -> NodeSums:
        return self._nodes(rows.root_sums)

    def sides(self, parents: NodeSums, marked: MarkedLevel, is_made: FlagTable) -> NodeSums:
        n_nodes, width = marked.right_sums.shape
        totals = np.empty((n_nodes, 2, width), np.int64)
        np.subtract(parents.totals, marked.right_sums, out=totals[:, 0])
        totals[:, 1] = marked.right_sums
        return self._nodes(totals.reshape(-1, width) if is_made.all() else totals[is_made])

    def _nodes(self, totals: Int64Table) -> NodeSums:
        sums = totals * np.append(1, self.class_factors) if len(self.class_factors) else totals
        return NodeSums(totals, sums, _has_several_classes(totals))

    def weight_of(self, roots: NodeSums) -> float:
        return _sum_in_order(roots.sums[0, CLASS_0:])

    def frames(self, nodes: NodeSums, min_weight: float) -> FloatTable:
        frames = np.empty((len(nodes.totals), FRAME_COLUMNS))
        frames[:] = (*UNSCALED, 1.0, min_weight)
        if len(self.class_factors):
            frames[:, MIN_WEIGHT] *= _ROUNDING_MARGIN
            set_units(nodes.totals, self.class_factors, frames)
        return frames


class FramedSumming:
    """The way for regression and for fractional weights. The ranks of `world` each have some of the `lists`.

    A side is first measured in the tight frame of its parent, which on ordinary data suits it nearly as well. One that
    is left with fewer bits than a float has, as when an outlier has gone the other way, is measured again. Each
    measurement ends in the allreduce "sides", and for regression the first also in the allreduce "extremes".
    """

    def __init__(
        self, world: World, training: TreeTrainingData, lookup: RowLookup, lists: AttributeLists, is_bagged: bool
    ) -> None:
        self.class_factors = np.ones(0 if training.classes is None else training.width - 1)
        self.marking_lookup = RowLookup()
        self._world = world
        self._training = training
        self._lookup = lookup
        self._lists = lists
        self._max_repeats = MAX_REPEATS if is_bagged else 1

    def roots(self, rows: TreeRows) -> NodeSums:
        """Measure each root in the first list, as the left side of a split that sends no row right."""
        training = self._training
        n_trees = len(rows.root_sums)
        has_real_weights = training.real_weights is not None
        weights = training.real_weights if has_real_weights else training.weights
        heaviest = 1.0 if weights is None else training.share.highest(weights.max(initial=0))
        most_weight = heaviest * self._max_repeats * training.share.n_all
        frame = first_frame(most_weight, has_real_weights, *training.extremes)
        probe = np.zeros(probe_words(rows.n_numbers), np.uint64)
        is_made = np.tile([True, False], (n_trees, 1))
        return self._measure_finely(np.zeros(n_trees, np.int64), probe, is_made, np.tile(frame, (n_trees, 1)))

    def sides(self, parents: NodeSums, marked: MarkedLevel, is_made: FlagTable) -> NodeSums:
        assert parents.tight_frames is not None
        frames = parents.tight_frames.take(np.flatnonzero(is_made) >> 1, axis=0)
        attribute = np.maximum(marked.splits.attribute, 0)  # A node that is retried has no split, so any list will do.
        return self._measure_finely(attribute, marked.probe, is_made, frames)

    def _measure_finely(self, attribute: Int64s, probe: Words, is_made: FlagTable, frames: FloatTable) -> NodeSums:
        """Measure the sides that are made, starting in these `frames`, until none is left in a loose one."""
        training = self._training
        sides = np.flatnonzero(is_made)
        measured, extremes = self._measure(attribute, probe, sides, frames)
        if len(extremes):
            self._world.allreduce(extremes, "max", label="extremes", out=extremes)

        while True:
            tight_frames = frames.copy()
            is_loose = np.empty(len(sides), bool)
            tighten(measured, extremes, training.real_weights is not None, tight_frames, is_loose)
            loose = np.flatnonzero(is_loose)
            if not len(loose):
                break
            frames[loose] = tight_frames[loose]
            measured[loose], _ = self._measure(attribute, probe, sides[loose], frames[loose])

        totals = measured[:, : training.width]
        sums = np.empty(totals.shape)
        as_floats(measured, extremes, frames, training.offset, sums)
        if training.classes:
            is_mixed = _has_several_classes(totals)
        else:
            is_mixed = -extremes[:, NEGATED_LOWEST] < extremes[:, HIGHEST]
        return NodeSums(totals, sums, is_mixed, frames, tight_frames)

    def _measure(
        self, attribute: Int64s, probe: Words, sides: Int64s, frames: FloatTable
    ) -> tuple[Int64Table, FloatTable]:
        """Return all ranks' sums and this rank's extremes of some sides, which are numbered 2 × node + side."""
        slots = np.full((len(attribute), 2), -1)
        slots.reshape(-1)[sides] = np.arange(len(sides))
        has_wanted_side = np.maximum(slots[:, 0], slots[:, 1]) >= 0
        attribute = np.where(has_wanted_side, attribute, -1)

        measured = np.zeros((len(sides), 2 * self._training.width), np.int64)
        extremes = np.full((0 if self._training.classes else len(sides), 2), -np.inf)
        for block in self._lists.blocks:
            block_attribute = self._lists.in_block(attribute, block)
            for piece in self._lists.pieces(block):
                measure_sides(piece, block_attribute, slots, probe, frames, self._lookup, measured, extremes)
        if len(sides):
            self._world.allreduce(measured, label="sides", out=measured)
        return measured, extremes

    def weight_of(self, roots: NodeSums) -> float:
        if self._training.classes:
            return _sum_in_order(roots.sums[0, CLASS_0:])
        return float(roots.sums[0, WEIGHT])

    def frames(self, nodes: NodeSums, min_weight: float) -> FloatTable:
        frames = np.empty((len(nodes.totals), FRAME_COLUMNS))
        frames[:, :UNIT] = nodes.frames
        frames[:, UNIT:] = (1.0, min_weight)
        if min_weight and self._training.real_weights is not None:
            most_rounded_off = nodes.totals[:, N_ROWS]
            frames[:, MIN_WEIGHT] = min_weight * _ROUNDING_MARGIN * frames[:, WEIGHT_SCALE] - most_rounded_off
        if len(self.class_factors):
            set_units(nodes.totals, self.class_factors, frames)
        return frames


def _sum_in_order(values: Floats) -> float:
    """Add floats from first to last. The order of `sum` may depend on the processor."""
    return float(np.cumsum(values)[-1])


def _has_several_classes(totals: Int64Table) -> Flags:
    if totals.shape[1] == NARROW:
        return np.minimum(totals[:, CLASS_0], totals[:, CLASS_1]) > 0
    return np.count_nonzero(totals[:, CLASS_0:], axis=1) > 1
