"""What the rules suggest for new baskets."""

import json
from collections.abc import Hashable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from bspmine.algorithms.itemsets.files import load_rules
from bspmine.algorithms.itemsets.kernels.rows import build_dense
from bspmine.algorithms.itemsets.rules.model import Rules, measures
from bspmine.data.baskets.blocks import Baskets
from bspmine.data.baskets.lists import encode_lists
from bspmine.data.baskets.sniff import open_source
from bspmine.data.baskets.source import Source
from bspmine.data.names import as_cell
from bspmine.device.arrays import Int32s, Int32Table, Int64s, Words
from bspmine.device.intrinsics import trailing_zeros
from bspmine.device.jit import at, compiled
from bspmine.errors import InputError, warn
from bspmine.parts.numbers import whole_number

RANKINGS = ("support", "confidence", "lift")
TOP = 3
_BATCH_ROWS = 1024


@compiled
def _fire(
    rules: Int32Table, first: Int64s, items: Int32s, held: Words, known: Words, open_rows: Words, matched: Words,
    chosen: Int32Table, best: Int32s, filled: Int32s,
) -> None:  # fmt: skip
    """Go through the rules in order for a batch of baskets, and give each the first items that it lacks.

    Side s has `items[first[s]:first[s + 1]]`. `held` has a bitmap over the baskets for each item, and `known`
    starts as its copy. `chosen` gets each basket's items, and `best` the first rule that gave it one.
    """
    width = len(open_rows)
    for rule in range(len(rules)):
        matched[:], anywhere = 0, uint64(0)
        for word in range(width):
            rows = open_rows[word]
            for i in range(first[rules[rule, 0]], first[rules[rule, 0] + 1]):
                rows &= held[at(items[at(i)] * width + word)]
            matched[word], anywhere = rows, anywhere | rows
        for i in range(first[rules[rule, 1]], first[rules[rule, 1] + 1] if anywhere else 0):
            for word in range(width):
                rows = matched[word] & open_rows[word] & ~known[at(items[at(i)] * width + word)]
                known[at(items[at(i)] * width + word)] |= rows
                while rows:
                    bit = trailing_zeros(rows)
                    basket, rows = 64 * word + bit, rows & (rows - uint64(1))
                    if not filled[basket]:
                        best[basket] = rule
                    chosen[basket, filled[basket]] = items[at(i)]
                    filled[basket] += 1
                    if filled[basket] == chosen.shape[1]:
                        open_rows[word] &= ~(uint64(1) << uint64(bit))


class Suggestions(NamedTuple):
    """For a batch of baskets: the first `filled` names in each one's row of `chosen`, and its `best` rule."""

    chosen: Int32Table
    filled: Int32s
    best: Int32Table


def _suggest(rules: Rules, baskets: Baskets, top: Any, by: str | None) -> Iterator[Suggestions]:
    sides, table = rules._sides, rules._table
    top, by = min(whole_number("--top", top) or TOP, len(sides.names) + 1), by or RANKINGS[0]
    if by not in RANKINGS:
        raise InputError(f"there is no --by {by}; choose from {', '.join(RANKINGS)}")
    table = table[np.argsort(-measures(table, sides.counts, rules.rows)[by], kind="stable")]
    code_of = {name: code for code, name in enumerate(baskets.names)}
    absent = count(len(code_of))
    codes = np.array([code_of[name] if name in code_of else next(absent) for name in sides.names], np.int32)
    if len(table) and code_of and codes.min() >= len(code_of):
        warn(f"no item of these baskets, such as {baskets.names[0]!r}, is in a rule; check how they were read")
    for block in baskets.loaded():
        for start in range(0, block.rows, _BATCH_ROWS):
            batch = block.part(start, start + _BATCH_ROWS)
            held = build_dense([batch], codes, len(code_of) + len(codes))
            open_rows = np.full(len(held) // max(1, len(codes)), 2**64 - 1, np.uint64)
            chosen, (filled, best) = np.zeros((batch.rows, top), np.int32), np.zeros((2, batch.rows), np.int32)
            _fire(table, *sides[1:3], held, held.copy(), open_rows, open_rows.copy(), chosen, best, filled)
            yield Suggestions(chosen, filled, table[best[filled > 0]])


def _named(batch: Suggestions, names: list[Any]) -> list[list[Any]]:
    rows = zip(batch.chosen[:, : batch.filled.max()].tolist(), batch.filled.tolist(), strict=True)
    return [[names[item] for item in items[:filled]] for items, filled in rows]


def suggestions(rules: Rules, baskets: Any, top: Any, by: str | None) -> list[list[Hashable]]:
    if isinstance(baskets, str | Path) or hasattr(baskets, "shape"):
        raise InputError("give the baskets as lists, or pass them through bspmine.read_baskets first")
    baskets = baskets if isinstance(baskets, Baskets) else encode_lists(baskets)
    return [items for batch in _suggest(rules, baskets, top, by) for items in _named(batch, rules._sides.names)]


def load(folder: Path, summary: dict[str, Any]) -> Rules:
    if (rules := load_rules(folder, summary)) is None:
        raise InputError(f"{folder}: has no rules to apply; run the job with --min-confidence")
    return rules


def open_baskets(rules: Rules, data: str, _: object, **reading: Any) -> Source:
    """A few baskets of one item each show no separator. Blanks are none if the rules' names have them."""
    source = open_source(data, **reading)
    is_guessed = source.parts[0].separator == " " and not reading.get("separator")
    if is_guessed and any(" " in str(name) for name in rules._sides.names):
        return open_source(data, **{**reading, "separator": ","})
    return source


def predictions(
    _: object, rules: Rules, baskets: Baskets, top: Any = None, by: str | None = None
) -> Iterator[list[Any]]:
    """The rows of `bspmine apply`'s file, with its header first. The measures are those of a basket's best rule."""
    yield ["basket", "prediction", "antecedent", *RANKINGS]
    ids = count(1) if baskets.ids is None else map(as_cell, baskets.ids.to_pylist())
    names = [json.dumps(str(name), ensure_ascii=False) for name in rules._sides.names]

    def listed(items: list[str]) -> str:
        return f"[{','.join(items)}]"

    for batch in _suggest(rules, baskets, top, by):
        measured = measures(batch.best, rules._sides.counts, rules.rows)
        columns = rules._sides.spelled(batch.best[:, 0], listed, names), *(measured[name] for name in RANKINGS)
        best = zip(*(column.tolist() for column in columns), strict=True)
        for items in _named(batch, names):
            yield [next(ids), listed(items), *(next(best) if items else [""] * 4)]
