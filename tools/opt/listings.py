"""What `--list-passes` and `--show-dialects` print."""

from __future__ import annotations

import inspect

from ir.core.dialect import DIALECTS
from ir.rewrite.options import describe_options
from ir.rewrite.passes import PASSES


def summary(documented: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((inspect.getdoc(documented) or "").partition("\n\n")[0].split())


def list_passes() -> str:
    lines = ["Passes:"]
    for name in PASSES.names():
        kind = PASSES.get(name)
        lines.append(f"  --{name:<22} {summary(kind)}")
        for option in describe_options(kind):
            default = f" (default: {option.default})" if option.default else ""
            lines.append(f"      {f'{option.name}={option.takes}':<19}  {option.help}{default}".rstrip())
    return "\n".join(lines) + "\n"


def list_dialects() -> str:
    return f"Available Dialects: {','.join(DIALECTS.names())}\n"
