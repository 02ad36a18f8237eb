"""A user's function as a strategy."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from bspmine.algorithms.plugin.settings import PluginSettings
from bspmine.algorithms.strategy import Strategy

if TYPE_CHECKING:
    from bspmine.algorithms.plugin.files import PluginResult
    from bspmine.algorithms.plugin.shares import Share
    from bspmine.data.baskets.blocks import Baskets
    from bspmine.data.tables.table import Table
    from bspmine.runtime import Checkpoints, World

Program = Callable[..., Mapping[str, Any]]
"""A user's `program(world, share, options)`, which may also take `checkpoints`."""


@dataclass(frozen=True, kw_only=True)
class PluginStrategy(Strategy[PluginSettings, Any, "PluginResult"]):
    """A strategy that holds its own code, where a built-in one names a module with a `program` and a `cost`.

    The user's `function` is the program. Its formulas come from the plug-in's pilot.
    """

    function: Program

    @classmethod
    def of(cls, name: str, function: Program) -> Self:
        """Return the strategy. It does not say how it divides the work, and so has no `kind`."""
        return cls(name, kind=None, package="", function=function)

    def load(self) -> Self:
        """Import what `program` needs, so that the time for that counts as start-up."""
        from bspmine.algorithms.plugin import files, shares  # noqa: F401

        return self

    def program(
        self,
        world: "World",
        data: "Table | Baskets",
        settings: PluginSettings,
        checkpoints: "Checkpoints | None" = None,
    ) -> "PluginResult":
        from bspmine.algorithms.plugin.shares import schema_of, share_of

        with world.phase("read"):
            share = share_of(data, world.rank, world.budget)
            world.barrier(label="arrays")  # A slow rank's copying must not count as the algorithm's waiting.
        result = call_program(self.function, world, share, settings, checkpoints)
        result.schema = schema_of(data)
        return result

    def cost(self, settings: PluginSettings, memory_limit: int | None) -> NoReturn:
        raise TypeError("a plug-in's formulas are among the `costs` of its pilot's result")


def call_program(
    function: Program,
    world: "World",
    share: "Share",
    settings: PluginSettings,
    checkpoints: "Checkpoints | None" = None,
) -> "PluginResult":
    """Call a user's program, and check what it returns."""
    from bspmine.algorithms.plugin.files import PluginResult, checked_arrays

    if "checkpoints" in inspect.signature(function).parameters:
        returned = function(world, share, settings.for_user(), checkpoints=checkpoints)
    else:
        returned = function(world, share, settings.for_user())
    result = PluginResult(checked_arrays(returned, function))
    result.share = share
    return result
