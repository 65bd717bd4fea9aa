"""Checks the options of a JSON target against the fields of a dataclass."""

from __future__ import annotations

import dataclasses
import inspect
import json
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from ir.support.errors import Error, did_you_mean

T = TypeVar("T")

_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    Path: "a path",
    types.NoneType: "null",
}


def option_fields(kind: type) -> dict[str, dataclasses.Field[Any]]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {field.name: field for field in fields if field.init}


def describe(annotation: Any) -> str:
    """Completes "must be ..." in a message."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(map(describe, arguments))
    if origin is Literal:
        return "one of " + ", ".join(map(json.dumps, arguments))
    if origin in (tuple, list, Sequence):
        return f"a list, each item {describe(arguments[0])}"
    if origin in (dict, Mapping):
        return f"an object, each value {describe(arguments[1])}"
    if annotation not in _DESCRIPTIONS:
        raise Error(f"an option cannot have the type {annotation}")
    return _DESCRIPTIONS[annotation]


def _convert(value: Any, annotation: Any) -> Any:
    """Raises ValueError where `value` is not of the annotated type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        for choice in arguments:
            try:
                return _convert(value, choice)
            except ValueError:
                continue
    elif origin is Literal and any(type(value) is type(choice) and value == choice for choice in arguments):
        return value
    elif origin in (tuple, list, Sequence) and isinstance(value, list | tuple):
        return (list if origin is list else tuple)(_convert(item, arguments[0]) for item in value)
    elif origin in (dict, Mapping) and isinstance(value, dict):
        return {key: _convert(item, arguments[1]) for key, item in value.items()}
    elif type(value) is annotation:
        return value
    elif (type(value), annotation) in ((int, float), (str, Path)):
        return annotation(value)
    raise ValueError


def configure(kind: type[T], owner: str, options: Mapping[str, Any]) -> T:
    """An object of `kind` with `options` as its fields. `owner` names it in messages."""
    fields = option_fields(kind)
    values = {}
    for key, value in options.items():
        if key not in fields:
            listing = f"; its options are {', '.join(fields)}" if fields else "; it takes none"
            if not fields and key in inspect.get_annotations(kind):
                listing += ", since its class is not a dataclass"
            raise Error(f"{owner} has no option '{key}'{did_you_mean(str(key), fields) or listing}")
        annotation = annotation_of(kind, key)
        try:
            values[key] = _convert(value, annotation)
        except ValueError:
            found = json.dumps(value, default=str)
            raise Error(f"option '{key}' of {owner} must be {describe(annotation)}, not {found}") from None
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise Error(f"{owner} needs the option '{key}'")
    return kind(**values)


def annotation_of(kind: type, key: str) -> Any:
    """The type of one field. The others' annotations may name what only a type checker imports."""
    owner = next(base for base in kind.__mro__ if key in inspect.get_annotations(base))
    only = {key: inspect.get_annotations(owner)[key]}
    alone = type("Option", (), {"__annotations__": only, "__module__": owner.__module__})
    return typing.get_type_hints(alone)[key]


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def changed_options(configured: object) -> dict[str, Any]:
    """The options that differ from their defaults, as JSON's own types."""
    fields = option_fields(type(configured)).items()
    changed = {key: getattr(configured, key) for key, field in fields if getattr(configured, key) != default_of(field)}
    plain: dict[str, Any] = json.loads(json.dumps(changed, default=str))
    return plain
