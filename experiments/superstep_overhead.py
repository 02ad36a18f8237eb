"""What a superstep through World costs over the bare mpi4py call, for one 8-byte entry a rank.

    mpiexec -n 2 -bind-to core python experiments/superstep_overhead.py

Where World takes ragged lengths that only the sender knows, the bare side exchanges them first, as a
hand-written program must. Rounds of the two sides alternate, and the median round counts.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from bspmine.runtime import World, run

CALLS, ROUNDS = 1000, 101


def microseconds(call: Callable[[], object]) -> float:
    MPI.COMM_WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return MPI.COMM_WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / CALLS * 1e6


def measure(world: World) -> None:
    comm, p = MPI.COMM_WORLD, world.size
    one, out, each, all_out = np.ones(1), np.empty(1), np.ones(p), np.empty(p)
    lengths, told = np.ones(p, np.int64), np.empty(p, np.int64)
    right, left = (world.rank + 1) % p, (world.rank - 1) % p
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "barrier": (comm.Barrier, lambda: world.barrier(label="x")),
        "allreduce": (lambda: comm.Allreduce(one, out), lambda: world.allreduce(one, label="x", out=out)),
        "prefix_sum": (lambda: comm.Exscan(one, out), lambda: world.prefix_sum(one, label="x", out=out)),
        "broadcast": (lambda: comm.Bcast(out), lambda: world.broadcast(one, label="x", out=out)),
        "allgather": (lambda: comm.Allgather(one, all_out), lambda: world.allgather(one, label="x", out=all_out)),
        "gather": (lambda: comm.Gather(one, all_out), lambda: world.gather(one, label="x", out=all_out)),
        "shift": (lambda: comm.Sendrecv(one, right, 0, out, left), lambda: world.shift(one, label="x", out=out)),
        "scatter": (
            lambda: (comm.Bcast(lengths), comm.Scatterv((each, lengths), out)),
            lambda: world.scatter(each, lengths, label="x", out=out),
        ),
        "alltoall": (
            lambda: (comm.Alltoall(lengths, told), comm.Alltoallv((each, lengths), (all_out, told))),
            lambda: world.alltoall(each, lengths, label="x", out=all_out),
        ),
    }
    rounds = [{name: [microseconds(side) for side in sides] for name, sides in pairs.items()} for _ in range(ROUNDS)]
    if world.rank == 0:
        print("| exchange | bare µs | World µs | extra µs | middle half of the rounds |\n|---|" + "--:|" * 4)
        for name in pairs:
            bare, ours = zip(*(each[name] for each in rounds), strict=True)
            low, extra, high = statistics.quantiles(np.subtract(ours, bare))
            medians = f"{statistics.median(bare):.1f} | {statistics.median(ours):.1f}"
            print(f"| {name} | {medians} | {extra:.1f} | {low:.1f} to {high:.1f} |")


if __name__ == "__main__":
    run(measure, transport="mpi")
