"""The `place-devices` pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from ir.analysis.report import COPIES, node_name, record_devices
from ir.core import metadata
from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import TensorOp
from ir.core.metadata import Port
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.sizes import Dimension, typical_value
from ir.core.sizing import recorded_dimensions
from ir.core.types import HOST, FunctionType, ShapedType, TensorType, Type
from ir.dialects import carry, dev, func, mem, nn
from ir.passes.partition.graph import is_view
from ir.passes.partition.outlining import declare_devices
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import erase_dead
from ir.support.errors import Error, did_you_mean
from ir.support.location import NameLocation
from ir.target.instances import engines_of
from ir.target.target import Target, target_of


@dataclass(frozen=True)
class PlaceDevices(Pass):
    """Put each value's device in its type, and add the copies and waits that this calls for."""

    name = "place-devices"

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        rules = target_of(module).rules
        if rules.inputs or rules.outputs:
            return "its target puts inputs or outputs on a device"
        for function in func.host_functions(module):
            if _uses_devices(function) and not any(isinstance(op, dev.Copy | dev.Wait) for op in function.walk()):
                return f"@{function.sym_name} uses a device, with no copies or waits"
        return None

    def run(self, module: ModuleOp) -> None:
        target = target_of(module)
        written: dict[Value, str] = {}
        if target.rules.inputs or target.rules.outputs:
            _place_ports(module, target, written)
        _keep_where_updated(module)
        copies = []
        view_devices: dict[tuple[str, str], str] = {}
        for function in filter(_uses_devices, func.host_functions(module)):
            results = (result.type for op in function.walk() for result in op.results)
            types = (*function.function_type.inputs, *function.function_type.results, *results)
            if wanted := {_device(type) for type in types} - {HOST, *dev.declared_devices(module)}:
                declare_devices(module, engines_of(target), wanted)
            placer = _Placer(module, function, written)
            placer.place_block(function.block)
            erase_dead([view.producer for view in placer.views if view.producer])
            copies += [_record(copy, recorded_dimensions(module)) for copy in function.find_all(dev.Copy)]
            view_devices |= {node: view.device for node, view in placer.device_views if view.users}
        record_devices(module, view_devices)
        if copies:
            metadata.write(module, COPIES, copies)
        count("copies", len(copies))


def _keep_where_updated(module: ModuleOp) -> None:
    """A region that appends to a carried value does so in place, and the value stays in that device's memory."""
    devices = dev.declared_devices(module)
    for call in module.find_all(dev.Call) if carry.declarations_of(module) else ():
        overwrites = []
        for value in call.region.block.terminator.operands:
            room = value.producer.x if isinstance(value.producer, nn.Update) else None
            is_given = room is not None and room.producer is None and room.has_one_use
            overwrites.append(room.index if room and is_given else -1)
        for position in set(overwrites) - {-1}:
            call.overwrites, call.updates = tuple(overwrites), True
            if isinstance(read := call.inputs[position].producer, carry.Read):
                read.declaration.type = read.declaration.tensor_type.on(dev.memory_name(devices.get(call.device)))


def _device(type: Type) -> str:
    return type.device if isinstance(type, TensorType) else HOST


def _uses_devices(function: func.Func) -> bool:
    type = function.function_type
    return any(_device(each) != HOST for each in (*type.inputs, *type.results)) or any(
        op.results and ((isinstance(op, dev.Call) and op.queue()) or _device(op.results[0].type) != HOST)
        for op in function.walk()
    )


def _record(copy: dev.Copy, dimensions: Sequence[Dimension]) -> dict[str, object]:
    """With named sizes, `bytes` is at typical ones, and `size` is the expression."""
    source, destination = copy.inputs[0].shaped, copy.outputs[0].shaped
    record: dict[str, object] = {"value": node_name(copy), "from": source.device, "to": destination.device}
    record["bytes"] = typical_value(source.byte_size, dimensions)
    return record if source.is_static else record | {"size": str(source.byte_size)}


def _place_ports(module: ModuleOp, target: Target, written: dict[Value, str]) -> None:
    """Put the model's inputs and outputs where the target says that the caller has them."""
    signature = metadata.signature_of(module)
    memories = list(dict.fromkeys([*(engine.memory for engine in engines_of(target)), HOST]))

    def placed(noun: str, ports: Sequence[Port], rules: Mapping[str, str]) -> tuple[Port, ...]:
        names = [port.name for port in ports]
        devices: dict[str, str] = {}
        for selector, device in sorted(rules.items(), key=lambda rule: rule[0] in names):
            chosen = [selector] if selector in names else [name for name in names if fnmatchcase(name, selector)]
            if not chosen:
                raise Error(f"the model has no {noun} '{selector}'{did_you_mean(selector, names)}")
            if device not in memories:
                raise Error(f"cannot put {noun} '{selector}' on '{device}': choose from {', '.join(memories)}")
            devices |= dict.fromkeys(chosen, device)
        return tuple(replace(port, type=port.type.on(devices.get(port.name, port.type.device))) for port in ports)

    inputs = placed("input", signature.inputs, target.rules.inputs)
    outputs = placed("output", signature.outputs, target.rules.outputs)
    entry = next(function for function in func.host_functions(module) if function.sym_name == signature.function)
    old = entry.function_type
    if not all(isinstance(type, TensorType) for type in (*old.inputs, *old.results)):
        raise entry.error("must take and return only tensors, to have them put on a device")
    for argument, port in zip(entry.block.arguments, inputs, strict=True):
        written[argument], argument.type = argument.device, port.type
    entry.function_type = FunctionType(*(tuple(port.type for port in ports) for ports in (inputs, outputs)))
    replace(signature, inputs=inputs, outputs=outputs).record(module)


@dataclass
class _Batch:
    """What has been issued to a device between two waits."""

    device: str
    wait: dev.Wait | None = None


class _Placer:
    def __init__(self, module: ModuleOp, function: func.Func, written: dict[Value, str]) -> None:
        self._module, self._function = module, function
        self._devices = dev.declared_devices(module)
        self._written = written
        """The device that a value had in its type before this pass changed it."""
        self._copies: dict[tuple[Value, str], Value] = {}
        self._open: dict[str, _Batch] = {}
        self._pending: dict[Value, _Batch] = {}
        self._awaited: dict[Value, Value] = {}
        self.views: dict[Value, Value] = {}
        """Values that are all of another's bytes, in order, each with that other."""
        self.device_views: list[tuple[tuple[str, str], Value]] = []
        """The model's reshapes and views that stay on a device, by node and kind of op."""

    def place_block(self, block: Block) -> None:
        for op in list(block):
            if op.regions:
                # Whatever the nested ops need from outside is copied once, and awaited, before any of them runs.
                inside = {*op.walk()} - {op}
                for user in op.walk():
                    for position, value in enumerate(user.operands):
                        if value.block and value.block.parent_op not in inside and value.block.parent_op is not op:
                            self._located(value, self._wanted(user, position), op)
                self._wait_for_all(op)
            self._place(op)
            for region in op.regions if Trait.ISOLATED not in op.traits else ():
                for nested in region.blocks:
                    self.place_block(nested)
        self._wait_for_all(block.terminator)

    def _memory(self, call: dev.Call) -> str:
        if call.device != HOST and call.device not in self._devices:
            raise call.error(f"runs on {call.device}, which no dev.device declares")
        return dev.memory_name(self._devices.get(call.device))

    def _wanted(self, op: Op, position: int) -> str:
        """Where `op` needs one of its operands."""
        value = op.operands[position]
        if isinstance(op, dev.Call):
            return self._memory(op)
        if isinstance(op, carry.Write):
            return op.declaration.tensor_type.device
        if isinstance(op, func.Return):
            return _device(self._function.function_type.results[position])
        if _is_reshape(op) or is_view(op):
            return _device(value.type)
        return HOST if isinstance(op, TensorOp) else self._written.get(value, _device(value.type))

    def _place(self, op: Op) -> None:
        queue = op.queue() if isinstance(op, mem.Producer) else None
        if isinstance(op, carry.Read):
            self._written[op.value] = op.value.device
            op.value.type = op.value.shaped.on(op.declaration.tensor_type.device)
        if isinstance(op, dev.Wait):
            self._open.pop(op.device, _Batch(op.device)).wait = op
            return
        located = [self._located(value, self._wanted(op, at), op) for at, value in enumerate(op.operands)]
        if isinstance(op, func.Return):
            located = self._distinct(located, op)
        if _is_reshape(op) and op.operands[0].device != HOST:
            view = self._view(op.operands[0], op.result.shaped, op)
            self._written[view] = op.result.device
            self.device_views.append(((node_name(op), op.name), view))
            op.replace_with(view)
            return
        if is_view(op) and (source := op.operands[0]).device != HOST:
            self._written[op.result] = op.result.device
            op.result.type = op.result.shaped.on(source.device)
            self.device_views.append(((node_name(op), op.name), op.result))
            if source in self._pending:
                self._pending[op.result] = self._pending[source]
            return
        op.set_operands([self._ready(value, queue, op) for value in located])
        if _is_reshape(op):
            self.views[op.result] = located[0]
        if isinstance(op, dev.Call | TensorOp) and Trait.CONSTANT not in op.traits:
            for result in op.results:
                self._written[result] = result.device
                result.type = result.shaped.on(self._memory(op) if isinstance(op, dev.Call) else HOST)
        if queue and op.results:
            self._pending |= dict.fromkeys(op.results, self._open.setdefault(queue, _Batch(queue)))

    def _distinct(self, results: Sequence[Value], end: Op) -> list[Value]:
        """A result on a device fills a buffer of its own, before the last wait: it is copied unless it is fresh."""
        distinct: set[Value] = set()
        filled = []
        for value in results:
            is_fresh = isinstance(value.producer, dev.Call | dev.Copy | dev.Wait) and value not in distinct
            distinct.add(value)
            if _device(value.type) != HOST and not is_fresh:
                build = Builder(self._function.block, end, NameLocation(self._name(value)))
                value = build(dev.Copy, [value], result_types=[value.type])
                self._pending[value] = self._open.setdefault(value.device, _Batch(value.device))
            filled.append(value)
        return filled

    def _view(self, source: Value, type: ShapedType, before: Op) -> Value:
        build = Builder.before(before)
        if source.device == HOST:
            view = build(nn.Reshape, self._ready(source, None, before), shape=type.shape)
        else:
            view = build(mem.View, source, shape=type.shape)
            if source in self._pending:
                self._pending[view] = self._pending[source]
        self.views[view] = source
        return view

    def _located(self, value: Value, device: str, user: Op) -> Value:
        """`value` in the memory of `device`. It is copied there at most once."""
        if not isinstance(value.type, TensorType) or value.device == device:
            return value
        if (value, device) not in self._copies:
            self._copies[value, device] = self._move(value, device, user)
        return self._copies[value, device]

    def _move(self, value: Value, device: str, user: Op) -> Value:
        producer, type = value.producer, value.shaped.on(device)
        if not type.is_sized:
            raise user.error(f"needs '{value.type}' on {device}, but only tensors of known shape can be copied")
        if producer and is_constant(value):
            stored = Builder.before(user).insert(producer.clone()).result
            stored.type = type
            return stored
        if value in self.views:
            return self._view(self._located(self.views[value], device, user), type, user)
        location = NameLocation(self._name(value))
        if device == HOST and isinstance(producer, dev.Call) and producer.parent is user.parent:
            # Issued with the call, so that one wait covers both.
            build, source, batch = Builder.after(producer), value, self._pending[value]
        else:
            queue = value.device if device == HOST else device
            source = value if device == HOST else self._ready(self._located(value, HOST, user), queue, user)
            build, batch = Builder.before(user), self._open.setdefault(queue, _Batch(queue))
        build.location = location
        copy = build(dev.Copy, [source], result_types=[type])
        self._pending[copy] = batch
        return copy

    def _ready(self, value: Value, queue: str | None, user: Op) -> Value:
        """`value`, through a wait if a device other than `queue` may still be writing it."""
        batch = self._pending.get(value)
        if batch is None or batch.device == queue or (batch.wait and value.device != HOST):
            return value
        if value not in self._awaited:
            self._awaited[value] = (batch.wait or self._wait(batch.device, user)).pass_through(value)
        return self._awaited[value]

    def _wait(self, device: str, before: Op) -> dev.Wait:
        assert before.parent is not None
        wait = self._open.pop(device).wait = Builder(before.parent, before).op(dev.Wait, [], device=device)
        return wait

    def _wait_for_all(self, before: Op) -> None:
        for device in list(self._open):
            self._wait(device, before)

    def _name(self, value: Value) -> str:
        """The node that computes `value`, or the input that it is."""
        producer = value.producer
        if isinstance(producer, dev.Call):
            producer = producer.region.block.terminator.operands[value.index].producer or producer
        if producer is not None:
            return node_name(producer)
        if value.block and (loop := value.block.parent_op) and loop is not self._function:
            return f"argument {value.index} of {node_name(loop)}"
        if metadata.ENTRY in self._module.attributes:
            signature = metadata.signature_of(self._module)
            if signature.function == self._function.sym_name:
                return signature.inputs[value.index].name
        return f"arg{value.index}"


def _is_reshape(op: Op) -> bool:
    if not isinstance(op, TensorOp) or len(op.operands) != 1 or len(op.results) != 1:
        return False
    source, view = op.operands[0].shaped, op.result.shaped
    return source.is_sized and view.is_sized and source.count == view.count and op.view_offset() == 0
