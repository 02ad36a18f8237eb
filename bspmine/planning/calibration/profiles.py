"""Get a profile: by calibrating on new or given ranks, from a file, or from the user's cache."""

import hashlib
import logging
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from bspmine import version
from bspmine.lazy import resolve
from bspmine.runtime import launcher, resources
from bspmine.runtime.devices import Request
from costmodel.files import FormatError, PathLike
from costmodel.profile import Profile

MOST_DEFAULT_RANKS = 8

_log = logging.getLogger("bspmine")


def default_ranks() -> int | None:
    """The launcher's; else one for each core up to a limit, and two at least, so that there is a g."""
    return None if launcher.is_one_of_many() else max(2, min(len(resources.own_cores()), MOST_DEFAULT_RANKS))


def measure(n_ranks: int | None, transport: str = "auto") -> Profile:
    """Calibrate on the transport that a run of so many ranks would use."""
    launcher.check_request(n_ranks, None, transport)
    n_ranks = n_ranks or default_ranks()
    if not launcher.needs_mpiexec(n_ranks, transport):
        calibrate = resolve("bspmine.planning.calibration.machine:calibrate")
        return resolve("bspmine.runtime.start:start")(
            lambda world: calibrate(world, Request()), n_ranks, None, transport
        )
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        path = os.path.join(folder, "machine.json")
        command, environment = launcher.mpiexec(n_ranks or 1, ["calibrate", "--out", path])
        finished = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        if finished.returncode:
            raise ChildProcessError(
                f"calibration under {command[0]} failed; try `bspmine calibrate --transport threads`"
            )
        return Profile.load(path)


def cache_path() -> Path:
    """One for each machine and release, since a home folder is often shared between machines."""
    machine = version.__version__, socket.gethostname(), resources.processor(), os.cpu_count()
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "bspmine" / f"machine-{hashlib.sha256(repr(machine).encode()).hexdigest()[:12]}.json"


def remember(profile: Profile) -> None:
    try:
        cache_path().parent.mkdir(parents=True, exist_ok=True)
        profile.save(cache_path())
    except OSError as error:
        _log.warning(f"cannot cache the profile in {cache_path()} ({error.strerror}); use --machine next time")


def find(machine: Profile | PathLike | None) -> Profile:
    """The profile given; with none, this machine's, which is measured the first time."""
    if machine is not None:
        return machine if isinstance(machine, Profile) else Profile.load(machine)
    try:
        return Profile.load(cache_path())
    except FormatError:
        _log.warning(f"calibrating this machine, once; the profile is kept in {cache_path()}")
    profile = measure(None)
    remember(profile)
    return profile
