"""A job as the user described it, checked before any work begins."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bspmine.algorithms.family import Family, Strategy
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.balance import Shares, parse_shares
from bspmine.runtime.devices import Request
from costmodel.files import PathLike
from costmodel.records import Data


@dataclass(frozen=True)
class Job:
    """`strategies` are those that the user left open. Looking at the data is a step of its own, `open`."""

    family: Family
    data: Any
    settings: Any
    reading: dict[str, Any]
    strategies: tuple[Strategy, ...]
    request: Request
    shares: Shares
    seed: int

    @classmethod
    def of(
        cls,
        family: Family,
        data: Any,
        options: Mapping[str, Any],
        strategy: str,
        device: str,
        gpu_ranks: Iterable[int] | None,
        shares: str | Iterable[float] = "auto",
        seed: int = 0,
    ) -> "Job":
        settings, reading = family.split_options(options)
        request = Request.parse(device, gpu_ranks)
        return cls(
            family, data, settings, reading, family.strategies_named(strategy), request, parse_shares(shares), seed
        )

    def open(self) -> Any:
        return resolve(self.family.data.open)(self.data, **self.reading)


def describe(source: Any) -> Data:
    return Data(source.name, source.size, str(source))


def writable_folder(path: PathLike) -> Path:
    """Make the folder if need be, and see that a file can be made in it."""
    try:
        os.makedirs(path, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except FileExistsError:
        raise InputError(f"{path}: is a file, not a folder; choose another --out") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); choose another --out") from None
    return Path(path)


def writable_file(path: PathLike) -> Path:
    target = Path(path)
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"{path}: is not a plain file; give --out a file name")
    writable_folder(target.parent)
    return target
