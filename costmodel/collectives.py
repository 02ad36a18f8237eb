"""The h of each exchange: the most bytes that one rank sends or receives, under a stated schedule.

Sizes are counts of entries, and `item` is the bytes of one.
"""

from typing import NamedTuple

from sympy import Integer, Min, ceiling

from costmodel.expressions import Expr, log2, p


class Exchange(NamedTuple):
    collective: str
    h: Expr


def barrier() -> Exchange:
    return Exchange("barrier", Integer(0))


def allreduce(entries: Expr, item: int) -> Exchange:
    """Each rank reduces a p-th of the entries, then hands its part to all.

    >>> allreduce(1000, 4).h.subs(p, 4)
    6000
    """
    return Exchange("allreduce", 2 * item * ceiling(entries / p) * (p - 1))


def broadcast(entries: Expr, item: int) -> Exchange:
    """The root scatters the entries, then each rank hands its part to all."""
    return Exchange("broadcast", allreduce(entries, item).h)


def prefix_sum(entries: Expr, item: int) -> Exchange:
    """Recursive doubling."""
    return Exchange("prefix_sum", item * entries * ceiling(log2(p)))


def allgather(longest: Expr, item: int) -> Exchange:
    """A total exchange: the rank with the `longest` part sends it to the p − 1 others."""
    return Exchange("allgather", item * longest * (p - 1))


def gather(from_others: Expr, item: int) -> Exchange:
    """The root receives the entries of all other ranks."""
    return Exchange("gather", item * from_others)


def scatter(to_others: Expr, item: int) -> Exchange:
    """The root sends the entries of all other ranks."""
    return Exchange("scatter", item * to_others)


def alltoall(busiest: Expr, item: int) -> Exchange:
    """`busiest` is the most entries that one rank sends to, or receives from, other ranks."""
    return Exchange("alltoall", item * busiest)


def sync(busiest: Expr, item: int) -> Exchange:
    """Delivers what `send` queued; as `alltoall`."""
    return Exchange("sync", item * busiest)


def shift(longest: Expr, item: int) -> Exchange:
    """Round a ring. One rank alone sends nothing."""
    return Exchange("shift", item * longest * Min(1, p - 1))
