"""Gives each function bare pointers and a status, and turns launches, copies and device calls into C calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Size, named
from ir.core.types import DYNAMIC, HOST, I32, I64, INDEX, FunctionType, ShapedType, Type
from ir.dialects import arith, carry, func, memref, rt, scf, size, vector
from ir.dialects.rt.base import DENSE_ON_HOST, SIZED
from ir.dialects.size import number
from ir.passes.unpacked_api.places import Address, constant_arguments, load_pointer, unless_empty, uploaded
from ir.passes.unpacked_api.resources import SIZES_NEED, STATE_NEED, Resources
from ir.passes.unpacked_api.survey import HANDLE, POOL, FunctionSurvey, is_on_device


def is_passed_bare(type: Type) -> bool:
    """Whether an argument of `type` becomes one pointer."""
    return SIZED.accepts(type) and DENSE_ON_HOST.accepts(type)


def _is_endless(function: FunctionSurvey, type: Type) -> bool:
    """Whether it is a kernel's flat memref, which comes without its length."""
    return (
        function.is_kernel and DENSE_ON_HOST.accepts(type) and isinstance(type, ShapedType) and type.shape == (DYNAMIC,)
    )


def _needs_no_length(user: Op) -> bool:
    if isinstance(user, vector.TransferRead | vector.TransferWrite):
        return all(user.in_bounds)
    accesses = memref.Load | memref.Store | memref.Prefetch | memref.View | rt.View | rt.PointerTo
    return isinstance(user, accesses) or user.dialect is vector.dialect


def _split(types: Sequence[Type]) -> list[Type]:
    """A device's buffer becomes its base, and its offset joins the end of the list."""
    return [rt.POINTER if is_on_device(type) else type for type in types] + [INDEX] * sum(map(is_on_device, types))


def convert_functions(functions: dict[func.Func, FunctionSurvey], resources: Resources) -> None:
    for function in functions.values():
        _Conversion(function, functions, resources).convert()
    for uploads in resources.uploads:
        for constant in uploads.offsets:
            constant.type = constant.memref_type.on(HOST)


class _Conversion:
    def __init__(
        self, function: FunctionSurvey, functions: dict[func.Func, FunctionSurvey], resources: Resources
    ) -> None:
        self.function, self.functions, self.resources = function, functions, resources
        self.places: dict[Value, Address] = {}
        self.device_types: dict[Value, ShapedType] = {}
        """The former types of the values that have become a device's bases."""
        self.spare: list[Op] = []
        """Views, in order, which go unless an op still needs them as memrefs."""
        block = function.op.block
        self._take_pointers(block)
        self._split_arguments(block)
        self.given = {need: block.add_argument(rt.POINTER) for need in sorted(function.needs)}
        if SIZES_NEED in self.given:
            resources.dims.declare(Builder(block, block.first, function.op.location), self.given[SIZES_NEED])

    def convert(self) -> None:
        for op in self.function.ops:
            self._convert(op, Builder.before(op))
        for op in reversed(self.spare):
            if not op.result.users:
                op.erase()
        function = self.function.op
        inputs = tuple(argument.type for argument in function.block.arguments)
        function.function_type = FunctionType(inputs, (I32, *_split(function.function_type.results)))
        function.sym_visibility, function.arg_attrs, function.res_attrs = "private", None, None

    def _take_pointers(self, block: Block) -> None:
        build = Builder(block, block.first, self.function.op.location)
        for argument in block.arguments:
            if is_endless := _is_endless(self.function, type := argument.type):
                for user in (user for user in argument.users if not _needs_no_length(user)):
                    raise user.error(f"needs the length of a '{type}', which a kernel is not told; pass it in `sizes`")
            if is_endless or is_passed_bare(type):
                users, argument.type = list(argument.users), rt.POINTER
                buffer = self._as_memref(build, Address(argument), type)
                for user in users:
                    user.replace_operand(argument, buffer)

    def _as_memref(self, build: Builder, place: Address, type: Type) -> Value:
        pointer = place.pointer(build)
        view = build.op(rt.AsMemRef, pointer, (), endless=not SIZED.accepts(type), result_types=[type])
        self.spare += [pointer.producer, view] if pointer is not place.base and pointer.producer else [view]
        self.places[view.buffer] = place
        return view.buffer

    def _become_bases(self, values: Iterable[Value], offsets: Iterable[Value]) -> None:
        for value, offset in zip(values, offsets, strict=True):
            self.device_types[value], value.type = value.shaped, rt.POINTER
            self.places[value] = Address(value, 0, offset)

    def _split_arguments(self, block: Block) -> None:
        buffers = [argument for argument in block.arguments if is_on_device(argument.type)]
        self._become_bases(buffers, [block.add_argument(INDEX) for _ in buffers])

    def _split_results(self, op: Op) -> None:
        buffers = [result for result in op.results if is_on_device(result.type)]
        offsets = [Value(INDEX, op, len(op.results) + position) for position in range(len(buffers))]
        op.results += tuple(offsets)
        self._become_bases(buffers, offsets)

    def _type(self, buffer: Value) -> ShapedType:
        return self.device_types.get(buffer) or buffer.shaped

    def _is_on_device(self, value: Value) -> bool:
        return value in self.device_types or is_on_device(value.type)

    def _place(self, build: Builder, buffer: Value) -> Address:
        return self.places.get(buffer) or Address(build(rt.PointerTo, buffer))

    def _pointer(self, build: Builder, buffer: Value) -> Value:
        return self._place(build, buffer).pointer(build)

    def _split_operands(self, build: Builder, values: Sequence[Value]) -> list[Value]:
        bases = [self.places[value].base if self._is_on_device(value) else value for value in values]
        return bases + [self.places[value].offset(build) for value in values if self._is_on_device(value)]

    def _define(self, op: Op, build: Builder, place: Address) -> None:
        if is_on_device(op.result.type):
            self.places[op.result] = place
            self.spare.append(op)
        else:
            op.replace_with(self._as_memref(build, place, op.result.type))

    def _convert(self, op: Op, build: Builder) -> None:
        resources = self.resources
        match op:
            case rt.PoolBytes() if op.pool in resources.pool_slots:
                self._define(
                    op, build, Address(load_pointer(build, self.given[STATE_NEED], resources.pool_slots[op.pool]))
                )
            case rt.PoolBytes():
                self._define(op, build, Address(self.given[POOL, op.pool]))
            case carry.Read():
                layout = resources.dims.carried
                pool = self.given[POOL, layout.pool_name(op.value.device)]
                self._define(op, build, Address(pool, layout.offsets[op.declaration]))
            case rt.View():
                self._define(op, build, self._place(build, op.source).advanced(build, op.byte_offset, op.offset))
            case memref.GetGlobal():
                self._define(
                    op, build, uploaded(build, resources, self.given[STATE_NEED], op.definition, op.output.device)
                )
            case size.Define():
                resources.dims.store(build, self.given[SIZES_NEED], op)
            case rt.RunCount():
                op.replace_with(
                    build(rt.Load, self.given[STATE_NEED], byte_offset=resources.run_count_at, result_types=[I64])
                )
            case rt.Copy():
                self._copy(op, build)
            case rt.Hook():
                if op.device != HOST:
                    resources.call_hook(build, resources.devices[op.device], op.hook, self.given[HANDLE, op.device])
                op.erase()
            case rt.Launch():
                self._launch(op, build)
            case rt.Offload():
                self._offload(op, build)
            case func.Call() if op.function in self.functions:
                self._call(op, build)
            case func.Return():
                op.set_operands([arith.constant(build, 0, I32), *self._split_operands(build, op.operands)])
            case _ if op.dialect is scf.dialect:
                op.set_operands(self._split_operands(build, op.operands))
                self._split_results(op)
                for region in op.regions:
                    for block in region.blocks:
                        self._split_arguments(block)
            case _ if any(map(self._is_on_device, (*op.operands, *op.results))):
                raise op.error("runs on the host, and cannot reach a device's own memory")

    def _copy(self, op: rt.Copy, build: Builder) -> None:
        source, destination = (self._type(buffer).device for buffer in op.operands)
        if source == destination == HOST:
            return
        hook = "copy_in" if source == HOST else "copy_out" if destination == HOST else "copy"
        device = self.resources.devices[destination if source == HOST else source]
        if (length := self._type(op.source).byte_size) != 0:
            build = unless_empty(build, length)
            arguments = [
                argument
                for buffer in (op.destination, op.source)
                for argument in self._place(build, buffer).arguments(build, self._is_on_device(buffer))
            ]
            self.resources.call_hook(
                build, device, hook, *arguments, number(build, length), self.given[HANDLE, device.instance]
            )
        op.erase()

    def _launch(self, op: rt.Launch, build: Builder) -> None:
        kernel = self.functions.get(op.kernel)
        if kernel is None or op.results or any(map(self._is_on_device, op.operands)):
            raise op.error("needs a kernel with a body, and memrefs on the host")
        arguments = [self._pointer(build, buffer) for buffer in op.operands]
        if isinstance(count := sum(output.shaped.count for output in op.outputs), Size):
            build = unless_empty(build, count)
        attributes: dict[str, Any] = {"callee": op.callee, "work": op.work}
        threads = self.resources.threads_for(op)
        for thread in range(threads * op.resumes):
            build.op(rt.Store, arith.constant(build, 0, I64), arguments[-1], byte_offset=thread * op.scratch)
        # A kernel that uses a pool or a device cannot run beside itself.
        if threads > 1 and not kernel.needs:
            attributes |= {"tasks": op.tasks, "threads": threads, "scratch": op.scratch, "sizes": op.sizes}
            attributes |= {"useful_threads": op.useful_threads} if isinstance(op.useful_threads, Size) else {}
            build.op(rt.Parallel, self.given[STATE_NEED], arguments, result_types=(), **attributes)
        else:
            arguments += [number(build, each) for each in (*op.sizes, *((0, op.tasks) if op.tasks != 1 else ()))]
            build.op(rt.Call, arguments + self._resources_of(kernel), result_types=(), **attributes)
        op.erase()

    def _resources_of(self, callee: FunctionSurvey) -> list[Value]:
        return [self.given[need] for need in sorted(callee.needs)]

    def _offload(self, op: rt.Offload, build: Builder) -> None:
        region, state = self.resources.regions[op.callee, op.device], self.given.get(STATE_NEED)
        if any(self._type(buffer).device != region.memory for buffer in op.operands):
            raise op.error(f"needs all its buffers in the memory of {region.memory}")

        def passed(buffers: Iterable[Value]) -> list[Value]:
            places = [self._place(build, buffer) for buffer in buffers]
            return [argument for place in places for argument in place.arguments(build, region.takes_offsets)]

        arguments = passed((*op.inputs, *op.outputs)) + constant_arguments(build, self.resources, state, region)
        arguments += passed(op.operands[len(op.inputs) + op.outs :])
        sizes = (number(build, named(name)) for name in region.code.sizes)
        arguments += [build(arith.IndexCast, each, result_types=[I64]) for each in sizes]
        arguments += [load_pointer(build, state, region.slot)] if state and region.slot is not None else []
        arguments += [self.given[HANDLE, op.device]] if region.device else []
        form = {"own_memory": region.memory != HOST, "offsets": region.takes_offsets}
        call = self.resources.call_c(build, region.code.symbol, arguments, **form)
        call.region = op.callee
        # Where a device may put the call off, its time says nothing of its speed.
        if region.device is None or "wait" not in region.device.hooks:
            call.work = sum(inner.work() for inner in op.region.block if isinstance(inner, TensorOp))
        op.erase()

    def _call(self, op: func.Call, build: Builder) -> None:
        callee = self.functions[op.function]
        arguments = [
            self._pointer(build, value) if is_passed_bare(value.type) or _is_endless(callee, value.type) else value
            for value in op.operands
        ]
        arguments = self._split_operands(build, arguments) + self._resources_of(callee)
        call = build.op(rt.Call, arguments, result_types=[value.type for value in op.results], callee=op.callee)
        op.replace_with(call.results)
        self._split_results(call)
