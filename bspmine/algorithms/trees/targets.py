"""Every row's class or target and its weight, as whole numbers that add up exactly. Every rank has them all."""

import math
from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.tabular.targets import classes_of, fill_targets, in_training, say_left_out
from bspmine.algorithms.trees.kernels import WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import ENTROPY, GINI, SQUARED_ERROR, Targets
from bspmine.algorithms.trees.kernels.rows import POISSON
from bspmine.algorithms.trees.settings import Settings
from bspmine.data.names import some_of
from bspmine.data.tables.table import Table
from bspmine.device.arrays import Array, Bytes, Int32s, Int32Table, Int64s, Int64Table
from bspmine.device.jit import at, compiled
from bspmine.device.kernel import kernel
from bspmine.errors import InputError
from bspmine.parts.draws import drawn
from bspmine.runtime import World
from costmodel.words import size

_WEIGHT_BITS, _MOST_DRAWS = 16, 4


@dataclass(frozen=True)
class Problem:
    """`values` are classes, or for regression (target - `offset`) × `scale`."""

    classes: list[str] | None
    criterion: int
    values: Array
    weights: Int32s | None
    offset: float = 0.0
    scale: float = 1.0

    @property
    def width(self) -> int:
        return 1 + max(2, len(self.classes or ()))

    @property
    def class_bits(self) -> Bytes:
        return self.values.view(np.uint8) if self.classes and self.width == 3 else np.empty(0, np.uint8)

    def weighted(self, times: Int32s) -> Int32s:
        """The weights of one tree, in which each row is so many `times`. If that leaves none, each is in it once."""
        weights = times if self.weights is None else times * self.weights
        return weights if weights.any() else np.ones_like(times) if self.weights is None else self.weights

    def weight_of(self, sums: Int64s) -> int:
        return int(sums[1:].sum() if self.classes else sums[1])


@compiled
def _add_up(classes: Bytes, labels: Int32s, amounts: Int64s, weights: Int32s, sums: Int64s) -> None:
    """One of the first three has every row's target. `amounts` are weighted already."""
    rows = whole = second = np.int64(0)
    for row in range(len(classes) + len(labels) + len(amounts)):
        weight = np.int64(weights[row]) if len(weights) else 1
        rows, whole = rows + (weight > 0), whole + weight
        if len(labels):
            sums[at(1 + labels[row])] += weight
        else:
            second += amounts[row] if len(amounts) else weight * classes[row]
    sums[0] = rows
    if not len(labels):
        sums[1], sums[2] = whole if len(amounts) else whole - second, second


@kernel("rows", workload=WORKLOAD)
def weigh_rows(problem: Problem, weights: Int32Table | None) -> tuple[tuple[Targets, Int64Table], tuple[int]]:
    """The targets of some trees' rows, end to end, and each tree's sums. A tree has a row of `weights`.

    Rows of no weight are in no list, so weights that are otherwise 1 need no looking up.
    """
    values, each = problem.values, np.empty((1, 0), np.int32) if weights is None else weights
    amounts: Array = np.empty((len(each), 0), np.int64)
    labels = np.empty(0, np.int32)
    if not problem.classes:
        amounts = values[None] if weights is None else values * weights
    elif problem.width > 3:
        labels = values
    roots = np.zeros((len(each), problem.width), np.int64)
    for own in zip(amounts, each, roots, strict=True):
        _add_up(problem.class_bits, labels, *own)
    looked_up = each.reshape(-1) if each.max(initial=1) > 1 else np.empty(0, np.int32)
    targets = Targets(np.tile(labels, len(each)) if len(each) > 1 else labels, looked_up, amounts.reshape(-1))
    return (targets, roots), (len(each) * len(values),)


@kernel("rows", workload=WORKLOAD)
def bag_rows(settings: Settings, number: int, start: int, stop: int) -> tuple[Int32s, tuple[int]]:
    """How often each of these rows is in a tree's bootstrap sample."""
    return drawn(settings.seed, ("bag", number), start, stop, POISSON), (stop - start,)


def problem_of(world: World, table: Table, settings: Settings) -> Problem:
    name = table.columns[-1].name
    start, stop = (0, table.rows) if table.is_whole else table.own(world.rank)
    classes, numbers = classes_of(world, table, _task(table, settings))
    kind = np.float64 if classes is None else np.int8 if len(classes) <= 2 else np.int32
    is_weighted = table.weights is not None or settings.holdout or settings.class_weight or settings.trees
    row_bytes = (
        np.dtype(kind).itemsize * (1 + 2 * (classes is None))
        + 2
        + (24 if settings.class_weight else 12 * bool(is_weighted))
    )
    if world.room.budget and 2 * row_bytes * table.rows > world.room.bytes:
        raise InputError(
            f"every rank keeps all rows' targets and weights, which is {size(row_bytes * table.rows)} and too much for "
            f"{world.room}; give {size(2 * row_bytes * table.rows - world.room.bytes)} more"
        )
    values: Array = np.empty(stop - start, kind)
    fill_targets(table, classes, numbers, start, values)
    if not table.is_whole:
        world.note("own rows", len(values))
        values = world.allgather(values, label="targets")
    is_known = ~np.isnan(values) if classes is None else values >= 0
    weights = table.weights
    if not is_known.all():
        values[~is_known], weights = 0, is_known if weights is None else weights * is_known
        say_left_out(world, table, int(np.count_nonzero(~is_known)))
    if settings.holdout:
        weights = in_training(settings, 0, table.rows) * (1 if weights is None else weights)
    if weights is not None and not weights.any():
        raise InputError(f"every row has a weight of zero, no {name!r} or is held out; give some to train on")
    criterion = _criterion(settings, classes)
    if classes is None:
        return _regression(values, _whole_weights(weights))
    return Problem(classes, criterion, values, _whole_weights(_by_class(settings, classes, values, weights)))


def _task(table: Table, settings: Settings) -> str | None:
    """A criterion or class weights say what a target of numbers is meant as."""
    if settings.task or table.columns[-1].categories is not None or not (settings.criterion or settings.class_weight):
        return settings.task
    return "regress" if settings.criterion == "squared_error" else "classify"


def _criterion(settings: Settings, classes: list[str] | None) -> int:
    if classes is None and (
        settings.criterion in ("gini", "entropy") or settings.class_weight or settings.prune == "mdl"
    ):
        raise InputError(
            "gini, entropy, --class-weight and --prune mdl are for classes; drop them, or give --task classify"
        )
    if classes is not None and settings.criterion == "squared_error":
        raise InputError("--criterion squared_error is for regression; choose gini or entropy")
    return SQUARED_ERROR if classes is None else ENTROPY if settings.criterion == "entropy" else GINI


def _by_class(settings: Settings, classes: list[str], labels: Array, weights: Array | None) -> Array | None:
    if isinstance(settings.class_weight, dict):
        if unknown := settings.class_weight.keys() - {*classes}:
            raise InputError(f"--class-weight names {min(unknown)!r}, but the classes are {some_of(classes)}")
        factors = np.array([settings.class_weight.get(name, 1.0) for name in classes])
    elif settings.class_weight:
        rows = np.bincount(labels, None if weights is None else weights > 0, len(classes))
        factors = rows.sum() / np.count_nonzero(rows) / np.maximum(rows, 1)
    else:
        return weights
    weights = factors[labels] * (1 if weights is None else weights)
    if not weights.any():
        raise InputError("every row has a weight of zero; give some class more in --class-weight")
    return weights


def _whole_weights(weights: Array | None) -> Int32s | None:
    """Small whole numbers stay as they are. Others are rounded to a part in 2**16 of the largest, but never to 0."""
    if weights is None:
        return None
    if weights.dtype.kind in "bi" and weights.max() <= 2**_WEIGHT_BITS:
        return weights.astype(np.int32, copy=False)
    is_whole = weights.max() <= 2**_WEIGHT_BITS and (weights % 1 == 0).all()
    unit = 1.0 if is_whole else 2**_WEIGHT_BITS / float(weights.max())
    return np.maximum(np.rint(weights * unit), weights > 0).astype(np.int32)


def _regression(targets: Array, weights: Int32s | None) -> Problem:
    """Fixed point, with as many bits as leave room for the sum of all rows in any bootstrap sample."""
    used = targets if weights is None else targets[weights > 0]
    low, high = float(used.min()), float(used.max())
    offset = low / 2 + high / 2
    bits = min(52, 62 - _MOST_DRAWS - (len(targets) if weights is None else int(weights.sum())).bit_length())
    scale = math.ldexp(1.0, min(1000, bits - math.frexp(max(high - offset, offset - low))[1]))
    np.rint((targets.clip(low, high, out=targets) - offset) * scale, out=targets)
    return Problem(None, SQUARED_ERROR, targets.astype(np.int64), weights, offset, scale)
