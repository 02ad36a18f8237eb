"""The rows' classes or targets, and their weights. A rank has those of all rows, or if they are spread, of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bspmine.algorithms.tabular.class_weights import balanced_factors, named_factors
from bspmine.algorithms.tabular.targets import classes_of, fill_targets, in_training, warn_of_missing_targets
from bspmine.algorithms.trees.kernels.arrays import ENTROPY, GINI, NARROW, SQUARED_ERROR
from bspmine.algorithms.trees.row_share import RowShare
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.backend.arrays import Array, Bytes, Floats, Int32s
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.errors import InputError
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import plural, size

MAX_WHOLE_WEIGHT = 2**16
"""Weights that are all whole numbers up to this one are added up as they are."""
_MAX_WEIGHT_EXPONENT = 500
_MIN_WEIGHT = 2.0**-960
"""Other weights are kept within these bounds, so that neither their sums nor their scales overflow."""

_ROW_BYTES = 2
_WEIGHTED_ROW_BYTES = 12
_SAMPLE_WEIGHT_BYTES = 16
"""Beside its target, a row takes these bytes: always, if any option weighs the rows, and if the table has weights."""
_SLOT_BYTES = 8
"""If the rows are spread, each entry of a rank takes what a row would, and these bytes to ask its row's owner."""


@dataclass(frozen=True)
class TreeTrainingData:
    """What trees learn from, apart from the attributes.

    A row weighs its element of `weights`, times that of `real_weights`, times its class's element of `class_factors`.
    Each of the three is None if it would be all ones.

    Attributes
    ----------
    share
        The rows that the arrays cover.
    classes, criterion
        The classes' names, or None for regression, and what a split minimises.
    targets
        Each row's class as a number, or its target.
    weights
        Whole weights. A row that is left out of training has 0.
    extremes
        For regression, the lowest and the highest target that is trained on.
    """

    share: RowShare
    classes: list[str] | None
    criterion: int
    targets: Array
    weights: Int32s | None
    real_weights: Floats | None = None
    class_factors: Floats | None = None
    extremes: tuple[float, float] = (0.0, 0.0)

    @property
    def width(self) -> int:
        """The number of sums for a node: its rows, and each class's weight, or its weight and its weighted target."""
        return max(NARROW, 1 + len(self.classes or ()))

    @property
    def has_class_bits(self) -> bool:
        """Whether there are at most two classes, so that a row's class fits in a list's entry."""
        return bool(self.classes) and self.width == NARROW

    @property
    def class_bits(self) -> Bytes:
        """Each row's class, if it goes into the entries. Otherwise this is empty."""
        if self.has_class_bits:
            return self.targets.view(np.uint8)
        return np.empty(0, np.uint8)

    @property
    def needs_frames(self) -> bool:
        """Whether floats have to be added up, which is done in a fixed-point frame for each node."""
        return self.classes is None or self.real_weights is not None

    @property
    def has_whole_sums(self) -> bool:
        """Whether a tree's sums are whole numbers."""
        return not self.needs_frames and self.class_factors is None

    @property
    def sum_type(self) -> type:
        """The type of a tree's sums in a checkpoint."""
        return np.int64 if self.has_whole_sums else np.float64

    @property
    def offset(self) -> float:
        """What a tree's means leave out. Targets within a factor of 2 lose no bit by a shift, and the means gain."""
        lowest, highest = self.extremes
        if 0 < highest / 2 <= lowest:
            return lowest
        if highest <= lowest / 2 < 0:
            return highest
        return 0.0

    def weights_of_sample(self, repeats: Int32s, is_small: bool) -> Int32s:
        """Return the whole weights of a sample that has each row so many times.

        If it is empty, it takes each row once. One that `is_small` by the user's wish takes only the first.
        """
        weights = repeats if self.weights is None else repeats * self.weights
        if self.share.anywhere(weights.any()):
            return weights
        weights = np.ones_like(repeats) if self.weights is None else self.weights
        if not is_small:
            return weights
        numbers = np.arange(self.share.rows.start, self.share.rows.stop)
        first = self.share.lowest(numbers.min(where=weights > 0, initial=self.share.n_all))
        return weights * (numbers == first)

    def full_weights(self, rows: slice) -> Floats:
        """Return the product of all three kinds of weight for some rows."""
        targets = self.targets[rows]
        weights = np.ones(len(targets))
        if self.weights is not None:
            weights *= self.weights[rows]
        if self.real_weights is not None:
            weights *= self.real_weights[rows]
        if self.class_factors is not None:
            weights *= self.class_factors[targets]
        return weights


def gather_training_data(world: World, table: Table, settings: TreeSettings, is_spread: bool) -> TreeTrainingData:
    """Return the targets and weights of all rows, or if it `is_spread`, of this rank's. Refuse unfit options."""
    if not table.has_target:
        raise InputError("a tree needs a column to predict; give --target")
    check_sample_fits(table, settings)
    is_text = table.columns[-1].categories is not None
    classes, class_values = classes_of(world, table, settings.task if is_text else settings.meant_task)
    share = RowShare(range(table.rows), table.rows)
    if is_spread:
        share = RowShare(range(*table.local_range(world.rank)), table.rows, world)
    targets = _gather_targets(world, table, settings, share, classes, class_values)
    weights = _row_weights(world, table, settings, share, targets)
    criterion = _criterion(settings, classes)
    whole_weights, real_weights = _whole_and_real(weights, share)

    training = TreeTrainingData(share, classes, criterion, targets, whole_weights, real_weights)
    if classes is None:
        is_used = True if whole_weights is None else whole_weights > 0
        lowest = share.lowest(targets.min(where=is_used, initial=np.inf))
        highest = share.highest(targets.max(where=is_used, initial=-np.inf))
        return replace(training, extremes=(lowest, highest))
    if settings.class_weight:
        return _with_class_weights(training, classes, settings)
    return training


def check_sample_fits(table: Table, settings: TreeSettings) -> None:
    """Refuse a bootstrap sample of more draws than the table has rows."""
    if isinstance(settings.max_samples, int) and settings.max_samples > table.rows:
        raise InputError(
            f"--max-samples {settings.max_samples} is more than the table's {plural(table.rows, 'row')}; "
            "give fewer, or a fraction"
        )


def _gather_targets(
    world: World,
    table: Table,
    settings: TreeSettings,
    share: RowShare,
    classes: list[str] | None,
    class_values: Array | None,
) -> Array:
    """Return the targets of a share of the rows, with NaN or the class -1 for a row that has none."""
    dtype: type = np.float64
    if classes is not None:
        dtype = np.int8 if len(classes) <= 2 else np.int32
    is_spread = share.world is not None
    check_targets_fit(table, settings, np.dtype(dtype).itemsize, is_spread, world.size, world.budget)

    has_all = is_spread or table.is_whole
    rows = share.rows if has_all else range(*table.local_range(world.rank))
    targets: Array = np.empty(len(rows), dtype)
    fill_targets(table, classes, class_values, rows.start, targets)
    if has_all:
        return targets
    return world.allgather(targets, label="targets")


def check_targets_fit(
    table: Table, settings: TreeSettings, target_bytes: int, is_spread: bool, n_ranks: int, budget: MemoryBudget
) -> None:
    """Refuse a job whose targets and weights would take over half of the budget. They cannot go to the disk."""
    row_bytes = target_bytes + _ROW_BYTES
    if table.weights is not None or settings.holdout or settings.class_weight or settings.is_forest:
        row_bytes += _WEIGHTED_ROW_BYTES
    if table.weights is not None:
        row_bytes += _SAMPLE_WEIGHT_BYTES
    needed = row_bytes * table.rows
    kept = "all rows' targets and weights"
    other_remedy = ""
    if is_spread:
        needed = (row_bytes + _SLOT_BYTES) * (len(table.attributes) * table.rows // n_ranks)
        kept = "a target and a weight for each of its values"
        other_remedy = ", or more ranks"
    if budget.limit and 2 * needed > budget.bytes:
        raise InputError(
            f"every rank keeps {kept}, which is {size(needed)} and too much for "
            f"{budget}; give {size(2 * needed - budget.bytes)} more{other_remedy}"
        )


def _row_weights(world: World, table: Table, settings: TreeSettings, share: RowShare, targets: Array) -> Array | None:
    """Return the table's weights, with 0 for rows that are held out or have no target. Such targets are set to 0."""
    weights = _table_weights(world, table, share)
    is_known = ~np.isnan(targets) if targets.dtype.kind == "f" else targets >= 0
    n_unknown = share.count(len(targets) - int(np.count_nonzero(is_known)))
    if n_unknown:
        targets[~is_known] = 0
        weights = is_known if weights is None else weights * is_known
        warn_of_missing_targets(world, table, n_unknown)
    if settings.holdout:
        is_trained_on = in_training(settings, table, share.rows.start, share.rows.stop)
        weights = is_trained_on if weights is None else is_trained_on * weights
    if weights is not None and not share.anywhere(weights.any()):
        name = table.columns[-1].name
        raise InputError(f"every row has a weight of zero, no {name!r} or is held out; give some to train on")
    return weights


def _table_weights(world: World, table: Table, share: RowShare) -> Array | None:
    """Return the table's own weights of a share of the rows."""
    if table.weights is None:
        return None
    if table.is_whole:
        return table.weights[share.rows.start : share.rows.stop]
    return table.weights if share.world else world.allgather(table.weights, label="weights")


def _criterion(settings: TreeSettings, classes: list[str] | None) -> int:
    if classes is None:
        if settings.criterion in ("gini", "entropy") or settings.class_weight or settings.prune == "mdl":
            raise InputError(
                "gini, entropy, --class-weight and --prune mdl are for classes; drop them, or give --task classify"
            )
        return SQUARED_ERROR
    if settings.criterion == "squared_error":
        raise InputError("--criterion squared_error is for regression; choose gini or entropy")
    return ENTROPY if settings.criterion == "entropy" else GINI


def _whole_and_real(weights: Array | None, share: RowShare) -> tuple[Int32s | None, Floats | None]:
    """Return row weights as the `weights` and the `real_weights` of the training data."""
    if weights is None:
        return None, None
    largest = share.highest(weights.max(initial=0))
    if largest <= MAX_WHOLE_WEIGHT and not share.anywhere(not _are_whole(weights)):
        return weights.astype(np.int32, copy=False), None

    _, exponent = math.frexp(largest)
    is_used = weights > 0
    least = share.lowest(weights.min(where=is_used, initial=1))
    if abs(exponent) > _MAX_WEIGHT_EXPONENT or least < _MIN_WEIGHT:
        weights = np.ldexp(weights, _MAX_WEIGHT_EXPONENT - exponent)
    whole_weights = is_used.astype(np.int32) if share.anywhere(not is_used.all()) else None
    return whole_weights, np.maximum(weights, _MIN_WEIGHT)


def _are_whole(weights: Array) -> bool:
    return weights.dtype.kind in "bi" or bool((weights == np.floor(weights)).all())


def _with_class_weights(training: TreeTrainingData, classes: list[str], settings: TreeSettings) -> TreeTrainingData:
    """Apply --class-weight. Where the rows' weights are whole, the classes' stay out of the sums, which stay exact."""
    if isinstance(settings.class_weight, dict):
        factors = np.ones(training.width - 1)  # A node has sums for two classes, even if there is only one.
        factors[: len(classes)] = named_factors(settings.class_weight, classes)
    else:
        factors = np.array(balanced_factors(_class_rows(training)))
    if not factors.all():
        is_used = (factors > 0)[training.targets]
        weights = is_used.astype(np.int32) if training.weights is None else training.weights * is_used
        if not training.share.anywhere(weights.any()):
            raise InputError("every row has a weight of zero; give some class more in --class-weight")
        training = replace(training, weights=weights)
    if training.real_weights is None:
        return replace(training, class_factors=factors)
    return replace(training, real_weights=np.maximum(training.real_weights * factors[training.targets], _MIN_WEIGHT))


def _class_rows(training: TreeTrainingData) -> list[int]:
    """Return all ranks' training rows of each class."""
    class_rows = np.zeros(training.width - 1, np.int64)
    for first in range(0, len(training.targets), CHUNK_ROWS):
        chunk = slice(first, first + CHUNK_ROWS)
        labels = training.targets[chunk]
        if training.weights is not None:
            labels = labels[training.weights[chunk] > 0]
        class_rows += np.bincount(labels, minlength=len(class_rows))
    return training.share.totals(class_rows).tolist()
