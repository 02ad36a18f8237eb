"""Give a command a flag for each declared option."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any

import click

from bspmine.algorithms.family import AnyFamily
from bspmine.options import Option
from bspmine.options.kinds import YesOrNo


class CommandGroup(click.Group):
    """A group that lists its commands in the order in which they were added, and is an error without one."""

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        super().__init__(name, no_args_is_help=False, **settings)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


def for_each_family(command: click.Command, shared: Sequence[Option], families: Iterable[AnyFamily]) -> click.Group:
    """Return a group that has the command once for each algorithm. Its function gets the algorithm as `family`.

    Each takes the flags of its algorithm, and those of the `shared` options.
    """
    group = CommandGroup(
        command.name,
        help=command.help,
        options_metavar="",
        subcommand_metavar="ALGORITHM DATA [OPTIONS]",
        epilog="An algorithm of your own is FILE.py:NAME.",
    )
    for family in families:
        for_family = with_options(command, (*family.options, *shared), family=family)
        for_family.help = family.summary
        group.add_command(for_family, family.reference)
    return group


def with_options(command: click.Command, declared: Sequence[Option], **fixed: Any) -> click.Command:
    """Return a copy of the command that also has a flag for each declared option.

    Its function gets the `fixed` keywords, and the dict `options`, in which a flag that was not given is None.
    """

    def call(**values: Any) -> None:
        assert command.callback
        options = {option.name: _as_given(values.pop(option.name)) for option in declared}
        command.callback(options=options, **fixed, **values)

    flags = [*map(_flag, declared), *command.params]
    return click.Command(command.name, callback=call, params=flags, help=command.help, epilog=command.epilog)


def _flag(option: Option) -> click.Option:
    names = [option.flag, option.name]
    flag_type = option.kind.flag_type
    if isinstance(option.kind, YesOrNo):
        pair = f"{option.flag}/--no-{option.flag.removeprefix('--')}"
        return click.Option([pair, option.name], default=None, help=option.full_help)
    if flag_type is bool:
        return click.Option(names, is_flag=True, default=None, help=option.full_help)
    if flag_type == list[str]:
        return click.Option(names, multiple=True, metavar=option.metavar, help=option.full_help)
    return click.Option(names, type=flag_type, metavar=option.metavar, help=option.full_help)


def _as_given(value: Any) -> Any:
    """Return None for a flag that was left out. The values of a repeated flag are split at commas.

    Each of those is a row of CSV, so a name with a comma can be quoted. An empty value gives an empty list, which is
    not the same as None.
    """
    if value == ():
        return None
    if not isinstance(value, tuple):
        return value
    rows = csv.reader("\n".join(value).splitlines(), skipinitialspace=True)
    return [cell for row in rows for cell in row if cell.strip()]
