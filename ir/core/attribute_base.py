"""The attribute base class and strings, which types need too: a type may carry a device's name."""

from __future__ import annotations

import re
from dataclasses import dataclass

_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\]')
_BARE_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")


class Attribute:
    """An immutable compile-time value. `str` gives its text form."""

    __slots__ = ()

    def brief(self) -> str:
        """The text inside a list or a type, where a number's type is left out if it is the default."""
        return str(self)


def _escape(match: re.Match[str]) -> str:
    if match[0] == "\\":
        return "\\\\"
    return "".join(f"\\{byte:02X}" for byte in match[0].encode("utf-8", "surrogateescape"))


def quote(text: str) -> str:
    """A string literal. Bytes that are not UTF-8 travel as surrogate escapes."""
    return f'"{_NEEDS_ESCAPE.sub(_escape, text)}"'


def quote_if_needed(name: str) -> str:
    return name if _BARE_IDENTIFIER.fullmatch(name) else quote(name)


@dataclass(frozen=True, slots=True)
class StringAttr(Attribute):
    value: str

    def __str__(self) -> str:
        return quote(self.value)
