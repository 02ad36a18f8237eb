"""Association rules as a result that users look at, save and apply."""

import operator
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from bspmine.algorithms.display.page import Display
from bspmine.algorithms.itemsets.rules.arrays import (
    ANTECEDENT,
    CHUNK_RULES,
    CONSEQUENT,
    COUNT,
    SIDES,
    NumberedItemsets,
    measures,
    order_rules,
)
from bspmine.algorithms.itemsets.rules.csv_writer import write_rules
from bspmine.algorithms.itemsets.rules.display import rule_parts
from bspmine.algorithms.itemsets.rules.settings import SuggestionOptions
from bspmine.backend.arrays import Int32Table, writable
from costmodel.files import PathLike, replacing
from costmodel.words import plural

if TYPE_CHECKING:
    import pandas as pd


class Rule(NamedTuple):
    """The rule that baskets with the `antecedent` tend to have the `consequent`. `count` baskets have both."""

    antecedent: tuple[Hashable, ...]
    consequent: tuple[Hashable, ...]
    count: int  # type: ignore[assignment]
    support: float
    confidence: float
    lift: float
    leverage: float
    conviction: float


class Rules:
    """Association rules, held as arrays.

    Iterating gives a `Rule` for each: by falling confidence, then by falling count, and then by antecedent and by
    consequent in the order of itemsets. The rules are put in that order when they are first looked at.
    `rules[0]` is the first `Rule`, and a slice such as `rules[:5]` is again `Rules`.

    Attributes
    ----------
    rows
        The number of baskets that the rules were made from.

    Examples
    --------
    >>> import bspmine
    >>> sets = bspmine.frequent_itemsets([["jam", "scone"], ["jam", "scone"], ["scone"], ["tea"]], min_count=2)
    >>> rules = bspmine.association_rules(sets, min_confidence=0.9)
    >>> [(rule.antecedent, rule.consequent, rule.confidence) for rule in rules]
    [(('jam',), ('scone',), 1.0)]
    >>> rules.apply([["jam", "tea"], ["tea"]])
    [['scone'], []]
    """

    def __init__(self, rows: int, sets: NumberedItemsets, table: Int32Table, is_ordered: bool = False) -> None:
        """`table` has a row (antecedent, consequent, count) for each rule, whose sides are numbers among the `sets`."""
        self.rows = rows
        self._sets = sets
        self._given_table = table
        self._is_ordered = is_ordered

    @cached_property
    def _table(self) -> Int32Table:
        if self._is_ordered:
            return self._given_table
        return order_rules(self._given_table, self._sets.counts)

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows, "sides": tuple(self._sets), "table": self._table}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names, *arrays = state["sides"]
        self.rows = state["rows"]
        self._sets = NumberedItemsets(names, *map(writable, arrays))
        self._given_table = writable(state["table"])
        self._is_ordered = True

    def __len__(self) -> int:
        return len(self._given_table)

    def __repr__(self) -> str:
        return f"{plural(len(self), 'rule')} from {plural(self.rows, 'basket')}"

    def display(self) -> Display:
        """Return the best rules and a picture of all, as a notebook shows them."""
        return Display(repr(self), rule_parts(self._table, self._sets, self.rows))

    def _repr_html_(self) -> str:
        return self.display().to_html()

    @overload
    def __getitem__(self, index: int) -> Rule: ...

    @overload
    def __getitem__(self, index: slice) -> "Rules": ...

    def __getitem__(self, index: int | slice) -> "Rule | Rules":
        if isinstance(index, slice):
            return Rules(self.rows, self._sets, self._table[index].copy(), is_ordered=True)
        try:
            number = range(len(self))[operator.index(index)]
        except TypeError:
            raise TypeError(f"rules take a number or a slice, not {index!r}; `to_pandas()` has their columns") from None
        except IndexError:
            raise IndexError(f"there is no rule {index} among {plural(len(self), 'rule')}") from None
        return next(iter(self[number : number + 1]))

    def drop_redundant(self) -> "Rules":
        """Return the rules without those that are no better than a shorter one among them.

        X → Y is dropped if another rule has the consequent Y, only some of the items X, and at least its confidence.

        Examples
        --------
        >>> import bspmine
        >>> sets = bspmine.frequent_itemsets([["jam", "scone", "tea"], ["jam", "scone"], ["tea"]], min_count=1)
        >>> rules = bspmine.association_rules(sets, consequent_has=["scone"], max_consequent=1)
        >>> [rule.antecedent for rule in rules], [rule.antecedent for rule in rules.drop_redundant()]
        ([('jam',), ('jam', 'tea')], [('jam',)])
        """
        from bspmine.algorithms.itemsets.rules.redundancy import are_redundant

        table = self._given_table
        return Rules(self.rows, self._sets, table[~are_redundant(table, self._sets)], self._is_ordered)

    def __iter__(self) -> Iterator[Rule]:
        for start in range(0, len(self), CHUNK_RULES):
            chunk = self._table[start : start + CHUNK_RULES]
            columns = [
                self._sets.as_objects(chunk[:, ANTECEDENT]),
                self._sets.as_objects(chunk[:, CONSEQUENT]),
                chunk[:, COUNT],
                *measures(chunk, self._sets.counts, self.rows).values(),
            ]
            yield from map(Rule, *(column.tolist() for column in columns))

    def to_pandas(self) -> "pd.DataFrame":
        """Return a DataFrame that has mlxtend's names for its columns, and also `count`."""
        import pandas as pd

        table = self._table
        set_counts = self._sets.counts
        # Both sides are converted in one call, so that an itemset that is on both is made only once.
        antecedents, consequents = self._sets.as_objects(table[:, SIDES].T.ravel(), frozenset).reshape(2, -1)
        columns = {
            "antecedents": pd.Series(antecedents, dtype=object, copy=False),
            "consequents": pd.Series(consequents, dtype=object, copy=False),
            "antecedent support": set_counts[table[:, ANTECEDENT]] / self.rows,
            "consequent support": set_counts[table[:, CONSEQUENT]] / self.rows,
            **measures(table, set_counts, self.rows),
            "count": table[:, COUNT].astype(np.int64),
        }
        return pd.DataFrame(columns, copy=False)

    def apply(
        self, baskets: Any, top: int = 3, by: str = "confidence", *, lift_above: float | str = 1, **reading: Any
    ) -> list[list[Hashable]]:
        """Suggest items for each basket, from the consequents of the best rules whose antecedent it holds.

        Parameters
        ----------
        baskets
            Anything that `read_baskets` takes. A long table's baskets come in the order of their first rows.
        top
            The most items to suggest for a basket.
        by
            The measure that makes a rule the best: "confidence", "support" or "lift".
        lift_above
            Only rules with a greater lift count.
        **reading
            The options of `read_baskets`.

        Returns
        -------
        list of lists
            For each basket, the items that it lacks, best first.
        """
        # A run that only makes rules does not load this compiled code.
        from bspmine.algorithms.itemsets.rules.apply import suggest_items
        from bspmine.algorithms.itemsets.rules.suggestions import Recommender

        options = SuggestionOptions.parse(top=top, by=by, lift_above=lift_above)
        return suggest_items(Recommender(self._table, self._sets, self.rows, options), baskets, reading)

    def to_csv(self, path: PathLike) -> None:
        """Write the file that `bspmine run` writes as rules.csv."""
        table = self._table
        with replacing(path) as draft:
            write_rules(draft, table, self._sets, self.rows)
