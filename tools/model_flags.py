"""The flags that choose how a model is compiled, and those that ask what was decided."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ir.driver.options import Options
from ir.support.errors import Error

from .cli import UsageError
from .quantize_flags import add_quantize_flags

_SIZES = re.compile(r"\d+([x,]\d+)*|", re.ASCII)
_NUMBER = r"\d{1,18}"
_BOUNDS = re.compile(rf"({_NUMBER})?\.\.({_NUMBER})?", re.ASCII)
_LIST = re.compile(rf"{_NUMBER}(,{_NUMBER})*", re.ASCII)


def add_shape_flags(parser: argparse.ArgumentParser) -> None:
    summary = "fix the open dimensions of an input; may repeat"
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1x128", help=summary)
    summary = "bound a named dimension, or list its only sizes, as in NAME=32,64; may repeat"
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=1..512", help=summary)
    summary = "keep an output as the next run's input; a * on each side pairs names; may repeat"
    parser.add_argument("--carry", action="append", default=[], metavar="OUTPUT=INPUT", help=summary)


def carry_of(options: argparse.Namespace) -> dict[str, str]:
    carry: dict[str, str] = {}
    for given in options.carry:
        output, _, input = given.partition("=")
        if not (output and input):
            raise UsageError(f"--carry takes OUTPUT=INPUT, as in 'present.*=past_key_values.*', not '{given}'")
        if carry.setdefault(output, input) != input:
            raise UsageError(f"--carry is given twice for '{output}'")
    return carry


def shapes_of(options: argparse.Namespace) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for given in options.shape:
        name, equals, sizes = given.rpartition("=")
        if not (name and equals and _SIZES.fullmatch(sizes) and len(sizes) < 1000):
            raise UsageError(f"--shape takes NAME=SIZES, as in input=1x3x224x224, not '{given}'")
        shape = tuple(map(int, re.findall(r"\d+", sizes)))
        if shapes.setdefault(name, shape) != shape:
            raise UsageError(f"--shape gives two shapes for '{name}'")
    return shapes


def dims_of(options: argparse.Namespace) -> dict[str, Any]:
    """As `dims=` takes them: a tuple of bounds, or a list of sizes."""
    dims: dict[str, Any] = {}
    for given in options.dim:
        name, _, text = given.rpartition("=")
        sizes: tuple[int, int | None] | list[int]
        if name and text != ".." and (bounds := _BOUNDS.fullmatch(text)):
            sizes = int(bounds[1] or 0), int(bounds[2]) if bounds[2] else None
            if sizes[1] is not None and sizes[1] < sizes[0]:
                raise UsageError(f"--dim takes the least size first, as in {name}={sizes[1]}..{sizes[0]}")
        elif name and _LIST.fullmatch(text):
            sizes = sorted(set(map(int, text.split(","))))
        else:
            raise UsageError(f"--dim takes bounds, as in NAME=1..512, or sizes, as in NAME=32,64, not '{given}'")
        if dims.setdefault(name, sizes) != sizes:
            raise UsageError(f"--dim is given twice for '{name}'")
    return dims


@contextmanager
def suggesting_numbers() -> Iterator[None]:
    """Says what to do where something needs a number for a dimension that is open."""
    from ir.core.sizes import UnknownSize

    try:
        yield
    except UnknownSize as failure:
        if "--shape" in str(failure) or "--dim" in str(failure):
            raise
        hint = "list the sizes of each open dimension, as in --dim NAME=32,64, or fix them with --shape"
        raise Error(f"{failure}\n{hint}") from None


def add_compile_flags(parser: argparse.ArgumentParser, threads_by_default: str) -> None:
    """Adds `--shape`, `--dim` and `--carry` too."""
    add = parser.add_argument
    add("--target", metavar="T", help="back ends in order of priority, such as npu,dnnl,llvm; or a tag, or JSON")
    add_shape_flags(parser)
    add_quantize_flags(parser)
    add("--entry", metavar="FUNC", help="the function, or the TFLite signature, to compile; by default @main")
    add("--threads", type=int, metavar="N", help=f"how many threads share the work; by default {threads_by_default}")
    add("--pools", metavar="NAME[@DEVICE]:BYTES,...", help="the memory to plan in, in order of preference")
    add("--explain", action="store_true", help="show where each op runs and why, and each copy")
    add("--report", metavar="FILE", help="write the report: FILE.json, or FILE.html to draw it")
    add("--save-stages", metavar="DIR", help="write the module after each pass, as NN-PASS.mlir")


def options_of(options: argparse.Namespace, default_threads: int = 1) -> Options:
    return Options(options.target, options.threads, options.pools, options.entry, options.save_stages, default_threads)


def show_report(options: argparse.Namespace, report: dict[str, Any]) -> None:
    """Do what `--explain` and `--report` ask."""
    if options.explain:
        from ir.analysis.report_text import explain

        print(explain(report))
    if options.report:
        from ir.analysis.report import save_report

        save_report(report, options.report)
