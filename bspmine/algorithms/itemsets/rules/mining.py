"""Make the association rules of all frequent itemsets, on all ranks.

Every rank has all itemsets, and splits every p-th into rules. An allreduce checks that the rules fit in memory, and an
allgather gives them to every rank.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from bspmine.algorithms.itemsets.kernels.subsets import SubsetIndex, first_numbers
from bspmine.algorithms.itemsets.kernels.tables import ItemsetTable
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.rules.arrays import LIFT_TOLERANCE, N_COLUMNS, NumberedItemsets, compare_lift
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.algorithms.itemsets.rules.settings import RuleSettings
from bspmine.algorithms.itemsets.rules.splitting import (
    NOT_IN_ANTECEDENT,
    NOT_IN_CONSEQUENT,
    REQUIRED,
    RuleCriteria,
    split_itemsets,
)
from bspmine.backend.arrays import Bytes
from bspmine.errors import warn
from bspmine.options.values import flag
from bspmine.runtime import World

_FLAGS_OF_FILTER = {
    "antecedent_has": REQUIRED | NOT_IN_CONSEQUENT,
    "antecedent_lacks": NOT_IN_ANTECEDENT,
    "consequent_has": REQUIRED | NOT_IN_ANTECEDENT,
    "consequent_lacks": NOT_IN_CONSEQUENT,
}
_MIN_LENGTH = 2
_ANY_LENGTH = 2**31


def find_rules(
    world: World,
    names: list[Hashable],
    tables: Sequence[ItemsetTable],
    index: SubsetIndex,
    n_baskets: int,
    settings: RuleSettings,
    memory: MiningMemory,
) -> tuple[Rules | None, str | None]:
    """Return the rules and None, or else None and a message that they do not fit in memory.

    `tables` has the frequent sets of each size from 1 on, as indices into `names`, and `index` finds their subsets.
    """
    criteria = _criteria(world, names, n_baskets, settings)
    parts = [np.empty((0, N_COLUMNS), np.int32)]
    n_local = 0
    for size, (table, first_number) in enumerate(zip(tables, first_numbers(tables), strict=False), 1):
        is_wanted = (settings.min_length or _MIN_LENGTH) <= size <= (settings.max_length or _ANY_LENGTH)
        if is_wanted and n_local <= memory.max_rules:
            local_rows = range(world.rank, len(table.counts), world.size)
            max_rules = memory.max_rules - n_local
            parts.append(split_itemsets(table.items, first_number, local_rows, index, criteria, max_rules))
            n_local += len(parts[-1])

    n_rules = world.allreduce(n_local, label="count rules").item()
    problem = memory.why_too_many_rules(n_rules)
    if problem:
        return None, problem

    local_rules = np.concatenate(parts)
    if settings.min_lift:
        local_rules = local_rules[compare_lift(local_rules, index.counts, n_baskets, settings.min_lift) >= 0]
    sets = NumberedItemsets.of_tables(names, tables, index.counts)
    rules = Rules(n_baskets, sets, world.allgather(local_rules, label="gather rules"))
    if settings.drop_redundant:
        world.note("rules before dropping", len(rules))
        with world.phase("startup"):  # Other jobs are spared the loading of this code.
            from bspmine.algorithms.itemsets.rules import redundancy  # noqa: F401
        rules = rules.drop_redundant()
    return rules, None


def _criteria(world: World, names: list[Hashable], n_baskets: int, settings: RuleSettings) -> RuleCriteria:
    """Return the settings in the form that compiled code tests."""
    # No ratio of two counts lies between the threshold and the nearest such ratio, whose products fit in 64 bits. If
    # that ratio is the lower of the two, a rule must exceed it.
    confidence = settings.min_confidence.limit_denominator(n_baskets)
    return RuleCriteria(
        item_flags=_item_flags(world, names, settings),
        n_required=len({*settings.antecedent_has, *settings.consequent_has}),
        numerator=confidence.numerator,
        denominator=confidence.denominator,
        margin=int(confidence < settings.min_confidence),
        lift_bound=float(settings.min_lift or 0) / n_baskets * (1 - LIFT_TOLERANCE),
        max_antecedent=min(settings.max_antecedent or _ANY_LENGTH, _ANY_LENGTH),
        max_consequent=min(settings.max_consequent or _ANY_LENGTH, _ANY_LENGTH),
    )


def _item_flags(world: World, names: list[Hashable], settings: RuleSettings) -> Bytes:
    """Return the flags that the filters give each item. Warn of any name in a filter that is not a frequent item."""
    filtered_names = {name for option in _FLAGS_OF_FILTER for name in getattr(settings, option)}
    item_of_name = {name: item for item, name in enumerate(names) if name in filtered_names}
    item_flags = np.zeros(len(names), np.uint8)
    for option, flags in _FLAGS_OF_FILTER.items():
        for name in getattr(settings, option):
            if name in item_of_name:
                item_flags[item_of_name[name]] |= flags
            elif world.rank == 0:
                effect = "no rule has it" if flags & REQUIRED else "there is none to leave out"
                warn(f"{flag(option)}: {name!r} is not a frequent item, so {effect}")
    return item_flags
