"""How the command's CPU time and peak memory grow when one axis of its input grows tenfold.

    python experiments/growth.py [AXIS…] [--only WORD] [--scale SHARE]

Each case runs on one pinned rank at a size and at ten times that size. The same command on a tiny input gives its
start-up, which is taken off both. Growth of about 10 is linear, and of 100 quadratic. All axes take about five minutes.
The exit status is 1 if a case is flagged.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import machine, start

FACTOR = 10
MOST_GROWTH = 25
"""Beyond this a case is flagged. Sorting, and data that outgrows the caches, stay below it."""

LEAST_SECONDS = 0.2
LEAST_MIB = 16
"""Less than these above start-up is noise, so growth is measured from at least so much."""

MOST_SECONDS = 90

LEARNERS = {
    "tree": "--target y --max-depth 6",
    "forest": "--target y --max-depth 6 --trees 4",
    "boosting": "--target y --trees 4",
    "mlp": "--target y --hidden 16 --epochs 2",
    "rbf": "--target y --centres 16 --epochs 2",
    "kmeans": "--ignore y --clusters 8 --iterations 5",
    "ga": "--target y --max-rules 10 --generations 20",
}
ONE_HOT = "mlp", "rbf", "kmeans"
"""These have a feature for each category."""

MINERS = "count-distribution", "data-distribution", "prefix-search"


def write_table(
    folder: Path, rows: int = 20_000, columns: int = 4, classes: int = 2, categories: int = 3, files: int = 1
) -> None:
    """Write columns of numbers and one of categories, and a class that depends on both."""
    generator = np.random.default_rng(0)
    values = generator.integers(1000, size=(rows, columns))
    words = generator.integers(categories, size=rows)
    scores = (values[:, 0] / 1000 + words % 3 + generator.random(rows)) / 4
    labels = (scores * classes).astype(int)
    header = ",".join([*(f"x{column}" for column in range(columns)), "word", "y"])
    line = ",".join([*["%d"] * columns, "w%d", "k%d"])
    for number, part in enumerate(np.array_split(np.column_stack([values, words, labels]), files)):
        np.savetxt(folder / f"{number:06}.csv", part, line, header=header, comments="")


def write_baskets(folder: Path, rows: int = 200_000, items: int = 1000, files: int = 1, longest: int = 0) -> None:
    """Write baskets of six items, and perhaps one of the `longest` so many."""
    baskets = np.random.default_rng(0).integers(items, size=(rows, 6))
    for number, part in enumerate(np.array_split(baskets, files)):
        np.savetxt(folder / f"{number:06}.dat", part, "%d")
    if longest:
        (folder / "longest.dat").write_text(" ".join(map(str, range(longest))) + "\n")


def write_sketch(folder: Path, loop: int) -> None:
    """Write a sketch whose steps depend on the index of their loop."""
    step = f'label = "step {{k}}", repeat = {loop}, index = "k", flops = "n*k/p", collective = "allreduce", size = "k"'
    (folder / "loop.toml").write_text(f"[parameters]\nn = 1e6\n\n[strategies.loop]\nsteps = [{{ {step} }}]\n")


class Input(NamedTuple):
    """`write(folder, **sizes)` makes it."""

    write: Callable[..., None]
    sizes: dict[str, int]


class Case(NamedTuple):
    """The `commands`, by their titles, run in turn on an input whose `parameter` grows from `size`."""

    axis: str
    commands: dict[str, str]
    tiny: Input
    parameter: str
    size: int
    others: dict[str, int]

    def input_at(self, size: int) -> Input:
        return Input(self.tiny.write, self.others | {self.parameter: size})


def table_cases(family: str) -> Iterator[Case]:
    commands = {
        f"run {family}": f"run {family} {{data}} {LEARNERS[family]} --out {{out}}/run",
        f"apply {family}": "apply {out}/run {data} --out {out}/applied.csv",
    }
    training = dict([next(iter(commands.items()))])
    tiny = Input(write_table, {"rows": 100})
    yield Case("rows", commands, tiny, "rows", 100_000, {})
    yield Case("columns", commands, tiny, "columns", 2000, {"rows": 100})
    if family != "kmeans":
        yield Case("classes", commands, tiny, "classes", 200, {"rows": 10_000, "categories": 200})
    if family in ONE_HOT:
        yield Case("categories", commands, tiny, "categories", 400, {"rows": 20_000})
    else:
        yield Case("categories", commands, tiny, "categories", 5000, {"rows": 200_000})
    yield Case("files", training, tiny, "files", 200, {"rows": 40_000})


def basket_cases(strategy: str) -> Iterator[Case]:
    def mining(threshold: str) -> dict[str, str]:
        options = f"--format lines {threshold} --strategy {strategy}"
        return {f"run apriori, {strategy}": f"run apriori {{data}} {options} --out {{out}}/run"}

    tiny = Input(write_baskets, {"rows": 100, "items": 50})
    yield Case("rows", mining("--min-support 0.1%"), tiny, "rows", 200_000, {})
    yield Case("items", mining("--min-count 10"), tiny, "items", 5000, {})
    yield Case("files", mining("--min-support 0.1%"), tiny, "files", 200, {})
    yield Case("basket", mining("--min-count 5"), tiny, "longest", 2000, {"rows": 70_000, "items": 20_000})


def all_cases() -> Iterator[Case]:
    for family in LEARNERS:
        yield from table_cases(family)
    for strategy in MINERS:
        yield from basket_cases(strategy)
    predicting = {"predict sketch": "predict sketch {data}/loop.toml --machine ethernet --out {out}/plan"}
    yield Case("loop", predicting, Input(write_sketch, {"loop": 2}), "loop", 100, {})


class Usage(NamedTuple):
    """What a command took. `failure` is empty if it ended well."""

    seconds: float
    mib: float
    failure: str


def measured(command: str, data: Path, out: Path) -> Usage:
    process = start(*(word.format(data=data, out=out) for word in command.split()))
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    with process.stderr as stream:
        errors = stream.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    failure = ""
    if process.returncode == -signal.SIGKILL:
        failure = "killed for its time or memory"
    elif process.returncode:
        failure = errors.strip().rpartition("\n")[2] or f"status {process.returncode}"
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, failure)


class Bench:
    """It makes each input once, and measures each command's start-up once.

    Another process writes the inputs, because a command's peak memory begins at that of the process that starts it.
    """

    def __init__(self, folder: Path, writer: ProcessPoolExecutor) -> None:
        self._folder = folder
        self._writer = writer
        self._startups: dict[str, Usage] = {}

    def usages(self, case: Case, given: Input) -> dict[str, Usage]:
        data = self._folder / "-".join([given.write.__name__, *(f"{name}{n}" for name, n in given.sizes.items())])
        if not data.exists():
            data.mkdir()
            self._writer.submit(given.write, data, **given.sizes).result()
        (out := self._folder / "out").mkdir()
        usages = {title: measured(command, data, out) for title, command in case.commands.items()}
        shutil.rmtree(out)
        return usages

    def startups(self, case: Case) -> dict[str, Usage]:
        """The first of two runs may compile kernels."""
        if not case.commands.keys() <= self._startups.keys():
            self.usages(case, case.tiny)
            self._startups |= self.usages(case, case.tiny)
        return self._startups


def cells_and_flag(startup: Usage, small: Usage, large: Usage) -> tuple[list[str], str]:
    """Return a row's figures, and what is wrong with them."""
    cells = []
    too_fast = []
    for index, (name, least, digits) in enumerate([("time", LEAST_SECONDS, 2), ("memory", LEAST_MIB, 0)]):
        before = max(0, small[index] - startup[index])
        after = max(0, large[index] - startup[index])
        growth = max(after, least) / max(before, least)
        cells += [f"{before:,.{digits}f} → {after:,.{digits}f}", f"{growth:.1f}"]
        if growth > MOST_GROWTH:
            too_fast.append(name)
    return cells, startup.failure or small.failure or large.failure or " and ".join(too_fast)


def main() -> None:
    cases = list(all_cases())
    axes = list(dict.fromkeys(case.axis for case in cases))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=f"any of {', '.join(axes)}; by default all")
    parser.add_argument("--only", default="", metavar="WORD", help="only the commands with this word, such as a family")
    parser.add_argument("--scale", type=float, default=1, metavar="SHARE", help="multiply the axes' sizes by this")
    asked = parser.parse_args()
    if unknown := set(asked.axes) - set(axes):
        parser.error(f"there is no axis {min(unknown)}; choose from {', '.join(axes)}")
    chosen = [
        case
        for axis in asked.axes or axes
        for case in cases
        if case.axis == axis and any(asked.only in title for title in case.commands)
    ]

    print(f"{machine()}; times and memory are less those of start-up\n")
    print("| axis | size | command | CPU s | growth | peak MiB | growth | flagged |\n|---|--:|---|--:|--:|--:|--:|---|")
    n_flagged = 0
    writer = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with writer, tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), writer)
        for case in chosen:
            size = max(1, round(case.size * asked.scale))
            startups = bench.startups(case)
            small = bench.usages(case, case.input_at(size))
            large = bench.usages(case, case.input_at(FACTOR * size))
            for title in case.commands:
                cells, flag = cells_and_flag(startups[title], small[title], large[title])
                row = [case.axis, f"{size:,} → {FACTOR * size:,}", f"`{title}`", *cells, flag]
                print(f"| {' | '.join(row)} |", flush=True)
                n_flagged += bool(flag)
    if n_flagged:
        sys.exit(f"{n_flagged} failed, or grew more than {MOST_GROWTH} times")


if __name__ == "__main__":
    main()
