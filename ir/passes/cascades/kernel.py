"""A cascade's kernel: one loop over a table of turns, which calls a kernel for each stage.

The rolling buffers and the stages' scratch space are its own scratch space, so later passes see an ordinary launch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ir.analysis.packing import Item, Problem, pack
from ir.core.builder import Builder
from ir.core.index import ZERO, Index
from ir.core.operation import Block, Value
from ir.core.types import I8, I32, Type
from ir.dialects import func, memref, nn, rt
from ir.kernels.builder.arithmetic import Arithmetic, InstructionSet
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory, flat_type
from ir.kernels.cpu.kernel import group_work
from ir.kernels.cpu.stripes import Held, Stripes
from ir.kernels.fusion.generator import Generators
from ir.kernels.fusion.kernel import Launch
from ir.passes.cascades.stages import Stage
from ir.passes.cascades.timetable import Timetable
from ir.support.lazy import Array, np

_IDLE = -1
_UNROLL = 8

StripeKernels = Callable[[Stage, Stripes], Launch]
"""Gives the kernel for a stage, with its `callee`."""


def timetable_of(cascade: nn.Cascade, generators: Generators[Any]) -> Timetable:
    stages = []
    for group, rows in zip(cascade.groups, cascade.rows, strict=True):
        if (stage := Stage.of(group, generators, rows)) is None:
            raise group.error("cannot be computed by rows, so it cannot be in an 'nn.cascade'")
        stages.append(stage)
    return Timetable(stages, cascade.body.block.terminator.operands)


class CascadeKernel:
    """It takes the tensors that the groups read from outside, then the table, the results and its scratch space."""

    def __init__(self, cascade: nn.Cascade, generators: Generators[Any], kernels: StripeKernels) -> None:
        self._cascade, self._timetable = cascade, timetable_of(cascade, generators)
        self._stages, self._buffers = self._timetable.stages, self._timetable.buffers
        self._machine = self._stages[0].generator.machine
        self._numbers = {stage.result: number for number, stage in enumerate(self._stages)}
        self._kept = cascade.body.block.terminator.operands
        operands = (operand for stage in self._stages for operand in stage.group.operands)
        self.inputs = [value for value in dict.fromkeys(operands) if value not in self._numbers]
        self._launches = [kernels(stage, self._with_buffers(stage)) for stage in self._stages]
        self._columns = {number: len(self._stages) + at for at, number in enumerate(self._buffers)}
        self.table = self._make_table()
        self._offsets, self.scratch = self._lay_out()

    def _held(self, value: Value) -> Held | None:
        number = self._numbers.get(value, _IDLE)
        if number not in self._buffers or not self._stages[number].may_roll:
            return None
        return Held(self._buffers[number].rows, value.shaped.count // self._stages[number].all_rows)

    def _with_buffers(self, stage: Stage) -> Stripes:
        return replace(stage.stripes, held=tuple(map(self._held, (*stage.group.operands, stage.result))))

    def _make_table(self) -> Array:
        """For each step, after a row of zeros: each stage's stripe, then each rolling buffer's first row."""
        table = np.zeros((1 + self._timetable.steps, len(self._stages) + len(self._buffers)), np.int64)
        table[1:, : len(self._stages)] = _IDLE
        for turn in self._timetable.turns:
            table[1 + turn.step, turn.stage] = turn.stripe
        for number, buffer in self._buffers.items():
            table[1 + np.array(list(buffer.origins)), self._columns[number]] = list(buffer.origins.values())
            np.maximum.accumulate(origins := table[:, self._columns[number]], out=origins)
        return table.astype(np.min_scalar_type(-1 - table.max()))

    def _lay_out(self) -> tuple[dict[Value | int, int], int]:
        """The offset of each result that is not kept and of each stage's scratch space, and the bytes of all."""
        items: dict[Value | int, Item] = {}
        for number, (stage, launch) in enumerate(zip(self._stages, self._launches, strict=True)):
            item = partial(Item, alignment=self._machine.alignment)
            items[number] = item(number, number, launch.attributes["scratch"])
            if buffer := self._buffers.get(number):
                span = (0, len(self._stages)) if buffer.lasts else (number, max(buffer.readers))
                items[stage.result] = item(*span, buffer.rows * stage.row_bytes)
            elif stage.result not in self._kept:
                items[stage.result] = item(number, number, stage.result.shaped.byte_size)
        problem = Problem(list(items.values()))
        offsets = pack(problem, effort=0.1)
        return dict(zip(items, offsets.tolist(), strict=True)), problem.height(offsets)

    def launch(self, name_of: Callable[[func.Func], str] | None) -> rt.Launch:
        """Put a launch before the cascade. `name_of` adds the kernel to the module; without it there is none."""
        build = Builder.before(self._cascade)
        inputs, types = [*self.inputs, nn.constant(build, self.table)], [value.type for value in self._kept]
        callee = name_of(self._function(inputs)) if name_of else "none"
        work = sum(group_work(stage.group) for stage in self._stages)
        return build.op(rt.Launch, inputs, result_types=types, callee=callee, scratch=self.scratch, work=work)

    def _function(self, inputs: Sequence[Value]) -> func.Func:
        tensors = [*inputs, *self._kept]
        types = [flat_type(value.shaped.count, value.element) for value in tensors]
        types += [flat_type(self.scratch, I8)] * (self.scratch > 0)
        function = func.Func.create("", types, private=True, location=self._cascade.location)
        self._emit(function.block, dict(zip(tensors, function.block.arguments, strict=False)), inputs[-1])
        function.block.append(func.Return())
        return function

    def _emit(self, entry: Block, parameters: dict[Value | int, Value], table: Value) -> None:
        k = Arithmetic(entry, InstructionSet(self._machine.vector_bytes, False, False))
        entries, width = Memory(k, parameters[table], table.element), self.table.shape[1]

        def part(owner: Value | int, type: Type) -> Value:
            return k.emit(memref.View, (entry.arguments[-1], k.number(self._offsets[owner])), type, depth=0)

        def look_up(step: Index, column: int) -> Index:
            return k.to_index(entries.load(step * width + column), int(self.table.max()) + 1)

        def take_turn(step: Index, number: int) -> None:
            stage, launch = self._stages[number], self._launches[number]
            stripes, tensors = stage.stripes, (*stage.group.operands, stage.result)
            image, stripe = divmod(look_up(step, number), len(stripes.tops))
            image, top = image if stripes.images > 1 else ZERO, k.clamp(stripe * stripes.rows, 0, stripes.last_top)
            origins = {v: look_up(step, self._columns[self._numbers[v]]) for v in tensors if self._held(v)}
            if stage.result in origins and self._buffers[number].slid_rows:
                size, origin = self._buffers[number].rows * stage.row_bytes, origins[stage.result]
                element = I32 if stage.row_bytes % I32.byte_size == 0 else I8
                memory = Memory(k, part(stage.result, flat_type(size // element.byte_size, element)), element)
                by, kept = origin - look_up(step - 1, self._columns[number]), image * stripes.height + top - origin
                k.if_below(ZERO, by, partial(_slide, k, memory, stage.row_bytes // element.byte_size, by, kept))
            owners: list[Value | int] = [*tensors, *[number] * (launch.attributes["scratch"] > 0)]
            wanted = zip(owners, launch.function.regions[0].block.arguments, strict=False)
            buffers = [parameters.get(owner) or part(owner, parameter.type) for owner, parameter in wanted]
            indices = map(k.index_value, [image, top, *(origins[value] for value in tensors if value in origins)])
            callee = attributes_of(func.Call, callee=launch.attributes["callee"])
            k.append(func.Call([*buffers, *indices], (), callee, location=stage.group.location))

        with k.loop(len(self.table), 1) as step:
            for number in range(len(self._stages)):
                with k.when(k.compare("ne", entries.load(step * width + number), _IDLE).value):
                    take_turn(step, number)


def _slide(k: Arithmetic, memory: Memory, row: int, by: Index, rows: Index) -> None:
    """Move `rows` rows of `row` elements to the start, from `by` rows further on."""
    width = k.native_width(memory.element)

    def copy(start: Index, offset: Index, count: int) -> None:
        for done in range(0, count, width):
            with k.lanes(min(width, count - done)) as lane:
                memory.store(start + offset + done + lane, memory.load(by * row + start + offset + done + lane))

    with k.loop(rows) as number:
        k.in_pieces(row, _UNROLL * width, partial(copy, number * row))
