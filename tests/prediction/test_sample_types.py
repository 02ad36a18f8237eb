"""A pilot's sample has the columns that the whole table has."""

import numpy as np
import pytest

from bspmine.data.sample_limit import SampleLimit
from bspmine.data.tables.sample import draw, thinned
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.whole import whole_table
from bspmine.runtime import run


def write_flights(path, n_rows):
    """There are 4,000 aircraft. Every booking has a code of its own, but one in fifty is missing."""
    aircraft = np.random.default_rng(0).integers(4000, size=n_rows)
    bookings = ["" if row % 50 == 0 else f"B{row}" for row in range(n_rows)]
    lines = [f"N{plane},{booking},{plane % 7}\n" for plane, booking in zip(aircraft, bookings, strict=True)]
    path.write_text("aircraft,booking,delay\n" + "".join(lines))


def sampled_columns(path, planned_rows):
    source = open_table(path).limited_to(SampleLimit(rows=planned_rows))
    table, _, _ = run(lambda world: draw(world, source, lambda n_rows: n_rows // 10, seed=0)).result
    return [column.name for column in table.columns]


@pytest.mark.parametrize("planned_rows", [300_000, 10**12])
def test_a_small_file_that_stands_for_more_rows_keeps_the_categories_that_would_repeat(tmp_path, planned_rows):
    write_flights(tmp_path / "few.csv", 3000)
    assert sampled_columns(tmp_path / "few.csv", None) == ["delay"]
    assert sampled_columns(tmp_path / "few.csv", planned_rows) == ["aircraft", "delay"]


def test_only_the_sample_warns_and_not_its_probe(tmp_path, warned):
    write_flights(tmp_path / "all.csv", 100_000)
    assert sampled_columns(tmp_path / "all.csv", None) == ["aircraft", "delay"]
    (warning,) = warned.messages
    assert "'booking'" in warning


def test_thinning_gives_the_rows_that_are_asked_for_whatever_the_rounding():
    for n_rows in range(1, 70):
        table = whole_table(np.arange(n_rows, dtype=float)[:, None])
        assert [thinned(table, n_rows / wanted).rows for wanted in range(1, 130)] == list(range(1, 130))
