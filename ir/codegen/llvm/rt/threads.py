"""Parallel launches, on the thread pool of `threads.ll`."""

from __future__ import annotations

import re
from pathlib import Path

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.codegen.llvm.rt.calls import propagate
from ir.codegen.llvm.rt.pointers import advance
from ir.dialects import func, rt
from ir.support.errors import UnsupportedError
from ir.support.rounding import divide_up

EMITTERS = Emitters()

_MAX_UNITS = 2**24 - 1
"""What the pool can count. More tasks than this are handed out several at a time."""

_DECLARATION = re.compile(r"^declare (\w+) @([\w.]+)\((.*)\)\n", re.MULTILINE)
_COMMENT = re.compile(r";.*")


def _require_pool(module: LLVMModule) -> None:
    if "pool." in module.definitions:
        return
    if module.machine.is_microcontroller:
        raise UnsupportedError(f"{module.machine.cpu} has no threads")
    text = _COMMENT.sub("", Path(__file__).with_suffix(".ll").read_text(encoding="utf-8"))
    for result, name, parameters in _DECLARATION.findall(text):
        module.declare(name, result, parameters)
    if module.machine.is_x86:
        pause = f"call void {module.declare('llvm.x86.sse2.pause', 'void', '')}()"
    else:
        pause = f"call void {module.declare('llvm.aarch64.isb', 'void', 'i32')}(i32 15)"
    module.definitions["pool."] = _DECLARATION.sub("", text).replace("PAUSE", pause)


@EMITTERS.add(rt.Threads)
def _threads(e: Emitter, op: rt.Threads) -> None:
    _require_pool(e.module)
    e.emit(f"call void @pool.{op.action}({e.typed(op.pool)}, i64 {op.count})")


def _job(module: LLVMModule, op: rt.Parallel, grain: int) -> str:
    """The function that the pool calls: it unpacks the arguments, and calls the kernel on a range of units."""
    kernel, e = module.function(func.callee_of(op, op.callee)), Emitter(module, EMITTERS)
    slots = (e.compute(f"getelementptr ptr, ptr %arguments, i64 {at}") for at in range(len(op.arguments)))
    arguments = [e.compute(f"load ptr, ptr {slot}") for slot in slots]
    if op.scratch:
        arguments[-1] = advance(e, arguments[-1], e.compute(f"mul i64 %thread, {op.scratch}"))
    begin, past = (e.compute(f"mul i64 {bound}, {grain}") for bound in ("%first", "%last"))
    end = e.call("llvm.umin.i64", "i64", ("i64", past), ("i64", str(op.tasks)))
    pointers = "".join(f"ptr {argument}, " for argument in arguments)
    e.emit(f"ret i32 {e.compute(f'call i32 {kernel}({pointers}i64 {begin}, i64 {end})')}")
    # Launches with the same code share it.
    symbol = module.jobs.setdefault(e.body, f"@job.{len(module.jobs)}")
    parameters = "ptr %arguments, i64 %first, i64 %last, i64 %thread"
    module.definitions[symbol] = f"define internal i32 {symbol}({parameters}) nounwind {{\n{e.body}\n}}"
    return symbol


@EMITTERS.add(rt.Parallel)
def _parallel(e: Emitter, op: rt.Parallel) -> None:
    _require_pool(e.module)
    key = (rt.Parallel, len(op.arguments))
    arguments = e.state[key] = e.state.get(key) or e.alloca(f"[{len(op.arguments)} x ptr]")
    for position, value in enumerate(op.arguments):
        e.emit(f"store {e.typed(value)}, ptr {e.compute(f'getelementptr ptr, ptr {arguments}, i64 {position}')}")
    grain = divide_up(op.tasks, _MAX_UNITS)
    job, units = _job(e.module, op, grain), divide_up(op.tasks, grain)
    launch = f"@pool.launch({e.typed(op.pool)}, ptr {job}, ptr {arguments}, i64 {units}, i64 {op.threads})"
    propagate(e, op, e.compute(f"call i32 {launch}"))
