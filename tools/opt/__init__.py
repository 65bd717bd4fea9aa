"""`ir-opt`: parse a module, run passes on it and print it, with the habits of `mlir-opt`."""

from __future__ import annotations

from collections.abc import Sequence

from .. import cli
from .flags import parse_command_line
from .session import Session


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-opt", lambda: Session(parse_command_line(arguments)).run())
