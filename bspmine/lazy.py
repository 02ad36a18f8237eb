"""References to code by name, so that declaring something does not import numba or sympy."""

import functools
from collections.abc import Callable, Mapping
from importlib import import_module
from operator import attrgetter
from typing import Any

_module = functools.cache(import_module)  # a second import costs more than a small job can spare


Reference = str | Callable[..., Any]


def resolve(reference: Reference) -> Any:
    """Import and return what `package.module:name` refers to. A function stands for itself.

    >>> resolve("math:sqrt")(9)
    3.0
    """
    if callable(reference):
        return reference
    module, name = reference.split(":")
    return attrgetter(name)(_module(module))


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its submodule on first use."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve(f"{package}.{homes[name]}:{name}")

    return find
