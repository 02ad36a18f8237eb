"""pyfim's Eclat and FP-growth."""

import zlib
from collections.abc import Iterable

from races.entry import Entry


def digest(itemsets: Iterable[tuple[Iterable[str], int]]) -> int:
    """Of the sets and their counts, in any order."""
    return sum(zlib.crc32(" ".join(sorted(items)).encode(), count) for items, count in itemsets)


def by_pyfim(entry: Entry, algorithm: str, min_count: int) -> int:
    """The whole command lists and writes the itemsets. For the algorithm's time it is enough to count them."""
    import gc

    import fim

    gc.disable()
    with open(entry.data) as file:
        baskets = [line.split() for line in file]
    itemsets = entry.timed(lambda: getattr(fim, algorithm)(baskets, supp=-min_count, report="a"))
    with open(entry.folder / "itemsets", "w") as file:
        file.writelines(f"{' '.join(items)},{count}\n" for items, count in itemsets)
    entry.finish()
    entry.timed(lambda: getattr(fim, algorithm)(baskets, supp=-min_count, report="#"))
    return digest(itemsets)
