"""A recursive builder in exact arithmetic, which shares no code with the product."""

import math
from collections import Counter
from fractions import Fraction
from functools import partial
from itertools import combinations, permutations


def purity(rows, criterion):
    """Return a number that rises as the rows' impurity falls. A row is (values, target, weight)."""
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
    """Yield each way to split, in the order in which ties are settled, as a function that is true on the left."""
    values = {row[0][attribute] for row in rows}
    present = sorted(values - {None})
    if is_category:
        for size in range(1, len(values)):
            yield from (set(subset).__contains__ for subset in combinations(values, size))
        return
    thresholds = present[1:]
    for threshold in thresholds:
        yield partial(is_on_left, threshold, False)
    if None in values and present:
        yield partial(is_on_left, math.inf, False)
        for threshold in thresholds:
            yield partial(is_on_left, threshold, True)


def is_on_left(threshold, missing_left, value):
    return missing_left if value is None else value < threshold


def best_split(rows, are_categories, criterion, least):
    """Return (score, attribute, left rows, right rows), or None if no split leaves `least` rows on each side."""
    best = None
    for attribute, is_category in enumerate(are_categories):
        for goes_left in tests(rows, attribute, is_category):
            left = [row for row in rows if goes_left(row[0][attribute])]
            right = [row for row in rows if not goes_left(row[0][attribute])]
            if min(len(left), len(right)) >= least:
                score = purity(left, criterion) + purity(right, criterion)
                if best is None or score > best[0]:
                    best = score, attribute, left, right
    return best


def variance(labels):
    """Return the chance that two different rows have different labels."""
    return Fraction(sum(one != other for one, other in permutations(labels, 2)), len(labels) * (len(labels) - 1))


def directions(labels):
    """Return Satterthwaite's number of directions in which the labels vary."""
    shares = [Fraction(count, len(labels)) for count in Counter(labels).values()]
    covariance = [[one * ((i == j) - other) for j, other in enumerate(shares)] for i, one in enumerate(shares)]
    trace = sum(row[i] for i, row in enumerate(covariance))
    return trace**2 / sum(cell**2 for row in covariance for cell in row)


def pooling(categories, labels, penalty):
    """Return the categories outside the pool and the discount of the gain, or None if the gain would not count."""
    by_category = {category: [] for category in categories}
    for category, label in zip(categories, labels, strict=True):
        by_category[category].append(label)
    small = [variance(group) for group in by_category.values() if len(group) in (2, 3)]
    doubt = 1 + Fraction(sum(len(group) == 1 for group in by_category.values()), 4)
    variance_of_single = (sum(small) + doubt * variance(labels)) / (len(small) + doubt)

    def gini(group):
        return purity([(None, label, 1) for label in group], "gini")

    fitted_fraction = Fraction(1 / math.sqrt(directions(labels)))
    best = None
    most_penalised = 0
    for least_rows in (2**power for power in range(len(labels).bit_length())):
        kept = {category for category, group in by_category.items() if len(group) >= least_rows}
        pool = [label for category, label in zip(categories, labels, strict=True) if category not in kept]
        groups = [by_category[category] for category in kept]
        if pool:
            groups.append(pool)
        variances = sum(variance(group) if len(group) > 1 else variance_of_single for group in groups)
        noise = variances * Fraction(len(groups) - 1, len(groups))
        explained = sum(map(gini, groups)) - gini(labels) - (1 - fitted_fraction) * noise
        penalised = explained - Fraction(penalty) * fitted_fraction * noise
        if penalised > most_penalised:
            best = kept, penalised / explained
            most_penalised = penalised
    return best


def penalised_gain(rows, attribute, criterion, penalty):
    """Return the discounted gain of the best split of a many-valued attribute and its plain gain, or None."""
    labels = [target for _, target, _ in rows]
    is_lopsided = False
    if criterion == "squared_error":
        mean = sum(Fraction(target) * weight for _, target, weight in rows) / sum(weight for *_, weight in rows)
        labels = [target > mean for target in labels]
        is_lopsided = 20 * min(labels.count(True), labels.count(False)) < len(rows)
    categories = [values[attribute] for values, *_ in rows]
    pooled = pooling(categories, labels, penalty)
    if pooled is None and not is_lopsided:
        return None
    kept, discount = pooled or (set(categories), 0)
    grouped = [((values[attribute] if values[attribute] in kept else None,), *rest) for values, *rest in rows]
    best = best_split(grouped, [True], criterion, 1)
    if best is None:
        return None
    gain = best[0] - purity(rows, criterion)
    return discount * gain, gain


def grown(rows, are_categories, criterion, least, depth):
    """Return the tree nested as (attribute, left, right), with a leaf as the number of its rows."""
    is_open = depth > 0 and len({target for _, target, _ in rows}) > 1
    best = best_split(rows, are_categories, criterion, least) if is_open else None
    if best is None:
        return len(rows)
    _, attribute, *sides = best
    return attribute, *(grown(side, are_categories, criterion, least, depth - 1) for side in sides)


def nested(tree, node=0):
    """Return one of the product's trees in the form that `grown` gives."""
    if tree.attribute[node] < 0:
        return tree.sums[node, 0]
    return tree.attribute[node], nested(tree, tree.left[node]), nested(tree, tree.left[node] + 1)
