"""The outcome of comparing several numbers of clusters, as the model and run.json hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

from costmodel.words import plural

_WEAK_SILHOUETTE = 0.25
"""At or below this, Kaufman and Rousseeuw's scale finds no substantial structure."""


@dataclass(frozen=True)
class ComparedClustering:
    """The best search for one number of `clusters`. Its `silhouette` is None if the sample is all in one cluster."""

    clusters: int
    inertia: float
    silhouette: float | None
    iterations: int
    sizes: list[int]


@dataclass(frozen=True)
class ClusterComparison:
    """The clusterings that were `compared`, by rising number of clusters, and the rows in the silhouettes' sample."""

    compared: list[ComparedClustering]
    sample_rows: int

    @property
    def kept(self) -> ComparedClustering:
        return best_clustering(self.compared)

    @property
    def mean_clusters(self) -> float:
        """The clusters in the mean iteration, which is the k of the cost formulas."""
        n_iterations = sum(entry.iterations for entry in self.compared)
        return sum(entry.clusters * entry.iterations for entry in self.compared) / n_iterations

    @property
    def reason(self) -> str:
        """The words that say which clustering is kept, and why."""
        kept = self.kept
        keeps = f"keeps {plural(kept.clusters, 'cluster')}"
        if kept.silhouette is None:
            return f"{keeps}, the fewest, as a sample of {plural(self.sample_rows, 'row')} gives no silhouette"
        reason = f"{keeps}, which have the highest silhouette, {kept.silhouette:.3f} on {self.sample_rows:,} rows"
        if kept.silhouette <= _WEAK_SILHOUETTE:
            return f"{reason}; that is low, so the clusters overlap"
        if kept is self.compared[-1]:
            return f"{reason}; more may be better still"
        return reason


def best_clustering(compared: Sequence[ComparedClustering]) -> ComparedClustering:
    """Return the clustering with the highest silhouette. Of equals, it is the one with the fewest clusters."""
    return max(compared, key=lambda entry: (entry.silhouette is not None, entry.silhouette or 0, -entry.clusters))
