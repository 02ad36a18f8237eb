"""A rank's attribute lists: one piece in memory, or under a budget several in a scratch file."""

from collections.abc import Iterator, Sequence

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import MISSING, Piece
from bspmine.algorithms.trees.kernels.split import copy_segments
from bspmine.data.scratch import Scratch, Stored, read_scratch, write_scratch
from bspmine.device.arrays import Int32Table, Int64s, to_host
from bspmine.runtime.room import Room

ENTRY_BYTES = 80
"""Of the room, for each entry of a piece: it may take a tenth, as it is also copied and exchanged."""
TOGETHER_ENTRIES, MOST_TOGETHER = 2**22, 32


def pieces_for(entries: float, room: Room) -> int:
    """For so many entries on the rank that has the most."""
    return max(1, int(-(-entries * ENTRY_BYTES // room.bytes))) if room.budget else 1


def trees_together(rows: int, attributes: int, room: Room) -> int:
    """How many a rank grows at once from whole lists. They share each level's fixed costs, which small trees feel."""
    return 1 if room.budget else min(MOST_TOGETHER, max(1, TOGETHER_ENTRIES // (rows * attributes)))


class Lists:
    """Piece q has the q-th of equal stretches of each list, so a node's entries rise from piece to piece."""

    def __init__(self, lengths: Sequence[int], pieces: int, room: Room) -> None:
        self._cuts = np.outer(np.arange(pieces + 1), lengths) // pieces
        self._scratch = Scratch(room.scratch) if pieces > 1 else None
        self._pieces: list[Piece] = []
        self.has_missing = np.zeros(len(lengths), np.uint8)
        self._regions: list[Stored] = []
        for sizes in np.diff(self._cuts, axis=0)[:, :, None]:
            ends, size = np.cumsum(sizes, axis=0), int(sizes.sum())
            self._regions += [self._scratch.reserve(size, np.int64)] if self._scratch else []
            self._pieces.append(Piece(np.empty(0 if self._scratch else size, np.int64), ends - sizes, ends))
        self._sizes = [int(piece.end.max(initial=0)) for piece in self._pieces]

    def __len__(self) -> int:
        return len(self._pieces)

    def __iter__(self) -> Iterator[Piece]:
        for index, piece in enumerate(self._pieces):
            yield (
                piece._replace(entries=read_scratch(self._regions[index].part(0, self._sizes[index])))
                if self._scratch
                else piece
            )

    def space(self, j: int, start: int, length: int) -> Int64s:
        """Where to make some entries of a list, which are then to be `filled`."""
        first = self._pieces[0].start[j, 0] + start
        return np.empty(length, np.int64) if self._scratch else self._pieces[0].entries[first : first + length]

    def filled(self, j: int, start: int, entries: Int64s) -> None:
        self.has_missing[j] |= len(entries) > 0 and entries[-1] >> 32 == MISSING
        for index, region in enumerate(self._regions):
            low, high = self._cuts[index : index + 2, j].tolist()
            if (begin := max(low, start)) < (end := min(high, start + len(entries))):
                first = int(self._pieces[index].start[j, 0]) + begin - low
                write_scratch(region.part(first, first + end - begin), entries[begin - start : end - start])

    def put(self, index: int, piece: Piece) -> None:
        """On its way to the disk, a piece loses the entries of nodes that are finished."""
        if self._scratch:
            piece = copy_segments(to_host(piece.entries), piece.start, piece.end)
            if len(piece.entries) > self._regions[index].length:
                self._regions[index] = self._scratch.reserve(2 * len(piece.entries), np.int64)
            write_scratch(self._regions[index], piece.entries)
            self._sizes[index], piece = len(piece.entries), piece._replace(entries=np.empty(0, np.int64))
        self._pieces[index] = piece

    def keep_only(self, nodes: Int64s) -> None:
        """Of lists in memory."""
        self._pieces = [Piece(p.entries, p.start.take(nodes, axis=1), p.end.take(nodes, axis=1)) for p in self._pieces]

    def blank(self, room: Room) -> "Lists":
        """Space for as much again."""
        return Lists(self._cuts[-1], len(self), room)

    def copy_from(self, source: "Lists", weights: Int32Table | None) -> None:
        """Take the rows that have some weight, for each row of `weights`. `source` may be these very lists."""
        for index, piece in enumerate(source):
            own = self._pieces[index].entries
            own = own.base if isinstance(own, np.ndarray) and own.base is not None else own
            self.put(index, copy_segments(*piece, weights, own if isinstance(own, np.ndarray) else None))
