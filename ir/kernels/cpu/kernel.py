"""One kernel function under construction: its buffers, its scratch space and its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial

from ir.core.elements import DenseAttr
from ir.core.index import ZERO, Index, Position, flatten
from ir.core.kernel import Lanes, Movement, TensorOp
from ir.core.operation import Block, Region, Value
from ir.core.types import F32, I8, I64, INDEX, FloatType, FunctionType, MemRefType, Type
from ir.dialects import func, memref, nn, vector
from ir.kernels.builder.arithmetic import Arithmetic, NotVectorizable, register_type, width_of
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory, Strided, storage_type
from ir.kernels.fusion.body import computing_ops, linear_layout, moved, moves_after, only_argument
from ir.support.rounding import round_up
from ir.target.host import Cpu

PARALLEL_WORK = 200_000
"""A kernel with fewer operations than this runs on one thread: sharing it would cost more than it saves."""

_PLENTY = 16
"""With this many tasks for each thread, the threads finish close together."""
_ELEMENT_WORK = 16
"""Moving an element takes about as long as this many operations inside a matrix product."""


@dataclass(frozen=True)
class Launch:
    """A finished kernel, and how to call it."""

    function: func.Func
    tasks: int
    scratch: int
    resumes: bool
    overwrites: tuple[int, ...]
    work: int
    names_a_node: bool
    """Whether it can fail, in which case no other node may share it."""


def group_work(group: nn.Fused) -> int:
    """Arithmetic operations."""
    return sum(op.work() for op in computing_ops(group) if not isinstance(op, Movement))


def useful_threads(group: nn.Fused, threads: int) -> int:
    work = group_work(group) + _ELEMENT_WORK * sum(result.shaped.count for result in group.results)
    return max(1, min(threads, 2 * work // PARALLEL_WORK))


class Kernel(Arithmetic):
    """Binds the body of `group` to memrefs. Any value of the body can be read at any position."""

    def __init__(self, group: nn.Fused, machine: Cpu, threads: int) -> None:
        self._entry = Block()
        super().__init__(self._entry, machine)
        self.group = group
        self.body = group.body.block
        self.threads = useful_threads(group, threads)
        self.inputs = {argument: self._parameter(argument) for argument in self.body.arguments}
        self.outputs = [self._parameter(result) for result in group.results]
        self.repeats_work = False
        """Set this if some results are computed twice, so that no input may be overwritten."""
        self._scratch = Value(MemRefType((0,), I8), self._entry, -1)
        self._scratch_bytes = 0
        self._range: list[Value] = []
        self._tasks = 1
        self._mark = self.scratch(1, I64) if self.threads > 1 else None
        self._resumes = False
        self._is_first_range: Lanes | None = None
        self._divided_turn: Index | None = None
        self._given: dict[Value, Lanes] = {}
        self._moves: dict[Value, list[Movement]] = {}
        self._writing: Index | None = None
        self._read_in_step = dict.fromkeys(self.inputs, True)

    def _parameter(self, tensor: Value) -> Memory:
        type = MemRefType((tensor.shaped.count,), storage_type(tensor.element))
        return Memory(self, self._entry.add_argument(type), tensor.element)

    @property
    def result(self) -> Value:
        """The body's first result, in the layout that it is stored in."""
        return self.body.terminator.operands[0]

    @cached_property
    def is_transcendental(self) -> bool:
        """Whether the body has an op that takes a polynomial for each element."""
        return any(isinstance(op, nn.Exp | nn.Erf | nn.Tanh | nn.Sigmoid | nn.Gelu) for op in self.body)

    # Reading the body.

    def read(self, value: Value, position: Position) -> Lanes:
        """An element of a value of the body, computed from the group's inputs."""
        if value in self._given:
            return self._given[value]
        key = (value, position, self.lane)
        found: Lanes | None = self.recall(key)
        if found is None:
            found = self._compute(value, position)
            self.remember(key, found)
        return found

    def _compute(self, value: Value, position: Position) -> Lanes:
        op = value.producer
        if op is None:
            address = flatten(position, value.shape)
            if address != self._writing:
                self._read_in_step[value] = False
            return self.inputs[value].load(address)
        if isinstance(op, nn.Constant):
            assert isinstance(op.value, DenseAttr) and op.value.is_splat
            return self.constant(op.value.array.flat[0].item(), value.element)
        if not (isinstance(op, TensorOp) and op.defines("compute")):
            raise op.error(f"cannot be part of a '{self.group.kernel}' kernel")
        outer, self.node = self.node, op.location
        try:
            lanes = op.compute(self, position, *[partial(self.read, operand) for operand in op.operands])
        except NotVectorizable:
            if not self.may_scatter:
                raise
            return self._lane_by_lane(value, position)
        finally:
            self.node = outer
        if isinstance(value.element, FloatType) and register_type(value.element) != value.element:
            # Round half-precision values after every op, as they would be if they were stored.
            return lanes if op.defines("source") else self.cast(Lanes(self, lanes.value, F32), value.element)
        return lanes

    def _lane_by_lane(self, value: Value, position: Position) -> Lanes:
        variable, width, given = self.lane, self.width, self._given
        assert variable is not None
        scalars = []
        for lane in range(width):
            self._given = {
                start: self.shuffle(lanes, lanes, [lane]) if width_of(lanes.value) > 1 else lanes
                for start, lanes in given.items()
            }
            with self.lanes(1):
                scalars.append(self.read(value, tuple(index.substitute(variable, lane) for index in position)).value)
        self._given = given
        return Lanes(self, self.emit(vector.FromElements, scalars, register_type(value.element, width)), value.element)

    def strided(self, value: Value) -> Strided | None:
        """Direct access to a value that is only a view of an input."""
        layout = linear_layout(value)
        if layout is None:
            return None
        argument, offset, strides = layout
        return Strided(self.memory_of(argument), Index(offset), strides)

    def memory_of(self, value: Value) -> Memory:
        """The input that `value` comes from, to be read in any order: for a weight, its packed form."""
        argument = only_argument(value)
        self._read_in_step[argument] = False
        return self.inputs[argument]

    def follow(self, start: Value, lanes: Lanes, end: Value, position: Position) -> Lanes:
        """The element of `end` at `position`, given the element of `start` that it is computed from."""
        if isinstance(start.element, FloatType) and lanes.type != start.element:
            lanes = self.cast(lanes, start.element)
        self._given[start] = lanes
        try:
            return self.read(end, position)
        finally:
            del self._given[start]

    # Writing the result.

    def result_address(self, value: Value, position: Position) -> tuple[Position, Index]:
        """Where the element that follows from `value` at `position` goes: its position and its address."""
        if value not in self._moves:
            self._moves[value] = moves_after(value)
        final = moved(position, self._moves[value])
        return final, flatten(final, self.result.shape)

    @contextmanager
    def in_step_with(self, address: Index) -> Iterator[None]:
        """Reads of `address` in the block come before its write, so the result may take their place."""
        self._writing = address
        yield
        self._writing = None

    def finish(self, value: Value, position: Position, lanes: Lanes) -> None:
        """Apply the rest of the body to `lanes`, the element of `value` at `position`, and store the outcome."""
        final, address = self.result_address(value, position)
        self._writing = address
        self.outputs[0].store(address, self.follow(value, lanes, self.result, final))
        self._writing = None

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
        type = MemRefType((count,), storage_type(element))
        view = self.emit(memref.View, (self._scratch, self.number(self._scratch_bytes)), type, depth=0)
        self._scratch_bytes += round_up(type.byte_size, self.machine.alignment)
        return Memory(self, view, element)

    @contextmanager
    def tasks(self, outer: int, inner: int = 1) -> Iterator[tuple[Index, Callable[[], AbstractContextManager[Index]]]]:
        """The two loops that threads share. Yields the outer index, and a function that opens the inner loop."""
        total = outer * inner
        if self.threads == 1 or total == 1:
            with self.loop(outer) as index:
                yield index, lambda: self.loop(inner)
            return
        shares_outer = inner == 1 or outer >= _PLENTY * self.threads
        self._tasks = outer if shares_outer else total
        self._range = [Value(INDEX, self._entry, -1) for _ in range(2)]
        begin = self.variable(self._range[0], 0, self._tasks - 1)
        end = self.variable(self._range[1], 1, self._tasks)
        if shares_outer:
            with self.loop(end, begin) as index:
                yield index, lambda: self.loop(inner)
            return
        with self.loop((end + inner - 1) // inner, begin // inner) as index:
            start, self._divided_turn = index * inner, index
            yield index, lambda: self.loop(self.clamp(end - start, 0, inner), self.clamp(begin - start, 0, inner))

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
        """Code between the two loops of `tasks` that a thread runs once for each outer turn that it takes part in."""
        if self._divided_turn is None:
            return nullcontext()
        turn = self.from_index(self._divided_turn + 1, I64)
        return self.when(self.compare("ne", self._swap_mark(lambda _: turn), turn).value)

    def follows(self, task: Index) -> Index:
        """1 if this thread's last task was the one before `task`, and otherwise 0. Ask once in every task."""
        if self._mark is None:
            return self.clamp(task, 0, 1)
        number = self.from_index(task, I64)
        return self.to_index(self.cast(self.compare("eq", self._swap_mark(lambda _: number + 1), number), I64), 2)

    def close(self) -> Launch:
        entry = self._entry
        if self._mark and not self._resumes and len(self._scratch.users) == 1:
            next(iter(self._scratch.users)).erase()
            self._scratch_bytes = 0
        self._scratch.type = MemRefType((self._scratch_bytes,), I8)
        for parameter in [self._scratch] * (self._scratch_bytes > 0) + self._range:
            parameter.index = len(entry.arguments)
            entry.arguments.append(parameter)
        entry.append(func.Return())
        type = FunctionType(tuple(argument.type for argument in entry.arguments), ())
        attributes = attributes_of(func.Func, function_type=type, sym_visibility="private")
        function = func.Func((), (), attributes, [Region([entry])])
        work = group_work(self.group)
        return Launch(
            function, self._tasks, self._scratch_bytes, self._resumes, self._overwrites(), work, self.has_checks
        )

    def _overwrites(self) -> tuple[int, ...]:
        if self.repeats_work or len(self.outputs) != 1:
            return ()
        wanted = (self.result.shaped.count, self.result.element.byte_size)
        for argument, in_step in self._read_in_step.items():
            if in_step and (argument.shaped.count, argument.element.byte_size) == wanted:
                return (argument.index,)
        return ()
