"""HTML that is safe by construction: a string is always text, and only `tag` makes markup."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from html import escape
from typing import NamedTuple

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")
_SHORT_LIST = 25


class Markup(NamedTuple):
    source: str


Content = Markup | str


def tag(name: str, *children: Content, **attributes: object) -> Markup:
    """`class_` stands for `class`, and any other underscore for a dash."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{_text(str(value))}"' for key, value in attributes.items())
    inner = "".join(child.source if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def _text(text: str) -> str:
    # A name may hold bytes that are not UTF-8.
    return escape(text.encode(errors="backslashreplace").decode())


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]], numeric: Collection[int] = ()) -> Markup:
    def line(cell: str, contents: Sequence[Content]) -> Markup:
        styles = [{"class_": "number"} if column in numeric else {} for column in range(len(contents))]
        return tag("tr", *(tag(cell, content, **style) for content, style in zip(contents, styles, strict=True)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", headings)), body), class_="table")


def folded(title: str, content: Markup, rows: int | None = None) -> Markup:
    """It starts open if it has few `rows`."""
    is_open = rows is not None and rows <= _SHORT_LIST
    return tag("details", tag("summary", title), content, **({"open": ""} if is_open else {}))


def tail(name: str, room: int) -> str:
    """The end of a name tells most, as in /layer1/conv2."""
    return name if len(name) <= room else "…" + name[1 - room :] if room > 1 else ""


def size_text(size: int) -> str:
    """In the largest unit that leaves at least 1."""
    power = max(size.bit_length() - 1, 0) // 10
    return f"{size / 1024**power:.4g} {_UNITS[power]}"
