"""Quest T40I10 at 1% under a budget of 512 MiB, from one to ten million baskets.

    python experiments/itemsets_in_a_budget.py [ROUNDS]

One pinned rank; the sizes alternate, and each one's median counts. Needs about 4 GB of scratch space.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import finish, generate, machine, record, start

BUDGET = 512 * 2**20
SIZES = 1_000_000, 10_000_000


def main(rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), ("--basket-size", 40, "--pattern-size", 10)
        paths = {rows: generate(folder / f"{rows}.dat", "--rows", rows, *shape) for rows in SIZES}
        runs: dict[int, list[dict]] = {rows: [] for rows in SIZES}
        for rows in (SIZES[0], *SIZES * rounds, SIZES[0]):
            job = "apriori", paths[rows], "--min-support", "1%", "--memory", f"{BUDGET}B", "--overwrite"
            finish(start("run", *job, "--out", folder / "run"))
            runs[rows].append(record(folder / "run"))
    print(f"{machine()}\n\n| baskets | as rows | peak | itemsets | read + algorithm s | range | whole command s |")
    print("|--:" * 7 + "|")
    medians = []
    for rows, records in runs.items():
        work = [each["seconds"]["read"] + each["seconds"]["algorithm"] for each in records]
        medians.append((statistics.median(work), statistics.median(each["seconds"]["total"] for each in records)))
        compact, peak = 4 * (records[0]["counts"]["t"] + rows), max(each["peak_memory_bytes"] for each in records)
        print(
            f"| {rows:,} | {compact / 2**20:,.0f} MiB | {peak / 2**20:.0f} MiB | {records[0]['result']['itemsets']:,} "
            f"| {medians[-1][0]:.1f} | {min(work):.1f}–{max(work):.1f} | {medians[-1][1]:.1f} |"
        )
        if peak > BUDGET:
            sys.exit("the budget was exceeded")
    print(
        "| growth | | | | {:.1f}× | | {:.1f}× |".format(*(large / small for small, large in zip(*medians, strict=True)))
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
