"""A model's SQL reads times as the model does, in every spelling, and shows its thresholds as dates."""

import csv
import random
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.tabular.sql_times import time_cases
from bspmine.data.tables.table import Column
from tests.algorithms.genetic.ways import evolved
from tests.algorithms.test_sql import models_of, of_cells, of_frame
from tests.algorithms.trees.ways import grow


def cleaned(cells, kind, date_format=None):
    cases = " ".join(time_cases(Column("when", 0, time=kind, date_format=date_format), "t"))
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT CASE {cases} END FROM (SELECT lower(?) AS t)"
        return [database.execute(query, [cell]).fetchone()[0] for cell in cells]


def moments(count=60):
    chance = random.Random(0)
    return [datetime(1969, 1, 1) + timedelta(microseconds=chance.randrange(3 * 10**15)) for _ in range(count)]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M",
        "%Y-%d-%m",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H.%M",
        "%m/%d/%y %I:%M:%S %p",
        "%Y%m%d%H%M%S",
        "%d-%b-%Y",
        "%d%b%Y",
        "%A, %B %d, %Y",
        "%H:%M %d-%m-%Y",
        "%Y %j",
    ],
)
def test_a_timestamp_in_any_format_becomes_what_strptime_reads(spelling):
    cells = [moment.strftime(spelling) for moment in moments()]
    expected = [datetime.strptime(cell, spelling).isoformat(" ", "microseconds") for cell in cells]
    assert cleaned(cells, "timestamp", spelling) == expected


def test_zones_short_fields_and_rewritten_dates_are_understood():
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (-570, -30, 0, 345)]
    zoned = [moment.replace(tzinfo=UTC).astimezone(zones[number % 4]) for number, moment in enumerate(moments())]
    expected = [moment.isoformat(" ", "microseconds") for moment in moments()]
    assert cleaned([moment.isoformat() for moment in zoned], "timestamp") == expected
    assert cleaned([f"{moment:%Y-%m-%d %H:%M:%S.%f %z}" for moment in zoned], "timestamp") == expected
    assert cleaned(["2013-01-01 23:30-02", "2013-01-01 1:02:03.05 UTC"], "timestamp") == [
        "2013-01-02 01:30:00.000000",
        "2013-01-01 01:02:03.050000",
    ]
    dates = cleaned(["1/2/2013", "2013-02-01 00:00:00", "NA", "", None], "date", "%d/%m/%Y")
    assert dates == ["2013-02-01", "2013-02-01", None, None, None]
    assert cleaned(["9:05", "12:00:01.5 AM"], "time") == ["09:05:00.000000", "00:00:01.500000"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y%m%dT%H%M%S.%f+0100",
        "%Y%m%d %H:%M",
        "%Y:%m:%d %H:%M:%S",
        "%Y年%-m月%-d日",
        "%-m/%-d/%Y %-I %p",
        "%d/%b/%Y:%H:%M:%S -0500",
        "%A, %dth %B %Y",
        "%a %b %d %H:%M:%S +0100 %Y",
        "%Y-%m-%d %H:%M:%S-01:00 UTC",
        "%Y-%m",
        "%m/%Y",
        "%b %Y",
        "%YM%m",
        "Q",
        "W",
    ],
)
def test_sql_reads_each_spelling_as_the_reader_does(spelling):
    given = [pd.Timestamp(moment) for moment in moments()]
    is_period = "%" not in spelling
    cells = [str(moment.to_period(spelling)) if is_period else moment.strftime(spelling) for moment in given]
    table = bspmine.read_table(pd.DataFrame({"when": cells}))
    (column,) = table.columns
    in_sql = [pd.Timestamp(cell).timestamp() for cell in cleaned(cells, column.time, column.date_format)]
    assert in_sql == table.values[0].between(0, table.rows).tolist()


def test_durations_become_seconds():
    chance = random.Random(0)
    spans = [timedelta(milliseconds=chance.randrange(-(10**digits), 10**digits)) for digits in [*range(1, 10)] * 5]
    expected = [span.total_seconds() for span in spans]
    assert cleaned(map(str, spans), "duration") == expected
    assert cleaned([str(pd.Timedelta(span)) for span in spans], "duration") == expected
    others = {"P1DT2H3M4.5S": 93784.5, "-PT90M": -5400, "-00:01:30": -90, "36:00:00": 129600, "3 days": 259200, "7": 7}
    assert cleaned(others, "duration") == list(others.values())


def trips(count=150):
    chance = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2013-01-01") + pd.to_timedelta(chance.integers(0, 300, count), "D"),
            "left": pd.Timestamp("1969-12-31") + pd.to_timedelta(chance.integers(0, 10**8, count) * 2001, "us"),
            "clock": [time(hour, 30) for hour in chance.integers(0, 24, count)],
            "took": pd.to_timedelta(chance.integers(-(10**5), 10**6, count), "s"),
            "depth": chance.choice([-999, -1000, 3, 5], count),
            "region": chance.choice(["NA", "EU", "unknown"], count),
        }
    )
    frame = frame.mask(chance.random(frame.shape) < 0.1)
    return frame.assign(kind=chance.choice(["a", "b"], count), amount=chance.normal(size=count))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"])
def test_sql_gives_the_predictions_of_models_that_test_times_and_given_marks(tmp_path, spelling):
    path = tmp_path / "trips.csv"
    frame = trips()
    frame.assign(day=frame.day.dt.strftime(spelling)).to_csv(path, index=False)
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    for model in models_of(path, seed=0, missing=["-999", "unknown"]):
        assert [column.time for column in model.schema.columns[:4]] == ["date", "timestamp", "time", "duration"]
        assert of_cells(names, ["TEXT"] * len(names), rows, model) == model.predict(path).tolist()


def test_trees_rules_and_sql_print_a_threshold_as_a_date():
    frame = pd.DataFrame({"day": pd.date_range("2013-01-01", periods=20), "era": ["old"] * 10 + ["new"] * 10})
    table = bspmine.read_table(frame, target="era")
    tree = grow(table).result
    assert tree.to_text().startswith("if day < 2013-01-11: old")
    assert "\"day\" < '2013-01-11'" in tree.to_sql(typed=True)
    assert of_frame(frame, tree) == frame.era.tolist()
    rules = evolved(table, seed=0).result
    assert re.search("day [<≥] 2013-01-11", rules.to_text())
    assert of_frame(frame, rules) == frame.era.tolist()
