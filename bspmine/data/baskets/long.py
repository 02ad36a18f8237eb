"""Bring the lines of each basket of a long table together, wherever in the files they stand."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.data.baskets.blocks import Baskets, agree_on_names, checked_rows, numbered
from bspmine.data.baskets.tables import Tables, group
from bspmine.data.baskets.tokens import hash_texts
from bspmine.data.chunks import WORKLOAD
from bspmine.data.layout import Layout
from bspmine.data.names import MISSING
from bspmine.data.redistribute import Routes
from bspmine.device.arrays import Array
from bspmine.device.kernel import kernel
from bspmine.runtime.world import World


@kernel("ids", "distinct", workload=WORKLOAD)
def number_ids(ids: Any) -> tuple[tuple[Any, Array], tuple[int, int]]:
    """The distinct ids in order of first appearance, and the index of each id among them."""
    encoded = pc.dictionary_encode(ids)
    return (encoded.dictionary, encoded.indices.to_numpy()), (len(ids), len(encoded.dictionary))


def join_lines(world: World, tables: Tables, layout: Layout) -> Baskets:
    """Baskets are numbered in order of first appearance, so the rows are the same at any rank count."""
    names, recoding = agree_on_names(world, list(tables.codes))
    codes = np.concatenate([np.empty(0, np.int32), *tables.line_codes])
    ids, basket_of = number_ids(pa.chunked_array(tables.basket_ids, pa.large_string()).combine_chunks())
    is_blank = bool(pc.any(pc.is_in(pc.ascii_lower(ids), pa.array(MISSING, ids.type))).as_py())
    if world.size == 1:
        blocks = numbered(group(basket_of, codes, len(ids)))
        return Baskets(blocks, names, checked_rows(len(ids)), ids=ids, has_blank_id=is_blank)
    if recoding is not None:
        codes = np.append(recoding, np.int32(-1))[codes]
    numbers, rows = _global_numbers(world, ids)
    boundaries = layout.boundaries(checked_rows(rows))
    routes = Routes(world, (np.searchsorted(boundaries, numbers, side="right") - 1)[basket_of])
    start, stop = boundaries[world.rank : world.rank + 2]
    basket_of = routes.send(numbers.astype(np.int32)[basket_of], "lines' baskets")
    blocks = numbered(group(basket_of - start, routes.send(codes, "lines' items"), stop - start), start)
    return Baskets(blocks, names, rows, has_blank_id=is_blank)


def _text(ids: Any) -> tuple[Array, Array]:
    """The offsets and bytes of a new array of large strings."""
    offsets = np.frombuffer(ids.buffers()[1], np.int64, len(ids) + 1).copy() if len(ids) else np.zeros(1, np.int64)
    return offsets, np.frombuffer(ids.buffers()[2] or b"", np.uint8, offsets[-1])


def _global_numbers(world: World, ids: Any) -> tuple[Array, int]:
    """A number for each of this rank's ids, and how many distinct ones all ranks have.

    Each id goes to a referee chosen by its hash. The referee tells the lowest rank that has the id to number
    it, and passes that number on to the others.
    """
    offsets, text = _text(ids)
    padded, hashes = np.zeros(len(text) // 8 + 2, np.uint64), np.empty(len(ids), np.uint64)
    padded.view(np.uint8)[: len(text)] = text
    hash_texts(offsets, padded, hashes)
    routes = Routes(world, (hashes % np.uint64(world.size)).astype(np.int64))
    lengths = routes.send(np.diff(offsets), "id lengths")
    offsets, text = _text(ids.take(routes.order))
    text, _ = world.alltoall(text, np.diff(offsets[np.append(0, np.cumsum(routes.sending))]), label="ids")
    ends = np.append(0, np.cumsum(lengths))
    _, which = number_ids(pa.LargeStringArray.from_buffers(len(lengths), pa.py_buffer(ends), pa.py_buffer(text)))
    is_first = np.diff(np.maximum.accumulate(which), prepend=-1) > 0
    is_mine = routes.reply(is_first, "first seen")
    totals = world.allgather(int(is_mine.sum()), label="baskets").tolist()
    proposed = routes.send(sum(totals[: world.rank]) + np.cumsum(is_mine) - 1, "proposed numbers")
    return routes.reply(proposed[is_first][which], "numbers"), sum(totals)
