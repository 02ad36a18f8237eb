"""`bspmine.Algorithm`: a family that is made from a few functions, and perhaps a sketch of their cost."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bspmine.algorithms.data_kinds import DataKind, Source
from bspmine.algorithms.data_kinds.baskets import BASKETS
from bspmine.algorithms.data_kinds.tables import TABLES
from bspmine.algorithms.family import AnyStrategy, Family, Reading, SampleJob, Summary
from bspmine.algorithms.plugin import ARRAYS_FILE, COLUMNS_FILE
from bspmine.algorithms.plugin.settings import Default, PluginSettings, settings_class
from bspmine.algorithms.plugin.strategies import PluginStrategy, Program
from bspmine.errors import InputError

if TYPE_CHECKING:
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.plugin.files import PluginResult
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace

_DATA_KINDS: dict[str, DataKind[Any, Any]] = {"table": TABLES, "baskets": BASKETS}


class Algorithm(Family[PluginSettings, Source, Any, "PluginResult"]):
    """Your own algorithm, which `run`, `predict`, `job` and `apply` then take as FILE.py:NAME.

    Parameters
    ----------
    strategies
        A function `program(world, share, options)` for each strategy, by its name. All return the same dict of arrays
        on every rank. One that also takes `checkpoints` gets them, to hand on to `drive`.
    sketch
        A TOML file with the formulas of its cost, as a path from the folder of the file that declares this. Without
        one, and for what it leaves out, `predict` infers the formulas from dry runs.
    counts
        A function `counts(share, options, result)` that returns the sketch's parameters that depend on the job. By
        default those are the rows n, the columns or items m, and the options that are numbers.
    options
        The options with their defaults. They become flags.
    data
        "table" or "baskets".
    apply
        A function `apply(result, share)` that returns a dict of columns, each with an entry for each row of the share.
    """

    files = (ARRAYS_FILE, COLUMNS_FILE)

    def __init__(
        self,
        *,
        strategies: Mapping[str, Program],
        sketch: str | None = None,
        counts: Callable[..., Mapping[str, Any]] | None = None,
        options: Mapping[str, Default] | None = None,
        data: str = "table",
        apply: Callable[..., Mapping[str, Any]] | None = None,
    ) -> None:
        self._sketch = None if sketch is None else Path(sketch)
        self._programs = strategies
        self._counts = counts
        self._defaults = options or {}
        self._data_name = data
        self._apply = apply

    def as_plugin(self, reference: str, code_file: Path) -> Self:
        """Check the declaration, and complete it, now that its name and its folder are known."""
        if self._data_name not in _DATA_KINDS or not self._programs:
            raise InputError(f"{reference}: give it a strategy, and as its data 'table' or 'baskets'")
        if self._counts and not self._sketch:
            raise InputError(f"{reference}: `counts` sets the parameters of a sketch; give it a `sketch`, or neither")
        plugin = super().as_plugin(reference, code_file)
        if self._sketch:
            plugin._sketch = code_file.parent / self._sketch
        plugin.summary = f"Run {plugin.name}."
        plugin.settings = settings_class(reference, self._defaults)
        plugin.data = _DATA_KINDS[self._data_name]
        plugin.strategies = [PluginStrategy.of(name, program) for name, program in self._programs.items()]
        if self._apply:
            from bspmine.algorithms.plugin.inference import PluginInference

            plugin.inference = PluginInference(self._apply, plugin.data)
        return plugin

    def open(self, path: str | Path, settings: PluginSettings, reading: Reading) -> Source:
        source = super().open(path, settings, reading)
        if self._sketch:
            from bspmine.algorithms.plugin.costs import check_sketched

            check_sketched(self._sketch, list(self._programs))
        return source

    def save(self, result: "PluginResult", folder: Path) -> Summary:
        from bspmine.algorithms.plugin.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "PluginResult":
        from bspmine.algorithms.plugin.files import load

        return load(folder)

    def true_counts(
        self, strategy: str, trace: "Trace", data: Any, settings: PluginSettings, result: "PluginResult"
    ) -> "StoredCounts":
        from bspmine.algorithms.inferred.counts import run_counts

        by_default = run_counts(strategy, trace, data, settings.values)
        if self._sketch is None:
            return by_default

        from bspmine.algorithms.plugin.costs import true_counts

        user_counts = partial(self._counts, result.share, settings.for_user(), result) if self._counts else None
        return true_counts(self._sketch, strategy, trace, by_default, user_counts)

    def pilot(
        self,
        world: "World",
        source: Source,
        settings: PluginSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.plugin.pilot import PluginPilot

        programs = {strategy.name: self._programs[strategy.name] for strategy in strategies}
        return PluginPilot(world, source, settings, programs, budget).result(self.name, self._sketch, self._counts)

    def probe(self, scale: int) -> SampleJob:
        """A plug-in has no sample job of its own, so a rank's speed is judged by counting itemsets."""
        from bspmine.algorithms.itemsets import APRIORI

        return APRIORI.probe(scale)
