"""`ir-backend list`."""

from __future__ import annotations

import dataclasses
import json
import textwrap

from ir.analysis.report_text import table
from ir.support.errors import Error
from ir.support.plugins import broken_plugins
from ir.support.processor import SUPPORTED_HOSTS, runs_machine_code
from ir.target.backend import BACKENDS, HOST_KIND, missing_for
from ir.target.blame import blaming
from ir.target.host import MACHINES, Host
from ir.target.instances import Engine
from ir.target.options import annotation_of, default_of, describe, option_fields
from ir.target.parsing import TAGS
from ir.target.target import Entry


def _status(name: str) -> str:
    if not runs_machine_code():
        return f"can't run here: the JIT needs {SUPPORTED_HOSTS}"
    if name == HOST_KIND:
        return "ready"
    if any(default_of(field) is dataclasses.MISSING for field in option_fields(BACKENDS.get(name)).values()):
        return "depends on its options"
    reason = missing_for(Engine.of(Entry(name)).backend)
    return f"can't run here: {reason}" if reason else "ready"


def _options(kind: type) -> list[str]:
    lines = []
    for key, field in option_fields(kind).items():
        default = default_of(field)
        suffix = "required" if default is dataclasses.MISSING else f"default {json.dumps(default, default=str)}"
        lines.append(f"    option {key}: {describe(annotation_of(kind, key))}; {suffix}")
    return lines


def list_backends() -> str:
    rows, options = [("NAME", "DEVICE", "FROM", "STATUS")], []
    for name in BACKENDS.names():
        kind, origin = BACKENDS.get(name), BACKENDS.from_plugins().get(name, (None, "built in"))[1]
        try:
            with blaming(name, "describing its options"):
                status, own = _status(name), _options(kind)
        except Error as failure:
            status, own = f"broken: {failure}", []
        rows.append((name, str(getattr(kind.device, "name", "cpu")), origin, status))
        options.append(own)
    for name, reason in broken_plugins().items():
        rows.append((name, "?", name, f"broken: {reason}"))
        options.append([])
    heading, *lines = table([*rows, (HOST_KIND, "cpu", "built in", _status(HOST_KIND))], indent="")
    text = [heading]
    for line, own in zip(lines, [*options, _options(Host)], strict=True):
        text += [line, *own]
    tags = [
        f"  {name} = {target if isinstance(target := TAGS.get(name).target, str) else json.dumps(target)}"
        for name in TAGS.names()
    ]
    if tags:
        text += ["", "Tags:", *tags]
    text += ["", *textwrap.wrap(f"Tags for the host: {', '.join(sorted(MACHINES))}", 100, break_on_hyphens=False)]
    return "\n".join(text) + "\n"
