"""Parallel launches, on the thread pool of `threads.ll`."""

from __future__ import annotations

import re
from pathlib import Path

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.codegen.llvm.rt.calls import propagate
from ir.dialects import rt
from ir.dialects.rt.calls import callee_of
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
    kernel, count = module.function(callee_of(op, op.callee)), len(op.arguments)
    lines = [
        f"%slot{at} = getelementptr ptr, ptr %arguments, i64 {at}\n%argument{at} = load ptr, ptr %slot{at}"
        for at in range(count)
    ]
    arguments = [f"ptr %argument{at}" for at in range(count)]
    if op.scratch:
        lines.append(f"%distance = mul i64 %thread, {op.scratch}")
        lines.append(f"%scratch = getelementptr i8, {arguments[-1]}, i64 %distance")
        arguments[-1] = "ptr %scratch"
    lines.append(f"%begin = mul i64 %first, {grain}\n%past = mul i64 %last, {grain}")
    lines.append(f"%end = call i64 @llvm.umin.i64(i64 %past, i64 {op.tasks})")
    lines.append(f"%status = call i32 {kernel}({', '.join([*arguments, 'i64 %begin', 'i64 %end'])})\nret i32 %status")
    body = "\n".join(lines)
    key = f"job of {body}"
    if key not in module.definitions:
        header = (
            f"define internal i32 @job.{len(module.definitions)}(ptr %arguments, i64 %first, i64 %last, i64 %thread)"
        )
        module.definitions[key] = f"{header} nounwind {{\n{body}\n}}"
    return module.definitions[key].removeprefix("define internal i32 ").partition("(")[0]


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
