"""The races, by algorithm. Each makes its files as it comes up."""

import gzip
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import CORES, generate
from tables import blobs, labelled, loans, write_csv

from races.peers_itemsets import digest
from races.race import OURS, Judge, Race

DEPTH, ITERATIONS, EPOCHS, GENERATIONS, FRESH = 12, 20, 2, 50, 50_000
SEED_SPREAD = 0.02
"""After so few epochs, one network's accuracy moves by this much from seed to seed, on either side."""


@dataclass
class Ground:
    """`public` has the public data. Generated data has a `scale` of its usual rows."""

    public: Path
    folder: Path
    scale: float = 1

    def rows(self, usual: int) -> int:
        return math.ceil(usual * self.scale)

    def classifying(self, X: Any, y: Any, fresh: int, tolerance: float) -> dict[str, Any]:
        """The last rows are kept back, to judge by."""
        new = write_csv(self.folder / "fresh.csv", X[-fresh:], y[-fresh:])
        return {
            "data": write_csv(self.folder / "table.csv", X[:-fresh], y[:-fresh]),
            "fresh": new,
            "judge": Judge(
                lambda model: model.predict(new),
                lambda classes: float(np.mean(np.asarray(classes, int) == y[-fresh:])),
                tolerance,
                "{:.2%} right".format,
            ),
        }

    def magic(self) -> dict[str, Any]:
        cells = np.loadtxt(self.public / "tables" / "magic04.data", str, delimiter=",")
        cells = np.random.default_rng(0).permutation(cells)
        return self.classifying(cells[:, :-1].astype(np.float32), cells[:, -1] == "g", 4000, 0.01)


_CLASSES = "--target=y", "--task=classify"


def apriori(ground: Ground) -> Iterator[Race]:
    def race(title: str, data: Path, count: int) -> Race:
        peers = {
            f"pyfim's {name}": ("itemsets:by_pyfim", {"algorithm": function, "min_count": count})
            for name, function in (("Eclat", "eclat"), ("FP-growth", "fpgrowth"))
        }
        flags = "--min-count", count
        return Race("apriori", f"{title}, count {count:,}", flags, peers, Judge(digest), data, counts_reading=True)

    baskets = ground.public / "baskets"
    (connect := ground.folder / "connect.dat").write_bytes(gzip.decompress((baskets / "connect.dat.gz").read_bytes()))
    yield race("chess", baskets / "chess.dat", 1598)
    yield race("connect", connect, 54_046)
    yield race("retail", baskets / "retail.dat", 9)
    yield race("T10I4D100K", baskets / "T10I4D100K.dat", 10)
    for basket, pattern, rows, support in (10, 4, ground.rows(1_000_000), 0.001), (40, 10, ground.rows(200_000), 0.01):
        sizes = "--rows", rows, "--basket-size", basket, "--pattern-size", pattern
        data = generate(ground.folder / f"quest {basket}.dat", *sizes)
        yield race(f"T{basket}I{pattern}, {rows:,}", data, math.ceil(rows * support))


def tree(ground: Ground) -> Iterator[Race]:
    names = {"scikit-learn": "sklearn", "XGBoost": "xgboost", "YDF": "ydf"}
    peers = {name: (f"trees:by_{function}", {"depth": DEPTH}) for name, function in names.items()}
    flags = *_CLASSES, "--max-depth", DEPTH
    yield Race("tree", "magic04", flags, peers, **ground.magic())
    for rows, columns in (ground.rows(1_000_000), 9), (ground.rows(250_000), 32):
        table = ground.classifying(*loans(rows + FRESH, 7, columns), FRESH, 0.002)
        yield Race("tree", f"{rows:,} × {columns}", flags, peers, **table)


def forest(ground: Ground) -> Iterator[Race]:
    peers = {"scikit-learn": ("trees:by_sklearn_forest", {}), "YDF": ("trees:by_ydf_forest", {})}
    cores, rows = min(2, len(CORES)), ground.rows(100_000)
    yield Race("forest", f"magic04, {cores} cores", _CLASSES, peers, cores=cores, **ground.magic())
    table = ground.classifying(*loans(rows + FRESH, 7), FRESH, 0.002)
    yield Race("forest", f"{rows:,} × 9, {cores} cores", _CLASSES, peers, cores=cores, **table)


def boosting(ground: Ground) -> Iterator[Race]:
    peers = {
        "LightGBM by rows": ("boosting:by_lightgbm", {"layout": "row"}),
        "LightGBM by columns": ("boosting:by_lightgbm", {"layout": "col"}),
        "XGBoost": ("boosting:by_xgboost", {}),
    }
    for rows, columns in (ground.rows(1_000_000), 28), (ground.rows(200_000), 200):
        table = ground.classifying(*loans(rows + FRESH, 7, columns), FRESH, 0.002)
        yield Race("boosting", f"{rows:,} × {columns}", _CLASSES, peers, **table)
        if len(CORES) > 1:
            yield Race("boosting", f"{rows:,} × {columns}, 2 cores", _CLASSES, peers, cores=2, **table)


def _inertia(X: np.ndarray) -> Judge:
    def score(centres: Any) -> float:
        centres = np.array(centres)
        nearest = (
            (np.square(centres).sum(axis=1) - 2 * part @ centres.T).min(axis=1) for part in np.array_split(X, 64)
        )
        return -math.log(sum(map(np.sum, nearest)) + np.square(X, dtype=float).sum())

    return Judge(lambda model: model.encoded_centres, score, 1e-4, lambda score: f"inertia {math.exp(-score):.5g}")


def kmeans(ground: Ground) -> Iterator[Race]:
    for usual, columns, k in (1_000_000, 8, 16), (300_000, 60, 24), (100_000, 128, 256):
        X, options = blobs(ground.rows(usual), columns, k), {"k": k, "iterations": ITERATIONS}
        peers = {
            "scikit-learn": ("kmeans:by_estimator", options | {"package": "sklearn"}),
            "oneDAL": ("kmeans:by_estimator", options | {"package": "sklearnex"}),
            "faiss": ("kmeans:by_faiss", options),
        }
        flags = "--init", write_csv(ground.folder / "start.csv", X[:k]), "--clusters", k, "--dtype=float32"
        flags += "--iterations", ITERATIONS, "--tolerance=0"
        data = write_csv(ground.folder / "table.csv", X)
        yield Race("kmeans", f"{len(X):,} × {columns}, k = {k}", flags, peers, _inertia(X), data)


def _networks(ground: Ground, algorithm: str, flag: str, peers: dict[str, str], *shapes: Any) -> Iterator[Race]:
    for widths, batch, usual in shapes:
        rows, options = ground.rows(usual), {"widths": widths, "batch": batch, "epochs": EPOCHS}
        yield Race(
            algorithm,
            f"{'-'.join(map(str, widths))}, batch {batch:,}, {rows:,} rows",
            (*_CLASSES, flag, ",".join(map(str, widths[1:-1])), "--batch-size", batch, "--epochs", EPOCHS),
            {name: (f"networks:{function}", options) for name, function in peers.items()},
            **ground.classifying(*labelled(rows + FRESH, widths[0], widths[-1]), FRESH, SEED_SPREAD),
        )


def mlp(ground: Ground) -> Iterator[Race]:
    shapes = ((32, 64, 64, 10), 64, 200_000), ((60, 128, 128, 10), 256, 200_000), ((256, 512, 512, 10), 1024, 50_000)
    return _networks(ground, "mlp", "--hidden", {"scikit-learn": "by_sklearn", "PyTorch": "by_torch"}, *shapes)


def rbf(ground: Ground) -> Iterator[Race]:
    """The last is the largest network of the Cell paper."""
    shapes = ((10, 128, 2), 256, 200_000), ((60, 256, 10), 256, 100_000), ((192, 192, 192), 1024, 50_000)
    return _networks(ground, "rbf", "--centres", {"faiss and PyTorch": "by_torch_rbf"}, *shapes)


def ga(ground: Ground) -> Iterator[Race]:
    rows = ground.rows(15_625) * 64  # DEAP's bitmaps have no last, partial word
    peers = {
        f"DEAP on {name}": ("rules:by_deap", {"generations": GENERATIONS, "is_packed": name == "bitmaps"})
        for name in ("bitmaps", "masks")
    }
    flags = "--target=y", "--generations", GENERATIONS, "--penalty=0.0005"
    judge = Judge(lambda model: model.history["best"][-1], float, 0, "fitness {:.3f}".format)
    yield Race(
        "ga", f"rules, {rows:,} × 9", flags, peers, judge, write_csv(ground.folder / "table.csv", *loans(rows, 2))
    )
    scripts = {name: (f"rastrigin:by_{name.lower()}", {}) for name in (OURS, "DEAP", "PyGAD")}
    yield Race("ga", "Rastrigin", (), scripts, Judge(float, lambda least: -least, 0, lambda best: f"least {-best:.0f}"))


RACES = {races.__name__: races for races in (apriori, tree, forest, boosting, kmeans, mlp, rbf, ga)}
