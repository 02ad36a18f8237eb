"""The RBF network against the same one in PyTorch: two epochs of Adam in float32, on one core.

    python experiments/rbf_vs_pytorch.py [ROUNDS]

Both train from bspmine's first weights, on its batches; its k-means start is timed apart. PyTorch is eager, with fused
Adam, gets its exponents from one `addmm`, and flushes denormal numbers. The sides alternate, each one's median counts,
and bspmine must be as accurate on fresh rows, to within a point. Only the five matrix products count as flops.
"""

import os
import statistics
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from common import CORES, machine, timed
from perceptrons_vs_peers import EPOCHS, FRESH, labelled

from bspmine.algorithms.neural.course import train
from bspmine.algorithms.neural.examples import lessons, split
from bspmine.algorithms.neural.rbf.settings import Settings
from bspmine.algorithms.neural.rbf.shape import Shape
from bspmine.algorithms.neural.rbf.strategies import whole
from bspmine.algorithms.neural.replicated import Alone, Reproducible
from bspmine.api.samples import shared_out, with_target
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import World, run

# The network, the batch and the rows. The last is the largest network of the Cell paper.
SHAPES = (
    (Shape(10, 128, 2), 256, 200_000),
    (Shape(32, 64, 10), 64, 200_000),
    (Shape(60, 256, 10), 256, 100_000),
    (Shape(192, 192, 192), 1024, 50_000),
)


def by_torch(X: Any, y: Any, shape: Shape, first: Any, orders: list[Any], settings: Settings) -> Any:
    """The trained weights, laid out as bspmine's."""
    parts = [torch.tensor(part.copy(), requires_grad=True) for part in shape.parts(first)]
    (heights, centres, logarithms, biases), rate = parts, settings.learning_rate
    adam = torch.optim.Adam(
        [{"params": parts[:1], "lr": settings.BOOST * rate}, {"params": parts[1:]}], rate, fused=True
    )
    rows, labels = torch.from_numpy(np.column_stack([X, np.square(X).sum(axis=1)])), torch.from_numpy(y)
    torch.set_flush_denormal(True)
    for order in map(torch.from_numpy, orders):
        for inputs, truth in zip(*(each[order].split(settings.batch_size) for each in (rows, labels)), strict=True):
            adam.zero_grad()
            fall = -logarithms.exp()[:, None]
            lifted, tops = torch.cat([-2 * fall * centres, fall], 1), (fall * centres.square()).sum(1)
            scores = torch.addmm(biases, torch.addmm(tops, inputs, lifted.T).exp_(), heights)
            torch.nn.functional.cross_entropy(scores, truth).backward()
            adam.step()
    torch.set_flush_denormal(False)
    for view, part in zip(shape.parts(weights := first.copy()), parts, strict=True):
        view[:] = part.detach().numpy()
    return weights


def race(world: World, shape: Shape, batch: int, rows: int, rounds: int) -> None:
    X, y = labelled(rows + FRESH, shape.inputs, shape.targets)
    table = with_target(from_numbers(X[:rows]), y[:rows].astype(np.float32), list(map(str, range(shape.targets))))
    settings = Settings(centres=shape.centres, batch_size=batch, epochs=EPOCHS)
    taught = lessons(world, shared_out(world, table), settings, "exemplar")
    starting, network = timed(partial(whole, settings, world, taught))

    def ours(kind: Any, settings: Settings) -> Any:
        examples = taught.dealt(world, settings, split(1))
        return train(world, kind(world, network, settings), examples, settings, None).weights

    square, first = np.ones((1024, 1024), np.float32), network.initial(0).astype(np.float32)
    (examples,) = taught.dealt(world, settings, split(1))
    orders = [np.concatenate([steps.order.ravel() for steps in examples.epoch(number)]) for number in range(EPOCHS)]
    sides = {
        "bspmine": partial(ours, Alone, settings),
        "PyTorch": partial(by_torch, X[:rows], y[:rows], shape, first, orders, settings),
        "reproducible": partial(ours, Reproducible, replace(settings, reproducible=True)),
        "sgemm": partial(np.matmul, square, square),
    }
    runs = [[timed(side) for side in sides.values()] for _ in range(rounds)]
    own, theirs, exact, sgemm = (statistics.median(seconds for seconds, _ in side) for side in zip(*runs, strict=True))
    right = [np.mean(shape.outputs(weights, X[rows:]).argmax(axis=1) == y[rows:]) for _, weights in runs[0][:2]]
    if right[0] < right[1] - 0.01:
        sys.exit(f"bspmine's model is worse: {right}")
    flops = 2 * EPOCHS * rows * shape.centres * (2 * (shape.inputs + 2) + 3 * shape.targets)
    print(
        f"| {shape.inputs}-{shape.centres}-{shape.targets}, {batch:,}, {rows:,} | {starting:.2f} "
        f"| {own:.3f} ({right[0]:.1%}) | {theirs:.2f} ({right[1]:.1%}) | {theirs / own:.1f} "
        f"| {flops / own / 1e9:.0f} | {2 * len(square) ** 3 / sgemm / 1e9:.0f} | {exact / own:.1f} |",
        flush=True,
    )


def main(world: World, rounds: int = 3) -> None:
    torch.set_num_threads(1)
    names = "start s | bspmine s | PyTorch s | ratio | GFLOP/s | sgemm | `--reproducible` ×"
    print(f"{machine()}\n\n| network, batch, rows | {names} |\n|---|{'--:|' * 7}")
    for shape in SHAPES:
        race(world, *shape, rounds)


if __name__ == "__main__":
    os.sched_setaffinity(0, CORES[:1])
    run(main, *map(int, sys.argv[1:]), n_ranks=1, threads=1)
