"""The protocol of a family of algorithms. The built-in families and users' plug-ins all implement it.

The command imports every family to print its help. So a family's `__init__.py` and `settings.py` import nothing heavy,
and each method imports the code that it calls.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from bspmine.algorithms.data_kinds import DataKind, DataT, SourceT
from bspmine.algorithms.inference import Inference
from bspmine.algorithms.settings import Settings
from bspmine.algorithms.strategy import Strategy
from bspmine.errors import InputError
from bspmine.options import Option

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.display.page import Display
    from bspmine.runtime import Checkpoints, World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace

SettingsT = TypeVar("SettingsT", bound=Settings)
ResultT = TypeVar("ResultT")

Reading = Mapping[str, Any]
"""The reading options that the user gave, such as the separator, by their keywords."""

Summary = dict[str, Any]
"""The figures of a result that run.json holds."""

SampleJob = Callable[["World"], object]
"""A short job for a World of one rank, which is run to be timed."""

_PROBE_ROWS = 50_000


class Family(Generic[SettingsT, SourceT, DataT, ResultT]):
    """An algorithm with its strategies. From it, the framework makes the commands, prediction and checkpoints.

    A source is the input before it is read, the data is a rank's shard of it, and the result is what a strategy
    returns. The methods are in the order in which a job calls them.

    Attributes
    ----------
    name, summary
        The algorithm's name on the command line, and a sentence for the help.
    settings
        The dataclass that declares its options.
    data
        The kind of input that it mines.
    strategies
        Its strategies. Unless `choose` is overridden, "auto" takes the first.
    files
        The names of all the files that `save` may write.
    model_kind
        If a result's own `save` writes one file, that file has the format "bspmine-" and this.
    inference
        How `bspmine apply` uses a result, or None if it cannot.
    is_threaded
        Whether --threads changes its cost.
    code_file
        The file that declares a plug-in. It is None for a built-in family.
    """

    name: str
    summary: str
    settings: type[SettingsT]
    data: DataKind[SourceT, DataT]
    strategies: Sequence[Strategy[SettingsT, DataT, ResultT]]
    files: tuple[str, ...] = ()
    model_kind: str | None = None
    inference: Inference[Any, Any, SourceT, DataT] | None = None
    is_threaded: bool = False
    code_file: Path | None = None
    _reference: str | None = None

    def as_plugin(self, reference: str, code_file: Path) -> Self:
        """Return a copy of the family that a user named as FILE.py:NAME. Runs store it without the file's folder."""
        plugin = copy.copy(self)
        plugin.name = f"{code_file.name}:{reference.rpartition(':')[2]}"
        plugin.code_file = code_file
        plugin._reference = reference
        return plugin

    @property
    def reference(self) -> str:
        """The word that names the algorithm on the command line."""
        return self._reference or self.name

    @property
    def options(self) -> tuple[Option, ...]:
        """The family's own options, and then those of reading its data."""
        return (*self.settings.options(), *self.data.options)

    def strategies_named(self, name: str) -> tuple[Strategy[SettingsT, DataT, ResultT], ...]:
        """Return the strategies that a value of --strategy leaves open.

        A strategy's name gives that one, and a kind gives the first of that kind. "auto" gives all that have the
        family's usual answer.
        """
        if name == "auto":
            return tuple(strategy for strategy in self.strategies if not strategy.has_own_answer)
        for strategy in self.strategies:
            if name in (strategy.name, strategy.kind):
                return (strategy,)
        known = dict.fromkeys(word for strategy in self.strategies for word in (strategy.name, strategy.kind) if word)
        raise InputError(f"{self.name} has no strategy {name!r}; choose from auto, {', '.join(known)}")

    def open(self, path: str | Path, settings: SettingsT, reading: Reading) -> SourceT:
        """Look at the input files, and refuse what can be refused before any rank starts."""
        return self.data.open(path, reading)

    def load_writer(self) -> None:
        """Import the code that `save` calls. A run does so before it reads, so that --memory counts that code."""

    def load_kernels(self) -> None:
        """Import every kernel that the family's jobs call."""
        for strategy in self.strategies:
            strategy.load()
        self.load_writer()

    def choose(self, world: "World", data: DataT, settings: SettingsT) -> "StrategyChoice":
        """Say what "auto" takes without a prediction: a strategy and the reason, or candidates for a profile to price.

        All ranks call this together, and must all return a strategy or all return candidates.
        """
        return self.strategies[0].name, "listed first; --prediction chooses by the formulas"

    def check_data(self, world: "World", data: DataT, settings: SettingsT, reading: Reading) -> None:
        """Refuse a job that would fail, now that its data is read. All ranks call this before they mine."""

    def mine(
        self,
        world: "World",
        strategy: Strategy[SettingsT, DataT, ResultT],
        data: DataT,
        settings: SettingsT,
        checkpoints: "Checkpoints | None",
    ) -> ResultT:
        """Run the chosen strategy's program on all ranks. A family may run it several times, to compare settings."""
        return strategy.load().program(world, data, settings, checkpoints)

    def why_partial(self, result: ResultT) -> str | None:
        """Return the reason why a result is only a part of the answer, or None if it is whole."""
        return None

    def save(self, result: ResultT, folder: Path) -> Summary:
        """Write a result's `files` into the folder, and return its summary. Only the first rank calls this."""
        return {}

    def evaluate(
        self, world: "World", result: ResultT, data: DataT, settings: SettingsT, reading: Reading
    ) -> tuple[ResultT, Summary]:
        """Score a result on all ranks. Return the result with its scores, and those scores for the summary."""
        return result, {}

    def display(self, result: ResultT) -> "Display":
        """Return what the terminal and result.html show of a scored result. Only the first rank calls this.

        By default it is what the result's own `display` method returns, or the result's text if it has none.
        """
        from bspmine.algorithms.display.page import Display

        own_display = getattr(result, "display", None)
        return own_display() if own_display else Display.of_text(str(result))

    def load(self, folder: Path, summary: Summary) -> ResultT:
        """Read the result that `save` wrote."""
        raise InputError(f"{folder}: {self.name} stores no result")

    def open_model(self, path: Path) -> ResultT:
        """Read a file of the `model_kind`."""
        raise InputError(f"{path}: {self.name} has no model file")

    def true_counts(
        self, strategy: str, trace: "Trace", data: DataT, settings: SettingsT, result: ResultT
    ) -> "StoredCounts":
        """Return the values that the symbols of a strategy's formula had in a finished run.

        By default they are those of the formulas that the default `pilot` infers.
        """
        from bspmine.algorithms.inferred.counts import options_of, run_counts

        return run_counts(strategy, trace, data, options_of(settings))

    def pilot(
        self,
        world: "World",
        source: SourceT,
        settings: SettingsT,
        strategies: Sequence[Strategy[SettingsT, DataT, ResultT]],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        """Estimate the symbols' values from a sample, on a World of one rank. The sample is mined within `budget`.

        That is no budget to refuse the job by. Each rank's own is given to the result's `estimate_counts`.

        By default all formulas are inferred from dry runs, and the strategies have no `cost`.
        """
        from bspmine.algorithms.inferred.pilot import default_pilot

        return default_pilot(world, self.name, self.data, source, settings, strategies, budget)

    def synthetic_task(self, settings: SettingsT, reading: Reading) -> str | None:
        """Return "classify" or "regress" if made-up data for this job needs a target, and else None."""
        return "classify" if reading.get("target") else None

    def probe(self, scale: int) -> SampleJob:
        """Return a typical job, by which a rank's speed is judged. `scale` multiplies its rows.

        By default it is a few passes of NumPy through a table.
        """
        import numpy as np

        values = np.random.default_rng(0).random((_PROBE_ROWS * scale, 8))
        return lambda world: np.square(values - values.mean(axis=0)).sum()


AnyFamily = Family[Any, Any, Any, Any]
"""A family as the framework sees it. The framework only hands a family's own objects back to it."""

AnyStrategy = Strategy[Any, Any, Any]
