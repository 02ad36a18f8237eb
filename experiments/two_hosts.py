"""Two hosts on one machine: network namespaces, joined by a link of limited rate. It needs root and iproute2."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bspmine.runtime.launcher import find_mpiexec

ADDRESSES = "10.213.0.1", "10.213.0.2"
_ENTER = """#!/bin/sh
# In place of ssh: run the command in the namespace that has this address, under a host name of its own.
while [ "${{1#-}}" != "$1" ]; do shift; done
number=${{1##*.}}
shift
exec ip netns exec {name}-$number unshare --uts sh -c "hostname host$number; $*"
"""


def _ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def two_hosts(rate: str = "1gbit") -> Iterator[Callable[[int], list[str]]]:
    """Gives the start of a command that runs so many ranks, half of them on each host."""
    name = f"bspmine{os.getpid()}"
    with ExitStack() as stack:
        for number in (1, 2):
            _ip(f"netns add {name}-{number}")
            stack.callback(_ip, f"netns delete {name}-{number}")
        _ip(f"link add wire netns {name}-1 type veth peer name wire netns {name}-2")
        for number, address in enumerate(ADDRESSES, 1):
            for words in (f"addr add {address}/24 dev wire", "link set lo up", "link set wire up"):
                _ip(f"-n {name}-{number} {words}")
            _ip(f"netns exec {name}-{number} tc qdisc add dev wire root tbf rate {rate} burst 64kb latency 50ms")
        for number in (1, 2):  # the kernel marks a link as running a moment later, and UCX passes over one that is not
            while b"state UP" not in subprocess.check_output(["ip", "-n", f"{name}-{number}", "link", "show", "wire"]):
                time.sleep(0.05)
        enter = Path(stack.enter_context(tempfile.TemporaryDirectory()), "enter")
        enter.write_text(_ENTER.format(name=name))
        enter.chmod(0o755)

        def launcher(ranks: int) -> list[str]:
            hosts = ",".join(f"{address}:{-(-ranks // 2)}" for address in ADDRESSES)
            # Left to itself, UCX would go round the link through shared memory.
            inside = ["ip", "netns", "exec", f"{name}-1", "env", "UCX_TLS=tcp,self", str(find_mpiexec())]
            remote = ["-launcher", "ssh", "-launcher-exec", str(enter), "-localhost", ADDRESSES[0]]
            return [*inside, *remote, "-hosts", hosts, "-n", str(ranks)]

        yield launcher
