"""bspmine against pyfim's Apriori on one core, from the same Python lists.

    python experiments/itemsets_vs_pyfim.py DATA_FOLDER [--items str|int] [--rounds N]

DATA_FOLDER has expected.json and the files that it names. pyfim only counts its itemsets by size and support
(report="#"); bspmine returns them all with their counts. The sides alternate, and each one's median counts.
"""

import argparse
import csv
import gzip
import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fim
from common import CORES, machine

import bspmine


def as_lists(folder: Path, case: dict[str, Any], items: str) -> list[list[Any]]:
    """Read with the standard library, as a user of either tool would."""
    path = folder / case["file"]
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


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def race(baskets: list[list[Any]], case: dict[str, Any], rounds: int) -> list[float]:
    """Median seconds of pyfim, of bspmine, and of bspmine with its result also put in the file's order."""
    times = []
    for _ in range(rounds):
        theirs, spectrum = timed(lambda: fim.apriori(baskets, supp=-case["min_count"], report="#"))
        ours, found = timed(lambda: bspmine.frequent_itemsets(baskets, min_count=case["min_count"]))
        ordering, _ = timed(lambda: next(iter(found)))  # noqa: B023
        times.append((theirs, ours, ours + ordering))
    # pyfim leaves out the sets that are in every basket.
    mine = Counter((len(items), count) for items, count in found if count < len(baskets))
    if mine != spectrum or found.by_size != case["by_size"]:
        raise SystemExit(f"the results differ on {case['file']} at {case['min_count']}")
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", choices=["str", "int"], default="str")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[:1])
    bspmine.frequent_itemsets([[1]], min_count=1)
    print(f"{machine()}; items as {options.items}\n")
    print("| file | minimum count | itemsets | pyfim ms | bspmine ms | ratio | ratio, sorted |\n|---|" + "--:|" * 6)
    ratios = []
    for case in json.loads((options.data / "expected.json").read_text())["baskets"]:
        theirs, ours, ordered = race(as_lists(options.data, case, options.items), case, options.rounds)
        ratios.append((theirs / ours, theirs / ordered))
        print(
            f"| {Path(case['file']).name.split('.')[0]} | {case['min_count']:,} | {case['frequent']:,} "
            f"| {theirs * 1e3:,.1f} | {ours * 1e3:,.1f} | {theirs / ours:.1f} | {theirs / ordered:.1f} |",
            flush=True,
        )
    for name, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        print(f"| **{name}** | | | | |", *(f"**{summary(column):.1f}** |" for column in zip(*ratios, strict=True)))


if __name__ == "__main__":
    main()
