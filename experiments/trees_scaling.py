"""Two ranks against one on Agrawal's function 7, beside what two independent one-rank copies gain.

    mpirun -n 2 -bind-to core python experiments/trees_scaling.py [ROUNDS]

Depth 12, float32, from arrays that both ranks have, with sorting included. The arrangements take turns, and each
one's median counts.
"""

import statistics
import sys
import time
from dataclasses import replace

import numpy as np
from common import machine

from bspmine.algorithms.trees import strategies
from bspmine.algorithms.trees.settings import Settings
from bspmine.api.samples import shared_out, with_target
from bspmine.data.tables.agrawal import Agrawal
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import World, run

SETTINGS = Settings(max_depth=12)


def race(world: World, rows: int, attributes: int, rounds: int) -> None:
    values, in_a = Agrawal(rows, 7, attributes - 9).arrays()
    table = with_target(from_numbers(np.ascontiguousarray(values, np.float32)), in_a.astype(np.float32), ["B", "A"])
    shared, times, models = shared_out(world, replace(table)), {}, set()
    with world.split(world.rank, label="alone") as alone:
        for number in range(rounds):
            jobs = {
                "one rank": (strategies.attributes, alone, table) if world.rank == number % 2 else None,
                "two copies": (strategies.attributes, alone, table),
                **{name: (getattr(strategies, name), world, shared) for name in ("attributes", "rows", "subtree")},
            }
            for name, job in jobs.items():
                world.barrier(label="start")
                began = time.perf_counter()
                if job:
                    models.add(job[0](*job[1:], SETTINGS).trees[0].packed().tobytes())
                own = time.perf_counter() - began
                time.sleep(0 if job else 1)  # a rank that waits in MPI would keep its core busy
                times.setdefault(name, []).append(world.allreduce(own, "max", label="seconds").item())
    if len(models) > 1:
        sys.exit("the trees differ")
    for name, each in times.items() if world.rank == 0 else ():
        gain = statistics.median(times["one rank"]) / statistics.median(each) * (1 + (name == "two copies"))
        seconds = f"{statistics.median(each):.3f} | {min(each):.2f}–{max(each):.2f}"
        print(f"| {rows:,} × {attributes} | {name} | {seconds} | {gain:.2f} |")


def main(world: World, rounds: int = 8) -> None:
    if world.rank == 0:
        print(f"{machine()}\n\n| rows × attributes | | seconds | range | gain |\n|--:|---|--:|--:|--:|")
    for shape in ((1_000_000, 9), (250_000, 32)):
        race(world, *shape, rounds)


if __name__ == "__main__":
    run(main, *map(int, sys.argv[1:]), threads=1)
