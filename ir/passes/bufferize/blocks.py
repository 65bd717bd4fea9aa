"""Rewrites the ops of a block from tensors to memrefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ir.analysis.aliases import unawaited_operands
from ir.analysis.externs import declared_summary
from ir.analysis.rooms import Rooms, names_defined_before
from ir.core.attributes import Attribute
from ir.core.builder import Builder
from ir.core.elements import ElementsAttr, elements
from ir.core.facts import Access, Trait
from ir.core.metadata import thread_count
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.symbols import SymbolTable
from ir.core.types import HOST, I8, MemRefType, ShapedType, buffer_type
from ir.dialects import arith, carry, dev, func, mem, memref, rt, scf, ub
from ir.passes.bufferize import control
from ir.passes.bufferize.carried import CarriedBuffers
from ir.passes.bufferize.destinations import Destinations, Slot, allocate, handed_type, is_tensor, join_slots
from ir.rewrite.passes import count
from ir.support.location import NameLocation


class ModuleState:
    """What the blocks of a module share."""

    def __init__(self, module: ModuleOp, functions: Sequence[func.Func]) -> None:
        self.module = module
        self.rooms = Rooms(module)
        self.tensor_readers = {
            op for function in functions for op in function.walk() if any(map(is_tensor, op.operands))
        }
        self._symbols = SymbolTable(module)
        self._names: dict[tuple[Attribute, str], str] = {}
        self._anchor = next((op for op in module.block if isinstance(op, func.Func)), None)

    def constant(self, build: Builder, value: ElementsAttr, type: MemRefType) -> Value:
        """Each distinct constant has one `memref.global` on each device."""
        name = self._names.get((value, type.device))
        if name is None:
            name = self._names[value, type.device] = self._symbols.fresh_name("constant")
            Builder(self.module.block, self._anchor, build.location).op(
                memref.Global, sym_name=name, sym_visibility="private", type=type, initial_value=value, constant=True
            )
        return build(memref.GetGlobal, symbol=name, result_types=[type])


class BlockRewriter:
    """Rewrites one block in order, so that an op's operands are memrefs by the time that it is reached."""

    def __init__(self, block: Block, shared: ModuleState, busy: set[str] | None = None) -> None:
        self.block = block
        self.shared = shared
        self.busy = set(busy or ())
        """The devices that may still be using the host's memory."""
        self.destinations = Destinations(block, shared.rooms)

    def nested(self, block: Block, slots: Mapping[int, Slot], arguments: Mapping[Value, Value] | None = None) -> None:
        inner = BlockRewriter(block, self.shared, self.busy)
        inner.run(slots, arguments or {})
        self.busy |= inner.busy

    def run(self, slots: Mapping[int, Slot], arguments: Mapping[Value, Value]) -> None:
        """`slots` receive those operands of the terminator, which it loses. `arguments` get the given buffers."""
        last = self.block.terminator
        carried = CarriedBuffers(self.block, self.destinations)
        for position, slot in slots.items():
            self.destinations.claim(last, position, slot)
        self.destinations.claim_joins()
        copies = {
            position: slot
            for position, slot in slots.items()
            if (last, position) not in self.destinations.in_place
            and last.operands[position] is not slot.storage.occupant
        }
        doomed = [
            value
            for slot in copies.values()
            if slot.storage.occupant is not None
            for value in self.destinations.sharing(slot.storage.occupant)
        ]
        # A loop may hand its values round, so one that a copy would overwrite is set aside first.
        set_aside = [position for position in copies if last.operands[position] in doomed]
        for argument, buffer in (*arguments.items(), *carried.buffers.items()):
            argument.replace_with(buffer)
        for op in self.block:
            if op is not last and not isinstance(op, carry.Access):
                self._rewrite(op)
        build, sources = Builder.before(last), list(last.operands)
        for position in set_aside:
            sources[position] = self.duplicate(build, sources[position])
        for position, slot in copies.items():
            self.copy(build, sources[position], slot.materialize(build, sources[position].shaped))
        carried.store(build, self)
        last.set_operands(operand for position, operand in enumerate(last.operands) if position not in slots)

    def destination(self, build: Builder, result: Value) -> Value:
        """The buffer that an op writes `result` into."""
        assert result.producer is not None
        if (type := handed_type(result.shaped, result.producer, self.shared.rooms)) != buffer_type(result.shaped):
            return allocate(build, type)
        return self.destinations.slot_of(result).materialize(build, result.shaped)

    def copy(self, build: Builder, source: Value, target: Value) -> None:
        if source.shaped.count == 0:
            return
        count("copies")
        if source.device == HOST:
            self._await_devices(build)
            build.op(memref.Copy, source, target)
        else:
            build.op(dev.Copy, [source, target], outs=1, result_types=[])

    def duplicate(self, build: Builder, source: Value) -> Value:
        target = allocate(build, source.shaped)
        self.copy(build, source, target)
        return target

    def _await_devices(self, build: Builder) -> None:
        for device in sorted(self.busy):
            build.op(dev.Wait, [], device=device, result_types=[])
        self.busy.clear()

    def _rewrite(self, op: Op) -> None:
        tensors = [result for result in op.results if is_tensor(result)]
        for result in tensors:
            if not result.shaped.is_sized:
                raise op.error(f"gives '{result.type}', but memory can be planned only for known shapes")
        build = Builder.before(op)
        match op:
            case mem.Producer():
                self._producer(op, build)
            case mem.Join():
                self._join(op, build)
            case mem.ToScalar():
                op.replace_with(build(memref.Load, op.source, zeros(build, op.source)))
            case mem.FromScalar():
                buffer = self.destination(build, op.boxed)
                build.op(memref.Store, op.scalar, buffer, zeros(build, buffer))
                op.replace_with(buffer)
            case ub.Poison() if tensors:
                self._poison(op, build)
            case mem.EnsureZeroOffset():
                _retype(tensors)
                self._add_spare(op)
            case dev.Wait():
                _retype(tensors)
                self.busy.discard(op.device)
            case mem.View():
                _retype(tensors)
            case func.Call() if op.function.is_declaration:
                self._extern_call(op, build)
            case func.Call():
                control.replace(
                    op, {result.index: self.destination(build, result) for result in tensors}, as_operands=True
                )
            case _ if tensors and Trait.CONSTANT in op.traits:
                self._constant(op, build)
            case scf.If() | scf.For() | scf.While():
                control.rewrite(op, self)
            case _ if tensors or op in self.shared.tensor_readers:
                raise op.error("cannot be bufferized: nothing compiles this op on tensors")
            case _:
                for region in op.regions:
                    for block in region.blocks:
                        if block.last is not None:
                            self.nested(block, {})

    def _constant(self, op: Op, build: Builder) -> None:
        if op.result.users:
            stored = op.attributes.get("value")
            value = stored if isinstance(stored, ElementsAttr) else elements(op.evaluate())
            op.result.replace_with(self.shared.constant(build, value, buffer_type(op.result.shaped)))
        op.erase()

    def _poison(self, op: ub.Poison, build: Builder) -> None:
        """Zeros, as in the interpreter, since it may be copied to a loop's results, which `--per-layer` compares."""
        for name in sorted(self.shared.rooms.defined_in(*op.output.shape) - names_defined_before(op))[:1]:
            raise op.error(f"stands for a tensor on a path where the size '{name}' may have no value")
        buffer = self.destination(build, op.output)
        build.op(rt.Fill, buffer, byte=0)
        op.replace_with(buffer)

    def _producer(self, op: mem.Producer, build: Builder) -> None:
        inputs, outputs = list(op.inputs), [self.destination(build, result) for result in op.results]
        if op.results and all(output.shaped.count == 0 for output in outputs):
            op.replace_with(outputs)
            return
        for at, position in op.updated.items() if op.results else ():
            if mem.origin_of(inputs[position]) != mem.origin_of(outputs[at]):
                self.copy(build, inputs[position], outputs[at])
                inputs[position] = outputs[at]
        if alignment := op.buffer_alignment():
            rebased = {value: self._rebased(build, value, alignment) for value in dict.fromkeys(inputs)}
            inputs = [rebased[value] for value in inputs]
        if op.results:
            scratch = [_temporary(build, name, size, outputs[0].device) for name, size in op.temporary_buffers()]
            if op.scratch != 0:
                size = op.scratch_bytes(thread_count(self.shared.module))
                scratch.append(allocate(build, MemRefType((size,), I8).on(outputs[0].device)))
            for result, output in zip(op.results, outputs, strict=True):
                result.replace_with(output)
            op.results, op.outs = (), len(outputs)
            op.set_operands([*inputs, *outputs, *scratch])
        else:
            op.set_operands([*inputs, *op.operands[len(inputs) :]])
        if unawaited_operands(op):
            self.busy.add(op.queue() or HOST)

    def _rebased(self, build: Builder, value: Value, alignment: int) -> Value:
        origin = mem.origin_of(value)
        if origin.offset == 0 and not origin.shifts and mem.starts_buffer(origin.root):
            return value
        op = build.op(mem.EnsureZeroOffset, value, alignment=alignment)
        self._add_spare(op)
        return op.rebased

    def _add_spare(self, op: mem.EnsureZeroOffset) -> None:
        if op.spare is None and op.outcome() != "alias":
            if not op.source.shaped.is_sized:
                raise op.error(f"may need a copy of '{op.source.type}', whose size is not known")
            build = Builder.before(op)
            if op.source.device == HOST:
                self._await_devices(build)
            op.set_operands([op.source, allocate(build, op.source.shaped)])

    def _join(self, op: mem.Join, build: Builder) -> None:
        for position, (part, slot) in enumerate(join_slots(op, self.destinations.slot_of(op.whole))):
            if (op, position) not in self.destinations.in_place and part.shaped.count != 0:
                self.copy(build, part, slot.materialize(build, part.shaped))
        op.replace_with(self.destination(build, op.whole))

    def _extern_call(self, op: func.Call, build: Builder) -> None:
        """A tensor never changes, so the function gets a copy of one that it may write or keep."""
        summary, wanted = declared_summary(op.function), op.function.function_type.inputs
        arguments = list(op.operands)
        for position, access in enumerate(summary.accesses):
            if wanted[position] != arguments[position].type and access & (Access.WRITE | Access.KEEP):
                source = arguments[position]
                slot = self._lasting_slot(op, source.shaped) if Access.KEEP in access else Slot.fresh(source.shaped)
                arguments[position] = slot.materialize(build, source.shaped)
                self.copy(build, source, arguments[position])
        op.set_operands(arguments)
        after = Builder.after(op)
        for result in filter(is_tensor, op.results):
            _retype([result])
            aliased = summary.returns[result.index]
            # Memory that the function owns or keeps may change at its next call.
            if not aliased or any(Access.KEEP in summary.accesses[position] for position in aliased):
                users = list(result.users)
                stable = self.duplicate(after, result)
                for user in users:
                    user.replace_operand(result, stable)

    def _lasting_slot(self, op: Op, type: ShapedType) -> Slot:
        """Outside all loops, so that every iteration uses the one buffer."""
        block = next(outer for outer in op.ancestors() if isinstance(outer, func.Func)).block
        return Slot.of(allocate(Builder(block, block.first, op.location), self.shared.rooms.buffer_for(type)))


def _temporary(build: Builder, name: str, size: int, device: str) -> Value:
    """Bytes that are aligned for any element."""
    named = Builder(build.block, build.anchor, NameLocation(name))
    return mem.allocate(named, MemRefType((size,), I8).on(device), alignment=8)


def zeros(build: Builder, buffer: Value) -> list[Value]:
    """The indices of a buffer's first element."""
    return [arith.index(build, 0)] * len(buffer.shape) if buffer.shape else []


def _retype(tensors: Sequence[Value]) -> None:
    for value in tensors:
        value.type = buffer_type(value.shaped)
