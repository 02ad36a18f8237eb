"""Data as other programs export it is read rightly, or refused with its cause."""

import bz2
import lzma
import sqlite3
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bspmine
from bspmine.errors import InputError
from tests.data.test_tables import rows_of
from tests.support import command, succeeds

MOMENTS = pd.date_range("2023-01-05 03:04:05", periods=60, freq="61h")


def saved(folder, cells):
    path = folder / "t.csv"
    pd.DataFrame({"x": 1.5, "when": cells}).to_csv(path, index=False)
    return path


def times_in(path, **reading):
    return list(bspmine.read_table(path, **reading).to_pandas()["when"])


@pytest.mark.parametrize("date_format", ["%Y%m%d %H:%M", "%Y:%m:%d %H:%M:%S", "%Y年%m月%d日", "%d. %m. %Y", "%YM%m"])
def test_rarer_spellings_are_dates_also_in_sql(tmp_path, date_format):
    cells = MOMENTS.strftime(date_format)
    expected = pd.to_datetime(cells, format=date_format)
    assert times_in(saved(tmp_path, cells)) == list(expected)

    frame = pd.DataFrame({"when": cells})
    classes = expected.strftime("%b")
    sql = bspmine.DecisionTreeClassifier().fit(frame, classes).model_.to_sql()
    database = sqlite3.connect(":memory:")
    frame.to_sql("t", database)
    assert [label for (label,) in database.execute(f"SELECT {sql} FROM t")] == list(classes)
    database.close()


@pytest.mark.parametrize(
    "date_format",
    ["%b-%y", "%d %m %Y", "%d.%m.%Y %H.%M", "%Y-%m-%d_%H-%M-%S", "%Y-%m-%d-%H.%M.%S.%f", "%d-%b-%y %I.%M.%S %p"],
)
def test_unclear_spellings_ask_for_their_format(tmp_path, date_format):
    cells = MOMENTS.strftime(date_format)
    path = saved(tmp_path, cells)
    with pytest.raises(InputError, match=r"line 2 .*date_format"):
        times_in(path)
    assert times_in(path, date_format=date_format) == list(pd.to_datetime(cells, format=date_format))


@pytest.mark.parametrize("cells", [["31 janv. 2023", "1 févr. 2023"], ["1. Mai 2023", "2. Dezember 2023"]])
def test_months_in_other_languages_are_not_categories(tmp_path, cells):
    with pytest.raises(InputError, match="cannot be read as a date"):
        times_in(saved(tmp_path, cells))


def test_a_short_year_that_can_be_no_day_asks_for_the_format(tmp_path):
    with pytest.raises(InputError, match="date_format"):
        times_in(saved(tmp_path, ["99-12-31", "98-02-01"]))


def test_ranges_that_a_spreadsheet_turned_into_dates_stay_categories(tmp_path):
    cells = ["0-4", "15-19", "20-24", "25-29", "9-May", "30-34", "14-Oct"] * 3
    assert times_in(saved(tmp_path, cells)) == cells


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("sign", "-/.")
def test_a_short_year_at_the_start_is_not_taken_for_the_day(tmp_path, ranks, sign):
    year_first = sign.join(["%y", "%m", "%d"])
    path = saved(tmp_path, MOMENTS.strftime(year_first))
    with pytest.raises(InputError, match="if the day or the year is first"):
        rows_of(path, ranks)
    expected = rows_of(path, ranks, date_format=year_first)
    assert times_in(path, date_format=year_first) == list(MOMENTS.normalize())
    assert rows_of(saved(tmp_path, MOMENTS.strftime(sign.join(["%d", "%m", "%y"]))), ranks) == expected


def test_intervals_of_arrow_are_durations():
    intervals = pa.array([(9, 9, 9), (1, 2, 3000), None, (0, -1, 0)], pa.month_day_nano_interval())[1:]
    durations = bspmine.read_table(pa.table({"span": intervals})).to_arrow()["span"]
    assert durations.to_pylist() == [timedelta(32, 0, 3), None, timedelta(-1)]


def test_intervals_that_duckdb_saved_as_parquet_are_durations(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    path = tmp_path / "t.parquet"
    duckdb.sql("FROM (VALUES (INTERVAL '1 month 2 days 1.5 seconds'), (NULL)) t(span)").write_parquet(str(path))
    assert bspmine.read_table(path).to_arrow()["span"].to_pylist() == [timedelta(32, 1.5), None]


@pytest.mark.parametrize("read", [bspmine.read_table, bspmine.read_baskets])
def test_a_byte_order_mark_of_utf8_rules_out_other_encodings(tmp_path, read):
    path = tmp_path / "t.csv"
    path.write_text("order,item\n1,café\n1,tea\n", "utf-8-sig")
    with pytest.raises(InputError, match="byte order mark of UTF-8"):
        read(path, encoding="cp1252")


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_other_compressions_are_named(tmp_path, compress):
    path = tmp_path / "t.csv"
    path.write_bytes(compress(b"a,b\n1,2\n"))
    with pytest.raises(InputError, match="unpack it"):
        bspmine.read_table(path)


@pytest.mark.parametrize("mark", ["-9", "-9.0"])
def test_a_number_as_a_mark_matches_its_spellings_among_items(tmp_path, mark):
    path = tmp_path / "t.csv"
    path.write_text("order,item\n1,-9.0\n1,2\n2,3\n2,-9\n2,-90\n")
    assert set(bspmine.read_baskets(path, missing=mark).names) == {"2", "3", "-90"}
    path.write_text("a,b\n1,-9\n0,1\n-9.0,1\n")
    assert set(bspmine.read_baskets(path, missing=mark).names) == {"a", "b"}
    assert set(bspmine.read_baskets([[1, -9], [2]], missing=mark).names) == {1, 2}


@pytest.mark.parametrize("dtype", ["f4", "i2", "U4", "M8[D]"])
def test_masked_cells_are_missing(dtype):
    cells = np.ma.array(np.array([[1, 99], [2, 3]]).astype(dtype), mask=[[0, 1], [0, 0]])
    assert bspmine.read_table(cells).to_pandas().isna().to_numpy().tolist() == cells.mask.tolist()


def test_an_estimator_takes_masked_cells_as_missing():
    X = np.ma.masked_equal([[1.0], [2.0], [3.0], [-999.0]], -999)
    y = np.array([1.0, 2.0, 3.0, 4.0])
    tree = bspmine.DecisionTreeRegressor().fit(X, y)
    assert tree.model_.to_sql() == bspmine.DecisionTreeRegressor().fit(X.filled(np.nan), y).model_.to_sql()
    assert tree.model_.predict(X).tolist() == tree.predict(X).tolist() == y.tolist()
    with pytest.raises(ValueError, match=r"NaN|missing"):
        tree.fit(X, np.ma.masked_equal(y, 4))


def test_arrays_of_a_store_may_be_given_as_a_list(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(a=[1, 2], b=[3, 4], c=[5, 6])
    assert bspmine.read_table(tmp_path / "t.h5", dataset=["c", "a"]).to_arrow().to_pydict() == {
        "c": [5, 6],
        "a": [1, 2],
    }


@pytest.mark.parametrize("row_name", ["", '"{}" '])
def test_timestamps_that_blanks_divide_are_refused(tmp_path, row_name):
    path = tmp_path / "t.txt"
    rows = "".join(f"{row_name.format(row)}{row} {moment}\n" for row, moment in enumerate(MOMENTS))
    path.write_text(f'"count" "when"\n{rows}')
    with pytest.raises(InputError, match="line 2: has a blank inside a timestamp"):
        bspmine.read_table(path)
    path.write_text(f'"count" "day" "clock"\n{rows}')
    assert [column.time for column in bspmine.read_table(path).columns] == [None, "date", "time"]


def test_a_missing_duration_alone_is_predicted():
    spans = pd.DataFrame({"span": pd.to_timedelta([1, 2, None], "h")})
    tree = bspmine.DecisionTreeClassifier().fit(spans, ["a", "b", "c"])
    assert tree.predict(pd.DataFrame({"span": [pd.NaT]})).tolist() == ["c"]


def test_a_libsvm_file_tests_a_model_of_a_store(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(X=[[0.0, 1.0], [1.0, 0.0]], y=[1, 2], other=[0, 0, 0])
    (tmp_path / "t.svm").write_text("1 1:1\n2 0:1\n")
    data = tmp_path / "t.h5", "--dataset", "X,y", "--target", "y", "--test", tmp_path / "t.svm"
    assert "accuracy 100.00%" in succeeds(command("run", "tree", *data, "--out", tmp_path / "run"))


def test_counts_with_few_zeros_are_no_long_table():
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (100, 3)), columns=["order", "product", "milk"])
    with pytest.raises(InputError, match="seems to hold counts"):
        bspmine.read_baskets(counts)
    assert len(bspmine.read_baskets(counts, format="long")) == 5


def test_weeks_by_number_are_not_taken_for_categories(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*2023-W01"):
        bspmine.read_table(saved(tmp_path, MOMENTS.strftime("%G-W%V")))


@pytest.mark.parametrize("layout", [{"orient": "records", "lines": True}, {"orient": "records", "indent": 2}, {}])
def test_json_is_refused_by_name(tmp_path, layout):
    pd.DataFrame({"x": [1.5, 2.5, 3.5], "kind": ["a", "b", "a"]}).to_json(tmp_path / "t.json", **layout)
    with pytest.raises(InputError, match="is JSON"):
        bspmine.read_table(tmp_path / "t.json")


def test_a_table_says_which_columns_it_has_read_as_times(tmp_path):
    assert "2 numeric and 0 categorical attributes, times in 'when'" in str(
        bspmine.read_table(saved(tmp_path, MOMENTS))
    )
