"""Keep a rank's blocks in memory while its budget allows, and the rest on disk."""

from bspmine.data.baskets.blocks import AnyBlock, Block, Spilled
from bspmine.data.scratch import Scratch
from bspmine.runtime.room import Room

ROWS_PART = 4
"""Under a budget, rows may fill one part in so many of the room."""


class Shelf:
    def __init__(self, room: Room | None = None, held: int = 0) -> None:
        """`held` is the bytes of rows that are in memory elsewhere."""
        self.blocks: list[AnyBlock] = []
        self._left = room.bytes // ROWS_PART - held if room and room.budget else float("inf")
        self._folder = room.scratch if room else None
        self._scratch: Scratch | None = None

    def add(self, block: Block) -> bool:
        """Returns whether the block's own arrays are kept."""
        self._left -= block.offsets.nbytes + block.items.nbytes
        if self._left < 0:
            self._scratch = self._scratch or Scratch(self._folder)
        self.blocks.append(block if self._scratch is None else Spilled.of(block, self._scratch))
        return self._scratch is None
