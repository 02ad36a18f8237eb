"""A few baskets that are far longer than the rest cost no more than their length."""

from collections import Counter
from contextlib import nullcontext
from itertools import combinations

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.memory import share_of_whole
from bspmine.runtime import run
from tests.algorithms.itemsets.test_cost import check
from tests.algorithms.itemsets.test_prediction import times_of, written
from tests.algorithms.itemsets.ways import STRATEGIES, cramped

each_strategy = pytest.mark.parametrize("strategy", APRIORI.strategies, ids=STRATEGIES)
MIN_COUNT = 4


def with_giants(n_items, n_giants):
    """Return short baskets, some of which repeat, and giants that each lack a different tenth of the items."""
    random = np.random.default_rng(n_giants)
    short = random.integers(n_items, size=(2 * n_items, 3)).tolist()
    short += [basket for basket in short[:300] for _ in range(random.integers(4))]
    giants = [random.permutation(n_items)[: n_items * 9 // 10 - giant].tolist() for giant in range(n_giants)]
    return short, giants


def expected_sets(short, giants):
    """With fewer giants than `MIN_COUNT`, each frequent set is in a short basket."""
    counts = Counter(
        frozenset(items) for basket in short for size in (1, 2, 3) for items in combinations(set(basket), size)
    )
    for giant in map(set, giants):
        counts.update([items for items in counts if items <= giant])
    return {items: count for items, count in counts.items() if count >= MIN_COUNT}


def mine(strategy, baskets, ranks, budget=None, **options):
    def program(world):
        world.budget = budget or world.budget
        settings = AprioriSettings.parse(min_count=MIN_COUNT, **options)
        return strategy.load().program(world, share_of_whole(world, baskets), settings)

    return run(program, n_ranks=ranks)


@each_strategy
@pytest.mark.parametrize(("n_giants", "ranks", "is_cramped"), [(1, 1, False), (3, 2, False), (2, 3, True)])
def test_the_sets_are_exact(strategy, n_giants, ranks, is_cramped):
    short, giants = with_giants(4000, n_giants)
    baskets = bspmine.read_baskets([*giants[:1], *short, *giants[1:]])
    with cramped(chunk_bytes=2**18, batch_bytes=2**18) if is_cramped else nullcontext() as budget:
        found = mine(strategy, baskets, ranks, budget).result
    assert {frozenset(items): count for items, count in found} == expected_sets(short, giants)


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_a_search_finds_the_same_condensed_sets(kind):
    short, giants = with_giants(4000, 2)
    baskets = bspmine.read_baskets([*short, *giants])
    by_levels, _, _, by_search = APRIORI.strategies
    assert list(mine(by_search, baskets, 2, **{kind: True}).result) == list(
        mine(by_levels, baskets, 1, **{kind: True}).result
    )


@each_strategy
def test_more_giants_than_the_threshold_are_counted_too(strategy):
    short, _ = with_giants(6000, 0)
    giants = [list(range(1200 * giant, 1200 * giant + 1100 + 20 * giant)) for giant in range(5)]
    found = mine(strategy, bspmine.read_baskets([*short, *giants]), 2).result
    assert {frozenset(items): count for items, count in found} == expected_sets(short, giants)


@each_strategy
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_work_grows_in_step_with_the_basket(strategy, ranks):
    short, giants = with_giants(20_000, 1)
    trace = mine(strategy, bspmine.read_baskets([*giants, *short]), ranks).trace
    for kernel, unit in [("list_pairs", "cells"), ("list_pairs", "pairs"), ("search_classes", "cells")]:
        assert sum(trace.work(kernel, unit)) < 50 * 20_000


@each_strategy
@pytest.mark.parametrize("ranks", [1, 3])
def test_the_formula_holds_with_long_rows(strategy, ranks):
    short, giants = with_giants(4000, 2)
    check(strategy, bspmine.read_baskets([*short, *giants]), MIN_COUNT, ranks)


@pytest.mark.slow
def test_the_prediction_has_the_exchange_of_long_rows(tmp_path):
    short, giants = with_giants(4000, 2)
    predicted, priced = times_of(written(tmp_path, [*short, *giants]), "data-distribution", 2, min_count=MIN_COUNT)
    assert predicted["long rows"].supersteps == priced["long rows"].supersteps == 1
