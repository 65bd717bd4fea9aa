"""Brings functions into a form in which one fixed place for each allocation is right."""

from __future__ import annotations

from itertools import count

from ir.analysis.aliases import Aliases, Facts, graph_functions, unawaited_operands
from ir.analysis.rooms import Rooms
from ir.core.builder import Builder
from ir.core.facts import Access, Trait
from ir.core.module import ModuleOp, enclosing_module
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Size, certainly, maximum, named
from ir.core.sizing import names_used_by, substitute_names
from ir.core.types import DYNAMIC, I8, INDEX, MemRefType, ShapedType
from ir.dialects import arith, dev, func, mem, memref, scf
from ir.dialects.memref.base import memref_type
from ir.dialects.size import Define, Number, as_index
from ir.support.diagnostics import warn
from ir.support.rounding import round_up

_MOST_INLINED_OPS = 1_000_000


def is_plannable(op: Op) -> bool:
    """Whether `op` is an allocation of known size."""
    return isinstance(op, memref.Alloc) and memref_type(op.output).layout is None and _known_shape(op) is not None


def planned_type(op: memref.Alloc) -> ShapedType:
    """Of an allocation that `is_plannable`."""
    return op.output.shaped.with_shape(_known_shape(op) or ())


def _known_shape(op: memref.Alloc) -> list[int] | None:
    if not op.operands:
        return list(op.output.shape)
    operands, shape = iter(op.sizes), []
    for size in op.output.shape:
        given = _known_size(next(operands)) if size == DYNAMIC or isinstance(size, Size) else size
        if given is None or certainly(given < 0) or size not in (DYNAMIC, given):
            return None
        shape.append(given)
    return shape


def _known_size(value: Value) -> int | None:
    return value.producer.size if isinstance(value.producer, Number) else arith.known_integer(value)


def inline_allocating_calls(module: ModuleOp) -> list[func.Func]:
    """Inline the functions that allocate or free, so that each call has a plan of its own. Gives those to plan."""
    functions = graph_functions(module)
    manages: dict[func.Func, bool] = {}
    active: list[func.Func] = []
    recursive: set[func.Func] = set()
    inlined: set[func.Func] = set()
    defined = {op.dimension for function in functions for op in function.find_all(Define)}

    def needs_inlining(op: Op) -> bool:
        """A name that the run defines may be renamed in each copy, along with all the ops that use it."""
        return is_plannable(op) or isinstance(op, memref.Dealloc) or bool(defined and defined & names_used_by(op))

    def flatten(function: func.Func) -> bool:
        if function in active:
            recursive.update(active[active.index(function) :])
        elif function not in manages and not function.is_declaration:
            active.append(function)
            size = 0
            for call in function.find_all(func.Call):
                callee = call.function
                if flatten(callee) and callee not in recursive:
                    size += len(callee.find_all(Op))
                    _inline(call, callee, is_repeat=callee in inlined)
                    inlined.add(callee)
                    if size > _MOST_INLINED_OPS:
                        raise call.error(f"leads to too many calls that allocate: over {_MOST_INLINED_OPS} ops")
            active.pop()
            manages[function] = any(map(needs_inlining, function.walk()))
        return manages.get(function, False)

    called = {call.function for function in functions for call in function.find_all(func.Call)}
    for function in functions:
        flatten(function)
    for function in functions:
        if function in recursive:
            _leave_on_heap(function)
        elif function in called and manages[function] and not function.is_public:
            function.erase()
    return [function for function in functions if function.parent is not None and function not in recursive]


def _inline(call: func.Call, callee: func.Func, is_repeat: bool) -> None:
    """A block defines a name once, so a further copy of a body gets other names."""
    if is_repeat and (defines := callee.find_all(Define)):
        taken = {name for op in enclosing_module(call).walk() for name in names_used_by(op)}
        taken |= {op.dimension for op in enclosing_module(call).find_all(Define)}
        for name in sorted(names_used_by(call) & {op.dimension for op in defines}):
            raise call.error(f"gives a result whose size '{name}' another call to @{call.callee} defines too")
        callee, fresh = callee.clone(), {}
        for op in callee.find_all(Define):
            if op.dimension not in fresh:
                fresh[op.dimension] = next(new for n in count(1) if (new := f"{op.dimension}_{n}") not in taken)
            op.dimension = fresh[op.dimension]
        substitute_names(callee, {name: named(new) for name, new in fresh.items()})
    call.replace_with(scf.inline(Builder.before(call), callee.block, call.operands))


def _leave_on_heap(function: func.Func) -> None:
    reason = f"@{function.sym_name} is recursive"
    for op in filter(is_plannable, function.walk()):
        if not any(isinstance(user, memref.Dealloc) for user in op.result.users):
            raise op.error(f"cannot be planned: {reason}; use a loop, or free the buffer so that it can be on the heap")
        _warn(op.result, reason)


def await_at_ends(block: Block, must_settle: bool = True) -> set[str]:
    """Wait, at the end of a function or of a loop's body, for the devices that may still be using host memory."""
    busy: set[str] = set()
    for op in block:
        if isinstance(op, mem.Producer) and unawaited_operands(op):
            busy.add(op.queue() or "")
        elif isinstance(op, dev.Wait):
            busy.discard(op.device)
        for region in op.regions:
            for inner in region.blocks:
                busy |= await_at_ends(inner, Trait.REPEATS in op.traits)
    if must_settle:
        for device in sorted(busy):
            Builder.before(block.terminator).op(dev.Wait, [], device=device, result_types=[])
        return set()
    return busy


def plannable_buffers(function: func.Func, facts: Facts) -> tuple[list[Value], Aliases]:
    """The allocations that get a place. The others stay on the heap."""
    for op in function.find_all(memref.Alloc):
        if DYNAMIC in op.output.shape and is_plannable(op):
            build = Builder.before(op)
            known = mem.allocate(build, planned_type(op), op.alignment)
            op.replace_with(build(memref.Cast, known, result_types=[op.output.type]))
    on_heap: set[Value] = set()
    while True:
        aliases = Aliases(function, facts)
        buffers = [op.result for op in aliases.ops if is_plannable(op) and op.result not in on_heap]
        on_heap |= _outliving(aliases, set(buffers))
        buffers = [buffer for buffer in buffers if buffer not in on_heap]
        if not _rotate_carried(buffers, aliases, on_heap):
            return buffers, aliases


def _outliving(aliases: Aliases, buffers: set[Value]) -> set[Value]:
    """The buffers whose end is not this function's to decide."""
    staying: set[Value] = set()
    freed: list[set[Value]] = []
    kept: dict[Value, None] = {}
    for op in aliases.ops:
        for value, access in aliases.effects[op]:
            roots = aliases.roots(value)
            if isinstance(op, func.Return):
                staying.update(roots)
            elif Access.FREE in access:
                freed.append(set(roots))
                if isinstance(op, func.Call):
                    staying.update(roots)
                if value in kept and op.parent is value.block:
                    del kept[value]
            elif Access.KEEP in access:
                kept.update(dict.fromkeys(root for root in roots if root in buffers))
    for buffer in kept:
        if _loops_around(buffer):
            staying.add(buffer)
            _warn(buffer, "a function may keep the buffer of every iteration of the loop")
    # A `memref.dealloc` that may free heap memory has to stay, and then all that it may free must be on the heap.
    while mixed := [roots for roots in freed if roots - buffers or roots & staying]:
        freed = [roots for roots in freed if roots not in mixed]
        staying.update(*mixed)
    return staying & buffers


def _warn(buffer: Value, reason: str) -> None:
    assert buffer.producer is not None
    warn(f"this allocation stays on the heap: {reason}", buffer.producer.location)


def _loops_around(buffer: Value) -> list[Op]:
    assert buffer.producer is not None
    return [op for op in buffer.producer.ancestors() if Trait.REPEATS in op.traits]


def _rotate_carried(buffers: list[Value], aliases: Aliases, on_heap: set[Value]) -> bool:
    """Deal with the first buffer that a loop carries into its next iteration, where it must not be overwritten yet."""
    for buffer in buffers:
        for loop in _loops_around(buffer):
            iterations = _iterations_carried(buffer, loop, aliases, ())
            if iterations is None:
                _warn(buffer, "the loop may carry it for any number of iterations")
                on_heap.add(buffer)
            elif iterations:
                _make_ring(buffer, loop, iterations + 1, aliases.needed_alignments().get(buffer, 1))
            else:
                continue
            return True
    return False


def _iterations_carried(value: Value, loop: Op, aliases: Aliases, path: tuple[Value, ...]) -> int | None:
    """For how many more iterations `loop` may hold on to `value`; None if there is no limit."""
    entry = loop.regions[0].block
    reached, iterations = [value], 0
    for source in reached:
        for alias in aliases.flows.get(source, ()):
            if alias.owner is entry:
                later = None if alias in path else _iterations_carried(alias, loop, aliases, (*path, alias))
                if later is None:
                    return None
                iterations = max(iterations, later + 1)
            elif alias.owner is not loop and alias not in reached:
                reached.append(alias)
    return iterations


def _make_ring(buffer: Value, loop: Op, count: int, needed_alignment: int) -> None:
    """Give `count` iterations in a row a part each of one buffer outside the loop."""
    op = buffer.producer
    assert isinstance(op, memref.Alloc)
    type, outside = buffer.shaped, Builder(loop.parent or Block(), loop, op.location)
    alignment = max(op.alignment or 1, needed_alignment, mem.memory_of(enclosing_module(op), type.device).alignment)
    stride = round_up(Rooms(enclosing_module(op)).buffer_for(type).byte_size, alignment)
    ring = mem.allocate(outside, MemRefType((count * stride,), I8).on(type.device), alignment)
    cursor = outside(memref.Alloc, result_types=[MemRefType((), INDEX)])
    outside.op(memref.Store, arith.index(outside, 0), cursor, [])
    entry = loop.regions[0].block
    start = Builder(entry, entry.first, op.location)
    moved = start(arith.AddI, start(memref.Load, cursor, []), as_index(start, stride))
    offset = start(arith.RemUI, moved, as_index(start, maximum(count * stride, 1)))
    start.op(memref.Store, offset, cursor, [])
    here = Builder.before(op)
    op.replace_with(here(mem.View, ring, here(memref.Load, cursor, []), shape=type.shape, dtype=type.element))
