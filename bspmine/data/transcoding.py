"""Read text of another encoding as UTF-8, which is all that the parsers know.

An encoding is *seekable* if decoding can begin at any line, and if its line ends can be found in the stored bytes.
A rank can then read its own part of a file, whose positions count the stored bytes. Any other text is read from its
top, as gzip is, and its positions count the bytes of UTF-8.
"""

import codecs
import io
from collections.abc import Callable
from functools import cache
from typing import BinaryIO

BYTE_ORDERS = {"utf-16": ("utf-16-le", "utf-16-be"), "utf-32": ("utf-32-le", "utf-32-be")}
"""The encodings whose text begins with a byte order mark, and the two that each may stand for."""

_WIDE = frozenset(name for names in BYTE_ORDERS.values() for name in names)
_DOUBLE_BYTE = frozenset(["big5", "cp932", "cp949", "cp950", "gb18030", "gb2312", "gbk", "shift_jis"])
"""In these, no character holds the byte of a line end, and each has one length."""
_LEAST_BLOCK_BYTES = 2**10
_MOST_BLOCK_BYTES = 2**16


@cache
def is_seekable(encoding: str) -> bool:
    """Tell whether an encoding, by Python's name for it, is seekable.

    >>> is_seekable("cp1252"), is_seekable("utf-16-le"), is_seekable("iso2022_jp")
    (True, True, False)
    """
    if encoding in _WIDE or encoding in _DOUBLE_BYTE:
        return True
    return all(_stands_alone(byte, encoding) for byte in range(256))


def _stands_alone(byte: int, encoding: str) -> bool:
    """Tell whether a byte is a whole character or none at all, so that a decoder does not wait for the next."""
    try:
        return len(codecs.getincrementaldecoder(encoding)().decode(bytes([byte]))) == 1
    except UnicodeError:
        return True


class Transcoder(io.BufferedIOBase):
    """A stream of UTF-8, which decodes a `source` of bytes in an `encoding`.

    Its positions are those of the source if it `is_seekable`, and it may then be entered only at a line's start.
    `fault` gives the error for bytes of another encoding at a position. Without it, such bytes are replaced.
    """

    def __init__(
        self, source: BinaryIO, encoding: str, is_seekable: bool, fault: Callable[[int], Exception] | None
    ) -> None:
        self._source = source
        self._encoding = encoding
        self._is_seekable = is_seekable
        self._fault = fault
        self._errors = "strict" if fault else "replace"
        self._decoder = codecs.getincrementaldecoder(encoding)(self._errors)
        self._ready = bytearray()
        self._n_decoded = 0
        self._stop: int | None = None

    def readable(self) -> bool:
        return True

    def peek(self, size: int = 1) -> bytes:
        self._decode(size)
        return bytes(self._ready[:_LEAST_BLOCK_BYTES])

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0, "a file is not read whole"
        self._decode(size)
        text = bytes(self._ready[:size])
        del self._ready[:size]
        return text

    read1 = read

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        assert whence == io.SEEK_SET
        if self._is_seekable:
            self._restart(position)
            return position
        if position < self.tell():
            self._restart(0)
        while self.read(min(position - self.tell(), _MOST_BLOCK_BYTES)):
            pass
        return self.tell()

    def tell(self) -> int:
        return self.position_of(b"")

    def position_of(self, last_read: bytes | bytearray) -> int:
        """Return where some text begins that was the last to be read. It must begin with a whole character."""
        if not self._is_seekable:
            return self._n_decoded - len(self._ready) - len(last_read)
        undecoded, _ = self._decoder.getstate()
        stored = (last_read + self._ready).decode().encode(self._encoding)
        return self._source.tell() - len(undecoded) - len(stored)

    def stop_at(self, position: int) -> None:
        """Make the text of a seekable encoding end at this position."""
        self._stop = position

    def _restart(self, source_position: int) -> None:
        self._source.seek(source_position)
        self._decoder.reset()
        self._ready.clear()
        self._n_decoded = 0

    def _decode(self, size: int) -> None:
        """Decode until so many bytes of UTF-8 are ready, or the text ends."""
        while len(self._ready) < size:
            n_bytes = min(max(size - len(self._ready), _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
            if self._stop is not None:
                n_bytes = min(n_bytes, self._stop - self._source.tell())
            block = self._source.read(n_bytes)
            text = self._decoded(block)
            self._ready += text
            self._n_decoded += len(text)
            if not block:
                return

    def _decoded(self, block: bytes) -> bytes:
        """Return the next block of the source as UTF-8. An empty one ends the text."""
        _, state = self._decoder.getstate()
        try:
            return self._decoder.decode(block, final=not block).encode(errors=self._errors)
        except UnicodeError as error:
            assert self._fault
            raise self._fault(self._position_of_error(error, state)) from None

    def _position_of_error(self, error: UnicodeError, state: int) -> int:
        """Return where the last block failed to decode. The decoder began it in this `state`."""
        if not isinstance(error, UnicodeDecodeError):  # It does not say where.
            return self._source.tell() if self._is_seekable else self._n_decoded
        if self._is_seekable:
            return self._source.tell() - len(error.object) + error.start
        self._decoder.setstate((b"", state))
        good_text = self._decoder.decode(error.object[: error.start])
        return self._n_decoded + len(good_text.encode(errors="replace"))
