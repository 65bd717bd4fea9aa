"""Turns outputs that the caller would feed back as inputs into values that the model carries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.sizes import Dimension, Size, equal, named, names_in, possibly
from ir.core.sizing import dimensions_of, names_used_by, record_dimensions, substitute_names
from ir.core.symbols import SymbolTable
from ir.core.types import TensorType
from ir.dialects import carry, func, nn, size
from ir.rewrite.rules import erase_dead
from ir.support.diagnostics import remark
from ir.support.errors import CarryMismatch, Error
from ir.support.interface import FULL
from ir.support.lazy import Array
from ir.support.location import NameLocation


@dataclass
class _Pair:
    input: str
    output: str
    argument: Value
    result: Value

    @property
    def aliases(self) -> list[Value]:
        """The argument, and then the same tensor with the sizes that the graph ties its names to."""
        found = [self.argument]
        while found[-1].has_one_use and isinstance(user := next(iter(found[-1].users)), nn.EnsureShape):
            found.append(user.result)
        return found

    def changing_axes(self) -> list[int]:
        views = [alias.shape for alias in self.aliases]
        return [axis for axis, after in enumerate(self.result.shape) if all(view[axis] != after for view in views)]

    def mismatch(self, advice: str = "") -> Error:
        return CarryMismatch(
            f"cannot carry output '{self.output}', a {self.result.type}, "
            f"into input '{self.input}', a {self.argument.type}{advice}"
        )


def carry_values(
    module: ModuleOp, inputs_by_output: Mapping[str, str], initial: Mapping[str, Array] = {}, entry: str | None = None
) -> None:
    """Take the pairs of ports off the entry. `initial` is by input; a value without one starts as zeros, or empty."""
    signature = metadata.signature_of(module, entry)
    function, dimensions = func.callee_of(module, signature.function), dimensions_of(module, signature)
    end = function.block.terminator
    arguments = {port.name: value for port, value in zip(signature.inputs, function.block.arguments, strict=True)}
    results = {port.name: value for port, value in zip(signature.outputs, end.operands, strict=True)}
    pairs = [_Pair(input, output, arguments[input], results[output]) for output, input in inputs_by_output.items()]
    for pair in pairs:
        _check_types(pair)
    inputs = tuple(port for port in signature.inputs if port.name not in inputs_by_output.values())
    given = names_in(*(each for port in inputs for each in port.type.shape))
    by_name = {each.name: each for each in dimensions}
    _merge_names(function, pairs, given, by_name)
    lengths = _declare_lengths(module, function, pairs, given, by_name)

    symbols, outputs = SymbolTable(module), [port for port in signature.outputs if port.name not in inputs_by_output]
    end.set_operands(results[port.name] for port in outputs)
    writes = []
    for pair in pairs:
        declaration = _declaration(pair, lengths, initial.get(pair.input))
        symbols.add(declaration, "carried", function)
        writes.append(Builder(function.block, end, NameLocation(pair.output)).op(carry.Write, pair.result, symbol=""))
        writes[-1].symbol = declaration.sym_name
    for pair, write in zip(pairs, writes, strict=True):
        _read(pair, write, function)
    carried = {pair.argument for pair in pairs}
    function.block.set_arguments([value for value in function.block.arguments if value not in carried])
    erase_dead(list(function.block))
    function.infer_type()
    function.arg_attrs = function.res_attrs = None
    typed = (replace(port, type=port.type.with_shape(results[port.name].shape)) for port in outputs)
    metadata.Signature(signature.function, inputs, tuple(typed)).record(module)
    record_dimensions(module, list(by_name.values()))


def _check_types(pair: _Pair) -> None:
    before, after = pair.argument.type, pair.result.type
    if not (isinstance(before, TensorType) and isinstance(after, TensorType) and before.is_sized and after.is_sized):
        raise pair.mismatch("; both must be tensors whose sizes are numbers or names")
    if (before.element, before.rank) != (after.element, after.rank):
        raise pair.mismatch()


def _name_of(extent: int) -> str | None:
    return extent.name if isinstance(extent, Size) else None


def _merge_names(function: func.Func, pairs: list[_Pair], given: frozenset[str], by_name: dict[str, Dimension]) -> None:
    """Leave the state as few names of its own as will do, so that the layers of a model stay alike."""
    by_growth: dict[int, str] = {}
    for pair in pairs:
        for axis in range(pair.argument.shaped.rank):
            name, seen = _name_of(pair.argument.shape[axis]), pair.aliases[-1].shape[axis]
            if name is None:
                continue
            if axis in pair.changing_axes():
                # Lengths that start empty and grow alike are one.
                same = named(by_growth.setdefault(pair.result.shape[axis] - seen, name))
            else:
                same = named(name) if name in names_in(seen) else seen
            if same != named(name) and name not in given:
                substitute_names(function, {name: same})
                dropped = by_name.pop(name)
                if (kept := by_name.get(_name_of(same) or "")) and kept.high is None:
                    by_name[kept.name] = replace(kept, high=dropped.high)


def _declare_lengths(
    module: ModuleOp, function: func.Func, pairs: list[_Pair], given: frozenset[str], by_name: dict[str, Dimension]
) -> dict[str, carry.Length]:
    """A name is a length if a run changes it, or if no other input has it."""
    afters: dict[str, int] = {}
    start = Builder(function.block, function.block.first, function.location)
    for pair in pairs:
        changing = pair.changing_axes()
        for axis, (before, after) in enumerate(zip(pair.argument.shape, pair.result.shape, strict=True)):
            name = _name_of(before)
            if name and (axis in changing or name not in given):
                wanted = afters.setdefault(name, after if axis in changing else before)
            else:
                wanted = before
            if axis in changing and wanted != after:
                if not possibly(equal(wanted, after)):
                    raise pair.mismatch(f"; axis {axis} can change only if the input leaves it open")
                build = Builder(function.block, function.block.terminator, NameLocation(pair.output))
                shape = [wanted if at == axis else each for at, each in enumerate(pair.result.shape)]
                pair.result = build(nn.EnsureShape, pair.result, shape=shape)
    for pair in pairs:
        for name in sorted(names_in(*pair.argument.shape) - given - afters.keys()):
            raise pair.mismatch(f"; nothing gives '{name}' a value")
    lengths = {}
    for name, after in afters.items():
        capacity = f"{name}_capacity"
        while capacity in by_name:
            capacity += "_"
        by_name[capacity] = Dimension(capacity, typical=4 * by_name[name].likely)
        build = Builder(module.block, function, function.location)
        lengths[name] = build.op(carry.Length, dimension=name, after=after, capacity=named(capacity))
        size.require(start, named(name) <= named(capacity), FULL)
        size.require(
            start if names_in(after) <= by_name.keys() else _before_end(function), after <= named(capacity), FULL
        )
    for check in function.find_all(size.Require):
        # Compiling again for a call's shapes would leave the state as it is.
        check.assumed = check.assumed and names_used_by(check).isdisjoint(lengths)
    return lengths


def _before_end(function: func.Func) -> Builder:
    return Builder(function.block, function.block.terminator, function.location)


def _without_checks(value: Value) -> Value:
    while isinstance(value.producer, nn.EnsureShape):
        value = value.producer.x
    return value


def _appending(pair: _Pair) -> nn.Concat | nn.Append | None:
    """The op that makes the output by adding to the end of the input."""
    op = _without_checks(pair.result).producer
    if (
        isinstance(op, nn.Concat | nn.Append)
        and len(op.operands) > 1
        and _without_checks(op.operands[0]) is pair.argument
    ):
        return op if pair.changing_axes() == [op.axis] else None
    return None


def _declaration(pair: _Pair, lengths: Mapping[str, carry.Length], initial: Array | None) -> carry.Declaration:
    concat = _appending(pair)
    axis = concat.axis if concat and _name_of(pair.argument.shape[concat.axis]) in lengths else None
    declaration = carry.Declaration(location=NameLocation(pair.input))
    declaration.input, declaration.type, declaration.axis = pair.input, pair.argument.type, axis
    declaration.initial = elements(initial) if initial is not None and initial.tobytes().strip(b"\0") else None
    return declaration


def _read(pair: _Pair, write: carry.Write, function: func.Func) -> None:
    """Give the users of the argument the carried value instead."""
    declaration, concat, aliases = write.declaration, _appending(pair), pair.aliases
    checks = list(takewhile(lambda op: isinstance(op, size.Require | carry.Read), function.block))
    start = Builder(function.block, checks[-1].next if checks else function.block.first, NameLocation(pair.input))
    if concat is None or declaration.axis is None:
        if any(isinstance(op, nn.Concat) for op in _makers(pair.result)) and pair.changing_axes():
            remark(f"'{pair.output}' does more than append to '{pair.input}', so each run stores all of it")
        write.in_place = _overwrites_part(pair)
        pair.argument.replace_with(start(carry.Read, symbol=write.symbol, result_types=[pair.argument.type]))
        return
    room = start(carry.Read, symbol=write.symbol, result_types=[declaration.room])
    before = _start_of(start, room, pair.argument.shape)
    build, (past, *parts) = Builder.before(concat), concat.operands
    starts = [past.shape[axis] if axis == concat.axis else 0 for axis in range(len(past.shape))]
    if isinstance(concat, nn.Append):
        updated = build(nn.Update, room, concat.part, concat.lengths, starts=starts, axis=concat.axis)
    else:
        added = parts[0] if len(parts) == 1 else build(nn.Concat, parts, axis=concat.axis)
        updated = build(nn.Update, room, added, starts=starts)
    write.set_operands([updated])
    write.in_place = True
    present = _start_of(build, updated, concat.y.shape)
    concat.replace_with(present)
    # Whatever reads the past later reads it from the updated room, since nothing may read the old one by then.
    later = set(_ops_after(present))
    for alias in aliases:
        for user in [user for user in alias.users if user in later]:
            user.replace_operand(alias, _start_of(Builder.before(user), updated, alias.shape))
    pair.argument.replace_with(before)


def _start_of(build: Builder, room: Value, shape: tuple[int, ...]) -> Value:
    return build(nn.Slice, room, starts=[0] * len(shape), sizes=shape, steps=[1] * len(shape))


def _ops_after(value: Value) -> list[Op]:
    ops, op = list[Op](), value.producer
    while op := op and op.next:
        ops += op.walk()
    return ops


def _makers(value: Value) -> list[Op]:
    op = _without_checks(value).producer
    return [op, *(each.producer for each in op.operands if each.producer)] if op else []


def _overwrites_part(pair: _Pair) -> bool:
    """Whether the output is the input with some elements replaced. A repeated run may safely do that twice."""

    def unshaped(value: Value) -> Value:
        while isinstance(value.producer, nn.Reshape | nn.EnsureShape):
            value = value.producer.x
        return value

    op = unshaped(pair.result).producer
    return isinstance(op, nn.Scatter) and op.kind == "replace" and unshaped(op.x) is pair.argument
