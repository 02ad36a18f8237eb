"""Numbers whose thousands are set apart by blanks or apostrophes are read as those of a clean file."""

import random

import numpy as np
import pytest

import bspmine
from bspmine.data.tables.cell_kinds import WORD, classify_and_hash
from bspmine.data.tables.decimals import GAPS, is_number
from bspmine.data.tables.read import read_share
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.summary import PackedCells
from bspmine.runtime import run

AMOUNTS = [round(random.Random(row).uniform(-1, 1) * 10 ** (row % 11), 2) for row in range(200)]


def written(number, gap, decimal):
    return f"{number:_}".replace(".", decimal).replace("_", gap)


def write_column(path, cells, separator=";"):
    rows = [f"{row % 7}{separator}{cell}\n" for row, cell in enumerate(cells)]
    path.write_text(f"x{separator}amount\n{''.join(rows)}", encoding="utf-8")
    return path


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize(("separator", "decimal"), [(";", ","), (",", "."), ("\t", ",")])
def test_gaps_give_the_clean_numbers(tmp_path, gap, separator, decimal):
    path = write_column(tmp_path / "t.csv", [written(number, gap, decimal) for number in AMOUNTS], separator)
    assert bspmine.read_table(path).to_pandas()["amount"].tolist() == AMOUNTS


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("template", ["612 345 {:03}", "+34 612 345 {:03}", "06 12 34 {:02}", "114 {:02}"])
def test_phone_numbers_and_codes_stay_text(tmp_path, warned, template, decimal):
    cells = [template.format(row % 20) for row in range(100)]
    table = bspmine.read_table(write_column(tmp_path / "t.csv", cells), decimal=decimal)
    assert table.to_pandas()["amount"].tolist() == cells


@pytest.mark.parametrize("n_ranks", [1, 3])
def test_gaps_below_the_head_ask_for_the_decimal_sign(tmp_path, n_ranks):
    numbers = [row % 900 for row in range(15_000)] + list(range(1000, 21_000))
    path = write_column(tmp_path / "t.csv", [written(number, " ", ".") for number in numbers])
    with pytest.raises(bspmine.InputError, match=r"line 15002 has '1 000' .* give the decimal sign in --decimal"):
        run(read_share, open_table(path), n_ranks=n_ranks)
    assert bspmine.read_table(path, decimal=".").to_pandas()["amount"].tolist() == numbers


@pytest.mark.parametrize("n_ranks", [1, 3])
def test_a_word_among_numbers_with_gaps_is_an_error(tmp_path, n_ranks):
    path = write_column(tmp_path / "t.csv", [written(number, "'", ".") for number in range(1000, 11_000)] + ["none"])
    with pytest.raises(bspmine.InputError, match="line 10002 has 'none' in column 'amount', among 10,000 numbers"):
        run(read_share, open_table(path), n_ranks=n_ranks)


@pytest.mark.parametrize("n_values", [20, 200])
@pytest.mark.parametrize("template", ["{}%", "{},5 %", "${}", "-${}.50", "1 {:03},50 €", "CHF {}", "₹{}", "{} kr"])
def test_units_are_named_as_the_cause(tmp_path, warned, template, n_values):
    bspmine.read_table(write_column(tmp_path / "t.csv", [template.format(row % n_values) for row in range(200)]))
    assert "remove the units and spaces" in warned.text
    assert repr(template.format(0)) in warned.text


def test_a_summary_tells_numbers_with_gaps_as_the_regular_expression_does():
    draw = random.Random(0)
    cells = []
    for _ in range(3000):
        groups = [draw.choice(GAPS + "x") + draw.choice(["000", "123", "456", "12"]) for _ in range(draw.randint(1, 3))]
        start = draw.choice(["", "-", "+"]) + draw.choice(["1", "12", "123", "1234", "01"])
        cells.append(start + "".join(groups) + draw.choice(["", "", ",5", ".", ".125", ",5.5"]))
    kinds = classify_and_hash(*PackedCells.from_strings(cells), np.zeros(16, np.uint8), True)
    assert (kinds != WORD).tolist() == list(map(is_number, cells))
