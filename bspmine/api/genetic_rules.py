"""Rule learning as a scikit-learn estimator."""

from typing import Any

from bspmine.algorithms.genetic import GA
from bspmine.api.estimators import Classifying, Columns, TableEstimator, keep


class GeneticRuleClassifier(Classifying, TableEstimator):
    """A short list of rules, found by a genetic algorithm. The options are those of `bspmine run ga`.

    X is an array or a DataFrame, whose text and categorical columns are categories; NaN and None are missing.
    `categorical` names columns of numbers that are categories. Under mpirun all ranks call `fit` with the same data;
    elsewhere `n_ranks` starts so many threads. `model_` prints the rules, exports them, and has the `history`.
    """

    _FAMILY = GA

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        max_conditions: int = 4,
        penalty: float | None = None,
        bins: int = 63,
        population: int = 200,
        generations: int = 500,
        target_fitness: float | None = None,
        patience: int | None = None,
        selection: str = "tournament",
        tournament: int | None = None,
        crossover: float = 0.9,
        mutations: float = 1.0,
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
    ) -> None:
        keep(self, locals())
