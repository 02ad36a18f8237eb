"""Short searches on a sample, which show how much work it takes to match a job's lists of rules.

That work depends on how long the lists grow, and on how much those that are matched together have in common. A dry run
of many generations on many ranks would cost more than most jobs. So the searches run on one rank, and keep *snapshots*
of their populations, which are then planned as any strategy would on any number of ranks.
"""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.genetic.blocks import even_bounds
from bspmine.algorithms.genetic.generations import RNG, breed, initial_state, population_rng, replace_parents
from bspmine.algorithms.genetic.kernels.pieces import cut_rules
from bspmine.algorithms.genetic.kernels.planning import plan_matching
from bspmine.algorithms.genetic.rules.training_data import MatchCounter, RuleTrainingData
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.genetic.stopping import generations_done, stop_reason
from bspmine.backend.arrays import Floats, FloatTable, Int64Table

_SNAPSHOTS_OF_A_SEARCH = 16
_LATE_SNAPSHOTS = 4
"""Lists stop growing early on, so the last few snapshots of a search stand for all generations that it did not make."""


class ListWork(NamedTuple):
    """The work of matching a batch of lists, for each list. Only the strategy `columns` has pieces."""

    ands: float
    ors: float
    bitmaps_read: float
    busiest_rank_pieces: float
    all_pieces: float


class Snapshots:
    """The children of some generations of searches on `data`, each weighted by the generations that it stands for.

    `n_bitmaps` has each attribute's. It is kept here, since counting those of a wide table takes longer than a plan.
    """

    def __init__(self, data: RuleTrainingData) -> None:
        self._data = data
        self.n_bitmaps = data.n_bitmaps
        self._lists: list[Int64Table] = []
        self._weights: list[Floats] = []
        self._planned: dict[tuple[int, int], FloatTable] = {}

    def add_search(self, settings: RuleListSettings, number: int, count: MatchCounter, job_generations: int) -> int:
        """Evolve the population of this number. Return the generations that the job would make if it went alike."""
        # The snapshots are closest together at the start, where the lists change fastest.
        wanted = np.rint(settings.generations * np.linspace(0, 1, _SNAPSHOTS_OF_A_SEARCH) ** 2)
        operators = self._data.operators
        state = initial_state(settings) | {RNG: population_rng(settings, number)}
        kept = {}
        while not stop_reason(settings, state):
            generation = generations_done(state)
            offspring = breed(settings, operators, state)
            state = replace_parents(state, offspring, self._data.score(offspring.children, count))
            if generation in wanted or stop_reason(settings, state):
                kept[generation] = offspring.children

        last = max(kept)
        n_generations = job_generations if stop_reason(settings, state) == "generations" else last
        numbers = np.array(list(kept))
        weights = np.diff((numbers[:-1] + numbers[1:]) / 2, prepend=-0.5, append=last + 0.5)
        late_weights = weights[-_LATE_SNAPSHOTS:]
        late_weights += (n_generations - last) / len(late_weights)
        self._lists += kept.values()
        self._weights.append(weights)
        return n_generations

    def mean_work(self, batch_size: int, n_owners: int) -> ListWork:
        """Return the mean work for a list over all generations. `n_owners` ranks cut the rules into pieces, or none."""
        work = self._work(batch_size, n_owners)
        return ListWork(*np.average(work, axis=0, weights=np.concatenate(self._weights)).tolist())

    def most_work(self, batch_size: int, n_owners: int) -> ListWork:
        """Return the most work for a list in any snapshot."""
        return ListWork(*self._work(batch_size, n_owners).max(axis=0).tolist())

    def _work(self, batch_size: int, n_owners: int) -> FloatTable:
        """Return a `ListWork` for each snapshot.

        A batch that is larger than a snapshot is taken to share no more. A larger population has more relatives, but it
        also stays diverse for longer.
        """
        n_lists = min(batch_size, len(self._lists[0]))
        if (n_lists, n_owners) not in self._planned:
            work = [self._plan(genomes[:n_lists], n_owners) for genomes in self._lists]
            self._planned[n_lists, n_owners] = np.array(work)
        return self._planned[n_lists, n_owners]

    def _plan(self, genomes: Int64Table, n_owners: int) -> Floats:
        n_bitmaps = self.n_bitmaps
        first_bitmaps = np.cumsum(n_bitmaps) - n_bitmaps
        n_own_pieces = 0
        n_pieces = 0
        if n_owners:
            owners = np.repeat(np.arange(n_owners), np.diff(even_bounds(len(n_bitmaps), n_owners)))
            pieces, genomes = cut_rules(genomes, self._data.space.max_conditions, owners)
            n_pieces = len(pieces)
            n_own_pieces = np.bincount(owners[pieces[:, 0]], minlength=1).max()
            first_bitmaps = np.arange(n_pieces)
        plan = plan_matching(genomes, self._data.n_rules, first_bitmaps)
        amounts = plan.n_and_passes, len(plan.ors), len(plan.bitmaps_read), n_own_pieces, n_pieces
        return np.divide(amounts, len(genomes))
