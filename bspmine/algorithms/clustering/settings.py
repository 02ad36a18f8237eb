"""The options of k-means. The flags, the keywords and their checks all come from these fields."""

import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

from bspmine.algorithms.tabular.settings import TableSettings
from bspmine.errors import InputError
from bspmine.options import option
from bspmine.options.kinds import Choice, Real, Switch, Text, WholeNumber

DRAWN_STARTS = ("k-means++", "random")
"""The values of `init` that name a way to draw the first centres. Any other value is the centres."""
DEFAULT_RESTARTS = 8
_MOST_COMPARED = 100


class _ClustersOrRange(WholeNumber):
    """A number of clusters, or text such as "2-10", which becomes a range."""

    flag_type: Any = str

    def parse(self, flag: str, given: Any) -> Any:
        if not isinstance(given, str):
            return super().parse(flag, given)
        found = re.fullmatch(r"\s*([+-]?\d{1,30})\s*(?:-\s*(\d{1,30})\s*)?", given)
        if not found:
            raise InputError(f"{flag} must be a whole number such as 8, or a range such as 2-10, not {given!r}")
        least = super().parse(flag, int(found[1]))
        most = super().parse(flag, int(found[2] or least))
        if most < least:
            raise InputError(f"{flag} has a range that falls; give {most}-{least}")
        if most - least >= _MOST_COMPARED:
            raise InputError(f"{flag} compares at most {_MOST_COMPARED} numbers of clusters; give a narrower range")
        return range(least, most + 1) if least < most else least


@dataclass(frozen=True)
class KMeansSettings(TableSettings):
    """The settings of one job. A *search* is one whole run of Lloyd's algorithm from its own start.

    Three fields are not options of their own.

    Attributes
    ----------
    least_clusters
        If the user gave a range of clusters to compare, this is its start, and `clusters` is its end.
    centres
        The path or the array of the centres that the user gave as `init`, in the table's own units. If there are any,
        `init` is "given".
    for_estimator
        Whether `KMeans.fit` makes the job. It then keeps the rows' labels and the dtype of a float32 table, and lets
        clusters stay empty for lack of distinct rows.
    """

    clusters: int = option(
        8, _ClustersOrRange(most=2**20), "The number of clusters, or a range to choose from: 2-10.", "K"
    )
    init: str = option("k-means++", Text(), "The start: k-means++, random, or a table of centres.", "HOW")
    iterations: int = option(300, WholeNumber(), "The most iterations of a search.")
    tolerance: float = option(1e-4, Real(), "Stop once the centres move by this fraction of the variance.")
    restarts: int | None = option(
        None,
        WholeNumber(most=100_000),
        "The number of searches, of which the best is kept.",
        shown_default=f"1, or {DEFAULT_RESTARTS} under the strategy restarts",
    )
    scale: bool = option(False, Switch(), "Give every column of numbers a standard deviation of 1 first.")
    dtype: str = option("float64", Choice("float32", "float64"), "float32 is faster, and takes half the memory.")
    reproducible: bool = option(
        False, Switch(), "k-means gives the same bits at any rank count, with this or without.", compare=False
    )
    least_clusters: int | None = field(default=None, compare=False)
    centres: Any = field(default=None, compare=False)
    for_estimator: bool = field(default=False, compare=False)

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Move an `init` that is no drawn start to `centres`, and split a range of clusters into its ends."""
        init = values.get("init", cls.init)
        is_drawn = isinstance(init, str) and init in DRAWN_STARTS
        clusters = values.get("clusters")
        if isinstance(clusters, range):
            if not is_drawn:
                raise InputError("the centres of --init are for one number of clusters; give that as --clusters")
            values = {**values, "least_clusters": clusters[0], "clusters": clusters[-1]}
        if not is_drawn:
            if values.get("restarts", 1) > 1:
                raise InputError(
                    "--restarts has no meaning from given centres, as every search would be the same; leave it out"
                )
            values = {**values, "init": "given", "centres": init}
        return super().reconcile(values)

    def describe(self) -> dict[str, str]:
        described = super().describe()
        if self.least_clusters:
            described["clusters"] = f"{self.least_clusters}-{self.clusters}"
        return described

    @property
    def cluster_range(self) -> range:
        """The numbers of clusters that the job tries."""
        return range(self.least_clusters or self.clusters, self.clusters + 1)

    def with_clusters(self, n_clusters: int) -> Self:
        """Return the settings of the job that has only this number of clusters."""
        return replace(self, clusters=n_clusters, least_clusters=None)

    def identity(self) -> dict[str, str]:
        """Centres in an array are a part of the identity, as the content of a `start_file` is."""
        if self.centres is None or self.start_file:
            return super().identity()
        from bspmine.algorithms.clustering.centre_reading import read_array

        checksum = zlib.crc32(read_array(self.centres).values.tobytes())
        return {**super().identity(), "centres": str(checksum)}

    @property
    def start_file(self) -> str | None:
        return self.centres if isinstance(self.centres, str) else None

    def n_searches(self, strategy: str) -> int:
        """Return the number of searches that the strategy of this name makes."""
        if self.restarts:
            return self.restarts
        return DEFAULT_RESTARTS if strategy == "restarts" and self.centres is None else 1
