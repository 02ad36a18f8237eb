"""Run the demo several times, each with a calibration of its own, and count the totals that are in their intervals."""

from pathlib import Path

from common import CORES, finish, start

import bspmine


def study(folder: Path, n_demos: int) -> None:
    held = []
    n_wins = 0
    for _ in range(n_demos):
        finish(start("demo", "--out", folder, "--overwrite", threads=len(CORES)))
        one_rank, two_ranks = bspmine.compare(folder / "plan", folder / "run-1", folder / "run-2").cases
        held += [one_rank.interval_held, two_ranks.interval_held]
        n_wins += two_ranks.seconds < one_rank.seconds
        for run in (one_rank, two_ranks):
            low, high = run.estimate.interval
            print(f"{run.run.title}: {run.seconds:.2f} s, predicted {low:.2f}–{high:.2f} s", flush=True)
    print(f"{sum(held)} of {len(held)} totals were inside their intervals. Two ranks won {n_wins} of {n_demos} times.")
