import numpy as np
import pytest

import bspmine
from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.memory import share_of_whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from tests.algorithms.itemsets.ways import STRATEGIES, cramped, listing
from tests.formula_check import assert_stated_gives_trace
from tests.support import slow

each_strategy = pytest.mark.parametrize("strategy", APRIORI.strategies, ids=STRATEGIES)
QUEST = Quest(2000, 8, 4, items=120, patterns=50)


def check(strategy, baskets, min_count, ranks, program=None, budget=None, **options):
    """Assert that a strategy's stated exchanges are those of its run, and return the run's counts."""

    def read(world):
        return share_of_whole(world, baskets)

    settings = AprioriSettings.parse(min_count=min_count, **options)
    return assert_stated_gives_trace(APRIORI, strategy, read, settings, ranks, program, budget)


@each_strategy
@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5, 7, 8, 13, 16, *map(slow, [6, 9, 10, 11, 12, 14, 15])])
def test_the_formula_gives_the_traced_supersteps_and_bytes(strategy, ranks):
    check(strategy, quest_baskets(QUEST), 25, ranks)


@each_strategy
@pytest.mark.parametrize(
    "options",
    [
        {"closed": True},
        {"maximal": True, "max_size": 2},
        *({"max_size": size} for size in (1, 2, 3, 4)),
        *({"split_level": level} for level in (3, 5, 40)),
        {"min_confidence": 0.7},
        {"min_confidence": 0.7, "min_lift": 2, "closed": True},
    ],
    ids=str,
)
def test_so_it_does_with_each_option(strategy, options):
    check(strategy, quest_baskets(QUEST), 40, 3, **options)


@each_strategy
@pytest.mark.parametrize("ranks", [1, 3])
def test_so_it_does_when_pairs_are_listed(strategy, ranks):
    with listing():
        check(strategy, quest_baskets(Quest(1500, 6, 3, items=900, patterns=300)), 6, ranks)


@each_strategy
@pytest.mark.parametrize("ranks", [1, 3])
def test_so_it_does_in_bands_batches_and_rounds(strategy, ranks):
    with cramped(chunk_bytes=40_000, batch_bytes=8000) as budget, listing():
        counts = check(strategy, quest_baskets(QUEST), 40, ranks, budget=budget)
    if strategy.name != "prefix-search":
        assert counts["a"] > 1
        assert counts.get("r", 2) > 1
    if strategy.name == "count-distribution":
        assert counts["A"][-1] > counts["A"][3]
    if strategy.name == "data-distribution":
        assert counts["A"][-1] > counts["A"][3] + counts["K"] / ranks


@each_strategy
@pytest.mark.parametrize("baskets", [[[]], [[1], [2]], [[1, 2]], [[1, 2, 3, 4, 5]] * 2], ids=str)
@pytest.mark.parametrize("min_count", [1, 9])
def test_so_it_does_with_more_ranks_than_rows_and_nothing_to_find(strategy, baskets, min_count):
    check(strategy, bspmine.read_baskets(baskets), min_count, 5)


@each_strategy
@pytest.mark.parametrize("fault", ["an extra exchange under a known label", "wider counters"])
def test_a_planted_fault_fails_the_check(strategy, fault):
    def planted(world, baskets, settings):
        if fault == "wider counters":
            real = world.allreduce

            def widened(values, label, out=None):
                return real(np.int64(values), label=label).astype(np.asarray(values).dtype)

            world.allreduce = widened
        else:
            world.barrier(label="count 1")
        return strategy.load().program(world, baskets, settings)

    with pytest.raises(AssertionError):
        check(strategy, bspmine.read_baskets([[1, 2], [1, 2, 3]]), 2, 2, planted)
