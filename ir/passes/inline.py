"""The `inline` pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ir.core.branches import erase_unreachable_blocks
from ir.core.builder import Builder
from ir.core.dialect import DIALECTS
from ir.core.module import ModuleOp
from ir.core.operation import MAX_NESTING, Op
from ir.dialects import func, rt, size
from ir.passes.symbol_dce import unreachable_symbols
from ir.rewrite.passes import Pass, count
from ir.support.diagnostics import remark
from ir.support.graphs import postorder, reachable
from ir.support.location import UNKNOWN, CallSiteLocation, Location

_MAX_OPS = 1_000_000

_CALL_FRAMES = 16
"""The most frames that a location keeps, so that a long chain of calls doesn't nest it too deep to parse."""


@dataclass(frozen=True)
class Inliner(Pass):
    """Replace calls by the bodies of their functions, and remove the private functions that this leaves unused.

    Recursive functions, those of several blocks, back ends' regions, and functions or calls marked `no_inline` stay as
    they are.
    """

    name = "inline"

    max_ops: int = field(default=_MAX_OPS, metadata={"help": "Stop once this many ops have been copied"})

    def run(self, module: ModuleOp) -> None:
        inline_calls(module, lambda call: True, self.max_ops)


def inline_calls(module: ModuleOp, is_wanted: Callable[[func.Call], bool], budget: int = _MAX_OPS) -> None:
    for table in module.find_all(ModuleOp)[::-1]:
        movable: dict[func.Func, _Extent] = {}
        for caller in _callees_first(func.host_functions(table)):
            erase_unreachable_blocks(caller.body)  # A call there may take its own result.
            for call in filter(is_wanted, caller.find_all(func.Call)):
                extent = None if call.no_inline else movable.get(call.function)
                if extent is None:
                    continue
                if extent.ops > budget or _depth(call) + extent.depth > MAX_NESTING:
                    remark(f"not inlining @{call.callee}: the result would be too large", call.location)
                    continue
                budget -= extent.ops
                _replace(call)
                count("num-inlined")
            if _can_move(caller):
                body = list(caller.walk())
                movable[caller] = _Extent(len(body), max(map(_depth, body)) - _depth(caller) - 1)
        for op in unreachable_symbols(table):
            if isinstance(op, func.Func) and not op.is_declaration:
                op.erase()


@dataclass(frozen=True)
class _Extent:
    ops: int
    depth: int


def _depth(op: Op) -> int:
    return sum(1 for _ in op.ancestors())


def _callees(function: func.Func) -> list[func.Func]:
    return [call.function for call in function.find_all(func.Call)]


def _callees_first(functions: list[func.Func]) -> Iterator[func.Func]:
    among = set(functions)
    return postorder(functions, lambda function: [callee for callee in _callees(function) if callee in among])


def _is_recursive(function: func.Func) -> bool:
    return function in reachable(_callees(function), _callees)


def _can_move(function: func.Func) -> bool:
    """An op of an unknown dialect may depend on the function around it, and an `rt` op may return from it."""
    if function.no_inline or len(function.body.blocks) > 1 or not isinstance(function.block.last, func.Return):
        return False
    if function.find_all(size.Define):
        return False  # A name is defined only once.
    dialects = {op.name.partition(".")[0] for op in function.walk()}
    return all(DIALECTS.find(name) not in (None, rt.dialect) for name in dialects) and not _is_recursive(function)


def _called_from(location: Location, caller: Location) -> Location:
    if location is UNKNOWN or caller is UNKNOWN:
        return caller if location is UNKNOWN else location
    frames, inner = 1, location
    while isinstance(inner, CallSiteLocation):
        frames, inner = frames + 1, inner.callee
    return location if frames >= _CALL_FRAMES else CallSiteLocation(location, caller)


def _replace(call: func.Call) -> None:
    *body, last = call.function.block
    copies = dict(zip(call.function.block.arguments, call.operands, strict=True))
    build = Builder.before(call)
    for op in body:
        for copy in build.insert(op.clone(copies)).walk():
            copy.location = _called_from(copy.location, call.location)
    call.replace_with([copies[value] for value in last.operands])
