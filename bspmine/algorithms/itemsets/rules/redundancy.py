"""Find the association rules that are no better than a shorter one.

X → Y is *redundant* if another of the rules has the consequent Y, a proper subset of X as its antecedent, and at least
its confidence. The further items of X then tell nothing more about Y.

Each item has one random key for each side, and a rule's key is the sum of its items' keys. So taking an item out of the
antecedent is a subtraction, and a hash table gives the shorter rule. A rule that is found is compared item by item, so
equal keys do no harm.
"""

import numpy as np
from numba import int64, uint64

from bspmine.algorithms.itemsets.kernels.subsets import draw_item_keys
from bspmine.algorithms.itemsets.rules.arrays import ANTECEDENT, CONSEQUENT, COUNT, NumberedItemsets
from bspmine.backend.arrays import Flags, Int32s, Int32Table, Int64s, Words
from bspmine.backend.jit import compiled, inlined

_EMPTY = -1


def are_redundant(table: Int32Table, sets: NumberedItemsets) -> Flags:
    """Return whether each rule of a table is redundant among the others."""
    antecedent_keys = draw_item_keys(len(sets.names), ANTECEDENT)
    consequent_keys = draw_item_keys(len(sets.names), CONSEQUENT)
    rule_keys = np.empty(len(table), np.uint64)
    slots = np.full(2 << len(table).bit_length(), _EMPTY, np.int32)
    _index_rules(table, sets.offsets, sets.items, antecedent_keys, consequent_keys, rule_keys, slots)

    is_redundant = np.zeros(len(table), bool)
    _mark_redundant(table, sets.offsets, sets.items, sets.counts, antecedent_keys, rule_keys, slots, is_redundant)
    return is_redundant


@inlined
def _key_of(offsets: Int64s, items: Int32s, itemset: int, item_keys: Words) -> int:
    key = uint64(0)
    for cell in range(offsets[itemset], offsets[itemset + 1]):
        key += item_keys[items[cell]]
    return key


@compiled
def _index_rules(
    table: Int32Table,
    offsets: Int64s,
    items: Int32s,
    antecedent_keys: Words,
    consequent_keys: Words,
    rule_keys: Words,
    slots: Int32s,
) -> None:
    """Give each rule its key, and enter its number in the `slots` with linear probing."""
    mask = uint64(len(slots) - 1)
    for rule in range(len(table)):
        key = _key_of(offsets, items, table[rule, ANTECEDENT], antecedent_keys)
        key += _key_of(offsets, items, table[rule, CONSEQUENT], consequent_keys)
        rule_keys[rule] = key
        slot = key & mask
        while slots[slot] != _EMPTY:
            slot = (slot + uint64(1)) & mask
        slots[slot] = rule


@compiled
def _is_subset(offsets: Int64s, items: Int32s, some: int, others: int) -> bool:
    """Tell whether the itemset with the number `some` lies within the one with the number `others`."""
    n_shared = 0
    for cell in range(offsets[some], offsets[some + 1]):
        for other_cell in range(offsets[others], offsets[others + 1]):
            n_shared += items[cell] == items[other_cell]
    return n_shared == offsets[some + 1] - offsets[some]


@compiled
def _is_beaten_by(table: Int32Table, offsets: Int64s, items: Int32s, counts: Int32s, rule: int, other: int) -> bool:
    """Tell whether the `other` rule makes this one redundant."""
    antecedent = table[rule, ANTECEDENT]
    other_antecedent = table[other, ANTECEDENT]
    if int64(table[other, COUNT]) * counts[antecedent] < int64(table[rule, COUNT]) * counts[other_antecedent]:
        return False
    consequent = table[rule, CONSEQUENT]
    other_consequent = table[other, CONSEQUENT]
    return (
        other != rule
        and _is_subset(offsets, items, other_antecedent, antecedent)
        and _is_subset(offsets, items, other_consequent, consequent)
        and _is_subset(offsets, items, consequent, other_consequent)
    )


@inlined
def _is_beaten_at(
    table: Int32Table,
    offsets: Int64s,
    items: Int32s,
    counts: Int32s,
    rule_keys: Words,
    slots: Int32s,
    rule: int,
    key: int,
) -> bool:
    """Tell whether a rule that has this key makes the given one redundant."""
    mask = uint64(len(slots) - 1)
    slot = key & mask
    is_beaten = False
    while slots[slot] != _EMPTY and not is_beaten:
        other = slots[slot]
        is_beaten = rule_keys[other] == key and _is_beaten_by(table, offsets, items, counts, rule, other)
        slot = (slot + uint64(1)) & mask
    return is_beaten


@compiled
def _mark_redundant(
    table: Int32Table,
    offsets: Int64s,
    items: Int32s,
    counts: Int32s,
    antecedent_keys: Words,
    rule_keys: Words,
    slots: Int32s,
    is_redundant: Flags,
) -> None:
    """Look up each rule's shorter forms until one beats it. Those that lack one item come first, as most do."""
    for rule in range(len(table)):
        first = offsets[table[rule, ANTECEDENT]]
        size = offsets[table[rule, ANTECEDENT] + 1] - first
        is_beaten = False
        column = 0
        while column < size and not is_beaten:
            key = rule_keys[rule] - antecedent_keys[items[first + column]]
            is_beaten = _is_beaten_at(table, offsets, items, counts, rule_keys, slots, rule, key)
            column += 1

        # A bit of `left_out` stands for an item. Every subset is a frequent set, so they are few enough to go through.
        left_out = 1
        while left_out < (1 << size) - 1 and not is_beaten:
            has_several = left_out & (left_out - 1) != 0
            if has_several:
                key = rule_keys[rule]
                for column in range(size):
                    if left_out >> column & 1:
                        key -= antecedent_keys[items[first + column]]
                is_beaten = _is_beaten_at(table, offsets, items, counts, rule_keys, slots, rule, key)
            left_out += 1
        is_redundant[rule] = is_beaten
