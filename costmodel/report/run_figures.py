"""The figures of a comparison."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from costmodel.comparison import Case, Comparison
from costmodel.report.charts import BLUE, GREEN, GREY, ORANGE, PALE, Chart, legend, logarithmic, look, panels
from costmodel.report.tables import series, series_name
from costmodel.timing import Times
from costmodel.trace import ALGORITHM, Trace
from costmodel.words import duration


def scaling(comparison: Comparison) -> Chart:
    shown = {series_name(case.estimate) for case in comparison.cases}
    groups = {name: own for name, own in series(comparison.prediction.points[0]).items() if name in shown}

    def draw(figure: Figure) -> None:
        lines = {}
        for axes, title in zip(panels(figure, 1, 2), ("Algorithm", "Total"), strict=True):
            for index, (name, own) in enumerate(groups.items()):
                places, colour = [each.ranks for each in own], look(index)["color"]
                axes.plot(places, [getattr(each.seconds, title.lower()) for each in own], color=colour, marker="_")
                if title == "Total":
                    ends = zip(*(each.interval for each in own), strict=True)
                    axes.fill_between(places, *ends, color=colour, alpha=0.1, linewidth=0)
                cases = [case for case in comparison.cases if series_name(case.estimate) == name]
                seconds = [case.seconds if title == "Total" else case.run.seconds.algorithm for case in cases]
                (lines[name],) = axes.plot([case.run.ranks for case in cases], seconds, linestyle="", **look(index))
            logarithmic(axes, "y", duration)
            logarithmic(axes, "x", ticks=places)
            axes.set(title=title, xlabel="ranks")
        legend(figure, lines)

    return Chart("measured-scaling", "Lines are predicted, with the total's interval, and points are runs.", 3.4, draw)


def supersteps(case: Case, labels: Sequence[str]) -> Chart:
    def draw(figure: Figure) -> None:
        (axes,) = panels(figure, 1, 1, bottom=1.0)
        for shift, alpha, by_label in ((-0.2, 0.4, case.predicted), (0.2, 1.0, case.measured)):
            places, bottom = [i + shift for i in range(len(labels))], [0.0] * len(labels)
            for term, colour in {"w": BLUE, "hg": ORANGE, "latency": GREEN}.items():
                heights = [getattr(by_label.get(label, Times()), term) for label in labels]
                axes.bar(places, heights, 0.38, bottom, color=colour, alpha=alpha)
                bottom = [below + height for below, height in zip(bottom, heights, strict=True)]
        axes.set_xticks(range(len(labels)), labels, rotation=40 if len(labels) > 8 else 0)
        axes.set_ylabel("seconds")
        legend(figure, {"w": BLUE, "h·g": ORANGE, "ℓ": GREEN})

    return Chart("supersteps", "Each superstep as predicted (pale, left) and as measured (right).", 3.4, draw)


def timeline(trace: Trace, most_ranks: int = 32) -> Chart:
    """Each rank's computing, waiting and exchanging, from the start of reading to the end of the algorithm."""
    ranks = trace.ranks[:: -(-len(trace.ranks) // most_ranks)]
    shown = [
        (row, rank.labels[index], times)
        for row, rank in enumerate(ranks)
        for index, *times in rank.timeline
        if index < len(rank.labels) and rank.labels[index].phase in ("read", ALGORITHM)
    ]
    origin = min((times[0] for _, totals, times in shown if totals.collective), default=0.0)
    shown = [entry for entry in shown if entry[2][0] >= origin]
    span = max((times[3] for _, _, times in shown), default=0.0) - origin

    def draw(figure: Figure) -> None:
        (axes,) = panels(figure, 1, 1)
        bars: dict[tuple[int, str], list[tuple[float, float]]] = {}
        for row, totals, times in shown:
            colours = BLUE if totals.phase == ALGORITHM else PALE, GREY, ORANGE
            for colour, start, end in zip(colours, times, times[1:], strict=False):
                bars.setdefault((row, colour), []).append((start - origin, end - start))
            if totals.phase == ALGORITHM and times[1] - times[0] > span / 14:
                middle = (times[0] + times[1]) / 2 - origin
                axes.text(middle, row, totals.label, color="white", ha="center", va="center", fontsize=8)
        for (row, colour), stretches in bars.items():
            axes.broken_barh(
                stretches, (row - 0.4, 0.8), facecolor=colour, edgecolor="white", linewidth=0.3 * (len(stretches) < 100)
            )
        axes.set_yticks(range(len(ranks)), [f"rank {rank.rank}" for rank in ranks])
        axes.invert_yaxis()
        axes.set_xlabel("seconds")
        legend(figure, {"reading": PALE, "computing": BLUE, "waiting": GREY, "exchanging": ORANGE})

    stride = trace.ranks[0].stride
    caption = "What each rank did over time." + f" One superstep in {stride} is drawn." * (stride > 1)
    return Chart("timeline", caption, 1.3 + 0.3 * len(ranks), draw)
