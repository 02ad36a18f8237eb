"""Every stated formula against real MPI runs of more ranks than there are cores. Only the counts mean anything."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bspmine.algorithms import FAMILIES
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.tables.agrawal import Agrawal
from bspmine.execution.jobs import Job
from bspmine.runtime import World, run
from bspmine.runtime.launcher import find_mpiexec, is_first
from costmodel.trace_checks import mismatches

_TABLE = {"target": "class"}
OPTIONS = {
    "apriori": {"min_support": "3%", "max_size": 3},
    "tree": {**_TABLE, "max_depth": 3},
    "forest": {**_TABLE, "max_depth": 2, "trees": 2},
    "boosting": {**_TABLE, "trees": 2, "max_leaves": 6},
    "mlp": {**_TABLE, "hidden": "40,20", "epochs": 1, "batch_size": 1000},
    "rbf": {**_TABLE, "centres": 40, "epochs": 1, "batch_size": 1000},
    "kmeans": {"clusters": 40, "iterations": 2, "init": "random"},
    "ga": {**_TABLE, "generations": 2, "population": 40},
}


def _mined(world: World, job: Job) -> tuple[object, object]:
    with world.phase("read"):
        share = job.family.data.read(world, job.open())
    return share, job.strategies[0].load().program(world, share, job.settings)


def check(folder: Path) -> None:
    """As one rank of a job."""
    wrong, strategies = [], [(family, strategy) for family in FAMILIES.values() for strategy in family.strategies]
    for family, strategy in strategies:
        data = folder / ("baskets.dat" if family.name == "apriori" else "loans.csv")
        outcome = run(_mined, job := Job.of(family, data, **OPTIONS[family.name], strategy=strategy.name, device="cpu"))
        trace, (share, result) = outcome.trace, outcome.result
        if is_first():
            counts = {**family.true_counts(strategy.name, trace, share, job.settings, result), "p": len(trace.ranks)}
            cost = strategy.load().cost(job.settings, None)
            if mismatches(cost.exact or cost.algorithm, counts, trace, is_partial=True):
                wrong.append(f"{family.name} {strategy.name}")
    if is_first():
        print(
            f"{len(trace.ranks)} ranks: {len(strategies) - len(wrong)} of {len(strategies)} formulas are exact", *wrong
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "baskets.dat").write_bytes(QuestText(Quest(items=200, patterns=100)).rows(0, 2000))
        Path(name, "loans.csv").write_bytes(Agrawal(2000, 5).text(0, 2000))
        for ranks in (5, 16, 32):
            subprocess.run([str(find_mpiexec()), "-n", str(ranks), sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    check(Path(sys.argv[1]))
