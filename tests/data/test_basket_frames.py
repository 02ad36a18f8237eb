"""Baskets in frames of any library, and ids that a float cannot hold."""

import csv
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bspmine
from tests.support import command, succeeds

BASKETS = [{"a", "b"}, {"b"}, {"a", "b", "c"}, {"a", "b"}, {"c"}]
PAIRS = [(row, item) for row, basket in enumerate(BASKETS) for item in sorted(basket)]
SHAPES = {
    "onehot": {item: [item in basket for basket in BASKETS] for item in "abc"},
    "long": {"order": [row for row, _ in PAIRS], "item": [item for _, item in PAIRS]},
    "lists": {"items": list(map(sorted, BASKETS))},
}
FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "table": pa.table,
    "batch": pa.record_batch,
    "stream": lambda columns: pa.table(columns).to_reader(max_chunksize=2),
}
BIG = 1234567890123456789


def as_sets(data, **reading):
    return list(map(set, bspmine.read_baskets(data, **reading)))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_any_frame_is_read_mined_and_applied_to(frame, shape):
    expected = bspmine.frequent_itemsets(BASKETS, min_count=1, min_confidence=0.5)
    assert as_sets(frame(shape)) == BASKETS
    assert list(bspmine.frequent_itemsets(frame(shape), min_count=1, n_ranks=2)) == list(expected)
    assert list(bspmine.frequent_itemsets(bspmine.local(frame(shape)), min_count=1)) == list(expected)
    assert expected.rules.apply(frame(shape)) == expected.rules.apply(BASKETS) == [[], ["a"], [], [], []]


@pytest.mark.parametrize("column", [pd.Series, pl.Series, pa.array, lambda lists: pa.chunked_array([lists])])
def test_one_column_of_lists(column):
    assert as_sets(column(SHAPES["lists"]["items"])) == BASKETS


def test_polars_categories():
    frame = pl.DataFrame(SHAPES["long"]).with_columns(pl.col("item").cast(pl.Categorical))
    assert as_sets(frame) == BASKETS
    assert as_sets(frame.group_by("order", maintain_order=True).agg("item")) == BASKETS
    assert as_sets(frame.select("item"), format="categorical") == [{f"item={item}"} for _, item in PAIRS]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pl.DataFrame(SHAPES["onehot"]).lazy(), r"\.collect\(\)"),
        (pl.Series(["ab", "c"]), "not lists of items"),
        (pl.DataFrame({"x": ["a", "b"], "y": ["c", "d"]}), "cannot tell what this table holds"),
        (pd.DataFrame({"order": [1, 1, 2], "item": [BIG, BIG + 1, None]}), "too large to tell one id from the next"),
    ],
    ids=["lazy", "texts", "unknown", "rounded"],
)
def test_what_would_be_misread_is_refused(data, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        bspmine.read_baskets(data)


@pytest.mark.parametrize("big", [BIG, 2**64 - 3, 10**30])
def test_long_numbers_stay_apart(tmp_path, big):
    columns = {"order": [big, big + 1, big, big + 2], "item": [big, big, big + 1, None]}
    expected = [{big, big + 1}, {big}, set()]
    as_texts = [set(map(str, basket)) for basket in expected]
    kind = {BIG: pl.Int64, 2**64 - 3: pl.UInt64, 10**30: pl.Int128}[big]
    frame = pl.DataFrame(columns, dict.fromkeys(columns, kind))
    assert as_sets(frame) == as_sets(pd.DataFrame(columns, dtype=object)) == as_sets(expected) == expected
    frame.write_csv(tmp_path / "long.csv")
    (tmp_path / "lines.csv").write_text(f"{big},{big + 1}\n{big + 1},{big + 2}\n")
    assert as_sets(tmp_path / "long.csv") == as_texts
    assert as_sets(tmp_path / "lines.csv") == [as_texts[0], {str(big + 1), str(big + 2)}]
    if big < 2**64:
        pq.write_table(frame.to_arrow(), tmp_path / "long.parquet")
        assert as_sets(tmp_path / "long.parquet") == as_texts


def test_long_numbers_are_written_and_applied_exactly(tmp_path):
    lines = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (3, 2)]
    table = pa.table({"order": [BIG + order for order, _ in lines], "item": [BIG + item for _, item in lines]})
    pq.write_table(table, tmp_path / "sales.parquet")
    job = "sales.parquet", "--min-count", 2, "--min-confidence", 0.5
    succeeds(command("run", "apriori", *job, "--out", "run", cwd=tmp_path))
    succeeds(command("apply", "run", "sales.parquet", "--out", "next.csv", cwd=tmp_path))
    with open(tmp_path / "next.csv", newline="") as file:
        found = {int(row["basket"]) - BIG: json.loads(row["prediction"]) for row in csv.DictReader(file)}
    assert found == {0: [], 1: [], 2: [str(BIG + 1)], 3: []}
    assert bspmine.load(tmp_path / "run").rules.apply([[BIG], [BIG + 2]]) == [[str(BIG + 1)], []]
