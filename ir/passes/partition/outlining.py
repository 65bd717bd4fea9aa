"""Moves the ops of each candidate into a region function, and declares the devices."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.core.attributes import StringAttr
from ir.core.builder import Builder
from ir.core.elements import DenseAttr, elements
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import named
from ir.core.sizing import names_used_in
from ir.core.symbols import SymbolTable
from ir.core.types import HOST
from ir.dialects import dev, func, mem, nn
from ir.passes.partition.graph import boundary, is_view
from ir.passes.partition.offering import Candidate
from ir.rewrite.rules import erase_dead
from ir.support.errors import Error
from ir.support.location import fuse_locations
from ir.target.artifacts import NativeArtifact, PythonFunction, to_record, with_neighbours
from ir.target.blame import blaming
from ir.target.compiled import BACKEND, backend_of
from ir.target.contract import check_hooks
from ir.target.device import HOOKS, Device
from ir.target.instances import Engine


def outline(candidate: Candidate, name: str, before: Op) -> tuple[func.Func, dev.Call]:
    """The detached function that holds the candidate's ops, and the call that stands for them."""
    outlined = outline_ops(candidate.ops, candidate.engine.entry.kind, candidate.engine.instance, name, before)
    for reshape in candidate.reshapes:
        reshape.replace_with(
            Builder.before(reshape)(mem.View, *reshape.operands, shape=reshape.result.shape, whole=True)
        )
    return outlined


def outline_ops(ops: Sequence[Op], kind: str, instance: str, name: str, before: Op) -> tuple[func.Func, dev.Call]:
    inputs, outputs = boundary(ops)
    location = fuse_locations(op.location for op in ops)
    taken, given = ([value.shaped.on(HOST) for value in values] for values in (inputs, outputs))
    function = func.Func.create(name, taken, given, private=True, location=location)
    function.attributes[BACKEND] = StringAttr(kind)
    assert before.parent is not None
    call = Builder(before.parent, before, location).op(
        dev.Call, inputs, callee=name, device=instance, result_types=[value.type for value in outputs]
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


def cut_at_views(call: dev.Call, symbols: SymbolTable) -> list[func.Func]:
    """Replace `call` with one for each run of ops between its region's views, and give their detached functions.

    A back end that isn't `stepwise` may keep a value in an order of its own, or outside the value's buffer. It must
    see a reshape's operand as an output, and its result as an input.
    """
    region, build = call.region, Builder.before(call)
    copies = dict(zip(region.block.arguments, call.operands, strict=True))
    runs: list[list[Op]] = [[]]
    for op in list(region.block)[:-1]:
        copy = build.insert(op.clone(copies))
        if Trait.CONSTANT not in copy.traits:
            for value in copy.results:
                value.type = value.shaped.on(call.results[0].device)
            if is_view(copy):
                runs.append([])
            else:
                runs[-1].append(copy)
    for result, value in zip(call.results, region.block.terminator.operands, strict=True):
        result.replace_with(copies[value])
    functions = []
    for number, ops in enumerate(filter(None, runs)):
        assert ops[-1].next is not None
        name = symbols.fresh_name(f"{region.sym_name}_{number}")
        functions.append(outline_ops(ops, backend_of(region) or "", call.device, name, ops[-1].next)[0])
    call.erase()
    return functions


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
