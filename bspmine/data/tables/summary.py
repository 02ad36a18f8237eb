"""Summarise a column of text in a few kilobytes, however many rows it has.

A summary counts the cells that are numbers and those that are *words*, which are neither numbers nor missing. It keeps
a few examples of each, and a HyperLogLog sketch (Flajolet and others, 2007) of the number of distinct values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Bytes, Int64s

FEW_NUMBERS = 32
FEW_WORDS = 10
"""A summary keeps one more example than `FEW_NUMBERS` and `FEW_WORDS`, so that it can tell whether there are more."""
REGISTER_BITS = 12
"""With 2¹² registers, the standard error of the number of distinct values is 1.6%."""

_BIAS_CORRECTION = 0.7213
_SMALL_RANGE = 2.5
"""Up to so many values for each register, counting the empty registers gives the better estimate."""
_EXAMPLE_BYTES = 200
_PADDING = bytes(8)


class PackedCells(NamedTuple):
    """Cell i is `text[starts[i]:stops[i]]`, in UTF-8. The hash reads eight bytes at a time, so `text` is padded."""

    text: Bytes
    starts: Int64s
    stops: Int64s

    @classmethod
    def from_buffer(cls, text: bytes, edges: Array) -> "PackedCells":
        """Copy cells that lie end to end, where cell i is `text[edges[i]:edges[i + 1]]`."""
        padded = np.frombuffer(bytearray().join([text, _PADDING]), np.uint8)
        edges = np.array(edges, np.int64)
        return cls(padded, edges[:-1], edges[1:])

    @classmethod
    def from_strings(cls, cells: Sequence[str]) -> "PackedCells":
        encoded = [cell.encode() for cell in cells]
        return cls.from_buffer(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


class TextSummary:
    """What a column's cells have been so far. `n_fractions` counts those of its numbers that have a decimal sign.

    An empty cell is missing. So is one such as NA, if the summary `has_default_marks`.
    """

    def __init__(self, has_default_marks: bool = True) -> None:
        self._has_default_marks = has_default_marks
        self.n_numbers = 0
        self.n_fractions = 0
        self.n_words = 0
        self.number_examples: set[str] = set()
        self.word_examples: set[str] = set()
        self.registers = np.zeros(2**REGISTER_BITS, np.uint8)

    def add(self, cells: PackedCells, counts: Array | None = None) -> None:
        """Enter the cells, each as often as `counts` says, or else once."""
        # Most tables need no summary, and are spared the loading of this compiled code.
        from bspmine.data.tables.cell_kinds import FRACTION, N_KINDS, WHOLE, WORD, classify_and_hash

        kinds = classify_and_hash(cells.text, cells.starts, cells.stops, self.registers, self._has_default_marks)
        totals = np.bincount(kinds, counts, minlength=N_KINDS).astype(np.int64).tolist()
        self.n_numbers += totals[WHOLE] + totals[FRACTION]
        self.n_fractions += totals[FRACTION]
        self.n_words += totals[WORD]
        _add_examples(self.number_examples, FEW_NUMBERS, cells, (kinds == WHOLE) | (kinds == FRACTION))
        _add_examples(self.word_examples, FEW_WORDS, cells, kinds == WORD)


def _add_examples(examples: set[str], few: int, cells: PackedCells, is_chosen: Array) -> None:
    """Add the chosen cells to the `examples`, until those are more than `few`."""
    for cell in np.flatnonzero(is_chosen):
        if len(examples) > few:
            return
        text = cells.text[cells.starts[cell] : cells.stops[cell]]
        examples.add(text[:_EXAMPLE_BYTES].tobytes().decode(errors="replace"))


def distinct_values(registers: Bytes) -> float:
    """Return HyperLogLog's estimate of the number of distinct values. Ranks join their registers by the maximum."""
    n_registers = len(registers)
    estimate = _BIAS_CORRECTION * n_registers**2 / np.exp2(-registers.astype(np.float64)).sum()
    n_empty = n_registers - np.count_nonzero(registers)
    if n_empty and estimate < _SMALL_RANGE * n_registers:
        return float(n_registers * np.log(n_registers / n_empty))
    return float(estimate)
