"""Jobs and machines that are drawn from a seed, with so little memory that it decides what can run."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.execution.jobs import Job
from bspmine.execution.runs import load_code
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.memory_budget import LEAST, RESERVE
from bspmine.runtime.simulation import Simulation
from costmodel.profile import Profile

MIB = 2**20
IDLE_BYTES = 16 * MIB
"""A real rank idles at ten times this. Its budget would then be far more than any data that a test can afford."""
ALGORITHMS = ("apriori", "tree", "forest", "boosting", "kmeans", "mlp", "rbf", "ga")


def small_machine(node_bytes, cores=4, nodes=4, name="infiniband"):
    """Return a nominal machine of small nodes, whose ranks start at once and idle in `IDLE_BYTES`."""
    machine = profiles.find(name, {"nodes": nodes, "cores_per_node": cores, "memory": f"{node_bytes}B"})
    loads = [replace(load, idle_bytes=IDLE_BYTES, startup_seconds=0.0) for load in machine.loads]
    return replace(machine, loads=loads, libraries={})


@dataclass(frozen=True)
class DrawnJob:
    algorithm: str
    path: object
    options: dict
    machine: Profile

    def predict(self, **request):
        return bspmine.predict(self.algorithm, self.path, machine=self.machine, **self.options, **request)

    def placed_for(self, estimate):
        return self.machine.placed(estimate.threads, estimate.ranks_per_node)

    def allowed_bytes(self, estimate):
        """Return the most that a rank may take: its share of a node, and no more than --memory."""
        return min(self.placed_for(estimate).memory_for(estimate.ranks), self.options.get("memory", math.inf))

    def simulate(self, estimate):
        """Run the job as the estimate says, with memory counted as `bspmine simulate` counts it."""
        options = {**self.options, "strategy": estimate.strategy, "threads": estimate.threads}
        job = Job.of(FAMILIES[self.algorithm], self.path, **options)
        source = job.open()
        load_code(job, source)
        job.strategies[0].load()
        machine = self.placed_for(estimate)
        startup = machine.startup(estimate.ranks, self.algorithm, source.libraries)
        return rehearse(job, estimate.ranks, Simulation(machine, *startup, counts_memory=True))


def draw_job(algorithm, seed, folder):
    """Draw a job's data, its options, its machine and perhaps a --memory."""
    rng = random.Random(f"{algorithm} {seed}")
    if algorithm == "apriori":
        path = _write_baskets(rng, folder)
        options = _itemset_options(rng)
    else:
        may_regress = algorithm not in ("kmeans", "ga")
        path = _write_table(rng, folder, rng.choice([2, 2, 7, None] if may_regress else [2, 7]))
        options = {"target": "last", "holdout": rng.choice([None, None, 0.2]), **_OPTIONS[algorithm](rng)}
    if rng.random() < 0.4:
        options["memory"] = IDLE_BYTES + RESERVE + LEAST + _log_uniform(rng, MIB // 2, 32 * MIB)

    cores = rng.choice([1, 2, 4])
    share_bytes = IDLE_BYTES + RESERVE + _log_uniform(rng, 12 * MIB, 100 * MIB)
    machine = small_machine(cores * share_bytes, cores, rng.choice([1, 2, 3]), rng.choice(["ethernet", "infiniband"]))
    return DrawnJob(algorithm, path, {name: value for name, value in options.items() if value is not None}, machine)


def _log_uniform(rng, least, most):
    return round(least * (most / least) ** rng.random())


def _write_baskets(rng, folder):
    quest = Quest(basket_size=rng.choice([5, 10, 14]), items=rng.choice([200, 1000, 5000]), seed=rng.randrange(100))
    path = folder / "baskets.dat"
    path.write_bytes(QuestText(quest).rows(0, _log_uniform(rng, 20_000, 300_000)))
    return path


def _write_table(rng, folder, n_classes):
    """Write a table whose last column is a noisy function of the first two: classes, or numbers for None."""
    n_columns = rng.choice([2, 5, 20])
    n_rows = _log_uniform(rng, 300_000, 3_000_000) // (n_columns + 1)
    numbers = np.random.default_rng(rng.randrange(100))
    values = numbers.normal(size=(n_rows, n_columns + 1))
    values[:, -1] = values[:, 0] * values[:, 1] + rng.choice([0.05, 0.5]) * values[:, -1]
    if n_classes:
        values[:, -1] = np.digitize(values[:, -1], np.linspace(-1, 1, n_classes + 1)[1:-1])
    if rng.random() < 0.7:
        np.save(folder / "table.npy", values.astype(rng.choice([np.float32, np.float64])))
        return folder / "table.npy"

    import pandas as pd

    frame = pd.DataFrame(values[: n_rows // 2].round(3)).add_prefix("x")
    frame.insert(0, "kind", [f"k{code}" for code in numbers.integers(rng.choice([3, 30]), size=len(frame))])
    path = folder / rng.choice(["table.csv", "table.parquet"])
    (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


def _itemset_options(rng):
    kind = rng.choice([{}, {}, {"closed": True}, {"min_confidence": 0.8, "max_length": 5}])
    return {"min_support": rng.choice(["1%", "0.3%", "0.1%"]), **kind}


def _tree_options(rng):
    return {"max_depth": rng.choice([4, 10, 14])}


def _forest_options(rng):
    return {"trees": rng.choice([2, 5]), "max_depth": rng.choice([4, 8, 14])}


def _kmeans_options(rng):
    strategy = rng.choice([{}, {}, {}, {"strategy": "restarts", "restarts": 3}])
    return {"clusters": rng.choice([4, 64, 300]), "iterations": 3, **strategy}


def _network_options(rng):
    strategy = rng.choice([{}, {}, {}, {"reproducible": True}, {"strategy": "restarts", "restarts": 2}])
    return {"epochs": 1, "batch_size": rng.choice([2048, 16384]), **strategy}


def _ga_options(rng):
    strategy = rng.choice([{}, {}, {}, {"strategy": "islands", "islands": 3}])
    return {"generations": 3, "population": rng.choice([20, 200, 1000]), "bins": rng.choice([8, 60]), **strategy}


_OPTIONS = {
    "tree": _tree_options,
    "forest": _forest_options,
    "boosting": lambda rng: {"trees": 2, "max_leaves": rng.choice([8, 31, 100])},
    "kmeans": _kmeans_options,
    "mlp": lambda rng: {"hidden": rng.choice(["8", "32,32", "300"]), **_network_options(rng)},
    "rbf": lambda rng: {"centres": rng.choice([8, 100]), **_network_options(rng)},
    "ga": _ga_options,
}
