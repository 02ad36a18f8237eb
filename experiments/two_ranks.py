"""Each algorithm on two ranks against one, and on ten times the rows.

    python experiments/two_ranks.py [ALGORITHM...] [--rounds N] [--scale SHARE] [--out FOLDER]

A rank is one pinned thread. Two independent one-rank copies show what the second core is worth at the time. The
arrangements take turns, and each one's median counts. All must write the same model; networks, the same loss.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import finish, generate, machine, record, start
from pages import Page
from tables import blobs, labelled, loans

import bspmine


def _baskets(rows: int, stem: Path) -> Path:
    return generate(stem.with_suffix(".dat"), "--rows", rows, "--basket-size", 40, "--pattern-size", 10)


def _table(make: Callable[[int], Any], rows: int, stem: Path) -> Path:
    made = make(rows)
    np.save(
        path := stem.with_suffix(".npy"), np.column_stack(made).astype(np.float32) if isinstance(made, tuple) else made
    )
    return path


class Job(NamedTuple):
    """`strategy` is the best on two ranks."""

    strategy: str
    rows: int
    data: Callable[[int, Path], Path]
    flags: str


_LAST = "--target=last --task=classify"
_CLASSES = partial(_table, partial(labelled, columns=60))
JOBS = {
    "apriori": Job("count-distribution", 1_500_000, _baskets, "--min-support=0.7%"),
    "tree": Job("attributes", 2_000_000, partial(_table, partial(loans, function=7, columns=32)), _LAST),
    "forest": Job("trees", 500_000, partial(_table, partial(loans, function=7)), f"{_LAST} --trees=40"),
    "boosting": Job("rows", 1_000_000, partial(_table, partial(loans, function=7, columns=28)), _LAST),
    "kmeans": Job(
        "rows",
        1_000_000,
        partial(_table, partial(blobs, columns=60, clusters=128)),
        "--clusters=128 --iterations=25 --tolerance=0 --dtype=float32",
    ),
    "mlp": Job("exemplar", 700_000, _CLASSES, f"{_LAST} --hidden=128,128 --batch-size=1024 --epochs=4"),
    "rbf": Job("exemplar", 700_000, _CLASSES, f"{_LAST} --centres=256 --batch-size=1024 --epochs=5"),
    "ga": Job("rows", 3_000_000, partial(_table, partial(loans, function=2)), "--target=last --generations=500"),
}
ARRANGEMENTS = {"a tenth": [(1, 0)], "one rank": [(1, 0)], "two ranks": [(2, 0)], "two copies": [(1, 0), (1, 1)]}
"""The ranks and the first core of each run."""


def _answer(name: str, out: Path) -> object:
    if name in ("mlp", "rbf"):
        return bspmine.load(out).losses["loss"]
    return (out / ("itemsets.csv" if name == "apriori" else "model.json")).read_bytes()


def _turns(name: str, rows: int, rounds: int, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of two copies, the slower counts."""
    job, answers = JOBS[name], []
    small, large = (job.data(count, folder / str(count)) for count in (rows // 10, rows))
    for number in range(rounds):
        for arrangement, runs in list(ARRANGEMENTS.items())[:: -1 if number % 2 else 1]:
            words = "run", name, small if arrangement == "a tenth" else large, *job.flags.split(), "--overwrite"
            outs, how = [folder / f"core {core}" for _, core in runs], ("--strategy", job.strategy, "--device=cpu")
            started = [
                start(*words, *how, "--out", out, ranks=ranks, first_core=core)
                for out, (ranks, core) in zip(outs, runs, strict=True)
            ]
            for process in started:
                finish(process)
            answers += [] if arrangement == "a tenth" else [_answer(name, out) for out in outs]
            yield arrangement, max(map(record, outs), key=lambda run: run["seconds"]["algorithm"])
    if (max(answers) > 1.01 * min(answers)) if isinstance(answers[0], float) else len(set(answers)) > 1:
        sys.exit(f"the answers of {name} differ")


def measure(name: str, rows: int, rounds: int) -> tuple[list[str], list[str]]:
    """Its rows of the two tables."""
    with tempfile.TemporaryDirectory() as folder:
        turns = list(_turns(name, rows, rounds, Path(folder)))

    def figures(arrangement: str, figure: str = "algorithm") -> list[float]:
        return [(run | run["seconds"])[figure] for each, run in turns if each == arrangement]

    tenth, one, two, copies = (statistics.median(figures(each)) for each in ARRANGEMENTS)
    small, large = (statistics.median(figures(each, "peak_memory_bytes")) / 2**20 for each in ("a tenth", "one rank"))
    gains = one / two, 2 * one / copies, min(figures("one rank")) / min(figures("two ranks"))
    print(name, *(f"{each}: {np.round(figures(each), 2)}" for each in ARRANGEMENTS), flush=True)
    return (
        [
            name,
            JOBS[name].strategy,
            f"{one:.2f}",
            f"{two:.2f}",
            *map("{:.2f}".format, gains),
            f"{copies / two / 2:.0%}",
        ],
        [
            name,
            f"{rows:,}",
            f"{tenth:.2f}",
            f"{one:.2f}",
            f"{one / tenth:.1f}",
            f"{large:,.0f}",
            f"{large / small:.1f}",
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("algorithms", nargs="*", metavar="ALGORITHM", help=f"{', '.join(JOBS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual rows to generate")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    if unknown := set(options.algorithms) - JOBS.keys():
        parser.error(f"there is no algorithm {min(unknown)!r}; choose from {', '.join(JOBS)}")
    rows = [measure(name, int(JOBS[name].rows * options.scale), options.rounds) for name in options.algorithms or JOBS]
    page = Page(options.out)
    page.say(f"# Two ranks, and ten times the rows\n\nWritten by `python experiments/two_ranks.py` on {machine()}.")
    page.say(f"Seconds are the algorithm's, as medians of {options.rounds}.\n\n## Two ranks against one")
    header = "one rank s", "two ranks s", "gain", "two copies' gain", "gain of the fastest runs", "of the copies' gain"
    page.table(["", "strategy", *header], (first for first, _ in rows))
    page.say("## Ten times the rows\n\nOn one rank. Trees are unpruned and of any depth.")
    page.table(["", "rows", "a tenth of them, s", "all, s", "growth", "peak MiB", "growth"], (last for _, last in rows))
    page.save("two-ranks")


if __name__ == "__main__":
    main()
