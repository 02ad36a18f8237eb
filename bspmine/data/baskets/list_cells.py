"""Split a column of text that has a whole basket in each cell, such as `tea,milk` or `['tea', 'milk']`.

Arrow splits the printed lists of the commonest kinds, which have no escapes. Python parses the others one by one.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.baskets.blocks import offsets_of
from bspmine.data.baskets.flags import is_missing
from bspmine.data.baskets.item_encoder import BLANKS
from bspmine.data.baskets.printed_lists import CLOSING_WRAPPER, ListError, parse_list
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.chunks import WORKLOAD
from bspmine.errors import InputError

_Split = tuple[Array, pa.Array]
"""The number of items in each of some cells, and all their items."""

_ARRAY_TYPE = r"^<\w+Array>\s*"
_NULL = r"\b(?:None|nan|NaN|NaT|NULL|null)\b"


@kernel("bytes", "printed", "parsed", workload=WORKLOAD)
def split_cells(
    cells: pa.Array, schema: BasketSchema, place: Callable[[int], str]
) -> tuple[_Split, tuple[int, int, int]]:
    """Return the number of items in each of these trimmed large strings, and all their items.

    The units are the bytes of all cells, those of printed lists, and those of the lists that Python parses.
    """
    if not schema.has_printed_lists:
        return _flattened(pc.split_pattern(cells, schema.inner_separator)), (cells.nbytes, 0, 0)

    lists = _without_array_lines(cells)
    is_left = np.ones(len(cells), bool)
    groups = []
    for is_of_kind, split in _simple_kinds(lists, schema.inner_separator):
        rows = np.flatnonzero(is_left & is_of_kind)
        groups.append((rows, split(lists.take(rows))))
        is_left[rows] = False
        if not is_left.any():
            break
    other_rows = np.flatnonzero(is_left)
    others = cells.take(other_rows)
    groups.append((other_rows, _parse_each(others.to_pylist(), other_rows, schema, place)))
    return _in_row_order(groups, len(cells)), (cells.nbytes, cells.nbytes, others.nbytes)


def _without_array_lines(cells: pa.Array) -> pa.Array:
    """Remove the lines of type and length that pandas prints around its own arrays."""
    if not pc.any(pc.match_substring(cells, "\n")).as_py():
        return cells
    cells = pc.replace_substring_regex(cells, _ARRAY_TYPE, "", max_replacements=1)
    return pc.ascii_rtrim(pc.replace_substring_regex(cells, CLOSING_WRAPPER, ""), BLANKS)


def _simple_kinds(lists: pa.Array, separator: str) -> Iterator[tuple[Array, Callable[[pa.Array], _Split]]]:
    """Yield, for each kind of list that Arrow can split, which cells are of that kind and how to split them."""

    def matches(pattern: str) -> Array:
        return pc.match_substring_regex(lists, pattern).to_numpy(zero_copy_only=False)

    def holds(inside: str) -> Array:
        return matches(rf"^(?:\[{inside}\]|\{{{inside}\}}|\({inside}\))$")

    for quote in "'\"":
        name = rf"{quote}[^{quote}\\]*{quote}"
        inside = rf"\s*(?:{name}(?:(?:\s*,\s*{name})*,?|(?:\s+{name})*))?\s*"
        yield holds(inside), lambda cells, quote=quote: _between_quotes(cells, quote)  # type: ignore[misc]

    yield matches(r"^[\[{]") & holds(r"\s*\d+(?:(?:\s*,\s*\d+)*|(?:\s+\d+)*)\s*"), _whole_numbers
    if separator != " ":
        are_names = holds(r"""[^\[\]{}()<'".]*""") & matches(r"^[\[{].*[^\d\s+-].*.$") & ~matches(_NULL)
        yield are_names, lambda cells: _flattened(pc.split_pattern(_inside(cells), separator))


def _flattened(lists: pa.Array) -> _Split:
    return pc.list_value_length(lists).to_numpy(), pc.list_flatten(lists)


def _inside(cells: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(cells, 1, -1)


def _between_quotes(cells: pa.Array, quote: str) -> _Split:
    """Split at the quotes. Every second piece of a cell is then a name, and its last piece is none."""
    n_pieces, pieces = _flattened(pc.split_pattern(cells, quote))
    lengths = n_pieces // 2
    cell_of_name = np.repeat(np.arange(len(lengths)), lengths)
    return lengths, pieces.take(2 * np.arange(len(cell_of_name)) + cell_of_name + 1)


def _whole_numbers(cells: pa.Array) -> _Split:
    return _flattened(pc.ascii_split_whitespace(pc.replace_substring(_inside(cells), ",", " ")))


def _parse_each(cells: list[str], rows: Array, schema: BasketSchema, place: Callable[[int], str]) -> _Split:
    """Parse the cells of these `rows` in Python, or refuse the first that is neither a list nor missing."""
    lengths = []
    items = []
    for row, cell in zip(rows.tolist(), cells, strict=True):
        try:
            basket = [] if is_missing(cell, schema.marks) else parse_list(cell, schema.inner_separator)
        except ListError as error:
            raise InputError(f"{place(row)}: {error}") from None
        lengths.append(len(basket))
        items += basket
    return np.array(lengths, np.int64), pa.array(items, pa.large_string())


def _in_row_order(groups: list[tuple[Array, _Split]], n_rows: int) -> _Split:
    """Merge the splits of some groups of rows, each of which comes with the indices of its rows."""
    groups = [(rows, split) for rows, split in groups if len(rows)] or groups[-1:]
    if len(groups) == 1:
        return groups[0][1]
    lengths = np.empty(n_rows, np.int64)
    starts = np.empty(n_rows, np.int64)
    n_items = 0
    for rows, (group_lengths, items) in groups:
        lengths[rows] = group_lengths
        starts[rows] = n_items + offsets_of(group_lengths)[:-1]
        n_items += len(items)
    order = np.repeat(starts - offsets_of(lengths)[:-1], lengths) + np.arange(n_items)
    return lengths, pa.concat_arrays([items for _, (_, items) in groups]).take(order)
