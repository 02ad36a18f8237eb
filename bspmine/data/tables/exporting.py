"""Turn the floats in which a table holds a column back into the types of Arrow and pandas."""

from typing import Any

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.data.arrow_buffers import ArrowArray
from bspmine.data.arrow_times import times_to_arrow


def arrow_array(cells: Array, categories: list[str] | None, time: str | None) -> ArrowArray:
    """Return a column as floats, as times of the kind `time`, or as a dictionary of its `categories`."""
    if time:
        return times_to_arrow(cells, time)
    array = pa.array(cells, from_pandas=True)
    if categories is None:
        return array
    return pa.DictionaryArray.from_arrays(array.cast(pa.int32()), pa.array(categories, pa.string()))


def pandas_array(cells: Array, categories: list[str] | None, time: str | None, is_sparse: bool) -> Any:
    """Do as `arrow_array`, for pandas, which also has sparse columns."""
    import pandas as pd

    if time:
        return times_to_arrow(cells, time).to_pandas(date_as_object=False)
    if categories is not None:
        return pd.Categorical.from_codes(np.nan_to_num(cells, nan=-1).astype(np.int64), categories)
    return pd.arrays.SparseArray(cells, fill_value=0) if is_sparse else cells
