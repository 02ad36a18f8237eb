"""The history of a training, such as its loss by epoch. A run stores it as CSV, and as a plot."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bspmine.algorithms.display.parts import Curves
from bspmine.algorithms.tabular import HISTORY_FILES
from bspmine.backend.arrays import Array
from costmodel.files import DAMAGED, FormatError, PathLike, loading, write_text, writing_text

_CSV_FILE, _SVG_FILE = HISTORY_FILES
_BLOCK_ROWS = 4096
"""So many rows become text at a time."""


class History:
    """Named series that have a value at each step. `history["loss"]` is one of them, and NaN marks a gap.

    Parameters
    ----------
    step_name
        What a step is, such as "epoch".
    steps
        The number of each step.
    series
        The values of each series, by its name.
    is_log
        Whether the plot has a logarithmic axis, if its values are positive and span a factor of 100.
    """

    def __init__(self, step_name: str, steps: ArrayLike, series: Mapping[str, ArrayLike], is_log: bool = False) -> None:
        self.step_name = step_name
        self.steps = np.asarray(steps, np.int64)
        self.series = {name: np.asarray(values, np.float64) for name, values in series.items()}
        self.is_log = is_log

    def __getitem__(self, name: str) -> Array:
        return self.series[name]

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        return f"a history of {', '.join(self.series)} by {self.step_name}, of length {len(self):,}"

    def save(self, folder: PathLike) -> None:
        """Write history.csv and history.svg into a folder."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        columns = [self.steps, *self.series.values()]
        with writing_text(Path(folder, _CSV_FILE)) as file:
            file.write(",".join([self.step_name, *self.series]) + "\n")
            for first in range(0, len(self), _BLOCK_ROWS):
                block = [values[first : first + _BLOCK_ROWS].tolist() for values in columns]
                file.writelines(",".join(map(repr, row)) + "\n" for row in zip(*block, strict=True))
        write_text(Path(folder, _SVG_FILE), self.to_svg())

    @classmethod
    def load(cls, folder: PathLike, is_log: bool = False) -> "History":
        """Read the history.csv in a folder."""
        path = Path(folder, _CSV_FILE)
        try:
            with loading(path):
                text = path.read_text(encoding="utf-8")
            header, *rows = csv.reader(text.splitlines())
            step_name, *names = header
            steps, *columns = np.array(rows, np.float64).reshape(len(rows), len(header)).T
        except (FileNotFoundError, ValueError, csv.Error):
            raise FormatError(f"{path}: {DAMAGED}") from None
        return cls(step_name, steps, dict(zip(names, columns, strict=True)), is_log)

    def curves(self) -> Curves:
        """Return the series as a part of a result's display."""
        series = {name: (self.steps, values) for name, values in self.series.items()}
        return Curves(f"training, by {self.step_name}", series, self.step_name, may_be_log=self.is_log)

    def to_svg(self) -> str:
        """Return a plot of the series as SVG."""
        return self.curves().html()

    def _repr_svg_(self) -> str:
        return self.to_svg()
