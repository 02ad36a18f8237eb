"""Rule learning in DEAP, with a NumPy fitness. It returns the best fitness.

It evolves the same lists as bspmine, by the same fitness. It gets each column cut into 63 ranges as bytes, which is
faster than floats, and no deep copies. It matches rows by boolean masks, or as bspmine does, on packed bitmaps.
"""

import random
from collections.abc import Callable
from functools import reduce

import numpy as np
from deap import algorithms, base, creator, tools

from races.entry import Entry

POPULATION, RULES, CONDITIONS, BINS, PENALTY = 200, 10, 4, 63, 0.0005
creator.create("Gain", base.Fitness, weights=(1.0,))
creator.create("Rules", list, fitness=creator.Gain)


def accuracy_by(X: np.ndarray, y: np.ndarray, is_packed: bool) -> Callable[[list], float]:
    cuts = np.quantile(X[:: len(X) // 8192], np.arange(1, BINS) / BINS, axis=0).T
    codes = [np.searchsorted(own, column, "right").astype(np.uint8) for own, column in zip(cuts, X.T, strict=True)]
    everyone = np.ones(len(y), bool)
    if is_packed:
        below = [[np.packbits(own < code).view(np.uint64) for code in range(BINS + 1)] for own in codes]
        y, everyone = np.packbits(y).view(np.uint64), np.packbits(everyone).view(np.uint64)

    def met(attribute: int, low: int, high: int) -> np.ndarray:
        return below[attribute][high] ^ below[attribute][low] if is_packed else codes[attribute] - low < high - low

    def count(rows: np.ndarray) -> int:
        return int(np.bitwise_count(rows).sum(dtype=np.uint32)) if is_packed else np.count_nonzero(rows)

    def accuracy(rules: list) -> float:
        left, right = everyone, 0
        for rule in [*rules, ()]:
            taken = reduce(np.bitwise_and, (met(*condition) for condition in rule), left)
            rows, in_a, left = count(taken), count(taken & y), left ^ taken
            right += max(in_a, rows - in_a)
        return right / len(X)

    return accuracy


def new_condition() -> tuple[int, int, int]:
    return random.randrange(9), *sorted(random.sample(range(BINS + 1), 2))


def new_rule() -> tuple:
    return tuple(new_condition() for _ in range(random.randint(1, 3)))


def mate(one: list, other: list) -> tuple[list, list]:
    i, j = random.randint(0, len(one)), random.randint(0, len(other))
    one[i:], other[j:] = other[j : j + RULES - i], one[i : i + RULES - j]
    return one, other


def mutate(rules: list) -> tuple[list]:
    way, place = random.random(), random.randrange(len(rules) or 1)
    if way < 0.3 or not rules:
        rules.insert(place, new_rule())
        del rules[RULES:]
        return (rules,)
    (attribute, low, high), *rest = random.sample(rules[place], len(rules[place]))
    low, high = sorted(max(0, min(BINS, end + round(random.gauss(0, 3)))) for end in (low, high))
    changed = rest if way < 0.5 else [*rules[place][: CONDITIONS - 1], new_condition()] if way < 0.7 else None
    changed = [(attribute, low, high), *rest] if changed is None else changed
    rules[place : place + 1] = [tuple(changed)] * bool(changed)
    return (rules,)


def search(X: np.ndarray, y: np.ndarray, generations: int, is_packed: bool) -> float:
    random.seed(0)
    accuracy, toolbox = accuracy_by(X, y, is_packed), base.Toolbox()
    toolbox.register("clone", clone)
    toolbox.register("mate", mate)
    toolbox.register("mutate", mutate)
    toolbox.register("select", tools.selTournament, tournsize=8)
    toolbox.register("evaluate", lambda rules: (accuracy(rules) - PENALTY * sum(map(len, rules)),))
    start, best = [creator.Rules(new_rule() for _ in range(3)) for _ in range(POPULATION)], tools.HallOfFame(1)
    algorithms.eaSimple(start, toolbox, 0.9, 0.65, generations, halloffame=best, verbose=False)
    return best[0].fitness.values[0]


def clone(rules: list) -> list:
    twin = creator.Rules(rules)
    twin.fitness.wvalues = rules.fitness.wvalues
    return twin


def by_deap(entry: Entry, generations: int, is_packed: bool) -> float:
    X, y = entry.labelled()
    entry.finish(best := entry.timed(lambda: search(X, y > 0, generations, is_packed)))
    return best
