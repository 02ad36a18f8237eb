"""The limit on a pilot's sample. A pilot is a short run on a sample, from which a job's cost is predicted."""

from dataclasses import dataclass, field

MOST_BYTES = 2**26


@dataclass
class SampleLimit:
    """Says how much of a source a pilot may read. Drawing the sample fills in the last three attributes.

    Attributes
    ----------
    most_bytes
        The most stored bytes that the sample may take.
    rows
        The number of rows to predict for, or None for as many as the files have.
    real_rows
        The number of rows that the files have, which is an estimate unless all were read.
    is_reached
        Whether the sample would have been larger without the limit.
    parsed_times
        How many "distinct" times a run parses in all, and how many of those are "matched" with a regular expression.
    """

    most_bytes: int = MOST_BYTES
    rows: int | None = None
    real_rows: int = 0
    is_reached: bool = False
    parsed_times: dict[str, float] = field(default_factory=dict)
