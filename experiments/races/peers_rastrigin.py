"""Rastrigin's function of 100 genes, with 500 individuals and 100 generations. Each returns the least that it found.

All call the same NumPy function on a whole generation. bspmine has its defaults, and the peers the operators that gave
them their best result in a small search. It has no command for a user's own fitness, so it too is a script.
"""

import random
from array import array

import numpy as np

from races.entry import Entry

GENES, POPULATION, GENERATIONS, BOUND, TOURNAMENT = 100, 500, 100, 5.12, 20


def rastrigin(genes: np.ndarray) -> np.ndarray:
    return (genes * genes - 10 * np.cos(2 * np.pi * genes)).sum(axis=1) + 10 * GENES


def by_bspmine(entry: Entry) -> float:
    import bspmine

    def search(generations: int) -> float:
        options = {"population": POPULATION, "generations": generations, "vectorized": True, "minimize": True}
        return bspmine.evolve(rastrigin, "real", GENES, (-BOUND, BOUND), **options).fitness

    search(1)
    entry.finish(least := entry.timed(lambda: search(GENERATIONS)))
    return least


def by_deap(entry: Entry) -> float:
    """With a shallow copy in place of its deep one."""
    from deap import algorithms, base, creator, tools

    def clone(individual: array) -> array:
        twin = creator.Reals(individual)
        twin.fitness.wvalues = individual.fitness.wvalues
        return twin

    random.seed(0)
    creator.create("Loss", base.Fitness, weights=(-1.0,))
    creator.create("Reals", array, typecode="d", fitness=creator.Loss)
    toolbox = base.Toolbox()
    toolbox.register("clone", clone)
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=1, indpb=1 / GENES)
    toolbox.register("select", tools.selTournament, tournsize=TOURNAMENT)
    toolbox.register("evaluate", rastrigin)
    toolbox.register("map", lambda function, many: function(np.array(many))[:, None].tolist())
    start = [creator.Reals(genes) for genes in np.random.default_rng(0).uniform(-BOUND, BOUND, (POPULATION, GENES))]
    last, _ = entry.timed(lambda: algorithms.eaSimple(start, toolbox, 1.0, 1.0, GENERATIONS, verbose=False))
    entry.finish()
    return min(each.fitness.values[0] for each in last)


def by_pygad(entry: Entry) -> float:
    import pygad

    search = pygad.GA(
        num_generations=GENERATIONS,
        sol_per_pop=POPULATION,
        num_parents_mating=POPULATION,
        num_genes=GENES,
        fitness_func=lambda _, genes, __: -rastrigin(genes),
        fitness_batch_size=POPULATION,
        init_range_low=-BOUND,
        init_range_high=BOUND,
        parent_selection_type="tournament",
        K_tournament=TOURNAMENT,
        keep_elitism=2,
        crossover_type="uniform",
        mutation_num_genes=1,
        random_mutation_min_val=-1,
        random_mutation_max_val=1,
        random_seed=0,
        suppress_warnings=True,
    )
    entry.timed(search.run)
    entry.finish()
    return -search.last_generation_fitness.max()
