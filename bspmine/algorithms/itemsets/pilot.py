"""Estimate Apriori's counts by mining a sample at the same support."""

import math
import time
from fractions import Fraction
from typing import Any

import numpy as np

from bspmine.algorithms.costing import Survey
from bspmine.algorithms.itemsets.count_distribution import mine
from bspmine.algorithms.itemsets.counts import OVER_ROWS, OVER_ROWS_BY_LEVEL, true_counts
from bspmine.algorithms.itemsets.kernels.rows import count_items
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.data.baskets.blocks import Baskets
from bspmine.data.baskets.sample import draw, reading_work
from bspmine.data.baskets.source import Source
from bspmine.runtime import World
from costmodel.records import Pilot

GOOD_COUNT, FAIR_COUNT = 400, 25
"""The threshold in the sample that is aimed for, and the least at which a tenth of the rows will do. Below
that, chance lifts so many rare itemsets over it that the candidates are far off."""


def sample_size(rows: int, min_count: int) -> int:
    """
    >>> sample_size(50_000_000, 50_000), sample_size(1_000_000, 1000), sample_size(88_162, 89)
    (400000, 100000, 88162)
    """
    if rows >= 50_000 and min_count >= 10 * FAIR_COUNT:
        return min(rows // 10, max(50_000, GOOD_COUNT * rows // min_count))
    enough = 100 * rows // min_count
    return rows if rows < 50_000 or 2 * enough > rows else enough


def survey(world: World, source: Source, settings: Settings, seed: int) -> Survey:
    began = time.perf_counter()
    with world.phase("read"):
        sample = draw(world, source, lambda rows: sample_size(rows, settings.min_count(rows)), seed)
    baskets, rows = sample.baskets, sample.total_rows
    support = Settings(support=Fraction(settings.min_count(rows), rows))
    itemsets = mine(world, baskets, support)
    trace = world.trace()
    counts: dict[str, Any] = true_counts(trace, baskets, itemsets)
    growth = rows / baskets.rows
    counts.update({symbol: counts[symbol] * growth for symbol in OVER_ROWS})
    counts.update({symbol: [work * growth for work in counts[symbol]] for symbol in OVER_ROWS_BY_LEVEL})
    counts.update(n=rows, m=len(baskets.names) + (_unseen_items(baskets, growth) if sample.read_fraction < 1 else 0))
    del counts["shares"]
    return Survey(
        counts,
        math.sqrt((1 - 1 / growth) / itemsets.min_count),
        Pilot(rows, sample.rows_read, baskets.rows, time.perf_counter() - began),
        4 * (counts["t"] + rows),
        ["arrow"] * source.needs_arrow,
        *reading_work(trace, sample, counts["m"]),
    )


def _unseen_items(baskets: Baskets, growth: float) -> int:
    """Chao's estimate, from the items seen once and twice, of those that `growth` times the rows would add."""
    counts = count_items(baskets.blocks, len(baskets.names))
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    unseen = once * (once - 1) / (2 * twice + 2)
    return round(unseen * -math.expm1(-(growth - 1) * once / unseen)) if unseen else 0
