"""Parallel launches, on the thread pool of `threads.ll`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.codegen.llvm.ops.descriptors import Index
from ir.codegen.llvm.rt.calls import propagate
from ir.codegen.llvm.rt.pointers import advance
from ir.codegen.llvm.sizes import size_operand
from ir.dialects import func, rt
from ir.support.errors import UnsupportedError
from ir.support.rounding import divide_up

EMITTERS = Emitters()

_MAX_UNITS = 2**24 - 1
"""What the pool can count. More tasks than this are handed out several at a time."""

_DECLARATION = re.compile(r"^declare (\w+) @([\w.]+)\((.*)\)\n", re.MULTILINE)
_COMMENT = re.compile(r";.*")


def _source(name: str) -> str:
    return _COMMENT.sub("", Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _require_pool(module: LLVMModule) -> None:
    if "pool." in module.definitions:
        return
    if module.machine.is_microcontroller:
        raise UnsupportedError(f"{module.machine.cpu} has no threads")
    text = _source("threads.ll")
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


def _job(module: LLVMModule, op: rt.Parallel, numbers: Sequence[Index]) -> str:
    """The function that the pool calls: it unpacks the arguments, and calls the kernel on a range of units.

    `numbers` are the grain, the tasks, the scratch space and the sizes. Those that vary follow the arguments.
    """
    kernel, e = module.function(func.callee_of(op, op.callee)), Emitter(module, EMITTERS)
    slots = (e.compute(f"getelementptr ptr, ptr %arguments, i64 {at}") for at in count())
    arguments = [e.compute(f"load ptr, ptr {next(slots)}") for _ in op.arguments]
    grain, tasks, scratch, *sizes = (
        n if isinstance(n, int) else e.compute(f"load i64, ptr {next(slots)}") for n in numbers
    )
    if scratch:
        arguments[-1] = advance(e, arguments[-1], e.compute(f"mul i64 %thread, {scratch}"))
    begin, past = (e.compute(f"mul i64 {bound}, {grain}") for bound in ("%first", "%last"))
    end = e.call("llvm.umin.i64", "i64", ("i64", past), ("i64", str(tasks)))
    passed = [*(f"ptr {argument}" for argument in arguments), *(f"i64 {each}" for each in (*sizes, begin, end))]
    status = e.compute(f"call i32 {kernel}({', '.join(passed)})")
    e.emit(f"ret i32 {status}")
    # Launches with the same code share it.
    symbol = module.jobs.setdefault(e.body, f"@job.{len(module.jobs)}")
    parameters = "ptr %arguments, i64 %first, i64 %last, i64 %thread"
    module.definitions[symbol] = f"define internal i32 {symbol}({parameters}) nounwind {{\n{e.body}\n}}"
    return symbol


@EMITTERS.add(rt.Parallel)
def _parallel(e: Emitter, op: rt.Parallel) -> None:
    _require_pool(e.module)
    grain = size_operand(e, op.tasks // _MAX_UNITS + 1)
    numbers = [grain, *(size_operand(e, each) for each in (op.tasks, op.scratch, *op.sizes))]
    words = [*map(e.typed, op.arguments), *(f"i64 {each}" for each in numbers if isinstance(each, str))]
    key = (rt.Parallel, len(words))
    arguments = e.state[key] = e.state.get(key) or e.alloca(f"[{len(words)} x ptr]")
    for position, word in enumerate(words):
        e.emit(f"store {word}, ptr {e.compute(f'getelementptr ptr, ptr {arguments}, i64 {position}')}")
    start = f"{e.typed(op.pool)}, ptr {_job(e.module, op, numbers)}, ptr {arguments}"
    if isinstance(grain, int) and op.useful_threads is None:
        launch = f"@pool.launch({start}, i64 {divide_up(op.tasks, grain)}, i64 {op.threads})"
    else:
        if "pool.share" not in e.module.definitions:
            e.module.definitions["pool.share"] = _source("share.ll")
        useful = op.threads if op.useful_threads is None else size_operand(e, op.useful_threads)
        launch = f"@pool.share({start}, i64 {numbers[1]}, i64 {grain}, i64 {op.threads}, i64 {useful})"
    propagate(e, op, e.compute(f"call i32 {launch}"))
