"""References to code by name, so that declaring something does not import numba or sympy."""

from importlib import import_module
from typing import Any


def resolve(reference: str) -> Any:
    """Import and return what `package.module:name` refers to.

    >>> resolve("math:sqrt")(9)
    3.0
    """
    module, name = reference.split(":")
    return getattr(import_module(module), name)
