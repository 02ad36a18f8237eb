"""Checksums of data in memory. They see which row holds what, and do not depend on which rank holds the row."""

import zlib
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from bspmine.backend.arrays import Array

if TYPE_CHECKING:
    from bspmine.data.baskets.blocks import Baskets
    from bspmine.data.tables.sparse_rows import SparseRows
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World

_ODD = np.uint64(0x9E3779B97F4A7C15)
_CRC_BITS = 32
_CRC_POLYNOMIAL = 0xEDB88320
_CRC_ONE = 1 << 31
"""A CRC-32 is a polynomial whose highest bit stands for x⁰. These are its modulus and the polynomial 1."""


def table_fingerprint(world: "World", table: "Table") -> int:
    """Return the checksum of all ranks' rows of a table, with its columns and weights. All ranks call this."""
    start, stop = table.local_range(world.rank)
    n_columns = len(table.columns)
    n_sparse = 0
    digest = 0
    if table.sparse is not None:
        n_sparse = table.sparse.n_columns
        digest = sum(_entries_digest(block, n_columns) for block in table.sparse.between(start, stop).blocks())
        digest += stop - start  # A row with no entry counts too.
    dense_columns = np.arange(n_sparse, n_columns, dtype=np.uint64)
    for first, values in table.chunks(start, stop, range(n_sparse, n_columns)):
        rows = np.arange(first, first + values.shape[1], dtype=np.uint64)
        cells = rows * np.uint64(n_columns) + dense_columns[:, None]
        values[np.isnan(values)] = np.nan  # All missing values get the same bits.
        digest += _mixed_sum(values.view(np.uint64), cells)
    shared = zlib.crc32(ascii([(column.name, column.categories) for column in table.columns]).encode())
    if table.weights is not None:
        shared = _joined_crc(world.solo() if table.is_whole else world, table.weights.tobytes(), shared)
    return _over_ranks(world, digest) ^ shared


def _entries_digest(rows: "SparseRows", n_columns: int) -> int:
    """Return the checksum of sparse rows, in a table of so many columns. It is the same with or without stored 0s."""
    values = rows.data[rows.entries].astype(np.float64)
    values[np.isnan(values)] = np.nan
    cells = (rows.first_row + rows.entry_rows()) * n_columns + rows.indices[rows.entries]
    is_set = values != 0
    return _mixed_sum(values[is_set].view(np.uint64), cells[is_set].view(np.uint64))


def baskets_fingerprint(world: "World", baskets: "Baskets") -> int:
    """Return the checksum of all ranks' baskets, and of the codes that the items have. All ranks call this."""
    names = zlib.crc32(ascii([_spelled(name) for name in baskets.names]).encode())
    return _over_ranks(world, local_baskets_digest(baskets)) ^ names


def local_baskets_digest(baskets: "Baskets") -> int:
    """Return a checksum of this rank's baskets. It sees the items' names, but not their codes or order in a row."""
    name_digests = np.array([zlib.crc32(_spelled(name).encode()) for name in baskets.names], np.uint64)
    digest = 0
    for block in baskets.loaded():
        rows = np.arange(block.first_row, block.first_row + block.rows, dtype=np.uint64)
        digest += int(rows.sum())  # An empty basket counts too.
        digest += _mixed_sum(name_digests[block.items], np.repeat(rows, block.lengths()))
    return digest % 2**63


def _spelled(name: Hashable) -> str:
    """Return an item's name as text that is the same in every process, which a frozenset's order is not."""
    return ascii(sorted(map(ascii, name)) if isinstance(name, frozenset) else name)


def _mixed_sum(values: Array, places: Array) -> int:
    """Return the sum, modulo 2⁶⁴, of a hash of each value with its place. Both are arrays of uint64."""
    mixed = (values ^ values >> np.uint64(32)) * _ODD + places
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(29)) * _ODD
    return int((mixed ^ mixed >> np.uint64(32)).sum())


def _joined_crc(world: "World", local_bytes: bytes, first_crc: int) -> int:
    """Return what `zlib.crc32` would for all ranks' bytes in their order, going on from `first_crc`.

    The CRC of A and then B is that of B, plus that of A times x to the power of B's bits.
    """
    n_before = world.prefix_sum(len(local_bytes), label="fingerprint").item()
    n_after = world.allreduce(len(local_bytes), label="fingerprint").item() - n_before - len(local_bytes)
    crc = zlib.crc32(local_bytes, first_crc if world.rank == 0 else 0)
    power = _CRC_ONE >> 8
    for bit in range(n_after.bit_length()):
        if n_after >> bit & 1:
            crc = _crc_product(crc, power)
        power = _crc_product(power, power)

    places = np.arange(_CRC_BITS)
    parities = world.allreduce(crc >> places & 1, label="fingerprint") % 2
    return int((parities << places).sum())


def _crc_product(first: int, second: int) -> int:
    product = 0
    for degree in range(_CRC_BITS):
        if first & (_CRC_ONE >> degree):
            product ^= second
        second = (second >> 1) ^ (_CRC_POLYNOMIAL if second & 1 else 0)
    return product


def _over_ranks(world: "World", digest: int) -> int:
    """Return the sum of the ranks' digests, modulo 2⁴⁰. That keeps the sum of 2²³ ranks within an int64."""
    return world.allreduce(digest % 2**40, label="fingerprint").item() % 2**40
