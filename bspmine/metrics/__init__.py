"""Score a model's outputs against a table's target, over all ranks.

A score is a dict that run.json stores. `regression` and `classification` say which entries it has. Its `baseline` has
the same measures for the best model that gives all of the scored rows one answer.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.metrics import classification, regression
from bspmine.metrics.printing import lines as lines
from bspmine.runtime import World


def scored(
    world: World,
    table: Table,
    outputs: Iterable[tuple[int, Array]],
    classes: list[str] | None,
    label_map: Mapping[str, str],
) -> dict[str, Any]:
    """Return the score of all ranks' outputs. A row does not count if its output is NaN, or if it has no target.

    Parameters
    ----------
    outputs
        This rank's outputs in chunks. Each is its first row's number, and an array of shape (rows, classes), or of
        shape (rows, 1) for regression.
    classes
        The model's classes, or None for regression.
    label_map
        The table's labels that are read as others.
    """
    tally = classification.ClassTally(table, classes, label_map) if classes else regression.ErrorTally(table)
    for first, chunk in outputs:
        tally.add(first, chunk)
    return tally.score(world)
