"""The four strategies side by side, and how much `auto` loses against the best of them.

    python experiments/itemset_strategies.py DATA_FOLDER [--rounds N]
    mpirun -n 2 -bind-to core python experiments/itemset_strategies.py DATA_FOLDER

Times are of the algorithm alone, from baskets that each rank has read. Regret is the time of the strategy that
`auto` chooses over that of the fastest.
"""

import argparse
import statistics
import time
from itertools import chain
from pathlib import Path

from baskets import Case, public_cases, quest_cases, title
from common import machine

from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.read import read_share
from bspmine.data.baskets.sniff import open_source
from bspmine.execution.pipeline import settled
from bspmine.runtime import World, run
from bspmine.runtime.launcher import is_first


def race(world: World, case: Case | None, rounds: int) -> tuple[dict[str, float], str]:
    case = world.allgather_objects(case, label="case")[0]
    share, settings = read_share(world, open_source(case["file"])), AprioriSettings(min_count=case["min_count"])
    times, found = {strategy.name: [] for strategy in APRIORI.strategies}, set()
    for strategy in APRIORI.strategies * rounds:
        mine = strategy.load().program
        world.barrier(label="start")
        began = time.perf_counter()
        found.add(tuple(mine(world, share, settings).by_size))
        world.barrier(label="end")
        times[strategy.name].append(time.perf_counter() - began)
    if len(found) > 1:
        raise SystemExit(f"the strategies differ on {case['file']}")
    chosen, _ = settled(world, APRIORI.name, APRIORI.choose(world, share, settings))
    return {name: statistics.median(each) for name, each in times.items()}, chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    public = public_cases(options.data)
    if not is_first():
        for _ in range(len(public) + 2):
            run(race, None, options.rounds, threads=1)
        return
    print(f"{machine()}; milliseconds, with auto's choice in bold\n\n| file | minimum count |", end="")
    print(*(f" {strategy.name} |" for strategy in APRIORI.strategies), " regret |\n|---|" + "--:|" * 6, sep="")
    regrets = []
    for case in chain(public, quest_cases()):
        times, chosen = run(race, case, options.rounds, threads=1).result
        regrets.append(times[chosen] / min(times.values()))
        cells = (f"{(mark := '**' * (name == chosen))}{seconds * 1e3:,.1f}{mark} |" for name, seconds in times.items())
        print(title(case) + "|", *cells, f"{regrets[-1]:.2f} |", flush=True)
    print(f"\nregret: geometric mean {statistics.geometric_mean(regrets):.2f}, worst {max(regrets):.2f}")


if __name__ == "__main__":
    main()
