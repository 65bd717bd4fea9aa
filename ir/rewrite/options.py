"""The text form of a pass's options. They are the fields of its dataclass, spelled with dashes."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from ir.rewrite.passes import Pass
from ir.support.errors import Error, did_you_mean

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_LISTS = (tuple, list, Sequence, frozenset)
_QUOTES = "\"'"


def split_outside_brackets(text: str, separators: str) -> list[str]:
    """Split at any of `separators`, but not inside quotes or brackets."""
    pieces, start = [], 0
    expected: list[str] = []
    for position, character in enumerate(text):
        if expected and character == expected[-1]:
            expected.pop()
        elif expected and expected[-1] in _QUOTES:
            continue
        elif character in _QUOTES or character in _CLOSERS:
            expected.append(_CLOSERS.get(character, character))
        elif character in _CLOSERS.values():
            raise Error(f"unbalanced '{character}' in '{text}'")
        elif not expected and character in separators:
            pieces.append(text[start:position])
            start = position + 1
    if expected:
        raise Error(f"missing closing {expected[-1]!r} in '{text}'")
    return [*pieces, text[start:]]


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[text.lower()]


def option_fields(kind: type[Pass]) -> dict[str, dataclasses.Field[Any]]:
    """The options by their names in text."""
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(kind) if field.init}


def _unwrap(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] in _QUOTES and text[-1] == text[0]
    is_braced = text.startswith("{") and text.endswith("}") and not re.match(r'\{\s*"[^"]*"\s*:', text)
    return text[1:-1] if is_quoted or is_braced else text


def _member(union: Sequence[Any]) -> Any:
    """The member of a union that text is read as."""
    return str if str in union else next(member for member in union if member is not types.NoneType)


def _convert(text: str, annotation: Any) -> Any:
    """Raises ValueError with a description of what `annotation` takes."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return _convert(text, _member(arguments))
    if origin in _LISTS:
        listed = text[1:-1] if text.startswith("{") and text.endswith("}") else text
        items = [_convert(item.strip(), arguments[0]) for item in split_outside_brackets(listed, ",") if item]
        return tuple(items) if origin is Sequence else origin(items)
    text = _unwrap(text)
    if origin is Literal or (isinstance(annotation, type) and issubclass(annotation, Enum)):
        named = {_format(choice): choice for choice in arguments or annotation}
        if text not in named:
            raise ValueError("one of " + ", ".join(named))
        return named[text]
    if annotation is bool:
        return parse_boolean(text)
    if annotation in (int, float):
        try:
            return annotation(text)
        except ValueError:
            raise ValueError("an integer" if annotation is int else "a number") from None
    return Path(text) if annotation is Path else text


def configure(kind: type[Pass], text: str) -> Pass:
    """The pass with the options in `text`: `key=value` pairs and bare boolean keys, between spaces."""
    fields = option_fields(kind)
    values: dict[str, Any] = {}
    for option in filter(None, split_outside_brackets(text, " \t\n")):
        key, equals, value = option.partition("=")
        field = fields.get(key.replace("_", "-"))
        if field is None:
            listing = f"; its options are {', '.join(fields)}" if fields else "; it takes none"
            raise Error(f"pass '{kind.name}' has no option '{key}'{did_you_mean(key, fields) or listing}")
        annotation = typing.get_type_hints(kind)[field.name]
        if not equals and bool not in (annotation, *typing.get_args(annotation)):
            raise Error(f"option '{key}' of pass '{kind.name}' needs a value: {key}=VALUE")
        try:
            values[field.name] = _convert(value if equals else "true", annotation)
        except ValueError as wanted:
            raise Error(f"option '{key}' of pass '{kind.name}' must be {wanted}, not '{value}'") from None
    for key, field in fields.items():
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise Error(f"pass '{kind.name}' needs the option '{key}'")
    return kind(**values)


def _format(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Enum):
        return value.name.lower().replace("_", "-")
    if isinstance(value, tuple | list | frozenset):
        return f"{{{','.join(map(_format, value))}}}"
    text = str(value)
    if re.fullmatch(r"[^\s,{}()\[\]\"']+", text):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def format_options(step: Pass) -> str:
    """What `configure` reads back as the same pass."""
    values = {key: getattr(step, field.name) for key, field in option_fields(type(step)).items()}
    return " ".join(f"{key}={_format(value)}" for key, value in values.items() if value is not None)


class OptionSummary(typing.NamedTuple):
    name: str
    takes: str
    default: str
    help: str


def _describe(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return _describe(_member(arguments))
    if origin in _LISTS:
        return f"{_describe(arguments[0])},..."
    if origin is Literal or (isinstance(annotation, type) and issubclass(annotation, Enum)):
        return "|".join(map(_format, arguments or annotation))
    return {bool: "BOOL", int: "N", float: "X", Path: "FILE"}.get(annotation, "TEXT")


def describe_options(kind: type[Pass]) -> list[OptionSummary]:
    """An option's help is its field's `metadata["help"]`."""
    annotations = typing.get_type_hints(kind)
    summaries = []
    for name, field in option_fields(kind).items():
        default = "" if field.default in (dataclasses.MISSING, None, "", ()) else _format(field.default)
        summaries.append(
            OptionSummary(name, _describe(annotations[field.name]), default, field.metadata.get("help", ""))
        )
    return summaries
