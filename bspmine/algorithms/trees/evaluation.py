"""Score a forest out of bag: each row is predicted by the trees whose bootstrap samples left it out."""

from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.tabular.model import Outputs
from bspmine.algorithms.tabular.targets import in_training
from bspmine.algorithms.trees.kernels.sampling import bag_rows
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import World


def out_of_bag(model: TreeModel, table: Table, settings: TreeSettings, start: int, stop: int) -> Outputs:
    """Yield the first row and the out-of-bag outputs of each chunk of these rows.

    A row that every tree has seen, or that --holdout keeps out of training, gets NaN.
    """
    is_in_bag = partial(bag_rows, settings.seed, rate=settings.sample_rate(table.rows))
    for first, outputs in model.outputs(table, start, stop, skipped=is_in_bag):
        is_held_out = in_training(settings, table, first, first + len(outputs)) == 0
        outputs[is_held_out] = np.nan
        yield first, outputs


def with_out_of_bag_score(world: World, model: TreeModel, table: Table, settings: TreeSettings) -> TreeModel:
    """Return a forest with its out-of-bag score, to which each rank adds its rows. It needs bootstrap samples."""
    if not settings.bootstrap:
        return model
    local_outputs = out_of_bag(model, table, settings, *table.local_range(world.rank))
    score = model.scored(world, table, local_outputs, label_map={})
    return replace(model, scores={"out_of_bag": score})
