"""How itemsets are shown. Only the head of each size's table is looked at, so their number does not matter."""

from collections.abc import Hashable, Sequence

from bspmine.algorithms.display.labels import listed
from bspmine.algorithms.display.parts import TERMINAL_ROWS, Bars, Listing, Part
from bspmine.algorithms.itemsets.kernels.tables import ItemsetTable
from costmodel.words import plural

_LISTED = TERMINAL_ROWS
_ITEM_BARS = 10


def itemset_parts(
    names: list[Hashable], tables: Sequence[ItemsetTable], n_baskets: int, in_terminal: bool
) -> list[Part]:
    """Return the commonest itemsets and items, and the number of each size. Each table is by falling count."""
    by_size = {plural(size, "item"): len(table.counts) for size, table in enumerate(tables, 1) if len(table.counts)}
    if not by_size:
        return []
    has_larger_sets = any(len(table.counts) for table in tables[1:])
    listed_tables = tables[1:] if has_larger_sets else tables
    title = "the commonest itemsets of two items or more" if has_larger_sets else "the commonest items"

    heads = [(table.counts[row].item(), table.items[row]) for table in listed_tables for row in _head(table, _LISTED)]
    heads.sort(key=lambda head: -head[0])
    rows = []
    for count, items in heads[:_LISTED]:
        rows.append([f"{count:,}", f"{count / n_baskets:.2%}", listed([names[item] for item in items.tolist()])])
    parts: list[Part] = [Listing(title, ["count", "support", "itemset"], rows, (2,), in_terminal=in_terminal)]

    singles = tables[0]
    if has_larger_sets and len(singles.counts):
        supports = {
            str(names[singles.items[row, 0]]): singles.counts[row] / n_baskets for row in _head(singles, _ITEM_BARS)
        }
        parts.append(Bars("the commonest single items, by support", supports, ".1%", in_terminal=False))
    parts.append(Bars("itemsets by size", by_size, ",", in_order=True, in_terminal=False))
    return parts


def _head(table: ItemsetTable, n_rows: int) -> range:
    return range(min(n_rows, len(table.counts)))
