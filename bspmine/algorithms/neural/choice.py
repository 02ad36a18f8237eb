"""What the kinds of network share in choosing a strategy without a pilot."""

from collections.abc import Mapping

from bspmine.data.tables.table import Table
from costmodel.words import duration


def rough_widths(table: Table) -> tuple[int, int]:
    """A network's inputs and outputs, before the rows have been looked at."""
    inputs, outputs = (sum(len(c.categories or "1") for c in part) for part in (table.attributes, table.columns[-1:]))
    return inputs, outputs


def why_faster(seconds: Mapping[str, float], best: str, other: str) -> str:
    return f"roughly {duration(seconds[best])} a batch, against {duration(seconds[other])} for {other}"
