"""Read the centres that a user gives k-means to start from: a table's path, a DataFrame or an array."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bspmine.algorithms.clustering.settings import DRAWN_STARTS, KMeansSettings
from bspmine.backend.arrays import Array
from bspmine.data.csv_text import as_cell
from bspmine.data.names import folded, some_of
from bspmine.data.tables.whole import whole_table
from bspmine.errors import InputError
from costmodel.words import plural

if TYPE_CHECKING:  # The command checks the centres before it starts any rank, and must not load compiled code for that.
    from bspmine.preprocessing.features import Features

_LARGEST_VALUE = 1e140
"""Beyond this, squared distances could overflow. The data has the same limit."""


class GivenCentres(NamedTuple):
    """What messages call the centres, their values in the table's units, and their columns' names if they have any."""

    source: str
    values: Array
    column_names: list[str]


def check_centres(settings: KMeansSettings) -> None:
    """Refuse given centres that cannot be read, before any rank starts."""
    _read(settings)


def given_centres(settings: KMeansSettings, features: "Features") -> Array | None:
    """Return the given centres as features, with shape (n_clusters, width), or None if there are none.

    Their columns are matched to the features by name if they have all those names, and else by position.
    """
    if settings.centres is None:
        return None
    source, centres, column_names = _read(settings)
    feature_names = [as_cell(name) for name in features.names]
    positions = _find_columns(column_names, feature_names)
    if positions is not None:
        centres = centres[:, positions]
    elif centres.shape[1] == features.width:
        _check_no_name_is_misplaced(source, column_names, feature_names)
    else:
        columns = plural(centres.shape[1], "column")
        raise InputError(f"{source}: has {columns}, and the data has {features.width:,}; give {some_of(feature_names)}")

    with np.errstate(over="ignore"):
        centres = features.from_table_units(centres).astype(features.dtype, order="C")
    is_usable = np.abs(centres, dtype=np.float64) < _LARGEST_VALUE  # It is false for NaN.
    if not is_usable.all():
        row, column = np.argwhere(~is_usable)[0]
        raise InputError(
            f"{source}: has a value that is missing or too large, for {feature_names[column]!r} in centre {row + 1}; "
            "give finite numbers"
        )
    return centres


def _read(settings: KMeansSettings) -> GivenCentres:
    if isinstance(settings.centres, GivenCentres):
        return settings.centres
    given = _read_file(settings.centres) if isinstance(settings.centres, str) else _read_array(settings.centres)
    if given.values.ndim != 2 or len(given.values) != settings.clusters:
        found = plural(len(given.values), "centre") if given.values.ndim == 2 else f"shape {given.values.shape}"
        raise InputError(
            f"{given.source}: has {found}, and --clusters is {settings.clusters:,}; give a row for each cluster"
        )
    return given


def _read_file(path: str) -> GivenCentres:
    try:
        table = whole_table(path)
    except InputError as error:
        # The reader's remedy would name a reading option, but those apply only to the data.
        cause = re.sub(
            r"; give (--|\w+=).*", "; save it like centres.csv, with a header, commas and points", str(error)
        )
        raise InputError(f"--init is {', '.join(DRAWN_STARTS)} or a table of centres: {cause}") from None
    text_columns = [column.name for column in table.columns if column.categories is not None]
    if text_columns:
        raise InputError(f"{path}: has text in {some_of(text_columns)}; give centres as numbers, as in centres.csv")
    values = np.column_stack([column.between(0, table.rows) for column in table.values])
    return GivenCentres(path, values, [column.name for column in table.columns])


def _read_array(centres: object) -> GivenCentres:
    try:
        values = np.array(centres, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"init is {', '.join(map(repr, DRAWN_STARTS))} or an array of centres") from None
    data_frame_columns = getattr(centres, "columns", ())
    return GivenCentres("init", values, [str(name) for name in data_frame_columns])


def _find_columns(column_names: list[str], feature_names: list[str]) -> list[int] | None:
    """Return the column of each feature, or None if the names do not tell. Letter case matters only in a tie."""
    for normalise in (str, folded):
        positions = {normalise(name): position for position, name in enumerate(column_names)}
        wanted = {normalise(name) for name in feature_names}
        are_unambiguous = len(positions) == len(column_names) and len(wanted) == len(set(feature_names))
        if are_unambiguous and wanted <= positions.keys():
            return [positions[normalise(name)] for name in feature_names]
    return None


def _check_no_name_is_misplaced(source: str, column_names: list[str], feature_names: list[str]) -> None:
    """Refuse to match columns by position if one has the name of another feature. A number is no name."""
    known_names = {folded(name) for name in feature_names}
    for name, expected in zip(column_names, feature_names, strict=False):
        is_misplaced = folded(name) in known_names and folded(name) != folded(expected)
        if is_misplaced and not name.isdecimal():
            raise InputError(
                f"{source}: has {name!r} where the data has {expected!r}; name the columns {some_of(feature_names)}"
            )
