"""A strategy is one way to spread a family's work over the ranks."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeVar, cast

from bspmine.algorithms.settings import Settings

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost
    from bspmine.runtime import Checkpoints, World

SettingsT = TypeVar("SettingsT", bound=Settings, contravariant=True)
DataT = TypeVar("DataT", contravariant=True)
ResultT = TypeVar("ResultT", covariant=True)

StrategyKind = Literal["replicated", "partitioned", "independent"]


class StrategyCode(Protocol[SettingsT, DataT, ResultT]):
    """The two functions of a strategy's module."""

    def program(
        self, world: "World", data: DataT, settings: SettingsT, checkpoints: "Checkpoints | None" = None, /
    ) -> ResultT:
        """Mine this rank's shard of the data together with the other ranks. Every rank returns the same result."""

    def cost(self, settings: SettingsT, memory_limit: int | None, /) -> "Cost":
        """Return the formulas of `program`, under the labels of its supersteps.

        The function imports what it needs itself, since a rank that only mines must not load sympy. A strategy
        has no `cost` if its family leaves the formulas to the default pilot.
        """


@dataclass(frozen=True)
class Strategy(Generic[SettingsT, DataT, ResultT]):
    """A strategy's entry in its family. The command can list and check it without loading any compiled code.

    Attributes
    ----------
    name
        The value of --strategy. With underscores for dashes, it is also the name of the strategy's module.
    kind
        Under a replicated strategy, every rank holds the whole model and a shard of the rows. Under a partitioned one,
        each holds a part of the model. Under an independent one, each makes searches of its own. A plug-in's
        strategy states no kind.
    package
        The package that holds the module.
    has_own_answer
        Whether its result differs from that of the family's other strategies. If so, "auto" never takes it.
    counted_as
        The name of a strategy whose counts also serve this one's formula, if it has none of its own.
    """

    name: str
    kind: StrategyKind | None
    package: str
    has_own_answer: bool = False
    counted_as: str | None = None

    def load(self) -> StrategyCode[SettingsT, DataT, ResultT]:
        """Import the strategy's module, which loads or compiles its kernels."""
        module = import_module(f"{self.package}.{self.name.replace('-', '_')}")
        return cast(StrategyCode[SettingsT, DataT, ResultT], module)
