"""A rank's rows while they are being read."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bspmine.data.names import MISSING
from bspmine.data.tables.source import Plan
from bspmine.data.tables.table import Keeper, Values
from bspmine.device.arrays import Array, Int32s
from bspmine.runtime.room import Room

MOST_CATEGORIES = 2**16
WORKLOAD = "bspmine.data.tables.workload:reading"
BLANKS = "".join(map(chr, range(33))) + "\u00a0"
_MOST_CELLS = 2**27
"""That are set aside on the word of the first rows, which may be much shorter than the rest."""


class Collected:
    """One column. It is taken for numbers until a word turns up.

    `word` and `infinite` are the first such values, with their places.
    """

    def __init__(self, is_text: bool) -> None:
        self.values = Values()
        self.codes: dict[str, int] | None = {} if is_text else None
        self.has_numbers = False
        self.word: str | None = None
        self.infinite: str | None = None

    @property
    def overflows(self) -> bool:
        return len(self.codes or ()) > MOST_CATEGORIES

    def check_finite(self, numbers: Array, place: Callable[[int], str]) -> None:
        if self.infinite is None and np.isinf(numbers).any():
            self.infinite = place(int(np.isinf(numbers).argmax()))

    def meet_word(self, word: str, place: str) -> None:
        self.codes, self.word = {}, f"{place} has {word.strip()!r}"

    def coded(self, names: Iterable[str]) -> Int32s:
        """-1 for a missing value."""
        codes = self.codes
        assert codes is not None
        return np.array([-1 if n.lower() in MISSING else codes.setdefault(n, len(codes)) for n in names], np.int32)


def _side_by_side(columns: Sequence[Array | None], rows: int) -> list[Array]:
    """Words for so many rows of each, in one array. A gap between two would fill memory too, if pages are large."""
    ends = np.cumsum([0 if values is None else -(-rows * values.itemsize // 8) for values in columns])
    return np.split(np.empty(ends[-1], np.uint64), ends[:-1])


class Collector:
    """Rows are numbered from 0. The reader counts the `bytes` that it has seen, of about `size` in all.

    With no budget, rows go into a few arrays that are sized by those, since large pages are far cheaper to fill.
    """

    def __init__(self, plan: Plan, text: frozenset[int], size: int = 0, room: Room | None = None) -> None:
        self.columns = [Collected(position in text) for position in plan.wanted]
        self.kept: list[list[str]] = [[] for _ in plan.kept]
        self.rows, self.bytes, self._size = 0, 0, size
        self._keeper = Keeper(room) if room and room.budget else None
        self._spaces: list[Array] = []
        self._first, self._end = 0, 0
        self._kinds: Sequence[object] = []

    def add(self, columns: Sequence[Array | None], rows: int) -> None:
        """Copies them. None stands for a column with too many categories."""
        stop, kinds = self.rows + rows, [None if values is None else values.dtype for values in columns]
        if not self._keeper and (stop > self._end or kinds != self._kinds):
            left = int(1.05 * stop * self._size / self.bytes) - self.rows if self.bytes else 0
            wanted = max(rows, self.rows // 4, min(left, _MOST_CELLS // len(columns)))
            self._spaces, self._kinds = _side_by_side(columns, wanted), kinds
            self._first, self._end = self.rows, self.rows + wanted
        for index, (own, values) in enumerate(zip(self.columns, columns, strict=True)):
            own.has_numbers |= own.codes is None
            if values is None:
                continue
            if self._keeper:
                own.values.add(self.rows, self._keeper.keep(values.copy()))
                continue
            if own.values.firsts[-1:] == [self._first]:
                del own.values.firsts[-1], own.values.chunks[-1]
            space = self._spaces[index].view(values.dtype)[: stop - self._first]
            space[self.rows - self._first :] = values
            own.values.add(self._first, space)
        self.rows = stop
