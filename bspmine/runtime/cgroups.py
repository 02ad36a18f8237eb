"""The limits on memory of this process's control groups, as SLURM, containers and systemd set them."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

ROOT = Path("/")
"""The folder that holds `proc` and the mounts."""

_LIMIT_FILES = {"cgroup": ("memory.limit_in_bytes",), "cgroup2": ("memory.max", "memory.high")}
"""By the type of the mount, for versions 1 and 2. Past `memory.high` a process is all but stopped."""

Limits = dict[tuple[int, int], int]
"""Bytes, by the device and inode of a group's folder. Paths would not do, as containers give many groups the same."""


def memory_limits() -> Limits:
    """Return the limits of this process's group and of its ancestors, for those that have one."""
    limits: Limits = {}
    for path in _limit_files(ROOT):
        text = _read(path).strip()
        if text.isdecimal():
            folder = path.parent.stat()
            group = folder.st_dev, folder.st_ino
            limits[group] = min(int(text), limits.get(group, int(text)))
    return limits


def allowance(own: Limits, everyone: Iterable[Limits]) -> float:
    """Return a rank's bytes, or infinity. Each limit is shared by those of the node's ranks that are under it.

    >>> job, task = (1, 10), (1, 11)
    >>> allowance({job: 900, task: 400}, [{job: 900, task: 400}, {job: 900}, {job: 900}])
    300
    """
    n_ranks = Counter(group for limits in everyone for group in limits)
    return min((limit // n_ranks[group] for group, limit in own.items()), default=float("inf"))


def own_allowance() -> float:
    """Return the bytes that this process may take if it is alone in its groups, or infinity."""
    return min(memory_limits().values(), default=float("inf"))


@functools.cache
def _limit_files(root: Path) -> list[Path]:
    """A mount may show only a part of the hierarchy, so a group's path is taken from that part's top."""
    groups = _own_groups(root)
    files = []
    for line in _read(root / "proc/self/mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind not in groups or (kind == "cgroup" and "memory" not in options.split(",")):
            continue
        top, mount_point = map(_unescaped, mount.split(" ")[3:5])
        if not groups[kind].is_relative_to(top) or ".." in groups[kind].parts:
            continue
        group = groups[kind].relative_to(top)
        for each in (group, *group.parents):
            files += [root / mount_point.lstrip("/") / each / name for name in _LIMIT_FILES[kind]]
    return files


def _own_groups(root: Path) -> dict[str, PurePosixPath]:
    """Return the path of this process's group for memory, by the type of the mount that would show it."""
    groups = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _read(path: Path) -> str:
    """A system may have no groups, a group no controller for memory, and a sandbox may hide either."""
    try:
        return path.read_text(errors="surrogateescape")
    except (FileNotFoundError, PermissionError):
        return ""
