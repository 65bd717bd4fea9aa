"""The `packed-api` pass."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.sizes import Size, parse_size
from ir.core.symbols import SymbolTable
from ir.core.types import DYNAMIC, HOST, I1, I8, I16, I32, I64, INDEX, Type
from ir.dialects import arith, func, rt
from ir.dialects.size import size_operation
from ir.passes.unpacked_api.entries import entry_point
from ir.passes.unpacked_api.places import is_set, load_pointer, stack_bytes, when
from ir.passes.unpacked_api.sites import Sites
from ir.rewrite.passes import Pass
from ir.support.interface import CAPACITY, INPUT, LENGTH, Formula, Interface, Site, Tensor, extent_name, size_offset
from ir.target.host import host_of


@dataclass(frozen=True)
class PackedApi(Pass):
    """Add an entry that checks DLPack tensors and calls `run`.

    In C it is `int32_t packed(DLTensor *const *tensors, int32_t count, const pools *, const devices *)`, where
    `tensors` holds the inputs and then the outputs. The inputs' shapes give named sizes their values.
    """

    name = "packed-api"

    def run(self, module: ModuleOp) -> None:
        interface = rt.interface_of(module)
        function, build = entry_point("graft_packed", [rt.POINTER, I32, rt.POINTER, rt.POINTER])
        symbols = SymbolTable(module)
        symbols.add(function, "graft_packed")
        tensors, count, pools, devices = function.block.arguments
        checks = _Checks(interface, host_of(module).machine.pointer_bytes, symbols)
        total = len(interface.inputs) + len(interface.outputs)
        message = f"expected {total} tensors: the inputs, and then the outputs"
        checks.require(build, _compare(build, count, "eq", total), message)
        if total:
            checks.require(build, is_set(build, tensors), "expected tensors, but got a null pointer")
        inputs = checks.unpack(build, tensors, 0, "input", interface.inputs)
        dims = [checks.solve(build)] if interface.dims else []
        outputs = checks.unpack(build, tensors, len(interface.inputs), "output", interface.outputs)
        checks.compare_named_sizes(build)
        build.op(rt.Call, [*dims, inputs, outputs, pools, devices], result_types=(), callee=interface.run)
        rt.record_interface(module, replace(interface, sites=tuple(checks.table), packed=function.sym_name))


class _Layout(NamedTuple):
    """Offsets in a `DLTensor`, which starts with its data pointer."""

    device_type: int
    device_index: int
    rank: int
    code: int
    bits: int
    lanes: int
    shape: int
    strides: int
    byte_offset: int


_LAYOUTS = {8: _Layout(8, 12, 16, 20, 21, 22, 24, 32, 40), 4: _Layout(4, 8, 12, 16, 17, 18, 20, 24, 32)}


def _load(build: Builder, record: Value, offset: int, type: Type) -> Value:
    return build(rt.Load, record, byte_offset=offset, result_types=[type])


def _compare(build: Builder, value: Value, predicate: str, other: Value | int) -> Value:
    known = arith.constant(build, other, value.type) if isinstance(other, int) else other
    return build(arith.CmpI, value, known, predicate=predicate)


def _extents(build: Builder, shape: Value, port: Tensor) -> list[Value]:
    return [_load(build, shape, 8 * axis, I64) for axis in range(len(port.shape))]


class _Checks(Sites):
    def __init__(self, interface: Interface, pointer_bytes: int, symbols: SymbolTable) -> None:
        super().__init__(interface.sites)
        self.interface = interface
        self.pointer_bytes = pointer_bytes
        self.at = _LAYOUTS[pointer_bytes]
        self._symbols, self._checkers = symbols, dict[Tensor, _Checker]()
        self._status_of_fault = symbols.add(_status_of_fault(), "graft_status_of_fault").sym_name
        self._values: dict[str, Value] = {}
        """Of the extents of the tensors so far, and then of the dims too."""
        self._named_axes: list[tuple[Value, str, str]] = []
        """The extent, the formula that it must equal, and the message."""

    def _evaluate(self, build: Builder, formula: Formula) -> Value:
        parsed = parse_size(str(formula))
        if not isinstance(parsed, Size):
            return arith.index(build, parsed or 0)
        value: Value = parsed.fold(
            partial(arith.index, build), self._values.__getitem__, partial(size_operation, build)
        )
        return value

    def solve(self, build: Builder) -> Value:
        """The struct of dims, from the inputs' extents."""
        struct = stack_bytes(build, 8 * len(self.interface.dims))
        for position, each in enumerate(self.interface.dims):
            value = self._values[each.name] = self._evaluate(
                build, each.formula if each.role in (INPUT, CAPACITY) else 0
            )
            build.op(rt.Store, build(arith.IndexCast, value, result_types=[I64]), struct, byte_offset=8 * position)
        return struct

    def compare_named_sizes(self, build: Builder) -> None:
        for extent, formula, message in self._named_axes:
            wanted = build(arith.IndexCast, self._evaluate(build, formula), result_types=[I64])
            self.require(build, _compare(build, extent, "eq", wanted), message)

    def unpack(self, build: Builder, tensors: Value, first: int, role: str, ports: tuple[Tensor, ...]) -> Value:
        """Check the tensors from `first` on, and give the struct of their addresses."""
        struct = stack_bytes(build, max(len(ports), 1) * self.pointer_bytes)
        for position, port in enumerate(ports):
            subject = f"{role} '{port.name}'"
            tensor = load_pointer(build, tensors, (first + position) * self.pointer_bytes)
            shows_length = any(each.role == LENGTH and each.name in str(port.shape) for each in self.interface.dims)
            if role == "output" and (port.has_descriptor or port.room is not None or shows_length):
                message = f"{subject} has a size that only the run knows, so it needs the unpacked entry"
                self.require(build, arith.constant(build, False, I1), message)
            field = self._checked_address(build, tensor, port, subject)
            sizes = [] if port.is_static else _extents(build, load_pointer(build, tensor, self.at.shape), port)
            for axis, (size, wanted) in enumerate(zip(sizes, port.shape, strict=False)):
                if isinstance(wanted, str):
                    extent = extent_name(first + position, axis)
                    self._values[extent] = build(arith.IndexCast, size, result_types=[INDEX])
                    self._named_axes.append((size, wanted, f"axis {axis} of {subject} must be {wanted}"))
            if port.has_descriptor:
                descriptor = stack_bytes(build, size_offset(len(sizes)))
                for offset, value in ((0, field), *((size_offset(axis), size) for axis, size in enumerate(sizes))):
                    build.op(rt.Store, value, descriptor, byte_offset=offset)
                field = descriptor
            build.op(rt.Store, field, struct, byte_offset=position * self.pointer_bytes)
        return struct

    def _checked_address(self, build: Builder, tensor: Value, port: Tensor, subject: str) -> Value:
        """Ports that are alike share their code, and each has its own run of statuses."""
        kind = replace(port, name="")
        if kind not in self._checkers:
            self._checkers[kind] = _Checker(self.interface, self.at, kind)
            self._symbols.add(self._checkers[kind].function, "graft_check_tensor")
        checker = self._checkers[kind]
        first, *_ = (self.add(Site(0, "", f"{subject} {fault}")) for fault in checker.faults)
        call = build.op(func.Call, [tensor], result_types=[I32, rt.POINTER], callee=checker.function.sym_name)
        operands = [call.results[0], arith.constant(build, first, I32)]
        build.op(rt.Call, operands, result_types=(), callee=self._status_of_fault)
        return call.results[1]


def _status_of_fault() -> func.Func:
    """Takes the number of a fault or 0, and the status of the first fault. Statuses count down."""
    function = func.Func.create("", [I32, I32], [I32], private=True)
    build, (fault, first) = Builder(function.block), function.block.arguments
    status = build(arith.SubI, build(arith.AddI, first, arith.constant(build, 1, I32)), fault)
    build.op(func.Return, [build(arith.Select, _compare(build, fault, "eq", 0), fault, status)])
    return function


class _Checker:
    """A function from a `DLTensor` to the number of its fault, counted from 1, or else to 0 and its address."""

    def __init__(self, interface: Interface, at: _Layout, port: Tensor) -> None:
        self.interface, self.at, self.faults = interface, at, list[str]()
        self.function = func.Func.create("", [rt.POINTER], [I32, rt.POINTER], private=True)
        build, (tensor,) = Builder(self.function.block), self.function.block.arguments
        self.require(build, is_set(build, tensor), "is a null pointer")
        self._check_kind(build, tensor, port)
        self._check_layout(build, tensor, port)
        build.op(func.Return, [arith.constant(build, 0, I32), self._address(build, tensor, port)])

    def require(self, build: Builder, condition: Value, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)
        build.op(rt.Check, condition, message=f"a tensor {fault}", status=self.faults.index(fault) + 1)

    def equal(self, build: Builder, value: Value, wanted: int, fault: str) -> None:
        self.require(build, _compare(build, value, "eq", wanted), fault)

    def _check_kind(self, build: Builder, tensor: Value, port: Tensor) -> None:
        at, (code, bits) = self.at, port.dlpack_dtype
        for offset, type, wanted in ((at.code, I8, code), (at.bits, I8, bits), (at.lanes, I16, 1)):
            self.equal(build, _load(build, tensor, offset, type), wanted, f"must have dtype {port.dtype}")
        for offset, wanted in zip((at.device_type, at.device_index), self.interface.dlpack_device(port), strict=True):
            self.equal(build, _load(build, tensor, offset, I32), wanted, f"must be on {port.device}")

    def _check_layout(self, build: Builder, tensor: Value, port: Tensor) -> None:
        wrong_shape = f"must have shape {port.shape_text}"
        self.equal(build, _load(build, tensor, self.at.rank, I32), len(port.shape), wrong_shape)
        if not port.shape:
            return
        shape = load_pointer(build, tensor, self.at.shape)
        self.require(build, is_set(build, shape), wrong_shape)
        sizes = _extents(build, shape, port)
        for size, wanted in zip(sizes, port.shape, strict=True):
            is_open = wanted == DYNAMIC or isinstance(wanted, str)
            fits = _compare(build, size, "sge", 0) if is_open else _compare(build, size, "eq", wanted)
            self.require(build, fits, wrong_shape)
        if 0 not in port.shape:
            # An empty tensor's strides may be anything.
            for size in (size for size, wanted in zip(sizes, port.shape, strict=True) if isinstance(wanted, str)):
                build = when(build, _compare(build, size, "sgt", 0))
            strides = load_pointer(build, tensor, self.at.strides)
            self._check_strides(when(build, is_set(build, strides)), strides, sizes)

    def _check_strides(self, build: Builder, strides: Value, sizes: list[Value]) -> None:
        """The stride of an axis of size 1 is never used, and may be anything."""
        dense = arith.constant(build, 1, I64)
        for axis, size in reversed(list(enumerate(sizes))):
            is_dense = _compare(build, _load(build, strides, 8 * axis, I64), "eq", dense)
            fits = build(arith.OrI, is_dense, _compare(build, size, "sle", 1))
            self.require(build, fits, "must be dense and row-major")
            dense = build(arith.MulI, dense, size) if axis else dense

    def _address(self, build: Builder, tensor: Value, port: Tensor) -> Value:
        data, offset = load_pointer(build, tensor, 0), _load(build, tensor, self.at.byte_offset, I64)
        if port.is_static and math.prod(port.shape) > 0:
            self.require(build, is_set(build, data), "has no data")
        arithmetic = {HOST, *(device.instance for device in self.interface.devices if device.pointer_arithmetic)}
        if port.device not in arithmetic:
            self.equal(build, offset, 0, f"must have a byte offset of 0 on {port.device}")
            return data
        address = build(rt.Advance, data, build(arith.IndexCast, offset, result_types=[INDEX]))
        is_aligned = build(rt.IsAligned, address, alignment=port.alignment)
        self.require(build, is_aligned, f"must be aligned to {port.alignment} bytes")
        return address
