"""A recursive builder in exact arithmetic, which shares no code with the product."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations


def purity(rows, criterion):
    """More is better. A row is (values, target, weight)."""
    total = sum(weight for *_, weight in rows)
    if criterion == "squared_error":
        return sum(Fraction(target) * weight for _, target, weight in rows) ** 2 / total
    weights = Counter()
    for _, target, weight in rows:
        weights[target] += weight
    if criterion == "gini":
        return Fraction(sum(weight**2 for weight in weights.values()), total)
    return sum(weight * math.log(weight / total) for weight in weights.values())


def tests(rows, attribute, is_category):
    """Each way to split, in the order in which ties are settled, as a function that says whether a value goes left."""
    values = {row[0][attribute] for row in rows}
    present = sorted(values - {None})
    if is_category:
        for size in range(1, len(values)):
            yield from (set(subset).__contains__ for subset in combinations(values, size))
        return
    for missing_left in (False, True) if None in values else (False,):
        for high in [*present[1:], *[math.inf] * (None in values and not missing_left and bool(present))]:
            yield lambda value, high=high, left=missing_left: left if value is None else value < high


def best_split(rows, are_categories, criterion, least):
    """(score, attribute, left rows, right rows), or None."""
    best = None
    for attribute, is_category in enumerate(are_categories):
        for goes_left in tests(rows, attribute, is_category):
            left, right = ([row for row in rows if goes_left(row[0][attribute]) == side] for side in (True, False))
            if min(len(left), len(right)) >= least:
                score = purity(left, criterion) + purity(right, criterion)
                if best is None or score > best[0]:
                    best = score, attribute, left, right
    return best


def grown(rows, are_categories, criterion, least, depth):
    """Nested as (attribute, left, right), with a leaf as the number of its rows."""
    is_open = depth > 0 and len({target for _, target, _ in rows}) > 1
    if not (best := is_open and best_split(rows, are_categories, criterion, least)):
        return len(rows)
    return best[1], *(grown(side, are_categories, criterion, least, depth - 1) for side in best[2:])


def nested(tree, node=0):
    if tree.attribute[node] < 0:
        return tree.sums[node, 0]
    return tree.attribute[node], nested(tree, tree.left[node]), nested(tree, tree.left[node] + 1)
