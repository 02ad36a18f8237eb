"""Programs that go wrong. As a script, it runs the one named."""

import os
import sys
import time

import numpy as np

from bspmine.runtime import run


def one_raises(world):
    if world.rank == 1:
        raise KeyError("planted")
    world.barrier(label="step")


def all_raise(world):
    raise KeyError("planted")


def raises_while_others_are_busy(world):
    if world.rank > 0:
        raise KeyError("planted")
    time.sleep(60)


def raises_in_a_group(world):
    with world.split(world.rank % 2, label="halves") as half:
        if world.rank == 2:
            raise KeyError("planted")
        half.barrier(label="inside")
    world.barrier(label="outside")


def raises_what_cannot_be_pickled(world):
    if world.rank == 1:
        error = KeyError("planted")
        error.handle = sys.stdout
        raise error


def different_labels(world):
    world.barrier(label="left" if world.rank else "right")


def different_collectives(world):
    (world.allgather if world.rank else world.allreduce)(1, label="step")


def different_lengths(world):
    world.allreduce(np.zeros(world.rank + 1), label="step")


def one_returns_early(world):
    if world.rank != 1:
        world.barrier(label="step")


def different_groups(world):
    pair = world.split(world.rank // 2, label="pairs")
    (pair if world.rank == 0 else world).barrier(label="inner" if world.rank == 0 else "outer")


def slow_but_sound(world):
    pair = world.split(world.rank // 2, label="pairs")
    time.sleep(3.5 * (world.rank == 1))
    pair.barrier(label="inner")
    return world.allreduce(1, label="outer").item()


def one_is_killed(world):
    if world.rank == 1:
        os.kill(os.getpid(), 9)
    world.barrier(label="step")


if __name__ == "__main__":
    print(run(globals()[sys.argv[1]]).result, end="")
