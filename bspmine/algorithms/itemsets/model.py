"""The result of itemset mining."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bspmine.algorithms.display.page import Display
from bspmine.algorithms.itemsets.display import itemset_parts
from bspmine.algorithms.itemsets.kernels.csv_text import write_csv
from bspmine.algorithms.itemsets.kernels.tables import ItemsetTable
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.backend.arrays import writable
from costmodel.files import PathLike, replacing
from costmodel.words import plural

if TYPE_CHECKING:
    import pandas as pd

NamedTables = tuple[list[Hashable], list[ItemsetTable]]
"""The items' names in their order, and for each size a table whose items are indices into those names."""


class Itemsets:
    """Itemsets with their counts, held as arrays.

    Iterating gives (tuple of items, count): by size, then by falling count, and then by the items' names. The sets are
    put in that order when they are first looked at.

    Attributes
    ----------
    rows
        The number of baskets.
    min_count
        The threshold, as a number of baskets.
    by_size
        The number of sets of each size. `by_size[0]` counts those of one item.
    kind
        "frequent", "closed" or "maximal".
    rules
        The association rules of the same run, or None if it made none.
    partial
        None, or the reason why the result lacks its larger sets or its rules.

    Examples
    --------
    >>> import bspmine
    >>> sets = bspmine.frequent_itemsets([["milk", "tea"], ["milk", "tea"], ["milk"]], min_count=2)
    >>> sets.by_size, dict(sets)
    ([2, 1], {('milk',): 3, ('tea',): 2, ('milk', 'tea'): 2})
    """

    def __init__(
        self,
        rows: int,
        min_count: int,
        by_size: list[int],
        make_tables: Callable[[], NamedTables],
        *,
        kind: str = "frequent",
        rules: Rules | None = None,
        partial: str | None = None,
    ) -> None:
        largest_size = max((size for size, n_sets in enumerate(by_size, 1) if n_sets), default=0)
        self.rows = rows
        self.min_count = min_count
        self.by_size = by_size[:largest_size]
        self.kind = kind
        self.rules = rules
        self.partial = partial
        self._make_tables = make_tables

    @cached_property
    def _tables(self) -> NamedTables:
        return self._make_tables()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the ordered sets, in place of the function that makes them."""
        names, tables = self._tables
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {**public, "names": names, "tables": [tuple(table) for table in tables]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = state.pop("names")
        tables = [ItemsetTable(writable(items), writable(counts)) for items, counts in state.pop("tables")]
        vars(self).update(state)
        self._make_tables = lambda: (names, tables)

    def __len__(self) -> int:
        return sum(self.by_size)

    def __iter__(self) -> Iterator[tuple[tuple[Hashable, ...], int]]:
        # A run that only writes files does not load this compiled code.
        from bspmine.algorithms.itemsets.tuples import tuples_with_counts

        return tuples_with_counts(*self._tables)

    def __repr__(self) -> str:
        text = plural(len(self), "itemset" if self.kind == "frequent" else f"{self.kind} itemset")
        if self.by_size:
            text += f" of up to {plural(len(self.by_size), 'item')}"
        text += f", each in at least {self.min_count:,} of {plural(self.rows, 'basket')}"
        if self.rules is not None:
            text += f"; {plural(len(self.rules), 'rule')}"
        return f"partial: {text}" if self.partial else text

    def display(self) -> Display:
        """Return the best rules, or the commonest itemsets if there are none, with their pictures."""
        rule_parts = self.rules.display().parts if self.rules else []
        names, tables = self._tables
        return Display(repr(self), [*rule_parts, *itemset_parts(names, tables, self.rows, not rule_parts)])

    def _repr_html_(self) -> str:
        return self.display().to_html()

    def to_pandas(self) -> "pd.DataFrame":
        """Return a DataFrame of `itemsets` (frozensets, as in mlxtend), `size`, `count` and `support`."""
        import pandas as pd

        _, tables = self._tables
        counts = np.concatenate([np.empty(0, np.int64), *(table.counts for table in tables)])
        return pd.DataFrame(
            {
                "itemsets": pd.Series([frozenset(items) for items, _ in self], dtype=object),
                "size": np.repeat(np.arange(1, len(self.by_size) + 1), self.by_size),
                "count": counts,
                "support": counts / self.rows,
            }
        )

    def to_csv(self, path: PathLike) -> None:
        """Write the file that `bspmine run` writes as itemsets.csv."""
        names, tables = self._tables
        with replacing(path) as draft:
            write_csv(str(draft), tables, names, self.rows)
