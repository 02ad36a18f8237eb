"""The cost of each strategy for a user's fitness, and the pilot that times it."""

import statistics
import time

from sympy import Symbol, ceiling

from bspmine.algorithms.costing import Cost, Outlook, Survey
from bspmine.algorithms.genetic import cost, counts
from bspmine.algorithms.genetic.cost import OWN_POPULATIONS, WORD, E, L, P, m, x
from bspmine.algorithms.genetic.generations import stretch
from bspmine.algorithms.genetic.kernels.selection import dice_for
from bspmine.algorithms.genetic.own.fitness import Task, call_fitness
from bspmine.algorithms.genetic.settings import Search
from costmodel.collectives import allgather
from costmodel.expressions import Expr, p
from costmodel.profile import KernelRate
from costmodel.program import Sequence, Superstep, Work
from costmodel.records import Pilot, StoredCounts

b = Symbol("b")
MEANINGS = counts.MEANINGS | {"b": "blocks of rows, or 1 with no data"}
TIMING_SECONDS, TIMING_ERROR = 0.3, 0.15


def task_counts(task: Task, search: Search, generations: int) -> StoredCounts:
    return counts.search_counts(search, len(task.genome.lows), generations) | {"b": len(task.blocks)}


def cost_of(strategy: str, task: Task) -> Cost:
    genes = {"genes": P * L, "crossed": (P - E) * L * x}
    if task.genome.kind == "permutation":
        children = Work("breed_orders", **genes, changed=(P - E) * m * L)
    else:
        children = Work("breed_reals" if task.genome.kind == "real" else "breed_integers", **genes, changes=(P - E) * m)
    breeding, held = cost.Breeding([Work("draw_genes", genes=P * L)], children), 4 * P * L + 2 * b * P

    def score(individuals: Expr, blocks: Expr = b) -> list[Work]:
        return [Work("call_fitness", individuals=individuals).times(blocks)]

    def by_rows(work: list[Work], count: Expr) -> Superstep:
        return Superstep("fitness", [*work, *score(count, ceiling(b / p))], allgather(ceiling(b / p) * count, WORD))

    if strategy == "rows":
        program = cost.together(breeding, by_rows)
    elif strategy == "population":
        program = cost.by_population(breeding, score)
    else:
        program, held = cost.apart(breeding, score, strategy == "islands"), held + OWN_POPULATIONS * P * L
    return Cost(Sequence(program, Superstep("finish")), Sequence(), WORD * held, MEANINGS, frozenset("b"))


def survey(task: Task, search: Search, rows: int) -> Survey:
    """Times the function on random individuals and one block. If a target or patience ends the search, when it does is
    not known, so the limit on the generations is taken."""
    began, species = time.perf_counter(), task.genome.species
    genomes = species.first(dice_for(0), min(search.population, max(2, 2**22 // species.width)))

    def seconds(count: int) -> float:
        """The median of at most 5 calls, on different individuals where there are enough."""
        times: list[float] = []
        while len(times) < 5 and sum(times) < TIMING_SECONDS:
            start = count * len(times) % (len(genomes) - count + 1)
            before = time.perf_counter()
            call_fitness(task, genomes[start : start + count], task.blocks[0])
            times.append(time.perf_counter() - before)
        return statistics.median(times)

    call_fitness(task, genomes[:1], task.blocks[0])  # it may compile or load something at first
    one = seconds(1)
    count = len(genomes) if task.is_vectorized else max(2, min(len(genomes), int(TIMING_SECONDS / one)))
    many = seconds(count)
    each = max(0.0, many - one) / (count - 1) if task.is_vectorized else many / count
    rate = KernelRate("call_fitness", "cpu", 1, 1, max(0.0, many - count * each), {"individuals": each})
    outlook, is_free = (
        Outlook(task_counts(task, search, search.generations), None),
        search.patience or search.target_fitness is not None,
    )
    timed = stretch(rows, 0, len(task.blocks)).stop
    pilot = Pilot(rows, rows, timed, time.perf_counter() - began)
    return Survey(lambda *_: outlook, counts.FREE_ENDING if is_free else TIMING_ERROR, pilot, 0, [], {}, {}, [rate])
