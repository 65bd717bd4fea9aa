"""`ir-backend`: list the back ends, start a new one, or test one against the interpreter."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from ir.support.processor import check_host

from .. import cli


def _positive(text: str) -> int:
    if not text.isascii() or not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, not '{text}'")
    return int(text)


def _parser() -> cli.ArgumentParser:
    parser = cli.ArgumentParser("ir-backend", "List the back ends, start a new one, or test one.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> Callable[..., argparse.Action]:
        """Gives the function that adds an argument to the new command."""
        return commands.add_parser(name, help=summary, description=summary).add_argument

    command("list", "show each back end, its options, and whether it can run here")

    add = command("new", "write a working plug-in, NAME.py, and its test")
    add("name", metavar="NAME", help="of the back end: letters, digits and underscores")
    add("-o", dest="folder", metavar="DIR", type=Path, default=Path(), help="where to write; by default here")

    add = command("check", "run graphs made from a back end's claims, and compare with the interpreter")
    add("name", metavar="NAME", help="a back end, or a JSON target that gives it options")
    add("--graphs", type=_positive, metavar="N", help="how many to run (default: 100, and more while any is new)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the graphs (default: 0)")
    add("--model", action="append", default=[], metavar="FILE", help="also run the layers of this model; may repeat")
    add("--shape", action="append", default=[], metavar="NAME=1x128", help="fix an input of the model; may repeat")
    add("--host", metavar="CPU", help="run under QEMU, on a microcontroller such as cortex-m55")
    add("--tolerance", type=float, metavar="T", help="as a share of the largest value (default: 1e-4, in f32)")
    add("--timeout", type=_positive, default=120, metavar="SECONDS", help="for one graph (default: 120)")
    add("-o", dest="output", metavar="FILE.mlir", type=Path, help="for a failure (default: NAME-failure.mlir)")
    return parser


def _run(arguments: Sequence[str] | None) -> int:
    options = _parser().parse(arguments)
    if options.command == "list":
        from .listing import list_backends

        print(list_backends(), end="")
    elif options.command == "new":
        from .scaffold import write_plugin

        print(write_plugin(options.name, options.folder), end="")
    else:
        check_host()
        from .checking import check

        return check(options)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-backend", lambda: _run(arguments))
