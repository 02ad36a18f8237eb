"""With the same rows on each rank, what a rank reads, opens, holds and does must not grow with the number of ranks.

These are counts from simulations, so they do not depend on the machine's speed.
"""

import gzip
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from bspmine.algorithms import FAMILIES
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.tables import read
from bspmine.data.tables.agrawal import Agrawal
from bspmine.execution.jobs import Job
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.simulation import Simulation

pytestmark = pytest.mark.slow

FEW, MANY = 4, 48
FEW_FOR_TREES = 11
"""Trees spread their targets, for some more bytes a value, only on more ranks than the table's ten attributes."""
ROWS_A_RANK = 4000
MOST_GROWTH = {"bytes read": 1.25, "files opened": 1.0, "memory": 1.25, "work": 1.5}


def table(n_rows):
    values, in_a = Agrawal(n_rows, 7).arrays()
    frame = pd.DataFrame(values.round(2)).add_prefix("x")
    frame["branch"] = np.random.default_rng(0).integers(10, 30, n_rows).astype(str).astype(object) + "b"
    frame["class"] = np.where(in_a, "A", "B")
    return frame


def baskets(n_rows):
    return QuestText(Quest(n_rows, 8, 3, 200, 100, 0)).rows(0, n_rows)


def long_table(n_rows):
    items = [line.split() for line in baskets(n_rows).decode().splitlines()]
    ids = [f"order {number:07}" for number in range(n_rows)]
    return pd.DataFrame({"order": ids, "item": items}).explode("item")


def write_parts(folder, n_ranks):
    folder.mkdir()
    frame = table(n_ranks * ROWS_A_RANK)
    for part in range(n_ranks):
        rows = frame[part * ROWS_A_RANK : (part + 1) * ROWS_A_RANK]
        (folder / f"part-{part:03}.csv.gz").write_bytes(gzip.compress(rows.to_csv(index=False).encode(), 1))


def with_quoted_line_breaks(frame):
    frame.loc[::1000, "branch"] = "two\nlines"
    return frame


WRITERS = {
    "table.csv": lambda path, p: table(p * ROWS_A_RANK).to_csv(path, index=False),
    "quoted.csv": lambda path, p: with_quoted_line_breaks(table(p * ROWS_A_RANK)).to_csv(path, index=False),
    "table.parquet": lambda path, p: table(p * ROWS_A_RANK).to_parquet(path, row_group_size=ROWS_A_RANK),
    "table.npy": lambda path, p: np.save(path, np.column_stack(Agrawal(p * ROWS_A_RANK, 7).arrays())),
    "parts": write_parts,
    "baskets.dat": lambda path, p: path.write_bytes(baskets(p * ROWS_A_RANK)),
    "long.csv": lambda path, p: long_table(p * ROWS_A_RANK).to_csv(path, index=False),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folders = {n_ranks: tmp_path_factory.mktemp(f"data for {n_ranks}") for n_ranks in (FEW, FEW_FOR_TREES, MANY)}

    def path_of(name, n_ranks):
        path = folders[n_ranks] / name
        if not path.exists():
            WRITERS[name](path, n_ranks)
        return path

    return path_of


def counts(name, path, n_ranks, options):
    """Return the largest figures of the ranks after the first, which alone may hold the result's files."""
    if name in ("mlp", "rbf"):
        options = options | {"batch_size": 256 * n_ranks}
    job = Job.of(FAMILIES[name], str(path), strategy="replicated", **options)
    ranks = rehearse(job, n_ranks, Simulation(counts_memory=True)).trace.ranks[1:]
    return {
        "bytes read": max(rank.read_bytes for rank in ranks),
        "files opened": max(rank.opened_files for rank in ranks),
        "memory": max(rank.peak_memory_bytes for rank in ranks),
        "work": max(map(units_of_work, ranks)),
    }


def units_of_work(rank):
    units = Counter()
    for totals in rank.labels:
        for work in totals.kernels.values():
            units.update(work.units)
    return units.total()


def grown_too_much(data, name, file, options):
    few = FEW_FOR_TREES if name in ("tree", "forest") else FEW
    counts(name, data(file, few), few, options)  # This loads the code, which would count for the rank that does so.
    before, after = (counts(name, data(file, n_ranks), n_ranks, options) for n_ranks in (few, MANY))
    assert min(before.values()) > 0
    return {what: (before[what], after[what]) for what in before if after[what] > MOST_GROWTH[what] * before[what]}


CLASSIFY = {"target": "class", "holdout": 0.1}
FAMILY_OPTIONS = {
    "tree": CLASSIFY | {"max_depth": 4},
    "forest": CLASSIFY | {"max_depth": 3, "trees": 2},
    "boosting": CLASSIFY | {"max_leaves": 8, "trees": 3},
    "kmeans": {"clusters": 8, "iterations": 3, "tolerance": 0, "scale": True},
    "mlp": CLASSIFY | {"hidden": "8", "epochs": 1},
    "rbf": CLASSIFY | {"centres": 8, "epochs": 1},
    "ga": CLASSIFY | {"population": 16, "generations": 3},
    "apriori": {"min_support": 0.02, "max_size": 3, "min_confidence": 0.5},
}


def test_every_family_is_covered():
    assert FAMILY_OPTIONS.keys() == FAMILIES.keys()


@pytest.mark.parametrize("name", FAMILY_OPTIONS)
def test_a_family(data, name):
    file = "baskets.dat" if name == "apriori" else "table.csv"
    assert grown_too_much(data, name, file, FAMILY_OPTIONS[name]) == {}


@pytest.mark.parametrize("file", ["quoted.csv", "table.parquet", "table.npy", "parts"])
def test_a_reader_of_tables(data, file):
    assert grown_too_much(data, "kmeans", file, {"clusters": 2, "iterations": 1}) == {}


def test_the_reader_of_baskets_with_an_item_a_line(data):
    options = {"min_support": 0.05, "format": "long", "basket_column": "order", "item_column": "item"}
    assert grown_too_much(data, "apriori", "long.csv", options) == {}


def test_a_planted_read_from_the_top_of_the_file_is_caught(data, monkeypatch):
    read_share = read.read_share

    def count_lines_and_read(world, source, layout=None):
        with open(source.files[0].path, "rb", buffering=0) as file:
            for _ in range(world.rank * source.size // world.size // 1024):
                file.read(1024)
        return read_share(world, source, layout)

    monkeypatch.setattr(read, "read_share", count_lines_and_read)
    assert list(grown_too_much(data, "kmeans", "table.csv", {"clusters": 2, "iterations": 1})) == ["bytes read"]
