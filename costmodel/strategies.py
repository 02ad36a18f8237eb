"""The general strategies as D. B. Skillicorn prints them in "Strategies for Parallel Data Mining" (1999).

They rank strategies and do not give seconds: they have no barrier term, and charge a total exchange as p
messages where a rank sends p − 1. Each takes the paper's terms as functions, undefined by default.

n rows and m columns yield σ concepts in k iterations; r is the size of what a rank knows of them.

>>> replicated()
k_r*(g*p*r + ACCESS(m*n/p) + RES(p*r) + STEP(m*n/p, r))
"""

from collections.abc import Callable

from sympy import Function, symbols

from costmodel.expressions import Expr, g, p

Term = Callable[..., Expr]

n, m, r, sigma = symbols("n m r sigma")
k_s, k_i, k_p, k_r = symbols("k_s k_i k_p k_r")
STEP, SPECIAL, ACCESS, EXCH, RES = symbols("STEP SPECIAL ACCESS EXCH RES", cls=Function)


def sequential(step: Term = STEP, access: Term = ACCESS) -> Expr:
    return k_s * (step(n * m, sigma) + access(n * m))


def independent(step: Term = STEP, access: Term = ACCESS) -> Expr:
    """Every rank searches all the data from its own start; then they share their answers and pick one."""
    return k_i * (step(n * m, sigma) + access(n * m)) + sigma * p * g + sigma


def parallelized_by_concepts(
    special: Term = SPECIAL, access: Term = ACCESS, exchange: Term = EXCH, resolve: Term = RES
) -> Expr:
    """The set of concepts is split, and every rank reads all the data."""
    return k_p * (special(n, m, r / p) + access(n, m) + exchange(n, m, r, p) * g + resolve(n, m, r, p))


def parallelized_by_columns(
    special: Term = SPECIAL, access: Term = ACCESS, exchange: Term = EXCH, resolve: Term = RES
) -> Expr:
    """Each concept is split, and a rank reads only its columns."""
    return k_p * (special(n, m / p, r) + access(n, m / p) + exchange(n, m, r, p) * g + resolve(n, m, r, p))


def replicated(step: Term = STEP, access: Term = ACCESS, resolve: Term = RES) -> Expr:
    """The rows are split, and each iteration ends with a total exchange."""
    return k_r * (step(n * m / p, r) + access(n * m / p) + r * p * g + resolve(r * p))
