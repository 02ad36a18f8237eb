"""Compile functions for the CPU with numba, from their annotations, into a cache on disk."""

import inspect
import logging
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {int: "int64", float: "float64", bool: "boolean"}
# Without numba's allocator there is no reference counting to slow a loop that passes arrays to helpers.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _FirstCompileNotice(event.Listener):
    """numba sends this event only when its cache has no entry."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("bspmine").warning("compiling kernels; later runs take them from the cache")

    def on_end(self, _: object) -> None:
        pass


_NOTICE = _FirstCompileNotice()


def _compile(function: F, nogil: bool) -> F:
    kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = "".join(f"{_SCALARS.get(kind) or typing.get_args(kind)[1]}, " for kind in kinds)
    signatures = dict.fromkeys(f"({signature.replace('real', real)})" for real in ("float32", "float64"))
    with event.install_listener("numba:compile", _NOTICE):
        return numba.njit(list(signatures), cache=True, nogil=nogil, **_OPTIONS)(function)


def compiled(function: F) -> F:
    """Compile now, for the one signature that the annotations give, so that no timed call compiles.

    One that has `Reals` and the like is compiled twice: with all of those float32, and with all float64.

    Compiled code allocates nothing: its caller passes results and scratch space in.

    The cache notices a change to the function's own file only. After editing an `inlined` function or an
    intrinsic that other files use, run `make clean`.
    """
    return _compile(function, nogil=True)


def compiled_with_gil(function: F) -> F:
    """As `compiled`, for code that calls the Python interpreter."""
    return _compile(function, nogil=False)


def inlined(function: F) -> F:
    """A small helper that only compiled code calls."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


@inlined
def at(index: Any) -> Any:
    """An index that is known not to be negative, which spares a hot loop numba's check for that."""
    return numba.uint64(index)
