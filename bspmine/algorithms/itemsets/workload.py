"""The sample jobs by which calibration times Apriori's kernels, on generated baskets from very sparse to dense."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bspmine.algorithms.family import SampleJob
from bspmine.algorithms.itemsets import count_distribution
from bspmine.algorithms.itemsets.counting import SupportCounter
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.settings import AprioriSettings, JobPaths
from bspmine.data.baskets.blocks import Baskets, whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.runtime import World

# Each data set has its own mix of rows, items, pairs, candidates and words, so that a fit can tell their rates apart.
# Count distribution mines each at the supports beside it. `Quest` takes the rows, and the mean items of a row and of a
# pattern.
_JOBS = (
    (Quest(300_000, 4, 2, items=300, patterns=400, seed=101), ("0.1%", "1%")),
    (Quest(150_000, 11, 4, items=1200, patterns=2500, seed=102), ("0.1%", "0.5%")),
    (Quest(60_000, 22, 6, items=600, patterns=1000, seed=103), ("0.4%",)),
    (Quest(25_000, 45, 8, items=1100, patterns=2500, seed=104), ("0.6%", "1.6%")),
    (Quest(80_000, 12, 3, items=9000, patterns=6000, seed=105), ("0.04%",)),
    (Quest(250_000, 14, 4, items=4000, patterns=7000, seed=109), ("0.09%",)),
    (Quest(500_000, 8, 3, items=800, patterns=2400, seed=110), ("0.025%",)),
    (Quest(30_000, 9, 4, items=700, patterns=1500, seed=106), ("0.03%",)),
    (Quest(80_000, 18, 6, items=60, patterns=60, seed=107), ("5%",)),
    (Quest(4_000, 24, 8, items=60, patterns=40, seed=108), ("9%",)),
)

# So many copies of this make one more data set, whose index is far larger than a cache.
_LARGE_QUEST = Quest(100_000, 13, 4, items=900, patterns=1800, seed=111)
_LARGE_COPIES = 10
_LARGE = len(_JOBS)

# The jobs of the other strategies: the position of a data set in `_JOBS`, a strategy, a support and further options.
_OTHERS: tuple[tuple[int, str, str, dict[str, Any]], ...] = (
    (0, "prefix-search", "0.1%", {}),
    (1, "prefix-search", "0.1%", {}),
    (2, "prefix-search", "0.8%", {"closed": True}),
    (3, "prefix-search", "1.6%", {}),
    (4, "prefix-search", "0.04%", {}),
    (6, "prefix-search", "0.025%", {}),
    (7, "prefix-search", "0.03%", {"closed": True}),
    (7, "prefix-search", "0.05%", {"min_confidence": "90%", "max_length": 4}),
    (8, "prefix-search", "5%", {}),
    (9, "prefix-search", "9%", {}),
    (9, "prefix-search", "12%", {"maximal": True}),
    (9, "prefix-search", "24%", {"closed": True, "min_confidence": "80%"}),
    (_LARGE, "prefix-search", "0.6%", {}),
    (1, "candidate-distribution", "0.2%", {}),
    (7, "candidate-distribution", "0.03%", {"maximal": True}),
    (0, "data-distribution", "0.3%", {"max_size": 3}),
    (_LARGE, "data-distribution", "0.6%", {"max_size": 2}),
    (7, "data-distribution", "0.04%", {"max_size": 5}),
)

_SEARCHED_IN_GROUPS = (0, 1, 4, 7)
"""These sparse data sets are searched in many calls, as with checkpoints, so that a fit can tell what a call costs."""

_PROBE = Quest(30_000, 16, 5, seed=100), "0.4%"

_MAX_WRITTEN_SETS = 500_000
_WEIGHING_MIN_COUNT = 100
_PACKED_RANKS = (8, 64)


def probe(scale: int) -> SampleJob:
    """Return the typical job by which a rank's speed is judged. `scale` multiplies its rows."""
    quest, support = _PROBE
    settings = AprioriSettings.parse(min_support=support)
    return partial(count_distribution.program, baskets=_repeated(quest, scale), settings=settings)


@contextmanager
def mining(scale: int) -> Iterator[list[SampleJob]]:
    """Give the jobs, with `scale` times their rows. A larger scale is for a GPU.

    It gets only count distribution's jobs, since the kernels that the others add run on the host.
    """
    data_sets = [_repeated(quest, scale) for quest, _ in _JOBS]
    data_sets.append(_repeated(_LARGE_QUEST, _LARGE_COPIES))
    planned: list[tuple[int, str, str, dict[str, Any]]] = []
    for position, (_, supports) in enumerate(_JOBS):
        planned += [(position, "count-distribution", support, {}) for support in supports]
    if scale == 1:
        planned += _OTHERS

    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        path = os.path.join(folder, "result.csv")
        jobs: list[SampleJob] = []
        for position, strategy, support, options in planned:
            settings = AprioriSettings.parse(min_support=support, **options)
            if strategy == "prefix-search" and position in _SEARCHED_IN_GROUPS:
                settings = replace(settings, paths=JobPaths(lists_pairs=False, starts_from_bitmaps=False))
            jobs.append(partial(_mine_and_write, data_sets[position], strategy, settings, path))
        yield jobs


def _repeated(quest: Quest, n_copies: int) -> Baskets:
    baskets = quest_baskets(quest)
    return whole([*baskets.blocks] * n_copies, baskets.names)


def _mine_and_write(baskets: Baskets, strategy: str, settings: AprioriSettings, path: str, world: World) -> None:
    # A run loads this module for its `probe`, and must not load the other strategies with it.
    from bspmine.algorithms.itemsets import candidate_distribution, data_distribution, prefix_search
    from bspmine.algorithms.itemsets.class_assignment import weights_from_sample

    programs = {
        "count-distribution": count_distribution.program,
        "data-distribution": data_distribution.program,
        "candidate-distribution": candidate_distribution.program,
        "prefix-search": prefix_search.program,
    }
    itemsets = programs[strategy](world, baskets, settings)
    with world.phase("write"):
        adds_to_timings = strategy == "count-distribution" or settings.kind != "frequent"
        if adds_to_timings and len(itemsets) < _MAX_WRITTEN_SETS:
            itemsets.to_csv(path)
        if itemsets.rules is not None:
            itemsets.rules.to_csv(path)
        if strategy == "prefix-search":
            # On one rank the search does not weigh its classes, so those kernels are called here.
            counter = SupportCounter(world, baskets, MiningMemory.of(world.budget, settings))
            tree = PrefixTree.empty(_WEIGHING_MIN_COUNT, max_depth=1).with_items(counter.count_items())
            weights_from_sample(baskets, tree)
        if strategy == "candidate-distribution":
            _pack_for_many_ranks(world, baskets, settings)


def _pack_for_many_ranks(world: World, baskets: Baskets, settings: AprioriSettings) -> None:
    """Pack the rows as candidate distribution does on many ranks, since one rank makes no copies of them."""
    from bspmine.algorithms.itemsets.redistribution import RowPacker

    counter = SupportCounter(world, baskets, MiningMemory.of(world.budget, settings))
    *_, tree = count_distribution.count_levels(world, counter, PrefixTree.empty(settings.threshold(baskets.rows), 2))
    for n_ranks in _PACKED_RANKS:
        owners = np.arange(tree.n_items, dtype=np.int32) % n_ranks
        RowPacker(tree, owners, n_ranks, len(baskets.names)).pack(list(baskets.loaded()))
