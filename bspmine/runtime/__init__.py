"""The BSP runtime: `run` starts a program on every rank and hands it a `World`."""

from typing import TYPE_CHECKING

from bspmine.lazy import exports

if TYPE_CHECKING:
    from bspmine.runtime.checkpoints import Checkpoints, Keyed, State
    from bspmine.runtime.driver import drive
    from bspmine.runtime.randomness import random_stream
    from bspmine.runtime.start import Outcome, kernel, run
    from bspmine.runtime.world import World

__all__ = ["Checkpoints", "Keyed", "Outcome", "State", "World", "drive", "kernel", "random_stream", "run"]

__getattr__ = exports(
    __name__,
    {
        **dict.fromkeys(["Checkpoints", "Keyed", "State"], "checkpoints"),
        **dict.fromkeys(["Outcome", "kernel", "run"], "start"),
        "World": "world",
        "drive": "driver",
        "random_stream": "randomness",
    },
)
