"""The cost of each strategy, under the labels of its supersteps. `counts.MEANINGS` explains the symbols."""

from sympy import Max, ceiling, floor, symbols

from bspmine.algorithms.costing import Cost
from bspmine.algorithms.genetic import cost
from bspmine.algorithms.genetic.cost import OWN_POPULATIONS, WORD, E, L, P, T, m
from bspmine.algorithms.genetic.kernels.coding import VECTOR_ROWS
from bspmine.algorithms.genetic.kernels.lists import FIRST_RULES
from bspmine.algorithms.genetic.kernels.matching import TILE
from bspmine.algorithms.genetic.rules.counts import GROWING, MEANINGS
from bspmine.algorithms.genetic.settings import RuleSettings
from bspmine.device.intrinsics import LANES
from costmodel.collectives import allgather, allreduce, alltoall
from costmodel.expressions import Expr, p, s
from costmodel.program import Program, Sequence, Superstep, Work

n, n_t, n_o, n_s, n_r, a, c, R, B, A, C, F, X_c, X_p, X_m = symbols("n n_t n_o n_s n_r a c R B A C F X_c X_p X_m")

_START = Superstep("totals", [], allreduce(c, WORD)), Superstep("sample", [], allgather(n_r * a, WORD))
_CODING = [Work("choose_codes", attributes=a, values=n_s * a), Work("code_rows", values=s * n * a)]
_LABELS = Superstep("labels", _CODING, allgather(n_o, 4))
_BREEDING = cost.Breeding(
    [Work("breed_rules", individuals=P, words=P * L, changes=FIRST_RULES * P)],
    Work("breed_rules", individuals=P, words=P * L, changes=(P - E) * m),
)


def _words(rows: Expr) -> Expr:
    """In a bitmap. Each class fills its last vector up."""
    return LANES * Max(c, rows / VECTOR_ROWS + c / 2)


def _built(label: str, attributes: Expr, rows: Expr) -> Superstep:
    return Superstep(
        label, [Work("build_code_bitmaps", values=attributes * rows, words=B * attributes / a * _words(rows * n_t / n))]
    )


def _counting(lists: Expr, words: Expr, classes: Expr = c) -> list[Work]:
    tiles = Max(classes, words / (TILE * LANES) + classes / 2)
    each = {"cells": R * c, "loops": tiles * (A + C), "anded": words * A, "counted": words * C, "read": words * F}
    return [
        Work("plan_matching", words=lists * L, steps=lists * (A + C)),
        Work("count_matches", **{unit: lists * amount for unit, amount in each.items()}),
    ]


def _judging(lists: Expr) -> Work:
    return Work("judge_rules", cells=lists * R * c, words=lists * L)


def _score(lists: Expr) -> list[Work]:
    return [*_counting(lists, _words(n_t)), _judging(lists)]


def _cost(name: str, steps: list[Program], ending: list[Work], held: Expr) -> Cost:
    """Beside what is `held`, a rank has its rows' values, codes and two words each, and a generation's work."""
    working = P * (7 * WORD * L + 12 * R * c + WORD * TILE * LANES * A)
    memory = s * n * (WORD * (a + 3) + a) + (2 * WORD + 1) * n_s * a + held + working
    writing = Superstep("write", [Work("write_evolved_rules", generations=T + 1)])
    return Cost(
        Sequence(*_START, *steps, Superstep("finish", ending)),
        writing,
        memory,
        MEANINGS,
        GROWING,
        cost.PRINTED.get(name),
    )


def rows(settings: RuleSettings, budget: int | None) -> Cost:
    def count(work: list[Work], lists: Expr) -> Superstep:
        return Superstep("counts", [*work, *_counting(lists, _words(s * n_t))], allreduce(lists * R * c, 4))

    evolving = cost.together(_BREEDING, lambda work, lists: count([*work, _judging(lists)], lists), "counts")
    steps = [Superstep("counts", _CODING), _built("counts", a, s * n), evolving, count([], 1)]
    return _cost("rows", steps, [], WORD * B * _words(s * n_t))


def columns(settings: RuleSettings, budget: int | None) -> Cost:
    """The pieces are spread evenly over the generations and the final count, which takes the remainder."""
    own, each = ceiling(a / p), floor(X_p / (T + 2))

    def count(work: list[Work], lists: Expr, words: Expr = each) -> Program:
        cutting = Work("cut_rules", words=lists * L), Work("match_pieces", words=X_m / (T + 2))
        return Sequence(
            Superstep("pieces", [*work, *cutting], alltoall(words, WORD)),
            Superstep("counts", _counting(lists, _words(n_t) / p, ceiling(c / p)), allreduce(lists * R * c, 4)),
        )

    evolving = cost.together(_BREEDING, lambda work, lists: count([*work, _judging(lists)], lists), "pieces")
    steps = [_LABELS, Superstep("codes", [], alltoall(X_c, 1)), _built("pieces", own, n), evolving]
    held = n * (4 + own) + WORD * (B * own / a * _words(n_t) + 5 * X_m / (T + 2))
    return _cost("columns", [*steps, count([], 1, X_p - (T + 1) * each)], [], held)


def _with_all_rows(name: str, label: str, evolving: Program, held: Expr = 0) -> Cost:
    steps = [_LABELS, Superstep("codes", [], allgather(n_o * a, 1)), _built(label, a, n), evolving]
    return _cost(name, steps, _counting(1, _words(n_t)), n * (4 + a) + WORD * B * _words(n_t) + held)


def population(settings: RuleSettings, budget: int | None) -> Cost:
    return _with_all_rows("population", "fitness", cost.by_population(_BREEDING, _score))


def restarts(settings: RuleSettings, budget: int | None) -> Cost:
    return _with_all_rows("restarts", "progress", cost.apart(_BREEDING, _score, False), WORD * OWN_POPULATIONS * P * L)


def islands(settings: RuleSettings, budget: int | None) -> Cost:
    return _with_all_rows("islands", "progress", cost.apart(_BREEDING, _score, True), WORD * OWN_POPULATIONS * P * L)
