"""Rule learning as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any

from bspmine.algorithms.genetic.rules import GA
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.api.estimators import RESOURCES_HELP, Columns, TableClassifier, store_parameters
from costmodel.files import PathLike


class GeneticRuleClassifier(TableClassifier):
    __doc__ = f"""A short list of rules, found by a genetic algorithm. Its parameters are the options of `run ga`.

    `model_` prints the rules, exports them, and has the `history` of the search.
    {RESOURCES_HELP}"""

    _FAMILY = GA

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        max_conditions: int = RuleListSettings.max_conditions,
        penalty: float | None = None,
        bins: int = RuleListSettings.bins,
        population: int = RuleListSettings.population,
        generations: int = RuleListSettings.generations,
        target_fitness: float | None = None,
        patience: int | None = None,
        selection: str = RuleListSettings.selection,
        tournament: int | None = None,
        crossover: float = RuleListSettings.crossover,
        mutations: float = RuleListSettings.mutations,
        elite: int | None = None,
        restarts: int | None = None,
        islands: int | None = None,
        migrate_every: int | None = None,
        migrants: int | None = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())
