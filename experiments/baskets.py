"""The baskets that the itemset benchmarks share."""

import csv
import gzip
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bspmine.data.baskets.quest import Quest, QuestText

Case = dict[str, Any]
QUEST = {"T10I4D1M": (10, 4, 1000), "T40I10D1M": (40, 10, 10_000)}


def public_cases(folder: Path) -> list[Case]:
    listed = json.loads((folder / "expected.json").read_text())["baskets"]
    return [{**case, "file": folder / case["file"]} for case in listed]


def quest_cases() -> Iterator[Case]:
    """A million baskets, at 0.1% and at 1%."""
    with tempfile.TemporaryDirectory() as folder:
        for name, (basket, pattern, min_count) in QUEST.items():
            text, path = QuestText(Quest(1_000_000, basket, pattern)), Path(folder, f"{name}.dat")
            with path.open("wb") as file:
                file.writelines(text.rows(start, start + 10_000) for start in range(0, 1_000_000, 10_000))
            yield {"file": path, "min_count": min_count}


def title(case: Case) -> str:
    return f"| {case['file'].name.split('.')[0]} | {case['min_count']:,} "


def as_lists(case: Case, items: str = "str") -> list[list[Any]]:
    """Read with the standard library, as a user of either tool would."""
    path = case["file"]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        if case.get("format") == "long":
            grouped: dict[str, list[str]] = {}
            for row in csv.DictReader(file):
                grouped.setdefault(row[case["basket_column"]], []).append(row[case["item_column"]].strip())
            baskets = list(grouped.values())
        elif path.suffix == ".csv":
            baskets = [[name.strip() for name in row] for row in csv.reader(file)]
        else:
            baskets = [line.split() for line in file]
    if items == "str":
        return baskets
    codes: dict[str, int] = {}
    return [[codes.setdefault(name, len(codes)) for name in basket] for basket in baskets]
