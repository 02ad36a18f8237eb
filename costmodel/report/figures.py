"""The figures of a prediction."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from costmodel.records import Estimate, Prediction
from costmodel.report.charts import BLUE, GREEN, GREY, ORANGE, PALE, RED, Chart, legend, logarithmic, look, panels
from costmodel.report.tables import parts, series, speedup
from costmodel.words import duration, number, size

_PARTS = {"w": BLUE, "h·g": ORANGE, "ℓ": GREEN, "reading": PALE, "start-up and writing": GREY}


def _curve(axes: Any, index: int, places: Sequence[float], values: Sequence[float], own: Sequence[Estimate]) -> Any:
    """A point that is ruled out is a cross, and a line is dashed where it is extrapolated."""
    colour, sure = look(index)["color"], sum(not each.extrapolated for each in own)
    axes.plot(places, values, color=colour, linestyle="--" if sure else "-", linewidth=1)
    axes.plot(places[:sure], values[:sure], color=colour)
    for is_out, style in ((True, {"color": colour, "marker": "x"}), (False, look(index))):
        points = [(x, y) for x, y, each in zip(places, values, own, strict=True) if bool(each.problem) == is_out]
        (line,) = axes.plot([x for x, _ in points], [y for _, y in points], linestyle="", **style)
    return line


def _ends(values: Sequence[float], own: Sequence[Estimate]) -> tuple[list[float], list[float]]:
    """An interval reaches as far below as above, by ratio, and so it does for whatever follows from the time."""
    ratios = [each.interval[1] / each.seconds.total if each.seconds.total else 1 for each in own]
    return [v / k for v, k in zip(values, ratios, strict=True)], [v * k for v, k in zip(values, ratios, strict=True)]


def scaling(prediction: Prediction) -> Chart:
    estimates, best = prediction.points[0], prediction.best
    ranks = sorted({each.ranks for each in estimates})
    measures: dict[str, tuple[Callable[[Estimate], float], Callable[[float], str]]] = {
        "Time": (lambda e: e.seconds.total, duration),
        "Speedup": (lambda e: speedup(prediction, e), number),
        "Efficiency": (lambda e: speedup(prediction, e) / e.ranks, number),
        "Core-hours": (lambda e: e.core_hours, number),
    }

    def draw(figure: Figure) -> None:
        lines = {}
        for axes, (title, (measure, words)) in zip(panels(figure, 2, 2), measures.items(), strict=True):
            for index, (name, own) in enumerate(series(estimates).items()):
                places, values = [each.ranks for each in own], [max(measure(each), 1e-12) for each in own]
                lines[name] = _curve(axes, index, places, values, own)
                axes.fill_between(places, *_ends(values, own), color=look(index)["color"], alpha=0.1, linewidth=0)
            axes.plot(best.ranks, max(measure(best), 1e-12), "o", markersize=11, fillstyle="none", color="black")
            if title == "Speedup":
                axes.plot(ranks, ranks, color=GREY, linewidth=1, zorder=0)
            if title == "Time" and prediction.deadline:
                lines["deadline"] = axes.axhline(prediction.deadline, color=RED, linewidth=1, linestyle=":")
            if title == "Efficiency":
                axes.set_ylim(0, max(1.05, *(1.05 * measure(each) for each in estimates)))
                axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
            else:
                logarithmic(axes, "y", words)
            logarithmic(axes, "x", ticks=ranks)
            axes.set(title=title, xlabel="ranks")
        legend(figure, lines)

    caption = (
        "Against the ranks, with intervals. Speedup is over the best time on one rank. The ring is the recommendation, "
        "a cross does not fit in memory, and a dashed line is extrapolated."
    )
    return Chart("scaling", caption, 6.0, draw)


def breakdown(prediction: Prediction) -> Chart:
    groups = series(prediction.points[0])
    rows = -(-len(groups) // 4)

    def draw(figure: Figure) -> None:
        grid = panels(figure, rows, min(4, len(groups)), 0.55, 0.65)
        for axes, (name, own) in zip(grid, groups.items(), strict=False):
            own = own[::-1][:: -(-len(own) // 8)][::-1]
            below = [0.0] * len(own)
            for part, colour in _PARTS.items():
                shares = [parts(each)[part] / (each.seconds.total or 1) for each in own]
                axes.bar(range(len(own)), shares, 0.8, below, color=colour)
                below = [a + b for a, b in zip(below, shares, strict=True)]
            axes.set_xticks(range(len(own)), [number(each.ranks) for each in own], rotation=90 * (own[-1].ranks > 99))
            axes.set_yticks([0, 0.5, 1], ["0", "50%", "100%"])
            axes.set(title=name, xlabel="ranks", ylim=(0, 1))
        for axes in grid[len(groups) :]:
            axes.set_visible(False)
        legend(figure, _PARTS)

    return Chart("breakdown", "Where the time goes, as shares of the total.", 0.9 + 2.0 * rows, draw)


def memory(prediction: Prediction) -> Chart:
    estimates = prediction.points[0]
    ranks = sorted({each.ranks for each in estimates})

    def draw(figure: Figure) -> None:
        (axes,), lines = panels(figure, 1, 1, 1.0), {}
        for index, (name, own) in enumerate(series(estimates).items()):
            lines[name] = _curve(axes, index, [e.ranks for e in own], [max(1, e.peak_memory_bytes) for e in own], own)
        if prediction.machine.node_memory_bytes:
            shares = [prediction.machine.memory_for(count) for count in ranks]
            (lines["a rank's share of its node"],) = axes.plot(ranks, shares, color=RED, linewidth=1, linestyle=":")
        low, high = (round(float(edge)).bit_length() for edge in axes.dataLim.intervaly)
        axes.set_ylim(2.0 ** (low - 1), 2.0**high)
        logarithmic(axes, "y", size, [2**power for power in range(low - 1, high + 1)])
        logarithmic(axes, "x", ticks=ranks)
        axes.set(title="Memory a rank", xlabel="ranks")
        legend(figure, lines)

    return Chart("memory", "The peak of the largest rank. A cross is ruled out.", 3.0, draw)


def sweep(prediction: Prediction, parameter: str) -> Chart:
    first, best = prediction.predictions[0].parameters, prediction.best
    along = [
        each
        for each in sorted(prediction.predictions, key=lambda each: each.parameters[parameter])
        if each.ranks == best.ranks and {**each.parameters, parameter: 0} == {**first, parameter: 0}
    ]

    def draw(figure: Figure) -> None:
        (axes,), lines = panels(figure, 1, 1), {}
        for index, (name, own) in enumerate(series(along).items()):
            places = [each.parameters[parameter] for each in own]
            lines[name] = _curve(axes, index, places, [max(each.seconds.total, 1e-12) for each in own], own)
        logarithmic(axes, "y", duration)
        if min(places) > 0:
            logarithmic(axes, "x", ticks=places)
        axes.set(title="Time", xlabel=parameter)
        legend(figure, lines)

    return Chart(f"sweep-{parameter}", f"Against {parameter}, on {number(best.ranks)} ranks.", 3.2, draw)
