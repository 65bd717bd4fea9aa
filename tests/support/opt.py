"""Runs `ir-opt` inside the test's own process, which is far quicker than starting it."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

from ir.tools.opt import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def ir_opt(*arguments, stdin=b""):
    source = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with mock.patch.object(sys, "stdin", source), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())
