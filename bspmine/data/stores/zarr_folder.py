"""Read a folder of Zarr, in format 2 or 3, with zarr.

Only the folders of groups are listed, and never those of arrays, which may have millions of chunks. An array's codecs
are checked before zarr sees it, since a codec such as pickle would run code from the file.
"""

import asyncio
import base64
import json
import os
import struct
import warnings
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from zarr.api.asynchronous import open_array
from zarr.storage import LocalStore

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.finding import ZARR_METADATA
from bspmine.data.stores.arrays import (
    ATTRIBUTES,
    READ_UNITS,
    WORKLOAD,
    Check,
    Compression,
    ReadInto,
    StoredArray,
    StoredGroup,
)
from bspmine.errors import InputError
from costmodel.files import loading

_DEFLATE_CODECS = {"gzip", "zlib", "bz2", "lzma"}
"""Deflate, and the codecs that are slower still."""
_COMPRESSING_CODECS = {"blosc", "zstd", "lz4", "zfpy", "pcodec"}
_PLAIN_CODECS = {
    *("bytes", "transpose", "sharding_indexed", "vlen-utf8", "vlen-bytes", "shuffle", "delta", "astype", "packbits"),
    *("fixedscaleoffset", "quantize", "bitround", "crc32", "crc32c", "adler32", "fletcher32", "jenkins_lookup3"),
}
_KNOWN_CODECS = _DEFLATE_CODECS | _COMPRESSING_CODECS | _PLAIN_CODECS
_BLOSC_HEADER = struct.Struct("<12xI")
"""It ends with the number of bytes in the chunk."""


class _InlineExecutor(ThreadPoolExecutor):
    """Runs each task at once, in the caller's thread. asyncio accepts no executor of another class."""

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(task(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class _ArrayFolder(LocalStore):
    """An array's folder, which refuses a chunk of Blosc that was cut short. Blosc would read on past its end."""

    holds_blosc = False

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if self.holds_blosc and chunk is not None:
            header = chunk[: _BLOSC_HEADER.size].to_bytes()
            if len(chunk) < _BLOSC_HEADER.size or len(chunk) < _BLOSC_HEADER.unpack(header)[0]:
                raise ValueError(f"the chunk {key} is cut short")
        return chunk


@contextmanager
def open_zarr(path: str) -> Iterator["ZarrFolder"]:
    """Open a folder for reading.

    zarr's own loop would read and decode in a pool of threads. This one stays in the rank's thread, so that the rank
    keeps to its cores, and a simulation counts its time and its bytes.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_InlineExecutor())
    try:
        yield ZarrFolder(path, loop)
    finally:
        loop.close()


class ZarrFolder:
    """An open folder, as a `Store`."""

    def __init__(self, path: str, loop: asyncio.AbstractEventLoop) -> None:
        self._path = path
        self._loop = loop
        self._opened: dict[str, Any] = {}

    def node(self, path: str) -> StoredArray | StoredGroup | None:
        folder = self._folder(path)
        if ".." in path.split("/") or not _has_metadata(folder):
            return None
        with self._reporting_damage(path):
            metadata, attributes = _metadata_of(folder)
            if "shape" in metadata:
                return self._array(path, metadata, attributes)
            members = sorted(member.name for member in folder.iterdir() if _has_metadata(member))
            return StoredGroup(path, members, _known(attributes), key=os.path.realpath(folder))

    def _array(self, path: str, metadata: dict[str, Any], attributes: dict[str, Any]) -> StoredArray:
        codecs = set(_codec_names(metadata))
        shape = tuple(metadata["shape"])
        unknown = sorted(codecs - _KNOWN_CODECS)
        if unknown:
            problem = f"has the codec {unknown[0]!r}, which is never loaded; save plain numbers or strings"
            return StoredArray(path, shape, problem=problem)

        opened = self._open(path, holds_blosc="blosc" in codecs and "sharding_indexed" not in codecs)
        dimensions = metadata.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS", ())
        known = _known(attributes)
        if opened.dtype.kind == "f" and isinstance(known.get("_FillValue"), str):
            known["_FillValue"] = _unpacked_float(known["_FillValue"])
        return StoredArray(
            path,
            shape,
            opened.dtype,
            opened.chunks,
            _compression(codecs),
            reads_whole_chunks=True,
            dimensions=tuple(dimensions),
            attributes=known,
            fill_value=opened.metadata.fill_value,
        )

    def reader(self, array: StoredArray) -> ReadInto:
        if array.path not in self._opened:  # Its codecs are checked again, as it may have changed since.
            now = self.node(array.path)
            if not isinstance(now, StoredArray) or now.problem or now.row_shape != array.row_shape:
                raise InputError(f"{self._path}: changed while it was being read; run again once it is whole")

        def read_into(corner: tuple[int, ...], out: Array, check: Check | None = None) -> bool:
            selection = tuple(slice(first, first + length) for first, length in zip(corner, out.shape, strict=True))
            with self._reporting_damage(array.path):
                return read_zarr(array, lambda: self._wait_for(self._opened[array.path].getitem(selection)), out, check)

        return read_into

    def _folder(self, path: str) -> Path:
        return Path(self._path, path.lstrip("/"))

    def _open(self, path: str, holds_blosc: bool) -> Any:
        folder = self._folder(path)
        zarr_format = 3 if (folder / "zarr.json").exists() else 2
        with warnings.catch_warnings(action="ignore"):  # zarr warns of types and codecs that no standard has yet.
            store = _ArrayFolder(folder, read_only=True)
            self._opened[path] = self._wait_for(open_array(store=store, zarr_format=zarr_format, mode="r"))
        store.holds_blosc = holds_blosc
        return self._opened[path]

    def _wait_for(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # A thread can run only one loop, and a notebook's has its own.
            with ThreadPoolExecutor(1) as helper:
                return helper.submit(self._run, work).result()
        return self._run(work)

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return self._loop.run_until_complete(work)
        finally:
            # After one chunk's error, the reads of the others are still under way.
            unfinished = asyncio.all_tasks(self._loop)
            if unfinished:
                self._loop.run_until_complete(asyncio.gather(*unfinished, return_exceptions=True))

    @contextmanager
    def _reporting_damage(self, path: str) -> Iterator[None]:
        """Turn the errors in this block into one that names the array. Each codec has errors of its own."""
        with loading(self._path):
            try:
                yield
            except Exception as error:
                cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
                raise InputError(f"{self._folder(path)}: damaged Zarr ({cause}); write or copy it again") from None


@kernel(*READ_UNITS, workload=WORKLOAD)
def read_zarr(
    array: StoredArray, read: Callable[[], Array], out: Array, check: Check | None
) -> tuple[bool, tuple[float, ...]]:
    """Fill `out` with the values of an array that `read` returns, and check them as a `ReadInto` does."""
    out[...] = read()
    return check is not None and check(out.reshape(-1)), array.work_of(out)


def _has_metadata(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ZARR_METADATA)


def _metadata_of(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metadata and the attributes of an array or a group."""
    if (folder / "zarr.json").exists():
        metadata = json.loads((folder / "zarr.json").read_bytes())
        return metadata, metadata.get("attributes") or {}
    return _json_in(folder / ".zarray"), _json_in(folder / ".zattrs")


def _json_in(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name in ATTRIBUTES and value is not None}


def _codec_names(metadata: dict[str, Any]) -> Iterator[str]:
    """Yield the names of all codecs in an array's metadata, or in the configuration of a codec that has others."""
    for key in "compressor", "filters", "codecs", "index_codecs":
        listed = metadata.get(key) or []
        for codec in listed if isinstance(listed, list) else [listed]:
            if isinstance(codec, str):
                codec = {"name": codec}
            configuration = codec.get("configuration") or {}
            names = codec.get("id"), codec.get("name"), configuration.get("id")
            yield from (str(name).removeprefix("numcodecs.") for name in names if name is not None)
            yield from _codec_names(configuration)


def _compression(codecs: set[str]) -> Compression:
    if codecs & _DEFLATE_CODECS:
        return "deflate"
    return "other" if codecs & _COMPRESSING_CODECS else "none"


def _unpacked_float(text: str) -> float | str:
    """Return a fill value that xarray has written in format 3, as the Base64 of a float64. Leave any other text."""
    with suppress(ValueError, struct.error):
        return struct.unpack("<d", base64.b64decode(text, validate=True))[0]
    return text
