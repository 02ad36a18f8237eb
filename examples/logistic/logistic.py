"""Logistic regression on a table of numbers with two classes: an algorithm that bspmine lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

import bspmine
from bspmine.runtime import World, kernel

Array = np.ndarray


def probabilities(x: Array, weights: Array, intercept: float) -> Array:
    """Return each row's probability of the class 1. This form of the logistic function cannot overflow."""
    return 0.5 + 0.5 * np.tanh((x @ weights + intercept) / 2)


@kernel("cells", "rows")
def gradient(x: Array, y: Array, parameters: Array) -> tuple[Array, tuple[int, int]]:
    """Return the gradient of the loss on these rows, and the work done. The intercept is the last parameter."""
    errors = probabilities(x, parameters[:-1], parameters[-1]) - y
    return np.append(errors @ x, errors.sum()), (x.size, len(x))


def descend(share: Any, options: Any, sum_over_ranks: Callable[[Array], Array]) -> dict[str, Array]:
    """Take gradient steps on all rows. Going through the share block by block keeps within --memory."""
    parameters = np.zeros(len(share.columns) + 1)
    for _ in range(options.steps):
        local_gradient = np.zeros_like(parameters)
        for block in share.blocks():
            local_gradient += gradient(block.x, block.y, parameters)
        parameters -= options.rate / share.rows * sum_over_ranks(local_gradient)
    return {"weights": parameters[:-1], "intercept": parameters[-1]}


def summed(world: World, share: Any, options: Any) -> dict[str, Array]:
    """The ranks add up their gradients in an allreduce."""
    return descend(share, options, lambda local: world.allreduce(local, label="gradient"))


def exchanged(world: World, share: Any, options: Any) -> dict[str, Array]:
    """Every rank sends its gradient to all the others, and each adds them up."""
    return descend(share, options, lambda local: world.allgather(local[None], label="gradient").sum(axis=0))


def apply(result: dict[str, Array], share: Any) -> dict[str, Array]:
    """Return the columns that `bspmine apply` writes for some new rows."""
    probability = probabilities(share.x, result["weights"], float(result["intercept"]))
    return {"prediction": probability > 0.5, "probability": probability}


logistic = bspmine.Algorithm(
    strategies={"summed": summed, "exchanged": exchanged},
    options={"steps": 50, "rate": 1.0},
    apply=apply,
)

# The same with formulas that were written by hand.
by_formula = bspmine.Algorithm(
    strategies={"summed": summed, "exchanged": exchanged},
    sketch="measured.toml",
    counts=lambda share, options, result: {"n": share.rows, "m": len(share.columns), "T": options.steps},
    options={"steps": 50, "rate": 1.0},
)
