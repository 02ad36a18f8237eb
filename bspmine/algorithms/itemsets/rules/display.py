"""How association rules are shown: the best by confidence and by lift, and a sample of all by support and lift."""

import numpy as np

from bspmine.algorithms.display.labels import listed
from bspmine.algorithms.display.parts import TERMINAL_ROWS, Listing, Part, Scatter
from bspmine.algorithms.itemsets.rules.arrays import (
    ANTECEDENT,
    CHUNK_RULES,
    CONSEQUENT,
    COUNT,
    NumberedItemsets,
    measures,
)
from bspmine.backend.arrays import Array, Floats, Int32Table

_LISTED = TERMINAL_ROWS
_SAMPLED = 400
_HEADER = "confidence", "lift", "support", "count", "rule"
_TOOLTIP_ITEMS = 4


def rule_parts(table: Int32Table, sets: NumberedItemsets, n_baskets: int) -> list[Part]:
    """Return the parts that show an ordered table of rules. Their size does not depend on the number of rules."""
    if not len(table):
        return []
    if len(table) <= _LISTED:
        return [_listing("the rules", table, sets, n_baskets), _scatter(table, len(table), sets, n_baskets)]

    most_confident = _first_with_lift(table, sets, n_baskets)
    title = "the most confident rules with a lift above 1"
    if not len(most_confident):
        most_confident = np.arange(_LISTED)
        title = "the most confident rules, of which none has a lift above 1"
    highest_lift = _highest_lift(table, sets, n_baskets)

    spaced = np.linspace(0, len(table) - 1, min(len(table), _SAMPLED)).round().astype(np.intp)
    drawn = np.unique(np.concatenate([most_confident, highest_lift, spaced]))
    return [
        _listing(title, table[most_confident], sets, n_baskets),
        _listing("the rules with the highest lift", table[highest_lift], sets, n_baskets, in_terminal=False),
        _scatter(table[drawn], len(table), sets, n_baskets),
    ]


def _lifts(rules: Int32Table, sets: NumberedItemsets, n_baskets: int) -> Floats:
    expected = sets.counts[rules[:, ANTECEDENT]].astype(np.int64) * sets.counts[rules[:, CONSEQUENT]]
    return rules[:, COUNT].astype(np.int64) * n_baskets / expected


def _first_with_lift(table: Int32Table, sets: NumberedItemsets, n_baskets: int) -> Array:
    """Return the numbers of the first rules whose lift is above 1. The others say nothing, however confident."""
    found = np.empty(0, np.intp)
    for start in range(0, len(table), CHUNK_RULES):
        has_lift = _lifts(table[start : start + CHUNK_RULES], sets, n_baskets) > 1
        found = np.append(found, start + np.flatnonzero(has_lift))
        if len(found) >= _LISTED:
            break
    return found[:_LISTED]


def _highest_lift(table: Int32Table, sets: NumberedItemsets, n_baskets: int) -> Array:
    """Return the numbers of the rules with the highest lift, from the highest. Ties keep the table's order."""
    best = np.empty(0, np.intp)
    lift_to_beat = 0.0
    for start in range(0, len(table), CHUNK_RULES):
        is_better = _lifts(table[start : start + CHUNK_RULES], sets, n_baskets) > lift_to_beat
        if is_better.any():
            candidates = np.append(best, start + np.flatnonzero(is_better))
            lifts = _lifts(table[candidates], sets, n_baskets)
            order = np.argsort(-lifts, kind="stable")[:_LISTED]
            best = candidates[order]
            lift_to_beat = lifts[order[-1]]
    return best


def _texts(rules: Int32Table, sets: NumberedItemsets, **limits: int) -> list[str]:
    sides = zip(sets.as_objects(rules[:, ANTECEDENT]), sets.as_objects(rules[:, CONSEQUENT]), strict=True)
    return [f"{listed(antecedent, **limits)} → {listed(consequent, **limits)}" for antecedent, consequent in sides]


def _listing(
    title: str, rules: Int32Table, sets: NumberedItemsets, n_baskets: int, in_terminal: bool = True
) -> Listing:
    measured = measures(rules, sets.counts, n_baskets)
    columns = [
        [f"{confidence:.1%}" for confidence in measured["confidence"]],
        [f"{lift:,.2f}" for lift in measured["lift"]],
        [f"{support:.2%}" for support in measured["support"]],
        [f"{count:,}" for count in rules[:, COUNT]],
        _texts(rules, sets),
    ]
    rows = list(zip(*columns, strict=True))
    return Listing(title, _HEADER, rows, text_columns=(4,), in_terminal=in_terminal, is_wide=True)


def _scatter(rules: Int32Table, n_rules: int, sets: NumberedItemsets, n_baskets: int) -> Scatter:
    measured = measures(rules, sets.counts, n_baskets)
    confidences = measured["confidence"]
    least = confidences.min()
    most = confidences.max()
    shades = (confidences - least) / (most - least) if least < most else np.ones(len(rules))
    note = "Point at a dot for its rule."
    if len(rules) < n_rules:
        note = f"These are {len(rules):,} of the {n_rules:,} rules: those above, and an even sample. {note}"
    return Scatter(
        "rules by support and lift",
        points=(100 * measured["support"], measured["lift"]),
        shades=shades,
        tooltips=_texts(rules, sets, most_names=_TOOLTIP_ITEMS),
        x_label="support, %",
        y_label="lift",
        shade_label=f"confidence: from {least:.0%}, white, to {most:.0%}, blue" if least < most else "",
        note=note,
    )
