"""Finds the op that a name in the text means, or says why there is none."""

from __future__ import annotations

from ir.core.dialect import DIALECTS, find_op
from ir.core.operation import Op
from ir.support.errors import closest
from ir.support.plugins import note_on_broken_plugins
from ir.text.read_text import ALLOW_FLAG, TextInput

SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}


def custom_op(name: str) -> type[Op] | None:
    """The op that `name` means at the start of a custom form."""
    return find_op(name if "." in name else SHORT_NAMES.get(name, "builtin."))


def _suggestion(name: str) -> str:
    """Goes by the part after the dot, since a shared dialect makes any two names look alike."""
    prefix, dot, stem = name[:100].partition(".")
    dialects = closest(prefix, DIALECTS.names()) if dot else DIALECTS.names()
    known = {op.partition(".")[2]: op for each in reversed(list(dialects)) for op in DIALECTS.get(each).ops}
    known |= {} if dot else {short: short for short in SHORT_NAMES}
    is_other_dialect = dot and DIALECTS.find(prefix) is None
    stems = [stem] * (stem in known) if is_other_dialect else closest(stem if dot else prefix, known)
    return f"; did you mean '{known[stems[0]]}'?" if stems else ""


def custom_fault(name: str) -> str:
    """Why no custom form starts with the word `name`."""
    if custom_op(name):
        return f"op '{name}' has no custom syntax: write it in the generic form, \"{name}\"(...)"
    suggestion, dialect = _suggestion(name), DIALECTS.find(name.partition(".")[0])
    message = f"custom op '{name[:100]}' is unknown{suggestion}"
    if ("." not in name and suggestion) or (dialect and not dialect.upstream):
        return message
    lead, note = " An" if suggestion else "; an", "" if dialect else note_on_broken_plugins()
    return f"{message}{lead} op that Graft doesn't define needs the generic form and {ALLOW_FLAG}{note}"


def unregistered_fault(name: str, source: TextInput) -> str | None:
    """Why the generic op `name`, which no dialect defines, can't be kept as it is. None if it can."""
    if not name or "\0" in name:
        return "an op's name cannot be empty or hold a null character"
    dialect = DIALECTS.find(name.partition(".")[0])
    if dialect is not None and not dialect.upstream:
        return f"dialect '{dialect.name}' has no op '{name}'{_suggestion(name)}"
    if source.allow_unregistered:
        return None
    hint = f"{suggestion} Or pass" if (suggestion := _suggestion(name)) else "; pass"
    what = f"op '{name}' is unknown" if dialect else f"op '{name}' belongs to an unregistered dialect"
    return f"{what}{hint} {ALLOW_FLAG} to keep it as it is{note_on_broken_plugins()}"
