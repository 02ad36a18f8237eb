"""A program's state, and its file, which any number of ranks can resume from."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bspmine.device.arrays import Array, to_host
from bspmine.errors import InputError
from bspmine.runtime.world import World
from costmodel.files import PathLike, replacing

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

    def save(self, world: World, state: State, steps: int) -> None:
        arrays: dict[str, Any] = {}
        for name, value in state.items():
            if isinstance(value, Keyed):
                ids = world.gather(to_host(value.ids), label="checkpoint ids")
                values = world.gather(to_host(value.values), label="checkpoint values")
                if ids is not None and values is not None:
                    order = np.argsort(ids)
                    arrays[f"ids:{name}"], arrays[f"values:{name}"] = ids[order], values[order]
            else:
                arrays[f"replicated:{name}"] = to_host(value)
        if world.rank == 0:
            about = json.dumps({"format": FORMAT, "identity": self.identity, "steps": steps})
            with replacing(self.path) as draft, draft.open("wb") as file:
                np.savez(file, about=about, **arrays)
        world.barrier(label="checkpoint")

    def load(self, world: World, start: State) -> tuple[State, int]:
        """The saved state and its step count, or `start`. Keyed arrays keep the ids that `start` gives."""
        if not world.broadcast(Path(self.path).exists(), label="find checkpoint")[0]:
            return start, 0
        try:
            with np.load(self.path, allow_pickle=False) as saved:
                about = json.loads(saved["about"].item())
                if about["format"] != FORMAT:
                    raise InputError(f"{self.path}: has format {about['format']}; upgrade bspmine")
                if about["identity"] != self.identity:
                    raise InputError(f"{self.path}: was saved from other data or options; choose another path")
                return _restore(saved.files, saved.__getitem__, start), about["steps"]
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{self.path}: is not a whole checkpoint of this program; remove it") from None


def _restore(entries: list[str], read: Callable[[str], Array], start: State) -> State:
    state: State = {}
    for entry in entries:
        kind, _, name = entry.partition(":")
        if kind == "replicated":
            state[name] = read(entry)
        elif kind == "ids":
            saved, mine = read(entry), to_host(start[name].ids)
            if not np.isin(mine, saved).all():
                raise KeyError(name)
            state[name] = Keyed(mine, read(f"values:{name}")[np.searchsorted(saved, mine)])
    return state
