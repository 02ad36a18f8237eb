"""The cost of an epoch as D. B. Skillicorn prints it in "Strategies for Parallel Data Mining" (1999), by strategy.

The network has l layers of m neurons, and so W = l·m² weights; A is the work for a weight and one of the n rows.
"""

from sympy import symbols

from costmodel.expressions import Expr, g, p

n, A, W, m, layers = symbols("n A W m l")
_FILLED = (n - 1) + 2 * (layers - 1)

PRINTED: dict[str, tuple[str, Expr]] = {
    "exemplar": ("C_EP", n * A * W / p + W * (p - 1) * g),
    "layer": ("C_LP", _FILLED * (A * W / p + 2 * m * g)),
    "column": ("C_CP", n * (A * W / p + (2 * m + (m - m / p) * (layers - 1)) * g)),
    "neuron": ("C_NP", _FILLED * (A * W / p + 2 * W * layers / p * g)),
}
