"""Decide whether a table's target holds classes or numbers, and which of its rows are trained on.

A row is trained on if it has a target, and --holdout does not keep it out.
"""

import numpy as np

from bspmine.algorithms.tabular.settings import TableSettings
from bspmine.backend.arrays import Array, Flags, Int32s
from bspmine.data.names import as_text, some_of
from bspmine.data.tables.labels import FEW_CLASSES
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.errors import InputError, warn
from bspmine.numerics.splitmix import drawn
from bspmine.runtime import World
from bspmine.runtime.doubling import merge_arrays
from costmodel.words import plural

MOST_CLASSES = 2**16
_NO_CLASS = -1
"""A row with no target has this in place of a class's index."""


def in_training(settings: TableSettings, table: Table, start: int, stop: int) -> Int32s:
    """Return 1 for each of these rows that --holdout leaves in, and 0 for the others. They may be any rank's.

    A column has decided that if the table has `held_out` rows. Otherwise the seed does, as in a pilot's sample.
    """
    if settings.holdout and table.held_out:
        return 1 - table.held_out.between(start, stop).astype(np.int32)
    return drawn(settings.seed, ("holdout",), start, stop, np.array([float(settings.holdout or 0)]))


def classes_of(world: World, table: Table, task: str | None) -> tuple[list[str] | None, Array | None]:
    """Return the names of the target's classes, or None for regression. If the classes are numbers, return those too.

    With no `task`, a target of a few whole numbers holds classes, and any other numbers are for regression.
    """
    column = table.columns[-1]
    if column.categories is not None:
        if task == "regress":
            examples = some_of(column.categories[-3:])
            raise InputError(f"column {column.name!r} holds {examples}, and regression needs numbers")
        if len(column.categories) > MOST_CLASSES:
            raise InputError(f"column {column.name!r} has over {MOST_CLASSES:,} classes; group them into fewer")
        return column.categories, None
    if task == "regress":
        return None, None

    must_classify = task == "classify"
    most = MOST_CLASSES if must_classify else FEW_CLASSES
    numbers = _distinct_numbers(world, table, most)
    if must_classify and len(numbers) > most:
        raise InputError(f"column {column.name!r} has over {most:,} values, too many for classes; give --task regress")
    look_like_classes = len(numbers) <= most and (numbers % 1 == 0).all()
    if must_classify or look_like_classes:
        return [as_text(number) for number in numbers.tolist()], numbers
    return None, None


def _distinct_numbers(world: World, table: Table, most: int) -> Array:
    """Return the target's distinct values in order, or only some of them if they are more than `most`.

    Unless every rank has the whole table, that takes ⌈log₂ p⌉ supersteps "classes".
    """
    start, stop = (0, table.rows) if table.is_whole else table.local_range(world.rank)
    numbers = np.empty(0)
    for first in range(start, stop, CHUNK_ROWS):
        values = table.values[-1].between(first, min(first + CHUNK_ROWS, stop))
        known = values[~np.isnan(values)] + 0.0  # Adding zero turns −0 into 0.
        numbers = np.union1d(numbers, known)[: most + 1]
        if len(numbers) > most:
            break
    if table.is_whole:
        return numbers

    def merge(sent: Array, received: Array) -> Array:
        world.note("own classes", len(sent))
        return np.union1d(sent, received)[: most + 1]

    return merge_arrays(world, numbers, merge, "classes")


def fill_targets(table: Table, classes: list[str] | None, numbers: Array | None, start: int, out: Array) -> None:
    """Fill `out` with the targets of the rows from `start` on. `classes` and `numbers` are from `classes_of`.

    A target is its class's index, or −1 if it is missing. For regression it is the number, or NaN.
    """
    for first in range(0, len(out), CHUNK_ROWS):
        chunk = out[first : first + CHUNK_ROWS]
        values = table.values[-1].between(start + first, start + first + len(chunk))
        if numbers is not None:
            values = np.where(np.isnan(values), _NO_CLASS, np.searchsorted(numbers, values))
        elif classes is not None:
            values = np.fmax(values, _NO_CLASS)  # Unlike `maximum`, this replaces NaN.
        chunk[:] = values


def warn_of_missing_targets(world: World, table: Table, rows: int) -> None:
    """Warn that so many rows have no target, if there are any."""
    if rows and world.rank == 0:
        warn(f"left out {plural(rows, 'row')} with no {table.columns[-1].name!r}")


def _is_known(targets: Array) -> Flags:
    return ~np.isnan(targets) if targets.dtype.kind == "f" else targets != _NO_CLASS


def is_trained_on(settings: TableSettings, table: Table, targets: Array, start: int) -> Flags:
    """Tell for each row whether it is trained on. `targets` are those of the rows from `start` on."""
    if not settings.holdout:
        return _is_known(targets)
    return _is_known(targets) & (in_training(settings, table, start, start + len(targets)) > 0)


def local_targets(world: World, table: Table, settings: TableSettings) -> tuple[list[str] | None, Array]:
    """Return the classes, or None for regression, and this rank's targets as `fill_targets` gives them.

    Its exchanges count as reading.
    """
    start, stop = table.local_range(world.rank)
    with world.phase("read"):
        classes, numbers = classes_of(world, table, settings.asked_task)
        targets: Array = np.empty(stop - start, np.float64 if classes is None else np.int32)
        fill_targets(table, classes, numbers, start, targets)
        _agree_on_rows(world, table, _counts(settings, table, targets, start))
    return classes, targets


def classes_and_training_rows(world: World, table: Table, settings: TableSettings) -> tuple[list[str] | None, int]:
    """Do as `local_targets`, but keep no targets, and return all ranks' count of rows to train on in their place."""
    start, stop = table.local_range(world.rank)
    with world.phase("read"):
        classes, numbers = classes_of(world, table, settings.asked_task)
        counts = np.zeros(2, np.int64)
        for first in range(start, stop, CHUNK_ROWS):
            targets: Array = np.empty(min(CHUNK_ROWS, stop - first), np.float64 if classes is None else np.int32)
            fill_targets(table, classes, numbers, first, targets)
            counts += _counts(settings, table, targets, first)
        return classes, _agree_on_rows(world, table, counts)


def _counts(settings: TableSettings, table: Table, targets: Array, start: int) -> Array:
    """Count the rows that have no target, and those that are trained on."""
    unknown = np.count_nonzero(~_is_known(targets))
    return np.array([unknown, np.count_nonzero(is_trained_on(settings, table, targets, start))], np.int64)


def _agree_on_rows(world: World, table: Table, counts: Array) -> int:
    """Add up the ranks' `_counts`, and return the rows that are trained on."""
    unknown, trained_on = world.allreduce(counts, label="training rows").tolist()
    warn_of_missing_targets(world, table, unknown)
    if not trained_on:
        target = table.columns[-1].name
        raise InputError(
            f"no training rows are left: each row lacks the target {target!r} or is held out; give more rows"
        )
    return trained_on
