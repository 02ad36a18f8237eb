"""Prefix search: every rank gets all rows and searches its own classes depth first; one gather joins the results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bspmine.algorithms.itemsets import classes, listed_pairs, results
from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.footprint import check_all_rows, starts_dense
from bspmine.algorithms.itemsets.kernels import frames, packed, rows
from bspmine.algorithms.itemsets.kernels.records import up_to_size
from bspmine.algorithms.itemsets.kernels.search import Search, search_classes
from bspmine.algorithms.itemsets.levelwise import on_own
from bspmine.algorithms.itemsets.limits import NoRoomError
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.results import Found, joined
from bspmine.algorithms.itemsets.settings import Settings
from bspmine.algorithms.itemsets.share import INDEXED_BYTES, Share
from bspmine.algorithms.itemsets.steps import only_classes, with_pairs, with_pieces
from bspmine.data.baskets.blocks import Baskets, in_parts
from bspmine.device.arrays import Flags, Int32s, Words
from bspmine.device.intrinsics import LANES
from bspmine.runtime import State, World

_KINDS = {"frequent": frames.ALL, "closed": frames.CLOSED, "maximal": frames.MAXIMAL}
_log = logging.getLogger("bspmine")


def mine(world: World, baskets: Baskets, settings: Settings) -> Itemsets:
    min_count, limits = settings.min_count(baskets.rows), settings.limits(world)
    are_listed = settings.searched != "frequent"
    share = Share(world, baskets, limits)
    found = state.with_items(world.allreduce(share.count_items(), label="count 1"), min_count)
    if limits.growth is None:
        check_all_rows(found["count 1"], baskets.rows, world.size, are_listed, limits)
    weights = np.zeros(len(found["codes"]), np.int64)
    if world.size > 1:
        weights = classes.weigh_sample(baskets, found, min_count)
    own = classes.assign(world.allreduce(weights, label="weigh"), baskets.speeds or [1] * world.size) == world.rank
    on_gpus = world.room.device_bytes is not None and not are_listed
    if not on_gpus and starts_dense(found["count 1"], baskets.rows, are_listed):
        with _on_cpu(world):
            mined = _search(world, _all_bitmaps(world, share, found), found, own, settings, min_count)
    elif on_gpus and world.gpu:
        everything = replace(baskets, blocks=packed.unpack_rows(_all_rows(world, share, found), found["codes"]))
        mined = _on_gpu(world, Share(world, everything, limits, has_some=True), found, own, settings, min_count)
    else:
        mined = _search(
            world, _indexed(_all_rows(world, share, found), own, are_listed), found, own, settings, min_count
        )
    return results.from_ranks(world, baskets, settings, found["codes"], mined, are_listed)


@contextmanager
def _on_cpu(world: World) -> Iterator[None]:
    gpu = world.gpu
    world.use(None)
    yield
    world.use(gpu)


def _all_rows(world: World, share: Share, found: State) -> Int32s:
    parts = list(share.packed(found, share.parts_needed(INDEXED_BYTES)))
    cells = parts.pop() if len(parts) == 1 else np.concatenate(parts)
    world.note("packed", len(cells))
    parts.clear()
    return joined(world, cells, "rows")


def _all_bitmaps(world: World, share: Share, found: State) -> Words:
    """A bitmap for each item. Ranks' rows are not joined bit to bit, as the zeros between them change no count."""
    baskets, items = share.baskets, len(found["codes"])
    built = (
        rows.build_dense(blocks, found["codes"], len(baskets.names))
        for blocks in in_parts(baskets.blocks, share.parts_needed(INDEXED_BYTES))
    )
    vectors = np.concatenate([words.reshape(items, -1, LANES).swapaxes(0, 1) for words in built])
    world.note("vectors", len(vectors))
    return np.ascontiguousarray(joined(world, vectors, "rows").swapaxes(0, 1)).reshape(items, -1)


def _indexed(cells: Int32s, own: Flags, whole: bool) -> packed.Index:
    return packed.index_rows(cells, packed.measure_visits(cells, len(own), whole), own, whole)


def _search(
    world: World, all_rows: packed.Index | Words, found: State, own: Flags, settings: Settings, min_count: int
) -> Found:
    """If the itemsets outgrow their room, the largest are given up, and the search goes on for the others."""
    limits, kind, stop = settings.limits(world), _KINDS[settings.searched], None
    search = Search(all_rows, found["count 1"], own, kind, min_count, settings.searched_size)
    while not search.is_done:
        search_classes(search)
        by_size = search.sizes_found()
        if (fitting := limits.sizes_that_fit(by_size)) < len(by_size):
            stop = fitting, str(limits.refusal(fitting + 1, by_size[fitting], "itemsets", is_exact=False))
            search.longest = fitting
            search.keep(up_to_size(search.records, kind != frames.ALL, fitting))
        if world.rank == 0 and not search.is_done:
            _log.info(f"searching: {sum(by_size[:fitting]):,.0f} itemsets")
    efforts = search.efforts.tolist()
    world.note("effort", sum(efforts))
    world.note("heaviest", max(efforts, default=0) / max(1, sum(efforts)))
    return Found(search.records, by_size[:fitting], stop)


def _on_gpu(world: World, share: Share, found: State, own: Flags, settings: Settings, min_count: int) -> Found:
    """A GPU needs whole levels to fill it, so it takes its classes breadth first, with the level-wise kernels."""
    try:
        if settings.levels > 1 and share.lists_pairs(found):
            items, parts = len(own), share.parts_needed(INDEXED_BYTES)
            listed = listed_pairs.pairs_of(share.packed(found, parts), items, 0, items, 1 if parts > 1 else min_count)
            found = only_classes(with_pieces(found, [listed[listed[:, 2] >= min_count]]), own)
        elif settings.levels > 1:
            found = only_classes(with_pairs(found, share.count_pairs(found), min_count, share.limits), own)
    except NoRoomError as error:
        return on_own(world, share, found, own, min_count, longest=1)._replace(stop=(1, str(error)))
    return on_own(world, share, found, own, min_count, settings.levels)
