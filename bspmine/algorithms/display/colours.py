"""The colours of results. Those of classes and series are Okabe and Ito's, which colour-blind readers tell apart."""

PALETTE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fa3", "#8c6d31"
BLUE, ORANGE = PALETTE[:2]
GREY = "#8a9099"
FAINT_TEXT = "#5f6670"


def colour_of(number: int) -> str:
    """Return the colour of the class or the series with this number. After the palette's end, they repeat."""
    return PALETTE[number % len(PALETTE)]


def tint(colour: str, strength: float) -> str:
    """Return a mix of white and a colour, which has the `strength` from 0 to 1.

    >>> tint("#0072b2", 0), tint("#0072b2", 1)
    ('#ffffff', '#0072b2')
    """
    channels = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in channels).hex()
