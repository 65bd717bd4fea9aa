"""The command line: one dash or two, `=false` on any switch, and a flag for each pass."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from ir.rewrite.options import configure, parse_boolean
from ir.rewrite.passes import PASSES
from ir.rewrite.pipeline import find_pass
from ir.support.plugins import load_plugin

from .. import cli
from ..model_flags import add_shape_flags
from .listings import list_passes
from .splitting import SPLIT_MARKER

_PLUGIN_FLAGS = ("--load-pass-plugin", "--load-dialect-plugin")


def _boolean(text: str) -> bool:
    try:
        return parse_boolean(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected true or false, not '{text}'") from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_action_invocation(self, action: argparse.Action) -> str:
        if action.option_strings and action.nargs == "?":
            return action.option_strings[0] + (f"[={action.metavar}]" if action.metavar else "")
        return super()._format_action_invocation(action)


class _Parser(cli.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(
            "ir-opt",
            "Parse a module, run passes on it, and print it.",
            usage="ir-opt [FILE] [--PASS[=OPTIONS]]... [--pass-pipeline=PIPELINE] [-o OUT] [FLAGS]",
            formatter_class=_Formatter,
        )
        self._group: Any = self

    def section(self, title: str) -> None:
        self._group = self.add_argument_group(title)

    def option(self, flags: str, metavar: str, help: str, **more: Any) -> None:
        self._group.add_argument(*flags.split(), metavar=metavar, help=help, **more)

    def switch(self, flag: str, help: str, default: bool = False) -> None:
        self.option(flag, "false" if default else "", help, nargs="?", const="true", type=_boolean, default=default)

    def flags(self) -> Iterable[str]:
        return [*super().flags(), *(f"--{name}" for name in PASSES.names())]

    def format_help(self) -> str:
        return f"{super().format_help()}\n{list_passes()}"

    def separate(self, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
        """The arguments as argparse needs them, and those that may be passes."""
        ours: list[str] = []
        others: list[str] = []
        rest = iter(arguments)
        for argument in rest:
            flag, equals, value = argument.partition("=")
            spellings = (flag, "-" + flag, flag[1:]) if flag.startswith("-") else ()
            known = next((spelling for spelling in spellings if spelling in self._option_string_actions), None)
            if argument == "--":
                ours += [argument, *rest]
            elif known is None:
                (others if argument.startswith("-") and argument != "-" else ours).append(argument)
            elif (action := self._option_string_actions[known]).nargs == 0:
                ours.append(known)
            else:
                # Joined by `=`, a value may start with a dash, and a switch can't take the input's name.
                given = value if equals else action.const or next(rest, None)
                ours += [known] if given is None else [f"{known}={given}"] if given else [known, given]
        return ours, others


def _parser() -> _Parser:
    p = _Parser()
    formats = "text, or an .onnx, .tflite or .pt2 model; by default stdin"
    p.add_argument("input", nargs="?", default="-", metavar="FILE", help=formats)
    add_shape_flags(p)
    p.option("-o --output", "OUT", "write the result here, and its weights beside it", default="-")
    p.option("-p --pass-pipeline", "PIPELINE", "run exactly these passes: 'builtin.module(func.func(cse),inline)'")
    p.option("--report", "FILE", "write where ops run and where memory goes, as .json or .html")
    p.option("--threads", "N", "make kernels for this many threads; by default the module's, or else 1", type=int)
    p.switch("--emit-llvm", "print LLVM IR instead, after any passes that this still needs")
    p.switch("--emit-asm", "print assembly instead, after any passes that this still needs")

    p.section("parsing")
    p.switch("--allow-unregistered-dialect", "keep unknown ops, types and attributes as they are")
    p.switch("--no-implicit-module", "take a single top-level op, and don't wrap it in a module")
    p.option(" ".join(_PLUGIN_FLAGS), "FILE.py", "the same as --plugin", action="append")

    p.section("printing")
    p.switch("--mlir-print-op-generic", "print every op in the generic form")
    p.switch("--mlir-print-debuginfo", "print whole locations, not only the source model's node names")
    p.switch("--mlir-print-local-scope", "print no alias definitions and no resources")
    p.option("--mlir-elide-elementsattrs-if-larger", "N", "leave out constants of more than N elements", type=int)
    as_hex = "print constants of more than N elements as hex; -1 for never"
    p.option("--mlir-print-elementsattrs-with-hex-if-larger", "N", as_hex, type=int)

    p.section("testing")
    p.option("--split-input-file", "MARKER", f"process the parts between '{SPLIT_MARKER}' lines separately",
             nargs="?", const=SPLIT_MARKER)  # fmt: skip
    p.option("--output-split-marker", "MARKER", "print this between the parts", default=SPLIT_MARKER)
    p.option("--verify-diagnostics", "only-expected", "check diagnostics against 'expected-' comments",
             nargs="?", const="all", choices=("all", "only-expected", "true", "false"), default="false")  # fmt: skip
    p.switch("--verify-each", "verify the module after each pass", default=True)
    p.switch("--verify-roundtrip", "check that both forms of the input and of the result parse back the same")

    p.section("dumps, on stderr")
    for when in ("before", "after"):
        p.option(f"--mlir-print-ir-{when}", "PASSES", f"print the IR {when} these passes",
                 type=_names, action="extend", default=[])  # fmt: skip
        p.switch(f"--mlir-print-ir-{when}-all", f"print the IR {when} every pass")
    p.switch("--mlir-print-ir-after-failure", "print the IR after a pass that fails")
    p.switch("--mlir-print-ir-after-change", "of the dumps after passes, skip those that show no change")
    p.switch("--mlir-print-ir-module-scope", "dump the whole module, even when a pass runs on one function")
    p.option("--mlir-print-ir-tree-dir", "DIR", "write each dump to a file under DIR instead")
    p.switch("--mlir-disable-threading", "accepted for mlir-opt's sake: passes always run on one thread")

    p.section("inspection")
    p.switch("--dump-pass-pipeline", "print the pipeline before running it")
    p.switch("--list-passes", "list the passes and their options")
    p.switch("--show-dialects", "list the dialects")
    p.switch("--mlir-timing", "report the time that each pass takes")
    p.switch("--mlir-pass-statistics", "report what each pass did")

    p.section("diagnostics")
    p.switch("--mlir-print-op-on-diagnostic", "add a note that shows the op at fault", default=True)
    p.switch("--mlir-print-stacktrace-on-diagnostic", "add a note with the Python stack")
    p.switch("--mlir-disable-diagnostic-notes", "print no notes")
    p.option("--mlir-diagnostic-verbosity-level", "LEVEL", "errors, warnings or remarks (the default)",
             choices=("errors", "warnings", "remarks"), default="remarks")  # fmt: skip

    p.section("reproducers")
    p.option("--mlir-pass-pipeline-crash-reproducer", "FILE", "if a pass fails, write the input and the pipeline")
    p.switch("--mlir-pass-pipeline-local-reproducer", "make that the failing pass alone, with the IR before it")
    p.option("--mlir-generate-reproducer", "FILE", "write the input and the pipeline, whatever happens")
    p.switch("--run-reproducer", "run the pipeline that the input holds")
    return p


def parse_command_line(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The flags by name, and in `passes` the passes that flags name, in order."""
    parser = _parser()
    given = sys.argv[1:] if arguments is None else arguments
    ours, others = parser.separate(given)
    # First, so that `--help` and the pass flags know the plug-ins' passes.
    for path in cli.flag_values(ours, ["--plugin", *_PLUGIN_FLAGS]):
        load_plugin(path)
    passes, unknown = [], []
    for argument in others:
        name, _, text = argument.removeprefix("-").removeprefix("-").partition("=")
        if kind := find_pass(name):
            passes.append(configure(kind, text))
        else:
            unknown.append(f"--{name}")
    for flag, following in pairwise(given):
        kind = find_pass(flag.lstrip("-")) if flag in others else None
        if kind and re.match(r"\w[\w-]*=", following) and not os.path.exists(following):
            raise cli.UsageError(f"a pass's options follow '=': write {flag}={shlex.quote(following)}")
    if "--target" in unknown:
        raise cli.UsageError("the target is an option of a pass: write --partition=target=TARGET")
    options = parser.parse(unknown + ours)
    options.passes = passes
    if passes and options.pass_pipeline is not None:
        raise cli.UsageError("'--pass-pipeline' option can't be used with individual pass options")
    if options.run_reproducer and (passes or options.pass_pipeline is not None):
        raise cli.UsageError("--run-reproducer takes its pipeline from the input, so name no passes")
    if options.threads is not None:
        from ir.driver.options import Options

        Options(threads=options.threads)  # Checks the range.
    if options.emit_llvm and options.emit_asm:
        raise cli.UsageError("choose one of --emit-llvm and --emit-asm")
    if options.report and options.split_input_file:
        raise cli.UsageError("--report describes one module, so it can't be used with --split-input-file")
    return options
