"""k-means on two ranks against one, beside what two independent one-rank copies gain.

    mpirun -n 2 -bind-to core python experiments/kmeans_scaling.py [ROUNDS]

The shapes and iterations of kmeans_vs_peers.py, from arrays that both ranks have. The arrangements take turns. A
core that something else slows holds both ranks up at every iteration, so the fastest runs are given beside the medians.
"""

import math
import statistics
import sys
import time

import numpy as np
from common import machine

from bspmine.algorithms.clustering import strategies
from bspmine.algorithms.clustering.settings import kmeans_settings
from bspmine.api.samples import shared_out
from bspmine.data.tables.blobs import Blobs
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import World, run


def race(world: World, rows: int, columns: int, k: int, rounds: int) -> None:
    values = Blobs(rows, columns, k, 4 / math.sqrt(2 * columns)).array(np.float32)
    settings = kmeans_settings(clusters=k, init=values[:k], iterations=20, tolerance=0, dtype="float32")
    table, times, models = from_numbers(values), {}, set()
    shared, pause = shared_out(world, table), 0.0
    with world.split(world.rank, label="alone") as alone:
        for number in range(rounds):
            jobs = {
                "two copies": (strategies.rows, alone, table),
                "one rank": (strategies.rows, alone, table) if world.rank == number % 2 else None,
                "rows": (strategies.rows, world, shared),
                "centroids": (strategies.centroids, world, shared),
            }
            for name, job in jobs.items():
                world.barrier(label="start")
                began = time.perf_counter()
                if job:
                    models.add(job[0](*job[1:], settings).points.tobytes())
                own = time.perf_counter() - began
                time.sleep(0 if job else pause)  # a rank that waits in MPI would keep its core busy
                times.setdefault(name, []).append(world.allreduce(own, "max", label="seconds").item())
                pause = times["two copies"][-1]
    if len(models) > 1:
        sys.exit("the centres differ")
    for title, typical in (("median", statistics.median), ("fastest", min)) if world.rank == 0 else ():
        one, *others = (typical(times[name]) for name in ("one rank", "rows", "centroids", "two copies"))
        gains = (f"{one / seconds * copies:.2f} |" for seconds, copies in zip(others, (1, 1, 2), strict=True))
        print(f"| {rows:,} × {columns}, {k} | {title} | {one:.3f} |", *gains)


def main(world: World, rounds: int = 10) -> None:
    if world.rank == 0:
        print(
            f"{machine()}\n\n| rows × columns, k | run | one rank, s | rows | centroids | two copies |\n|{'--:|' * 6}"
        )
    for shape in ((1_000_000, 8, 16), (300_000, 60, 24), (100_000, 128, 256)):
        race(world, *shape, rounds)


if __name__ == "__main__":
    run(main, *map(int, sys.argv[1:]), threads=1)
