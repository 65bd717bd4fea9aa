"""Gives functions memrefs for their tensors, and destinations for their results."""

from __future__ import annotations

from ir.analysis.aliases import Aliases, Facts, graph_functions
from ir.analysis.externs import declared_summary
from ir.core import metadata
from ir.core.attributes import DictAttr, IntegerAttr
from ir.core.builder import Builder
from ir.core.constraints import SCALAR
from ir.core.facts import Access
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.symbols import SymbolTable, symbols_of
from ir.core.types import INDEX, FunctionType, MemRefType, TensorType, Type, VectorType, buffer_type
from ir.dialects import func, mem, memref, vector
from ir.dialects.mem.base import ARGUMENT_ALIGNMENT
from ir.passes.bufferize.blocks import BlockRewriter, ModuleState, zeros
from ir.passes.bufferize.destinations import Slot, handed_type
from ir.support.errors import Error


def bufferize(module: ModuleOp) -> None:
    entry = _entry(module)
    functions = graph_functions(module)
    externs = [op for op in module.block if isinstance(op, func.Func) and op.is_declaration]
    for extern in externs:
        declared_summary(extern)
    if entry is not None:
        functions += _spare_callers_of(entry, module, functions)
    shared = ModuleState(module, functions)
    for function in functions:
        _rewrite(function, shared, function is entry)
    for extern in externs:
        type = extern.function_type
        extern.function_type = FunctionType(tuple(map(_stored, type.inputs)), tuple(map(_stored, type.results)))
    facts = Facts()
    for function in functions:
        _record_alignments(function, module, facts, function is entry)


def settle_entry(module: ModuleOp) -> None:
    """Give the entry its destinations, in a program of memrefs that had no need of the rest of the pass."""
    entry = _entry(module)
    if entry is not None:
        type = entry.function_type
        takes_buffers = all(isinstance(port, MemRefType) for port in type.inputs)
        if not takes_buffers or not all(isinstance(port, MemRefType) and not port.is_sized for port in type.results):
            bufferize(module)


def _entry(module: ModuleOp) -> func.Func | None:
    """Records the signature. A library of functions, with no way to tell which is the model, has none."""
    try:
        signature = metadata.signature_of(module)
    except Error:
        if metadata.ENTRY in module.attributes:
            raise
        return None
    entry = symbols_of(module).get(signature.function)
    if not isinstance(entry, func.Func) or entry.is_declaration:
        raise Error(f"the module's entry, @{signature.function}, is not a function with a body")
    signature.check(entry, entry.function_type)
    signature.record(module)
    return entry


def _spare_callers_of(entry: func.Func, module: ModuleOp, functions: list[func.Func]) -> list[func.Func]:
    """The entry gets a signature of its own kind, so calls to it go to a copy."""
    calls = [call for function in functions for call in function.find_all(func.Call) if call.callee == entry.sym_name]
    if not calls:
        return []
    name = SymbolTable(module).fresh_name(f"{entry.sym_name}_called")
    for call in calls:
        call.callee = name
    copy = module.block.append(entry.clone())
    copy.sym_name, copy.sym_visibility = name, "private"
    return [copy]


def _stored(type: Type) -> Type:
    return buffer_type(type) if isinstance(type, TensorType) else type


def _rewrite(function: func.Func, shared: ModuleState, is_entry: bool) -> None:
    block, type = function.block, function.function_type
    tensors = [port for port in (*type.inputs, *type.results) if isinstance(port, TensorType)]
    for tensor in tensors:
        if not tensor.is_sized:
            raise function.error(
                f"@{function.sym_name} has the type '{tensor}', but memory can be planned only for known shapes"
            )
    if len(function.body.blocks) > 1:
        raise function.error(f"@{function.sym_name} has blocks that neither a 'cf' branch nor a return ends")
    for argument in block.arguments:
        if not is_entry and isinstance(argument.type, TensorType):
            mem.realign(argument, Builder(block, block.first, function.location))
        if is_entry and not isinstance(argument.type, TensorType | MemRefType):
            _pass_in_memory(argument, function)
        argument.type = _stored(argument.type)
    last = block.terminator
    slots: dict[int, Slot] = {}
    others: dict[int, Value] = {}
    for position, value in enumerate(last.operands):
        port = type.results[position]
        if isinstance(port, TensorType):
            slots[position] = Slot.of(block.add_argument(handed_type(port, function, shared.rooms)))
        elif is_entry and not (isinstance(port, MemRefType) and not port.is_sized):
            others[position - len(slots)] = block.add_argument(shared.rooms.buffer_for(_box(value.type, function)))
    rewriter = BlockRewriter(block, shared)
    rewriter.run(slots, {})
    for position, output in others.items():
        _return_in_memory(last.operands[position], output, rewriter)
    last.set_operands(value for position, value in enumerate(last.operands) if position not in others)
    function.function_type = FunctionType(
        tuple(argument.type for argument in block.arguments), tuple(value.type for value in last.operands)
    )
    if added := len(block.arguments) - len(type.inputs):
        function.res_attrs = None
        if function.arg_attrs is not None:
            function.arg_attrs = (*function.arg_attrs, *[DictAttr(())] * added)


def _box(type: Type, function: func.Func) -> MemRefType:
    """The buffer in which the entry takes or gives a value of `type`."""
    if isinstance(type, MemRefType | VectorType):
        return buffer_type(type)
    if not SCALAR.accepts(type) and type != INDEX:
        raise function.error(f"@{function.sym_name} is the entry, which cannot take or give '{type}'")
    return MemRefType((), type)


def _pass_in_memory(argument: Value, function: func.Func) -> None:
    type, users = argument.type, list(argument.users)
    argument.type = _box(type, function)
    build = Builder(function.block, function.block.first, function.location)
    loaded = build(
        vector.Load if isinstance(type, VectorType) else memref.Load,
        argument,
        zeros(build, argument),
        result_types=[type],
    )
    for user in users:
        user.replace_operand(argument, loaded)


def _return_in_memory(value: Value, output: Value, rewriter: BlockRewriter) -> None:
    build, source = Builder.before(rewriter.block.terminator), value.producer
    if not isinstance(value.type, MemRefType):
        store = vector.Store if isinstance(value.type, VectorType) else memref.Store
        build.op(store, value, output, zeros(build, output))
    elif (
        isinstance(source, memref.Alloc)
        and value.type == output.type
        and source.alignment is None
        and not any(
            Access.FREE in access or Access.KEEP in access for user in value.users for _, access in user.effects()
        )
    ):
        source.replace_with(output)
    else:
        rewriter.copy(build, value, Slot.of(output).materialize(build, value.shaped))


def _record_alignments(function: func.Func, module: ModuleOp, facts: Facts, is_entry: bool) -> None:
    """Constants and the caller's buffers are not planned, so what they need is written where they are defined."""
    aliases = Aliases(function, facts)
    needs = aliases.needed_alignments()
    usual: dict[str, int] = {}
    for op in aliases.ops:
        if isinstance(op, memref.GetGlobal):
            definition, device = op.definition, op.output.device
            if device not in usual:
                usual[device] = mem.memory_of(module, device).alignment
            definition.alignment = max(definition.alignment or 1, needs.get(op.output, 1), usual[device])
    arguments = function.block.arguments
    strict = {value: needs[value] for value in arguments if is_entry and needs.get(value, 0) > value.element.byte_size}
    if strict:
        function.arg_attrs = tuple(
            DictAttr.of(
                dict(given.entries) | ({ARGUMENT_ALIGNMENT: IntegerAttr(strict[value])} if value in strict else {})
            )
            for value, given in zip(arguments, function.arg_attrs or [DictAttr(())] * len(arguments), strict=True)
        )
