"""k-means from disk, with the next block loading during the work on this one and without, as in the Cell paper.

    python experiments/kmeans_streaming.py [ROUNDS]

One rank, with a second core for the loading. Ten iterations on 1,000,000 × 60 in float32, in a room of 64 MiB. The
scratch file is likely to stay in the system's cache, so loading is a copy from there and no disk is waited for.
"""

import statistics
import sys

import numpy as np
from common import machine

from bspmine.algorithms.clustering import strategies
from bspmine.algorithms.clustering.settings import kmeans_settings
from bspmine.data.tables.blobs import Blobs
from bspmine.data.tables.memory import from_numbers
from bspmine.parts.rows import Rows
from bspmine.runtime import World, run
from bspmine.runtime.room import Room

ROOM = Room(2**26, budget=2**30)
WAYS = {"in memory": (None, True), "overlapped": (ROOM, True), "in turn": (ROOM, False)}


def main(rounds: int = 5) -> None:
    values = Blobs(1_000_000, 60, 24, 0.365).array(np.float32)
    settings = kmeans_settings(clusters=24, init=values[:24], iterations=10, tolerance=0, dtype="float32", scale=True)

    def job(world: World, room: Room | None) -> bytes:
        world.room = room or world.room
        return strategies.rows(world, from_numbers(values), settings).points.tobytes()

    times, models = {name: [] for name in WAYS}, set()
    for name, (room, overlaps) in list(WAYS.items()) * rounds:
        Rows.overlaps = overlaps
        outcome = run(job, room, n_ranks=1, threads=1)
        (sums,) = outcome.trace.by_label()["sums"]
        spent = {kernel: work.seconds for kernel, work in sums.kernels.items()}
        times[name].append([spent["assign_rows"], spent.get("await_block", 0)])
        models.add(outcome.result)
    if len(models) > 1:
        sys.exit("the centres differ")
    print(f"{machine()}\n\n| rows | assigning, s | waiting for blocks, s |\n|---|--:|--:|")
    for name, each in times.items():
        print(f"| {name} |", *(f"{statistics.median(column):.2f} |" for column in zip(*each, strict=True)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
