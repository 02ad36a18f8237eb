"""Messages name an option by its flag. For a caller in Python, they are reworded to name its keyword."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bspmine.errors import InputError, StoppedError
from bspmine.options.values import flag

_FLAG = re.compile(r"(?<![\w'\"/-])(--[a-z][a-z0-9-]*)(?: (\d|[a-z][a-z-]*))?")


def with_keywords(message: str, keywords: Mapping[str, str], choices: tuple[str, ...] = ()) -> str:
    """Replace the flags in a message by keywords.

    `keywords` maps an option's name to its keyword. A flag takes the word after it as its value if that is a number or
    one of the `choices`.

    >>> with_keywords("--clusters 8 is too many; give fewer --clusters", {"clusters": "n_clusters"})
    'n_clusters=8 is too many; give fewer `n_clusters`'
    >>> with_keywords("give --strategy layer", {"strategy": "strategy"}, ("layer",))
    "give strategy='layer'"
    """
    keyword_of = {flag(name): keyword for name, keyword in keywords.items()}

    def reworded(found: re.Match[str]) -> str:
        keyword = keyword_of.get(found[1])
        following = found[2]
        if keyword is None:
            return found[0]
        if following is None:
            return f"`{keyword}`"
        if following.isdigit():
            return f"{keyword}={following}"
        if following in choices:
            return f"{keyword}={following!r}"
        return f"`{keyword}` {following}"

    return _FLAG.sub(reworded, message)


@contextmanager
def naming_keywords(keywords: Mapping[str, str], choices: tuple[str, ...] = ()) -> Iterator[None]:
    """Reword the errors that the block raises, as `with_keywords` does."""
    try:
        yield
    except (InputError, StoppedError) as error:
        error.args = (with_keywords(str(error), keywords, choices),)
        raise
