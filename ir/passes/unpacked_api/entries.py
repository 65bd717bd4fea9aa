"""Builds the entry points. Each takes pointers to structs, whose fields are pointers but for the dims."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.core.types import DYNAMIC, HOST, I32, I64, INDEX, MemRefType, Type
from ir.dialects import arith, func, memref, rt
from ir.dialects.arith import index
from ir.passes.unpacked_api.admission import Admission
from ir.passes.unpacked_api.carried import CarriedHeader
from ir.passes.unpacked_api.functions import is_passed_bare
from ir.passes.unpacked_api.places import address_of, constant_arguments, is_set, load_pointer, unless_empty, when
from ir.passes.unpacked_api.resources import SIZES_NEED, STATE_NEED, Resources
from ir.passes.unpacked_api.sites import Sites
from ir.passes.unpacked_api.survey import HANDLE, POOL, STATE, FunctionSurvey, Need, is_on_device
from ir.support.diagnostics import DiagnosticError
from ir.support.interface import Tensor, size_offset

_STRUCTS = ("devices", "pools", "outputs", "inputs")
"""The parameters of an entry point, from the last."""


def entry_point(name: str, parameters: Sequence[Type]) -> tuple[func.Func, Builder]:
    """A detached public function that returns 0, and a builder for what it does first."""
    function = func.Func.create(name, parameters, [I32])
    build = Builder(function.block)
    success = arith.constant(build, 0, I32)
    build.op(func.Return, [success])
    return function, Builder(function.block, function.block.first)


class Entries:
    def __init__(self, resources: Resources, sites: Sites) -> None:
        self.resources = resources
        self.sites = sites
        self.pointer_bytes = resources.machine.pointer_bytes
        self.header = CarriedHeader(resources) if resources.dims.carried.declarations else None

    def _begin(self, name: str, structs: int) -> tuple[func.Func, Builder, dict[Need, Value]]:
        """The last two structs hold the pools and the handles, which are loaded."""
        resources = self.resources
        function, build = entry_point(name, [rt.POINTER] * structs)
        resources.symbols.add(function, name)
        *_, pools, handles = function.block.arguments
        needs = [(POOL, name) for name in resources.pool_bytes] + [STATE_NEED] * bool(resources.state_bytes)
        given = {need: self._field(build, pools, position) for position, need in enumerate(needs)}
        given |= {(HANDLE, name): self._field(build, handles, at) for at, name in enumerate(resources.devices)}
        return function, build, given

    def _end(self, function: func.Func, given: dict[Need, Value], after: Op | None = None) -> str:
        """Only what the function uses is loaded, and must not be null. The checks go first, or else `after` an op."""
        needs = [need for need in given if need[0] in (POOL, STATE)]
        resources = self.resources
        for need, pool in zip(needs, resources.caller_pools(), strict=True):
            length = resources.pool_bytes[pool.name] if need[0] == POOL else pool.bytes
            if given[need].users and pool.name not in resources.pool_slots:
                self._refuse_null(given[need], f"the pool '{pool.name}'", length)
        for value in given.values():
            if not value.users and value.producer:
                value.producer.erase()
        start = Builder.after(after) if after else Builder(function.block, function.block.first)
        for struct, role in zip(reversed(function.block.arguments), _STRUCTS, strict=False):
            if any(isinstance(user, rt.Load) for user in struct.users):
                self.sites.require(
                    start, is_set(start, struct), f"the struct of {role} is NULL, but the model needs it"
                )
        return function.sym_name

    def _refuse_null(self, field: Value, subject: str, length: int) -> None:
        assert field.producer is not None
        if length != 0:
            build = unless_empty(Builder.after(field.producer), length)
            self.sites.require(build, is_set(build, field), f"{subject} is NULL")

    def _field(self, build: Builder, struct: Value, position: int) -> Value:
        return load_pointer(build, struct, position * self.pointer_bytes)

    def _hook(self, build: Builder, given: dict[Need, Value], instance: str, hook: str, *arguments: Value) -> None:
        device = self.resources.device(self.resources.module, instance)
        self.resources.call_hook(build, device, hook, *arguments, given[HANDLE, instance])

    def _activated(self, build: Builder, given: dict[Need, Value]) -> Builder:
        """A builder for what runs while the devices are active."""
        for instance, device in self.resources.devices.items():
            self._hook(build, given, instance, "activate")
            if "deactivate" in device.hooks:
                build, cleanup = rt.protect(build)
                self._hook(cleanup, given, instance, "deactivate")
        # After a failure, a device must not go on using buffers that their owner takes back.
        if queues := [instance for instance, device in self.resources.devices.items() if "wait" in device.hooks]:
            build, cleanup = rt.protect(build, on_failure=True)
            for instance in queues:
                self._hook(cleanup, given, instance, "wait")
        return build

    def _has_device_state(self) -> bool:
        return self.resources.state_bytes > self.resources.first_slot

    def init(self, deinit: str) -> str:
        """Sets up what lasts between runs. If it fails, it leaves nothing behind."""
        resources = self.resources
        function, build, given = self._begin("graft_init", 2)
        if self.header:
            pool = self.header.pool_in(build, function.block.arguments[0])
            self.header.clear(when(build, is_set(build, pool)), pool)
        if resources.threads > 1:
            build.op(rt.Threads, given[STATE_NEED], action="start", count=resources.threads)
        if resources.counts_runs:
            build.op(rt.Store, arith.constant(build, 0, I64), given[STATE_NEED], byte_offset=resources.run_count_at)
        if self._has_device_state():
            null = build(rt.Null)
            for slot in range(resources.first_slot, resources.state_bytes, self.pointer_bytes):
                build.op(rt.Store, null, given[STATE_NEED], byte_offset=slot)
            build, undo = rt.protect(build, on_failure=True)
            undo.op(rt.Call, function.block.arguments, result_types=(), callee=deinit)
            self._load_devices(self._activated(build, given), given)
        return self._end(function, given)

    def reset(self) -> str | None:
        """Makes the carried state fresh, if there is one."""
        if self.header is None:
            return None
        function, build, given = self._begin("graft_reset", 2)
        self.header.clear(build, given[self.header.need])
        return self._end(function, given)

    def _load_devices(self, build: Builder, given: dict[Need, Value]) -> None:
        resources, state = self.resources, given[STATE_NEED]

        def allocate(build: Builder, instance: str, size: int, slot: int) -> Value:
            address = build(rt.Advance, state, None, byte_offset=slot)
            self._hook(build, given, instance, "allocate", index(build, max(size, 1)), address)
            return load_pointer(build, state, slot)

        for name, slot in resources.pool_slots.items():
            pool = resources.pools[name]
            build.op(rt.Store, given[POOL, name], state, byte_offset=slot)
            absent = when(build, build(rt.IsNull, given[POOL, name]))
            absent.op(
                rt.Store, allocate(absent, pool.device, pool.size, slot + self.pointer_bytes), state, byte_offset=slot
            )
        for uploads in resources.uploads:
            instance = uploads.device
            buffer = allocate(build, instance, uploads.size, uploads.slot)
            for constant, offset in uploads.offsets.items():
                if size := constant.memref_type.byte_size:
                    source = address_of(build, constant)
                    self._hook(
                        build, given, instance, "copy_in", buffer, index(build, offset), source, index(build, size)
                    )
            self._hook(build, given, instance, "wait")
        for (_, instance), region in resources.regions.items():
            if region.slot is not None:
                arguments = constant_arguments(build, resources, state, region)
                arguments.append(build(rt.Advance, state, None, byte_offset=region.slot))
                arguments += [given[HANDLE, instance]] if region.device else []
                resources.call_c(build, f"{region.code.symbol}_init", arguments)
                build.op(rt.Store, state, state, byte_offset=region.slot + self.pointer_bytes)

    def deinit(self) -> str:
        """Releases whatever `init` got, even past a failure. A second call does nothing."""
        resources = self.resources
        function, build, given = self._begin("graft_deinit", 2)
        if resources.threads > 1:
            build.op(rt.Threads, given[STATE_NEED], action="stop", count=resources.threads)
        if self._has_device_state():
            _, cleanup = rt.protect(self._activated(build, given))
            self._unload_devices(cleanup, given)
        return self._end(function, given)

    def _unload_devices(self, build: Builder, given: dict[Need, Value]) -> None:
        resources, state = self.resources, given[STATE_NEED]

        def take(slot: int) -> tuple[Builder, Value]:
            held = load_pointer(build, state, slot)
            release = when(build, is_set(build, held))
            release.op(rt.Store, release(rt.Null), state, byte_offset=slot)
            return release, held

        for (_, instance), region in reversed(resources.regions.items()):
            if region.slot is not None:
                release, _ = take(region.slot + self.pointer_bytes)
                handle = [given[HANDLE, instance]] if region.device else []
                own = load_pointer(release, state, region.slot)
                resources.call_c(release, f"{region.code.symbol}_deinit", [own, *handle])
        buffers = [(uploads.device, uploads.slot) for uploads in resources.uploads]
        buffers += [
            (resources.pools[name].device, at + self.pointer_bytes) for name, at in resources.pool_slots.items()
        ]
        for instance, slot in buffers:
            release, buffer = take(slot)
            self._hook(release, given, instance, "free", buffer)

    def run(
        self,
        model: FunctionSurvey,
        admission: Admission,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        parameters: Sequence[Type],
        results: Sequence[Type],
    ) -> str:
        """`parameters` and `results` are the types that the model's function had before it took pointers."""
        resources = self.resources
        dims = resources.dims
        function, build, given = self._begin("graft_run_sized" if dims.struct else "graft_run", 4 + bool(dims.struct))
        dims_struct, (input_struct, output_struct) = function.block.arguments[0], function.block.arguments[-4:-2]
        last_check = None
        if dims.table:
            start = Builder(function.block, first := function.block.first)
            if dims.struct:
                self.sites.require(start, is_set(start, dims_struct), "the struct of dims is NULL")
            held = self.header.held(start, function.block.arguments[-2], self.sites) if self.header else None
            given[SIZES_NEED] = admission.check(start, dims_struct, self.sites, held)
            last_check = first and first.previous
        fields = [self._field(build, input_struct, position) for position in range(len(inputs))]
        slots = [self._field(build, output_struct, position) for position in range(len(outputs))]
        ports = [("input", *each) for each in zip(inputs, fields, strict=True)]
        ports += [("output", *each) for each in zip(outputs, slots, strict=True)]
        fields += [slot for slot, output in zip(slots, outputs, strict=True) if not output.has_descriptor]
        if len(fields) != len(parameters):
            raise model.op.error("must return each output whose shape is not known")
        types = dict(zip(fields, parameters, strict=True))
        for role, port, pointer in ports:
            if port.device == HOST and 0 not in port.shape:
                length = 1 if port.has_descriptor else dims.most(types[pointer].byte_size)
                self._refuse_null(pointer, f"{role} '{port.name}'", length)
        arguments = [self._argument(build, model, field, type) for field, type in zip(fields, parameters, strict=True)]
        arguments += [index(build, 0) for type in parameters if is_on_device(type)]
        if self.resources.threads > 1:
            build.op(rt.Threads, given[STATE_NEED], action="resume", count=self.resources.threads)
        if self.header:
            self.header.start_values(build, given[self.header.need])
        end = build
        if dims.struct:
            build = admission.reporting(build, given[SIZES_NEED], dims_struct)
        build = self._activated(build, given)
        arguments += [given[need] for need in sorted(model.needs)]
        call = build.op(rt.Call, arguments, result_types=results, callee=model.op.sym_name)
        descriptors = [slot for slot, output in zip(slots, outputs, strict=True) if output.has_descriptor]
        for buffer, descriptor in zip(call.results, descriptors, strict=True):
            if buffer.device != HOST:
                raise model.op.error(f"cannot return a buffer of unknown shape on {buffer.device}")
            _export(build, buffer, descriptor)
        if self.header:
            self.header.commit(end, given[self.header.need])
        if resources.counts_runs:
            count = end(rt.Load, given[STATE_NEED], byte_offset=resources.run_count_at, result_types=[I64])
            count = end(arith.AddI, count, arith.constant(end, 1, I64))
            end.op(rt.Store, count, given[STATE_NEED], byte_offset=resources.run_count_at)
        return self._end(function, given, last_check)

    def _argument(self, build: Builder, model: FunctionSurvey, field: Value, type: Type) -> Value:
        assert isinstance(type, MemRefType)
        if is_passed_bare(type) or (is_on_device(type) and type.is_sized and type.layout is None):
            return field
        dense = MemRefType(type.shape, type.element)
        sizes = [
            build(
                arith.IndexCast,
                build(rt.Load, field, byte_offset=size_offset(axis), result_types=[I64]),
                result_types=[INDEX],
            )
            for axis, size in enumerate(type.shape)
            if size == DYNAMIC
        ]
        buffer = build(rt.AsMemRef, load_pointer(build, field, 0) if sizes else field, sizes, result_types=[dense])
        if type == dense:
            return buffer
        cast = build.op(memref.Cast, buffer, result_types=[type])
        try:
            cast.verify()
        except DiagnosticError:
            raise model.op.error(f"cannot take '{type}' from its caller, who passes dense arrays") from None
        return cast.output


def _export(build: Builder, buffer: Value, descriptor: Value) -> None:
    """Hand the caller a copy of a buffer whose size only the run knows."""
    sizes = [build(memref.Dim, buffer, index(build, axis)) for axis in range(len(buffer.shape))]
    unknown = [size for size, declared in zip(sizes, buffer.shape, strict=True) if declared == DYNAMIC]
    copy = build(memref.Alloc, unknown, (), result_types=[MemRefType(buffer.shape, buffer.element)])
    address = build(rt.PointerTo, copy)
    when(build, is_set(build, address)).op(memref.Copy, buffer, copy)
    build.op(rt.Store, address, descriptor)
    for axis, size in enumerate(sizes):
        build.op(rt.Store, build(arith.IndexCast, size, result_types=[I64]), descriptor, byte_offset=size_offset(axis))
