"""Match the centres that a user gives k-means to start from with the features of the data."""

from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.clustering.centre_reading import GivenCentres, read_array, read_file
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.backend.arrays import Array
from bspmine.data.csv_text import as_cell
from bspmine.data.names import folded, some_of
from bspmine.errors import InputError
from costmodel.words import plural

if TYPE_CHECKING:  # The command checks the centres before it starts any rank, and must not load compiled code for that.
    from bspmine.preprocessing.features import Features

_LARGEST_VALUE = 1e140
"""Beyond this, squared distances could overflow. The data has the same limit."""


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
    if column_names or centres.shape[1] != features.width:
        centres = _in_order_of_features(source, centres, column_names, features)

    with np.errstate(over="ignore"):
        if features.scaled:
            centres = features.from_table_units(centres)
        # Centres are never written to, so ranks that are threads may share the caller's own array.
        centres = np.require(centres, features.dtype, ["C", "A"])
    is_usable = np.abs(centres, dtype=np.float64) < _LARGEST_VALUE  # It is false for NaN.
    if not is_usable.all():
        row, column = np.argwhere(~is_usable)[0]
        name = as_cell(features.names[column])
        raise InputError(
            f"{source}: has a value that is missing or too large, for {name!r} in centre {row + 1}; give finite numbers"
        )
    return centres


def _in_order_of_features(source: str, centres: Array, column_names: list[str], features: "Features") -> Array:
    feature_names = [as_cell(name) for name in features.names]
    positions = _find_columns(column_names, feature_names)
    if positions is not None:
        return centres[:, positions]
    if centres.shape[1] != features.width:
        columns = plural(centres.shape[1], "column")
        raise InputError(f"{source}: has {columns}, and the data has {features.width:,}; give {some_of(feature_names)}")
    _check_no_name_is_misplaced(source, column_names, feature_names)
    return centres


def _read(settings: KMeansSettings) -> GivenCentres:
    if isinstance(settings.centres, GivenCentres):
        return settings.centres
    given = read_file(settings.centres) if isinstance(settings.centres, str) else read_array(settings.centres)
    if given.values.ndim != 2 or len(given.values) != settings.clusters:
        found = plural(len(given.values), "centre") if given.values.ndim == 2 else f"shape {given.values.shape}"
        raise InputError(
            f"{given.source}: has {found}, and --clusters is {settings.clusters:,}; give a row for each cluster"
        )
    return given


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
