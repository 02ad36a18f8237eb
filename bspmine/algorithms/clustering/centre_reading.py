"""Read the centres that a user gives k-means to start from: a table's path, a DataFrame or an array."""

import re
from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.clustering.centre_text import time_seconds
from bspmine.backend.arrays import Array
from bspmine.data.names import some_of
from bspmine.data.tables.table import Table
from bspmine.data.tables.whole import whole_table
from bspmine.errors import InputError

_TIME_TYPE = re.compile("date|time|duration|object", re.IGNORECASE)
"""The names of the types in which a DataFrame may hold times begin so."""


class GivenCentres(NamedTuple):
    """What messages call the centres, their values in the table's units, and their columns' names if they have any."""

    source: str
    values: Array
    column_names: list[str]


def read_file(path: str) -> GivenCentres:
    """Read a table of centres, such as the centres.csv of a run."""
    try:
        table = whole_table(path)
    except InputError as error:
        # The reader's remedy would name a reading option, but those apply only to the data.
        cause = re.sub(
            r"; give (--|\w+=).*", "; save it like centres.csv, with a header, commas and points", str(error)
        )
        raise InputError(f"--init is k-means++, random or a table of centres: {cause}") from None
    return _centres_in(table, path)


def _centres_in(table: Table, source: str) -> GivenCentres:
    """Return the centres in a table of numbers and times."""
    columns = []
    text_columns = []
    for column, column_values in zip(table.columns, table.values, strict=True):
        values = column_values.between(0, table.rows)
        if column.categories is not None:
            # A mean of times may have more digits than the reader takes for a time.
            seconds = [time_seconds(text) for text in column.categories]
            if None in seconds:
                text_columns.append(column.name)
                continue
            values = np.array([*seconds, np.nan])[np.nan_to_num(values, nan=-1).astype(np.int64)]
        columns.append(values)
    if text_columns:
        raise InputError(f"{source}: has text in {some_of(text_columns)}; give centres as numbers, as in centres.csv")
    return GivenCentres(source, np.column_stack(columns), [column.name for column in table.columns])


def read_array(centres: Any) -> GivenCentres:
    """Read the centres in an array, a sparse matrix or a DataFrame."""
    if hasattr(centres, "columns") and any(_TIME_TYPE.match(str(dtype)) for dtype in getattr(centres, "dtypes", ())):
        return _centres_in(whole_table(centres), "init")
    if hasattr(centres, "toarray"):  # They are rows of a sparse matrix.
        centres = centres.toarray()
    try:
        values = np.asarray(centres, np.float64)
    except (TypeError, ValueError):
        raise InputError("init is 'k-means++', 'random' or an array of centres") from None
    data_frame_columns = getattr(centres, "columns", ())
    return GivenCentres("init", values, [str(name) for name in data_frame_columns])
