"""bspmine's rules against mlxtend's on one core, from the same frequent itemsets.

    python experiments/rules_vs_mlxtend.py DATA_FOLDER [--rounds N]

mlxtend gets its DataFrame of itemsets ready made, and bspmine its result as mining left it, so that its time
includes sorting that. Both compute the same five measures. bspmine is timed up to the rules as arrays, and again
up to a sorted DataFrame of frozensets. The sides alternate, and each one's median counts.
"""

import argparse
import os
import statistics
from functools import partial
from pathlib import Path

import numpy as np
from baskets import Case, public_cases, title
from common import CORES, machine, summarise, timed
from mlxtend.frequent_patterns import association_rules

import bspmine

MEASURES = ["support", "confidence", "lift", "leverage", "conviction"]


def race(case: Case, rounds: int) -> list[float]:
    mine = partial(bspmine.frequent_itemsets, bspmine.read_baskets(case["file"]), min_count=case["min_count"])
    frame, confidence, times = mine().to_pandas()[["support", "itemsets"]], case["min_confidence"], []
    for _ in range(rounds):
        # Exact ties fall short of mlxtend's threshold in floating point.
        peer = partial(
            association_rules, frame, case["rows"], min_threshold=confidence - 1e-10, return_metrics=MEASURES
        )
        theirs, expected = timed(peer)
        ours, rules = timed(partial(bspmine.association_rules, mine(), confidence))
        framing, found = timed(rules.to_pandas)
        times.append((theirs, ours, ours + framing))
    both = expected.merge(found, on=["antecedents", "consequents"])
    is_certain = both["confidence_y"] == 1  # where rounding decides between infinity and a huge conviction
    agree = all(
        (np.isclose(both[f"{name}_x"], both[f"{name}_y"]) | (is_certain & (name == "conviction"))).all()
        for name in MEASURES
    )
    if not (agree and len(both) == len(expected) == len(found) == case["rules"]):
        raise SystemExit(f"the rules differ on {case['file']} at {case['min_count']}")
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[:1])
    print(f"{machine()}\n\n| file | minimum count | rules | mlxtend ms | bspmine ms | ratio | ratio, as a DataFrame |")
    print("|---|" + "--:|" * 6)
    ratios = []
    for case in public_cases(options.data):
        if "rules" in case:
            theirs, ours, framed = race(case, options.rounds)
            ratios.append((theirs / ours, theirs / framed))
            cells = f"{case['rules']:,} | {theirs * 1e3:,.1f} | {ours * 1e3:,.2f}"
            print(f"{title(case)}| {cells} | {theirs / ours:.1f} | {theirs / framed:.1f} |", flush=True)
    summarise(ratios, blanks=4)


if __name__ == "__main__":
    main()
