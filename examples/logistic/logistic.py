"""Logistic regression on a table of numbers with two classes: an algorithm that bspmine lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

import bspmine
from bspmine.runtime import World, kernel

Array = np.ndarray


@kernel("cells", "rows")
def slope(x: Array, y: Array, weights: Array) -> tuple[Array, tuple[int, int]]:
    """The gradient of the loss on these rows, with the intercept's last."""
    errors = 0.5 + 0.5 * np.tanh((x @ weights[:-1] + weights[-1]) / 2) - y
    return np.append(errors @ x, errors.sum()), (x.size, len(x))


def descend(share: Any, options: Any, added_up: Callable[[Array], Array]) -> dict[str, Array]:
    weights = np.zeros(len(share.columns) + 1)
    for _ in range(options.steps):
        weights -= options.rate / share.rows * added_up(slope(share.x, share.y, weights))
    return {"weights": weights[:-1], "intercept": weights[-1]}


def summed(world: World, share: Any, options: Any) -> dict[str, Array]:
    return descend(share, options, lambda own: world.allreduce(own, label="gradient"))


def exchanged(world: World, share: Any, options: Any) -> dict[str, Array]:
    return descend(share, options, lambda own: world.allgather(own[None], label="gradient").sum(axis=0))


logistic = bspmine.Algorithm(
    sketch="measured.toml",
    strategies={"summed": summed, "exchanged": exchanged},
    counts=lambda share, options, result: {"n": share.rows, "m": len(share.columns), "T": options.steps},
    options={"steps": 50, "rate": 1.0},
)
