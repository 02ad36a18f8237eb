"""Random numbers keyed by a seed and by what is drawn, so that no rank count can change them."""

import hashlib

import numpy as np


def stream_key(seed: int, *what: str | int) -> int:
    """63 well-mixed bits for a seed and a name such as ("tree", 17)."""
    parts = [part if isinstance(part, str) else int(part) for part in (seed, *what)]
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def random_stream(seed: int, *what: str | int) -> "np.random.Generator":
    """A counter-based generator that gives the same numbers on whichever rank asks for it.

    >>> random_stream(1, "tree", 17).random() == random_stream(1, "tree", 17).random()
    True
    """
    return np.random.Generator(np.random.Philox(key=stream_key(seed, *what)))
