"""Frequent itemsets and association rules from Python."""

from fractions import Fraction
from typing import Any

from bspmine.algorithms.itemsets import APRIORI
from bspmine.algorithms.itemsets.kernels.subsets import index_subsets
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.rules.mining import find_rules
from bspmine.algorithms.itemsets.rules.model import Rules
from bspmine.algorithms.itemsets.rules.settings import RuleSettings
from bspmine.api.baskets import baskets_reader
from bspmine.api.errors import as_input_errors
from bspmine.errors import InputError
from bspmine.execution.calls import call, in_keywords
from bspmine.execution.jobs import Job
from bspmine.runtime import World
from bspmine.runtime.budget_agreement import agree_on_budget
from bspmine.runtime.start import start
from costmodel.files import PathLike

Number = float | str | Fraction


def frequent_itemsets(
    baskets: Any,
    min_support: Number | None = None,
    *,
    n_ranks: int | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Itemsets:
    """Find every itemset that is in enough of the baskets.

    Parameters
    ----------
    baskets
        A list of lists, a DataFrame, a matrix of 0 and 1, a path, or what `read_baskets` returned. Under mpirun, all
        ranks make this call and all get the result. Each may give only its own baskets, as `bspmine.local(baskets)`.
    min_support
        The least fraction of the baskets that an itemset is in, as 0.01 or "1%". Or give a number as `min_count`.
    n_ranks
        The threads to start as ranks, where there is no mpirun.
    checkpoint
        A folder in which the job saves its state, and from which the same call resumes.
    **options
        The options of `bspmine run apriori`: `min_count`, `closed`, `maximal` and `max_size`; those of `read_baskets`;
        and `strategy`, `device`, `gpu_ranks`, `shares`, `memory`, `scratch` and `checkpoint_every`.

    Returns
    -------
    Itemsets
        The itemsets with their counts, by size.

    Raises
    ------
    PartialResultError
        If the answer does not fit in memory. Its `result` has the sizes that were finished.

    Examples
    --------
    >>> sets = frequent_itemsets([["milk", "bread"], ["milk"], ["tea", "bread", "milk"]], min_count=2)
    >>> list(sets)
    [(('milk',), 3), (('bread',), 2), (('bread', 'milk'), 2)]
    """
    with in_keywords(APRIORI), as_input_errors():
        job = Job.of(APRIORI, baskets, min_support=min_support, **options)
        read = baskets_reader(baskets, job.reading, n_ranks)
        return call(job, read, n_ranks, checkpoint).result


def association_rules(
    itemsets: Itemsets, min_confidence: Number | None = None, *, n_ranks: int | None = None, **options: Any
) -> Rules:
    """Split frequent itemsets into every rule that is confident enough.

    Parameters
    ----------
    itemsets
        What `frequent_itemsets` returned, without `closed` or `maximal`.
    min_confidence
        How often a rule must hold, as 0.8 or "80%". If neither this nor `min_lift` is given, it is 0.8.
    n_ranks
        As for `frequent_itemsets`.
    **options
        `min_lift`; the limits `min_length` and `max_length` on a rule's items, and `max_antecedent` and
        `max_consequent` on each side's; and `antecedent_has`, `antecedent_lacks`, `consequent_has` and
        `consequent_lacks`. A side has all of the items given, and lacks each of them. `drop_redundant=True` leaves out
        the rules that are no more confident than a shorter one.

    Returns
    -------
    Rules
        The rules with their counts and measures.

    Examples
    --------
    >>> sets = frequent_itemsets([["milk", "bread"], ["milk"], ["tea", "bread", "milk"]], min_count=2)
    >>> [rule[:5] for rule in association_rules(sets, "90%")]
    [(('bread',), ('milk',), 2, 0.6666666666666666, 1.0)]
    """
    if not isinstance(itemsets, Itemsets):
        raise InputError(f"cannot make rules from a {type(itemsets).__name__}; give what frequent_itemsets returns")
    if itemsets.kind != "frequent":
        raise InputError(f"rules need the counts of all frequent sets; mine again without {itemsets.kind}=True")

    with in_keywords(APRIORI):
        settings = RuleSettings.parse(min_confidence=min_confidence, **options)
        names, tables = itemsets._tables
        tables = tables[: settings.max_length]
        subsets = index_subsets(tables, len(names))

        def program(world: World) -> tuple[Rules | None, str | None]:
            agree_on_budget(world, None, None)
            memory = MiningMemory(world.budget.in_memory())
            return find_rules(world, names, tables, subsets, itemsets.rows, settings, memory)

        rules, why_none = start(program, n_ranks)
        if rules is None:
            raise InputError(why_none)
        return rules
