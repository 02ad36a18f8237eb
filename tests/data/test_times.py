"""Dates, times and durations are ordered numbers, in every source and spelling."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bspmine
from bspmine.data import chunks
from bspmine.data.arrow_times import seconds_of, times_to_arrow
from bspmine.data.tables import read, typed_csv
from bspmine.data.tables.cells import may_be_time
from bspmine.data.tables.read import read_spans
from bspmine.data.tables.schema import Schema
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.table import Column
from bspmine.errors import InputError
from bspmine.runtime import run
from tests.data.test_tables import rows_of
from tests.support import command, refusal, succeeds

EPOCH = datetime(1970, 1, 1)


def moments(count, seed=0):
    draw = random.Random(seed)
    return [EPOCH + timedelta(draw.randrange(-300, 30_000), draw.randrange(86_400), 250_001) for _ in range(count)]


def seconds(value):
    """The oracle: Python's own arithmetic on times."""
    if isinstance(value, time):
        value = datetime.combine(EPOCH, value)
    if type(value) is date:
        value = datetime.combine(value, time())
    if isinstance(value, datetime):
        value -= EPOCH.replace(tzinfo=value.tzinfo and UTC)
    return None if value is None else value.total_seconds()


@pytest.fixture
def save(tmp_path):
    def saved(cells):
        path = tmp_path / "t.csv"
        path.write_text("x,v\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells)))
        return path

    return saved


def values_of(path, ranks=1, **reading):
    return [row[-1] for row in rows_of(path, ranks, **reading)]


def last_column(data, **reading):
    table = bspmine.read_table(data, **reading)
    values = table.values[-1].between(0, table.rows)
    return table.columns[-1], [None if np.isnan(value) else value for value in values.tolist()]


def model_of(**fields):
    return Schema([Column("x", 0), Column("v", 1, **fields)], ["x", "v"], has_target=False)


STANDARD = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %H:%M", "%Y-%m", "%H:%M:%S.%f", "%H:%M"]
LEARNT = [
    *("%Y/%m/%d", "%Y.%m.%d %H:%M", "%d.%m.%Y", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y", "%d-%m-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y %I:%M %p", "%a %b %d %H:%M:%S %Y", "%Y-%b-%d"),
    *("%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M%S", "%b %Y", "%m/%Y", "%Y %b", "%I:%M %p", "%Y-%m-%d %I:%M %p"),
]
GIVEN = ["%Y%m%d", "%d%m%Y", "%Y-%d-%m", "%y/%m/%d", "%Y-%j", "%d.%m.%Y um %H.%M Uhr"]


@pytest.mark.parametrize("date_format", STANDARD + LEARNT + GIVEN)
def test_a_spelling_is_read_as_strptime_reads_it(save, date_format):
    cells = [moment.strftime(date_format) for moment in moments(40)]
    parsed = [datetime.strptime(cell, date_format) for cell in cells]
    has_date = "y" in date_format.lower()
    expected = [seconds(moment if has_date else moment.time()) for moment in parsed]
    given = {"date_format": date_format} if date_format in GIVEN else {}
    path = save(["NA", *cells, ""])

    column, values = last_column(path, **given)
    assert values == values_of(path, 3, **given) == [None, *expected, None]
    assert column.time == ("time" if not has_date else "timestamp" if "%M" in date_format else "date")
    assert column.date_format == (None if date_format in STANDARD else date_format)
    assert given or all(map(may_be_time, cells))


def test_offsets_and_other_forms_of_iso_give_the_same_instant(save):
    cells = ["2013-01-31T10:00:00Z", "2013-01-31 15:30+05:30", "2013-01-31t05:00:00.000-0500", "2013-01-31 11:00:00+01"]
    cells += ["2013-01-31 10:00:00 UTC", " 2013-1-31 10:00 ", "2013-01-31 10:00:00,0000009"]
    for chosen in cells, cells[:2]:  # Arrow parses the first two by itself.
        assert set(values_of(save(chosen))) == {seconds(datetime(2013, 1, 31, 10))}


@pytest.mark.parametrize(
    "spell", [str, lambda span: str(pd.Timedelta(span)), lambda span: pd.Timedelta(span).isoformat()]
)
def test_durations_as_python_and_pandas_print_them(save, spell):
    spans = [(moment - datetime(2010, 1, 1)) / 997 for moment in moments(40)] + [timedelta(0), timedelta(hours=1)]
    column, values = last_column(save(map(spell, spans)))
    assert (column.time, values) == ("duration", list(map(seconds, spans)))


def test_a_clock_past_a_day_or_below_zero_is_a_duration(save):
    for cells, expected in (["1:00:00", "26:00:30"], [3600, 93630]), (["-0:01:30.5", "0:00:01"], [-90.5, 1]):
        column, values = last_column(save(cells))
        assert (column.time, values) == ("duration", expected)


TYPED = {
    "timestamp": moments(30),
    "date": [moment.date() for moment in moments(30)],
    "time": [moment.time() for moment in moments(30)],
    "duration": [(moment - EPOCH) / 7 for moment in moments(30)],
}


@pytest.mark.parametrize("kind", TYPED)
def test_every_source_gives_the_same_bits(tmp_path, save, kind):
    cells = [None, *TYPED[kind]]
    texts = [None if cell is None else str(cell) for cell in cells]
    arrow = pa.table({"v": cells})
    pq.write_table(arrow, tmp_path / "t.parquet", row_group_size=7)
    sources = [arrow, arrow.to_pandas(date_as_object=False), pd.DataFrame({"v": cells}, dtype=object)]
    sources += [pl.DataFrame({"v": cells}), pd.DataFrame({"v": texts}), save([text or "" for text in texts])]
    if kind != "time":
        array = np.array(cells, "m8[us]" if kind == "duration" else "M8[us]")[:, None]
        np.save(tmp_path / "t.npy", array)
        sources += [array, array.astype(f"{array.dtype.kind}8[ns]"), tmp_path / "t.npy"]

    expected = list(map(seconds, cells))
    for source in sources:
        column, values = last_column(source)
        assert (column.time, column.date_format, values) == (kind, None, expected)
    assert values_of(tmp_path / "t.parquet", 3) == expected
    held = np.array(expected, float)
    assert np.array_equal(seconds_of(pa.chunked_array([times_to_arrow(held, kind)])), held, equal_nan=True)


def test_zones_periods_and_coarse_units():
    noon = datetime(2013, 1, 31, 12, tzinfo=timezone(timedelta(hours=-5)))
    assert last_column(pd.DataFrame({"v": [noon]}))[1] == [seconds(noon)]
    mixed = [date(2013, 1, 1), datetime(2013, 1, 1, 10)]
    assert last_column(pd.DataFrame({"v": mixed}, dtype=object))[1] == list(map(seconds, mixed))
    assert last_column(np.array([["2013-02"]], "M8[M]"))[1] == [seconds(date(2013, 2, 1))]
    assert last_column(np.array([[2]], "m8[h]"))[1] == [7200]
    for frequency in "Q", "M", "W", "D", "h":
        periods = pd.period_range("2012-12-30", periods=4, freq=frequency)
        assert last_column(pd.DataFrame({"v": periods}))[1] == list(map(seconds, periods.start_time.to_pydatetime()))


@pytest.mark.parametrize("ranks", [1, 3, 50])
@pytest.mark.parametrize("is_wide", [False, True])
def test_the_last_row_settles_the_order_of_day_and_month(save, monkeypatch, ranks, is_wide):
    monkeypatch.setattr(read, "CSV_CHUNK_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 128)
    monkeypatch.setattr(typed_csv, "MAX_NARROW_WIDTH", 0 if is_wide else 512)
    days = [None] * 20 + [date(2013, 1 + row % 12, 1 + row % 5) for row in range(20)] + [date(2013, 1, 31)]
    path = save([f"{day:%m/%d/%Y}" if day else "" for day in days])
    assert values_of(path, ranks) == list(map(seconds, days))


DAYS = [f"2013-01-{day:02}" for day in range(1, 29)]
FAULTS = [
    (["01/01/2013", "01/02/2013", "03/04/2013"], r"line 3 has '01/02/2013' .* --date-format %d/%m/%Y or .* %m/%d/%Y"),
    ([*DAYS, "2013-02-30"], "line 30 has '2013-02-30' in column 'v', which cannot be read as a date"),
    (["unknown", *DAYS], "line 2 has 'unknown' .* among 28 times; .*--missing"),
    (["41275", "41276", *DAYS], "line 2 has '41275'"),
    ([*DAYS, "31/01/2013"], "line 30 has '31/01/2013' in column 'v', but .*line 2 has '2013-01-01'"),
    (["01/01/2013", "13/01/2013", "01/13/2013"], "line 4 has '01/13/2013' .*line 3 has '13/01/2013'"),
    (["45:30", "1:02:03"], "line 3 has '1:02:03' .*line 2 has '45:30'"),
    (["2013-01-31 10:00:00 EST"] * 3, "line 2 has '2013-01-31 10:00:00 EST'"),
    (["never"] * 90 + [str(moment.date()) for moment in moments(40)], "line 2 has 'never'"),
]


@pytest.mark.parametrize(("cells", "cause"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_named_alike_on_any_number_of_ranks(save, cells, cause):
    path = save(cells)
    for ranks in 1, 2, 7:
        with pytest.raises(InputError, match=cause):
            rows_of(path, ranks)
    assert values_of(path, categorical="v") == cells


def test_a_given_format_settles_the_order_and_must_fit(save):
    path = save(["01/02/2013", "03/04/2013 10:00"])
    assert values_of(path, 2, date_format="%m/%d/%Y") == [seconds(date(2013, 1, 2)), seconds(datetime(2013, 3, 4, 10))]
    with pytest.raises(InputError, match=r"line 3 has '01/22/2013' .* does not fit the format %d/%m/%Y"):
        rows_of(save(["01/02/2013", "01/22/2013"]), 2, date_format="%d/%m/%Y")
    for date_format, cause in ("dd/mm/yyyy", "directives of strptime"), ("%d/%M/%Y", "month is %m"), ("%Y %U", "'%U'"):
        with pytest.raises(InputError, match=cause):
            rows_of(path, date_format=date_format)
    with pytest.raises(InputError, match=r"convert the column to dates, as pandas\.to_datetime"):
        bspmine.DecisionTreeClassifier().fit(pd.DataFrame({"v": ["01/02/2013", "03/04/2013"]}), [0, 1])


def test_a_sample_may_lack_the_row_that_settles_the_order(save):
    source = open_table(save(["01/02/2013"] * 20 + ["01/31/2013"]))
    sample = run(lambda world: read_spans(world, source, [(0, 100)], fraction=0.3), n_ranks=1).result
    assert sample.columns[1].time == "date"


@pytest.mark.filterwarnings("ignore:.*mostly numbers")
@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.3", "1.10.2", "10.11.12", "2.0.13"],
        ["noon", "10:30", "evening"],
        ["12-34-56", "20-00-00", "10-11-12"],
        ["May", "June", "Nat"],
        ["2013-01-31", *"abcdefghijklmnop"],
    ],
)
def test_what_only_resembles_a_time_stays_a_category(save, cells):
    for ranks in 1, 3:
        assert values_of(save(cells), ranks, header=True) == cells


def test_dotted_dates_say_nothing_of_the_decimal_sign(tmp_path):
    (tmp_path / "t").write_text("x;v\n1.5;31.01.2013\n2.125;01.02.2013\n")
    assert rows_of(tmp_path / "t") == [[1.5, seconds(date(2013, 1, 31))], [2.125, seconds(date(2013, 2, 1))]]


def test_a_target_holds_classes_unless_the_task_is_regression(save):
    days = [str(moment.date()) for moment in moments(40)]
    assert values_of(save(days[:5]), target="v", task="auto") == days[:5]
    path = save(days)
    assert values_of(path, target="v", task="classify") == days
    assert values_of(path, 2, target="v", task="regress") == [seconds(date.fromisoformat(day)) for day in days]
    with pytest.raises(InputError, match="40 different times; give --task regress"):
        rows_of(path, target="v", task="auto")
    spans = np.array([1, 90], "m8[m]")
    assert bspmine.DecisionTreeRegressor().fit([[0], [1]], spans).predict([[0], [1]]).tolist() == [60, 5400]


def test_new_data_may_have_any_spelling(save):
    like = model_of(time="date", date_format="%m/%d/%Y")
    for cell in "01/02/2013", "1/2/13 23:59", "2013-01-02T18:30:00", "2 Jan 2013":
        assert values_of(save([cell]), 2, like=like) == [seconds(date(2013, 1, 2))]
    assert values_of(save(["01/02/2013"]), like=like, date_format="%d/%m/%Y") == [seconds(date(2013, 2, 1))]
    assert values_of(save(["20130102"]), like=model_of(time="date", date_format="%Y%m%d")) == [1357084800]
    for cell, cause in (
        ("01.02.2013", "--date-format"),
        ("10:30", "needs a date"),
        ("5", "line 2 has '5'.*needs a date"),
    ):
        with pytest.raises(InputError, match=cause):
            rows_of(save([cell]), 2, like=like)


def test_a_model_that_took_dates_for_categories_still_does(save, tmp_path):
    like = model_of(categories=["2013-01-01", "2013-01-02"])
    pq.write_table(pa.table({"x": [1], "v": [date(2013, 1, 2)]}), tmp_path / "t.parquet")
    assert values_of(save(["2013-01-02"]), like=like) == values_of(tmp_path / "t.parquet", like=like) == ["2013-01-02"]


def test_the_command_remembers_the_format(tmp_path):
    rows = [f"{day:02}/03/2013,{'old' if day < 7 else 'new'}\n" for day in range(1, 13)]
    (tmp_path / "t.csv").write_text("day,era\n" + "".join(rows))
    (tmp_path / "new.csv").write_text("day\n01/04/2013\n04/01/2013\n")
    job = "run", "tree", "t.csv", "--target=era", "--out=run"
    assert "give --date-format %d/%m/%Y or" in refusal(command(*job, cwd=tmp_path))
    succeeds(command(*job, "--date-format=%d/%m/%Y", cwd=tmp_path))
    succeeds(command("apply", "run", "new.csv", "--out=p.csv", cwd=tmp_path))
    assert pd.read_csv(tmp_path / "p.csv").prediction.tolist() == ["new", "old"]
