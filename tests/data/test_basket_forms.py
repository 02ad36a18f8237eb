"""Baskets as Weka, SPMF, pandas and partitioned folders hold them."""

import json
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bspmine import InputError
from bspmine.data import chunks
from bspmine.data.baskets import blocks, tables
from bspmine.data.baskets.printed_lists import parse_list
from tests.data import test_baskets_in_a_budget as budgeted
from tests.data.shares import read
from tests.data.test_basket_frames import as_sets
from tests.data.test_formats import saved, text

NAMES = ["tea", "oat milk", "milk, oat", "Ben's", 'tray 12"', "a long name that makes NumPy wrap its lines"]
_random = random.Random(5)
BASKETS = [_random.sample(NAMES, _random.randint(1, 5)) for _ in range(25)]
SETS = list(map(set, BASKETS))
NUMBERS = [[NAMES.index(name) * 37 + 2 for name in basket] for basket in BASKETS]
NUMBER_SETS = [set(map(str, basket)) for basket in NUMBERS]

PRINTERS = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "array": np.array,
    "repr of an array": lambda items: repr(np.array(items, object)),
    "scalars": lambda items: list(np.array(items)),
    "pandas array": pd.array,
    "categorical": pd.Categorical,
    "with gaps": lambda items: [None, *items, np.nan],
    "JSON": json.dumps,
}


@pytest.mark.parametrize("printer", PRINTERS)
@pytest.mark.parametrize(("baskets", "expected"), [(BASKETS, SETS), (NUMBERS, NUMBER_SETS)], ids=["names", "numbers"])
def test_lists_that_pandas_wrote_into_cells(tmp_path, printer, baskets, expected):
    frame = pd.DataFrame({"bought": [str(PRINTERS[printer](basket)) for basket in [*baskets, []]]})
    frame.to_csv(tmp_path / "data.csv")
    assert read(tmp_path / "data.csv", 2) == as_sets(frame) == [*expected, set()]


@settings(max_examples=40)
@given(st.lists(st.text("a'\"\\,[ \né.", min_size=1)), st.sampled_from([repr, json.dumps, lambda x: str(np.array(x))]))
def test_any_names_come_back_from_a_printed_list(names, printed):
    assert parse_list(printed(names)) == names


@pytest.mark.parametrize(
    "content",
    [
        "['tea', 'oat milk']\n['tea']\n",
        '["tea","oat milk"]\n["tea"]\n',
        """items\n"['tea', 'oat milk']"\n['tea']\n""",
        'id;items\n1;"{tea,""oat milk""}"\n2;{tea}\n',
        "order\titems\n1\t[tea, oat milk]\n2\t[tea, NULL]\n",
        'id,items\n1,"c(""tea"", ""oat milk"")"\n\n2,"c(""tea"")"\n',
    ],
)
def test_lists_that_other_programs_print(tmp_path, content):
    assert read(saved(tmp_path, content), 2) == [{"tea", "oat milk"}, {"tea"}]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (str(np.arange(2000)), "shortened"),
        (str(np.array(["a"] * 2000)), "shortened"),
        (str(pd.Categorical(["a" * 60, "b"])), "shortened"),
        (str(np.array([4006381333931.0, 1.0])), "rounded"),
        ("['tea', 'mi", "no whole list"),
        ("['tea', 'mi]", "quotes"),
        ("[['tea'], ['jam']]", "more than names"),
        ("{'tea': 2}", "amiss|more than names"),
        ("[print('tea')]", "more than names"),
    ],
)
def test_a_list_that_lost_items_or_holds_more_is_refused(tmp_path, cell, cause):
    path = saved(tmp_path, text([["id", "items"], [1, ["tea"]], [2, ["jam"]], [3, cell]]))
    with pytest.raises(InputError, match=f"line 4: .*({cause})"):
        read(path, 2)


@pytest.mark.parametrize(("baskets", "expected"), [(BASKETS, SETS), (NUMBERS, NUMBER_SETS)], ids=["names", "numbers"])
def test_padded_frames(tmp_path, baskets, expected):
    frame = pd.DataFrame([[*basket, *[None] * (5 - len(basket))] for basket in baskets])
    assert as_sets(frame) == as_sets(frame.to_numpy(), format="lines") == list(map(set, baskets))
    assert as_sets(pl.from_pandas(frame), format="lines") == list(map(set, baskets))
    frame.to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet", 2) == expected
    for how in ({}, {"index": False}, {"index": False, "header": False}, {"index_label": "customer", "na_rep": "NA"}):
        assert read(saved(tmp_path, frame.to_csv(**how)), 2) == expected
    for above in ("Sales,,,,,\n,,,,,\n", "# Exported today\n"):
        assert read(saved(tmp_path, above + frame.to_csv(lineterminator=",\n"))) == expected
    assert read(saved(tmp_path, frame.to_csv(sep=";", decimal=","))) == expected


def test_a_number_is_one_item_in_columns_of_any_type(tmp_path):
    frame = pd.read_csv(saved(tmp_path, "7,8\nA1,7\n8\n"), header=None)
    assert as_sets(frame, format="lines") == [{"7", "8"}, {"A1", "7"}, {"8"}]


@pytest.mark.parametrize("n_names", [2, 5000])
def test_spmf_comments_are_no_baskets(tmp_path, monkeypatch, n_names):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**11)
    names = "@CONVERTED_FROM_TEXT\n" + "".join(f'@ITEM={number}=a "name\n' for number in range(n_names))
    path = saved(tmp_path, names + "1 2\n% note\n3\n" + "# long" * 1000 + "\n#\n@ITEM=3=rye\n2 3\n#end")
    assert read(path) == read(path, 3) == [{"1", "2"}, {"3"}, {"2", "3"}]
    assert budgeted.read(path, 2)[1] == [["1", "2"], ["3"], ["2", "3"]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("#tea #jam\n@home #tea\n2024\n#tea\n", [{"#tea", "#jam"}, {"@home", "#tea"}, {"2024"}, {"#tea"}]),
        ("#tea,#jam\nrye\n#tea,#rye\n", [{"#tea", "#jam"}, {"rye"}, {"#tea", "#rye"}]),
        ("# week one\ntea,jam\n#sale,tea\n# week two\ntea\n", [{"tea", "jam"}, {"#sale", "tea"}, {"tea"}]),
        ("# a\na # b\n", [{"#", "a"}, {"a", "#", "b"}]),
    ],
)
def test_tags_are_items(tmp_path, content, expected):
    assert read(saved(tmp_path, content), 2) == expected


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("1 3:1 7:0.5\n-1 2:1\n0\n", "LIBSVM"),
        ("1,4 3:1 7:1\n2 2:1\n", "LIBSVM"),
        ("@CONVERTED_FROM_TEXT\n1 2 -1 3 -1 -2\n4 -1 -2\n", "sequences"),
        ("3 5 1:30:1 3 26\n3:6:6\n", "utilities"),
        ("3 5 1|1\n3 4|2\n", "times"),
        ("3 5 #SUP: 2\n", "patterns"),
        (b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5"),
    ],
)
def test_foreign_formats_are_refused_by_name(tmp_path, content, name):
    with pytest.raises(InputError, match=name):
        read(saved(tmp_path, content))


def arff(declared, rows):
    attributes = "".join(f"@attribute {name!r} {values}\n" for name, values in declared.items())
    return f"% A shop\n@relation shop\n{attributes}@data\n" + "\n".join(rows)


def dense(present, absent, separator=","):
    return [separator.join(present if name in basket else absent for name in NAMES) for basket in BASKETS]


def sparse(value, is_listed=True):
    cells = ([f"{i} {value}" for i, name in enumerate(NAMES) if (name in basket) == is_listed] for basket in BASKETS)
    return ["{" + ", ".join(row) + "}" for row in cells]


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        ("{ t}", dense("t", "?")),
        ("{0,1}", dense("1", "0", " ")),
        ("numeric", sparse("1")),
        ("{f,t}", sparse("t")),
        ("{?,1}", sparse("1")),
        ("{t}", sparse("t")),
        ("{t}", sparse("?", is_listed=False)),
        ("{yes,no}", sparse("no", is_listed=False)),
    ],
)
def test_flags_in_arff(tmp_path, values, rows):
    path = saved(tmp_path, arff(dict.fromkeys(NAMES, values), rows))
    assert read(path, 2) == list(map(set, budgeted.read(path, 1)[1])) == SETS


def test_categories_and_long_tables_in_arff(tmp_path):
    shop = arff({"id": "numeric", "order": "{t}", "product": "{t}", "in": "{NA,EU}"}, ["7,t,?,EU", "{0 8, 1 ?, 2 t}"])
    assert read(saved(tmp_path, shop)) == [{"order", "in=EU"}, {"product", "in=NA"}]
    assert read(saved(tmp_path, arff({"a": "{u,v}", "b": "{NA,w}"}, ["u,NA", "?,w"]))) == [{"a=u", "b=NA"}, {"b=w"}]
    assert read(saved(tmp_path, arff({"order": "numeric", "item": "string"}, ["7,NA", "7,tea"]))) == [{"NA", "tea"}]

    weather = saved(tmp_path, arff({"sky": "{sun,rain}", "windy": "{TRUE,FALSE}"}, ["sun,FALSE", "rain,TRUE"]))
    with pytest.raises(InputError, match=r"'windy' may be a flag.*--format"):
        read(weather)
    assert read(weather, format="onehot") == [{"sky=sun"}, {"sky=rain", "windy"}]
    assert read(weather, format="categorical")[0] == {"sky=sun", "windy=FALSE"}


VISITS = pd.DataFrame({"who": ["7", "7", "7,1", "07", "7"], "day": ["1,2", "3", "2", "3", "3"], "item": list("abcde")})


@pytest.mark.parametrize("given", ["who,day", ["WHO", "day"], [1, 2]])
def test_an_id_of_two_columns(tmp_path, given):
    VISITS.to_parquet(tmp_path / "data.parquet")
    expected = [{"a"}, {"b", "e"}, {"c"}, {"d"}]
    assert read(saved(tmp_path, VISITS.to_csv(index=False)), 3, basket_column=given, header=True) == expected
    assert read(tmp_path / "data.parquet", basket_column=given) == as_sets(VISITS, basket_column=given) == expected


def test_other_uses_of_a_comma_in_the_ids(tmp_path):
    path = saved(tmp_path, '"Sale, no",item\n1,tea\n1,jam\n')
    assert read(path, basket_column="Sale, no") == read(path, basket_column=["Sale", "no"]) == [{"tea", "jam"}]
    path = saved(tmp_path, "who,day,tea,jam\n7,1,1,0\n7,2,1,1\n")
    assert read(path, basket_column="who,day") == [{"tea"}, {"tea", "jam"}]


SALES = pd.DataFrame({"shop": list("NNNSS"), "order": [1, 1, 2, 1, 3], "item": list("abcde")})


def partitioned(folder, frame, key, kind):
    for value, rows in frame.groupby(key):
        (folder / f"{key}={value}").mkdir()
        getattr(rows.drop(columns=key), f"to_{kind}")(folder / f"{key}={value}" / "part", index=False)
    return folder


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_equal_ids_in_two_partitions_are_never_merged_or_split_in_silence(tmp_path, warned, kind):
    partitioned(tmp_path, SALES, "shop", kind)
    for ranks in (1, 3):
        with pytest.raises(InputError, match=r"--basket-column shop,order if .* --basket-column order if"):
            read(tmp_path, ranks)
    assert read(tmp_path, 3, basket_column="shop,order") == [{"a", "b"}, {"c"}, {"d"}, {"e"}]
    assert not warned.text
    assert read(tmp_path, 3, basket_column="order") == [{"a", "b", "d"}, {"c"}, {"e"}]
    assert warned.text.count("counts as one basket") == 1


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("frame", "key", "options"),
    [
        (SALES.assign(order=[1, 1, 2, 4, 3]), "shop", {}),
        (SALES[["order"]].assign(item="oat " + SALES["item"]), "order", {}),
        (SALES[["order", "item"]], "item", {}),
        (SALES[["shop", "item"]].assign(size=list("SSLLS")), "shop", {"format": "categorical", "header": True}),
        (pd.DataFrame({"tea": [1, 0, 1], "jam": [0, 1, 1], "rye": [1, 1, 0]}), "jam", {}),
    ],
    ids=["other", "id", "item", "category", "flag"],
)
def test_a_key_is_the_column_that_it_was(tmp_path, kind, frame, key, options):
    found = read(partitioned(tmp_path, frame, key, kind), 2, **options)
    assert sorted(map(sorted, found)) == sorted(map(sorted, as_sets(frame, **options)))


def test_partitions_are_told_apart_within_a_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ENTRIES", 2**8)
    lines = np.arange(3000)
    sales = pd.DataFrame({"shop": lines // 1500, "order": lines // 3, "item": lines % 7 + 2})
    partitioned(tmp_path, sales, "shop", "csv")
    assert list(map(set, budgeted.read(tmp_path, 2)[1])) == read(tmp_path)
    (tmp_path / "shop=1" / "late").write_text("order,item\n5,4\n")
    with pytest.raises(InputError, match="several partitions"):
        budgeted.read(tmp_path, 2)


def test_a_long_table_may_repeat_more_lines_than_a_block_has():
    lines = np.arange(2 * blocks.BLOCK_ITEMS)
    assert as_sets(pd.DataFrame({"order": lines % 2 + 7, "item": lines % 2 + 5})) == [{5}, {6}]
