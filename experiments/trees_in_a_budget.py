"""Ten million rows of Agrawal's function 7 under a budget of 512 MiB, beside the same run without one.

    python experiments/trees_in_a_budget.py [ROWS]

One pinned rank grows an unlimited tree from a CSV file. Needs about 2.5 GB of scratch space.
"""

import sys
import tempfile
from pathlib import Path

from common import finish, machine, record, start

BUDGET = 512 * 2**20


def main(rows: int = 10_000_000) -> None:
    print(f"{machine()}; {rows:,} rows\n\n| `--memory` | peak | nodes | read s | algorithm s |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        data, out, models = Path(name, "f7.csv"), Path(name, "run"), set()
        finish(start("generate", "agrawal", "--rows", rows, "--function", 7, "--out", data))
        for title, flags in (("none", ()), ("512M", ("--memory", "512M"))):
            finish(start("run", "tree", data, "--target", "class", *flags, "--overwrite", "--out", out))
            run = record(out)
            models.add((out / "model.json").read_bytes())
            seconds = f"{run['seconds']['read']:.1f} | {run['seconds']['algorithm']:.1f}"
            print(f"| {title} | {run['peak_memory_bytes'] / 2**20:,.0f} MiB | {run['result']['nodes']:,} | {seconds} |")
    if len(models) > 1 or run["peak_memory_bytes"] > BUDGET:
        sys.exit("the models differ, or the budget was exceeded")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
