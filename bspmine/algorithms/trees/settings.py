"""The settings of a tree or a forest."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bspmine.algorithms.tabular.settings import TableSettings, table_options
from bspmine.errors import InputError
from bspmine.parts.numbers import flag, fraction, one_of, whole_number

NO_LIMIT = 2**31 - 1
MOST_TREES = 100_000


@dataclass(frozen=True)
class Settings(TableSettings):
    """`trees` is set for a forest. `threads` are the job's."""

    criterion: str | None = None
    max_depth: int = NO_LIMIT
    min_samples_leaf: int = 1
    min_samples_split: int = 2
    min_weight_fraction_leaf: Fraction = Fraction(0)
    max_features: int | Fraction | str | None = None
    class_weight: str | dict[str, float] | None = None
    prune: str = "none"
    scheme: str = "basic"
    window: int = 4
    restarts: int = 8
    trees: int | None = None
    threads: int = 1

    @property
    def meant_task(self) -> str | None:
        """A criterion or class weights say what a target of numbers is meant as."""
        if self.task or not (self.criterion or self.class_weight):
            return self.task
        return "regress" if self.criterion == "squared_error" else "classify"

    def features(self, attributes: int, default: str | None) -> int:
        """How many a node draws."""
        wanted = self.max_features or default or attributes
        if isinstance(wanted, str):
            wanted = math.isqrt(attributes) if wanted == "sqrt" else attributes.bit_length() - 1
        return min(attributes, max(1, wanted if isinstance(wanted, int) else int(wanted * attributes)))


def _features(given: Any) -> int | Fraction | str | None:
    if given is None or given in ("sqrt", "log2"):
        return given
    if (isinstance(given, numbers.Integral) or str(given).isdecimal()) and int(given) > 0:
        return int(given)
    if not (share := fraction(given)) or share > 1:
        raise InputError(f"--max-features is a number, a share such as 50%, sqrt or log2, not {given}")
    return share


def _class_weight(given: Any) -> str | dict[str, float] | None:
    if not given or given in ("balanced", ["balanced"]):
        return "balanced" if given else None
    pairs = given.items() if isinstance(given, Mapping) else (str(pair).rpartition("=")[::2] for pair in given)
    weights = {str(label).strip(): fraction(weight) for label, weight in pairs}
    if "" in weights or None in weights.values():
        raise InputError("--class-weight is `balanced`, or weights of 0 or more such as yes=3,no=1")
    return {label: float(weight or 0) for label, weight in sorted(weights.items())}


def tree_settings(**given: Any) -> Settings:
    get, shared = given.get, table_options(given)
    if (lightest := fraction(get("min_weight_fraction_leaf") or 0)) is None or lightest > 0.5:
        raise InputError(f"--min-weight-fraction-leaf must be from 0 to 50%, not {get('min_weight_fraction_leaf')}")
    leasts = {"max_depth": 0, "min_samples_leaf": 1, "min_samples_split": 2, "window": 1, "restarts": 1, "trees": 1}
    checked: dict[str, Any] = {
        **{name: whole_number(flag(name), get(name), least) for name, least in leasts.items()},
        "criterion": one_of("--criterion", get("criterion"), "gini", "entropy", "squared_error"),
        "prune": one_of("--prune", get("prune"), "mdl", "none"),
        "scheme": one_of("--scheme", get("scheme"), "basic", "fwk", "mwk", "subtree"),
        "max_features": _features(get("max_features")),
        "class_weight": _class_weight(get("class_weight")),
        "min_weight_fraction_leaf": lightest,
    }
    if max(checked["trees"] or 0, checked["restarts"] or 0) > MOST_TREES:
        raise InputError(f"more than {MOST_TREES:,} trees are not grown; give fewer")
    kept: dict[str, Any] = {
        name: min(value, NO_LIMIT) if name in leasts else value for name, value in checked.items() if value is not None
    }
    return Settings(**shared, **kept)


def forest_settings(trees: int | None = None, **given: Any) -> Settings:
    return tree_settings(trees=100 if trees is None else trees, **given)
