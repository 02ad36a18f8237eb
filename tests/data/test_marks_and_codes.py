"""Declared types are believed, --missing sets the marks of text, and codes keep their leading zeros."""

import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bspmine
from bspmine.data.tables import collector, text_columns, typed_csv
from bspmine.data.tables.padding import padded_fields
from bspmine.errors import InputError
from tests.data.test_tables import rows_of
from tests.data.test_times import last_column, model_of, values_of
from tests.support import command, succeeds

REGIONS = ["NA", "?", "null", "EU", None]


@pytest.fixture(params=["narrow", "wide", "strings"])
def read_cells(request, tmp_path, monkeypatch):
    """Read a column of CSV by each of the three parsers, and check that the number of ranks does not matter."""
    if request.param == "wide":
        monkeypatch.setattr(typed_csv, "MAX_NARROW_WIDTH", 0)
    options = {"decimal": "."} if request.param == "strings" else {}

    def read(cells, **reading):
        (tmp_path / "t.csv").write_text("x,v\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells)))
        on_one, on_many = (values_of(tmp_path / "t.csv", ranks, header=True, **options, **reading) for ranks in (1, 5))
        assert on_one == on_many
        return on_one

    return read


def test_only_the_null_of_a_typed_source_is_missing(tmp_path):
    frame = pd.DataFrame({"x": 1, "v": REGIONS})
    frame.to_parquet(tmp_path / "t.parquet")
    assert values_of(tmp_path / "t.parquet", 3) == REGIONS
    assert values_of(tmp_path / "t.parquet", 3, target="v", task="classify") == REGIONS
    for source in frame, frame.astype({"v": "category"}), pl.from_pandas(frame):
        assert last_column(source)[0].categories == ["?", "EU", "NA", "null"]
    assert values_of(tmp_path / "t.parquet", missing="null") == ["NA", "?", None, "EU", None]
    assert last_column(pd.DataFrame({"v": ["", "a"]}))[1] == [None, 0]


def test_an_array_of_strings_has_the_marks_of_text():
    assert last_column(np.array([["NA"], ["EU"]]))[1] == [None, 0]


def test_a_known_category_wins_over_a_mark(read_cells):
    like = model_of(categories=["EU", "NA"])
    assert read_cells(["NA", "?", "", "EU"], like=like) == ["NA", None, None, "EU"]
    assert read_cells(["NA", "EU"], like=like, missing="NA") == [None, "EU"]
    assert read_cells(["NA", "EU"], like=model_of(categories=["EU"])) == [None, "EU"]


def test_given_marks_replace_the_usual_ones(read_cells):
    assert read_cells(["NA", "none", "NONE", "nOne", ""], missing="None") == ["NA", None, None, None, None]
    assert read_cells(["1", "none", " nOne", "Ø"], missing=["none", "ø"]) == [1, None, None, None]
    assert read_cells(["2013-01-01", "never"], missing="never") == [1356998400, None]
    with pytest.raises(InputError, match="line 22 has 'NA' in column 'v', among 20 numbers"):
        read_cells([*range(20), "NA"], missing="")


def test_a_mark_that_is_a_number_matches_every_spelling(read_cells):
    cells = ["-999", "-999.00", "-9.99e2", "inf", "999"]
    assert read_cells(cells, missing=[-999, "inf"]) == [None, None, None, None, 999]


def test_a_mark_that_is_a_number_holds_in_typed_sources(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, -99.9], [2, 0.5]], np.float32))
    assert values_of(tmp_path / "t.npy", missing="-99.9") == [None, 0.5]
    assert last_column(pd.DataFrame({"v": [-999, 1]}), missing=[-999])[1] == [None, 1]


def test_a_summary_obeys_given_marks(tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "TRIAL_CATEGORIES", 8)
    monkeypatch.setattr(text_columns, "TRIAL_CATEGORIES", 8)
    cells = ["NA", *["unmeasured"] * 200, *np.arange(100) / 4]
    (tmp_path / "t.csv").write_text("x,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    with pytest.raises(InputError, match="line 2 has 'NA' in column 'v', among 100 numbers"):
        rows_of(tmp_path / "t.csv", missing="unmeasured")


def test_a_model_remembers_its_marks(tmp_path):
    (tmp_path / "t.csv").write_text("region,team\n" + "NA,a\n,b\nEU,c\n" * 3)
    succeeds(command("run", "tree", "t.csv", "--target=team", "--missing", "", "--out=a", cwd=tmp_path))
    assert bspmine.load(tmp_path / "a").predict(tmp_path / "t.csv").tolist() == [*"abc"] * 3

    (tmp_path / "t.csv").write_text("size,team\n" + "1,a\n-999,b\n2,c\nnone,b\n" * 3)
    succeeds(command("run", "tree", "t.csv", "--target=team", "--missing=-999,none", "--out=b", cwd=tmp_path))
    succeeds(command("apply", "b", "t.csv", "--out=p.csv", cwd=tmp_path))
    assert pd.read_csv(tmp_path / "p.csv").prediction.tolist() == [*"abcb"] * 3


@pytest.mark.parametrize(
    "cells", [["1", "2", "10", "3", "01"], ["01", "001", "010", "10"], ["10001", "94110", "02134", "10001"]], ids=str
)
def test_codes_keep_their_zeros(read_cells, cells):
    assert read_cells(cells) == read_cells(cells, target="v") == cells
    assert read_cells([f'" {cell}"' for cell in cells]) == cells


@pytest.mark.parametrize(
    "cells",
    [["01", "02", "12", "NA"], ["0530", "1200", "0005"], ["007.5", "7", "010"], ["-05", "05"], ["0", "0.05", "100"]],
    ids=str,
)
def test_padded_quantities_stay_numbers(read_cells, cells):
    assert read_cells(cells) == [None if cell == "NA" else float(cell) for cell in cells]


def test_padded_numbers_that_never_repeat_are_not_left_out(read_cells):
    assert read_cells([f"{number:06}" for number in range(80)]) == list(range(80))


def test_padded_labels_come_back_as_written(read_cells):
    assert read_cells(["01", "02", "12", "12.0"], target="v", task="auto") == ["01", "02", "12", "12"]
    assert read_cells(["01.1", "001.1", "-1"], target="v", task="classify") == ["01.1", "001.1", "-1"]
    assert read_cells(["01", "001"], target="v", task="regress") == [1, 1]


def test_a_model_keeps_the_type_that_it_learnt(read_cells):
    assert read_cells(["01", "001"], like=model_of()) == [1, 1]
    assert read_cells(["1", "01", "2134"], like=model_of(categories=["01", "1", "02134"])) == ["1", "01", "02134"]


def test_many_codes_are_warned_of(tmp_path, warned):
    (tmp_path / "t.csv").write_text("x,zip\n" + "".join(f"1,{row % 40:05}\n" for row in range(200)))
    assert len(bspmine.read_table(tmp_path / "t.csv").columns[1].categories) == 40
    assert "column 'zip' is read as 40 codes, as '00000' has a leading zero" in warned.text


def test_the_scan_for_zeros_agrees_with_a_regular_expression():
    draw = random.Random(0)
    numbers = ["0", "10", "0.05", "100", "", "-01", "01", " 007", '"0012"', "00.5"]
    for _ in range(300):
        separator = draw.choice(",;\t|:")
        n_rows = draw.choice([1, 2, 20])
        quoted = f'"a{separator}01\n""02"'
        rows = [[draw.choice(numbers), quoted, draw.choice(numbers[: draw.choice([6, 10])])] for _ in range(n_rows)]
        rows = [[cell.replace(quoted, draw.choice([quoted, "a"])) for cell in row] for row in rows]
        text = "".join(separator.join(row) + draw.choice(["\n", "\r\n"]) for row in rows)
        found = padded_fields(np.frombuffer(bytearray(text.encode()), np.uint8), separator, 3)
        for field in 0, 2:
            widths = [len(match[1]) for row in rows if (match := re.match(r'[ "]*(0\d+)', row[field]))]
            assert found.counts[field] == len(widths)
            assert not widths or (found.least[field], found.most[field]) == (min(widths), max(widths))
