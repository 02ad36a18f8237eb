"""Say what the stored values of an array stand for, from its type and from its attributes in the CF conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.stores.arrays import TEXT_KINDS, text_of
from bspmine.data.stores.cf_times import TimeUnits, duration_units, time_units

Meaning = Literal["number", "string", "category", "boolean", "time"]
_NOT_A_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Decoding:
    """How to get from stored values to a column's.

    Attributes
    ----------
    fills
        The stored values that stand for a missing one.
    is_unsigned
        Whether signed integers hold the bits of unsigned ones.
    packing
        The scale and the offset, if a value is the stored one × scale + offset.
    float_type
        The type in which numbers are held.
    names
        The name of each category, by its stored value.
    time
        The units of a time that is stored as a number.
    epoch_units
        The units of numbers that count from an epoch, but in no real calendar. Files must agree on them.
    """

    meaning: Meaning
    fills: tuple[Any, ...] = ()
    is_unsigned: bool = False
    packing: tuple[float, float] | None = None
    float_type: type[np.floating[Any]] = np.float64
    names: Mapping[int, str] = field(default_factory=dict)
    time: TimeUnits | None = None
    epoch_units: str = ""

    def is_missing(self, stored: Array) -> Array:
        """Return which of these stored values are fills."""
        is_fill = np.zeros(stored.shape, np.bool_)
        for fill in self.fills:
            is_fill |= stored == fill
        return is_fill

    def unpacked(self, stored: Array) -> Array:
        """Return the numbers that these stored ones stand for, unless they are fills."""
        if self.is_unsigned:
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        if self.packing is None:
            return stored
        scale, offset = map(self.float_type, self.packing)
        with np.errstate(over="ignore"):  # A fill may be near the largest float.
            return stored.astype(self.float_type) * scale + offset


def decoding_of(dtype: np.dtype[Any], attributes: Mapping[str, Any], fill_value: Any, width: int) -> Decoding | None:
    """Return how to decode values of this type, of which a row has `width`, or None if no column can hold them.

    Raise a ValueError if an attribute makes no sense.
    """
    if dtype.kind in TEXT_KINDS:
        metadata = dict(dtype.metadata or {})  # h5py notes here what its objects are.
        holds_strings = metadata.get("vlen", str) in (str, bytes) and "ref" not in metadata
        return Decoding("string", _string_fills(attributes, fill_value)) if holds_strings else None
    if dtype.kind == "b":  # A matrix of booleans is one of 0 and 1, as in a NumPy file.
        return Decoding("boolean" if width == 1 else "number")
    if dtype.kind in "mM":
        is_declared = isinstance(fill_value, np.datetime64 | np.timedelta64) and fill_value.astype(np.int64) != 0
        return Decoding("time", (fill_value,) if is_declared else ())
    if dtype.kind not in "iuf":
        return None

    fills = _number_fills(dtype, attributes, fill_value)
    if text_of(attributes.get("dtype")) == "bool":  # This is how xarray stores booleans.
        return Decoding("boolean" if width == 1 else "number", fills)
    names = _category_names(dtype, attributes)
    if names:
        return Decoding("category", fills, names=names)

    is_unsigned = dtype.kind == "i" and text_of(attributes.get("_Unsigned")).lower() == "true"
    packing = _packing(attributes)
    units = text_of(attributes.get("units"))
    is_duration = text_of(attributes.get("dtype")).startswith("timedelta64")
    time = duration_units(units) if is_duration else time_units(units, text_of(attributes.get("calendar")))
    if time:
        not_a_time = _exactly(dtype, _NOT_A_TIME) if dtype.kind == "i" else []  # xarray writes it without saying so.
        return Decoding("time", (*fills, *not_a_time), is_unsigned, packing, time=time)
    epoch_units = units if " since " in units else ""
    return Decoding("number", fills, is_unsigned, packing, _float_type(dtype, attributes), epoch_units=epoch_units)


def _declared_fills(attributes: Mapping[str, Any]) -> list[Any]:
    """Return the attributes' fills as Python's own values. Each attribute has one, or an array of them."""
    fills: list[Any] = []
    for name in "_FillValue", "missing_value":
        given = attributes.get(name, [])
        fills += given if isinstance(given, list) else np.ravel(given).tolist()
    return fills


def _string_fills(attributes: Mapping[str, Any], fill_value: Any) -> tuple[str, ...]:
    """The empty string is what a cell has that was never written."""
    return tuple(sorted({"", text_of(fill_value), *map(text_of, _declared_fills(attributes))}))


def _number_fills(dtype: np.dtype[Any], attributes: Mapping[str, Any], fill_value: Any) -> tuple[Any, ...]:
    """Return the fills in the array's own type.

    A `fill_value` of 0 is none. Zarr and PyTables give it to every array, and Zarr writes no chunk that is all zeros.
    """
    declared = _declared_fills(attributes)
    if fill_value is not None and fill_value != 0:
        declared.append(np.asarray(fill_value).item())
    fills = []
    for fill in declared:
        try:
            number = float(text_of(fill)) if isinstance(fill, str | bytes) else fill
        except ValueError:  # No stored number can equal a word.
            continue
        if isinstance(number, int | float):
            fills += _exactly(dtype, number)
    return tuple(dict.fromkeys(fills))


def _exactly(dtype: np.dtype[Any], number: float) -> list[Any]:
    """Return a list of a number in this type, or an empty one if no value of the type can equal it."""
    if number != number:
        return []
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return [dtype.type(number)]
    limits = np.iinfo(dtype)
    is_held = limits.min <= number <= limits.max and number == int(number)
    return [dtype.type(int(number))] if is_held else []


def _category_names(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> dict[int, str]:
    """Return the names of an enumeration of HDF5, or of CF's flags if they exclude each other."""
    enumeration = dict(dtype.metadata or {}).get("enum")
    if enumeration:
        return {int(value): text_of(name) for name, value in enumeration.items()}
    values = np.ravel(attributes.get("flag_values", []))
    meanings = text_of(attributes.get("flag_meanings")).split()
    are_flags = dtype.kind in "iu" and values.dtype.kind in "iu" and "flag_masks" not in attributes
    return dict(zip(values.tolist(), meanings, strict=True)) if are_flags and len(values) == len(meanings) else {}


def _packing(attributes: Mapping[str, Any]) -> tuple[float, float] | None:
    numbers = []
    for name, default in ("scale_factor", 1.0), ("add_offset", 0.0):
        given = np.ravel(attributes.get(name, default))
        if len(given) != 1 or given.dtype.kind not in "iuf" or not np.isfinite(given[0]):
            raise ValueError(f"has a {name} that is not one number; mend that attribute")
        numbers.append(float(given[0]))
    scale, offset = numbers
    return None if (scale, offset) == (1, 0) else (scale, offset)


def _float_type(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> type[np.floating[Any]]:
    """Return float32 for floats that it holds. Packed numbers take the type of their scale, if that holds them."""
    factors = [np.asarray(attributes[name]).dtype for name in ("scale_factor", "add_offset") if name in attributes]
    is_float = dtype.kind == "f" or any(factor.kind == "f" for factor in factors)
    widest = np.result_type(dtype, *factors) if _packing(attributes) else dtype
    return np.float32 if is_float and widest.kind == "f" and widest.itemsize <= 4 else np.float64
