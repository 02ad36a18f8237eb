"""How much a rank may hold, and where the rest goes."""

import numbers
import re
import tempfile
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bspmine.errors import InputError
from bspmine.runtime import resources
from costmodel.words import size

if TYPE_CHECKING:
    from bspmine.runtime.world import World

RESERVE = 40 * 2**20
"""Of a budget, what is left for code that is loaded later, for buffers and for the allocator's waste."""
LEAST = 16 * 2**20
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([KMGT])(?:i?B)?|B)", re.IGNORECASE)


@dataclass(frozen=True)
class Room:
    """The `bytes` that every rank has for data, and the least that one has on a GPU, if any has one.

    Under a `budget`, what does not fit goes to files in `scratch`.
    """

    bytes: int
    device_bytes: int | None = None
    budget: int | None = None
    scratch: str | None = None

    @classmethod
    def of_node(cls, share: int) -> "Room":
        return cls(2 * share // 3)

    @classmethod
    def within(cls, budget: int, idle: int, scratch: str | None = None) -> "Room":
        if budget < idle + RESERVE + LEAST:
            least = -(-(idle + RESERVE + LEAST) // 2**24) * 16
            raise InputError(
                f"--memory {size(budget)} is too little, as a rank takes {size(idle)} when idle; give {least}M or more"
            )
        return cls(budget - idle - RESERVE, None, budget, scratch)

    def __str__(self) -> str:
        return f"--memory {size(self.budget)}" if self.budget else f"a rank's {size(self.bytes)} of free memory"


def parse_budget(memory: Any) -> int | None:
    """A number is bytes. Text needs a unit, since to SLURM a bare number means megabytes.

    >>> parse_budget("512M"), parse_budget("1.5 gb"), parse_budget(10**9)
    (536870912, 1610612736, 1000000000)
    """
    if memory is None:
        return None
    if found := _SIZE.fullmatch(str(memory).strip()):
        budget = int(float(found[1]) * 1024 ** "BKMGT".index((found[2] or "B").upper()))
    else:
        budget = int(float(memory)) if isinstance(memory, numbers.Real) and 0 < float(memory) < 2**62 else 0
    if not 0 < budget < 2**62:
        raise InputError(f"--memory takes a size with its unit, such as 512M or 2G, not {memory}")
    return budget


def check_scratch(scratch: str | None, flag: str = "--scratch") -> None:
    try:
        tempfile.TemporaryFile(dir=scratch).close()
    except OSError as error:
        folder = scratch or tempfile.gettempdir()
        raise InputError(f"{folder}: cannot take scratch files ({error.strerror}); give another {flag}") from None


def agree_on_room(world: "World", budget: int | None, scratch: str | None) -> None:
    """Set `world.room` to what all ranks can keep to, so that they cut their work alike.

    Ranks that are threads pool their budgets, as they share one process.
    """
    sharing = world.size if world.transport == "threads" else 1
    idle = resources.resident_memory() // sharing if budget else 0
    own = [-world.room.bytes, -(world.gpu.memory if world.gpu else 2**62), idle]
    free, device, idle = map(abs, world.allreduce(own, "max", label="room").tolist() if world.size > 1 else own)
    if budget:
        check_scratch(scratch)
        free = min(free, Room.within(budget, idle).bytes)
    world.room = Room(free, None if device == 2**62 else 2 * device // 3, budget, scratch)
