"""The jobs of the accuracy study, on generated data that calibration never sees."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from common import generate

from bspmine.data.tables.agrawal import Agrawal
from bspmine.data.tables.blobs import Blobs


@dataclass(frozen=True)
class Job:
    """One that is `for_all` strategies runs each on two ranks of both networks, with the options of its own that are
    in `own`. Every job runs its first strategy on one rank and on two. One that `is_free` ends by itself."""

    algorithm: str
    data: str
    options: dict[str, Any]
    for_all: bool = False
    own: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_free: bool = False


_LAST = {"target": "last"}
_FIXED = {"iterations": 20, "tolerance": 0.0}
JOBS = (
    Job("apriori", "T15I4 3M.dat", {"min_support": "0.25%", "max_size": 5}, True),
    Job("apriori", "T40I10 600k.dat", {"min_support": "0.7%"}),
    Job("tree", "F5 2.5M.npy", _LAST, True, {"restarts": {"restarts": 2, "max_depth": 8}}),
    Job("tree", "F2 wide 600k.npy", {**_LAST, "max_depth": 14}),
    Job("forest", "F6 500k.npy", {**_LAST, "trees": 16, "max_depth": 10}, True),
    Job("forest", "F2 wide 600k.npy", {**_LAST, "trees": 4, "max_depth": 8}),
    Job(
        "mlp",
        "F6 500k.npy",
        {**_LAST, "hidden": "96,96", "epochs": 3, "batch_size": 512},
        True,
        {"restarts": {"restarts": 2}},
    ),
    Job("mlp", "F2 wide 600k.npy", {**_LAST, "hidden": "300", "epochs": 3, "batch_size": 128}),
    Job(
        "rbf",
        "F6 500k.npy",
        {**_LAST, "centres": 150, "epochs": 7, "batch_size": 512},
        True,
        {"restarts": {"restarts": 2}},
    ),
    Job("rbf", "F2 wide 600k.npy", {**_LAST, "centres": 80, "epochs": 5}),
    Job("kmeans", "blobs 1.1M.npy", {"clusters": 80, **_FIXED}, True, {"restarts": {"restarts": 2}}),
    Job("kmeans", "F5 2.5M.npy", {"clusters": 40, "scale": True}, is_free=True),
    Job(
        "ga", "F6 500k.npy", {**_LAST, "generations": 450}, True, {name: {name: 2} for name in ("restarts", "islands")}
    ),
    Job("ga", "F5 2.5M.npy", {**_LAST, "generations": 150, "population": 300}),
)


def _loans(*shape: Any, **options: Any) -> np.ndarray:
    return np.column_stack(Agrawal(*shape, **options, seed=7).arrays()).astype(np.float32)


_TABLES = {
    "F5 2.5M.npy": lambda: _loans(2_500_000, 5, perturbation=0.02),
    "F6 500k.npy": lambda: _loans(500_000, 6, perturbation=0.05),
    "F2 wide 600k.npy": lambda: _loans(600_000, 2, 23, 0.05),
    "blobs 1.1M.npy": lambda: Blobs(1_100_000, 20, 50, 0.5, 7).array(np.float32),
}
_BASKETS = {"T15I4 3M.dat": (3_000_000, 15, 4), "T40I10 600k.dat": (600_000, 40, 10)}


def data_of(job: Job, folder: Path) -> Path:
    if (path := folder / job.data).exists():
        return path
    if job.data in _TABLES:
        np.save(path, _TABLES[job.data]())
        return path
    sizes = zip(("--rows", "--basket-size", "--pattern-size"), _BASKETS[job.data], strict=True)
    return generate(path, "--seed", 7, *(word for size in sizes for word in size))
