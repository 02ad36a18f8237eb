"""The options of making association rules, and of applying them.

A rule X → Y has two *sides*: its antecedent X on the left, and its consequent Y on the right.
"""

import json
import math
from collections.abc import Hashable
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

from bspmine.errors import InputError
from bspmine.options import Options, option
from bspmine.options.kinds import Amount, Choice, Names, Proportion, Switch, WholeNumber
from bspmine.options.values import flag, percent

Items = tuple[Hashable, ...]
ITEM_FILTERS = ("antecedent_has", "antecedent_lacks", "consequent_has", "consequent_lacks")
"""The options that name items."""

DEFAULT_CONFIDENCE = Fraction(4, 5)
"""This threshold applies only where neither a confidence nor a lift is given."""

_CONTRADICTIONS = (
    ("antecedent_has", "antecedent_lacks"),
    ("consequent_has", "consequent_lacks"),
    ("antecedent_has", "consequent_has"),
)
"""No rule passes both filters of such a pair if they name the same item."""


@dataclass(frozen=True)
class RuleSettings(Options):
    """The thresholds and filters of association rules. A rule's length is its items on both sides."""

    min_confidence: Fraction = option(
        Fraction(0),
        Proportion(),
        "Also write the rules that hold this often: 0.8 or 80%.",
        shown_default=f"{percent(DEFAULT_CONFIDENCE)} if rules are filtered with no --min-lift",
    )
    min_lift: Fraction | None = option(
        None, Amount(is_exact=True), "Also write the rules with at least this lift.", "LIFT"
    )
    min_length: int | None = option(None, WholeNumber(2), "Only rules of at least so many items in all.")
    max_length: int | None = option(None, WholeNumber(2), "Only rules of at most so many items in all.")
    max_antecedent: int | None = option(None, WholeNumber(), "Only rules with at most so many items on the left.")
    max_consequent: int | None = option(None, WholeNumber(), "Only rules with at most so many items on the right.")
    antecedent_has: Items = option((), Names(), "Only rules with all of these on the left.", "ITEMS")
    antecedent_lacks: Items = option((), Names(), "Only rules with none of these on the left.", "ITEMS")
    consequent_has: Items = option((), Names(), "Only rules with all of these on the right.", "ITEMS")
    consequent_lacks: Items = option((), Names(), "Only rules with none of these on the right.", "ITEMS")
    drop_redundant: bool = option(False, Switch(), "Drop the rules that are no more confident than a shorter one.")

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("min_length", 0) > values.get("max_length", math.inf):
            raise InputError("--min-length is above --max-length; swap them")
        for one, other in _CONTRADICTIONS:
            other_items = set(values.get(other, ()))
            both = [item for item in values.get(one, ()) if item in other_items]
            if both:
                raise InputError(f"no rule can have {both[0]!r} as both {flag(one)} and {flag(other)} ask; drop one")
        if "min_lift" not in values:
            return {"min_confidence": DEFAULT_CONFIDENCE, **values}
        return values

    def describe(self) -> dict[str, str]:
        """Return the options that are set, as run.json stores them."""
        described = {}
        for entry in fields(self):
            value = getattr(self, entry.name)
            if value and entry.name in ITEM_FILTERS:
                described[entry.name] = json.dumps(sorted(map(str, value)), ensure_ascii=False)
            elif value is True:
                described[entry.name] = str(value)
            elif value:
                described[entry.name] = f"{float(value):.15g}"
        described["min_confidence"] = percent(self.min_confidence)
        return described


@dataclass(frozen=True)
class SuggestionOptions(Options):
    """Which rules make suggestions for new baskets, in what order, and how many items a basket gets."""

    top: int = option(3, WholeNumber(), "Rules: the most items to suggest for a basket.")
    by: str = option("confidence", Choice("confidence", "support", "lift"), "Rules: take the highest by this first.")
    lift_above: Fraction = option(
        Fraction(1), Amount(is_exact=True), "Rules: take only those with a greater lift.", "LIFT", shown_default="1"
    )
