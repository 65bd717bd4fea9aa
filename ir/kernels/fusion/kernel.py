"""A kernel under construction for one group, on any device: its buffers, its prologue and its epilogue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ir.core.elements import DenseAttr
from ir.core.index import Index, Position, flatten
from ir.core.kernel import Lanes, Movement, TensorOp
from ir.core.operation import Block, Op, Value
from ir.core.types import F32, FloatType, Type
from ir.dialects import nn, vector
from ir.kernels.builder.arithmetic import InstructionSet, NotVectorizable, register_type, width_of
from ir.kernels.builder.memory import Memory, Strided, flat_type
from ir.kernels.builder.vectoriser import Vectoriser
from ir.kernels.fusion.body import linear_layout, moved, moves_after, only_argument


class Launch(NamedTuple):
    """A finished kernel, and how to call it. It takes the buffers `reads`, and then those of its `results`."""

    function: Op
    reads: Sequence[int]
    """Positions among the group's operands, which the results of its earlier launches follow."""
    results: Sequence[Type]
    attributes: dict[str, Any]
    """Of the op that launches it."""
    names_a_node: bool
    """Whether it can fail, in which case no other node may share it."""


class GroupKernel(Vectoriser):
    """Binds the body of `group` to memrefs. Any value of the body can be read at any position."""

    def __init__(self, group: nn.Fused, instructions: InstructionSet) -> None:
        self.entry = Block()
        super().__init__(self.entry, instructions)
        self.group = group
        self.body = group.body.block
        self.inputs = {argument: self._parameter(argument) for argument in self.body.arguments}
        self.outputs = [self._parameter(result) for result in group.results]
        self.repeats_work = False
        """Set this if some results are computed twice, so that no input may be overwritten."""
        self._given: dict[Value, Lanes] = {}
        self._moves: dict[Value, list[Movement]] = {}
        self._writing: Index | None = None
        self._read_in_step = dict.fromkeys(self.inputs, True)

    def _parameter(self, tensor: Value) -> Memory:
        type = flat_type(tensor.shaped.count, tensor.element)
        return Memory(self, self.entry.add_argument(type), tensor.element, tensor.shaped.count)

    @property
    def result(self) -> Value:
        """The body's first result, in the layout that it is stored in."""
        return self.body.terminator.operands[0]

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
            if not self.may_scatter or self.lane is None:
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

    def may_overwrite(self, value: Value) -> None:
        """Call it last, if no element of the input behind `value` is read once the result's in its place is written."""
        self._read_in_step[only_argument(value)] = True

    def overwrites(self) -> tuple[int, ...]:
        """The inputs whose memory the result may take."""
        if self.repeats_work or len(self.outputs) != 1:
            return ()
        wanted = (self.result.shaped.count, self.result.element.byte_size)
        for argument, in_step in self._read_in_step.items():
            if in_step and (argument.shaped.count, argument.element.byte_size) == wanted:
                return (argument.index,)
        return ()
