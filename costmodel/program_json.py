"""Convert a `Program` to and from the JSON that prediction.json holds under "formulas". A formula is stored as text."""

import functools
from collections.abc import Mapping
from typing import Any

import sympy

from costmodel.collectives import Exchange
from costmodel.expressions import parse
from costmodel.files import FormatError
from costmodel.program import Concurrent, Program, Repeat, Sequence, Superstep, Work
from costmodel.traced import ByRanks, TracedLabel

_as_text = functools.lru_cache(maxsize=2**14, typed=True)(str)
"""sympy takes a millisecond to print a formula, and an inferred program has the same ones many times."""


def to_json(program: Program) -> dict[str, Any]:
    """Return a program as dicts, lists and text. The first key of each dict says what kind of program it is.

    >>> to_json(Superstep("scan", [Work("count", rows=parse("n/p"))]))
    {'superstep': 'scan', 'work': [['count', {'rows': 'n/p'}, '1']], 'exchange': None}
    """
    match program:
        case TracedLabel(label, work, exchange, times, imbalance):
            totals = to_json(Superstep(label, work, exchange))
            return {"traced": totals, "times": _as_text(times), "imbalance": _as_text(imbalance)}
        case ByRanks(ranges=ranges):
            return {"by_ranks": [[first_ranks, to_json(body)] for first_ranks, body in ranges]}
        case Superstep(label, work, exchange):
            stored_exchange = [exchange.collective, _as_text(exchange.h)] if exchange else None
            return {"superstep": label, "work": list(map(_work_to_json, work)), "exchange": stored_exchange}
        case Repeat(body, times, index, first):
            index_name = None if index is None else index.name
            return {"repeat": to_json(body), "times": str(times), "index": index_name, "first": str(first)}
        case Sequence(parts=parts):
            return {"sequence": [to_json(part) for part in parts]}
        case Concurrent(groups=groups):
            return {"concurrent": [[str(ranks), to_json(body)] for ranks, body in groups]}
    raise TypeError(f"cannot store a {type(program).__name__}")


def _work_to_json(work: Work) -> list[Any]:
    return [work.kernel, {unit: _as_text(amount) for unit, amount in work.units.items()}, _as_text(work.calls)]


def from_json(stored: Mapping[str, Any]) -> Program:
    """Return the program that `to_json` stored. No stored text is run as code."""
    try:
        return _program(stored)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise FormatError(f"the stored formula is damaged ({error})") from None


def _program(stored: Mapping[str, Any]) -> Program:
    if "superstep" in stored:
        return _superstep(stored)
    if "traced" in stored:
        totals = _superstep(stored["traced"])
        return TracedLabel(
            totals.label, totals.work, totals.exchange, parse(stored["times"]), parse(stored["imbalance"])
        )
    if "by_ranks" in stored:
        first, *later = [(int(first_ranks), _program(body)) for first_ranks, body in stored["by_ranks"]]
        return ByRanks(first, *later)
    if "repeat" in stored:
        index = sympy.Symbol(stored["index"]) if stored["index"] else None
        return Repeat(_program(stored["repeat"]), parse(stored["times"]), index, parse(stored["first"]))
    if "sequence" in stored:
        return Sequence(*map(_program, stored["sequence"]))
    return Concurrent(*((parse(ranks), _program(body)) for ranks, body in stored["concurrent"]))


def _superstep(stored: Mapping[str, Any]) -> Superstep:
    work = [_work(*fields) for fields in stored["work"]]
    exchange = _exchange(*stored["exchange"]) if stored["exchange"] else None
    return Superstep(str(stored["superstep"]), work, exchange)


def _work(kernel: str, units: Mapping[str, str], calls: str) -> Work:
    formulas = {unit: parse(amount) for unit, amount in units.items()}
    return Work(str(kernel), **formulas).called(parse(calls))


def _exchange(collective: str, h: str) -> Exchange:
    return Exchange(str(collective), parse(h))
