"""Skillicorn's three general strategies, from a sketch's STEP, ACCESS, EXCH and RES."""

from collections.abc import Mapping

import sympy

from costmodel import collectives
from costmodel.expressions import Expr, p
from costmodel.profile import READ
from costmodel.program import Program, Repeat, Sequence, Superstep, Work
from costmodel.quantities import BYTES, FLOPS
from costmodel.sketch.entries import Entry
from costmodel.sketch.steps import Scope

STRATEGIES = "replicated", "partitioned", "independent"
_TERMS = {"STEP": FLOPS, "ACCESS": BYTES, "EXCH": BYTES, "RES": FLOPS, "MEMORY": BYTES, "concept": BYTES}
n, m, r = sympy.symbols("n m r")


def general_strategies(entry: Entry, scope: Scope, definitions: Mapping[Expr, Expr]) -> dict[str, tuple[Program, Expr]]:
    """Each one's program and memory. The terms are those of one rank that has all n rows, m columns and r concepts,
    and a strategy puts its own share in their place."""
    keys = entry.table((*_TERMS, "iterations", "split"), needed=("STEP", "EXCH"))
    if missing := [name for name in "nmr" if name not in scope.names]:
        raise entry.error(f"general needs the parameters n, m and r: rows, columns and concepts; add {missing[0]}")
    terms = {name: scope.formula(keys.get(name), unit, 8 * (name == "concept")) for name, unit in _TERMS.items()}
    for symbol, definition in reversed([each for each in definitions.items() if each[0] not in (n, m, r)]):
        terms = {name: term.xreplace({symbol: definition}) for name, term in terms.items()}
    split = m if "split" in keys and keys["split"].text(("concepts", "columns")) == "columns" else r
    for symbol in (n, split):
        if not terms["STEP"].has(symbol):
            raise keys["STEP"].error(
                f"STEP does not depend on {symbol}, so splitting it saves nothing; write it with {symbol}"
            )
    counted = keys.get("iterations")
    each = counted.table(STRATEGIES, STRATEGIES) if counted and isinstance(counted.value, dict) else {}
    iterations = {name: scope.formula(each.get(name, counted), default=1) for name in STRATEGIES}
    known = r * terms["concept"]

    def share(*cut: Expr) -> tuple[list[Work], Expr]:
        step, access, memory = (terms[t].xreplace({c: c / p for c in cut}) for t in ("STEP", "ACCESS", "MEMORY"))
        return [Work("flops", flops=step), *[Work(READ, bytes=access)] * (access != 0)], memory

    def iterated(name: str, cut: Expr, exchange: collectives.Exchange, concepts: Expr) -> tuple[Program, Expr]:
        work, memory = share(cut)
        resolving = Superstep("RES", [Work("flops", flops=terms["RES"].xreplace({r: concepts}))])
        body = Sequence(Superstep("STEP", work, exchange), *[resolving] * ("RES" in keys))
        return Repeat(body, iterations[name]), memory + (p * known if cut == n else known / p)

    alone, memory = share()
    search = Sequence(
        Repeat(Superstep("STEP", alone), iterations["independent"]),
        Superstep("answers", [], collectives.allgather(known, 1)),
    )
    return {
        "replicated": iterated("replicated", n, collectives.allgather(known, 1), r * p),
        "partitioned": iterated("partitioned", split, collectives.alltoall(terms["EXCH"] * sympy.Min(1, p - 1), 1), r),
        "independent": (search, memory + p * known),
    }
