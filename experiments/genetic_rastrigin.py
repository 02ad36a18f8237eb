"""Rastrigin's function of 100 genes, with 500 individuals and 100 generations, against DEAP and PyGAD on one core.

    python experiments/genetic_rastrigin.py [SEEDS]

All call the same NumPy function on a whole generation. bspmine has its defaults, and the peers the operators that gave
them their best result in a small search. DEAP also runs with its deep copy replaced, and with its cheapest crossover.
"""

import copy
import os
import random
import statistics
import sys
from array import array
from functools import partial

import numpy as np
import pygad
from common import CORES, machine, timed
from deap import algorithms, base, creator, tools

import bspmine

GENES, POPULATION, GENERATIONS, BOUND, TOURNAMENT = 100, 500, 100, 5.12, 20
creator.create("Loss", base.Fitness, weights=(-1.0,))
creator.create("Reals", array, typecode="d", fitness=creator.Loss)


def rastrigin(genes: np.ndarray) -> np.ndarray:
    return (genes * genes - 10 * np.cos(2 * np.pi * genes)).sum(axis=1) + 10 * GENES


def ours(seed: int) -> float:
    size = {"population": POPULATION, "generations": GENERATIONS, "seed": seed}
    return bspmine.evolve(rastrigin, "real", GENES, (-BOUND, BOUND), vectorized=True, minimize=True, **size).fitness


def shallow(individual: array) -> array:
    twin = creator.Reals(individual)
    twin.fitness.wvalues = individual.fitness.wvalues
    return twin


def deap(seed: int, mate=None, clone=copy.deepcopy) -> float:
    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("clone", clone)
    toolbox.register("mate", mate or partial(tools.cxUniform, indpb=0.5))
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=1, indpb=1 / GENES)
    toolbox.register("select", tools.selTournament, tournsize=TOURNAMENT)
    toolbox.register("evaluate", rastrigin)
    toolbox.register("map", lambda function, many: function(np.array(many))[:, None].tolist())
    start = [creator.Reals(genes) for genes in np.random.default_rng(seed).uniform(-BOUND, BOUND, (POPULATION, GENES))]
    last, _ = algorithms.eaSimple(start, toolbox, 1.0, 1.0, GENERATIONS, verbose=False)
    return min(each.fitness.values[0] for each in last)


def gad(seed: int) -> float:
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
        random_seed=seed,
        suppress_warnings=True,
    )
    search.run()
    return -search.last_generation_fitness.max()


def main(seeds: int = 5) -> None:
    os.sched_setaffinity(0, CORES[:1])
    entrants = {
        "bspmine": ours,
        "DEAP": deap,
        "DEAP, shallow copies": partial(deap, clone=shallow),
        "DEAP, shallow copies and two-point crossover": partial(deap, clone=shallow, mate=tools.cxTwoPoint),
        "PyGAD": gad,
    }
    ours(0)
    runs = [{name: timed(partial(search, seed)) for name, search in entrants.items()} for seed in range(seeds)]
    print(f"{machine()}\n\n| | seconds | times bspmine's | best found |\n|---|--:|--:|--:|")
    medians = {name: [*map(statistics.median, zip(*(run[name] for run in runs), strict=True))] for name in entrants}
    for name, (seconds, best) in medians.items():
        print(f"| {name} | {seconds:.2f} | {seconds / medians['bspmine'][0]:.1f} | {best:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
