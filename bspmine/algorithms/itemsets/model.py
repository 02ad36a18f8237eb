"""The result of itemset mining."""

import json
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.itemsets.rules import model as rules_file
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.algorithms.itemsets.stored import read_rows
from bspmine.algorithms.itemsets.table import Table, write_csv
from bspmine.data.names import name_order
from bspmine.errors import InputError
from bspmine.lazy import resolve
from costmodel.files import DAMAGED, PathLike, replacing
from costmodel.words import plural

FILE = "itemsets.csv"

Tables = tuple[list[Hashable], list[Table]]


class Itemsets:
    """Itemsets with their counts, held as arrays.

    Iterating gives (tuple of items, count) by size, then by falling count, then by the items' names.
    `rows` is the number of baskets, `min_count` the threshold in baskets, and `by_size[0]` the number of sets of
    one item. `kind` is "frequent", "closed" or "maximal". `rules` are those of the same run, if it made any.
    `partial` is None, or says why the result lacks its larger sets or its rules.
    """

    def __init__(
        self,
        rows: int,
        min_count: int,
        by_size: list[int],
        arrange: Callable[[], Tables],
        *,
        kind: str = "frequent",
        rules: Rules | None = None,
        partial: str | None = None,
    ) -> None:
        self.rows = rows
        self.min_count = min_count
        self.by_size = by_size[: max((size for size, sets in enumerate(by_size, 1) if sets), default=0)]
        self.kind, self.rules, self.partial = kind, rules, partial
        self._arrange = arrange

    @cached_property
    def _tables(self) -> Tables:
        return self._arrange()

    def __len__(self) -> int:
        return sum(self.by_size)

    def __iter__(self) -> Iterator[tuple[tuple[Hashable, ...], int]]:
        return resolve(f"{__package__}.tuples:with_counts")(*self._tables)

    def __repr__(self) -> str:
        sets = plural(len(self), "itemset" if self.kind == "frequent" else f"{self.kind} itemset")
        sizes = f" of up to {plural(len(self.by_size), 'item')}" if self.by_size else ""
        rules = "" if self.rules is None else f"; {plural(len(self.rules), 'rule')}"
        each = f"each in at least {self.min_count:,} of {plural(self.rows, 'basket')}"
        return f"{'partial: ' * bool(self.partial)}{sets}{sizes}, {each}{rules}"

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
    if itemsets.rules is not None:
        itemsets.rules.to_csv(folder / rules_file.FILE)
    return {
        "itemsets": len(itemsets),
        "by_size": itemsets.by_size,
        "rows": itemsets.rows,
        "min_count": itemsets.min_count,
        "kind": itemsets.kind,
        "rules": None if itemsets.rules is None else len(itemsets.rules),
        "partial": itemsets.partial is not None,
        "why_partial": itemsets.partial,
    }


def load_rules(folder: Path, summary: dict[str, Any]) -> Rules | None:
    expected = summary.get("rules")
    return None if expected is None else rules_file.load(folder / rules_file.FILE, summary["rows"], expected)


def load(folder: Path, summary: dict[str, Any]) -> Itemsets:
    def parse(row: dict[str, str]) -> tuple[list[str], int]:
        if not 0 < int(row["count"]) < 2**31:
            raise ValueError
        return [str(name) for name in json.loads(row["items"])], int(row["count"])

    listed = read_rows(folder / FILE, parse, summary.get("itemsets"))
    sizes = np.array([len(items) for items, _ in listed], np.int64)
    by_size = np.bincount(sizes)[1:].tolist()
    if by_size != summary.get("by_size") or (np.diff(sizes, prepend=1) < 0).any():
        raise InputError(f"{folder / FILE}: {DAMAGED}")
    names: list[Hashable] = [*sorted({name for items, _ in listed for name in items}, key=name_order)]
    index, tables = {name: position for position, name in enumerate(names)}, []
    for size, (start, stop) in enumerate(pairwise(np.cumsum([0, *by_size]).tolist()), 1):
        items = np.array([[index[name] for name in items] for items, _ in listed[start:stop]], np.int32)
        tables.append(Table(items.reshape(-1, size), np.array([count for _, count in listed[start:stop]], np.int32)))
    return Itemsets(
        summary["rows"],
        summary["min_count"],
        by_size,
        lambda: (names, tables),
        kind=summary.get("kind", "frequent"),
        rules=load_rules(folder, summary),
        partial=summary.get("why_partial"),
    )
