"""Reports of predictions and comparisons: one offline page, and the same in forms for a paper."""

from costmodel.files import FormatError

FIGURES = "svg", "pdf"


def check_figures(kind: str) -> None:
    if kind not in FIGURES:
        raise FormatError(f"--figures is {' or '.join(FIGURES)}, not {kind!r}")
