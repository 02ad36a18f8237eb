"""Keep all the digits of a target's classes, and give the classes of new data the codes that a model has for them.

A target of numbers is first read as float64, which may merge long labels such as account numbers. It is then read again
as text, and the *names* in it, which are the spellings of its numbers, are matched to classes here.
"""

import re
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.names import as_text
from bspmine.data.tables.categories import KnownCategories, exact_number, label_of
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.decimals import GAP, OTHER_SIGN, gapped_number, grouped_number
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.table import CHUNK_ROWS
from bspmine.errors import InputError
from bspmine.runtime.world import World

FEW_CLASSES = 32
"""A target of numbers is taken for classes if it has only so many, all whole."""
INEXACT_FROM = 2.0**53
"""From here on, float64 does not hold every whole number."""
_FEW_NEW_LABELS = 2**10
"""A schema does not say whether its numbers are classes. In new data, up to so many are read as if they were."""
_PADDED = re.compile(r"0\d")


def need_all_digits(world: World, collector: Collector) -> bool:
    """Tell whether a target that was read as floats holds classes, some of which a float may have merged.

    All ranks call this together.
    """
    plan = collector.plan
    if plan.task == "regress":
        return False

    has_large = False
    has_fractions = False
    for numbers in _target_chunks(collector):
        has_large = has_large or bool((np.abs(numbers) >= INEXACT_FROM).any())
        has_fractions = has_fractions or bool((np.floor(numbers) < numbers).any())
    has_large, has_fractions = world.allreduce(np.array([has_large, has_fractions], np.uint8), "max", label="labels")
    if plan.task == "classify":
        return bool(has_large or has_fractions)
    if not has_large or (has_fractions and not plan.like):
        return False

    max_classes = _FEW_NEW_LABELS if plan.like else FEW_CLASSES
    distinct = np.empty(0)
    for numbers in _target_chunks(collector):
        distinct = np.union1d(distinct, numbers[~np.isnan(numbers)])[: max_classes + 1]
    return len(np.unique(world.allgather(distinct, label="large labels"))) <= max_classes


def _target_chunks(collector: Collector) -> Iterator[Array]:
    (values,) = collector.blocks.finish([len(collector.columns) - 1], first_row=0)
    for first in range(0, collector.rows, CHUNK_ROWS):
        yield values.between(first, min(first + CHUNK_ROWS, collector.rows))


def numeric_classes(
    where: str, column: str, names: list[str], plan: ColumnPlan, has_codes: bool
) -> tuple[list[str] | None, dict[str, float]]:
    """Return the classes of a target of numbers that was read as text, and the value that stands for each name.

    All spellings of a number are one class, except that one with leading zeros stays as it is if the target
    `has_codes`. If floats hold all classes, there are none to list, and the values are those floats. Otherwise the
    values are positions among the classes, which are in numeric order.
    """
    numbers = {name: _with_point(name, plan.target_decimal) for name in names}
    labels = {name: label_of(number) for name, number in numbers.items() if exact_number(number) is not None}
    if has_codes:
        labels |= {name: numbers[name] for name in labels if _PADDED.match(name)}
    classes = sorted(set(labels.values()), key=lambda label: (Decimal(label), label))
    fit_in_floats = all(as_text(float(label)) == label for label in classes)
    if fit_in_floats:
        return None, {name: float(label) for name, label in labels.items()}
    if plan.task == "auto" and len(classes) > FEW_CLASSES and not has_codes:
        raise InputError(
            f"{where}: column {column!r} has {len(classes):,} values that differ only past their 15th digit; "
            "give --task classify if they are classes, or else --task regress"
        )
    code_of = {label: code for code, label in enumerate(classes)}
    return classes, {name: code_of[label] for name, label in labels.items()}


def _with_point(number: str, decimal: str | None) -> str:
    """Return a number that has this `decimal` sign with a point in its place, and with no signs that group digits."""
    if decimal is None:
        return number
    if re.fullmatch(gapped_number(decimal), number):
        number = re.sub(GAP, "", number)
    elif re.fullmatch(grouped_number(decimal), number):
        number = number.replace(OTHER_SIGN[decimal], "")
    return number.replace(",", ".")


def classes_after_known(names: list[str], known: list[str]) -> tuple[list[str], dict[str, int]]:
    """Return the classes of the target of new data, and the code of each name.

    The `known` classes of the model keep their codes, also in another spelling, and new classes follow them.
    """
    matcher = KnownCategories(known)
    classes = list(known)
    code_of = {}
    for name in names:
        code = matcher.code_of(name)
        if code is None:
            code = len(classes)
            classes.append(name)
        code_of[name] = code
    return classes, code_of
