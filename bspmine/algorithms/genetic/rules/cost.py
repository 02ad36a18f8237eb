"""The pieces from which each strategy of rule learning composes its cost formula.

The table has n rows, of which n_t are trained on, a attributes and c classes, and a rank has the fraction s of the
rows. There are B bitmaps. A list has R rules, and takes A ANDs and C counts of a bitmap. `counts.MEANINGS` explains all
symbols.

A strategy states its generations, whose work is known once the lists are. All that comes before them is inferred from
dry runs: the exchanges and the work that choose the codes, move the rows and build the bitmaps.
"""

from sympy import Max, Min, ceiling, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.genetic.cost import (
    PAPER_FORMULAS,
    WORD_BYTES,
    E,
    L,
    P,
    Scoring,
    T,
    all_generations,
    breeding_work,
    m,
)
from bspmine.algorithms.genetic.kernels.bitmaps import VECTOR_ROWS
from bspmine.algorithms.genetic.kernels.matching import TILE_BYTES, TILE_WORDS
from bspmine.algorithms.genetic.kernels.rule_lists import INITIAL_RULES
from bspmine.algorithms.genetic.rules.counts import GROWING, MEANINGS
from bspmine.algorithms.genetic.rules.footprint import SAMPLE_ATTRIBUTES, SAMPLE_ROWS
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.tabular.scoring_cost import array_operations, tallying
from bspmine.backend.intrinsics import LANES
from costmodel.collectives import Exchange, allreduce
from costmodel.expressions import Expr, p, s
from costmodel.program import Program, Repeat, Sequence, Superstep, Work

n, n_t, a, c, R, B, A, C, F, Q, F_r, F_w = symbols("n n_t a c R B A C F Q F_r F_w")

LABEL_BYTES = 4
_COUNT_BYTES = 4
_RULE_OPERATIONS = 4
"""Scoring is taken to need so many operations for a row and each rule that a list may have."""

BREEDING = breeding_work(
    creation=Work("breed_rules", individuals=P, words=P * L, changes=INITIAL_RULES * P),
    recombination=Work("breed_rules", individuals=P, words=P * L, changes=(P - E) * m),
)

_CODING_ROWS = Min(n, SAMPLE_ROWS)
_CODING_ATTRIBUTES = Min(a, SAMPLE_ATTRIBUTES)
_ATTRIBUTES_FRACTION = ceiling(a / p) / a
_PREPARATION_SIZES = (a * n, B * Max(n_t, VECTOR_ROWS * c), a * _CODING_ROWS, n, a)


def bitmap_words(n_rows: Expr) -> Expr:
    """Return the words of a bitmap of so many training rows. Each class pads its last vector, on average by half."""
    return LANES * Max(c, n_rows / VECTOR_ROWS + c / 2)


def counting(n_lists: Expr, n_words: Expr, n_classes: Expr = c) -> list[Work]:
    """Return the work of planning and matching so many lists, on bitmaps of `n_words` that span `n_classes`."""
    n_tiles = Max(n_classes, n_words / TILE_WORDS + n_classes / 2)
    per_list = {
        "cells": R * c,
        "loops": n_tiles * (A + C),
        "anded": n_words * A,
        "counted": n_words * C,
        "read": n_words * F,
    }
    return [
        Work("plan_matching", words=n_lists * L, steps=n_lists * (A + C)),
        Work("count_matches", **{unit: n_lists * amount for unit, amount in per_list.items()}),
    ]


def summing_counts(n_lists: Expr) -> Exchange:
    """Return the allreduce of a count for each list, rule and class."""
    return allreduce(n_lists * R * c, _COUNT_BYTES)


def _judging(n_lists: Expr) -> Work:
    return Work("judge_rules", cells=n_lists * R * c, words=n_lists * L)


def scoring_on_all_rows(n_lists: Expr) -> list[Work]:
    """Return the work of a rank that holds all rows and scores so many lists."""
    return [*counting(n_lists, bitmap_words(n_t)), _judging(n_lists)]


def generations_in_batches(label: str, count: Scoring) -> Program:
    """Return the generations of a strategy whose ranks `count` the matches of Q lists at a time together."""

    def score(n_lists: Expr) -> Program:
        n_full_batches = ceiling(n_lists / Q) - 1
        return Sequence(Repeat(count(Q), n_full_batches), count(n_lists - n_full_batches * Q))

    return all_generations(label, [*BREEDING, _judging(P), _judging(P - E).times(T)], score)


def cost_on_all_rows(
    settings: RuleListSettings, strategy: str, search: Program, memory_limit: int | None, n_stored_populations: Expr = 0
) -> Cost:
    """Return the cost of a strategy whose ranks hold the labels, the codes and the bitmaps of all rows."""
    counting_best_list = Superstep("finish", counting(1, bitmap_words(n_t)))
    held_bytes = n * (LABEL_BYTES + a) + WORD_BYTES * (B * bitmap_words(n_t) + n_stored_populations * P * L)
    return whole_cost(settings, strategy, Sequence(search, counting_best_list), held_bytes, memory_limit)


def whole_cost(
    settings: RuleListSettings, strategy: str, search: Program, held_bytes: Expr, memory_limit: int | None
) -> Cost:
    """Add what all strategies share to one's own `search`, and to the bytes that it holds."""
    spilling = []
    if memory_limit:
        spilling.append(Work("read_scratch", bytes=F_r).called(Min(1, F_r)))
        spilling.append(Work("write_scratch", bytes=F_w).called(Min(1, F_w)))

    scoring = Superstep("scores", [array_operations(_RULE_OPERATIONS * R * n / p), tallying(n / p)])

    # A row has its values, its target, two more words and its codes.
    row_bytes = WORD_BYTES * (a + 3) + a
    sample_row_bytes = 2 * WORD_BYTES * _CODING_ATTRIBUTES + a
    genome_bytes = 3 * WORD_BYTES * L
    # While a list is scored, it has a tile for each AND, and three copies of its counts. Random lists share the fewest.
    scoring_bytes = TILE_BYTES * Max(A, INITIAL_RULES) + 3 * _COUNT_BYTES * R * c
    batch_size = Min(Q, ceiling(P / p)) if strategy == "population" else Q
    search_bytes = P * genome_bytes + batch_size * scoring_bytes
    return Cost(
        algorithm=Sequence(search, Superstep("finish", spilling)),
        writing=Superstep("write", [Work("write_evolved_rules", generations=T + 1)]),
        memory=s * n * row_bytes + _CODING_ROWS * sample_row_bytes + held_bytes + search_bytes,
        symbols=MEANINGS,
        growing=GROWING,
        paper_formula=PAPER_FORMULAS.get(strategy),
        scoring=scoring if settings.holdout else Sequence(),
        sizes=_PREPARATION_SIZES,
        fractions=(s, _ATTRIBUTES_FRACTION),
        fraction_by_label={
            "codings": ceiling(_CODING_ATTRIBUTES / p) / _CODING_ATTRIBUTES,
            "pieces": _ATTRIBUTES_FRACTION,
        },
    )
