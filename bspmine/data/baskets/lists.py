"""Encode Python lists of items.

Lists and tuples of `str` and `int` are walked by compiled code through Python's stable C API, several times
faster than a loop over a dict. Anything else takes that loop.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numba import uint64

from bspmine.data.baskets.blocks import BLOCK_ITEMS, Baskets, Block, Slab, cut_into_blocks, whole
from bspmine.data.baskets.tokens import CODES, FULL, STAMP, Tokens, intern, key_of
from bspmine.device.arrays import Int32s, Int64s, Words
from bspmine.device.intrinsics import address, python_function, word_at
from bspmine.device.jit import at, compiled_with_gil
from bspmine.errors import InputError

_list_size = python_function("PyList_Size", "lp")
_list_item = python_function("PyList_GetItem", "ppl")
_tuple_size = python_function("PyTuple_Size", "lp")
_tuple_item = python_function("PyTuple_GetItem", "ppl")
_append = python_function("PyList_Append", "ipp")
_as_integer = python_function("PyLong_AsLongLongAndOverflow", "lpp")
_as_utf8 = python_function("PyUnicode_AsUTF8AndSize", "ppp")
_clear_error = python_function("PyErr_Clear", "v")

_BLOCK_FULL, _NO_ROOM, _UNUSUAL = range(3)
_INTEGER = np.uint64(0xFE << 56)
# The addresses of four types, and where an object holds the address of its own.
_PYTHON = np.array([id(list), id(tuple), id(str), id(int), object.__basicsize__ - 8], np.int64)


@compiled_with_gil
def _encode(
    baskets: int,
    first: int,
    names: int,
    python: Int64s,
    slots: Words,
    store: Words,
    starts: Int64s,
    state: Int64s,
    offsets: Int32s,
    rows: int,
    items: Int32s,
    returned: Int64s,
) -> tuple[int, int]:
    """Add baskets to a block that begins at basket `first` and has `rows`. Returns a status and the rows."""
    list_type, tuple_type, str_type, int_type, type_offset = (python[0], python[1], python[2], python[3], python[4])
    count, known = np.int64(offsets[rows]), state[CODES]
    while rows < len(offsets) - 1:
        basket = _list_item((baskets, first + rows))
        kind = np.int64(word_at(basket + type_offset))
        is_list = kind == list_type
        if not is_list and kind != tuple_type:
            return _UNUSUAL, rows
        size = _list_size((basket,)) if is_list else _tuple_size((basket,))
        if count + size > len(items):
            break
        state[STAMP] = stamp = state[STAMP] + 1
        for position in range(size):
            item = _list_item((basket, position)) if is_list else _tuple_item((basket, position))
            kind = np.int64(word_at(item + type_offset))
            returned[0] = text = length = 0
            if kind == str_type:
                text = _as_utf8((item, address(returned)))
                if text == 0:
                    _clear_error(())
                    return _UNUSUAL, rows
                length = returned[0]
                key = key_of(text, length)
            elif kind == int_type:
                value = _as_integer((item, address(returned)))
                if returned[0] or uint64(value) >> uint64(56):
                    return _UNUSUAL, rows
                key = uint64(value) | _INTEGER
            else:
                return _UNUSUAL, rows
            code = intern(slots, store, starts, state, stamp, key, text, length)
            if code == FULL:
                return _NO_ROOM, rows
            if code == known:
                known += 1
                _append((names, item))
            items[at(count)] = code
            count += code >= 0
        rows += 1
        offsets[at(rows)] = count
    return _BLOCK_FULL, rows


def _encode_plain(baskets: list[Any]) -> Baskets | None:
    tokens, all_offsets, all_items = Tokens(), Slab(), Slab()
    returned = np.zeros(1, np.int64)
    blocks: list[Block] = []
    names: list[Hashable] = []
    first = 0
    while first < len(baskets):
        if type(baskets[first]) not in (list, tuple):
            return None
        offsets = all_offsets.peek(min(len(baskets) - first, BLOCK_ITEMS) + 1)
        items = all_items.peek(max(BLOCK_ITEMS, len(baskets[first])))
        offsets[0] = rows = 0
        while True:
            status, rows = _encode(
                id(baskets), first, id(names), _PYTHON, *tokens.arrays, offsets, rows, items, returned
            )
            if status != _NO_ROOM:
                break
            tokens.grow()
        if status == _UNUSUAL:
            return None
        blocks.append(Block(all_offsets.keep(rows + 1), all_items.keep(int(offsets[rows]))))
        first += rows
    return whole(blocks, names)


def _encode_any(baskets: list[Any]) -> Baskets:
    codes: dict[Hashable, int] = {}
    items: list[int] = []
    offsets = [0]
    for number, basket in enumerate(baskets):
        if isinstance(basket, str | bytes | Mapping) or not isinstance(basket, Iterable):
            raise InputError(f"basket {number} is a {type(basket).__name__}; give each as a list of its items")
        try:
            distinct = dict.fromkeys(basket.tolist() if isinstance(basket, np.ndarray) else basket)
        except TypeError as error:
            raise InputError(f"basket {number} has an item of {error}; use strings or numbers") from None
        items += [codes.setdefault(item, len(codes)) for item in distinct]
        offsets.append(len(items))
    encoded = whole(cut_into_blocks(np.array(offsets), np.array(items, np.int32)), list(codes))
    return encoded.without([name for name in codes if _is_missing(name)])


def _is_missing(name: Any) -> bool:
    """None, NaN and pandas' NA pad the rows of a table; NA will not even say whether it equals itself."""
    same = name == name
    return name is None or not isinstance(same, bool | np.bool_) or not same


def encode_lists(baskets: Iterable[Iterable[Hashable]]) -> Baskets:
    """Items are any hashable values, and come back as they were given. An empty basket is a row."""
    listed = list(baskets)
    encoded = _encode_plain(listed)
    return _encode_any(listed) if encoded is None else encoded
