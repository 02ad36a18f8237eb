"""Read a rank's spans of some files once, and agree with the other ranks that all began at the right bytes.

A *span* is a range of a file's bytes, and has the records that begin in it. A quoted field of CSV may hold a line end,
so a rank guesses where its first record begins. The guess is right if the rank before it stopped there. If one is
wrong, all ranks scan their own spans for quotes, which settles it, and those that guessed wrong read again.

A wrong guess makes faults of its own, so a rank keeps its error until the guesses have been checked. Then only the
first error in the files is worded, which may mean counting lines from the top.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.chunks import Span
from bspmine.data.quotes import count_oddities
from bspmine.data.record_starts import CsvPart, ends_quoted, first_record
from bspmine.data.records import Records, records_in
from bspmine.errors import InputError
from bspmine.runtime.world import World

T = TypeVar("T")

_NOWHERE = -1


@dataclass
class _Attempt(Generic[T]):
    """What one reading of a rank's spans returned, or else the error that ended it."""

    result: T | None = None
    error: InputError | None = None

    @classmethod
    def of(cls, read: Callable[[], T]) -> "_Attempt[T]":
        try:
            return cls(result=read())
        except InputError as error:
            return cls(error=error)

    def returned(self) -> T:
        if self.error:
            raise InputError(str(self.error)) from None
        assert self.result is not None
        return self.result


class SpanReader:
    """Gives a rank the CSV records of its `spans`, each of which comes with the index of its file.

    `parts` has the files of those spans by their indices, in any format. On several ranks, the spans follow each other
    with no gap. On one rank they may be the windows of a sample, in order.
    """

    def __init__(self, world: World, parts: Mapping[int, CsvPart], spans: Sequence[tuple[int, Span]]) -> None:
        self._world = world
        self._parts = parts
        self._spans = spans
        self._starts_quoted: dict[tuple[int, Span], bool] = {}
        self._is_checked = False
        self._has_odd_quotes = False
        self._guessed_start = _NOWHERE
        self._stopped_at = _NOWHERE

    def records(self, index: int, span: Span, width: int, chunk_bytes: int = 0) -> Iterator[Records]:
        """Yield the records of one span, which have `width` fields. Only a function that `read` calls may use this."""
        part = self._parts[index]
        start, stop = span
        first = part.body
        with part.file.open() as (content, stored):
            if part.file.kind == "text":
                if start > part.body:
                    starts_quoted = self._starts_quoted.get((index, span))
                    found = first_record(part, content, stored, span, width, starts_quoted)
                    if found is None:
                        return
                    first, self._starts_quoted[index, span] = found
                    self._guessed_start = first
                span = first, stop
            self._stopped_at = first
            for records in records_in(part.file, content, first, span, part.separator, width, chunk_bytes):
                self._stopped_at = min(records.chunk.stop, part.file.size)
                self._look_for_doubt(records)
                yield records

    def _look_for_doubt(self, records: Records) -> None:
        """Nothing is read before a window of a sample, so only odd quotes or a fault can show that it began wrongly."""
        is_sample = self._world.size == 1 and self._guessed_start != _NOWHERE
        if is_sample and records.scan.has_quoted_line_end:
            _, n_stray_quotes, _ = count_oddities(records.text, ord(records.separator), records.width, False)
            self._has_odd_quotes |= n_stray_quotes > 0

    def read(self, read: Callable[[], T]) -> T:
        """Return what `read` does, once it is sure to have begun at the right byte.

        `read` goes through all spans from scratch, and makes no exchange. All ranks make the first call together.
        Later calls are each rank's own.
        """
        attempt = _Attempt.of(read)
        if self._is_checked:
            return attempt.returned()
        self._is_checked = True

        has_failed, is_wrong = self._compare(attempt)
        if is_wrong.any() and not has_failed[: is_wrong.argmax()].any():
            guesses = self._starts_quoted
            self._starts_quoted = self._scan_alone() if self._world.size == 1 else self._scan_together()
            if any(self._starts_quoted[key] != guess for key, guess in guesses.items()):
                del attempt  # Its rows must not be held beside the new ones.
                attempt = _Attempt.of(read)
            has_failed, _ = self._compare(attempt)

        if has_failed.any():
            first_failed = int(has_failed.argmax())
            message = str(attempt.error) if self._world.rank == first_failed else ""
            raise InputError(self._world.broadcast_object(message, first_failed, label="first fault"))
        return attempt.returned()

    def _compare(self, attempt: _Attempt[T]) -> tuple[Array, Array]:
        """Tell for each rank whether it has failed, and whether it began elsewhere than the rank before it stopped."""
        local = np.array([[attempt.error is not None, self._guessed_start, self._stopped_at]], np.int64)
        failures, starts, stops = self._world.allgather(local, label="record starts").T
        has_failed = failures > 0
        has_guessed = starts != _NOWHERE
        if self._world.size == 1:
            return has_failed, (has_failed | self._has_odd_quotes) & has_guessed

        # A rank whose span lies inside one line has stopped nowhere, and is passed over.
        ranks = np.arange(len(stops))
        last_reader = np.maximum.accumulate(np.where(stops != _NOWHERE, ranks, 0))
        stops_before = np.roll(stops[last_reader], 1)
        return has_failed, has_guessed & (starts != stops_before)

    def _scan_together(self) -> dict[tuple[int, Span], bool]:
        """Find out whether this rank's first span starts quoted, from how each lower rank's last span ends."""
        either_way = [False, True]
        endings = either_way
        if self._spans:
            index, span = self._spans[-1]
            part = self._parts[index]
            is_from_top = span[0] <= part.body
            if part.separator and part.file.kind == "text":
                endings = ends_quoted(part, span, [False, False] if is_from_top else either_way)
        endings_by_rank = self._world.allgather(np.array([endings], np.uint8), label="quoted line ends")

        starts_quoted = 0
        for its_endings in endings_by_rank[: self._world.rank].tolist():
            starts_quoted = its_endings[starts_quoted]
        return dict.fromkeys(self._spans[:1], bool(starts_quoted))

    def _scan_alone(self) -> dict[tuple[int, Span], bool]:
        """Find out which windows of a sample start quoted, by one pass over each file up to its last window."""
        starts_quoted = {}
        scanned: dict[int, tuple[int, bool]] = {}
        for index, span in self._spans:
            part = self._parts[index]
            if part.separator and part.file.kind == "text":
                position, is_quoted = scanned.get(index, (0, False))
                (is_quoted,) = ends_quoted(part, (position, span[0]), [is_quoted])
                scanned[index] = span[0], is_quoted
                starts_quoted[index, span] = is_quoted
        return starts_quoted
