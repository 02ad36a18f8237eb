"""Give codes to the items in Arrow columns. Python code sees only a column's distinct values, never each cell."""

from collections.abc import Callable, Hashable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array, Int32s
from bspmine.data.baskets.vocabulary import ItemVocabulary
from bspmine.data.names import as_text
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget

BLANKS = "".join(map(chr, range(ord(" ") + 1)))
"""The characters that are trimmed from a name. The parser of plain lines trims the same."""


class ItemEncoder:
    """Holds a rank's codes, which names get as they first appear. `vocabulary` keeps them within the budget.

    With `names_are_text`, as for files, a number becomes its text. Otherwise, as for a frame, it stays a number.
    """

    def __init__(self, budget: MemoryBudget | None, names_are_text: bool) -> None:
        self.vocabulary = ItemVocabulary(budget)
        self._names_are_text = names_are_text
        self._code_of: dict[Hashable, int] = {}

    def distinct(self, column: pa.ChunkedArray) -> tuple[list[Hashable], Array]:
        """Return a column's distinct values, and each cell's index among them.

        The values are trimmed afterwards, so two may be equal. An empty or missing one is None.
        """
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        elif pa.types.is_null(column.type):
            column = column.cast(pa.string())
        cells = column.combine_chunks()
        if isinstance(cells, pa.ExtensionArray):
            cells = cells.storage
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        return [self._cleaned(value) for value in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    def _cleaned(self, value: Hashable) -> Hashable:
        if isinstance(value, str):
            text = value.strip(BLANKS)
            # Arrow's CSV reader leaves the quotes on a field that has a space before them.
            has_quotes = value.startswith(" ") and len(text) > 1 and text[0] == text[-1] == '"'
            if has_quotes:
                text = text[1:-1].replace('""', '"').strip(BLANKS)
            return text or None
        is_nan = value != value
        if value is None or is_nan:
            return None
        return as_text(value) if self._names_are_text else value

    def codes(self, names: list[Hashable]) -> Int32s:
        """Return the code of each name, and -1 for None."""
        code_of = self._code_of
        n_known = len(code_of)
        codes = [-1 if name is None else code_of.setdefault(name, len(code_of)) for name in names]
        new_names = islice(reversed(code_of), len(code_of) - n_known)
        self.vocabulary.account_for(list(new_names))
        return np.array(codes, np.int32)

    def take_names(self) -> list[Hashable]:
        """Return the name of each code so far, and start again from code 0."""
        names = list(self._code_of)
        self._code_of = {}
        return names


def check_exact(values: pa.ChunkedArray, place: Callable[[int], str]) -> None:
    """Refuse floats so large that one stands for many integers. Ids become floats in a column with a missing value."""
    if not pa.types.is_floating(values.type):
        return
    significant_bits = 53 if values.type == pa.float64() else 24
    numbers = values.cast(pa.float64())
    is_rounded = pc.and_(pc.is_finite(numbers), pc.greater_equal(pc.abs(numbers), 2.0**significant_bits))
    index = pc.index(is_rounded, True).as_py()
    if index >= 0:
        raise InputError(
            f"{place(index)}: {values[index].as_py()!r} is a float, too large to tell one id from the next; "
            "read or store its column as text, or as integers that may be missing"
        )
