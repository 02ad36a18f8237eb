"""bspmine against the faster of pyfim's Eclat and FP-growth on one core, from the same Python lists.

    python experiments/itemsets_vs_pyfim.py DATA_FOLDER [--items str|int] [--rounds N]
    python experiments/itemsets_vs_pyfim.py --quest [--tasks all]

DATA_FOLDER has expected.json and the files that it names. In the tasks all, closed and maximal, pyfim only counts
its itemsets by size and support (report="#"), and bspmine returns them all with their counts, as arrays. In the
task tuples, both return a list of (tuple of items, count). The sides alternate, and each one's median counts.
"""

import argparse
import os
import statistics
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import fim
from baskets import Case, as_lists, public_cases, quest_cases, title
from common import CORES, machine, summarise, timed

import bspmine

TASKS = {"all": ("s", {}), "tuples": ("s", {}), "closed": ("c", {"closed": True}), "maximal": ("m", {"maximal": True})}


def race(baskets: list[list[Any]], case: Case, task: str, rounds: int, strategy: str) -> tuple[float, float]:
    """Median seconds of the faster peer and of bspmine. Exits if their itemsets differ."""
    (target, options), as_tuples = TASKS[task], task == "tuples"
    theirs = {"supp": -case["min_count"], "target": target, "report": "a" if as_tuples else "#"}
    mine = partial(bspmine.frequent_itemsets, baskets, min_count=case["min_count"], strategy=strategy, **options)
    sides = [partial(fim.eclat, baskets, **theirs), partial(fim.fpgrowth, baskets, **theirs)]
    sides.append((lambda: list(mine())) if as_tuples else mine)
    times, digests = [], []
    for number in range(rounds):
        times.append([])
        for side in sides:
            seconds, result = timed(side)
            times[-1].append(seconds)
            if not number:
                digests.append(digest(result, len(baskets), as_tuples))
            del result  # so that no side's collections go through another's objects
    if not digests[0] == digests[1] == digests[2]:
        raise SystemExit(f"the results differ on {case['file']} at {case['min_count']}, in the task {task}")
    eclat, fpgrowth, ours = map(statistics.median, zip(*times, strict=True))
    return min(eclat, fpgrowth), ours


def digest(result: Any, rows: int, as_tuples: bool) -> Any:
    """Without the sets that are in every basket, which pyfim leaves out."""
    if isinstance(result, dict):
        return {key: sets for key, sets in result.items() if key[1] < rows}
    if as_tuples:
        return sum(hash((frozenset(items), count)) for items, count in result if count < rows)
    return dict(Counter((len(items), count) for items, count in result if count < rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("data", type=Path, nargs="?")
    data.add_argument("--quest", action="store_true")
    parser.add_argument("--items", choices=["str", "int"], default="str")
    parser.add_argument("--tasks", choices=list(TASKS), nargs="+", default=list(TASKS))
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[:1])
    list(bspmine.frequent_itemsets([[1]], min_count=1))
    print(f"{machine()}; items as {options.items}; pyfim's and bspmine's milliseconds, and their ratio\n")
    print("| file | minimum count |", *(f"{task} |" for task in options.tasks))
    print("|---|--:|" + "--:|" * len(options.tasks))
    ratios = []
    for case in quest_cases() if options.quest else public_cases(options.data):
        baskets = as_lists(case, options.items)
        times = [race(baskets, case, task, options.rounds, options.strategy) for task in options.tasks]
        ratios.append([theirs / ours for theirs, ours in times])
        cells = (f"{theirs * 1e3:,.0f} / {ours * 1e3:,.1f} = {theirs / ours:.1f} |" for theirs, ours in times)
        print(title(case) + "|", *cells, flush=True)
    summarise(ratios, blanks=1)


if __name__ == "__main__":
    main()
