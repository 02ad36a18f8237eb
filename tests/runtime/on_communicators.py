"""Scripts that give `run` communicators of their own. Each is run by its name, on four MPI ranks."""

import sys
import time

import numpy as np
import pytest
from mpi4py import MPI

from bspmine import InputError
from bspmine.errors import SuperstepMismatchError
from bspmine.runtime import run

WORLD = MPI.COMM_WORLD
IS_ODD = WORLD.rank % 2
HALF = WORLD.Split(IS_ODD, key=-WORLD.rank)
MEMBERS = [3, 1] if IS_ODD else [2, 0]


def members(world, repeats=1):
    for _ in range(repeats):
        with world.split(0, label="group") as group:
            found = group.allgather(WORLD.rank, label="members")
    return found.tolist()


def fails_on_odd_ranks(world, busy_seconds=0.0):
    if WORLD.rank == 1:
        raise KeyError("planted")
    time.sleep(busy_seconds * IS_ODD)
    return members(world)


def check_that_only_the_odd_ranks_fail(busy_seconds):
    if IS_ODD:
        with pytest.raises(KeyError, match="planted"):
            run(fails_on_odd_ranks, busy_seconds, comm=HALF)
    else:
        assert run(fails_on_odd_ranks, comm=HALF).result == MEMBERS
    assert run(members, comm=HALF).result == MEMBERS


def side_by_side():
    duplicates = []
    keyval = MPI.Comm.Create_keyval(lambda *_: duplicates.append(1) or "copy", lambda *_: duplicates.pop())
    HALF.Set_attr(keyval, "original")
    HALF.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    message = np.zeros(1, int)
    receiving = HALF.Irecv(message, MPI.ANY_SOURCE, MPI.ANY_TAG)

    outcome = run(members, 1 + 2 * IS_ODD, comm=HALF)
    assert (outcome.result, outcome.trace.supersteps, len(outcome.trace.ranks)) == (MEMBERS, 2 + 4 * IS_ODD, 2)
    assert run(lambda world: world.shift(WORLD.rank, label="ring").item(), comm=HALF).result == WORLD.rank ^ 2
    assert run(members, comm=MPI.COMM_SELF).result == [WORLD.rank]
    assert sys.excepthook is sys.__excepthook__

    check_that_only_the_odd_ranks_fail(busy_seconds=0)
    with pytest.raises(SuperstepMismatchError, match="rank 0 at barrier 'step 0'; rank 1 at barrier 'step 1'"):
        run(lambda world: world.barrier(label=f"step {world.rank}"), comm=HALF)
    assert (duplicates, HALF.Get_errhandler(), receiving.Test()) == ([], MPI.ERRORS_ARE_FATAL, False)
    HALF.Barrier()
    HALF.Send(np.array([7]), 1 - HALF.rank)
    receiving.Wait()
    assert message.item() == 7
    duplicates.append(1)
    HALF.Delete_attr(keyval)

    assert run(members, comm=WORLD.Create_cart([2, 2])).result == [0, 1, 2, 3]
    across = HALF.Create_intercomm(0, WORLD, 2 if IS_ODD else 3)
    refused = [
        ({"comm": across}, "not of the type Intercomm"),
        ({"comm": "world"}, "not of the type str"),
        ({"comm": WORLD.Split(MPI.UNDEFINED)}, "COMM_NULL"),
        ({"comm": HALF, "n_ranks": 4}, "comm has 2"),
        ({"comm": HALF, "transport": "threads"}, "leave one of them out"),
    ]
    for options, cause in refused:
        with pytest.raises(InputError, match=cause):
            run(members, **options)

    memory_of_all = run(lambda world: world.memory, comm=WORLD).result
    assert run(lambda world: world.memory, comm=HALF).result == pytest.approx(memory_of_all, abs=1)


def while_a_rank_is_busy():
    check_that_only_the_odd_ranks_fail(busy_seconds=4)


def uncaught():
    run(fails_on_odd_ranks, comm=HALF)


def inside_an_exchange():
    def program(world):
        values = np.zeros(2**16)
        world.allgather(values, label="values", out=np.empty(1 if WORLD.rank == 1 else 2 * len(values)))

    run(program, comm=HALF)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    WORLD.Barrier()
    print("done")
