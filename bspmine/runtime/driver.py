"""`drive`, the loop of an iterative algorithm, which adds progress reports, checkpoints and stopping on a signal.

The ranks' clocks differ, and a signal may reach only one of them, yet all must save after the same step. So each rank
*votes* to go on, to save, or to save and stop. The votes ride on the barriers of the program's own exchanges, and the
highest one decides.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bspmine.errors import StoppedError
from bspmine.runtime.checkpoints import Checkpoints, State
from bspmine.runtime.signals import on_stop
from bspmine.runtime.world import World

_GO_ON, _SAVE, _SAVE_AND_STOP = range(3)
_log = logging.getLogger("bspmine")


def drive(
    world: World,
    step: Callable[[World, State], State],
    state: State,
    *,
    until: Callable[[State], bool],
    describe: Callable[[State], str] | None = None,
    checkpoints: Checkpoints | None = None,
    migrate: Callable[[State], State] | None = None,
) -> State:
    """Apply `step` until the state is finished, and return that state.

    Parameters
    ----------
    world
        The ranks, all of which call this together.
    step
        `step(world, state)` returns the next state. It makes at least one exchange on `world`.
    state
        The state to start from. It is a dict of arrays, each of which is the same on all ranks or is `Keyed`.
    until
        `until(state)` tells whether the state is finished. It must give the same answer on all ranks.
    describe
        `describe(state)` returns the words that the first rank logs after a step.
    checkpoints
        Where and how often to save the state. If the file exists, its state replaces `state`. SIGTERM or SIGUSR1 then
        saves the state and raises `StoppedError`, though a rank that is a thread gets no signals.
    migrate
        It is applied once to a state that was loaded, and brings one of an earlier version up to date.

    Examples
    --------
    >>> import numpy as np
    >>> from bspmine.runtime import run
    >>> def add_up(world, state):
    ...     return {"total": world.allreduce(state["total"], label="total")}
    >>> def program(world):
    ...     return drive(world, add_up, {"total": np.ones(1, int)}, until=lambda state: state["total"][0] > 20)
    >>> run(program, n_ranks=3).result
    {'total': array([27])}
    """
    n_steps = 0
    if checkpoints:
        with world.phase("checkpoint"):
            state, n_steps = checkpoints.load(world, state)
        if migrate and n_steps > 0:
            state = migrate(state)

    saved_at = world.clock()
    with _voting_on_signals(world, checkpoints):
        while not until(state):
            if checkpoints and world.clock() - saved_at >= checkpoints.every_seconds:
                world.vote = max(world.vote, _SAVE)
            state = step(world, state)
            n_steps += 1
            if world.rank == 0 and _log.isEnabledFor(logging.INFO):
                _log.info(describe(state) if describe else f"step {n_steps}")

            decision = world.highest_vote
            if checkpoints and decision != _GO_ON:
                with world.phase("checkpoint"):
                    checkpoints.save(world, state, n_steps)
                if decision == _SAVE_AND_STOP and not until(state):
                    raise StoppedError(f"stopped by a signal after step {n_steps}; saved in {checkpoints.path}")
                if world.vote == _SAVE:  # A vote to stop that came during the saving stands.
                    world.vote = _GO_ON
                saved_at = world.clock()
    return state


@contextmanager
def without_progress() -> Iterator[None]:
    """Log no progress within the block. That of a sample job would be taken for the progress of the user's own."""
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _voting_on_signals(world: World, checkpoints: Checkpoints | None) -> Iterator[None]:
    """Within the block, a signal or `Checkpoints.ask_to_stop` makes this rank vote to stop."""

    def vote_to_stop() -> None:
        world.vote = _SAVE_AND_STOP

    try:
        if checkpoints:
            with checkpoints.stopping_by_vote(vote_to_stop), on_stop(vote_to_stop):
                yield
        else:
            yield
    finally:
        world.vote = _GO_ON
