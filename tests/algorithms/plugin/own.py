"""Plug-ins that have only their strategies. Some declare a kernel, so that their work can be held to exact counts."""

import math

import numpy as np

import bspmine
from bspmine.runtime import kernel


def descend(world, share, options):
    """A set-up, and then a loop whose length is an option."""
    x = share.x - np.median(share.x, axis=0)
    weights = np.zeros(x.shape[1])
    for _ in range(options.steps):
        weights -= world.allreduce((np.tanh(x @ weights) - share.y) @ x, label="gradient") / share.rows
    return {"weights": weights}


def converge(world, share, options):
    """Lloyd's algorithm on one column, with a label for each iteration."""
    centres = np.linspace(-1, 1, 4)
    for iteration in range(1000):
        nearest = np.abs(share.x[:, :1] - centres).argmin(axis=1)
        local = np.array([np.bincount(nearest, share.x[:, 0], 4), np.bincount(nearest, minlength=4)])
        sums, counts = world.allreduce(local, label=f"iteration {iteration}")
        centres, before = sums / counts.clip(1), centres
        if np.abs(centres - before).max() < 1e-3:
            break
    return {"centres": centres}


def close_pairs(first, second):
    return sum(np.count_nonzero(first[start : start + 64] @ second.T > 1) for start in range(0, len(first), 64))


@kernel("pairs")
def count_close_pairs(first, second):
    return close_pairs(first, second), (len(first) * len(second),)


def ring_of(count):
    def ring(world, share, options):
        """All pairs of rows: the shards go round a ring."""
        visiting = share.x
        found = count(share.x, visiting)
        for _ in range(world.size - 1):
            visiting = world.shift(visiting, label="ring")
            found += count(share.x, visiting)
        return {"pairs": world.allreduce(found, label="pairs")}

    return ring


def gathered(world, share, options):
    """All pairs of rows: every rank gets all rows."""
    return {"pairs": world.allreduce(count_close_pairs(share.x, world.allgather(share.x, label="rows")), label="pairs")}


@kernel("items")
def count_each_item(items, n_names):
    return np.bincount(items, minlength=n_names), (len(items),)


def frequent(world, share, options):
    counts = sum(count_each_item(block.items, len(share.names)) for block in share.blocks())
    return {"counts": world.allreduce(counts, label="counts")}


def by_hand(world, share, options):
    """Baskets in pure Python."""
    items = share.items.tolist()
    offsets = share.offsets.tolist()
    longest = max((len(set(items[offsets[row] : offsets[row + 1]])) for row in range(len(share))), default=0)
    return {"longest": world.allreduce(longest, "max", label="longest")}


clock = [0.0]
"""The time by which a test may let the simulation go. Only `spend` moves it."""
_noise = np.random.default_rng(0)


def spend(seconds):
    """Take so long, give or take 10%, and once in twenty times three times as long."""
    clock[0] += seconds * _noise.uniform(0.9, 1.1) * (3 if _noise.random() < 0.05 else 1)


def scripted(world, share, options):
    """A set-up of 1 µs a row, a loop of 10 ns a row, and at the end 1 ns for each pair of an own row and any row."""
    spend(1e-6 * len(share))
    for _ in range(options.steps):
        spend(1e-8 * len(share))
        world.barrier(label="step")
    spend(1e-9 * len(share) * share.rows)
    return {}


def grid(world, share, options):
    """The ranks form a square, and reduce along its rows."""
    side = math.isqrt(world.size)
    if side * side != world.size:
        raise ValueError("the ranks must form a square")
    with world.split(world.rank // side, label="rows of the grid") as row:
        for _ in range(5):
            row.allreduce(np.resize(share.x.sum(axis=0), 64), label="along a row")
    return {"rows": world.allreduce(len(share), label="all")}


def halves(world, share, options):
    """Two halves of the ranks do different things side by side."""
    with world.split(world.rank % 2, label="halves") as half:
        for _ in range(7 if world.rank % 2 else 3):
            half.allreduce(share.x.sum(axis=0), label="odd" if world.rank % 2 else "even")
    return {"rows": world.allreduce(len(share), label="all")}


loop = bspmine.Algorithm(strategies={"descend": descend}, options={"steps": 300, "unused": 150})
by_script = bspmine.Algorithm(strategies={"scripted": scripted}, options={"steps": 5000})
converging = bspmine.Algorithm(strategies={"converge": converge})
timed_pairs = bspmine.Algorithm(strategies={"ring": ring_of(close_pairs)})
counted_pairs = bspmine.Algorithm(strategies={"ring": ring_of(count_close_pairs), "gathered": gathered})
baskets = bspmine.Algorithm(strategies={"frequent": frequent, "by hand": by_hand}, data="baskets")
groups = bspmine.Algorithm(strategies={"grid": grid, "halves": halves})
