"""Writes ops.md, passes.md and tflite-ops.md from the definitions: `python docs/generate.py`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from pathlib import Path

from ir.core.dialect import DIALECTS, Dialect
from ir.importers.tflite.ops import CONVERTERS
from ir.rewrite.options import describe_options
from ir.rewrite.passes import DEFAULT_PIPELINE, PASSES
from ir.rewrite.pipeline import runs_nested
from ir.text.reference import describe_op, doc, row, table

_NOTICE = "<!-- Written by `python docs/generate.py`. Change the definitions, not this page. -->"
_TRAITS = """\
Traits mean what they mean in MLIR. A *recursive* op has just the effects of the ops in its regions, and an *isolated*
op's regions use no value from outside. With *static shapes*, the result types are checked only where each of the
operands' dimensions is a number or a [named size](architecture.md#named-sizes)."""


def _dialect(dialect: Dialect) -> Iterator[str]:
    yield from (f"## {dialect.name}", "", dialect.summary, "")
    kinds = [dialect.ops[name] for name in sorted(dialect.ops)]
    if not dialect.upstream:
        for kind in kinds:
            yield from (f"### `{kind.name}`", "", *describe_op(kind))
        return
    yield from table("Op", "Attributes", "Meaning")
    for kind in kinds:
        name = f"`{kind.name}`" + " (generic form only)" * (kind.syntax is None)
        yield row(name, ", ".join(f"`{field.key}`" for field in kind.attribute_fields.values()), doc(kind))
    yield ""


def ops_page() -> Iterator[str]:
    found = [DIALECTS.get(name) for name in DIALECTS.names() if name not in DIALECTS.from_plugins()]
    own, upstream = ([dialect for dialect in found if dialect.upstream == wanted] for wanted in (False, True))
    yield from ("# Op reference", "", _NOTICE, "")
    for dialects, remark in (
        (own, "Graft's own dialects share [one form](language.md#ops)"),
        (upstream, "These are subsets of MLIR's, with its syntax and meaning"),
    ):
        yield f"- {remark}: " + ", ".join(f"[{dialect.name}](#{dialect.name})" for dialect in dialects) + "."
    yield from ("", _TRAITS, "")
    for dialect in own + upstream:
        yield from _dialect(dialect)


def passes_page() -> Iterator[str]:
    others = [name for name in PASSES.names() if name not in (*DEFAULT_PIPELINE, *PASSES.from_plugins())]
    yield from ("# Pass reference", "", _NOTICE, "")
    yield "Each pass is a flag of [`ir-opt`](ir-opt.md): `--NAME`, or `--NAME='option=value option=value'`."
    yield from ("[Architecture](architecture.md#what-each-pass-leaves) says how they work.", "")
    for title, names in (("The default pipeline, in order", DEFAULT_PIPELINE), ("Other passes", others)):
        yield from (f"## {title}", "")
        for kind in map(PASSES.get, names):
            yield from (f"### `{kind.name}`", "", doc(kind), "")
            if runs_nested(kind):
                yield from ("It can also stand in `func.func(...)`.", "")
            if options := describe_options(kind):
                yield from table("Option", "Default", "Meaning")
                for name, takes, default, help in options:
                    yield row(f"`{name}={takes}`", default and f"`{default}`", help)
                yield ""


def tflite_page() -> Iterator[str]:
    yield from ("# TFLite operators", "", _NOTICE, "")
    yield "Graft imports these operators. The types are those of the first input; for `TRANSPOSE_CONV`, of the third."
    yield "[TFLite and int8](tflite.md) lists the forms that weights may have, and says which of TFLite's interpreters"
    yield from ("Graft's results match. [A plug-in](custom-ops.md#plug-ins) can supply a custom op.", "")
    yield from table("Operator", "Types", "Notes")
    for name, converter in sorted(CONVERTERS.items()):
        yield row(f"`{name}`", ", ".join(converter.types) or "any", inspect.getdoc(converter.convert) or "")
    yield ""


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    written = {"ops.md": ops_page, "passes.md": passes_page, "tflite-ops.md": tflite_page}
    return {folder / name: "\n".join(page()) for name, page in written.items()}


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, "utf-8")
