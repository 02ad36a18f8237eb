"""`evolve`, a genetic search by a user's own fitness function, and the prediction of such a call."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bspmine.algorithms.display.page import Display
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.genetic.custom_fitness import CUSTOM_FITNESS
from bspmine.algorithms.genetic.custom_fitness.data_blocks import count_rows, cut_into_blocks
from bspmine.algorithms.genetic.custom_fitness.genome import GenomeSpace
from bspmine.algorithms.genetic.custom_fitness.problem import FitnessProblem
from bspmine.algorithms.genetic.settings import EvolutionSettings, FitnessSettings
from bspmine.algorithms.history import History
from bspmine.api.cores import rank_count
from bspmine.backend.arrays import Array
from bspmine.errors import InputError
from bspmine.execution.calls import call, in_keywords
from bspmine.execution.jobs import Job
from bspmine.runtime import launcher
from bspmine.runtime.devices import DeviceRequest
from bspmine.runtime.start import start
from costmodel.records import DataDescription
from costmodel.words import plural

if TYPE_CHECKING:
    from bspmine.prediction.requests import PredictRequest
    from costmodel.results import Prediction
    from costmodel.search import SearchSpace


@dataclass(repr=False, eq=False)
class Evolution:
    """The result of `evolve`.

    Attributes
    ----------
    best, fitness
        The genes of the best individual, and the value that the fitness function gave them.
    history
        The "best" and the "mean" value of each generation.
    stopped_by
        The option that ended the search: "generations", "target_fitness" or "patience".
    """

    best: Array
    fitness: float
    history: History
    stopped_by: str

    @property
    def generations(self) -> int:
        """The number of generations after the first, which is random."""
        return len(self.history) - 1

    def __repr__(self) -> str:
        return f"fitness {self.fitness:.6g} after {plural(self.generations, 'generation')}: {self.best}"

    def _repr_html_(self) -> str:
        return Display(" ".join(repr(self).split()), [self.history.curves()]).to_html()


def evolve(
    fitness: Callable[..., Any],
    genome: str,
    genes: int | None = None,
    bounds: Any = None,
    *,
    vectorized: bool = False,
    minimize: bool = False,
    data: Any = None,
    seed: int = 0,
    n_ranks: int | None = None,
    strategy: str = "auto",
    device: str = "auto",
    **options: Any,
) -> Evolution:
    """Search for the genome of the highest fitness, with a genetic algorithm.

    Parameters
    ----------
    fitness
        A function that takes one individual's genes as an array, and returns a number.
    genome, genes
        "bit", "integer", "real" or "permutation", and the number of genes.
    bounds
        For integers and reals: (low, high), both included, or such a pair for each gene.
    vectorized
        Whether `fitness` takes a row for each of many individuals, and returns a number for each.
    minimize
        Whether to search for the lowest value.
    data
        An array, a DataFrame or a list, or a tuple of those. `fitness(genes, *block)` is then called on blocks of the
        rows, and its results are summed.
    seed
        The seed of all random choices of the search.
    n_ranks
        Outside mpirun, the number of processes that call `fitness`, or -1 for one on each core. Under mpirun, all
        ranks make the same call.
    strategy
        "population", "rows", "restarts", "islands" or "auto".
    device
        "auto" or "cpu". The fitness runs wherever its own code puts it.
    **options
        The options of the search, as for `bspmine run ga`: `population`, `generations`, `target_fitness`, `patience`,
        `selection`, `tournament`, `crossover`, `mutations`, `elite`, `restarts`, `islands`, `migrate_every` and
        `migrants`.

    Returns
    -------
    Evolution
        The best genes, their fitness, and the history of the search.

    Examples
    --------
    >>> evolve(sum, "bit", 12, generations=20)
    fitness 12 after 20 generations: [1 1 1 1 1 1 1 1 1 1 1 1]
    """
    with in_keywords(CUSTOM_FITNESS):
        job = _make_job(fitness, genome, genes, bounds, vectorized, minimize, data, seed, strategy, device, **options)
        problem: FitnessProblem = job.data
        n_ranks = rank_count(n_ranks)
        launcher.check_request(n_ranks, None, "auto")
        if not launcher.uses_mpi(n_ranks, "auto"):
            # Ranks would be threads, which take turns in Python code. So one rank hands its calls to processes.
            problem = replace(problem, n_workers=int(n_ranks or 1))
            n_ranks = 1
        outcome = call(job, lambda world, layout: problem, n_ranks).result

    history = outcome.history(problem.sign)
    return Evolution(problem.space.genes_of(outcome.genome), float(history["best"][-1]), history, outcome.stopped_by)


def predict_evolution(family: AnyFamily, data: Any, request: "PredictRequest", /, **options: Any) -> "Prediction":
    """Predict a call of `evolve`, for `bspmine.predict`. `data` is the fitness function, unless that is an option."""
    from bspmine.algorithms.genetic.custom_fitness.pilot import with_worker_times
    from bspmine.prediction.estimation import JobToPredict, make_prediction

    if family.name != CUSTOM_FITNESS.name:
        raise InputError(f"{family.name} takes no fitness function; predict {CUSTOM_FITNESS.name!r} for `evolve`")
    first_keyword = "fitness" if callable(data) else "data"
    job = _make_job(**{first_keyword: data, **options})

    def predictor(space: "SearchSpace", deadline: float | None) -> "Prediction":
        pilot = start(lambda world: job.family.pilot(world, job.data, job.settings, job.strategies, world.budget), 1)
        costs = {strategy.name: strategy.load().cost(job.settings, None) for strategy in job.strategies}
        space = replace(space, machine=with_worker_times(space.machine))
        to_predict = JobToPredict(
            job.family.name, job.describe(), _describe(job.data), space, job.resources.devices, deadline=deadline
        )
        return replace(make_prediction(to_predict, costs, pilot), pilot=None)

    return request.answer(predictor)


def _make_job(
    fitness: Callable[..., Any],
    genome: str = "",
    genes: int | None = None,
    bounds: Any = None,
    vectorized: bool = False,
    minimize: bool = False,
    data: Any = None,
    seed: int = 0,
    strategy: str = "auto",
    device: str = "auto",
    **options: Any,
) -> Job:
    """Check the arguments of `evolve`, and return a job whose data is a `FitnessProblem`."""
    unknown = options.keys() - {declared.name for declared in EvolutionSettings.options()}
    if unknown:
        raise TypeError(f"a search by a fitness function has no option {min(unknown)!r}")
    if not callable(fitness):
        raise InputError(f"the fitness must be a function, not {fitness!r:.60}")
    if not isinstance(seed, numbers.Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}")
    if DeviceRequest.parse(device).device == "gpu":
        raise InputError("a fitness function runs wherever its own code puts it; leave out device")

    space = GenomeSpace.parse(genome, genes, bounds)
    sign = -1 if minimize else 1
    n_rows = 1 if data is None else count_rows(data)
    problem = FitnessProblem(fitness, space, vectorized, sign, cut_into_blocks(data), n_rows)
    job = Job.of(CUSTOM_FITNESS, problem, genome=genome, seed=seed, strategy=strategy, device="cpu", **options)

    settings = job.settings
    assert isinstance(settings, FitnessSettings)
    if settings.target_fitness is not None:
        job = replace(job, settings=replace(settings, target_fitness=sign * settings.target_fitness))
    if data is None and job.strategy_names == ["rows"]:
        raise InputError("strategy 'rows' needs data to split; choose population")
    if data is None and strategy == "auto":
        return job.with_strategy("population")
    return job


def _describe(problem: FitnessProblem) -> DataDescription:
    """Return what a prediction stores about the problem."""
    words = f"{problem.space}, {problem.n_rows:,} rows" if problem.n_rows > 1 else str(problem.space)
    return DataDescription(getattr(problem.function, "__name__", "the fitness"), 0, words)
