"""The features that k-means clusters. It gives the same answer under any shift of a column, and makes use of that."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from bspmine.data.tables.table import Table
from bspmine.data.times import DAY_SECONDS
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.scaling import lossless_shifts
from bspmine.preprocessing.statistics import Statistics


def fit_features(table: Table, statistics: Statistics, dtype: DTypeLike, is_standardised: bool) -> Features:
    """Return the features of the training rows. Those of a sparse table have no `sparse_offset`."""
    features = Features.of(table, statistics, dtype, is_standardised)
    n_attributes = len(table.attributes)
    if is_standardised:
        # A column is not centred on a mean that would round values away.
        features = replace(features, shifts=lossless_shifts(statistics)[:n_attributes])
    elif features.dtype == np.float32 and any(column.time for column in table.attributes):
        # Counted from 1970, a time of today would be rounded to two minutes. It counts from a day of its own instead.
        is_time = [column.time is not None for column in table.attributes]
        days = np.round(features.mean / DAY_SECONDS)
        shifts = np.where(is_time, days * DAY_SECONDS, 0)
        features = replace(features, scaled=True, scale=np.ones(n_attributes), shifts=shifts)

    if features.scaled and features.keeps_sparse(table):
        # Only a column that has few zeros keeps its shift. The others' zeros then stay zeros.
        features = replace(features, shifts=np.where(features.sparse_offset == 0, features.shift, 0))
    return features
