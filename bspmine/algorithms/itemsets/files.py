"""The files of itemsets and their rules."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.rules import model as rules_file
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.algorithms.itemsets.stored import ItemsetReader, read_rows
from bspmine.algorithms.itemsets.table import Table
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
    reader = ItemsetReader()
    read_rows(folder / FILE, lambda row: reader.add(row["items"], int(row["count"])), summary.get("itemsets"))
    names, first, items, counts = reader.arrays()
    sizes = np.diff(first)
    by_size = np.bincount(sizes)[1:].tolist()
    if by_size != summary.get("by_size") or (np.diff(sizes) < 0).any():
        raise InputError(f"{folder / FILE}: {DAMAGED}")
    tables = []
    for size, (start, stop) in enumerate(pairwise(np.cumsum([0, *by_size]).tolist()), 1):
        tables.append(Table(items[first[start] : first[stop]].reshape(-1, size), counts[start:stop]))
    return Itemsets(
        _count(folder, summary, "rows"),
        _count(folder, summary, "min_count"),
        by_size,
        lambda: (names, tables),
        kind=summary.get("kind", "frequent"),
        rules=load_rules(folder, summary),
        partial=summary.get("why_partial"),
    )
