import gc
import json
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import bspmine
from tests.algorithms.itemsets.naive import as_dict, by_enumeration
from tests.support import python, slow, succeeds

BASKETS = [[0, 2], [1, 2, 3], [0, 1, 2], [2], [1, 3]]
MATRIX = np.array([[item in basket for item in range(4)] for basket in BASKETS])
FORMS = {
    "tuples": lambda: tuple(map(tuple, BASKETS)),
    "sets": lambda: list(map(set, BASKETS)),
    "generators": lambda: (iter(basket) for basket in BASKETS),
    "arrays": lambda: list(map(np.array, BASKETS)),
    "padded with None and NaN": lambda: [[*basket, None, float("nan"), pd.NA] for basket in BASKETS],
    "a Series": lambda: pd.Series(BASKETS),
    "a matrix": lambda: MATRIX,
    "a sparse matrix": lambda: scipy.sparse.csc_matrix(MATRIX.astype(float)),
    "a one-hot frame": lambda: pd.DataFrame(MATRIX),
    "a sparse frame": lambda: pd.DataFrame(MATRIX.astype(int)).astype(pd.SparseDtype(int, 0)),
    "a long frame": lambda: pd.DataFrame([(i, x) for i, b in enumerate(BASKETS) for x in b], columns=["Order", "Item"]),
    "a frame of lists": lambda: pd.DataFrame({"day": "Monday", "bought": BASKETS}),
    "a sparse frame with NaN": lambda: pd.DataFrame(np.where(MATRIX, 1, np.nan)).astype(pd.SparseDtype(float)),
    "flags as words in the first column": lambda: pd.DataFrame(MATRIX).astype({0: str}),
    "a frame of sets": lambda: pd.DataFrame({"bought": list(map(frozenset, BASKETS))}),
    "baskets read before": lambda: bspmine.read_baskets(BASKETS),
    "a local share": lambda: bspmine.local(BASKETS),
}


@pytest.mark.parametrize("ranks", [None, 7])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input(form, ranks):
    assert as_dict(bspmine.frequent_itemsets(FORMS[form](), 0.4, n_ranks=ranks)) == by_enumeration(BASKETS, 2)


@pytest.mark.slow
@given(st.lists(st.lists(st.one_of(st.text(max_size=18), st.integers(0, 2**57), st.integers(-2, 2**65)))))
def test_lists_come_back_as_they_were_given(baskets):
    baskets = [[], *baskets]
    assert list(bspmine.read_baskets(baskets)) == [list(dict.fromkeys(basket)) for basket in baskets]


def test_more_names_than_the_first_table_holds_and_a_basket_larger_than_a_block():
    baskets = [[f"name {i}", i, str(i)] for i in range(5000)] + [list(range(200_000)), ["\udc80"][:0]]
    assert list(bspmine.read_baskets(baskets)) == baskets


def test_plain_lists_are_encoded_without_a_python_loop(monkeypatch):
    monkeypatch.setattr("bspmine.data.baskets.lists._encode_with_repeats", None)
    assert list(bspmine.read_baskets([["a", 1], (1, "b"), []])) == [["a", 1], [1, "b"], []]


def test_plain_lists_with_more_entries_than_the_first_array_holds():
    baskets = [list(range(start, start + 1000)) for start in range(1100)]
    assert list(bspmine.read_baskets(baskets)) == baskets


@pytest.mark.parametrize("last", ["plain", None, -1, 2**64, "\udc80"])
def test_encoding_leaves_all_references_as_they_were(last):
    name = "".join(["long ", "name"])
    baskets = [[name, name], (name, 10**6), [last]]
    watched = [baskets, *baskets, name, baskets[1][1]]
    before = list(map(sys.getrefcount, watched))
    assert next(iter(bspmine.read_baskets(baskets))) == ["long name"]
    gc.collect()
    assert list(map(sys.getrefcount, watched)) == before


def test_a_name_that_is_no_valid_unicode():
    assert list(bspmine.read_baskets([["\udc80", "a"]])) == [["\udc80", "a"]]


def test_reading_options_apply_to_frames_and_lists():
    frame = pd.DataFrame({"who": ["a", "b", "a"], "what": pd.Categorical(["x", "y", "z"])})
    assert list(bspmine.read_baskets(frame, basket_column="who", item_column="what")) == [["x", "z"], ["y"]]
    numbered = pd.DataFrame([[7, "x", "u"], [7, "y", "v"]])
    assert list(bspmine.read_baskets(numbered, basket_column=0, item_column=1)) == [["x", "y"]]
    assert next(iter(bspmine.read_baskets(frame, format="categorical"))) == ["who=a", "what=x"]
    assert list(bspmine.frequent_itemsets([[1, 2], [2]], 0.5, drop_items=[2])) == [((1,), 1)]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([], {}, "no baskets"),
        (["milk", "bread"], {}, "basket 0 is a str"),
        ([[1], 2], {}, "basket 1 is a int"),
        ([[[1]]], {}, "unhashable"),
        ([[1]] * 300 + [[2, [3]]], {}, "basket 300 has an item of unhashable"),
        ({1: [2]}, {}, "from a dict"),
        (np.array([[1, 5], [2, 7]]), {}, "row 0, column 1 of the matrix is 5"),
        (pd.DataFrame({"b": [1, 1], "a": [0, 3]}), {}, "row 2: column 'a' has 3"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), {}, "cannot tell"),
        (pd.DataFrame({"order": [1, 1], "item": [2, 1j]}), {}, "column 'item' has no one type"),
        (BASKETS, {"separator": ","}, "only drop_items"),
        (BASKETS, {"strategy": "fastest"}, "choose from auto, count-distribution, replicated"),
        (BASKETS, {"device": "gpu"}, "GPU"),
    ],
)
def test_wrong_input_is_refused(data, options, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        bspmine.frequent_itemsets(data, 0.5, **options)


def test_a_misspelt_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="min_suport"):
        bspmine.frequent_itemsets(BASKETS, min_suport=0.5)


@pytest.mark.parametrize("ranks", [2, slow(3), 7])
def test_one_script_under_mpirun(ranks):
    script = f"""
import json, bspmine
from bspmine.runtime import run

rank, size = run(lambda world: (world.rank, world.size)).result
baskets = [{{f"item {{item}}" for item in basket}} for basket in {BASKETS}]  # each process orders a set its own way
found = [list(bspmine.frequent_itemsets(data, 0.4)) for data in (baskets, bspmine.local(baskets[rank::size]))]
for wrong in (baskets[: 4 + (rank > 0)], baskets if rank else ["text"]):
    try:
        bspmine.frequent_itemsets(wrong, 0.4)
    except bspmine.InputError as error:
        found.append(str(error)[:20])
everyone = run(lambda world: world.allgather_objects(found, label="found")).result
if rank == 0:
    print(json.dumps(everyone))
"""
    alone = bspmine.frequent_itemsets([[f"item {item}" for item in basket] for basket in BASKETS], 0.4)
    sets = [[list(items), count] for items, count in alone]
    expected = [sets, sets, "the ranks were given", "basket 0 is a str; g"]
    assert json.loads(succeeds(python("-c", script, ranks=ranks))) == [expected] * ranks
