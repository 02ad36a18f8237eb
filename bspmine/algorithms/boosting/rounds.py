"""The loop of boosting, which both strategies share. A strategy says only how a tree is grown."""

from collections.abc import Callable
from dataclasses import astuple

from bspmine.algorithms.boosting.ensemble import TreeScorer
from bspmine.algorithms.boosting.finishing import TreeFinisher
from bspmine.algorithms.boosting.growth import GrowingTree, GrowthTally
from bspmine.algorithms.boosting.losses import RoundSums, RowDraw
from bspmine.algorithms.boosting.model import BoostedModel
from bspmine.algorithms.boosting.problem import BoostingProblem, Division
from bspmine.algorithms.boosting.progress import BoostingProgress
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.errors import warn
from bspmine.runtime import Checkpoints, World, drive
from bspmine.runtime.checkpoints import State
from bspmine.runtime.randomness import stream_key
from costmodel.words import plural

_DIVERGED_FACTOR = 1.5

Grow = Callable[[BoostingProblem, GrowingTree], None]
"""A strategy's loop, which returns when the tree has stopped growing."""


class _Booster:
    """It runs the rounds of one job."""

    def __init__(self, problem: BoostingProblem, grow: Grow) -> None:
        self._problem = problem
        self._grow = grow
        settings = problem.settings
        limits = problem.search.limits
        weight_scale = problem.training.weight_scale
        self._finisher = TreeFinisher(problem.bins, problem.loss, limits, settings.learning_rate, weight_scale)
        self.tally = GrowthTally()
        self.progress = BoostingProgress(settings, problem.loss.start(problem.rows))
        self._sums = self._renew_gradients(0)
        self.progress.add_losses(self._sums.training_loss, self._sums.validation_loss)

    def resume(self, state: State) -> State:
        """Go on from a checkpoint. The scores are not in it, but its trees give them again, bit for bit."""
        self.progress = BoostingProgress.resumed(self._problem.settings, state)
        self._problem.restore_scores(TreeScorer(self.progress.trees(), self.progress.initial))
        self._sums = self._renew_gradients(self.progress.n_rounds)
        return self.progress.state

    def run_round(self, world: World, state: State) -> State:
        """Grow a tree for each output, and compute the gradients for the next round."""
        problem = self._problem
        n_rounds = self.progress.n_rounds
        for output, totals in enumerate(self._sums.totals):
            tree = GrowingTree(output, totals, problem.settings, problem.footprint.most_parents, self.tally)
            problem.search.draw_attributes(n_rounds * problem.loss.n_outputs + output)
            self._grow(problem, tree)
            self.progress.add_trees(self._finisher.finish(tree, problem.rows))
        self._sums = self._renew_gradients(n_rounds + 1)
        self.progress.add_losses(self._sums.training_loss, self._sums.validation_loss)
        return self.progress.state

    def _renew_gradients(self, round_number: int) -> RoundSums:
        settings = self._problem.settings
        draw = RowDraw(stream_key(settings.seed, "rows", round_number), float(settings.subsample))
        return self._problem.loss.renew_gradients(self._problem.rows, draw)


def boost(
    world: World,
    table: Table,
    settings: BoostingSettings,
    division: Division,
    grow: Grow,
    checkpoints: Checkpoints | None,
) -> BoostedModel:
    """Divide the table, run all rounds, and return the model. Only a rank's own thread can use its GPU."""
    with world.using_threads(1 if world.gpu else settings.threads):
        problem = BoostingProblem(world, table, settings, division)
        booster = _Booster(problem, grow)
        drive(
            world,
            booster.run_round,
            booster.progress.state,
            until=lambda _: booster.progress.is_finished,
            describe=lambda _: str(booster.progress),
            checkpoints=checkpoints,
            migrate=booster.resume,
        )
    world.note("growth", *astuple(booster.tally))
    progress = booster.progress
    if world.rank == 0:
        _warn_of_failure(problem, progress)
    schema = Schema(table.columns, table.names, decimals=table.decimals)
    classes = problem.training.classes
    return BoostedModel(schema, classes, problem.loss.name, progress.initial, progress.kept_trees(), progress.history())


def _warn_of_failure(problem: BoostingProblem, progress: BoostingProgress) -> None:
    """Warn if the settings have kept the trees from learning."""
    settings = problem.settings
    if problem.training.n_training < 2 * settings.min_samples_leaf:
        warn(
            f"no tree can split {plural(problem.training.n_training, 'row')} into leaves of "
            f"{settings.min_samples_leaf:,}, so the model is a constant; allow smaller leaves"
        )
    first_loss, _ = progress.losses[0]
    last_loss, _ = progress.losses[-1]
    if last_loss > _DIVERGED_FACTOR * first_loss > 0 and not settings.early_stopping:
        warn(f"the loss has risen from {first_loss:.3g} to {last_loss:.3g}; lower the learning rate")
