"""Where the *default profile* is kept. That is this machine's own, and is used whenever the user names no machine."""

import hashlib
import os
import socket
from pathlib import Path

from bspmine import version
from bspmine.runtime import resources


def cache_path() -> Path:
    """Return the file of the default profile. It depends on the machine and the release, as homes are often shared."""
    identity = (version.__version__, socket.gethostname(), resources.processor(), os.cpu_count())
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "bspmine" / f"machine-{digest}.json"
