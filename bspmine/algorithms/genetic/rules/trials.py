"""The dry runs from which the cost of preparing a table for rule learning is inferred.

Choosing the codes, coding and exchanging the rows, and building the bitmaps depend on a table's shape, and not on its
values. So the trials are small generated tables that differ in their rows, attributes and bitmaps, and they cost the
same for any job. They stop after the first generation, since the strategies state the cost of their generations.
"""

import functools
from dataclasses import replace

import numpy as np

from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.genetic.rules.footprint import SAMPLE_ROWS
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.data.tables.memory import from_numbers
from costmodel.inference import RankRange


@functools.cache
def preparation_dry_runs(family: AnyFamily, strategy: str, most_ranks: int) -> list[RankRange]:
    """Return a strategy's dry runs for a prediction of up to `most_ranks`."""
    # The rows lie on both sides of `SAMPLE_ROWS`, where the work of choosing the codes stops growing. The attributes
    # do not divide evenly among the ranks, which shows the work that is split by attribute.
    first = _trial(n_rows=3 * SAMPLE_ROWS // 2, n_attributes=5, n_bins=7)
    fewer_rows = _trial(n_rows=SAMPLE_ROWS // 4, n_attributes=5, n_bins=7)
    other_columns = _trial(n_rows=SAMPLE_ROWS // 4, n_attributes=3, n_bins=15)
    run = functools.partial(DryRunner(family).run, strategy)
    alone = RankRange(1, [[run(first, 1)], [run(fewer_rows, 1)], [run(other_columns, 1)]])
    if most_ranks == 1:
        return [alone]
    return [alone, RankRange(2, [[run(first, 2), run(first, 4)], [run(fewer_rows, 2)], [run(other_columns, 2)]])]


def _trial(n_rows: int, n_attributes: int, n_bins: int) -> Trial:
    """Return a table whose two classes alternate, so that every rank's rows fill whole vectors."""
    values = np.random.default_rng(0).integers(n_bins, size=(n_rows, n_attributes + 1)).astype(np.float64, order="F")
    values[:, -1] = np.arange(n_rows) % 2
    table = replace(from_numbers(values), has_target=True)
    return Trial(table, RuleListSettings(population=4, generations=0))
