"""The index of an entry in the cache of parsed baskets: what it holds, where it is, and whether it can be used.

An *entry* is a JSON index, and a file of blocks from each rank that wrote it. The names of these files begin with an
underscore, so that a cache inside a folder of data files is not taken for data.
"""

import hashlib
import os
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from bspmine import version
from bspmine.data.baskets.source import BasketSource
from bspmine.data.baskets.vocabulary import budget_for_names, name_bytes
from bspmine.data.files import reading
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.files import Document, FormatError

_KEY_DIGITS = 24
_STAMPED_BYTES = 2**20
_INDEX_START = b'{\n "format": "bspmine-cache/'
_NAME_LINE_START = b'  "'
"""In an index, only the line of an item's name begins so."""


class CachedBlock(NamedTuple):
    """Says where a block of `n_rows` rows and `n_present` distinct items is: in the file that `rank` wrote."""

    rank: int
    offset: int
    n_bytes: int
    crc32: int
    n_present: int
    n_rows: int


@dataclass
class CacheIndex(Document):
    """The index of an entry.

    Attributes
    ----------
    stamp
        The `files_stamp` of the data when it was cached.
    token
        A random word in the names of the files of blocks, so that a new entry never writes over an old one's.
    names
        The name of each item's code.
    blocks
        The fields of a `CachedBlock` for each block, in the order of the rows.
    """

    KIND = "cache"
    MADE_BY = "bspmine run --cache"

    stamp: str
    token: str
    names: list[str]
    blocks: list[tuple[int, int, int, int, int, int]]

    def cached_blocks(self) -> list[CachedBlock]:
        return list(map(CachedBlock._make, self.blocks))


def index_path(source: BasketSource) -> Path:
    """Return the path of a source's index. It depends on the files, the way that they are read, and the release."""
    # A file that has changed keeps its entry's name, so that the stale entry is replaced.
    files = [replace(part.file, path=os.path.realpath(part.file.path), size=0) for part in source.parts]
    parts = [replace(part, file=file) for part, file in zip(source.parts, files, strict=True)]
    described = ascii((version.__version__, parts, source.missing, source.has_given_ids))
    key = hashlib.sha256(described.encode()).hexdigest()[:_KEY_DIGITS]
    return Path(source.cache or "", f"_{key}.json")


def blocks_path(index: Path, token: str, rank: int) -> Path:
    """Return the path of the blocks that one rank wrote, for the index at a path."""
    return index.with_suffix(f".{token}.{rank}.bin")


def files_stamp(source: BasketSource) -> str:
    """Return a digest that changes whenever one of the source's files does.

    No edit can keep a file's status-change time. But a small file may be rewritten within one tick of that clock, so
    the first bytes count too.
    """
    digest = hashlib.sha256()
    for part in source.parts:
        with reading(part.file.path), open(part.file.path, "rb") as file:
            status = os.fstat(file.fileno())
            digest.update(repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
            digest.update(file.read(_STAMPED_BYTES // len(source.parts)))
    return digest.hexdigest()


def stored_index(source: BasketSource) -> CacheIndex | None:
    """Return a source's index, even if it is stale, or None if it is missing or damaged."""
    try:
        index = CacheIndex.load(index_path(source))
    except (FormatError, OSError):
        return None
    # The token becomes part of paths that are read and deleted, so it must not lead out of the folder.
    return index if index.token.isalnum() else None


def usable_index(source: BasketSource, budget: MemoryBudget) -> CacheIndex | None:
    """Return the index for the files as they are now, or None if there is none that fits in this budget."""
    if not names_fit(index_path(source), budget):
        return None
    index = stored_index(source)
    return index if index and index.stamp == files_stamp(source) else None


def is_foreign(path: Path) -> bool:
    """Return whether something is at an index's path that is no index, not even one that a crash has cut short."""
    if not path.is_file():
        return os.path.lexists(path)
    with reading(str(path)), path.open("rb") as file:
        # A crash may also leave zeros in place of what was written.
        start = file.read(len(_INDEX_START)).rstrip(b"\0")
    return not _INDEX_START.startswith(start)


def names_fit(path: Path, budget: MemoryBudget) -> bool:
    """Return whether the names in the index at a path are within the budget. This never holds them all."""
    if not budget.limit or not path.is_file():
        return True
    most_bytes = budget_for_names(budget)
    with reading(str(path)), path.open("rb") as file:
        totals = accumulate(name_bytes([line]) for line in file if line.startswith(_NAME_LINE_START))
        return all(total <= most_bytes for total in totals)
