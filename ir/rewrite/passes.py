"""What a pass is, and the passes by name."""

from __future__ import annotations

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.support.plugins import Catalogue

DEFAULT_PIPELINE = (
    "canonicalize",
    "partition",
    "place-devices",
    "compile-regions",
    "fuse",
    "legalize",
    "bufferize",
    "plan-memory",
    "lower-builtin",
    "unpacked-api",
    "packed-api",
)

FIRST_STEPS = {"build-kernels": "compile-regions", "fit-memory": "legalize"}
"""Passes that are the first step of one of those, which works without them too. They have its place in the order."""

LIFTING = "lift-cf-to-scf"
"""The pass that a module with branches needs first, at whatever stage it is."""


@dataclass(frozen=True)
class Pass:
    """A transformation of a module. A subclass is a frozen dataclass whose fields are its options."""

    name: ClassVar[str] = ""
    old_names: ClassVar[tuple[str, ...]] = ()
    """Names that still work, with a warning."""

    def run(self, module: ModuleOp) -> None:
        """Change `module` in place, or raise `ir.Error`."""
        raise NotImplementedError

    def run_nested(self, op: Op) -> None:
        """Change the inside of one function. A pass that defines this can stand in `func.func(...)`."""
        raise NotImplementedError

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        """For a pass of the default pipeline: what `module` holds that later passes can't take, if anything."""
        return None


STATISTICS: ContextVar[Counter[str] | None] = ContextVar("statistics", default=None)


def count(what: str, amount: int = 1) -> None:
    """Add to a statistic of the running pass, which `--mlir-pass-statistics` shows."""
    if (statistics := STATISTICS.get()) is not None:
        statistics[what] += amount


def _location(name: str) -> str:
    # Dumps show a pass's class, and these are MLIR's names.
    upstream = {"cse": "CSE", "symbol-dce": "SymbolDCE", "inline": "Inliner"}
    return f"ir.passes.{name.replace('-', '_')}:{upstream.get(name) or name.title().replace('-', '')}"


_OTHERS = ("cse", "inline", LIFTING, "quantize", "symbol-dce", "view-op-graph")

PASSES: Catalogue[type[Pass]] = Catalogue(
    "pass",
    {name: _location(name) for name in (*DEFAULT_PIPELINE, *FIRST_STEPS, *_OTHERS)},
    lambda member: member.name or None if isinstance(member, type) and issubclass(member, Pass) else None,
)
