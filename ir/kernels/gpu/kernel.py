"""A kernel function for a GPU: its work-groups, their threads and the memory that those share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from ir.core.attributes import Attribute, IntegerAttr
from ir.core.facts import Trait
from ir.core.index import ZERO, Atom, Division, Index, Position, Scaled, Variable, unflatten
from ir.core.kernel import Function, KernelBuilder, Lanes, Number, Operator
from ir.core.operation import Op, Value
from ir.core.sizes import Size, UnknownSize, certainly, names_in, possibly
from ir.core.sizes.envelopes import bound_on
from ir.core.types import BF16, F16, F32, I32, INDEX, UI32, UI64, FloatType, MemRefType, TensorType, Type
from ir.dialects import arith, gpu, nn
from ir.kernels import approximations
from ir.kernels.builder.arithmetic import InstructionSet
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory, storage_type
from ir.kernels.fusion.kernel import GroupKernel, Launch
from ir.support.errors import UnsupportedError
from ir.target.gpu import INDEX_LIMIT, TOO_LARGE

ARGUMENT_BYTES = 1024
"""What all OpenCL devices take. A buffer needs 16 of them, and a size 4."""

_UNROLLED_TRIPS = 9
"""The longest loop that is written out: a 3 x 3 window."""
_WIDEST_ACCESS = 16
"""In bytes: four floats of a shared array are read at once."""

_INDEXED_AXES = "the axes that data has indexed, and that may be empty"

_INSTRUCTIONS = InstructionSet(vector_bytes=0, has_fma=True, has_extremes=False)
# PTX has no math library, and every device should agree.
_BUILT_IN = ("abs", "ceil", "floor", "round", "trunc", "sqrt", "exp", "erf", "tanh")
_APPROXIMATED = {"log": approximations.log, "log1p": approximations.log1p, "expm1": approximations.expm1}


def unrounded(element: Type) -> Type:
    """What holds a partial result of type `element`."""
    return F32 if element in (F16, BF16) else element


class _SharedMemory(Memory):
    def hints(self, index: Index) -> dict[str, Attribute]:
        steps = (index.constant, *(factor for _, factor in index.terms))
        return {"alignment": IntegerAttr(math.gcd(_WIDEST_ACCESS, *(step * self.element.byte_size for step in steps)))}


class GpuKernel(GroupKernel):
    """Runs as `groups` work-groups of `threads` threads, in one dimension. Each thread works on scalars.

    `groups` may be a named size, and must be 0 where the result is empty. The host computes each size that it reads.
    """

    _has_short_indices = True

    def __init__(self, group: nn.Fused, name: str, groups: int, threads: int) -> None:
        super().__init__(group, _INSTRUCTIONS)
        self.groups, self.threads = groups, threads
        self.resident_groups = 1
        self._name = name
        self._readable = list(self.inputs.values())
        self._written = TensorType(self.result.shape, self.result.element)
        self._shared: list[Memory] = []
        self._variables: dict[tuple[Value, int, int], Index] = {}
        self._sizes: dict[int, Value] = {}
        self._reaches = {groups: None}
        """Bounds on the magnitudes of its indices, where only a run can tell whether they fit."""
        self.thread = self._coordinate(gpu.ThreadId, threads)
        self.work_group = self._coordinate(gpu.BlockId, groups)

    def _coordinate(self, kind: type[gpu.Coordinate], count: int) -> Index:
        return self.variable(self.emit(kind, (), INDEX, attributes_of(kind, dimension="x")), 0, count - 1)

    def close(self, most_sizes: int) -> Launch:
        reads = [number for number, memory in enumerate(self._readable) if memory.value.users]
        buffers = [memory.value for memory in (*(self._readable[number] for number in reads), *self.outputs)]
        if len(self._sizes) > min(most_sizes, (ARGUMENT_BYTES - 16 * (len(buffers) + self.has_checks)) // 4):
            raise UnknownSize(f"a GPU kernel cannot take {len(buffers)} buffers and {len(self._sizes)} sizes")
        self.entry.set_arguments([*buffers, *self._sizes.values(), *(memory.value for memory in self._shared)])
        self.append(gpu.Return())
        function = gpu.Func.create(self._name, self.entry, len(self._shared), self.threads)
        if self.resident_groups > 1:
            function.resident_groups = self.resident_groups
        if not isinstance(self.groups, Size):
            function.known_grid_size = (self.groups, 1, 1)
        attributes: dict[str, object] = {"groups": self.groups}
        # A quotient by a name is a share of a count, as in a split sum. Bounding it again would be slow and loose.
        extents = [size for size in (*self._reaches, *self._sizes) if not _has_named_divisor(size)]
        counts = [2 * value.shaped.count for op in self.body for value in (*op.operands, *op.results)]
        if self._sizes or names_in(*extents, *counts):
            attributes |= {"sizes": list(self._sizes), "reach": bound_on([*extents, *counts])}
        return Launch(function, reads, [self._written], attributes, self.has_checks)

    # Values. Schedules write out their tiles, so each pure value is made once, in the outermost block that can.

    def _depth(self, value: Value) -> int:
        assert value.block is not None
        return self._blocks.index(value.block)

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[Value],
        type: Type,
        attributes: dict[str, Attribute] | None = None,
        depth: int = -1,
    ) -> Value:
        if Trait.PURE not in kind.traits:
            return super().emit(kind, operands, type, attributes, depth)
        depth = max(map(self._depth, operands), default=0)
        known, key = self._memos[depth], (kind, type, *operands, *(attributes or {}).values())
        found: Value | None = known.get(key)
        if found is None:
            found = known[key] = super().emit(kind, operands, type, attributes, depth)
        return found

    def function(self, name: Function, x: Lanes) -> Lanes:
        if name in _APPROXIMATED:
            return Lanes(self, _APPROXIMATED[name](self, self.cast(x, F32)).value, x.type)
        if name not in _BUILT_IN:
            raise UnsupportedError(f"the GPU kernels have no '{name}' function")
        return super().function(name, x)

    def binary(self, operator: Operator, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        if operator == "pow":
            if self._known.get(b.value) == 2:
                return a * a
            return Lanes(self, approximations.power(self, self.cast(a, F32), self.cast(b, F32)).value, a.type)
        if operator == "rem" and isinstance(a.type, FloatType):
            raise UnsupportedError("the GPU kernels have no remainder of floats")
        return super().binary(operator, a, b)

    multiply_high = KernelBuilder.multiply_high  # The `dsp` ops are the host's.

    # Indices.

    def number(self, value: int) -> Value:
        if not isinstance(value, Size):
            return super().number(value)
        # Sizes that differ only by a factor and a term share a parameter.
        if term := value.terms.get((), 0):
            return self.emit(arith.AddI, (self.number(value - term), self.number(term)), INDEX)
        if (factor := value.content) > 1:
            return self.emit(arith.MulI, (self.number(value // factor), self.number(factor)), INDEX)
        if value not in self._sizes:
            self._sizes[value] = self.entry.add_argument(INDEX)
        return self._sizes[value]

    def _require_31_bits(self, index: Index) -> None:
        # What is made of quotients by named sizes has only a loose bound. It is a place in a tensor, which is counted.
        tight = Index(index.constant, tuple(term for term in index.terms if not _divides_by_name(term[0])))
        for end in (-tight.low, tight.high):
            if isinstance(end, Size):
                self._reaches[end] = None
            elif end >= INDEX_LIMIT:
                raise UnsupportedError(TOO_LARGE)

    def variable(self, value: Value, low: int, high: int) -> Index:
        if (value, low, high) not in self._variables:
            self._variables[value, low, high] = Index.of(Variable(low, high, (value, self._depth(value))))
        return self._variables[value, low, high]

    def index_value(self, index: Index | int) -> Value:
        self._require_31_bits(Index.of(index))
        return super().index_value(index)

    def _term(self, atom: Atom, factor: int) -> tuple[Value, int]:
        if isinstance(atom, Division):
            self._require_31_bits(atom.dividend)
        return super()._term(atom, factor)

    def from_index(self, index: Index, type: Type) -> Lanes:
        return self.cast(super().from_index(index, I32), type)

    def to_index(self, x: Lanes, extent: int) -> Index:
        # A failed check doesn't stop the other threads, or this one: stay inside the buffer regardless.
        if isinstance(extent, Size) and possibly(extent < 1):
            self.remember(_INDEXED_AXES, {*(self.recall(_INDEXED_AXES) or ()), extent})
        return self._below(x, extent)

    def _below(self, x: Lanes, extent: int) -> Index:
        unsigned = self.cast(x, UI64 if x.type.byte_size == 8 else UI32)
        return super().to_index(self.minimum(unsigned, extent - 1), extent)

    def clamped(self, index: Index, extent: int) -> Index:
        """`index`, or the last of `extent` where it lies beyond. For threads whose result is not stored."""
        return index if certainly(index.high < extent) else self._below(self.from_index(index, UI32), extent)

    def named(self, index: Index, extent: int | None = None) -> Index:
        """`index` as a plain variable. A test around this code may have shown that it is below `extent`."""
        high = index.high if extent is None or certainly(index.high < extent) else extent - 1
        return self.variable(self.index_value(index), index.low, high)

    def split(self, index: Index, shape: Sequence[int]) -> Position:
        """Like `unflatten`, giving plain variables, which keep later arithmetic short."""
        return tuple(map(self.named, unflatten(index, shape), shape))

    # Memory.

    def _parameter(self, tensor: Value) -> Memory:
        type = MemRefType((tensor.shaped.count,), storage_type(tensor.element))
        return Memory(self, self.entry.add_argument(type), tensor.element)

    def _compute(self, value: Value, position: Position) -> Lanes:
        compute = partial(super()._compute, value, position)
        if value.producer is not None or not (axes := self.recall(_INDEXED_AXES)):
            return compute()
        # On an empty axis the check has failed, and there is no element to read in place of the one that it named.
        return self.inside((ZERO,) * len(axes), sorted(axes, key=str), compute, self.constant(0, value.element))

    def _buffer(self, count: int, element: Type, space: Attribute | None = None) -> Value:
        return self.entry.add_argument(MemRefType((count,), storage_type(unrounded(element)), memory_space=space))

    def shared(self, count: int, element: Type) -> Memory:
        """An array for the work-group."""
        self._shared.append(_SharedMemory(self, self._buffer(count, element, gpu.WORKGROUP), unrounded(element)))
        return self._shared[-1]

    def partials_out(self, count: int, element: Type) -> Memory:
        """The buffer that this kernel leaves for the group's next, in place of the group's result."""
        self._written = TensorType((count,), unrounded(element))
        self.outputs = [Memory(self, self._buffer(count, element), unrounded(element))]
        return self.outputs[0]

    def partials_in(self, count: int, element: Type) -> Memory:
        self._readable.append(Memory(self, self._buffer(count, element), unrounded(element)))
        return self._readable[-1]

    def barrier(self) -> None:
        """Every thread must reach it, so keep it out of branches."""
        self.append(gpu.Barrier())

    # Control flow.

    def iterate(
        self, count: Index | int, initial: Sequence[Lanes], step: Callable[[Index, Sequence[Lanes]], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        """Like `fold` over one extent, and never written out."""
        return super().fold([count], initial, lambda at, carried: step(at[0], carried))

    def fold(
        self,
        extents: Sequence[Index | int],
        initial: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
    ) -> Sequence[Lanes]:
        numbers = [each for each in extents if not isinstance(each, Index | Size)]
        if len(numbers) == len(extents) and math.prod(numbers) <= _UNROLLED_TRIPS:
            for position in itertools.product(*map(range, numbers)):
                initial = step(tuple(map(Index, position)), initial)
            return initial

        def inner(index: Index, carried: Sequence[Lanes]) -> Sequence[Lanes]:
            return self.fold(extents[1:], carried, lambda rest, values: step((index, *rest), values))

        return self.iterate(extents[0], initial, inner)

    def when_inside(self, position: Position, shape: Sequence[int], body: Callable[[], None]) -> None:
        """Run `body` where `position`, which is never negative, lies inside `shape`."""
        axes = list(zip(position, shape, strict=True))
        if any(certainly(index.low >= size) for index, size in axes):
            return
        tests = [self.from_index(index, UI32) < size for index, size in axes if possibly(index.high >= size)]
        if tests:
            self.choose(reduce(Lanes.__and__, tests).value, body)
        else:
            body()


def _has_named_divisor(size: int) -> bool:
    def operate(operation: str, a: tuple[bool, bool], b: tuple[bool, bool]) -> tuple[bool, bool]:
        """Each pair says whether a value has a name, and whether it has one in a divisor."""
        return a[0] or b[0], a[1] or b[1] or (operation == "floordiv" and b[0])

    return isinstance(size, Size) and size.fold(lambda _: (False, False), lambda _: (True, False), operate)[1]


def _divides_by_name(atom: Atom) -> bool:
    if isinstance(atom, Scaled):
        return _divides_by_name(atom.atom)
    if not isinstance(atom, Division) or atom.is_remainder:
        return False
    return isinstance(atom.divisor, Size) or any(_divides_by_name(inner) for inner, _ in atom.dividend.terms)
