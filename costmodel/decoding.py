"""Build dataclasses from parsed JSON, and check every value against the annotation of its field."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any

_annotations_of = functools.cache(typing.get_type_hints)  # A trace has the same few classes many thousand times.
_SCALARS = (float, int, str, bool)


class DecodingError(ValueError):
    """A value in the JSON is missing, or does not fit its field. The message says which."""


def decode(annotation: Any, value: Any, place: str) -> Any:
    """Return a JSON value as the type in `annotation`. `place` is the value's path, for messages.

    The type may be built from dataclasses, lists, tuples, dicts, unions, Any, and JSON's own scalars. A number must be
    finite and not negative, unless its annotation is Any.

    >>> decode(list[tuple[int, float]], [[1, 0.5]], "points")
    [(1, 0.5)]
    """
    if annotation is Any:
        return value
    if annotation in _SCALARS:
        return _decode_scalar(annotation, value, place)
    container = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if container is types.UnionType:
        return _decode_union(arguments, value, place)
    if dataclasses.is_dataclass(annotation) and isinstance(value, dict):
        return _decode_dataclass(annotation, value, place)
    if container is list and isinstance(value, list):
        return [decode(arguments[0], entry, f"{place}[{index}]") for index, entry in enumerate(value)]
    if container is tuple and isinstance(value, list) and len(value) == len(arguments):
        return tuple(decode(argument, entry, place) for argument, entry in zip(arguments, value, strict=True))
    if container is dict and isinstance(value, dict):
        return {key: decode(arguments[1], entry, f"{place}.{key}") for key, entry in value.items()}
    return _decode_scalar(annotation, value, place)


def _decode_scalar(annotation: Any, value: Any, place: str) -> Any:
    if type(value) in (int, float) and not 0 <= value < math.inf:
        raise DecodingError(f"{place} is {value}, but must be a finite number of 0 or more")
    is_whole_float = annotation is float and type(value) is int
    if type(value) is annotation or is_whole_float:
        return value
    raise DecodingError(f"{place} has the wrong type")


def _decode_union(alternatives: tuple[Any, ...], value: Any, place: str) -> Any:
    """Take the first type that fits. If none does, the error is that of the last."""
    for alternative in alternatives[:-1]:
        try:
            return decode(alternative, value, place)
        except DecodingError:
            continue
    return decode(alternatives[-1], value, place)


def _decode_dataclass(cls: Any, stored: dict[str, Any], place: str) -> Any:
    """Unknown keys are ignored, and a field that has a default may be absent. So fields can be added to a format."""
    annotations = _annotations_of(cls)
    values = {}
    for field in dataclasses.fields(cls):
        is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if field.name in stored:
            values[field.name] = decode(annotations[field.name], stored[field.name], f"{place}.{field.name}")
        elif is_required:
            raise DecodingError(f"{place} has no {field.name!r}")
    return cls(**values)
