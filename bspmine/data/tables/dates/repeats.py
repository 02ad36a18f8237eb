"""Estimate from a pilot's sample how many times a run has to parse, which is once for each distinct cell of a chunk."""

import math

import numpy as np

from bspmine.data import times
from bspmine.data.tables.table import Table

_BISECTIONS = 50


def parsed_times(sample: Table, n_rows: int, chunk_rows: float) -> dict[str, float]:
    """Return the "distinct" and the "matched" cells of `read_times`, for `n_rows` like those of the `sample`."""
    counts = {"distinct": 0.0, "matched": 0.0}
    for column, values in zip(sample.columns, sample.values, strict=True):
        if not column.time:
            continue
        seconds = values.between(0, sample.rows)
        seconds = seconds[~np.isnan(seconds)]
        chunk_cells = chunk_rows * len(seconds) / sample.rows
        n_distinct = distinct_among(chunk_cells, len(seconds), len(np.unique(seconds))) * n_rows / chunk_rows
        counts["distinct"] += n_distinct
        is_iso = not column.date_format and column.time in (times.DATE, times.TIMESTAMP)
        if not is_iso:
            counts["matched"] += n_distinct
    return counts


def distinct_among(n_cells: float, n_sampled: int, n_distinct: int) -> float:
    """Return the distinct values to expect in `n_cells`, if `n_sampled` had `n_distinct` and all are equally likely.

    >>> round(distinct_among(100_000, 5000, 365)), round(distinct_among(100_000, 5000, 5000))
    (365, 100000)
    """
    if n_distinct == n_sampled:
        return n_cells

    def expected(n_draws: float, n_values: float) -> float:
        return -n_values * math.expm1(-n_draws / n_values)

    fewest = float(n_distinct)
    most = float(n_sampled) ** 2  # Among more values, the sample would hardly have met one twice.
    for _ in range(_BISECTIONS):
        middle = math.sqrt(fewest * most)
        if expected(n_sampled, middle) < n_distinct:
            fewest = middle
        else:
            most = middle
    return expected(n_cells, most)
