"""A kernel function for the host: its scratch space, and the tasks that threads share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property

from ir.core.index import ZERO, Index, Position, flatten, unflatten
from ir.core.kernel import Lanes, Movement, Writer
from ir.core.operation import Region, Value
from ir.core.sizes import Dimension, Size, certainly, maximum, named, typical_value
from ir.core.types import F32, I8, I64, INDEX, FunctionType, MemRefType, Type
from ir.dialects import func, memref, nn
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Dense, Memory, flat_type
from ir.kernels.cpu.functions import VectorFunctions
from ir.kernels.cpu.stripes import Held, RollingMemory, Stripe, Stripes
from ir.kernels.fusion.body import computing_ops
from ir.kernels.fusion.kernel import Launch
from ir.support.rounding import round_up
from ir.target.host import Cpu

PARALLEL_WORK = 200_000
"""A kernel with fewer operations than this runs on one thread: sharing it would cost more than it saves."""

_PLENTY = 16
"""With this many tasks for each thread, the threads finish close together."""
_ELEMENT_WORK = 16
"""Moving an element takes about as long as this many operations inside a matrix product."""


def group_work(group: nn.Fused) -> int:
    """Arithmetic operations."""
    return sum(op.work() for op in computing_ops(group) if not isinstance(op, Movement))


def useful_threads(group: nn.Fused, threads: int) -> int:
    """With named sizes: all of them, since the run decides."""
    worth = _threads_worth(group)
    return threads if isinstance(worth, Size) else max(1, min(threads, worth))


def _threads_worth(group: nn.Fused) -> int:
    work = group_work(group) + _ELEMENT_WORK * sum(result.shaped.count for result in group.results)
    return maximum(1, 2 * work // PARALLEL_WORK)


class HostKernel(VectorFunctions):
    def __init__(self, group: nn.Fused, machine: Cpu, threads: int, dimensions: Sequence[Dimension] = ()) -> None:
        super().__init__(group, machine)
        self.machine, self._dimensions = machine, dimensions
        self.threads = useful_threads(group, threads)
        self._scratch = Value(MemRefType((0,), I8), self.entry, -1)
        self._scratch_bytes = 0
        self._range: list[Value] = []
        self._tasks = 1
        self._mark = self.scratch(1, I64) if self.threads > 1 else None
        self._resumes = False
        self._is_first_range: Lanes | None = None
        self._divided_task: Index | None = None
        self.updated: Value | None = None
        """The input whose elements the result must hold when the kernel starts."""
        self.stripe: Stripe | None = None
        """The only part of the result to compute, in a cascade."""
        self._stripe_parameters: list[Value] = []

    def confine(self, stripes: Stripes) -> None:
        """Compute one stripe. The kernel then also takes its image and its top, and each rolling buffer's first row."""

        def parameter(most: int) -> Index:
            self._stripe_parameters.append(Value(INDEX, self.entry, -1))
            return self.variable(self._stripe_parameters[-1], 0, most) if most else ZERO

        def rolling(tensor: Value, memory: Memory, held: Held | None) -> Memory:
            if held is None:
                return memory
            count = held.rows * held.row_elements
            memory.value.type = flat_type(count, tensor.element)
            part = RollingMemory(self, memory.value, tensor.element, count)
            part.origin = parameter(tensor.shaped.count // held.row_elements - 1) * held.row_elements
            return part

        self.stripe = Stripe(stripes, parameter(stripes.images - 1), parameter(stripes.last_top))
        if stripes.held:
            for argument, held in zip(self.body.arguments, stripes.held, strict=False):
                self.inputs[argument] = rolling(argument, self.inputs[argument], held)
            self.outputs[0] = rolling(self.result, self.outputs[0], stripes.held[-1])

    @property
    def scratch_bytes(self) -> int:
        return self._scratch_bytes

    def typical(self, size: int) -> int:
        return typical_value(size, self._dimensions)

    @cached_property
    def is_transcendental(self) -> bool:
        """Whether the body has an op that takes a polynomial for each element."""
        return any(isinstance(op, nn.Exp | nn.Erf | nn.Tanh | nn.Sigmoid | nn.Gelu) for op in self.body)

    def prefetch_result(self, value: Value, position: Position) -> None:
        """Ask for what `finish` will touch at `position`: the result, and any input that is laid out like it."""
        _, address = self.result_address(value, position)
        self.outputs[0].prefetch(address, level=1, is_write=True)
        for argument, memory in self.inputs.items():
            if argument.type == self.result.type:
                memory.prefetch(address, level=1)

    # Resources.

    def scratch(self, count: int, element: Type = F32) -> Memory:
        """Space for this thread alone. It holds garbage whenever the kernel is entered."""
        operands = [
            self._scratch,
            self.number(self._scratch_bytes),
            *([self.number(count)] if isinstance(count, Size) else []),
        ]
        view = self.emit(memref.View, operands, flat_type(count, element), depth=0)
        self._scratch_bytes += round_up(count * element.byte_size, self.machine.alignment)
        return Memory(self, view, element)

    def temporary(self, shape: Sequence[int], type: Type) -> Writer:
        return Dense(self.scratch(math.prod(shape), type), shape)

    @contextmanager
    def tasks(self, outer: int, inner: int = 1) -> Iterator[tuple[Index, Callable[[], AbstractContextManager[Index]]]]:
        """The two loops that threads share. Yields the outer index, and a function that opens the inner loop."""
        total = outer * inner
        if self.threads == 1 or total == 1:
            with self.loop(outer) as index:
                yield index, lambda: self.loop(inner)
            return
        shares_outer = inner == 1 or certainly(outer >= _PLENTY * self.threads)
        self._tasks = outer if shares_outer else total
        self._range = [Value(INDEX, self.entry, -1) for _ in range(2)]
        begin = self.variable(self._range[0], 0, self._tasks - 1)
        end = self.variable(self._range[1], 1, self._tasks)
        if shares_outer:
            with self.loop(end, begin) as index:
                yield index, lambda: self.loop(inner)
            return
        with self.loop((end + inner - 1) // inner, begin // inner) as index:
            start, self._divided_task = index * inner, index
            yield index, lambda: self.loop(self.clamp(end - start, 0, inner), self.clamp(begin - start, 0, inner))

    @contextmanager
    def tasks_over(
        self, shape: Sequence[int], inner: int = 1
    ) -> Iterator[tuple[Index, Callable[[], AbstractContextManager[Index]]]]:
        """Like `tasks`, with an outer index for each place on the result's first axes, or for those in the stripe."""
        stripe = self.stripe
        part = stripe.of.cut(shape) if stripe else shape
        with self.tasks(math.prod(part), inner) as (number, pieces):
            yield flatten(stripe.placed(unflatten(number, part)), shape) if stripe else number, pieces

    def each_task(self, extents: Sequence[int], body: Callable[[Position], object]) -> None:
        with self.tasks(math.prod(extents)) as (task, _):
            body(unflatten(task, extents))

    # A thread may get its tasks in several ranges. A mark in its scratch space says how far it came in the last.

    def _swap_mark(self, mark: Callable[[Lanes], Lanes]) -> Lanes:
        assert self._mark is not None
        self._resumes = True
        previous = self._mark.load(ZERO)
        self._mark.store(ZERO, mark(previous))
        return previous

    def setting_up(self) -> AbstractContextManager[None]:
        """Code, outside all loops, that each thread runs once."""
        if self._mark is None:
            return nullcontext()
        if self._is_first_range is None:
            self._is_first_range = self.compare("eq", self._swap_mark(lambda mark: self.select(mark > 0, mark, -1)), 0)
        return self.when(self._is_first_range.value)

    def staging(self) -> AbstractContextManager[None]:
        """Code between the two loops of `tasks`. A thread runs it once for each outer index that it takes part in."""
        if self._divided_task is None:
            return nullcontext()
        task = self.from_index(self._divided_task + 1, I64)
        return self.when(self.compare("ne", self._swap_mark(lambda _: task), task).value)

    def follows(self, task: Index) -> Index:
        """1 if this thread's last task was the one before `task`, and otherwise 0. Ask once in every task."""
        if self._mark is None:
            return self.clamp(task, 0, 1)
        number = self.from_index(task, I64)
        return self.to_index(self.cast(self.compare("eq", self._swap_mark(lambda _: number + 1), number), I64), 2)

    def close(self) -> Launch:
        entry = self.entry
        if self._mark and not self._resumes and len(self._scratch.users) == 1:
            next(iter(self._scratch.users)).erase()
            self._scratch_bytes = 0
        self._scratch.type = flat_type(self._scratch_bytes, I8)
        scratch = [self._scratch] if self._scratch_bytes != 0 else []
        indices = [*self.size_names.values(), *self._range, *self._stripe_parameters]
        entry.set_arguments([*entry.arguments, *scratch, *indices])
        entry.append(func.Return())
        type = FunctionType(tuple(argument.type for argument in entry.arguments), ())
        declaration = attributes_of(func.Func, function_type=type, sym_visibility="private")
        function = func.Func((), (), declaration, [Region([entry])])
        worth = _threads_worth(self.group)
        attributes = {
            "sizes": tuple(map(named, self.size_names)),
            "tasks": self._tasks,
            "useful_threads": worth if isinstance(worth, Size) and self._tasks != 1 else 0,
            "scratch": self._scratch_bytes,
            "resumes": self._resumes,
            "overwrites": self.overwrites() if self.updated is None else (self.updated.index,),
            "updates": self.updated is not None,
            "work": group_work(self.group),
        }
        results = [result.type for result in self.group.results]
        return Launch(function, range(len(self.inputs)), results, attributes, self.has_checks)
