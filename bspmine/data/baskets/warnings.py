"""Warn of baskets that were read as they stand, but may not be what the user meant."""

import shlex
from collections.abc import Hashable, Iterator

import numpy as np

from bspmine.data.baskets.blocks import Baskets
from bspmine.data.baskets.comments import SPMF_KEYWORD
from bspmine.data.baskets.missing import missing_items
from bspmine.data.baskets.source import BasketSource
from bspmine.data.names import TOTALS, folded, some_of
from bspmine.errors import InputError, warn
from bspmine.runtime.world import World


def check_partitions(world: World, source: BasketSource, baskets: Baskets) -> None:
    """Refuse a long table that has one id in several partitions, or warn of it if the user named the ids.

    All ranks call this. It takes one allreduce if the table has partitions that its ids do not name.
    """
    first = source.parts[0]
    if first.partition_number is None:
        return
    if not world.allreduce(int(baskets.has_id_across_partitions), "max", label="ids across partitions").item():
        return
    id_names = ",".join(first.schema.names[column] for column in first.schema.id_columns)
    key_names = ",".join(first.schema.unused_keys)
    cause = f"{source.name}: the same {id_names!r} occurs in several partitions by {key_names!r}"
    apart = f"--basket-column {shlex.quote(f'{key_names},{id_names}')}"
    if not source.has_given_ids:
        raise InputError(
            f"{cause}; give {apart} if those are different baskets, or --basket-column {shlex.quote(id_names)} "
            "if they are one"
        )
    if world.rank == 0:
        warn(f"{cause}, and counts as one basket; give {apart} to keep them apart")


def reading_warnings(world: World, source: BasketSource, baskets: Baskets) -> list[str]:
    """Return the warnings about a source on the first rank, and none on the others. All ranks call this."""
    messages = list(_long_table_warnings(world, baskets)) if source.format == "long" else []
    if world.rank > 0:
        return []
    # An item that is missing may have been left out to keep within the budget.
    if source.drop_items and not baskets.n_left_out:
        absent = sorted(set(source.drop_items).difference(baskets.names))
        if absent:
            messages.append(f"no basket has {', '.join(map(repr, absent))}, so there is none to drop")
    if source.format == "categorical":
        messages += _row_of_totals_warnings(source.parts[0].schema.columns[0], baskets.names)
    missing = missing_items(source, baskets.names)
    unasked = sorted(set(map(str, missing)).difference(source.drop_items))
    if unasked and source.missing is None:
        messages.append(
            f"{some_of(unasked)}: left out as missing; to keep such items, give --missing '' (in Python, missing=[])"
        )
    if not source.parts[0].schema.columns:
        messages += _comment_warning(baskets.names)
    messages += _spelling_warning([name for name in baskets.names if name not in missing] if missing else baskets.names)
    return messages


def _comment_warning(names: list[Hashable]) -> Iterator[str]:
    """Warn of an item of plain lines that looks like the start of a comment."""
    signed = (name for name in map(str, names) if name[0] in "#@")
    comments = [name for name in signed if name == "#" or name.startswith("# ") or SPMF_KEYWORD.match(name)]
    if comments:
        yield f"{min(comments)!r} counts as an item; if it begins a comment, remove those lines"


def _long_table_warnings(world: World, baskets: Baskets) -> Iterator[str]:
    """Warn of ids that have no item, and of ids that may stand for a missing one. This takes one allreduce."""
    n_local_empty = sum(int(np.count_nonzero(block.lengths() == 0)) for block in baskets.blocks)
    local = np.array([n_local_empty, baskets.has_blank_id])
    n_empty, has_blank_id = world.allreduce(local, label="empty baskets").tolist()
    if n_empty and not baskets.n_left_out:
        yield f"{n_empty:,} basket ids have no item, and count as empty baskets; remove any row of totals or units"
    if has_blank_id:
        yield "a basket id is a word such as NA or NULL, and its lines count as one basket; remove them if it is no id"


def _row_of_totals_warnings(first_column: str, names: list[Hashable]) -> Iterator[str]:
    """Warn of a categorical row that begins with a word such as "Total". Items are named "column=value"."""
    prefix = f"{first_column}="
    for name in map(str, names):
        value = name.removeprefix(prefix)
        if name.startswith(prefix) and value.lower() in TOTALS:
            yield f"a row begins with {value!r}, and counts as a basket; remove it if it holds sums"


def _spelling_warning(names: list[Hashable]) -> Iterator[str]:
    """Warn of the first two names that differ only in letter case or in their Unicode spelling."""
    first_spelling: dict[str, str] = {}
    for name in map(str, names):
        if name.isdecimal():
            continue
        earlier = first_spelling.setdefault(folded(name), name)
        if earlier != name:
            yield f"{earlier!a} and {name!a} differ only in case or spelling, and count as two items"
            return
