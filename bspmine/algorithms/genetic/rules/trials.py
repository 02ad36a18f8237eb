"""The dry runs from which the work of rule learning is inferred.

Each amount is in proportion to one of the sizes in `cost`, whatever a table's values are. So the trials are short
searches on small generated tables, which differ in all those sizes and cost the same for any job.
"""

import functools
from dataclasses import replace
from typing import cast

import numpy as np

from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.genetic.rules.counts import matching_ranks, steps_per_list
from bspmine.algorithms.genetic.rules.footprint import SAMPLE_ROWS
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.table import Table
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.inference import DryRun, RankRange

_BUDGET = MemoryBudget(2**20)
"""The longest lists are scored in batches within this."""


@functools.cache
def dry_runs(family: AnyFamily, strategy: str, most_ranks: int) -> list[RankRange]:
    """Return a strategy's dry runs for a prediction of up to `most_ranks`."""
    # So many mutations vary little by chance, and give all ranks about the same work.
    search = RuleListSettings(population=12, elite=4, generations=2, mutations=1000, max_rules=3, restarts=4)
    longer = replace(search, generations=3, restarts=2)
    larger = replace(search, population=16, max_rules=40, tournament=2)
    # The rows lie on both sides of `SAMPLE_ROWS`, where the work of choosing the codes stops growing.
    first = Trial(_table(3 * SAMPLE_ROWS // 2, n_attributes=4, n_bins=7, n_classes=4), search)
    others = [
        Trial(_table(SAMPLE_ROWS // 4, n_attributes=4, n_bins=7, n_classes=4), longer),
        Trial(_table(SAMPLE_ROWS // 4, n_attributes=6, n_bins=11, n_classes=2), larger),
    ]
    runner = DryRunner(family, _BUDGET)

    def run(trial: Trial, n_ranks: int) -> DryRun:
        """The work is fitted to the sum over the ranks, so A, C and F are their mean and not the busiest one's."""
        finished = runner.run(strategy, trial, n_ranks)
        mean_steps = steps_per_list(matching_ranks(finished.trace), cast(int, finished.counts["L"]))
        return replace(finished, counts={**finished.counts, **mean_steps})

    alone = RankRange(1, [[run(trial, 1)] for trial in (first, *others)])
    if most_ranks == 1:
        return [alone]
    return [alone, RankRange(2, [[run(first, 2), run(first, 4)], *([run(trial, 2)] for trial in others)])]


def _table(n_rows: int, n_attributes: int, n_bins: int, n_classes: int) -> Table:
    """Return a table whose classes take turns, so that every rank's rows fill whole vectors."""
    values = np.random.default_rng(0).integers(n_bins, size=(n_rows, n_attributes + 1)).astype(np.float64, order="F")
    values[:, -1] = np.arange(n_rows) % n_classes
    return replace(from_numbers(values), has_target=True)
