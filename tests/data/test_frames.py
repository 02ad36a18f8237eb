"""Frames of any library are read through the Arrow interface."""

from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bspmine
from bspmine.data.frames import arrow_table, is_frame
from tests.support import python, succeeds

WORDS = ["b", None, "a", "b"]
LISTS = [["b", "a"], None, [], ["c"]]


def test_frames_are_told_from_columns_and_arrays():
    table = pa.table({"dtype": [1]})
    frames = table, table.to_batches()[0], table.to_reader(), table.to_pandas(), pl.from_arrow(table), pl.LazyFrame()
    assert all(map(is_frame, frames))
    assert not any(map(is_frame, (pd.Series([1]), pl.Series([1]), table[0], np.ones((2, 2)), [[1]], "a.csv")))


@pytest.mark.parametrize(
    ("column", "values", "plain_type"),
    [
        (pl.Series(WORDS), WORDS, pa.large_string()),
        (pl.Series(WORDS, dtype=pl.Enum(["b", "a"])), WORDS, pa.dictionary(pa.int32(), pa.large_string())),
        (pl.Series(WORDS, dtype=pl.Categorical), WORDS, pa.dictionary(pa.int32(), pa.large_string())),
        (pl.Series(LISTS), LISTS, pa.large_list(pa.large_string())),
        (pl.Series([10**25 + 1], dtype=pl.Int128), [10**25 + 1], pa.decimal128(38, 0)),
        (pa.array([["x"], *LISTS], pa.list_view(pa.string()))[1:], LISTS, pa.large_list(pa.string())),
        (pc.run_end_encode(pa.array(WORDS)), WORDS, pa.string()),
        (pa.array(np.array([0.5], np.float16)), [0.5], pa.float32()),
        (pa.array([UUID(int=2**100), None]), [str(UUID(int=2**100)), None], pa.string()),
        (pa.array(pd.period_range("2020-01", periods=1, freq="M")), [600], pa.int64()),
        (pa.chunked_array([], pa.string_view()), [], pa.large_string()),
    ],
)
def test_columns_keep_their_values_in_plain_types(column, values, plain_type):
    frame = pl.DataFrame({"x": column}) if isinstance(column, pl.Series) else pa.table({"x": column})
    converted = arrow_table(frame)["x"]
    assert (converted.to_pylist(), converted.type) == (values, plain_type)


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


def _mixed(rows=90):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": random.normal(size=rows),
            "count": pd.array([None if row % 11 == 0 else row % 7 for row in range(rows)], "Int64"),
            "word": [None if row % 13 == 0 else "abc"[row % 3] for row in range(rows)],
            "kind": pd.Categorical.from_codes(random.integers(2, size=rows), ["up", "down"]),
            "flag": pd.array([None if row % 17 == 0 else row % 2 == 0 for row in range(rows)], "boolean"),
        }
    )


class Stream:
    """A frame that offers nothing but the Arrow interface."""

    def __init__(self, table):
        self._reader = table.to_reader(7)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def _in_chunks(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.concat_tables([table[:0], table[:31], table[31:]])


FORMS = {
    "polars": pl.from_pandas,
    "chunks": _in_chunks,
    "batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "stream": lambda frame: Stream(_in_chunks(frame)),
    "with an index": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
    "pandas again": lambda frame: pl.from_pandas(frame).to_pandas(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("columns", [["x", "count", "word", "kind", "flag"], ["x", "count", "flag"]])
def test_every_frame_gives_the_model_that_pandas_does(form, columns):
    frame = _mixed()[columns]
    y = np.where(frame.x > 0, "high", "low")
    weights = np.arange(len(y)) % 3 + 1.0
    assert bspmine.read_table(form(frame)).to_pandas().equals(bspmine.read_table(frame).to_pandas())
    expected = bspmine.RandomForestClassifier(3).fit(frame, y, weights)
    forest = bspmine.RandomForestClassifier(3).fit(form(frame), pl.Series(y), pa.array(weights))
    assert forest.feature_names_in_.tolist() == columns
    assert forest.model_.schema == expected.model_.schema
    assert (forest.predict_proba(form(frame)) == expected.predict_proba(frame)).all()
    assert (forest.model_.predict(form(frame[columns[::-1]])) == expected.predict(frame)).all()
    assert forest.score(form(frame), pa.chunked_array([y]), pl.Series(weights)) == expected.score(frame, y, weights)
    clusters = bspmine.KMeans(3).fit(form(frame))
    assert (clusters.transform(form(frame)) == bspmine.KMeans(3).fit(frame).transform(frame)).all()


def test_single_precision_stays_so():
    frame = pl.DataFrame(np.arange(12, dtype=np.float32).reshape(6, 2))
    assert bspmine.KMeans(2).fit(frame).cluster_centers_.dtype == np.float32


def test_faults_in_a_frame_are_named():
    frame = pl.DataFrame({"a": [1, 2], "b": [3, 4]})
    tree = bspmine.DecisionTreeRegressor().fit(frame, pl.DataFrame({"y": [0.5, 1.5]})["y"])
    with pytest.raises(ValueError, match="feature names should match"):
        tree.predict(frame.rename({"b": "c"}))
    with pytest.raises(bspmine.InputError, match=r"\.collect\(\)"):
        tree.predict(frame.lazy())
    with pytest.raises(bspmine.InputError, match="y, row 2: is missing"):
        tree.fit(frame, pl.Series([1, None]))
    with pytest.raises(bspmine.InputError, match="has 0 rows"):
        bspmine.read_table(frame[:0])


@pytest.mark.slow
def test_pandas_is_not_needed():
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import bspmine, polars as pl
X, y = pl.DataFrame({"word": ["a", "b"], "x": [1, None]}), pl.Series(["p", "q"])
tree = bspmine.DecisionTreeClassifier().fit(X, y)
print(*tree.predict(X), *tree.model_.predict(bspmine.read_table(X)), tree.score(X, y))
print(*bspmine.DecisionTreeClassifier().fit([["a"], ["b"]], y).predict([["b"]]))
"""
    assert succeeds(python("-c", program)).split() == ["p", "q", "p", "q", "1.0", "q"]
