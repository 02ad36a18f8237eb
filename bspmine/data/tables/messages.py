"""The wording of errors and warnings about one column, with remedies that whoever asked for the table can follow.

A column is known by its *index* among those that are read. Its *position* is its place in the source.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from bspmine.data.names import find
from bspmine.data.tables.plan import ColumnPlan
from bspmine.runtime.memory_budget import MemoryBudget

_FIT_FOR_A_FLAG = re.compile(r'[^-,"\s][^,"\r\n]*')
"""A name that the command line would take neither for another flag nor for a list of names."""
_KEYWORDS = "`missing`", "`date_format`"


@dataclass(frozen=True)
class ColumnMessages:
    """Words the messages about a source. They call it `where`, and `names` are those of all its columns."""

    where: str
    names: Sequence[str]
    plan: ColumnPlan

    def name(self, index: int) -> str:
        return self.names[self.plan.wanted[index]]

    def how_to_declare_categories(self, index: int) -> str:
        """Say how to declare that a column holds categories, or that the target holds classes."""
        option = self._option_naming("categorical", index)
        if self.plan.task == "auto" and self.plan.is_target(index):
            return f"give --task classify or {option}"
        return f"give {option}"

    def how_to_leave_out(self, index: int) -> str:
        if self.plan.caller == "estimator":
            return "drop it from X"
        return f"leave it out with {self._option_naming('ignore', index)}"

    def how_to_do_without(self, index: int) -> str:
        """Say how to do without a column, which may be the target or one that a model needs."""
        if self.plan.like:
            return "mend the column, or remove it"
        if self.plan.is_target(index):
            return "choose another target"
        return self.how_to_leave_out(index)

    def how_to_make_numbers(self, index: int) -> str:
        """Say how to make numbers of a column that has words. If its type is text, mending them is not enough."""
        if self.plan.wanted[index] in self.plan.text:
            return "convert the column to numbers, with such cells as missing"
        return "mend or empty such cells"

    def how_to_give_decimal(self) -> str:
        """Say how to read a number whose decimal comma or groups of thousands were not expected."""
        if self.plan.caller == "estimator":
            return "write it with a decimal point and nothing between its thousands"
        option = "--decimal" if self.plan.caller == "command" else "`decimal`"
        return f"give the decimal sign in {option} if it has a decimal comma or groups of thousands"

    def how_to_give_format(self, formats: Sequence[str]) -> str:
        """Say how to choose among these formats of dates."""
        if self.plan.caller == "estimator":
            choices = " or ".join(f"format={date_format!r}" for date_format in formats)
            return f"convert the column to dates, as pandas.to_datetime does with {choices}"
        if self.plan.caller == "function":
            return "give " + " or ".join(f"date_format={date_format!r}" for date_format in formats)
        return "give " + " or ".join(f"--date-format {shlex.quote(date_format)}" for date_format in formats)

    def how_to_mend_times(self) -> list[str]:
        """List what can be done about a cell that is no time, in a column of times."""
        if self.plan.caller == "estimator":
            return ["convert the column to times, with such cells as missing"]
        missing, date_format = ("--missing", "--date-format") if self.plan.caller == "command" else _KEYWORDS
        return ["mend or empty such cells", f"name them in {missing}", f"give their {date_format}"]

    def how_to_do_without_times(self, index: int) -> list[str]:
        """List the other ways to take a column that looks like times. There are none if a model needs it."""
        if self.plan.like or self.plan.is_target(index):
            return []
        return [f"{self.how_to_declare_categories(index)} if it holds categories"]

    def too_many_categories(self, index: int) -> str:
        return (
            f"{self.where}: column {self.name(index)!r} has over {self.plan.max_categories(index):,} categories; "
            f"group them, or {self.how_to_do_without(index)}"
        )

    def names_too_large(self, index: int, budget: MemoryBudget) -> str:
        """Return the error for categories whose names exceed the budget, most of all in the column with this index."""
        more = "more" if budget.limit else "each rank more memory"
        return (
            f"{self.where}: the names of the categories are too much for {budget}, "
            f"and column {self.name(index)!r} has the most; give {more}, or {self.how_to_do_without(index)}"
        )

    def left_out(self, index: int, n_categories: float) -> str:
        """Return the warning for a column that is left out since it has about `n_categories`, as ids would."""
        column = f"{self.where}: column {self.name(index)!r}"
        most = self.plan.max_categories(index)
        if n_categories > most:
            return f"{column} has too many categories, so it is left out; to use it, group them into {most:,} or fewer"
        remedy = self.how_to_declare_categories(index)
        return f"{column} is text, and looks like ids, so it is left out; to use it, {remedy}"

    def _option_naming(self, option: str, index: int) -> str:
        """Return the option with the column's name, or with its number if the name would not select it."""
        position = self.plan.wanted[index]
        name = self.names[position]
        is_unique = find(name, self.names) == [position]
        if self.plan.caller == "command":
            is_usable = is_unique and _FIT_FOR_A_FLAG.fullmatch(name)
            return f"--{option} {shlex.quote(name) if is_usable else position + 1}"
        number = position if self.plan.caller == "estimator" else position + 1
        return f"{option}=[{name if is_unique else number!r}]"
