"""Frequent itemsets from Python."""

import logging
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.api.inputs import baskets_reader
from bspmine.lazy import resolve
from bspmine.planning.balance import balance
from bspmine.planning.jobs import Job
from bspmine.runtime import World
from bspmine.runtime.start import start


def frequent_itemsets(
    baskets: Any,
    min_support: float | str | Fraction | None = None,
    *,
    min_count: int | None = None,
    n_ranks: int | None = None,
    strategy: str = "auto",
    device: str = "auto",
    gpu_ranks: Iterable[int] | None = None,
    shares: str | Iterable[float] = "auto",
    **reading: Any,
) -> Itemsets:
    """Find every itemset that is in at least `min_support` (0.01 or "1%") or `min_count` of the baskets.

    `baskets` is a list of lists, a DataFrame, a 0/1 matrix, a path, or what `read_baskets` returned; `reading`
    is as for that function. Under mpirun all ranks call this and all get the result; elsewhere `n_ranks`
    starts so many threads. `device`, `gpu_ranks` and `shares` are as on the command line.

    >>> sets = frequent_itemsets([["milk", "bread"], ["milk"], ["tea", "bread", "milk"]], min_count=2)
    >>> list(sets)
    [(('milk',), 3), (('bread',), 2), (('bread', 'milk'), 2)]
    """
    options = {"min_support": min_support, "min_count": min_count, **reading}
    job = Job.of(APRIORI, baskets, options, strategy, device, gpu_ranks, shares)
    mine, read = resolve(job.strategies[0].program), baskets_reader(baskets, job.reading, n_ranks)

    def program(world: World) -> Itemsets:
        with world.phase("read"):
            balanced = balance(world, APRIORI, job.request, job.shares)
            if world.rank == 0:
                logging.getLogger("bspmine").info("%s", balanced)
            share = balanced.read(world, APRIORI, read)
        return mine(world, share, job.settings)

    return start(program, n_ranks)
