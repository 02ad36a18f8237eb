"""The cache of machine code on disk. An entry that is out of date or damaged counts as missing, and is rebuilt."""

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from bspmine.device.fingerprint import fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _Entries:
    """The files of one function, one for each signature and processor.

    A file starts with a checksum of its contents and of the function's fingerprint, so one comparison finds both
    damage and a change to the sources.
    """

    def __init__(self, folder: str, stem: str, sources: bytes) -> None:
        self._folder = Path(folder)
        self._stem = stem
        self._sources = sources

    def _path(self, key: object) -> Path:
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self._folder / f"{self._stem}.{name}.nbc"

    def _checksum(self, key: object, contents: bytes) -> bytes:
        return hashlib.sha256(self._sources + repr(key).encode() + contents).digest()

    def load(self, key: object) -> Any:
        """Return the compiled function under a key, or None."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = stored[:_CHECKSUM_BYTES]
        contents = stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, contents):
            return None
        return pickle.loads(contents)

    def save(self, key: object, code: Any) -> None:
        """Store a compiled function. If the disk is full, the job goes on and the next one compiles again."""
        contents = dumps(code)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(self._checksum(key, contents) + contents)
            os.replace(draft, self._path(key))
        except OSError:
            with suppress(OSError):
                draft.unlink()


class CodeCache(FunctionCache):
    """numba's cache, keyed on all the sources of a function rather than on the date of its own file."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        super().__init__(function)
        sources = fingerprint(function) + repr(options).encode()
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, sources)
