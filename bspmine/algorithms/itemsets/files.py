"""The files of itemsets and their rules."""

import json
from collections.abc import Hashable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.rules import model as rules_file
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.algorithms.itemsets.stored import read_rows
from bspmine.algorithms.itemsets.table import Table
from bspmine.data.names import name_order
from bspmine.errors import InputError
from costmodel.files import DAMAGED

FILE = "itemsets.csv"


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


def _count(folder: Path, summary: dict[str, Any], name: str) -> int:
    if type(count := summary.get(name)) is not int or count < 0:
        raise InputError(f"{folder / 'run.json'}: {DAMAGED}")
    return count


def load_rules(folder: Path, summary: dict[str, Any]) -> Rules | None:
    if (expected := summary.get("rules")) is None:
        return None
    return rules_file.load(folder / rules_file.FILE, _count(folder, summary, "rows"), expected)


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
        _count(folder, summary, "rows"),
        _count(folder, summary, "min_count"),
        by_size,
        lambda: (names, tables),
        kind=summary.get("kind", "frequent"),
        rules=load_rules(folder, summary),
        partial=summary.get("why_partial"),
    )
