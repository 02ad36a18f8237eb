"""Pick the fastest of a family's candidate strategies, by pricing their leading terms with a machine's profile.

The profile is the simulated machine's, or else this machine's cached one, or else a nominal one. A run never
calibrates. Only the first rank does any of this.
"""

import functools
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.choosing import CandidateStrategies
from bspmine.machines.cache import cache_path
from bspmine.runtime import launcher
from costmodel.profile import Profile
from costmodel.words import duration

if TYPE_CHECKING:
    from bspmine.runtime import World

_ONE_NODE = "workstation"
_CLUSTER = "infiniband"

_log = logging.getLogger("bspmine")


def fastest(world: "World", algorithm: str, candidates: CandidateStrategies) -> tuple[str, str]:
    """Return the name of the candidate that takes the least time, and the reason, which names the profile."""
    seconds, source = _priced(world, algorithm, candidates)
    best, second, *_ = sorted(seconds, key=seconds.__getitem__)
    best_time = f"{duration(seconds[best])} {candidates.per}".rstrip()
    return best, f"roughly {best_time} by {source}, against {duration(seconds[second])} for {second}"


def _priced(world: "World", algorithm: str, candidates: CandidateStrategies) -> tuple[dict[str, float], str]:
    """Return each candidate's seconds, and the words for the profile that gave them."""
    if candidates.changes_result:
        return _seconds(candidates, algorithm, _nominal(_CLUSTER)), f"the nominal machine {_CLUSTER}"

    node_ranks = launcher.ranks_on_node() if world.transport == "mpi" else world.size
    has_several_nodes = node_ranks < world.size
    try:
        if simulated := world.recorder.usage.simulated_machine:
            return _seconds(candidates, algorithm, simulated), "the simulated machine's profile"
        if profile := _cached_profile():
            source = "this machine's profile"
            if has_several_nodes and not profile.network:
                profile = replace(profile, network=_nominal(_CLUSTER).network)
                source += " with a nominal network"
            return _seconds(candidates, algorithm, profile.placed(world.threads, node_ranks)), source
    except Exception as error:  # A profile only advises the run, so nothing that is wrong with it may end the run.
        _log.info("the profile cannot choose a strategy, so a nominal one does: %s", error)

    name = _CLUSTER if has_several_nodes else _ONE_NODE
    profile = _nominal(name).placed(world.threads, node_ranks)
    return _seconds(candidates, algorithm, profile), f"the nominal machine {name}"


def _seconds(candidates: CandidateStrategies, algorithm: str, profile: Profile) -> dict[str, float]:
    """Price the candidates. As in a prediction, a kernel that an old profile lacks gets a nominal rate."""
    if not all(terms.has_rates(profile) for terms in candidates.terms.values()):
        from bspmine.machines import nominal

        profile = profile.with_rates(nominal.missing_from(profile))
    return {name: terms.seconds(profile, algorithm) for name, terms in candidates.terms.items()}


def _cached_profile() -> Profile | None:
    path = cache_path()
    return _loaded(path, path.stat().st_mtime_ns) if path.is_file() else None


@functools.lru_cache(maxsize=1)
def _loaded(path: Path, _modified: int) -> Profile:
    """Read a profile once for all calls of a program, unless a calibration has replaced it since."""
    return Profile.load(path)


@functools.cache
def _nominal(name: str) -> Profile:
    from bspmine.machines import nominal  # A run that has a cached profile is spared this import.

    return nominal.machine(name)
