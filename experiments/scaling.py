"""Weak and strong scaling of every family's replicated strategy, on simulated ranks.

    python experiments/scaling.py [ALGORITHM...] [--scale SHARE] [--most-ranks P] [--out FOLDER]

It writes scaling.md and its picture. It also checks the simulation against two real MPI ranks, and fails if a result
depends on the number of ranks.
"""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common import CORES, finish, machine, start
from matplotlib.figure import Figure
from pages import Page

from costmodel.records import RunRecord, load_run
from costmodel.trace import ALGORITHM, READ, Trace

ROWS_A_RANK = 10_000
BATCH_ROWS_A_RANK = 256
WEAK_RANKS = (16, 128, 1024)
STRONG_ROWS = 4_000_000
STRONG_BATCH_ROWS = 16_384
STRONG_RANKS = (1, 8, 64)
CHECKED_ROWS = 1_000_000
STRONG_REPEATS = 4
CHECKED_ROUNDS = 5
MACHINE = "infiniband"
NOMINAL = ("--machine", MACHINE)

GENERATORS = {
    "baskets": ("quest",),
    "loans": ("agrawal", "--function=7"),
    "points": ("blobs", "--columns=8", "--clusters=16"),
}


@dataclass(frozen=True)
class Case:
    """A family's job. `data` names one of the `GENERATORS`. Only a network's result may depend on the ranks."""

    strategy: str
    data: str
    flags: str
    is_network: bool = False


CASES = {
    "apriori": Case("count-distribution", "baskets", "--min-support=0.1% --max-size=4"),
    "tree": Case("rows", "loans", "--target=class --max-depth=8"),
    "forest": Case("rows", "loans", "--target=class --max-depth=6 --trees=2"),
    "boosting": Case("rows", "loans", "--target=class --trees=5"),
    "kmeans": Case("rows", "points", "--clusters=64 --iterations=20 --tolerance=0"),
    "mlp": Case("exemplar", "loans", "--target=class --hidden=64,64 --epochs=2", is_network=True),
    "rbf": Case("exemplar", "loans", "--target=class --centres=128 --epochs=2", is_network=True),
    "ga": Case("rows", "loans", "--target=class --generations=20"),
}


@dataclass(frozen=True)
class Measured:
    """A run, and the bytes of the file that holds its result."""

    run: RunRecord
    trace: Trace
    result: bytes

    def work(self, phase: str) -> float:
        """Return the seconds for which the slowest rank computed in a phase."""
        return max(sum(step.computing for step in rank.labels if step.phase == phase) for rank in self.trace.ranks)

    @property
    def w(self) -> float:
        assert self.run.terms
        return self.run.terms.w


class Bench:
    """It makes each size of data once, in its `folder`, and runs the jobs."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder
        self.scale = scale

    def rows(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def data(self, kind: str, rows: int) -> Path:
        path = self.folder / f"{kind}-{rows}.{'dat' if kind == 'baskets' else 'csv'}"
        if not path.exists():
            finish(start("generate", *GENERATORS[kind], "--rows", rows, "--out", path, ranks=min(2, len(CORES))))
        return path

    def simulate(self, name: str, rows: int, batch_rows: int, ranks: int, *more: object) -> Measured:
        return self._measure("simulate", name, rows, batch_rows, "-n", ranks, "--against=0", *more)

    def run(self, name: str, rows: int, batch_rows: int, ranks: int) -> Measured:
        return self._measure("run", name, rows, batch_rows, ranks=ranks)

    def _measure(self, command: str, name: str, rows: int, batch_rows: int, *more: object, ranks: int = 1) -> Measured:
        case = CASES[name]
        out = self.folder / "run"
        flags = [*case.flags.split(), "--strategy", case.strategy, "--overwrite", "--out", out, *more]
        if case.is_network:
            flags += ["--batch-size", batch_rows]
        finish(start(command, name, self.data(case.data, rows), *flags, ranks=ranks))
        print(command, name, f"{rows:,} rows", *more[:2], flush=True)
        result = out / ("itemsets.csv" if name == "apriori" else "model.json")
        return Measured(*load_run(out), result.read_bytes())


def check_same_result(name: str, runs: Sequence[Measured]) -> None:
    if not CASES[name].is_network and len({run.result for run in runs}) > 1:
        raise SystemExit(f"the results of {name} differ")


def weak_scaling(bench: Bench, name: str, all_ranks: Sequence[int]) -> list[Measured]:
    rows = bench.rows(ROWS_A_RANK)
    return [bench.simulate(name, rows * ranks, BATCH_ROWS_A_RANK * ranks, ranks, *NOMINAL) for ranks in all_ranks]


def strong_scaling(bench: Bench, name: str, all_ranks: Sequence[int]) -> list[Measured]:
    rows = bench.rows(STRONG_ROWS)
    flags = (*NOMINAL, "--repeats", STRONG_REPEATS)
    runs = [bench.simulate(name, rows, STRONG_BATCH_ROWS, ranks, *flags) for ranks in all_ranks]
    check_same_result(name, runs)
    return runs


def against_mpi(bench: Bench, name: str, profile: Path) -> tuple[float, float]:
    """Return the median seconds of the algorithm on two ranks, simulated and real. The two take turns."""
    job = (name, bench.rows(CHECKED_ROWS), 2 * BATCH_ROWS_A_RANK, 2)
    simulated = []
    real = []
    for _ in range(CHECKED_ROUNDS):
        simulated.append(bench.simulate(*job, "--machine", profile))
        real.append(bench.run(*job))
    check_same_result(name, simulated + real)
    return _median_seconds(simulated), _median_seconds(real)


def _median_seconds(runs: Sequence[Measured]) -> float:
    return statistics.median(measured.run.seconds.algorithm for measured in runs)


def draw(figure: Figure, weak: dict[str, list[Measured]], strong: dict[str, list[Measured]]) -> None:
    weak_axes, strong_axes = figure.subplots(1, 2)
    for name, runs in weak.items():
        growth = [measured.work(ALGORITHM) / runs[0].work(ALGORITHM) for measured in runs]
        weak_axes.plot([measured.run.ranks for measured in runs], growth, marker="o", label=name)
    for runs in strong.values():
        ranks = [measured.run.ranks for measured in runs]
        strong_axes.plot(ranks, [runs[0].w / measured.w for measured in runs], marker="o")
    strong_axes.plot(ranks, ranks, color="grey", linestyle="dotted")

    weak_axes.set(title="Weak scaling, simulated", ylabel="the slowest rank's work, as a multiple", ylim=(0, None))
    strong_axes.set(title="Strong scaling, simulated", ylabel="speed-up of the work w")
    strong_axes.set_yscale("log", base=2)
    for axes in (weak_axes, strong_axes):
        axes.set_xscale("log", base=2)
        axes.set_xlabel("ranks")
        axes.xaxis.set_major_formatter("{x:,.0f}")
    strong_axes.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside right center")


def write_weak(page: Page, weak: dict[str, list[Measured]], rows_a_rank: int) -> None:
    def growth(before: float, after: float, unit: float, digits: int) -> str:
        return f"{before / unit:,.{digits}f} → {after / unit:,.{digits}f} ({after / before:.2f}×)"

    rows = []
    for name, (first, *_, last) in weak.items():
        rows.append(
            [
                name,
                growth(first.run.read_bytes or 0, last.run.read_bytes or 0, 2**10, 0),
                growth(first.run.peak_memory_bytes, last.run.peak_memory_bytes, 2**20, 0),
                growth(first.work(READ), last.work(READ), 1e-3, 1),
                growth(first.work(ALGORITHM), last.work(ALGORITHM), 1e-3, 1),
            ]
        )
    page.say("## Weak scaling")
    page.say(
        f"Each rank has {rows_a_rank:,} rows, and for networks {BATCH_ROWS_A_RANK} of each batch. A cell has the "
        f"largest rank's figure on {first.run.ranks} and on {last.run.ranks:,} simulated ranks. Peak memory includes "
        "the idle process. Work leaves out the exchanges. The job is timed twice, which is the default."
    )
    page.table(["", "KiB read", "peak MiB", "work of reading, ms", "work of the algorithm, ms"], rows)


def write_strong(page: Page, strong: dict[str, list[Measured]], n_rows: int) -> None:
    rows = []
    for name, (first, *_, last) in strong.items():
        speed_ups = [
            first.work(READ) / last.work(READ),
            first.run.seconds.read / last.run.seconds.read,
            first.work(ALGORITHM) / last.work(ALGORITHM),
            first.w / last.w,
            first.run.seconds.algorithm / last.run.seconds.algorithm,
        ]
        rows.append([name, f"{first.w:.2f}", *(f"{speed_up:.0f}×" for speed_up in speed_ups)])
    page.say("## Strong scaling")
    page.say(
        f"The data has {n_rows:,} rows, and a network's batch {STRONG_BATCH_ROWS:,}. A speed-up is from one rank to "
        f"{last.run.ranks} simulated ranks, both with `--repeats {STRONG_REPEATS}`. *Work* is the total "
        "of the slowest rank. w adds up the slowest rank's work in each superstep, so it also gathers what noise is "
        "left. *In all* includes the exchanges, and for reading the limit of the file system."
    )
    header = ["", "algorithm on one rank, s", "reading: work", "in all", "algorithm: work", "w", "in all"]
    page.table(header, rows)


def write_check(page: Page, checked: dict[str, tuple[float, float]], n_rows: int) -> None:
    errors = {name: simulated / real - 1 for name, (simulated, real) in checked.items()}
    page.say("## The simulation against MPI")
    page.say(
        f"These are the algorithm's seconds on two ranks and {n_rows:,} rows, as medians of {CHECKED_ROUNDS}. The "
        "simulation uses this machine's own profile. The median error is "
        f"{statistics.median(errors.values()):+.0%}, and without its sign "
        f"{statistics.median(map(abs, errors.values())):.0%}."
    )
    rows = [[name, *(f"{seconds:.2f}" for seconds in checked[name]), f"{errors[name]:+.0%}"] for name in checked]
    page.table(["", "simulated", "measured under MPI", "error"], rows)


def write_jobs(page: Page, names: Sequence[str]) -> None:
    page.say("## The jobs")
    page.say("`bspmine generate` writes the data as text. The target of `agrawal` is a column of letters.")
    rows = []
    for name in names:
        case = CASES[name]
        rows.append([name, f"`{case.strategy}`", f"`{' '.join(GENERATORS[case.data])}`", f"`{case.flags}`"])
    page.table(["", "strategy", "data", "options"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("algorithms", nargs="*", metavar="ALGORITHM", help=f"{', '.join(CASES)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual rows to generate")
    parser.add_argument("--most-ranks", type=int, default=max(WEAK_RANKS), help="128 or more")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    unknown = set(options.algorithms) - CASES.keys()
    if unknown:
        parser.error(f"there is no algorithm {min(unknown)!r}; choose from {', '.join(CASES)}")
    names = options.algorithms or list(CASES)
    weak_ranks = [ranks for ranks in WEAK_RANKS if ranks <= max(128, options.most_ranks)]

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.scale)
        profile = bench.folder / "machine.json"
        finish(start("calibrate", "--out", profile, ranks=2))
        checked = {name: against_mpi(bench, name, profile) for name in names}
        strong = {name: strong_scaling(bench, name, STRONG_RANKS) for name in names}
        weak = {name: weak_scaling(bench, name, weak_ranks) for name in names}

    page = Page(options.out)
    page.say("# Scaling")
    page.say(
        "This page shows how each family's replicated strategy scales. **All figures past two ranks are simulated**: "
        "[`bspmine simulate`](simulation.md) ran the real jobs on ranks that took turns, and charged their exchanges "
        f"from the nominal machine `{MACHINE}`. [Two real ranks](two-ranks.md) have a page of their own."
    )
    page.say(f"Written by `python experiments/scaling.py` on {machine()}.")
    page.figure("scaling", "Weak and strong scaling, simulated", lambda figure: draw(figure, weak, strong))
    write_weak(page, weak, bench.rows(ROWS_A_RANK))
    write_strong(page, strong, bench.rows(STRONG_ROWS))
    write_check(page, checked, bench.rows(CHECKED_ROWS))
    write_jobs(page, names)
    page.save("scaling")


if __name__ == "__main__":
    main()
