"""Parallel data mining on MPI that predicts what a job will cost before it runs."""

import time
from typing import TYPE_CHECKING, Any

from bspmine.lazy import resolve

__version__ = "0.1.0"

_IMPORTED_AT = time.time()

if TYPE_CHECKING:
    from bspmine.algorithms.itemsets.model import Itemsets
    from bspmine.api.inputs import local, read_baskets
    from bspmine.api.itemsets import frequent_itemsets
    from bspmine.api.planning import calibrate, compare, load, predict
    from bspmine.errors import InputError

_HOMES = {
    "InputError": "errors",
    "Itemsets": "algorithms.itemsets.model",
    "calibrate": "api.planning",
    "compare": "api.planning",
    "frequent_itemsets": "api.itemsets",
    "load": "api.planning",
    "local": "api.inputs",
    "predict": "api.planning",
    "read_baskets": "api.inputs",
}

__all__ = [
    "InputError",
    "Itemsets",
    "calibrate",
    "compare",
    "frequent_itemsets",
    "load",
    "local",
    "predict",
    "read_baskets",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bspmine' has no attribute {name!r}")
    return resolve(f"bspmine.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
