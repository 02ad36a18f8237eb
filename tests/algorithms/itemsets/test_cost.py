import numpy as np
import pytest

import bspmine
from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.data.baskets.memory import share_of_whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.lazy import resolve
from tests.formula_check import assert_formula_gives_trace

each_strategy = pytest.mark.parametrize("strategy", APRIORI.strategies, ids=lambda strategy: strategy.name)


def check(strategy, baskets, min_count, ranks, program=None):
    settings = Settings(count=min_count)
    assert_formula_gives_trace(APRIORI, strategy, lambda w: share_of_whole(w, baskets), settings, ranks, program)


@each_strategy
@pytest.mark.parametrize("ranks", range(1, 17))
def test_the_formula_gives_the_traced_supersteps_and_bytes(strategy, ranks):
    check(strategy, quest_baskets(Quest(2000, 8, 4, items=120, patterns=50)), 25, ranks)


@each_strategy
@pytest.mark.parametrize("baskets", [[[]], [[1], [2]], [[1, 2]], [[1, 2, 3, 4, 5]] * 2], ids=str)
@pytest.mark.parametrize("min_count", [1, 9])
def test_so_it_does_with_more_ranks_than_rows_and_nothing_to_find(strategy, baskets, min_count):
    check(strategy, bspmine.read_baskets(baskets), min_count, 5)


@each_strategy
@pytest.mark.parametrize("fault", ["an extra exchange", "an extra exchange under a known label", "wider counters"])
def test_a_planted_fault_fails_the_check(strategy, fault):
    def planted(world, baskets, settings):
        if fault == "wider counters":
            real = world.allreduce
            world.allreduce = lambda values, label, out=None: real(values.astype(np.int64), label=label).astype(
                np.int32
            )
        else:
            world.barrier(label="count 2" if "known" in fault else "extra")
        return resolve(strategy.program)(world, baskets, settings)

    with pytest.raises(AssertionError):
        check(strategy, bspmine.read_baskets([[1, 2], [1, 2, 3]]), 2, 2, planted)
