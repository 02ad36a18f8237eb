"""Where each attribute's cells are in a node's histogram, which is cut into one part for each owner."""

import numpy as np

from bspmine.algorithms.boosting.bins import Bins
from bspmine.backend.arrays import Int64Table
from bspmine.runtime.transport import even_block


class HistogramLayout:
    """The attributes are divided evenly among `n_owners`, in order. An *owner* searches its attributes for splits.

    Attributes
    ----------
    bounds
        Owner r has the attributes from `bounds[r]` up to `bounds[r + 1]`.
    owner_cells
        The cells of each owner's part, which is as long as the longest.
    """

    def __init__(self, bins: Bins, n_owners: int) -> None:
        self._bins = bins
        self.n_owners = n_owners
        self.bounds = np.arange(n_owners + 1) * len(bins) // n_owners
        self._owners = np.repeat(np.arange(n_owners), np.diff(self.bounds))
        cells_before = np.append(0, np.cumsum(bins.n_cells))
        self._first_cells = cells_before[:-1] - cells_before[self.bounds[self._owners]]
        self.owner_cells = int(np.diff(cells_before[self.bounds]).max())

    def attributes_of(self, owner: int) -> slice:
        return slice(*self.bounds[owner : owner + 2].tolist())

    def places(self, owner: int | None = None) -> Int64Table:
        """Return the `places` of `sum_histograms`: for all owners' parts, or for one owner's part by itself."""
        if owner is None:
            return np.column_stack([self._owners, self._first_cells, self._bins.n_cells])
        places = np.column_stack([np.zeros_like(self._owners), self._first_cells, self._bins.n_cells])
        return places[self.attributes_of(owner)]

    def searched(self, rank: int, n_ranks: int) -> Int64Table:
        """Return a rank's `attributes` for `search_histograms`. If there is one owner, the first ranks divide them."""
        bins = self._bins
        table = np.column_stack([np.arange(len(bins)), self._first_cells, bins.n_cells, bins.is_categorical])
        if self.n_owners == n_ranks:
            return table[self.attributes_of(rank)]
        return table[even_block(len(bins), rank, min(n_ranks, len(bins)))]

    def most_searched(self, n_ranks: int) -> tuple[int, int]:
        """Return the most cells that a rank searches, and the most cells of categories."""
        n_attributes = len(self._bins)
        n_searchers = min(n_ranks, n_attributes)
        starts = np.arange(n_searchers) * n_attributes // n_searchers
        n_cells = self._bins.n_cells
        of_all, of_categories = np.add.reduceat([n_cells, n_cells * self._bins.is_categorical], starts, axis=1)
        return int(of_all.max()), int(of_categories.max())
