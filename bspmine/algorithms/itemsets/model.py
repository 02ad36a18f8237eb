"""The result of itemset mining."""

import csv
import json
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.kernels.levels import Level
from bspmine.algorithms.itemsets.table import Table, name_order, tabulate, write_csv
from bspmine.data.baskets.blocks import Baskets
from bspmine.data.files import reading
from bspmine.device.arrays import to_host
from bspmine.errors import InputError
from bspmine.runtime.checkpoints import State
from costmodel.files import PathLike, replacing

FILE = "itemsets.csv"

Tables = tuple[list[Hashable], list[Table]]


class Itemsets:
    """Frequent itemsets with their counts, held as arrays.

    Iterating gives (tuple of items, count) by size, then by falling count, then by the items' names.
    `rows` is the number of baskets, `min_count` the threshold in baskets, and `by_size[0]` the number of
    frequent single items.
    """

    def __init__(self, rows: int, min_count: int, by_size: list[int], arrange: Callable[[], Tables]) -> None:
        self.rows = rows
        self.min_count = min_count
        self.by_size = by_size
        self._arrange = arrange

    @classmethod
    def from_tree(cls, found: State, baskets: Baskets, min_count: int) -> "Itemsets":
        """Keep the prefix tree, with a node for each itemset, and sort it only when it is looked at."""
        levels = [state.level(found, size) for size in range(1, state.depth(found))]
        levels = [Level(*map(to_host, level)) for level in levels if len(level.item)]
        names = [baskets.names[code] for code in found["codes"].tolist()]

        def arrange() -> Tables:
            order = sorted(range(len(names)), key=lambda item: name_order(names[item]))
            return [names[item] for item in order], tabulate(levels, np.argsort(order).astype(np.int32))

        return cls(baskets.rows, min_count, [len(level.item) for level in levels], arrange)

    @cached_property
    def _tables(self) -> Tables:
        return self._arrange()

    def __len__(self) -> int:
        return sum(self.by_size)

    def __iter__(self) -> Iterator[tuple[tuple[Hashable, ...], int]]:
        names, tables = self._tables
        objects = np.fromiter(names, object, len(names))
        for items, counts in tables:
            for start in range(0, len(counts), 2**14):
                columns = objects[items[start : start + 2**14].T].tolist()
                yield from zip(zip(*columns, strict=True), counts[start : start + 2**14].tolist(), strict=True)

    def __repr__(self) -> str:
        sizes = f" of up to {len(self.by_size)} item{'s' * (len(self.by_size) > 1)}" if self.by_size else ""
        return f"{len(self):,} itemsets{sizes}, each in at least {self.min_count:,} of {self.rows:,} baskets"

    def to_pandas(self) -> Any:
        """A DataFrame of `itemsets` (frozensets, as in mlxtend), `size`, `count` and `support`."""
        import pandas as pd

        counts = np.concatenate([np.empty(0, np.int64), *(table.counts for table in self._tables[1])])
        return pd.DataFrame(
            {
                "itemsets": pd.Series([frozenset(items) for items, _ in self], dtype=object),
                "size": np.repeat(np.arange(1, len(self.by_size) + 1), self.by_size),
                "count": counts,
                "support": counts / self.rows,
            }
        )

    def to_csv(self, path: PathLike) -> None:
        """Write what `bspmine run` writes as itemsets.csv."""
        names, tables = self._tables
        with replacing(path) as draft:
            write_csv(str(draft), tables, names, self.rows)


def save(itemsets: Itemsets, folder: Path) -> dict[str, Any]:
    """Write the result's files, and return its summary for run.json."""
    itemsets.to_csv(folder / FILE)
    return {
        "itemsets": len(itemsets),
        "by_size": itemsets.by_size,
        "rows": itemsets.rows,
        "min_count": itemsets.min_count,
    }


def load(folder: Path, summary: dict[str, Any]) -> Itemsets:
    path = folder / FILE
    damaged = "is not as its run wrote it; run the job again"
    with reading(str(path)), path.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        try:
            listed = [(json.loads(row["items"]), int(row["count"])) for row in reader]
            names = sorted({name for items, _ in listed for name in items}, key=name_order)
        except (ValueError, KeyError, TypeError, csv.Error):
            raise InputError(f"{path}, line {reader.line_num}: {damaged}") from None
    index = {name: position for position, name in enumerate(names)}
    tables = []
    for _, group in groupby(listed, key=lambda row: len(row[0])):
        sets, counts = zip(*group, strict=True)
        tables.append(Table(np.array([[index[n] for n in s] for s in sets], np.int32), np.array(counts, np.int32)))
    by_size = [len(table.counts) for table in tables]
    if by_size != summary.get("by_size"):
        raise InputError(f"{path}: {damaged}")
    return Itemsets(summary["rows"], summary["min_count"], by_size, lambda: (names, tables))
