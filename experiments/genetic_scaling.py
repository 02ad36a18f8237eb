"""Two ranks against one in rule learning, beside what two independent one-rank copies gain.

    mpirun -n 2 -bind-to core python experiments/genetic_scaling.py [ROUNDS]

A million rows of Agrawal's function 2, with 200 generations, from arrays that both ranks have; coding and bitmaps are
included. The arrangements take turns, and each one's median counts.
"""

import statistics
import sys
import time

import numpy as np
from common import machine

from bspmine.algorithms.genetic.rules import strategies
from bspmine.algorithms.genetic.settings import RuleSettings
from bspmine.api.samples import shared_out, with_target
from bspmine.data.tables.agrawal import Agrawal
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import World, run

SETTINGS = RuleSettings(generations=200)


def main(world: World, rounds: int = 7) -> None:
    values, in_a = Agrawal(1_000_000, 2).arrays()
    table = with_target(from_numbers(values), in_a.astype(np.float32), ["B", "A"])
    shared, times, models = shared_out(world, table), {}, set()
    with world.split(world.rank, label="alone") as alone:
        for number in range(rounds):
            jobs = {
                "one rank": (strategies.rows, alone, table) if world.rank == number % 2 else None,
                "two copies": (strategies.rows, alone, table),
                **{name: (getattr(strategies, name), world, shared) for name in ("rows", "population")},
            }
            for name, job in jobs.items():
                world.barrier(label="start")
                began = time.perf_counter()
                if job:
                    models.add(str(job[0](*job[1:], SETTINGS)))
                own = time.perf_counter() - began
                time.sleep(0 if job else 1.5)  # a rank that waits in MPI would keep its core busy
                times.setdefault(name, []).append(world.allreduce(own, "max", label="seconds").item())
    if len(models) > 1:
        sys.exit("the rules differ")
    if world.rank == 0:
        print(f"{machine()}\n\n| | seconds | range | gain |\n|---|--:|--:|--:|")
        for name, each in times.items():
            gain = statistics.median(times["one rank"]) / statistics.median(each) * (1 + (name == "two copies"))
            print(f"| {name} | {statistics.median(each):.2f} | {min(each):.2f}–{max(each):.2f} | {gain:.2f} |")


if __name__ == "__main__":
    run(main, *map(int, sys.argv[1:]), threads=1)
