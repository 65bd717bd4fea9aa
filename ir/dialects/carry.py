"""Values that last from one run to the next, such as a decoder's cache. They lie in a pool that the caller owns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import ELEMENTS, SIZE, SYMBOL, TYPE
from ir.core.constraints import BUFFER, tensor
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, optional_attribute, result
from ir.core.module import ModuleOp, enclosing_module
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import Size, equal, named, names_in, possibly, substitute
from ir.core.symbols import lookup
from ir.core.types import HOST, ShapedType, TensorType
from ir.dialects.rt.simulator import bytes_of, typed
from ir.support.lazy import Array, np

dialect = Dialect("carry", "Values that last from one run to the next.")


@dialect.op("length")
class Length(Op):
    """A named size that the state keeps. It starts at 0, and a run that succeeds leaves it at `after`.

    The carried values have room for `capacity`, which is a number or a name that the JIT raises.
    """

    dimension = attribute(str)
    after = attribute(SIZE)
    capacity = attribute(SIZE)

    @property
    def capacity_name(self) -> str | None:
        return self.capacity.name if isinstance(self.capacity, Size) else None

    def verify(self) -> None:
        if isinstance(self.capacity, Size) and self.capacity_name is None:
            raise self.error(f"needs a number or a name for its capacity, but got {self.capacity}")


@dialect.op("value", traits=[Trait.SYMBOL])
class Declaration(Op):
    """A tensor that the state keeps for the model's `input`. It starts as `initial`, or else as zeros.

    With `axis`, which must be a `carry.length`, it is stored with that axis at its capacity, so that appending moves
    nothing. It is then read and written with that room, and may lie on a device.
    """

    sym_name = attribute(str)
    input = attribute(str)
    type = attribute(TYPE)
    axis = optional_attribute(int)
    initial = optional_attribute(ELEMENTS)

    @property
    def tensor_type(self) -> TensorType:
        assert isinstance(self.type, TensorType)
        return self.type

    @property
    def room(self) -> TensorType:
        """The largest that it can become."""
        type = self.tensor_type
        capacities = {each.dimension: each.capacity for each in lengths_of(enclosing_module(self))}
        return type.with_shape(
            substitute(size, capacities) if self.axis in (None, axis) else size for axis, size in enumerate(type.shape)
        )

    def verify(self) -> None:
        type = self.type
        if not isinstance(type, TensorType) or not type.is_sized:
            raise self.error(f"needs a tensor type of known shape, but got '{type}'")
        if self.initial is not None and self.initial.type != type:
            raise self.error(f"is a '{type}', but its initial value is a '{self.initial.type}'")
        if self.axis is None and type.device != HOST:
            raise self.error(f"needs an `axis` to lie on {type.device}")
        lengths = [named(each.dimension) for each in lengths_of(enclosing_module(self))]
        if self.axis is not None and not (0 <= self.axis < type.rank and type.shape[self.axis] in lengths):
            raise self.error(f"needs a 'carry.length' for axis {self.axis}")


class Access(Op):
    symbol = attribute(SYMBOL)

    @property
    def declaration(self) -> Declaration:
        found = lookup(self, self.symbol)
        if not isinstance(found, Declaration):
            raise self.error(f"'{self.symbol}' does not reference a 'carry.value'")
        return found

    def check_type(self, type: ShapedType, wanted: ShapedType) -> None:
        """Versions put numbers for names, so the sizes need only be able to agree."""
        is_alike = (type.element, type.rank, type.device) == (wanted.element, wanted.rank, wanted.device)
        if not is_alike or not type.is_sized or not all(map(possibly, map(equal, type.shape, wanted.shape))):
            raise self.error(f"has the type '{type}', but @{self.symbol} needs '{wanted}'")

    def memory(self, executor: Executor) -> Array:
        if (declaration := self.declaration) not in executor.state:
            raise self.error("can be interpreted only as part of the model's entry")
        memory: Array = executor.state[declaration]
        return memory


@dialect.op("read")
class Read(Access):
    """A carried value, as the last run left it. From `bufferize` on, the result is the memory that holds it."""

    value = result(BUFFER)

    def verify(self) -> None:
        declaration, type = self.declaration, self.value.shaped
        if isinstance(type, TensorType):
            self.check_type(type, declaration.tensor_type if declaration.axis is None else declaration.room)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        type = self.value.shaped
        array = typed(self, self.memory(executor), 0, type.with_shape(map(executor.size, type.shape)))
        return (array.copy() if isinstance(type, TensorType) else array,)


@dialect.op("write")
class Write(Access):
    """The value that the next run reads. It is stored last, so that a run which fails changes nothing.

    With `in_place`, an op that changes only a part of what was read does so where it lies, as soon as it runs.
    """

    value = operand(tensor())
    in_place = attribute(bool, default=False)

    def verify(self) -> None:
        declaration = self.declaration
        after = {each.dimension: each.after for each in lengths_of(enclosing_module(self))}
        following = declaration.tensor_type.with_shape(substitute(n, after) for n in declaration.tensor_type.shape)
        self.check_type(self.value.shaped, following if declaration.axis is None else declaration.room)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        data = bytes_of(np.ascontiguousarray(operands[0]))
        self.memory(executor)[: data.size] = data
        return ()


def lengths_of(module: ModuleOp) -> list[Length]:
    return [op for op in module.block if isinstance(op, Length)]


def declarations_of(module: ModuleOp) -> list[Declaration]:
    return [op for op in module.block if isinstance(op, Declaration)]


def own_names(module: ModuleOp) -> frozenset[str]:
    """The lengths and their capacities, to which the state gives their values."""
    return names_in(*(size for each in lengths_of(module) for size in (named(each.dimension), each.capacity)))


def is_appending(old: Value, new: Value) -> bool:
    """Whether `new` replaces `old`, a carried value with room to grow that nothing else reads."""
    read = old.producer
    if not (isinstance(read, Read) and old.has_one_use and read.declaration.axis is not None):
        return False
    return any(isinstance(user, Write) and user.symbol == read.symbol for user in new.users)
