"""How fast a column of timestamps is read from CSV in each spelling, against pandas when it is told the format.

Run it as `python experiments/reading_times.py [ROWS]`. It prints the least CPU time of a few reads, in one process.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import least_seconds

import bspmine

FORMATS = "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%d/%m/%Y", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p"
TEN_YEARS = 10 * 365 * 86_400


def main(n_rows: int) -> None:
    random = np.random.default_rng(0)
    moments = pd.to_datetime(random.integers(TEN_YEARS, size=n_rows), unit="s")
    amounts = random.normal(size=n_rows).round(3)
    print("| spelling | bspmine, ns a row | pandas, ns a row |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "times.csv"
        for date_format in FORMATS:
            pd.DataFrame({"amount": amounts, "when": moments.strftime(date_format)}).to_csv(path, index=False)
            ours = least_seconds(partial(bspmine.read_table, path))
            theirs = least_seconds(partial(pd.read_csv, path, parse_dates=["when"], date_format=date_format))
            print(f"| `{date_format}` | {1e9 * ours / n_rows:,.0f} | {1e9 * theirs / n_rows:,.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
