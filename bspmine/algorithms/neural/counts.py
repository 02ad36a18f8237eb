"""The *counts* of any network: the values of the symbols in its cost formulas.

Most follow from the network's sizes and a `TrainingExtent`. A prediction estimates that extent, and a finished run
knows it.
"""

from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.data.tables.table import Table
from bspmine.preprocessing import dense_counts
from bspmine.preprocessing.batches import shares, windows_for
from costmodel.trace import Trace

Counts = dict[str, Any]
"""The value of each symbol, by its name. An indexed symbol has a list."""

MEANINGS = {
    **dense_counts.STREAMING_MEANINGS,
    "n": "training rows",
    "n_v": "validation rows",
    "a": "columns, with the target",
    "d": "features",
    "z": "entries in an average row of a sparse table",
    "c": "outputs",
    "B": "rows in a batch",
    "E": "epochs; for restarts, those of the longest start",
    "E_s": "the most starts that a rank still trains, summed over the epochs",
    "N_w": "windows of rows, each of which is shuffled on its own",
    "W": "weights",
    "W_r": "the most weights that a rank has",
    "M": "the most values that a rank keeps for a batch",
    "R": "rows in each kind of batch: whole and short, for training and then for validation",
    "K": "batches of each kind in an epoch",
    "b": "the most rows that a rank has of each kind of batch",
    "o": "the rows of each kind of batch that the first rank does not have",
}
GROWING = frozenset({"n", "n_v", "N_w", "K", *dense_counts.STREAMING_MEANINGS})
"""The symbols that grow in step with the rows."""

N_TRAINING_KINDS = 2
"""Of the four kinds of batch, the first two are trained on, and the others are validated on."""


class TrainingExtent(NamedTuple):
    """How much training there is, and on how many ranks. `asked_batch_size` may be more than the rows."""

    n_training_rows: int
    n_validation_rows: int
    asked_batch_size: int
    n_epochs: int
    n_ranks: int

    @classmethod
    def of_run(cls, trace: Trace, settings: NetworkSettings, model: NetworkModel) -> "TrainingExtent":
        """Return the extent of a finished run, from the notes that it left in its trace."""
        n_training_rows, n_validation_rows = map(int, trace.most("examples"))
        # Only the strategy restarts notes "starts", once an epoch. Its model's history may be shorter than the run.
        n_epochs = len(trace.most("starts")) or len(model.history)
        return cls(n_training_rows, n_validation_rows, settings.batch_size, n_epochs, len(trace.ranks))

    @property
    def batch_size(self) -> int:
        """The rows of a whole training batch."""
        return min(self.asked_batch_size, self.n_training_rows)

    def counts(self, n_inputs: int) -> Counts:
        """Return the counts that every strategy needs."""
        return {
            "n": self.n_training_rows,
            "n_v": self.n_validation_rows,
            "d": n_inputs,
            "B": self.batch_size,
            "E": self.n_epochs,
            "N_w": windows_for(self.n_training_rows, self.batch_size, n_inputs),
        }

    def batch_counts(self) -> Counts:
        """Return the counts of the four kinds of batch, which a strategy needs if it exchanges a batch's rows."""
        counts: Counts = {"R": [], "K": [], "b": [], "o": []}
        for n_rows in (self.n_training_rows, self.n_validation_rows):
            whole_size = max(1, min(self.asked_batch_size, n_rows))
            n_whole, short_size = divmod(n_rows, whole_size)
            positions = np.array(shares(whole_size, min(whole_size, self.n_ranks)))
            for size, n_batches in ((whole_size, n_whole), (short_size, min(1, short_size))):
                rows_by_rank = np.diff(positions * size // whole_size).tolist()
                counts["R"].append(size)
                counts["K"].append(n_batches)
                counts["b"].append(max(rows_by_rank))
                counts["o"].append(size - rows_by_rank[0])
        return counts


def traced_counts(trace: Trace, table: Table) -> Counts:
    """Return a finished run's counts that do not follow from its extent and its network's sizes."""
    local_batch_sizes = [rank.notes["places"][0] for rank in trace.ranks]
    all_local_rows = sum(local_batch_sizes)
    counts: Counts = {
        **dense_counts.traced_streaming(trace),
        "a": len(table.columns),
        "E_s": sum(trace.most("starts")),
        "shares": [local_rows / all_local_rows for local_rows in local_batch_sizes],
    }
    if table.sparse is not None:
        n_training_rows, _ = trace.most("examples")
        counts["z"] = trace.most("entries")[0] / n_training_rows
    return counts
