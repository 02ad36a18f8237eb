"""Turn what the ranks have found into the result that each of them returns.

A strategy ends either with a prefix tree of all frequent sets on every rank, or with each rank's own itemsets, which
are gathered here. *Condensed* sets are the closed or the maximal ones. If a strategy has not found those directly, they
are picked from all frequent sets here. So are the association rules.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.itemsets.kernels.records import expand_nodes, keep_up_to_size, sort_listed
from bspmine.algorithms.itemsets.kernels.subsets import condense, index_subsets
from bspmine.algorithms.itemsets.kernels.tables import ItemsetTable, sort_tables, tabulate
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets, NamedTables
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.rules.mining import find_rules
from bspmine.algorithms.itemsets.settings import ANY_SIZE, AprioriSettings
from bspmine.backend.arrays import Array, Int32s
from bspmine.data.baskets.blocks import Baskets
from bspmine.data.names import name_order
from bspmine.runtime import World
from costmodel.words import plural


class EarlyStop(NamedTuple):
    """Memory ran out. The itemsets of up to `max_size` items are whole, and `reason` says why there are no more."""

    max_size: int
    reason: str


class LocalItemsets(NamedTuple):
    """The itemsets that one rank found alone, as the records of `kernels.records`. `by_size` begins at size 1."""

    records: Int32s
    by_size: Sequence[float]
    early_stop: EarlyStop | None


class _UnorderedItemsets(NamedTuple):
    """All ranks' itemsets. `to_tables` puts them in order, given each item's index among the ordered names."""

    code_of_item: Int32s
    by_size: list[int]
    to_tables: Callable[[Int32s], list[ItemsetTable]]
    are_condensed: bool = False


def allgather_large(world: World, local: Array, label: str) -> Array:
    """Return `world.allgather` of an array. On one rank that is the array itself, and no copy."""
    local = np.ascontiguousarray(local)
    return world.allgather(local, label=label, out=local if world.size == 1 else None)


def result_of_tree(
    world: World, baskets: Baskets, settings: AprioriSettings, tree: PrefixTree, early_stop: EarlyStop | None
) -> Itemsets:
    """Return the result, where every rank has the tree of all frequent sets."""
    levels = tree.host_levels()
    by_size = [len(level.item) for level in levels]
    found = _UnorderedItemsets(tree.code_of_item, by_size, partial(tabulate, levels))
    return _make_result(world, baskets, settings, found, early_stop)


def gather_result(
    world: World,
    baskets: Baskets,
    settings: AprioriSettings,
    code_of_item: Int32s,
    local: LocalItemsets,
    are_condensed: bool = False,
) -> Itemsets:
    """Return the result from each rank's own itemsets, in two allgathers: of their numbers, and of the sets."""
    by_size, early_stop = _agree_on_sizes(world, local, MiningMemory.of(world.budget, settings))
    records = local.records
    if early_stop:
        records = records[: keep_up_to_size(records, are_condensed, len(by_size))]
    world.note("records", len(records))
    records = allgather_large(world, records, label="gather")

    if are_condensed:
        to_tables = partial(sort_tables, sort_listed(records, by_size))
    else:
        to_tables = partial(tabulate, expand_nodes(records, by_size, len(code_of_item)))
    found = _UnorderedItemsets(code_of_item, by_size, to_tables, are_condensed)
    return _make_result(world, baskets, settings, found, early_stop)


def _agree_on_sizes(world: World, local: LocalItemsets, memory: MiningMemory) -> tuple[list[int], EarlyStop | None]:
    """Return the number of itemsets of each size that all ranks have finished, and that fit in memory together."""
    # A rank sends a row (size, itemsets) for each size. Its row for size 0 has the last size that it finished.
    last_finished = local.early_stop.max_size if local.early_stop else ANY_SIZE
    local_rows = np.array(list(enumerate([last_finished, *local.by_size])), np.int64)
    sizes, numbers = world.allgather(local_rows, label="sizes").T

    last_finished = int(numbers[sizes == 0].min())
    totals = np.zeros(sizes.max() + 1, np.int64)
    np.add.at(totals, sizes[sizes > 0], numbers[sizes > 0])
    by_size = totals[1:].tolist()[:last_finished]
    has_any_rank_stopped = last_finished < ANY_SIZE

    max_size = memory.max_fitting_size(by_size)
    if max_size < len(by_size):
        reason = memory.too_many(max_size + 1, by_size[max_size], "itemsets", is_exact=not has_any_rank_stopped)
        return by_size[:max_size], EarlyStop(max_size, reason)
    if has_any_rank_stopped:
        stops = world.gather_objects(local.early_stop, label="why")
        earliest = min(filter(None, stops)) if stops else None
        return by_size, world.broadcast_object(earliest, label="earliest stop")
    return by_size, None


def _make_result(
    world: World, baskets: Baskets, settings: AprioriSettings, found: _UnorderedItemsets, early_stop: EarlyStop | None
) -> Itemsets:
    """Make the rules and condense the sets, if that is asked for. Otherwise the sets are ordered only on demand."""
    item_names = [baskets.names[code] for code in found.code_of_item.tolist()]
    world.note("found", *found.by_size)
    world.note("frequent items", len(item_names))
    make_itemsets = partial(Itemsets, baskets.rows, settings.threshold(baskets.rows), kind=settings.kind)

    max_size = early_stop.max_size if early_stop else (settings.max_size or ANY_SIZE)
    rule_settings = settings.rules
    if rule_settings and early_stop and (rule_settings.max_length or ANY_SIZE) > max_size:
        rule_settings = None  # Some rules would be missing.
    must_condense = settings.kind != "frequent" and not found.are_condensed
    if not rule_settings and not must_condense:
        why_partial = _partial_message(settings, early_stop.reason, max_size) if early_stop else None
        return make_itemsets(found.by_size, partial(_in_order, item_names, found), partial=why_partial)

    names, tables = _in_order(item_names, found)
    index = index_subsets(tables, len(names))
    rules = None
    why_partial = None
    if rule_settings:
        memory = MiningMemory.of(world.budget, settings)
        rules, why_no_rules = find_rules(world, names, tables[:max_size], index, baskets.rows, rule_settings, memory)
        if why_no_rules:
            why_partial = f"the result is partial, with the itemsets only: {why_no_rules}"
    if must_condense:
        if early_stop:
            max_size -= 1  # Whether a set is closed shows only at the next size.
        tables = condense(tables, index, settings.maximal)[:max_size]
    if early_stop:
        why_partial = _partial_message(settings, early_stop.reason, max_size)
    by_size = [len(table.counts) for table in tables]
    return make_itemsets(by_size, lambda: (names, tables), rules=rules, partial=why_partial)


def _in_order(item_names: list[Hashable], found: _UnorderedItemsets) -> NamedTables:
    """Return the names in their order, and the itemsets as ordered tables of indices into those."""
    items_by_name = sorted(range(len(item_names)), key=lambda item: name_order(item_names[item]))
    name_of_item = np.argsort(items_by_name).astype(np.int32)
    return [item_names[item] for item in items_by_name], found.to_tables(name_of_item)


def _partial_message(settings: AprioriSettings, reason: str, max_size: int) -> str:
    """Return the message for a result that has only the sets of up to `max_size` items."""
    remedies = ["raise --min-count" if settings.min_count else "raise --min-support"]
    sets = "no sets"
    if max_size > 0:
        remedies.append(f"give --max-size {max_size}")
        sets = f"the {settings.kind} sets of up to {plural(max_size, 'item')}"
    if settings.kind == "frequent" and not settings.rules:
        remedies.append("ask for --closed or --maximal sets")
    return f"{reason}, so the result is partial, with {sets}; {', '.join(remedies)}, or give more memory"
