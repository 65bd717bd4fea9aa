"""Calls, returns, loops and conditionals."""

from __future__ import annotations

from collections.abc import Sequence

from ir.analysis.aliases import Aliases, Facts
from ir.codegen.llvm.addresses import InnerLoop
from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.core.facts import Trait
from ir.core.operation import Block, Value
from ir.dialects import arith, func, memref, scf, ub

EMITTERS = Emitters()

_C_PROMOTIONS = {"i1": " zeroext", "i8": " signext", "i16": " signext"}


@EMITTERS.add(func.Call)
def _call(e: Emitter, op: func.Call) -> str | None:
    callee = op.function
    promotions = _C_PROMOTIONS if callee.is_declaration else {}
    type_of = e.module.parameter_type if callee.is_declaration else e.type
    typed = [(type_of(operand.type), e.values[operand]) for operand in op.operands]
    arguments = ", ".join(f"{type}{promotions.get(type, '')} {operand}" for type, operand in typed)
    result = e.module.result_type([value.type for value in op.results])
    call = f"call {result} {e.module.function(callee)}({arguments})"
    if not op.results:
        e.emit(call)
        return None
    returned = e.compute(call)
    if len(op.results) == 1:
        return returned
    for value in op.results:
        e.values[value] = e.compute(f"extractvalue {result} {returned}, {value.index}")
    return None


@EMITTERS.add(func.Return)
def _return(e: Emitter, op: func.Return) -> None:
    if len(op.operands) < 2:
        e.emit(f"ret {e.typed(op.operands[0]) if op.operands else 'void'}")
        return
    type, returned = e.module.result_type([value.type for value in op.operands]), "poison"
    for position, value in enumerate(op.operands):
        returned = e.compute(f"insertvalue {type} {returned}, {e.typed(value)}, {position}")
    e.emit(f"ret {type} {returned}")


@EMITTERS.add(ub.Poison)
def _poison(e: Emitter, op: ub.Poison) -> str:
    return e.compute(f"freeze {e.type(op.output.type)} poison")


def _phis(e: Emitter, names: Sequence[str], like: Sequence[Value], *edges: tuple[Sequence[str], str]) -> str:
    """A phi for each name, where each edge is the incoming operands and the block that they come from."""
    return "\n".join(
        f"{name} = phi {e.type(value.type)} " + ", ".join([f"[{given[at]}, %{block}]" for given, block in edges])
        for at, (name, value) in enumerate(zip(names, like, strict=True))
    )


def _merge(e: Emitter, results: Sequence[Value], *edges: tuple[Sequence[str], str]) -> None:
    if results:
        names = [e.name() for _ in results]
        e.emit(_phis(e, names, results, *edges))
        e.values.update(zip(results, names, strict=True))


def _iteration(e: Emitter, body: Block, arguments: Sequence[str]) -> list[str]:
    """Emit a loop's body, which gives back the stack that it takes, unless it hands some to the next round."""
    outer, e.has_dynamic_alloca = e.has_dynamic_alloca, False
    save = e.reserve()
    yielded = e.emit_block(body, arguments)
    keeps_stack = e.has_dynamic_alloca and _yields_own_stack(body)
    if e.has_dynamic_alloca and not keeps_stack:
        stack = e.name()
        e.lines[save] = f"{stack} = call ptr {e.module.declare('llvm.stacksave.p0', 'ptr', '')}()"
        e.call("llvm.stackrestore.p0", "void", ("ptr", stack))
    e.has_dynamic_alloca = outer or keeps_stack
    return yielded


def _yields_own_stack(body: Block) -> bool:
    assert body.parent_op is not None
    aliases = Aliases(body.parent_op, Facts())
    own = {op.output for op in aliases.ops if isinstance(op, memref.Alloca) and op.sizes}
    return any(own.intersection(aliases.roots(value)) for value in body.terminator.operands)


def _is_innermost(loop: scf.For) -> bool:
    return not any(Trait.REPEATS in inner.traits for op in loop.block if op.regions for inner in op.walk())


@EMITTERS.add(scf.For)
def _for(e: Emitter, op: scf.For) -> None:
    """With the test at the bottom, since no LLVM pass will move it there."""
    lower, upper, step, *initial = (e.values[operand] for operand in op.operands)
    first, end, stride = map(arith.known_integer, op.operands[:3])
    unsigned, counter_type = op.unsigned, op.operands[0].type
    if stride == 0 or (stride is not None and stride < 0 and not unsigned):
        raise op.error(f"needs a positive step, but got {stride}")
    type, below = e.type(counter_type), "ult" if unsigned else "slt"
    before, body, done = e.block, e.label("loop"), e.label("done")
    always_runs = first is not None and end is not None and 0 <= first < end
    preheader = e.reserve()
    if always_runs:
        e.jump(body)
    else:
        e.branch(e.compute(f"icmp {below} {type} {lower}, {upper}"), body, done)
    e.start(body)
    phis = e.reserve()
    counter, *carried = (e.name() for _ in op.block.arguments)
    now = f"{counter}.now" if e.addresses else counter
    loop = InnerLoop(counter, lower, stride) if type == "i64" and stride and _is_innermost(op) else None
    if e.addresses:
        e.addresses.loop = loop
        e.emit(f"{counter} = freeze {type} {now}")
    yielded = _iteration(e, op.block, [counter, *carried])
    if e.addresses:
        e.addresses.loop = None
    e.lines += loop.steps() if loop else []
    if type == e.index and not unsigned and (end is None or stride is None or end + stride < 2**31):
        following = e.compute(f"add nsw {type} {counter}, {step}")
        goes_on = e.compute(f"icmp slt {type} {following}, {upper}")
    else:
        # The counter may wrap on its way past the bound, so look at the distance that is left.
        following = e.compute(f"add {type} {counter}, {step}")
        goes_on = e.compute(f"icmp ugt {type} {e.compute(f'sub {type} {upper}, {counter}')}, {step}")
    latch = e.block
    e.branch(goes_on, body, done)
    edges = ([lower, *initial], before), ([following, *yielded], latch)
    e.lines[phis] = _phis(e, [now, *carried], op.block.arguments, *edges)
    if loop:
        e.lines[preheader] = "\n".join(loop.before)
        e.lines[phis] = "\n".join([e.lines[phis], *loop.heads(before, latch)])
    e.start(done)
    if always_runs:
        e.values.update(zip(op.results, yielded, strict=True))
    else:
        _merge(e, op.results, (initial, before), (yielded, latch))


@EMITTERS.add(scf.If)
def _if(e: Emitter, op: scf.If) -> None:
    done = e.label("merge")
    labels = [e.label("branch") if region.blocks else done for region in op.regions]
    e.branch(e.values[op.operands[0]], *labels)
    edges = []
    for label, region in zip(labels, op.regions, strict=True):
        if region.blocks:
            e.start(label)
            edges.append((e.emit_block(region.block), e.block))
            e.jump(done)
    e.start(done)
    _merge(e, op.results, *edges)


@EMITTERS.add(scf.While)
def _while(e: Emitter, op: scf.While) -> None:
    before, head, body, done = e.block, e.label("while"), e.label("do"), e.label("done")
    e.jump(head)
    e.start(head)
    phis = e.reserve()
    names = [e.name() for _ in op.operands]
    goes_on, *forwarded = e.emit_block(op.before.block, names)
    e.branch(goes_on, body, done)
    e.start(body)
    yielded = _iteration(e, op.after.block, forwarded)
    initial = [e.values[operand] for operand in op.operands]
    e.lines[phis] = _phis(e, names, op.operands, (initial, before), (yielded, e.block))
    e.jump(head)
    e.start(done)
    # LLVM takes exponential time on a row of loops if it can see that each counts on from the last.
    for result, operand in zip(op.results, forwarded, strict=True):
        e.values[result] = e.compute(f"freeze {e.type(result.type)} {operand}")
