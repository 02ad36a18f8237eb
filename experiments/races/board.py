"""The scoreboard's page and picture."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from pages import Page

from costmodel.report.charts import BLUE, ORANGE
from races.limits import HOT, UNITS, hot_kernels
from races.race import OURS, STILL_RACING, Race

_CLOCKS = {"algorithm": "algorithm", "whole": "whole command"}
_METHOD = """## Method

- Each side is a new process that reads the same file, on one pinned core unless the job says two. The sides take turns.
- The **whole command** runs from the process's start until its result is saved. Peers read tables with pyarrow.
- The **algorithm** leaves out start-up, reading and writing. For itemsets, bspmine's includes its reading, since
  pyfim's one call also numbers the items. pyfim only has to count its itemsets, while bspmine keeps them.
- bspmine's algorithm includes turning a table's columns into rows of features, which peers do while they read. On a
  virtual machine that returns free memory to its host, filling a new array takes up to ten times as long in some runs.
- Peers get a small fit first, so that their late imports do not count. Their settings are in `experiments/races/`.
- Itemsets and their counts must be equal, and the inertia of k-means within 0.01%. On fresh rows, trees may be 0.2
  points behind the best peer (1 on magic04), and networks 2, which is what another seed does to either side after two
  epochs. A genetic search must be at least as fit.
- Trees are of depth 12, and forests have 100 unlimited trees, on Agrawal's function 7. Boosting has 100 trees of 31
  leaves on 255 bins, and its time includes the binning. k-means does 20 iterations from the first k rows. Networks
  train for two epochs of Adam in float32. Rules evolve for 50 generations of 200."""


def _name(race: Race) -> str:
    return f"{race.algorithm}: {race.title}"


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}, a loss" if ratio < 1 else f"{ratio:.1f}"


def _draw(races: Sequence[Race], figure: Figure) -> None:
    axes, places = figure.subplots(), np.arange(len(races))
    for shift, colour, (clock, label) in zip((-0.2, 0.2), (BLUE, ORANGE), _CLOCKS.items(), strict=True):
        ratios = np.array([race.ratio(clock) for race in races])
        bars = axes.barh(places + shift, ratios - 1, 0.4, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=2, fontsize=7)
    axes.set(xscale="log", xlabel="the fastest peer's seconds over bspmine's", ylim=(len(races) - 0.4, -0.6))
    low, high = axes.get_xlim()
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20, 50) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(places, map(_name, races))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()


def _means(races: Sequence[Race]) -> Iterator[list[str]]:
    for algorithm in dict.fromkeys(race.algorithm for race in races):
        ratios = ([race.ratio(clock) for race in races if race.algorithm == algorithm] for clock in _CLOCKS)
        yield [algorithm, *(f"{summary(each):.2f}" for each in ratios for summary in (statistics.geometric_mean, min))]


def _sides(race: Race) -> Iterator[list[object]]:
    verdict = "" if race.judge.accepts(race.scores) else ", **not in agreement**"
    for side in race.laps:
        (algorithm, whole, peak), answer = race.median(side), race.judge.words(race.scores[side])
        cells = f"{algorithm:.3f}", f"{whole:.2f}", f"{peak / 2**20:,.0f}", len(race.laps[side])
        yield [_name(race) * (side == OURS), side, *cells, answer + verdict]


def write(page: Page, races: Sequence[Race], limits: dict[str, float]) -> None:
    page.figure("scoreboard", "Each ratio to the fastest peer", lambda f: _draw(races, f), 1 + 0.27 * len(races))
    page.say("A ratio is the fastest peer's seconds over bspmine's, so one below 1 is a loss.")
    page.table(["", "algorithm, geometric mean", "least", "whole command, geometric mean", "least"], _means(races))
    page.say(_METHOD)
    page.say("## Against the fastest peer")
    page.table(
        ["job", "algorithm s", "the peer's", "ratio", "whole command s", "the peer's", "ratio"],
        (
            [
                _name(race),
                *(
                    cell
                    for clock in _CLOCKS
                    for cell in (
                        *(f"{getattr(race.median(side), clock):.3f}" for side in (OURS, race.fastest(clock))),
                        _ratio(race.ratio(clock)),
                    )
                ),
            ]
            for race in races
        ),
    )
    page.say("## Every side")
    page.say(f"Medians. A peer that is {STILL_RACING:g} times as slow as another by both clocks is not run again.")
    header = "job", "by", "algorithm s", "whole command s", "peak MiB", "runs", "answer"
    page.table(header, (row for race in races for row in _sides(race)))
    page.say("## Hot kernels")
    measured = ", ".join(f"{name} {rate / 1e9:.1f} {UNITS[name]}" for name, rate in limits.items())
    page.say(f"Those with {HOT:.0%} of the algorithm's time or more. One core's limits were measured as: {measured}.")
    page.say("A 16-bit product in `search_rows` counts as half of a float's, since a vector holds twice as many.")
    page.table(
        ["job", "kernel", "of the time", "rate", "of the limit"],
        (
            [_name(race), f"`{hot.kernel}`", f"{hot.share:.0%}"]
            + (
                [f"{hot.rate / 1e9:.1f} {UNITS[hot.limit]}", f"{hot.rate / limits[hot.limit]:.0%}"]
                if hot.limit
                else ["", ""]
            )
            for race in races
            for hot in hot_kernels(race.traces)
        ),
    )
