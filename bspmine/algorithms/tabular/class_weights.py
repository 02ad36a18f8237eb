"""The option --class-weight, which multiplies each row's weight by a factor for its class."""

from collections.abc import Mapping, Sequence
from typing import Any

from bspmine.data.names import some_of
from bspmine.errors import InputError
from bspmine.options import option
from bspmine.options.kinds import Parsed
from bspmine.options.values import fraction

ClassWeight = str | dict[str, float] | None
"""This is "balanced", or the weights of some classes by their names."""


def _split_pair(pair: object) -> tuple[str, str]:
    """Return the label and the weight of LABEL=WEIGHT. The label may have an equals sign of its own."""
    label, _, weight = str(pair).rpartition("=")
    return label, weight


def _parse_class_weight(given: Any) -> ClassWeight:
    """Return "balanced", or each label's weight from a mapping or from pairs that are written LABEL=WEIGHT."""
    if not given:
        return None
    if given in ("balanced", ["balanced"]):
        return "balanced"
    pairs = given.items() if isinstance(given, Mapping) else map(_split_pair, given)
    weights = {str(label).strip(): fraction(weight) for label, weight in pairs}
    if "" in weights or None in weights.values():
        raise InputError("--class-weight is `balanced`, or weights such as yes=3,no=1, each 0 or from 1e-99 to 1e99")
    return {label: float(weight or 0) for label, weight in sorted(weights.items())}


def class_weight_option() -> ClassWeight:
    """Declare --class-weight."""
    kind = Parsed(_parse_class_weight, list[str])
    return option(None, kind, "`balanced`, or LABEL=WEIGHT with commas between.", "WEIGHTS")


def named_factors(weight_of: dict[str, float], classes: list[str]) -> list[float]:
    """Return each class's weight, which is 1 unless it is named."""
    unknown = weight_of.keys() - set(classes)
    if unknown:
        raise InputError(f"--class-weight names {min(unknown)!r}, but the classes are {some_of(classes)}")
    return [weight_of.get(name, 1.0) for name in classes]


def balanced_factors(class_rows: Sequence[int]) -> list[float]:
    """Return the weights that give every class with any training rows the same total."""
    mean_rows = sum(class_rows) / max(1, sum(map(bool, class_rows)))
    return [mean_rows / max(1, n_rows) for n_rows in class_rows]
