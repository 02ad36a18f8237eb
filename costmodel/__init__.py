"""The BSP cost algebra: a superstep costs w + h·g + ℓ. It knows no algorithm.

Names load on first use, so that a rank that only writes a trace never imports sympy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from costmodel import collectives, strategies
    from costmodel.expressions import p
    from costmodel.profile import Profile
    from costmodel.program import Concurrent, Program, Repeat, Sequence, Superstep, Work
    from costmodel.trace import Trace

__all__ = [
    "Concurrent",
    "Profile",
    "Program",
    "Repeat",
    "Sequence",
    "Superstep",
    "Trace",
    "Work",
    "collectives",
    "p",
    "strategies",
]

_HOMES = {"p": "expressions", "Profile": "profile", "Trace": "trace"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'costmodel' has no attribute {name!r}")
    if name in ("collectives", "strategies"):
        return import_module(f"costmodel.{name}")
    return getattr(import_module(f"costmodel.{_HOMES.get(name, 'program')}"), name)
