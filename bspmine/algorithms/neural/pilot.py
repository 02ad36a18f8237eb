"""Estimate the epochs, and what other batch sizes would take, by training on a sample. The other counts are exact."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bspmine.algorithms.costing import Outlook, Survey
from bspmine.algorithms.family import Strategy
from bspmine.algorithms.neural.convergence import Builder, Line, fitted, trial
from bspmine.algorithms.neural.counts import Counts, Extent
from bspmine.algorithms.neural.course import Trained
from bspmine.algorithms.neural.examples import Lessons, lessons
from bspmine.algorithms.neural.network import Architecture
from bspmine.algorithms.neural.settings import RESTARTS, Training
from bspmine.data.sampling import scaled_work
from bspmine.data.tables.sample import draw, thinned
from bspmine.data.tables.source import Source
from bspmine.errors import InputError
from bspmine.parts import dense_counts
from bspmine.runtime import World
from bspmine.runtime.room import Room
from costmodel.records import Pilot

MOST_ROWS, MOST_VALUES = 50_000, 4_000_000
EFFORT, ROW_EFFORT, STEP_EFFORT = 4 * 10**9, 2000, 12
"""What one trial may do, in weights times rows. A row has a cost of its own, and a step is as dear as some rows."""
LEAST_EPOCHS, LEAST_ROWS = 6, 500
FREE_EPOCHS = 0.6
"""The relative error of an epoch count that the pilot did not see for itself."""
_NO_LINE = "The pilot could not compare batch sizes on this job, so it advises none."


@dataclass(frozen=True)
class Kind:
    """What the pilot needs of a kind of network. The last two take the architecture, the settings and a strategy."""

    architecture: Callable[[Lessons, Any], Architecture]
    build: Builder
    counts: Callable[[Any, Any, str, Extent], Counts]
    too_large: Callable[[Any, Any, str, int, int, Room], str | None]


def survey(
    kind: Kind, world: World, source: Source, settings: Training, seed: int, chosen: Sequence[Strategy], room: Room
) -> Survey:
    began, most = time.perf_counter(), max(LEAST_ROWS, min(MOST_ROWS, MOST_VALUES // len(source.parts[0].names)))
    usable = next((each.name for each in chosen if not settings.objection(each.name)), None)
    if usable is None:
        raise InputError(settings.objection(chosen[0].name))
    with world.phase("read"):
        table, rows, rows_read = draw(world, source, lambda rows: min(rows, most), seed)
    reading = scaled_work(world.trace(), rows_read / rows)
    plain = replace(settings, exchange=None, reproducible=False)
    taught = lessons(world, table, plain, usable)
    network, factor = kind.architecture(taught, settings), rows / table.rows
    validation = 0 if taught.validation is None else round(taught.validation.rows * factor)
    whole = Extent(round(taught.training.rows * factor), validation, settings.batch_size, settings.epochs, 1)
    is_free = bool(settings.patience or settings.target_loss is not None)
    first, line, trained_on = None, None, 0
    if (planned := _trials(taught, plain, network.size, whole)) and (is_free or usable == "exemplar"):
        first, trained_on = trial(world, *planned, kind.build).checked(settings), planned[0].training.rows
        line = fitted(world, *planned, kind.build, first) if usable == "exemplar" else None
    epochs, uncertainty = _epochs(settings, whole, first, trained_on) if is_free else (settings.epochs, 0.0)

    def counts(strategy: str, extent: Extent) -> Counts:
        ranks, starts = extent.ranks, settings.restarts or RESTARTS
        rounds = math.ceil(starts / ranks) if strategy == "restarts" else 1
        share = 1 if strategy == "restarts" else math.ceil(extent.batch / ranks) / extent.batch
        held = (taught.coding.features.width + 1) * (extent.rows + validation)
        moved = held * min(starts, ranks - 1) / ranks if strategy == "restarts" else held * (share - 1 / ranks)
        moved = max(moved, held * share * (ranks > extent.batch), held * (1 - 1 / ranks) * (strategy == "restarts"))
        own, passes = (extent.rows + validation) / ranks, rounds * extent.epochs
        return {
            **dense_counts.estimated(
                table, taught.coding.features, own, held * share, moved if ranks > 1 else None, passes, room
            ),
            **kind.counts(network, settings, strategy, extent._replace(epochs=passes)),
            "S": starts,
            "X_h": rounds * math.ceil((2 * extent.epochs + 1) / ranks),
        }

    def outlook(strategy: str, ranks: int) -> Outlook:
        extent = whole._replace(epochs=epochs, ranks=ranks)
        problem = settings.objection(strategy) or kind.too_large(network, settings, strategy, ranks, extent.batch, room)
        others = _variants(line, extent, settings, is_free) if line and strategy == "exemplar" else {}
        return Outlook(counts(strategy, extent), problem, {flags: counts(strategy, e) for flags, e in others.items()})

    pilot = Pilot(rows, rows_read, table.rows, time.perf_counter() - began)
    remarks = [line.remark if line else _NO_LINE] * (usable == "exemplar")
    return Survey(outlook, uncertainty, pilot, 8 * rows * len(table.columns), source.libraries, *reading, remarks=remarks)


def _trials(taught: Lessons, settings: Training, weights: int, whole: Extent) -> tuple[Lessons, Training] | None:
    """The rows and the epochs that a trial can afford, if any. It sees no more rows, nor steps, than the job does."""
    affordable = EFFORT / (weights + ROW_EFFORT) / (1 + STEP_EFFORT / whole.batch)
    rows = int(min(taught.training.rows, affordable / LEAST_EPOCHS))
    if rows < min(LEAST_ROWS, taught.training.rows):
        return None
    epochs = whole.epochs * whole.rows / max(rows, whole.batch)
    factor = taught.training.rows / rows
    fewer = Lessons(
        taught.coding, thinned(taught.training, factor), taught.validation and thinned(taught.validation, factor)
    )
    return fewer, replace(settings, epochs=max(1, int(min(epochs, affordable / rows))))


def _epochs(settings: Training, whole: Extent, first: Trained | None, rows: int) -> tuple[int, float]:
    """For a job that may stop early, from a trial on so many rows; and the relative error."""
    if first is None:
        return settings.epochs, FREE_EPOCHS
    seen, part = len(first.losses), rows / whole.rows
    has_arrived = settings.target_loss is not None and first.losses[-1, 0] <= settings.target_loss
    watched = first.losses[:, -1 if settings.early_stopping else 0]
    waited = settings.patience or seen
    has_stalled = seen > waited and watched[-waited:].min() >= watched[:-waited].min() - waited * settings.tolerance
    if part == 1 and (has_arrived or has_stalled or seen == settings.epochs):
        return seen, 0.1
    if has_arrived:
        epochs = seen * part
    elif has_stalled:  # more rows take fewer epochs to get as far, but can then get further
        epochs = waited + (seen - waited) * math.sqrt(part)
    else:
        epochs = math.sqrt(settings.epochs * min(settings.epochs, seen + (settings.patience or 0)))
    return min(settings.epochs, math.ceil(epochs)), FREE_EPOCHS


def _variants(line: Line, extent: Extent, settings: Training, is_free: bool) -> dict[str, Extent]:
    """The batch sizes that reach the job's loss, each with the epochs that it needs for that."""
    variants = {}
    for batch in sorted({*line.sizes, extent.batch}):
        epochs = math.ceil(extent.epochs * (line.rows(batch) / line.rows(extent.batch)))
        flags = f"--batch-size {batch}" + f" --epochs {epochs}" * (not is_free or epochs > settings.epochs)
        variants[flags] = extent._replace(batch_size=batch, epochs=epochs)
    return variants
