"""Exact decision trees, and forests of them."""

from bspmine.algorithms.data_kinds import TABLES
from bspmine.algorithms.family import Family, Option, strategies_in
from bspmine.algorithms.tabular import BEFORE_TRAINING, CHECK, HOLDOUT, MAP_LABEL, TASK, TEST, application

EXPORTS = "tree.txt", "tree.sql", "tree.svg"
_GROWING = (
    TASK,
    Option("criterion", str, "gini (the default) or entropy; for regression, squared_error.", "NAME"),
    Option("max_depth", int, "The most splits from the root to a leaf.", "N"),
    Option("min_samples_leaf", int, "The fewest rows in a leaf.", "N"),
    Option("min_samples_split", int, "The fewest rows in a node that is split.", "N"),
    Option("min_weight_fraction_leaf", str, "The least share of all weight in a leaf.", "SHARE"),
    Option("max_features", str, "Attributes drawn for each node: a number, a share such as 50%, sqrt or log2.", "N"),
    Option("class_weight", list[str], "`balanced`, or LABEL=WEIGHT with commas between.", "WEIGHTS"),
    Option("prune", str, "mdl, or by default none.", "HOW"),
    Option("scheme", str, "How --threads share a level: basic (the default), fwk, mwk or subtree.", "NAME"),
    Option("window", int, "The blocks of nodes in a window of fwk or mwk; by default 4.", "K"),
    HOLDOUT,
    TEST,
    MAP_LABEL,
)


def _family(name: str, summary: str, option: Option, strategies: dict[str, str]) -> Family:
    return Family(
        name=name,
        summary=summary,
        options=(*_GROWING, option),
        data=TABLES,
        strategies=strategies_in(__name__, strategies),
        kernels=(f"{__name__}.strategies", f"{__name__}.files"),
        settings=f"{__name__}.settings:{name}_settings",
        choose=f"{__name__}.choice:choose",
        pilot=f"{__name__}.pilot:survey",
        probe=f"{__name__}.workload:probe",
        save=f"{__name__}.files:save",
        load=f"{__name__}.files:load",
        files=("model.json", *EXPORTS),
        application=application(f"{__name__}.files", "trees"),
        check=CHECK,
        before_training=BEFORE_TRAINING,
        evaluate=f"{__name__}.evaluation:evaluate",
    )


TREE = _family(
    "tree",
    "Grow an exact decision tree from a table.",
    Option("restarts", int, "The trees that --strategy restarts chooses from; by default 8.", "N"),
    {"rows": "replicated", "attributes": "partitioned", "subtree": "partitioned", "restarts": "independent"},
)
FOREST = _family(
    "forest",
    "Grow a random forest from a table.",
    Option("trees", int, "By default 100.", "N"),
    {"rows": "replicated", "attributes": "partitioned", "trees": "independent"},
)
FAMILIES = (TREE, FOREST)
