"""Two ranks against one at a batch of 1,024, beside what two independent one-rank copies gain.

    mpirun -n 2 -bind-to core python experiments/perceptrons_scaling.py [ROUNDS]

Two epochs of Adam in float32, from arrays that both ranks have, with scaling included. The arrangements take turns,
and each one's median counts. All must end at the same loss, to within a hundredth of it.
"""

import statistics
import sys
import time
from dataclasses import replace

import numpy as np
from common import machine
from perceptrons_vs_peers import EPOCHS, SHAPES, labelled

from bspmine.algorithms.neural.mlp import strategies
from bspmine.algorithms.neural.mlp.settings import Settings
from bspmine.api.samples import shared_out, with_target
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import World, run


def race(world: World, widths: tuple[int, ...], rows: int, rounds: int) -> None:
    X, y = labelled(rows, widths[0])
    table = with_target(from_numbers(X), y.astype(np.float32), list(map(str, range(widths[-1]))))
    usual, shared = Settings(hidden=widths[1:-1], epochs=EPOCHS, batch_size=1024), shared_out(world, table)
    times, losses = {}, []
    with world.split(world.rank, label="alone") as alone:
        for number in range(rounds):
            jobs = {
                "one rank": (strategies.exemplar, alone, table, usual) if world.rank == number % 2 else None,
                "two copies": (strategies.exemplar, alone, table, usual),
                "exemplar": (strategies.exemplar, world, shared, usual),
                "total": (strategies.exemplar, world, shared, replace(usual, exchange="total")),
                "reproducible": (strategies.exemplar, world, shared, replace(usual, reproducible=True)),
                **{name: (getattr(strategies, name), world, shared, usual) for name in ("layer", "column", "neuron")},
            }
            for name, job in jobs.items():
                world.barrier(label="start")
                began = time.perf_counter()
                losses += [job[0](*job[1:]).losses["loss"]] if job else []
                own = time.perf_counter() - began
                time.sleep(0 if job else max(times.get(name, [1])))  # a rank that waits in MPI would keep its core busy
                times.setdefault(name, []).append(world.allreduce(own, "max", label="seconds").item())
    if max(losses) > 1.01 * min(losses):
        sys.exit(f"the losses differ: {losses}")
    if world.rank == 0:
        one, *others = map(statistics.median, times.values())
        gains = (f"{one / seconds * (1 + (place == 0)):.2f} |" for place, seconds in enumerate(others))
        print(f"| {'-'.join(map(str, widths))} | {one:.2f} s |", *gains, flush=True)


def main(world: World, rounds: int = 5) -> None:
    if world.rank == 0:
        names = "one rank | two copies | exemplar | `--exchange total` | `--reproducible` | layer | column | neuron"
        print(f"{machine()}\n\n| layers | {names} |\n|---|{'--:|' * 8}")
    for widths, _, rows in SHAPES:
        race(world, widths, rows, rounds)


if __name__ == "__main__":
    run(main, *map(int, sys.argv[1:]), threads=1)
