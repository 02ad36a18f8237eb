"""How a network scales the columns of a sparse table that few rows use, such as words and one-hot categories.

Standardising would make a value that one row in 10,000 has a hundred times as large as a common one, and the network
would learn those rows by heart. So in a table that has such a *rare* column, no column that is mostly 0 is centred.
Its *typical value* is the root mean square of its other values, and it is scaled only as far as needed to bring that
into `TYPICAL_RANGE`. So zeros and ones stay as they are, as a category of a dense table does, and so do the weights of
TF-IDF. Any other table is standardised as a dense one is.
"""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.neural.kernels.sparse_products import count_by_column
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.scaling import is_constant
from bspmine.preprocessing.statistics import Statistics
from bspmine.runtime import World

RARE_FRACTION = 1 / 100
"""A column is rare if less than this fraction of its values are not 0."""
TYPICAL_RANGE = 1 / 16, 1


def count_nonzeros(world: World, table: Table) -> Array:
    """Return the values other than 0 that each attribute of a sparse table has, missing ones too.

    It takes one superstep, "nonzeros".
    """
    assert table.sparse is not None
    counts = count_by_column(table.sparse.between(*table.local_range(world.rank)))
    return world.allreduce(counts, label="nonzeros")


def with_rare_columns(features: Features, statistics: Statistics, n_nonzeros: Array, n_rows: int) -> Features:
    """Return the features of a sparse table of so many rows, given those that would standardise every column."""
    attributes = slice(len(n_nonzeros))
    n_present = statistics.n_present[attributes]
    n_missing = n_rows - n_present
    fractions = (n_nonzeros - n_missing) / n_present.clip(1)
    varies = ~is_constant(statistics)[attributes]
    if not (varies & (fractions < RARE_FRACTION)).any():
        return features

    is_mostly_zero = varies & (fractions < 1 / 2)
    root_mean_squares = np.hypot(statistics.mean, statistics.deviation)[attributes]
    typical_values = root_mean_squares[is_mostly_zero] / np.sqrt(fractions[is_mostly_zero])
    scale = features.scale.copy()
    scale[is_mostly_zero] = typical_values / typical_values.clip(*TYPICAL_RANGE)
    return replace(features, shifts=np.where(is_mostly_zero, 0.0, features.shift), scale=scale)
