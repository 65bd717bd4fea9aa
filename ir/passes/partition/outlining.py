"""Moves the ops of each candidate into a region function, and declares the devices."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.core.attributes import StringAttr
from ir.core.builder import Builder
from ir.core.elements import DenseAttr, elements
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import named
from ir.core.sizing import names_used_in
from ir.core.types import HOST
from ir.dialects import dev, func, nn
from ir.passes.partition.graph import boundary
from ir.passes.partition.offering import Candidate
from ir.rewrite.rules import erase_dead
from ir.support.errors import Error
from ir.support.location import fuse_locations
from ir.target.artifacts import NativeArtifact, PythonFunction, to_record, with_neighbours
from ir.target.blame import blaming
from ir.target.compiled import BACKEND
from ir.target.contract import check_hooks
from ir.target.device import HOOKS, Device
from ir.target.instances import Engine


def outline(candidate: Candidate, name: str, before: Op) -> tuple[func.Func, dev.Call]:
    """The detached function that holds the candidate's ops, and the call that stands for them."""
    ops = candidate.ops
    inputs, outputs = boundary(ops)
    location = fuse_locations(op.location for op in ops)
    taken, given = ([value.shaped.on(HOST) for value in values] for values in (inputs, outputs))
    function = func.Func.create(name, taken, given, private=True, location=location)
    function.attributes[BACKEND] = StringAttr(candidate.engine.entry.kind)
    assert before.parent is not None
    call = Builder(before.parent, before, location).op(
        dev.Call, inputs, callee=name, device=candidate.engine.instance, result_types=[value.type for value in outputs]
    )
    inside: dict[Value, Value] = dict(zip(inputs, function.block.arguments, strict=True))
    constants = []
    for op in ops:
        for value in op.operands:
            if value not in inside and is_constant(value):
                assert value.producer is not None
                constants.append(value.producer)
                copy = function.block.append(value.producer.clone(inside))
                if isinstance(copy, nn.Constant) and isinstance(copy.value, DenseAttr):
                    # Named by its content, a large one is stored once however many regions read it.
                    copy.value = elements(copy.value.array)
        function.block.append(op.detach()).set_operands(inside.get(value, value) for value in op.operands)
    for value, result in zip(outputs, call.results, strict=True):
        for user in [user for user in value.users if user.parent is not function.block]:
            user.replace_operand(value, result)
    for value in (value for op in function.block for value in op.results if value.device != HOST):
        value.type = value.shaped.on(HOST)
    Builder(function.block).op(func.Return, outputs)
    erase_dead(constants)
    if names := names_used_in(function):
        call.sizes = tuple(map(named, names))
    return function, call


def declare_devices(module: ModuleOp, engines: Sequence[Engine], wanted: Collection[str]) -> None:
    """Declare those of the `wanted` instances that belong to `engines`, in their order."""
    declared = dev.declared_devices(module)
    build = Builder(module.block, next((op for op in module.block if not isinstance(op, dev.Device)), None))
    for engine in engines:
        if engine.device and engine.instance in wanted and engine.instance not in declared:
            with blaming(engine.entry.kind, "describing its device"):
                declared[engine.instance] = _declare(build, engine.device)
            for other in declared.values():
                if other.prefix == engine.device.prefix and other.instance.split(":")[0] != engine.device.name:
                    raise Error(f"devices {other.instance} and {engine.instance} both use the prefix '{other.prefix}'")


def _declare(build: Builder, device: Device) -> dev.Device:
    driver = device.driver()
    if driver is not None and not isinstance(driver, NativeArtifact):
        raise Error(f"the driver of device {device} must be a CSource, an LLVMSource or a Binary")
    check_hooks(device, has_driver=driver is not None)
    return build.op(
        dev.Device,
        instance=str(device),
        prefix=device.prefix,
        hooks=[hook for hook in HOOKS if hook in device.hooks],
        own_memory=device.own_memory,
        alignment=device.alignment,
        pointer_arithmetic=device.pointer_arithmetic,
        allocation_limit=device.allocation_limit,
        dlpack_type=device.dlpack_type,
        artifact=to_record(with_neighbours(driver, device) if driver else PythonFunction(None)),
        statuses={str(status): meaning for status, meaning in device.statuses.items()} or None,
    )
