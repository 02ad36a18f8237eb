"""The settings that say what is learnt from a table, and how the model is tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bspmine.algorithms.settings import Settings
from bspmine.errors import InputError
from bspmine.options import option
from bspmine.options.kinds import Choice, Parsed, Proportion, Text, WholeNumber
from bspmine.options.values import flag


def parse_label_map(given: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """Return the new label for each old one, from a mapping or from pairs that are written OLD=NEW.

    A label may have an equals sign of its own, so a pair that has several is cut at the middle one.

    >>> parse_label_map(["<=50K.=<=50K", "yes=Y"])
    {'<=50K.': '<=50K', 'yes': 'Y'}
    """
    if isinstance(given, Mapping):
        return {str(old): str(new) for old, new in given.items()}
    new_labels = {}
    for pair in given:
        parts = pair.split("=>" if "=>" in pair else "=")
        if len(parts) % 2:
            raise InputError(f"--map-label takes OLD=NEW, or OLD=>NEW if that is unclear, not {pair}")
        middle = len(parts) // 2
        old = "=".join(parts[:middle]).strip()
        new_labels[old] = "=".join(parts[middle:]).strip()
    return new_labels


def map_label_option() -> dict[str, str] | None:
    """Declare --map-label, which both `run` and `apply` take."""
    kind = Parsed(parse_label_map, list[str])
    return option(None, kind, "In new data, read the label OLD as NEW. May be repeated.", "OLD=NEW", compare=False)


@dataclass(frozen=True)
class TableSettings(Settings):
    """The settings of any family that learns from a table."""

    holdout: Fraction | None = option(
        None,
        Proportion(may_be_zero=False, may_be_most=False),
        "Keep this fraction of the rows out of training, and test on them: 0.2 or 20%.",
    )
    holdout_latest: str | None = option(
        None, Text(), "Hold out the latest rows by this column of dates or numbers, not random ones.", "COLUMN"
    )
    holdout_by: str | None = option(
        None, Text(), "Hold out whole groups of rows, which have the same value in this column.", "COLUMN"
    )
    test: str | None = option(None, Text(), "Test on this table.", "DATA", compare=False)

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "holdout" in values and "test" in values:
            raise InputError("give --holdout or --test, not both")
        if "holdout_latest" in values and "holdout_by" in values:
            raise InputError("give --holdout-latest or --holdout-by, not both")
        for name in ("holdout_latest", "holdout_by"):
            if name in values and "holdout" not in values:
                remedy = "give it in place of --test" if "test" in values else "add --holdout 20%"
                raise InputError(f"{flag(name)} needs --holdout, the fraction of the rows to hold out; {remedy}")
        return super().reconcile(values)

    @property
    def holdout_column(self) -> str | None:
        """The column that decides which rows are held out, if the seed alone does not."""
        return self.holdout_by if self.holdout_latest is None else self.holdout_latest

    @property
    def asked_task(self) -> str | None:
        """The value of --task, if the family has that option and it is given."""
        return None

    @property
    def reading_task(self) -> str | None:
        """What the reader is told of the target: "classify", "regress", "auto", or None if there is no --task."""
        return None

    @property
    def label_map(self) -> dict[str, str]:
        """The labels of the test table that are read as others."""
        return {}

    @property
    def test_file(self) -> str | None:
        return self.test

    @property
    def scoring_options(self) -> dict[str, str]:
        return self.label_map


@dataclass(frozen=True)
class SupervisedSettings(TableSettings):
    """The settings of a family that predicts a target."""

    map_label: dict[str, str] | None = map_label_option()
    importance_rows: int | None = option(
        None,
        WholeNumber(least=0),
        "Measure the attributes' importance on at most so many held-out or test rows, or with 0 on none.",
        shown_default="500 to 5,000, by the table's size",
        compare=False,
    )

    @property
    def label_map(self) -> dict[str, str]:
        return self.map_label or {}

    @property
    def scoring_options(self) -> dict[str, str]:
        if self.importance_rows is None:
            return self.label_map
        return {**self.label_map, flag("importance_rows"): str(self.importance_rows)}


@dataclass(frozen=True)
class TaskSettings(SupervisedSettings):
    """The settings of a family that can predict either classes or numbers."""

    task: str | None = option(
        None, Choice("classify", "regress"), "What is predicted.", shown_default="the target decides"
    )

    @property
    def asked_task(self) -> str | None:
        return self.task

    @property
    def meant_task(self) -> str | None:
        """The task that the options ask for, by --task or by an option that implies one."""
        return self.task

    @property
    def reading_task(self) -> str | None:
        return self.meant_task or "auto"
