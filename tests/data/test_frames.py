"""Frames of any library are read through the Arrow interface."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bspmine
from bspmine.data.frames import arrow_table, is_frame

WORDS = ["b", None, "a", "b"]
LISTS = [["b", "a"], None, [], ["c"]]


def test_frames_are_told_from_columns_and_arrays():
    table = pa.table({"dtype": [1]})
    frames = table, table.to_batches()[0], table.to_reader(), table.to_pandas(), pl.from_arrow(table), pl.LazyFrame()
    assert all(map(is_frame, frames))
    assert not any(map(is_frame, (pd.Series([1]), pl.Series([1]), table[0], np.ones((2, 2)), [[1]], "a.csv")))


@pytest.mark.parametrize(
    ("column", "values", "kind"),
    [
        (pl.Series(WORDS), WORDS, pa.large_string()),
        (pl.Series(WORDS, dtype=pl.Enum(["b", "a"])), WORDS, pa.dictionary(pa.int32(), pa.large_string())),
        (pl.Series(WORDS, dtype=pl.Categorical), WORDS, pa.dictionary(pa.int32(), pa.large_string())),
        (pl.Series(LISTS), LISTS, pa.large_list(pa.large_string())),
        (pl.Series([10**25 + 1], dtype=pl.Int128), [10**25 + 1], pa.decimal128(38, 0)),
        (pa.array([["x"], *LISTS], pa.list_view(pa.string()))[1:], LISTS, pa.large_list(pa.string())),
        (pc.run_end_encode(pa.array(WORDS)), WORDS, pa.string()),
        (pa.array(np.array([0.5], np.float16)), [0.5], pa.float32()),
        (pa.chunked_array([], pa.string_view()), [], pa.large_string()),
    ],
)
def test_columns_keep_their_values_in_plain_types(column, values, kind):
    frame = pl.DataFrame({"x": column}) if isinstance(column, pl.Series) else pa.table({"x": column})
    converted = arrow_table(frame)["x"]
    assert (converted.to_pylist(), converted.type) == (values, kind)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pl.LazyFrame({"x": [1]}), r"cannot read a LazyFrame.*\.collect\(\)"),
        (pl.DataFrame({"x": pl.Series([{1}], dtype=pl.Object)}), "column 'x' holds Python objects"),
    ],
)
def test_what_cannot_be_read_is_refused(frame, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        arrow_table(frame)
