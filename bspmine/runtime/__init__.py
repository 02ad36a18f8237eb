"""The BSP runtime: `run` starts a program on every rank and hands it a `World`."""

from bspmine.device.kernel import kernel
from bspmine.runtime.checkpoints import Checkpoints, Keyed, State
from bspmine.runtime.driver import drive
from bspmine.runtime.randomness import random_stream
from bspmine.runtime.start import Outcome, run
from bspmine.runtime.world import World

__all__ = ["Checkpoints", "Keyed", "Outcome", "State", "World", "drive", "kernel", "random_stream", "run"]
