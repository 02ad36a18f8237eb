"""The workload on which calibration times the kernels that read: generated files of baskets in every format."""

import gzip
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bspmine.data.baskets.blocks import SpilledBlock
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.baskets.read import read_share
from bspmine.data.baskets.sniff import open_source
from bspmine.data.baskets.source import BasketSource
from bspmine.data.baskets.vertical import MOST_ROWS, from_vertical, to_vertical
from bspmine.data.scratch import Scratch
from bspmine.runtime import World, random_stream

_ENTRIES = 2**21
"""At the scale 1, each file of numbers has about so many items in its baskets."""
_STORED_BLOCKS = 4


@contextmanager
def reading(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Write the files to a temporary folder, and give a job for each that reads it. `scale` multiplies their sizes."""
    n_entries = _ENTRIES * scale
    with tempfile.TemporaryDirectory(prefix="bspmine-") as name:
        folder = Path(name)
        _write_lines(folder, n_entries)
        _write_tables(folder, n_lines=n_entries // 8)
        # The first basket of names might be taken for a title.
        sources = [
            open_source(path, header=False if path.stem == "names" else None) for path in sorted(folder.iterdir())
        ]
        yield [partial(_read_and_store, source=source, scratch_folder=name) for source in sources]


def _write_lines(folder: Path, n_entries: int) -> None:
    """Write files of one basket a line. Their bytes, items and names vary apart, so that each unit gets its rate."""
    (folder / "6.dat").write_bytes(_quest_text(n_entries, basket_size=6, n_items=500))
    text = _quest_text(n_entries, basket_size=25, n_items=20_000)
    (folder / "25.dat").write_bytes(text)

    quarter = text[: len(text) // 4]
    (folder / "names.csv").write_bytes(quarter.replace(b" ", b" of a kind,").replace(b"\n", b" of a kind\n"))
    (folder / "lines.gz").write_bytes(gzip.compress(quarter, compresslevel=3))


def _quest_text(n_entries: int, basket_size: int, n_items: int) -> bytes:
    n_rows = n_entries // basket_size
    quest = Quest(n_rows, basket_size, pattern_size=3, items=n_items, patterns=300 + n_items // 4, seed=101)
    return QuestText(quest).rows(0, n_rows)


def _write_tables(folder: Path, n_lines: int) -> None:
    """Write a long table of so many lines and a one-hot table, as CSV and as Parquet, and a Parquet column of lists."""
    random = random_stream(0, "reading workload")
    basket_ids = np.sort(random.integers(0, n_lines // 6, n_lines))
    items = random.integers(0, 800, n_lines)
    long_table = pa.table({"basket": basket_ids, "item": items})
    flags = {f"item {column}": (random.random(n_lines // 20) < 0.15).view(np.int8) for column in range(40)}
    for stem, table in (("long", long_table), ("flags", pa.table(flags))):
        pyarrow.csv.write_csv(table, folder / f"{stem}.csv")
        pyarrow.parquet.write_table(table, folder / f"{stem}.parquet")

    lists = pa.ListArray.from_arrays(np.arange(0, n_lines, 8, dtype=np.int32), items)
    pyarrow.parquet.write_table(pa.table({"items": lists}), folder / "lists.parquet")
    baskets = lists[: n_lines // 32].to_pylist()
    _write_cells(folder, baskets)
    _write_arff(folder, baskets)


def _write_cells(folder: Path, baskets: list[list[int]]) -> None:
    """Write tables with a basket in each cell: plain, as lists that Arrow splits, and as lists that Python parses."""
    named = [[f"item-{item}" for item in basket] for basket in baskets]
    cells_by_stem = {
        "cells": [",".join(basket) for basket in named],
        "printed": [str(basket) for basket in named],
        "parsed": [str([*basket, None]) for basket in named[: len(named) // 8]],
    }
    for stem, cells in cells_by_stem.items():
        pyarrow.csv.write_csv(pa.table({"items": cells}), folder / f"{stem}.csv")


def _write_arff(folder: Path, baskets: list[list[int]]) -> None:
    """Write the baskets as sparse ARFF, and a few of them as dense ARFF, which has far more cells than items."""
    items = range(max(map(max, baskets)) + 1)
    header = "@relation baskets\n" + "".join(f"@attribute item{item} {{0,1}}\n" for item in items) + "@data\n"
    sparse_rows = ["{" + ",".join(f"{item} 1" for item in sorted(set(basket))) + "}" for basket in baskets]
    dense_rows = [",".join("01"[item in basket] for item in items) for basket in baskets[: len(baskets) // 16]]
    for stem, rows in (("sparse", sparse_rows), ("dense", dense_rows)):
        (folder / f"{stem}.arff").write_text(header + "\n".join(rows))


def _read_and_store(world: World, source: BasketSource, scratch_folder: str) -> None:
    """Read a source. Then put some of its blocks through the cache's vertical form, and through a scratch file."""
    baskets = read_share(world, source)
    n_names = len(baskets.names)
    scratch = Scratch(scratch_folder)
    for block in islice(baskets.loaded(), _STORED_BLOCKS):
        part = block.part(0, MOST_ROWS)
        vertical, n_present = to_vertical(part, n_names)
        from_vertical(vertical, n_present, part.rows, n_names)
        SpilledBlock.of(block, scratch).load()
