"""`ir-backend list`."""

from __future__ import annotations

import dataclasses
import json

from ir.analysis.report_text import table
from ir.support.errors import Error
from ir.target.backend import BACKENDS, HOST_KIND, blaming
from ir.target.host import MACHINES, Host
from ir.target.options import annotation_of, default_of, describe, option_fields
from ir.target.parsing import TAGS


def _status(name: str) -> str:
    kind = BACKENDS.get(name)
    if any(default_of(field) is dataclasses.MISSING for field in option_fields(kind).values()):
        return "depends on its options"
    try:
        with blaming(name, "looking for what it needs"):
            reason = kind().missing()
    except Error as failure:
        reason = str(failure)
    return f"can't run here: {reason}" if reason else "ready"


def _options(kind: type) -> list[str]:
    lines = []
    for key, field in option_fields(kind).items():
        default = default_of(field)
        suffix = "required" if default is dataclasses.MISSING else f"default {json.dumps(default, default=str)}"
        lines.append(f"    option {key}: {describe(annotation_of(kind, key))}; {suffix}")
    return lines


def list_backends() -> str:
    kinds: list[type] = []
    rows = [("NAME", "DEVICE", "FROM", "STATUS")]
    for name in BACKENDS.names():
        kind, origin = BACKENDS.get(name), BACKENDS.from_plugins().get(name, (None, "built in"))[1]
        kinds.append(kind)
        rows.append((name, getattr(kind.device, "name", "cpu"), origin, _status(name)))
    heading, *lines = table([*rows, (HOST_KIND, "cpu", "built in", "ready")], indent="")
    text = [heading]
    for line, options in zip(lines, map(_options, [*kinds, Host]), strict=True):
        text += [line, *options]
    tags = [
        f"  {name} = {target if isinstance(target := TAGS.get(name).target, str) else json.dumps(target)}"
        for name in TAGS.names()
    ]
    if tags:
        text += ["", "Tags:", *tags]
    text += ["", f"Tags for the host: {', '.join(sorted(MACHINES))}"]
    return "\n".join(text) + "\n"
