"""A program's state, and its files, which any number of ranks can resume from."""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bspmine.device.arrays import Array, to_host
from bspmine.errors import InputError
from bspmine.runtime.world import World
from costmodel.files import PathLike, exists, loading, replacing

FORMAT = "bspmine-checkpoint/1"


class Keyed(NamedTuple):
    """This rank's rows of a spread-out array, with the global id of each."""

    ids: Array
    values: Array


State = dict[str, Any]
"""Named arrays: each is the same on all ranks, or `Keyed`."""


@dataclass
class Checkpoints:
    """Where and how often `drive` saves its state. It resumes from the file if that exists.

    `identity` stands for the data and the options: a file with another one is refused.
    """

    path: PathLike
    identity: str
    every_seconds: float = 600.0
    # What a request to stop calls: those that stop at a step's end, and those that save at once.
    _voters: list[Callable[[], None]] = field(default_factory=list, init=False, repr=False, compare=False)
    _savers: list[Callable[[], None]] = field(default_factory=list, init=False, repr=False, compare=False)

    def save(self, world: World, state: State, steps: int) -> None:
        arrays: dict[str, Any] = {}
        for name, value in state.items():
            if isinstance(value, Keyed):
                ids = world.gather(to_host(value.ids), label="checkpoint ids")
                values = world.gather(to_host(value.values), label="checkpoint values")
                if ids is not None and values is not None:
                    order = np.argsort(ids)
                    arrays[f"ids:{name}"], arrays[f"values:{name}"] = ids[order], values[order]
            elif world.rank == 0:
                arrays[f"replicated:{name}"] = to_host(value)
        if world.rank == 0:
            self.write(Path(self.path), arrays, steps)
        world.barrier(label="checkpoint")

    def load(self, world: World, start: State) -> tuple[State, int]:
        """The saved state and its step count, or `start`. Keyed arrays keep the ids that `start` gives."""
        if not world.broadcast(world.rank == 0 and exists(self.path), label="find checkpoint")[0]:
            return start, 0
        with self.read(Path(self.path)) as (about, saved):
            return _restore(saved, start), about["steps"]

    def write(self, path: Path, arrays: Mapping[str, Any], steps: int = 0) -> None:
        """It is on the disk before it takes the last one's place, as the node may be about to fail."""
        about = json.dumps({"format": FORMAT, "identity": self.identity, "steps": steps})
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, about=about, **arrays)
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def read(self, path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
        with opened(path) as (about, saved):
            if about["identity"] != self.identity:
                raise InputError(f"{path}: was saved from other data or options; choose another path")
            yield about, saved

    def ask_to_stop(self) -> bool:
        """Whether the ranks will stop by themselves, at the end of their step. If not, all that can be is now saved."""
        for call in [*self._savers, *self._voters]:
            call()
        return bool(self._voters)


@contextmanager
def opened(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    """Yield a checkpoint's description and its arrays, which are read as they are asked for."""
    with loading(path):
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as saved:
                about = json.loads(saved["about"].item())
                if about["format"] != FORMAT:
                    raise InputError(f"{path}: has format {about['format']}; upgrade bspmine")
                yield about, saved
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError(f"{path}: not all ranks can see it; try again, on nodes that share this folder") from None
        except (OSError, ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile):
            raise InputError(f"{path}: is not a whole checkpoint of this program; remove it") from None


def _restore(saved: Mapping[str, Array], start: State) -> State:
    state: State = {}
    for entry in saved:
        kind, _, name = entry.partition(":")
        if kind == "replicated":
            state[name] = saved[entry]
        elif kind == "ids":
            ids, mine = saved[entry], to_host(start[name].ids)
            if not np.isin(mine, ids).all():
                raise KeyError(name)
            state[name] = Keyed(mine, saved[f"values:{name}"][np.searchsorted(ids, mine)])
    return state
