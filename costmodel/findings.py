"""What a planner asks beyond the time: where strategies cross, how large the data must be, and what matters most."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

import sympy

from costmodel.expressions import Expr, p, power, s
from costmodel.files import FormatError
from costmodel.network import Network
from costmodel.overrides import scaled
from costmodel.profile import Profile
from costmodel.program import Program
from costmodel.records import Choice, Crossing, Estimate, Findings

EFFICIENCY = 0.8
"""What isoefficiency keeps to."""
MOST_DOUBLINGS = 24
MARGIN = 0.02
"""Strategies have crossed once they differ by this much the other way."""
_MOST_OPERATIONS, _MOST_RANK_COUNTS = 120, 4

Values = Mapping[str, float]


@dataclass
class Subject:
    """`estimate(choice, profile, values)` is with these values in place of some of the `parameters`, of which `size`
    is the data's. `programs` are given where the counts are constants or have `definitions`, so that they can be
    solved."""

    estimate: Callable[[Choice, Profile, Values], Estimate]
    parameters: Values
    size: str | None
    programs: Mapping[str, Program] = field(default_factory=dict)
    definitions: Mapping[Expr, Expr] = field(default_factory=dict)


def findings(subject: Subject, profile: Profile, estimates: Sequence[Estimate], best: Estimate) -> Findings:
    """On CPUs, unless every estimate is on GPUs; but what matters most is asked of the `best`."""
    on_gpu = all(each.gpu_ranks == each.ranks for each in estimates)
    strategies = list(dict.fromkeys(each.strategy for each in estimates))
    ranks = sorted({each.ranks for each in estimates})

    @functools.cache
    def seconds(strategy: str, ranks: int, name: str | None = None, value: float = 0) -> float:
        return _seconds(subject, Choice(strategy, ranks, ranks * on_gpu), profile, {name: value} if name else {})

    axes: dict[str, tuple[Sequence[float], Callable[[str, float], float]]] = {
        "p": (ranks, lambda strategy, at: seconds(strategy, int(at)))
    }
    for name in best.parameters:
        swept = sorted({each.parameters[name] for each in estimates})
        axes[name] = swept, lambda strategy, at, name=name: seconds(strategy, best.ranks, name, at)  # type: ignore[misc]
    many = [count for count in ranks if count > 1]
    shown = many[::-1][:: math.ceil(len(many) / _MOST_RANK_COUNTS)][::-1] if many and subject.size else []
    return Findings(
        min(t for strategy in strategies for count in (1, ranks[0]) if (t := count * seconds(strategy, count)) >= 0),
        [
            replace(crossing, formula=solved(subject, crossing))
            for variable, (grid, time) in axes.items()
            for pair in combinations(strategies, 2)
            for crossing in _crossings(variable, grid, time, *pair)
        ],
        subject.size,
        {
            strategy: [(count, _least_size(subject, functools.partial(seconds, strategy), count)) for count in shown]
            for strategy in (strategies if shown else ())
        },
        _sensitivity(subject, profile, best),
    )


def _seconds(subject: Subject, choice: Choice, profile: Profile, values: Values) -> float:
    """NaN where a formula has no value, since the user did not ask for this case."""
    try:
        return subject.estimate(choice, profile, values).seconds.total
    except FormatError:
        return math.nan


def _crossings(
    variable: str, grid: Sequence[float], time: Callable[[str, float], float], one: str, other: str
) -> Iterator[Crossing]:
    def lead(at: float) -> float:
        mine, theirs = time(one, at), time(other, at)
        return (theirs - mine) / (max(mine, theirs) or 1)

    for low, high in pairwise(at for at in grid if abs(lead(at)) > MARGIN):
        if (is_ahead := lead(low) > 0) != (lead(high) > 0):
            is_whole = low == int(low) and high == int(high)
            while high - low > max(is_whole, 1e-3 * high * (variable != "p")):
                middle = (low + high) // 2 if is_whole else (low + high) / 2
                low, high = (middle, high) if (lead(middle) > 0) == is_ahead else (low, middle)
            yield Crossing(variable, high, *((one, other) if is_ahead else (other, one)), None)


def solved(subject: Subject, crossing: Crossing) -> str | None:
    """With one g, one ℓ and a rate r for each kind of work, and without rounding; if the equation is then linear, or
    a pure square, in the variable."""
    if not subject.programs:
        return None
    variable = sympy.Symbol(crossing.variable)
    difference = subject.programs[crossing.before].plain_cost - subject.programs[crossing.after].plain_cost
    for symbol, definition in reversed(list(subject.definitions.items())):
        if definition.xreplace(subject.definitions).has(variable):
            difference = difference.xreplace({symbol: definition})
    difference = difference.replace(lambda node: isinstance(node, sympy.ceiling | sympy.floor), lambda n: n.args[0])
    difference = difference.xreplace({sympy.Min(1, p - 1): 1, s: 1 / p})
    if sympy.count_ops(difference) > _MOST_OPERATIONS or any(
        node.has(variable) for node in difference.atoms(sympy.Min, sympy.Max, sympy.Sum, sympy.Function, power)
    ):
        return None
    opaque = {node: sympy.Dummy() for node in difference.atoms(sympy.Min, sympy.Max, sympy.Function, sympy.Indexed)}
    numerator = sympy.together(difference.xreplace(opaque)).as_numer_denom()[0]
    if difference.has(sympy.Sum) or not numerator.is_polynomial(variable):
        return None
    factors = [factor for factor, _ in sympy.factor_list(numerator)[1] if factor.free_symbols > {variable}]
    if len(factors) != 1:
        return None
    match sympy.Poly(factors[0], variable).all_coeffs():
        case [a, b]:
            root = sympy.factor(-b / a)
        case [a, 0, c]:
            root = power(sympy.factor(-c / a), sympy.Rational(1, 2))
        case _:
            return None
    return str(root.xreplace({dummy: node for node, dummy in opaque.items()}))


def _least_size(subject: Subject, seconds: Callable[..., float], ranks: int) -> float | None:
    """To within a few percent."""
    assert subject.size is not None

    def surplus(power: float) -> float:
        alone, together = (seconds(count, subject.size, math.ceil(2**power)) for count in (1, ranks))
        return alone / (ranks * together) - EFFICIENCY if together > 0 and alone >= 0 else -1.0

    most = math.log2(subject.parameters[subject.size] + 1) + MOST_DOUBLINGS
    if surplus(most) < 0:
        return None
    low, high = 0.0, most
    while high - low > 0.1:
        middle = (low + high) / 2
        low, high = (low, middle) if surplus(middle) >= 0 else (middle, high)
    return float(f"{2**high:.2g}") if low else 1.0


def _sensitivity(subject: Subject, profile: Profile, best: Estimate) -> dict[str, float]:
    cases = {name: (profile, {name: 2 * value}) for name, value in subject.parameters.items()}
    cases |= {name: (slower, {}) for name, slower in _slower_machines(profile).items()}
    times = {name: _seconds(subject, best.choice, *case) for name, case in cases.items()}
    factors = {
        name: time / best.seconds.total if best.seconds.total else 1.0 for name, time in times.items() if time >= 0
    }
    return dict(sorted(factors.items(), key=lambda entry: -round(abs(math.log(entry[1] or 1)), 3)))


def _slower_machines(profile: Profile) -> dict[str, Profile]:
    network, rates = profile.network, profile.exchanges
    machines = {
        "the cores' time for their work": replace(profile, kernels=[scaled(rate, 2) for rate in profile.kernels]),
        "g": replace(
            profile,
            exchanges=[replace(rate, g=[(h, 2 * each) for h, each in rate.g]) for rate in rates],
            network=network and Network(network.latency, 2 * network.g),
        ),
        "ℓ": replace(
            profile,
            exchanges=[replace(rate, latency=2 * rate.latency) for rate in rates],
            network=network and Network(2 * network.latency, network.g),
        ),
    }
    if profile.file_bandwidth:
        machines["the file system's time for a byte"] = replace(profile, file_bandwidth=profile.file_bandwidth / 2)
    return {f"{name} (machine)": machine for name, machine in machines.items()}
