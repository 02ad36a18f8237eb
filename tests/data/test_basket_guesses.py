"""A format is chosen only if the values fit it, and the marks of missing values mean the same in every format."""

import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bspmine
from bspmine import InputError
from tests.data.shares import read
from tests.data.test_formats import saved, text

WORDS = ["order", "product", "late", "null"]
_random = random.Random(3)
BASKETS = [set(_random.sample(WORDS, _random.randint(1, 3))) for _ in range(30)]
FLAGS = pd.DataFrame({word: [int(word in basket) for basket in BASKETS] for word in WORDS})


def read_as(kind, frame, folder, **options):
    """Return the baskets of a frame, or of a file that it is saved as."""
    if kind == "frame":
        return list(map(set, bspmine.read_baskets(frame, **options)))
    getattr(frame, f"to_{kind}")(folder / "data", index=False)
    return read(folder / "data", 2, **options)


kinds = pytest.mark.parametrize("kind", ["csv", "parquet", "frame"])


@kinds
@pytest.mark.parametrize(
    "frame",
    [
        FLAGS,
        FLAGS.astype(bool),
        FLAGS.map(["no", "yes"].__getitem__),
        FLAGS.where(FLAGS > 0),
        pd.concat([pd.Series(range(100, 130), name="invoice_no"), FLAGS], axis=1),
        FLAGS.assign(invoice_no=range(100, 130)),
    ],
    ids=["numbers", "booleans", "words", "gaps", "ids first", "ids last"],
)
def test_flags_under_the_names_of_a_long_table_are_items(tmp_path, kind, frame):
    assert read_as(kind, frame, tmp_path) == BASKETS


@kinds
@pytest.mark.parametrize(
    "frame",
    [
        FLAGS.assign(label="a complaint"),
        FLAGS.assign(order=False, product=False, label="a complaint"),
        FLAGS.mul(1 + np.arange(30) % 4, axis=0),
        pd.DataFrame({"order": [5, 6, 7], "item": [1, 0, 1]}),
        pd.DataFrame({"order": [5, 5, 7], "product": [1, 0, 1], "tea": [0, 1, 1]}),
        pd.DataFrame({"bill": [12.5, 7.25, 12.5], "item": ["tea", "jam", "rye"]}),
        pd.DataFrame({"order": ["late", "product", "broken"], "product": ["broken", "late", "late"]}),
        pd.DataFrame({"order": [1, 2, 3], "items": ["tea,jam", "jam,rye", "tea"]}),
        pd.DataFrame({"Q1": list("aabab"), "Q2": list("abbab"), "Q3": list("aabbb")}),
        pd.DataFrame({"who": list("abcdefghij"), "what": list("uvuvuvuvuv"), "note": ["gift", *[None] * 9]}),
    ],
    ids=[
        "a label",
        "rare words",
        "counts",
        "two fit",
        "repeated ids",
        "amounts",
        "words",
        "cells",
        "a survey",
        "rare notes",
    ],
)
def test_values_that_fit_two_formats_or_none_are_asked_about(tmp_path, kind, frame):
    with pytest.raises(InputError, match="format"):
        read_as(kind, frame, tmp_path)


@kinds
@pytest.mark.parametrize(
    ("orders", "items"),
    [
        ([0, 0, 1], [0, 1, 2]),
        ([1, 1, 1], ["x", "y", "x"]),
        ([1, 2, 3], [1, 1, 1]),
        (["7", "007", "7"], ["1", "2", "01"]),
    ],
)
def test_a_long_table_may_have_ids_and_items_that_look_like_flags(tmp_path, kind, orders, items):
    frame = pd.DataFrame({"order": orders, "item": items})
    expected = [set(map(str, group)) for _, group in frame.groupby("order", sort=False)["item"]]
    assert [set(map(str, basket)) for basket in read_as(kind, frame, tmp_path)] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "order product\nlate order refund\nproduct\n",
            [{"order", "product"}, {"late", "order", "refund"}, {"product"}],
        ),
        ("x,y\n1,0\n1,1\n", [{"x"}, {"x", "y"}]),
        ('"tea" "jam"\n"1" 1 0\n"2" 1 1\n', [{"tea"}, {"tea", "jam"}]),
        ('"order" "item"\n"1" 7 "tea"\n"2" 7 "oat milk"\n', [{"tea", "oat milk"}]),
        ("order,item\n7,tea,\n7,jam,\n8,tea,\n", [{"tea", "jam"}, {"tea"}]),
        ("order,item\n7,tea\norder,item\n8,jam\n", [{"tea"}, {"jam"}]),
        ('"tray 12\\"",tea\ntea\n', [{'tray 12"', "tea"}, {"tea"}]),
    ],
    ids=["words", "items x and y", "R, one-hot", "R, long", "closing separators", "files joined", "Spark"],
)
def test_forms_of_text(tmp_path, content, expected):
    assert read(saved(tmp_path, content), 2) == expected


def test_a_column_of_lists_does_not_hide_a_long_table():
    frame = pl.DataFrame({"order": [1, 1], "item": ["tea", "jam"], "tags": [["hot"], ["red"]]})
    with pytest.raises(InputError, match="'tags' holds lists"):
        bspmine.read_baskets(frame)
    assert list(bspmine.read_baskets(frame, item_column="item")) == [["tea", "jam"]]


WITH_MARKS = [["tea", "NA", "-"], ["nan", "tea"], ["jam", "tea", "?"], ["tea"]]
FORMS = {
    "lines": (WITH_MARKS, {}),
    "long": ([["order", "item"], *([row, item] for row, items in enumerate(WITH_MARKS) for item in items)], {}),
    "cells": ([["n", "items"], *enumerate(map(";".join, WITH_MARKS))], {"format": "lines", "item_column": "items"}),
    "lists": ([["n", "items"], *enumerate(WITH_MARKS)], {}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("missing", "dropped"), [(None, {"NA", "nan", "?"}), ([], set()), (["-", "na"], {"-", "NA"})])
def test_marks_are_no_items_in_text(tmp_path, warned, form, missing, dropped):
    rows, options = FORMS[form]
    path = saved(tmp_path, text(rows, "\t"))
    for _ in ("parsed", "cached"):
        found = read(path, 2, missing=missing, separator="tab", cache=tmp_path / "cache", **options)
        assert found == [set(basket) - dropped for basket in WITH_MARKS]
    assert warned.text.count("'?', 'NA', 'nan': left out as missing") == (2 if missing is None else 0)


@kinds
def test_only_text_has_marks_of_its_own(tmp_path, kind):
    long_table = pd.DataFrame({"order": [1, 1, 2, 2], "item": ["NA", "EU", None, "EU"]})
    na = set() if kind == "csv" else {"NA"}
    assert read_as(kind, long_table, tmp_path) == [{"EU"} | na, {"EU"}]
    assert read_as(kind, long_table, tmp_path, missing="eu") == [{"NA"}, set()]
    categorical = read_as(kind, long_table, tmp_path, format="categorical", header=True)
    assert categorical[0] == {f"item={name}" for name in na}
    onehot = pd.DataFrame({"tea": ["1", "-"], "null": ["-", "1"]})
    assert read_as(kind, onehot, tmp_path, missing=["-"]) == [{"tea"}, {"null"}]


def test_lists_in_python_have_marks_only_if_they_are_named():
    baskets = [["NA", -999, None], ["tea"]]
    assert list(bspmine.read_baskets(baskets)) == [["NA", -999], ["tea"]]
    assert list(bspmine.read_baskets(baskets, missing=["na", -999])) == [[], ["tea"]]


def test_rules_keep_an_item_that_is_spelled_as_a_mark(tmp_path):
    rules = bspmine.frequent_itemsets([["NA", "tea"], ["jam"]], min_count=1, min_confidence=1).rules
    assert rules.apply(saved(tmp_path, "NA\njam\n")) == [["tea"], []]


def test_an_id_that_is_named_as_missing_is_no_id(tmp_path):
    with pytest.raises(InputError, match="line 3: an item has no basket id"):
        read(saved(tmp_path, "order,item\n1,tea\n-,jam\n"), missing="-")


def test_the_cache_tells_options_apart(tmp_path):
    path = saved(tmp_path, "a,b,c\né,NA,1\né,u,2\né,u,3\n".encode("cp1252"))
    for options in (
        {"format": "categorical", "encoding": "cp1252"},
        {"format": "categorical", "encoding": "cp1251"},
        {"format": "categorical", "encoding": "cp1252", "missing": "u"},
        {"basket_column": "a", "item_column": "c", "encoding": "cp1252"},
        {"basket_column": "a,b", "item_column": "c", "encoding": "cp1252"},
    ):
        assert read(path, header=True, cache=tmp_path / "cache", **options) == read(path, header=True, **options)
