"""Read a rank's part of a text file, in chunks of whole lines.

The ranks divide the files by their stored bytes, without looking at them. A *span* is such a range of bytes, and it
owns the lines that begin in it. So every line has exactly one owner, wherever the spans happen to end.

A file's *content* is its text as UTF-8, which for gzip and for other encodings differs from the *stored* bytes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from bspmine.backend.arrays import Bytes
from bspmine.backend.kernel import kernel
from bspmine.data.files import File
from bspmine.data.layout import Layout
from bspmine.data.transcoding import Transcoder
from bspmine.errors import InputError

CHUNK_BYTES = 2**19
WORKLOAD = "bspmine.data.baskets.workload:reading"
"""The sample jobs on which calibration times the kernels that read."""
TEXT_WORKLOAD = "bspmine.data.text_workload:reading"
"""Those for the kernels that only unusual forms of text need."""

_PADDING = 16
"""The spare bytes after a chunk. Compiled parsers read 8 bytes at a time, and so may read past its end."""
_SEARCH_BYTES = 4096
_NEAR_DIVISOR = 16
"""Two bytes are near if no more lies between them than the mean span divided by this."""

Span = tuple[int, int]
"""The start and the stop of a range of stored bytes."""

Cut = Callable[[bytearray, int], int]
"""A function of a buffer and its filled length. It returns the end of the last whole record, or 0 if there is none."""


class TextChunk(NamedTuple):
    """Whole lines of a file, which begin at a `position` in it.

    `text` is a view of a buffer that has spare bytes after it. The next chunk overwrites that buffer.
    A chunk that `is_last` has all the bytes that were left, uncut, and one more line feed than the file has there.
    A chunk that was transcoded has an `end`, since its length does not tell its `stop`.
    """

    text: Bytes
    position: int
    is_last: bool = False
    end: int | None = None

    @property
    def stop(self) -> int:
        """The position that follows the chunk."""
        if self.end is not None:
            return self.end
        return self.position + len(self.text) - self.is_last


def after_last_line(buffer: bytearray, filled: int) -> int:
    """Return the end of the last whole line in `buffer[:filled]`, or 0 if there is none."""
    last = buffer.rfind(b"\n", 0, filled)
    if last < 0:
        last = buffer.rfind(b"\r", 0, filled)
    return last + 1


def starts_of(files: Sequence[File]) -> list[int]:
    """Return where each file begins if they are laid end to end, and then where the last one ends."""
    return list(accumulate([file.size for file in files], initial=0))


def span_of_rank(files: Sequence[File], layout: Layout, rank: int) -> Span:
    """Return a rank's span of all the files laid end to end.

    An edge that lies near the end of a gzip file moves there, or a second rank would inflate the file for a few rows.
    """
    file_starts = starts_of(files)
    size = file_starts[-1]
    most_distance = size // (_NEAR_DIVISOR * len(layout.weights))

    def moved(edge: int) -> int:
        index = bisect_right(file_starts, edge) - 1
        if edge == size or not (files[index].gzipped or files[index].kind == "gzip"):
            return edge
        nearest = min(file_starts[index : index + 2], key=lambda start: abs(start - edge))
        return nearest if abs(nearest - edge) <= most_distance else edge

    start, stop = layout.local_range(size, rank)
    return moved(start), moved(stop)


def spans_by_file(files: Sequence[File], spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    """Cut spans of all the files laid end to end into spans of single files. Each comes with its file's index."""
    file_starts = starts_of(files)
    file_spans = []
    for start, stop in spans:
        first_file = bisect_right(file_starts, start) - 1
        stop_file = min(bisect_left(file_starts, stop), len(files))
        for index in range(first_file, stop_file):
            start_in_file = max(start - file_starts[index], 0)
            stop_in_file = min(stop - file_starts[index], files[index].size)
            if start_in_file < stop_in_file:
                file_spans.append((index, (start_in_file, stop_in_file)))
    return iter(sorted(file_spans, key=lambda entry: entry[0]))


def read_chunks(
    file: File, body: int, span: Span, cut: Cut | None = None, size: int = 0, split: Cut | None = None
) -> Iterator[TextChunk]:
    """Yield the chunks that a span owns.

    Parameters
    ----------
    file, span
        The file, and this rank's range of its stored bytes.
    body
        The byte of the content at which the data begins, after any titles and header.
    cut
        Finds the end of the last record, for a file in which a line end need not end a record. The span's first line
        must then begin a record.
    size
        The least size of a chunk of plain text, if that is more than `CHUNK_BYTES`.
    split
        Finds a place at which to break a line that fills a whole chunk. That chunk then has no line end, and the line
        goes on in the next. Without it, the chunk grows until the line fits.
    """
    if file.kind == "text":
        return _chunks_by_seeking(file, body, span, cut or after_last_line, size, split)
    return _chunks_from_top(file, body, span, cut or after_last_line, split)


def _chunks_by_seeking(
    file: File, body: int, span: Span, cut: Cut, size: int, split: Cut | None
) -> Iterator[TextChunk]:
    """Yield a span's chunks of plain text, reading only the lines that the span owns."""
    start, stop = span
    with file.open() as (content, stored):
        first = body if start <= body else next_line_start(file, stored, start, stop)
        if first >= stop:
            return
        end = next_line_start(file, stored, stop, file.size)
        content.seek(first)
        capacity = min(max(CHUNK_BYTES, size), end - first + 1)
        if isinstance(content, Transcoder):
            content.stop_at(end)
            yield from _chunks_of(file, content, None, cut, capacity, split)
        else:
            yield from _chunks_of(file, content, end - first, cut, capacity, split)
        if stored.tell() < end:
            raise InputError(f"{file.path}: shrank while it was being read; run again once it is whole")


def _chunks_from_top(file: File, body: int, span: Span, cut: Cut, split: Cut | None) -> Iterator[TextChunk]:
    """Yield a span's chunks of a gzip file, which cannot be entered at any byte.

    Every rank reads from the top, and so cuts the same chunks. It keeps those that begin while the position in the
    stored bytes lies in its span.
    """
    start, stop = span
    with file.open() as (content, stored):
        content.seek(body)
        stored_position = 0
        for chunk in _chunks_of(file, content, None, cut, CHUNK_BYTES, split):
            # This is looked at first, as the caller may change the chunk.
            ends_line = int(chunk.text[-1]) in b"\r\n"
            if stored_position >= start:
                yield chunk
            # The position stands still inside a split line, so that one rank gets all of that line.
            if ends_line:
                stored_position = min(stored.tell(), file.size - 1)
            if stored_position >= stop:
                return


def next_line_start(file: File, stored: BinaryIO, position: int, stop: int) -> int:
    """Return where the first line begins at or after `position`. The search ends once it has passed `stop`."""
    unit_bytes, up_to_line_end = _line_pattern(file.encoding or "utf-8")
    stored.seek((position - 1) // unit_bytes * unit_bytes)
    while stored.tell() < stop:
        text = stored.read(_SEARCH_BYTES)
        if not text:
            break
        line = up_to_line_end.match(text)
        if line:
            return stored.tell() - len(text) + line.end()
        if stored.tell() - position > file.line_limit:
            raise file.line_too_long(position)
    return stored.tell()


@cache
def _line_pattern(encoding: str) -> tuple[int, re.Pattern[bytes]]:
    """Return the bytes of a line end in a seekable encoding, and a pattern for the stored text up to the first."""
    line_ends = [sign.encode(encoding) for sign in "\r\n"]
    unit_bytes = len(line_ends[0])
    escaped = [re.escape(line_end) for line_end in line_ends]
    if unit_bytes == 1:
        return 1, re.compile(b"[^%b]*+." % b"".join(escaped), re.DOTALL)
    return unit_bytes, re.compile(b"(?:.{%d})*?(?:%b)" % (unit_bytes, b"|".join(escaped)), re.DOTALL)


@kernel("bytes", workload=WORKLOAD)
def fetch(content: Any, into: memoryview) -> tuple[int, tuple[int]]:
    """Fill a buffer from an open binary file. Return the bytes that were read, which are also the units."""
    n_bytes = content.readinto(into)
    return n_bytes, (n_bytes,)


@kernel("bytes", workload=WORKLOAD)
def inflate(content: Any, into: memoryview) -> tuple[int, tuple[int]]:
    """Do as `fetch` does, for a gzip file, which has a rate of its own. The units are the bytes that come out."""
    n_bytes = content.readinto(into)
    return n_bytes, (n_bytes,)


@kernel("bytes", workload=TEXT_WORKLOAD)
def transcode(content: Any, into: memoryview) -> tuple[int, tuple[int]]:
    """Do as `fetch` does, for a file in another encoding. The units are the bytes of UTF-8 that come out."""
    n_bytes = content.readinto(into)
    return n_bytes, (n_bytes,)


def _chunks_of(
    file: File, content: BinaryIO, remaining: int | None, cut: Cut, usual_capacity: int, split: Cut | None
) -> Iterator[TextChunk]:
    """Yield the next `remaining` bytes of the content in chunks, or all of them if that is None."""
    read = transcode if file.encoding else fetch
    if file.kind == "gzip":
        read = inflate
    capacity = usual_capacity
    buffer = bytearray(capacity + _PADDING)
    filled = 0
    position = content.tell()
    while True:
        n_wanted = capacity - filled
        if remaining is not None:
            n_wanted = min(n_wanted, remaining)
        n_read = read(content, memoryview(buffer)[filled : filled + n_wanted])
        filled += n_read
        if remaining is not None:
            if n_read < n_wanted:
                return  # The file has shrunk.
            remaining -= n_read

        is_last_chunk = filled < capacity
        if is_last_chunk:
            if filled:
                buffer[filled] = ord("\n")  # The file's last line may lack its end.
                yield TextChunk(np.frombuffer(buffer, np.uint8, filled + 1), position, True, content.tell())
            return

        end = cut(buffer, filled)
        if split and not end:
            end = split(buffer, filled)
        if end:
            stop = content.position_of(buffer[end:filled]) if isinstance(content, Transcoder) else position + end
            yield TextChunk(np.frombuffer(buffer, np.uint8, end), position, end=stop)
            # The unfinished record moves to the front, and begins the next chunk.
            buffer[: filled - end] = buffer[end:filled]
            filled -= end
            position = stop
            # After a long line, the chunks go back to their usual size.
            capacity = usual_capacity if filled < usual_capacity else filled + usual_capacity
        elif capacity >= file.line_limit:
            raise file.line_too_long(position)
        else:
            capacity = min(capacity + max(usual_capacity, capacity // 4), file.line_limit)

        if len(buffer) < capacity + _PADDING:
            # A new buffer is needed, as one that a chunk still views cannot be resized.
            buffer = buffer + bytearray(capacity + _PADDING - len(buffer))
