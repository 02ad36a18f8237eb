"""Fit a formula in the rows and the ranks to an amount that was counted in a few dry runs.

The formula is a sum of terms, each of which is a number times a *factor* times a *size*. A factor says how the term
changes with the ranks, such as 1/p for work that is divided, or 1 for work that every rank repeats. A size says how it
changes with the job, such as n for the rows, or I·n for the rows in all iterations.

Counts have no noise, so the two can be found apart. The factors come from the runs of one trial on several numbers of
ranks. The sizes then come from how the other trials differ from it. A *trial* is one sample with one set of options.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy.optimize import nnls

from costmodel.expressions import Counts, Expr, evaluate

Values = NDArray[np.float64]

_SAME_BY_RANKS = 0.005
"""Factors that give the amounts on all numbers of ranks within this relative error are not improved on."""
_SAME_BY_SIZE = 0.02
"""Sizes that give the other trials' amounts within this are not mixed. Samples differ by about so much."""
_WORTH_MIXING = 2
"""A mixture of sizes is taken only if it divides the error by this. A needless size may outgrow the right one."""
_NEGLIGIBLE = 0.02
"""An amount below this fraction of the largest gains no more weight by being smaller still."""
_EXACT = 1e-9
_LEAST_WEIGHT = 0.01
_DIGITS = 6


@dataclass(frozen=True)
class Observations:
    """The dry runs to which formulas are fitted.

    Attributes
    ----------
    counts
        Each run's values of all symbols, p included.
    trials
        Each run's trial, as a number. Trial 0 is the most like the job, and every formula is scaled to agree with it.
    """

    counts: Sequence[Counts]
    trials: Sequence[int]


class LawFitter:
    """It fits formulas to amounts that were counted in the same runs, with these candidates for a term's size.

    Of sizes that the runs cannot tell apart, the first is taken. A constant is always a candidate, and comes last.
    `is_anchor` marks the runs of trial 0, and `is_widest` those of the trial that ran on the most numbers of ranks.

    >>> n, p = sympy.symbols("n p")
    >>> grid = [{"n": rows, "p": ranks} for rows in (400, 100) for ranks in (2, 4)]
    >>> fitter = LawFitter(Observations(grid, trials=[0, 0, 1, 1]), sizes=[n])
    >>> fitter.fit([3 * run["n"] / run["p"] + 50 for run in grid], factors=[1 / p, 1])
    3*n/p + 50
    """

    def __init__(self, runs: Observations, sizes: Sequence[Expr]) -> None:
        self._runs = runs
        self._known_values: dict[Expr, Values] = {}
        trials = np.array(runs.trials)
        self.is_anchor = trials == 0
        self.is_widest = trials == np.bincount(trials).argmax()
        candidates = [sympy.sympify(size, strict=True) for size in (*sizes, 1)]
        self._sizes = [size for size in candidates if self.values(size)[self.is_widest].all()]
        size_values = np.array([self.values(size) for size in self._sizes])
        self._widest_sizes = size_values[:, self.is_widest].mean(axis=1)
        self._growth = size_values / self._widest_sizes[:, None]  # This has the shape (sizes, runs).

    def values(self, formula: Expr) -> Values:
        """Return a formula's value in each run."""
        if formula not in self._known_values:
            self._known_values[formula] = np.array([float(evaluate(formula, counts)) for counts in self._runs.counts])
        return self._known_values[formula]

    def fit(self, amounts: Sequence[float] | Values, factors: Sequence[Expr], least_part: float = 0.0) -> Expr:
        """Return the formula for an amount, given its value in each run. The likeliest `factors` come first.

        A run whose amount is NaN says nothing about it. A second factor is taken only if its term is more than
        `least_part` of the amount in some run.
        """
        counted = np.asarray(amounts, float)
        is_known = ~np.isnan(counted)
        counted = np.where(is_known, counted, 0.0)
        if not counted[self.is_anchor].any():
            return sympy.Integer(0)
        exact = self._exact_term(counted, is_known, factors)
        if exact is not None:
            return exact
        weights = is_known / (counted + _NEGLIGIBLE * counted[self.is_anchor].max())

        is_shown = self.is_widest & is_known
        if not counted[is_shown].any():  # Only the larger trial has this amount.
            is_shown = self.is_anchor & is_known
        chosen, numbers = self._choose_factors(counted[is_shown], is_shown, factors, least_part)
        parts = numbers[:, None] * np.array([self.values(factor) for factor in chosen])
        mixture = self._choose_sizes(parts, counted, weights)

        fitted = (parts * (mixture @ self._growth)).sum(axis=0)
        anchor_weights = (weights * self.is_anchor) ** 2
        scale = (anchor_weights @ (fitted * counted)) / (anchor_weights @ fitted**2 or 1)
        coefficients = scale * numbers[:, None] * mixture / self._widest_sizes
        terms = [
            rounded(coefficients[i, j]) * self._sizes[j] * chosen[i] for i, j in zip(*mixture.nonzero(), strict=True)
        ]
        return sympy.Add(*terms)

    def _exact_term(self, counted: Values, is_known: NDArray[np.bool_], factors: Sequence[Expr]) -> Expr | None:
        """Return the first single term that gives every run's amount. Here a size may even change with the ranks."""
        for factor, size in product(factors, self._sizes):
            column = (self.values(factor) * self.values(size))[is_known]
            number = counted.sum() / (column.sum() or 1)
            if np.abs(number * column - counted[is_known]).max() <= _EXACT * counted.max():
                return rounded(number) * size * factor
        return None

    def _choose_factors(
        self, counted: Values, is_shown: NDArray[np.bool_], factors: Sequence[Expr], least_part: float
    ) -> tuple[list[Expr], Values]:
        """Return the one or two factors that explain one trial's amounts, and a number for each."""
        weights = 1 / (counted + _NEGLIGIBLE * counted.max())
        columns = np.array([self.values(factor)[is_shown] for factor in factors]).T * weights[:, None]
        targets = counted * weights
        numbers = range(len(factors))
        pairs = sorted(combinations(numbers, 2), key=max) if len(counted) > 1 else []

        best_error = np.inf
        best: tuple[list[Expr], Values] = ([sympy.Integer(1)], np.array([counted.mean()]))
        for subset in (*combinations(numbers, 1), *pairs):
            coefficients, residual = nnls(columns[:, subset], targets)
            error = residual / np.sqrt(len(targets))
            largest_parts = (columns[:, subset] * coefficients).max(axis=0)
            if (largest_parts > least_part).all() and error < best_error:
                best_error = error
                best = ([factors[number] for number in subset], coefficients)
            if best_error < _SAME_BY_RANKS:
                break
        return best

    def _choose_sizes(self, parts: Values, counted: Values, weights: Values) -> Values:
        """Return each size's part in each factor's term, with the shape (factors, sizes). A row adds up to 1.

        `parts` has the shape (factors, runs). It is what each term would be if the trials did not differ.
        """
        n_factors = len(parts)
        n_sizes = len(self._sizes)
        columns = parts[:, None, :] * self._growth[None, :, :] * weights
        targets = counted * weights

        def error_of(fitted: Values) -> Values:
            return np.abs(fitted - targets)[..., ~self.is_widest].sum(axis=-1).round(6)

        choices = np.array(list(product(range(n_sizes), repeat=n_factors)))
        errors = error_of(columns[np.arange(n_factors), choices].sum(axis=1))
        unmixed = np.eye(n_sizes)[choices[errors.argmin()]]
        if errors.min() <= _SAME_BY_SIZE * np.count_nonzero(~self.is_widest):
            return unmixed
        mixture = self._best_mixture(columns, targets)
        mixed_error = error_of((mixture[:, :, None] * columns).sum(axis=(0, 1)))
        return mixture if _WORTH_MIXING * mixed_error < errors.min() else unmixed

    def _best_mixture(self, columns: Values, targets: Values) -> Values:
        """Return the mixture of sizes that fits best. `columns` has the shape (factors, sizes, runs)."""
        n_factors, n_sizes, _ = columns.shape
        # Many mixtures may fit. The slight penalty prefers the sizes whose growth is nearest to the amount's own.
        adding_up = 100 * np.kron(np.eye(n_factors), np.ones(n_sizes))
        spread = np.square(self._growth / self._growth.max(axis=0)).mean(axis=1)
        penalty = 0.01 * np.tile(spread + 1e-3 * np.arange(n_sizes), n_factors)
        matrix = np.vstack([columns.reshape(n_factors * n_sizes, -1).T, adding_up, penalty])
        solution, _ = nnls(matrix, np.concatenate([targets, np.full(n_factors, 100), [0]]), maxiter=1000)
        mixture = solution.reshape(n_factors, n_sizes)
        mixture[mixture < _LEAST_WEIGHT] = 0
        return mixture / mixture.sum(axis=1, keepdims=True)


def rounded(value: float) -> Expr:
    """Return a number as an exact one of a few digits, so that a formula is the same after it is stored as text.

    >>> rounded(2.9999999997), rounded(0.125), rounded(1234567.8)
    (3, 1/8, 1234568)
    """
    if abs(value) >= 10**_DIGITS:
        return sympy.Integer(round(value))
    return sympy.Rational(f"{value:.{_DIGITS}g}")
