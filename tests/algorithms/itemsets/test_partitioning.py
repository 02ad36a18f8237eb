"""What the partitioned strategies save, and what `auto` chooses."""

import numpy as np
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.itemsets import APRIORI, count_distribution, redistribution
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.blocks import whole
from bspmine.data.baskets.memory import share_of_whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.itemsets.naive import as_dict
from tests.algorithms.itemsets.ways import STRATEGIES, cramped, listing
from tests.choosing import auto_choice

QUEST = Quest(20_000, 10, 4, items=500, patterns=600)


def traced(strategy, baskets, settings, ranks):
    mine = APRIORI.strategies_named(strategy)[0].load().program
    return run(lambda world: mine(world, share_of_whole(world, baskets), settings), n_ranks=ranks)


@pytest.mark.parametrize(
    ("strategy", "kernel", "unit"),
    [
        ("data-distribution", "join_and_prune", "candidates"),
        ("data-distribution", "list_pairs", "pairs"),
        ("candidate-distribution", "join_and_prune", "candidates"),
        ("prefix-search", "search_classes", "cells"),
    ],
)
def test_a_rank_has_about_a_p_th_of_the_candidates(strategy, kernel, unit):
    work = traced(strategy, quest_baskets(QUEST), AprioriSettings(min_count=15), 4).trace.work(kernel, unit)
    assert max(work) < (1.6 if unit == "pairs" else 1.3) * sum(work) / 4  # pairs are divided by a loose bound


def test_together_they_have_no_more_than_one_rank_of_count_distribution():
    traces = (traced(name, quest_baskets(QUEST), AprioriSettings(min_count=15), 4).trace for name in STRATEGIES[:3])
    replicated, *partitioned = (trace.work("join_and_prune", "candidates") for trace in traces)
    assert [sum(work) for work in partitioned] == pytest.approx([replicated[0]] * 2, rel=0.01)


@pytest.mark.parametrize(("ranks", "split_level"), [(5, 2), (9, 3), (40, 2)])
def test_copying_rows_gives_each_rank_what_a_scan_for_it_would(monkeypatch, ranks, split_level):
    baskets = quest_baskets(Quest(600, 8, 4, items=30, patterns=20))
    settings = AprioriSettings(min_count=20, split_level=split_level)
    copied = traced("candidate-distribution", baskets, settings, ranks)
    monkeypatch.setattr(redistribution, "MOST_RANKS_SCANNED_FOR", ranks)
    scanned = traced("candidate-distribution", baskets, settings, ranks)

    assert as_dict(copied.result) == as_dict(scanned.result)
    assert len(copied.result.by_size) > split_level
    assert copied.trace.work("copy_for_ranks", "pairs") == scanned.trace.work("pack_rows", "pairs")
    assert copied.trace.work("count_items", "items", "sizes") == scanned.trace.work("count_items", "items", "sizes")
    assert sum(copied.trace.work("pack_rows", "rows")) == 600
    assert sum(scanned.trace.work("pack_rows", "rows")) == 600 * ranks


def test_more_ranks_with_the_same_rows_each_need_no_more_bands_of_pairs():
    shard = quest_baskets(Quest(300, 6, 3, items=900, patterns=300))

    def n_bands(ranks):
        def program(world):
            world.budget = budget
            baskets = share_of_whole(world, whole([*shard.blocks] * ranks, shard.names))
            return count_distribution.program(world, baskets, AprioriSettings(min_count=ranks, max_size=2))

        return run(program, n_ranks=ranks).trace.most("bands")

    with cramped(chunk_bytes=2**20, batch_bytes=2**17) as budget, listing():
        assert n_bands(8) == n_bands(1) > [1]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_hundred_thousand_frequent_items_need_no_table_of_pairs(ranks):
    """Each item is in two baskets with its two neighbours, and in a third with two items at random."""
    triples = np.arange(100_002).reshape(-1, 3)
    baskets = bspmine.read_baskets(
        [*triples.tolist() * 2, *np.random.default_rng(0).permuted(triples, axis=0).tolist()]
    )
    outcomes = [traced(strategy, baskets, AprioriSettings(min_count=2), ranks) for strategy in STRATEGIES]
    assert [outcome.result.by_size for outcome in outcomes] == [[100_002, 100_002, 33_334]] * 4
    assert all(as_dict(outcome.result) == as_dict(outcomes[0].result) for outcome in outcomes[1:])
    assert max(outcome.trace.h_bytes for outcome in outcomes) < 20 * 2**20
    assert not any(sum(outcome.trace.work("count_sparse_pairs", "counters")) for outcome in outcomes)


@pytest.mark.parametrize(
    ("quest", "options", "ranks", "budget", "strategy", "reason"),
    [
        (Quest(3000, 24, 8, 60, 40), {"min_support": "9%"}, 1, None, "prefix-search", ", against"),
        (Quest(400_000), {"min_support": "0.5%"}, 16, None, "count-distribution", ", against"),
        (Quest(400_000), {"min_support": "0.5%", "closed": True}, 16, None, "prefix-search", "without making all"),
        (
            QUEST,
            {"min_count": 9, "maximal": True},
            2,
            MemoryBudget(2**20, limit=2**28),
            "count-distribution",
            "256.0 MiB",
        ),
    ],
    ids=["dense", "many rows and ranks", "closed", "too little memory"],
)
def test_auto(quest, options, ranks, budget, strategy, reason):
    def program(world):
        world.budget = budget or world.budget
        return auto_choice(world, FAMILIES["apriori"], share_of_whole(world, baskets), AprioriSettings.parse(**options))

    baskets = quest_baskets(quest)
    chosen, why = run(program, n_ranks=ranks).result
    assert (chosen, reason in why) == (strategy, True)
