"""Make a table for a dry run from a sample that has too many features, or too few rows. The process holds it whole."""

from dataclasses import replace

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import random_stream


def narrowed(table: Table, most_features: int) -> Table:
    """Return evenly spaced attributes of a table, with their categories merged, so that it has few features."""
    n_attributes = len(table.attributes)
    n_kept = min(n_attributes, most_features // 3)
    most_categories = most_features // n_kept - 1  # One more feature may stand for a missing category.
    kept = (np.arange(n_kept) * n_attributes // n_kept).tolist()

    columns = []
    values = []
    for index in [*kept, *range(n_attributes, len(table.columns))]:
        column = table.columns[index]
        codes_or_numbers = table.values[index].between(0, table.rows)
        if column.categories is not None:
            column = replace(column, categories=column.categories[:most_categories])
            codes_or_numbers = codes_or_numbers % most_categories
        columns.append(column)
        values.append(_whole_column(codes_or_numbers))
    return replace(table, columns=columns, values=values)


def resampled(table: Table, n_rows: int, seed: int) -> Table:
    """Return so many made-up rows. Each value is drawn by itself from its column, so that few rows are alike."""
    stream = random_stream(seed, "trial rows")
    values = [_whole_column(stream.choice(column.between(0, table.rows), n_rows)) for column in table.values]
    return replace(table, values=values, bounds=[0, n_rows])


def _whole_column(values: Array) -> ColumnValues:
    column = ColumnValues()
    column.add(0, values)
    return column
