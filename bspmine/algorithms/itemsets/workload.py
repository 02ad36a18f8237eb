"""Generated baskets, from very sparse to dense, which calibration mines to time the kernels."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from bspmine.algorithms.itemsets.count_distribution import mine
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.data.baskets.blocks import Baskets, whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.runtime import World

# Each has its own mix of rows, items, pairs, candidates and words, so that a fit can tell their rates apart.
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
_PROBE = Quest(30_000, 16, 5, seed=100), "0.4%"


def _repeated(quest: Quest, times: int) -> Baskets:
    baskets = quest_baskets(quest)
    return whole(baskets.blocks * times, baskets.names)


def probe(scale: int) -> Callable[[World], object]:
    return partial(mine, baskets=_repeated(_PROBE[0], scale), settings=Settings.parse(_PROBE[1]))


def _job(world: World, baskets: Baskets, settings: Settings, path: str) -> None:
    itemsets = mine(world, baskets, settings)
    if len(itemsets) < 500_000:
        with world.phase("write"):
            itemsets.to_csv(path)


@contextmanager
def mining(scale: int) -> Iterator[list[Callable[[World], object]]]:
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        path = os.path.join(folder, "itemsets.csv")
        data = [(_repeated(quest, scale), supports) for quest, supports in _JOBS]
        yield [
            partial(_job, baskets=baskets, settings=Settings.parse(support), path=path)
            for baskets, supports in data
            for support in supports
        ]
