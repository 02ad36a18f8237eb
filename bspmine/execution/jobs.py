"""A job as the user described it, checked before any work begins."""

import csv
import io
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from bspmine.algorithms.data_kinds import Source
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.settings import Settings
from bspmine.errors import InputError
from bspmine.execution.resources import Resources
from bspmine.options import given_for
from bspmine.options.kinds import Switch
from bspmine.options.values import flag
from costmodel.prediction_record import PredictionRecord
from costmodel.records import DataDescription


@dataclass(frozen=True)
class Job:
    """An algorithm with its data and its checked options.

    Attributes
    ----------
    family
        The algorithm.
    data
        A path, data in memory, or None if a prediction is made for data that does not exist yet.
    settings, reading, resources
        The algorithm's own options, those of reading its data, and those that all algorithms have.
    strategies
        The strategies that the user left open.
    given
        All options as the user gave them.
    """

    family: AnyFamily
    data: Any
    settings: Settings
    reading: dict[str, Any]
    resources: Resources
    strategies: tuple[AnyStrategy, ...]
    given: dict[str, Any]

    @classmethod
    def of(cls, family: AnyFamily, data: Any, /, **options: Any) -> Self:
        """Check a job's options. None stands for an option that is not given. The data is not looked at."""
        known = {declared.name for declared in (*family.options, *Resources.options())}
        unknown = options.keys() - known
        if unknown:
            raise TypeError(f"{family.name} has no option {min(unknown)!r}")
        given = {name: value for name, value in options.items() if value is not None}

        settings = family.settings.parse(**given_for(family.settings.options(), given))
        resources = Resources.parse(**given_for(Resources.options(), given))
        settings = replace(settings, seed=resources.seed, threads=resources.threads or 1)
        strategies = family.strategies_named(resources.strategy)
        _check_some_strategy(settings, strategies)
        return cls(family, data, settings, given_for(family.data.options, given), resources, strategies, given)

    def open(self) -> Source:
        """Look at the job's files, and refuse what can be refused before any rank starts."""
        return self.family.open(self.data, self.settings, self.reading)

    def with_strategy(self, name: str) -> Self:
        """Return the same job with only this strategy left open."""
        return replace(self, strategies=self.family.strategies_named(name))

    @property
    def strategy_names(self) -> list[str]:
        return [strategy.name for strategy in self.strategies]

    def describe(self) -> dict[str, str]:
        """Return the options that a run and its prediction must share."""
        described = self.settings.describe()
        if self.family.is_threaded and self.settings.threads > 1:
            described["threads"] = str(self.settings.threads)
        if self.resources.memory:
            described["memory"] = str(self.resources.memory)
        return described

    @property
    def flags(self) -> list[str]:
        """The words that ask the command for the same job, whatever its strategy and its ranks."""
        words = []
        for declared in self.family.options:
            value = self.given.get(declared.name)
            if value is not False or not isinstance(declared.kind, Switch):
                words += _words_for(declared.name, value)
        for declared in Resources.options():
            value = self.given.get(declared.name)
            if declared.name == "memory" and isinstance(value, numbers.Real):
                value = f"{self.resources.memory}B"
            if declared.name != "strategy" and getattr(self.resources, declared.name) != declared.default:
                words += _words_for(declared.name, value)
        return words


def _check_some_strategy(settings: Settings, strategies: tuple[AnyStrategy, ...]) -> None:
    """Refuse the options if they suit none of the open strategies. The message is about the first of those."""
    refusals = []
    for strategy in strategies:
        try:
            settings.check_strategy(strategy.name)
        except InputError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(strategies):
        raise refusals[0]


def _words_for(name: str, value: object) -> list[str]:
    """Return an option as words of a command line. A value that no flag can hold, such as an array, gives none.

    >>> _words_for("drop_items", ["a", "b,c"]), _words_for("header", False), _words_for("target", "-x")
    (['--drop-items', 'a,"b,c"'], ['--no-header'], ['--target=-x'])
    >>> _words_for("missing", []), _words_for("ignore", [])
    (['--missing', ''], [])
    """
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, Mapping):
        value = [f"{key}={entry}" for key, entry in value.items()]
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if isinstance(value, list | tuple | range):
        row = io.StringIO()
        csv.writer(row, lineterminator="").writerow(value)
        if not value and name != "missing":  # Only there does an empty list differ from no list.
            return []
        value = row.getvalue()
    if not isinstance(value, str | numbers.Number | os.PathLike):
        return []
    if str(value).startswith("-"):
        return [f"{flag(name)}={value}"]
    return [flag(name), str(value)]


def describe(source: Source) -> DataDescription:
    """Return what a run and a prediction store about their data."""
    return DataDescription(source.name, source.size, str(source))


def stored_prediction(job: Job, source: Source, folder: Path) -> PredictionRecord:
    """Load the prediction in a folder, and refuse it if it is of another job."""
    prediction = PredictionRecord.load(folder / "prediction.json")
    if not prediction.is_about(job.family.name, job.describe(), describe(source)):
        raise InputError(f"{folder}: is the prediction of another job ({prediction.job}); predict this one")
    return prediction
