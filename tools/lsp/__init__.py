"""`ir-lsp`: a language server for the text form."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import BinaryIO

from ir.core.dialect import DIALECTS
from ir.support.errors import Error
from ir.support.plugins import broken_plugins, load_plugin
from ir.text.read_text import ALLOW_FLAG

from .. import cli

_DESCRIPTION = """A language server for .mlir files: errors as you type, hover, definitions, references and completion.

An editor starts it, and talks to it on stdin and stdout."""


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep them for the protocol. Whatever a plug-in prints then goes to stderr, even from C."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


def _load_dialects(plugins: Sequence[str]) -> list[str]:
    """Why each plug-in that fails to load does so. The others still serve."""
    failures = []
    for path in plugins:
        try:
            load_plugin(path)
        except Error as failure:
            failures.append(str(failure))
    for name in DIALECTS.names():
        DIALECTS.get(name)
    return [*failures, *broken_plugins().values()]


def _serve(arguments: Sequence[str] | None) -> int:
    parser = cli.ArgumentParser("ir-lsp", _DESCRIPTION)
    parser.add_argument(ALLOW_FLAG, action="store_true", help="accept generic ops of dialects that Graft doesn't know")
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors pass it")
    parser.add_argument("--clientProcessId", metavar="PID", help="changes nothing; some editors pass it")
    options = parser.parse(arguments, load_plugins=False)
    if find_spec("pygls") is None or find_spec("pygls.io_") is None:
        raise Error("the language server needs version 2 of the 'pygls' package: pip install 'graft-ir[lsp]'")
    from .server import Server

    if sys.stdin.isatty():
        print("(waiting for an editor's messages; press Ctrl-C to give up)", file=sys.stderr)
    # A KeyboardInterrupt would wait for the thread that is reading stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    streams = _take_standard_streams()
    failures = _load_dialects(options.plugin)
    for failure in failures:
        print(f"ir-lsp: error: {failure}", file=sys.stderr)
    server = Server(options.allow_unregistered_dialect, failures)
    server.start_io(*streams)
    return 0 if server.was_shut_down else 1


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-lsp", lambda: _serve(arguments))
