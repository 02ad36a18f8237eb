"""A user's names and numbers in a model's text and SQL."""


def plain(text: str) -> str:
    """On one line, with no control characters."""
    return text if text.isprintable() else repr(text)


def shortest(value: float) -> str:
    return repr(value).removesuffix(".0")


def sql_name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    """
    >>> print(sql_text("o'clock"))
    'o''clock'
    """
    return "'" + text.replace("'", "''") + "'"
