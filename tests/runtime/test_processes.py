"""Ranks that are forks pass the suite that the other transports do."""

import pytest

from bspmine.errors import SuperstepMismatchError
from bspmine.runtime.start import start
from tests.runtime.suite import CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_the_suite(name):
    assert start(lambda world: (CHECKS[name](world), world.transport)[1], 3, forks=True) == "processes"


def test_ranks_that_part_ways_are_named():
    with pytest.raises(SuperstepMismatchError, match="rank 0 at the end of the program; rank 1 at barrier 'b'"):
        start(lambda world: world.rank and world.barrier(label="b"), 2, forks=True)


def test_an_error_comes_with_its_rank_and_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        start(lambda world: world.allreduce(1 / (1 - world.rank), label="a"), 2, forks=True)
    assert "in <lambda>" in caught.value.__notes__[0] and caught.value.__notes__[1] == "(on rank 1 of 2)"
