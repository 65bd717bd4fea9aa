"""SSA values, operations, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from ir.core.attribute_base import Attribute
from ir.core.descriptors import AttributeField, OperandField, RegionField, ResultField
from ir.core.facts import Access, DialectFacts, Trait
from ir.core.types import ShapedType, Type, element_of
from ir.support.diagnostics import DiagnosticError
from ir.support.lazy import Array
from ir.support.location import UNKNOWN, Location

MAX_NESTING = 100
"""The most that the parser reads of regions inside regions, and of brackets inside one type, attribute or location."""

OpT = TypeVar("OpT", bound="Op")


class Value:
    """The result of an op, or the argument of a block."""

    __slots__ = ("index", "owner", "type", "users")

    def __init__(self, type: Type, owner: Op | Block, index: int) -> None:
        self.type = type
        self.owner = owner
        self.index = index
        self.users: dict[Op, int] = {}
        """Each op that reads this value, with the number of its operands that do."""

    @property
    def producer(self) -> Op | None:
        return self.owner if isinstance(self.owner, Op) else None

    @property
    def block(self) -> Block | None:
        return self.owner.parent if isinstance(self.owner, Op) else self.owner

    @property
    def has_one_use(self) -> bool:
        return len(self.users) == 1 and next(iter(self.users.values())) == 1

    @property
    def shaped(self) -> ShapedType:
        """The type, where it is known to be a tensor, a memref or a vector."""
        assert isinstance(self.type, ShapedType), self.type
        return self.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shaped.shape

    @property
    def element(self) -> Type:
        return element_of(self.type)

    @property
    def device(self) -> str:
        return self.shaped.device

    @property
    def constant(self) -> Array | None:
        """The value, if it is known at compile time."""
        op = self.owner
        if isinstance(op, Op) and Trait.CONSTANT in op.traits:
            known: Array = op.evaluate()
            return known
        return None

    def replace_with(self, other: Value) -> None:
        """Make every user read `other` instead."""
        for user in list(self.users):
            user.replace_operand(self, other)

    def __repr__(self) -> str:
        return f"<value {self.index} of {self.owner!r}: {self.type}>"


class Effect(NamedTuple):
    value: Value
    access: Access


class Executor(Protocol):
    """The interpreter, as `Op.execute` sees it.

    Tensors and vectors are NumPy arrays, scalars are NumPy scalars (an `index` is a Python int), and a
    memref is a writable NumPy view of its memory.
    """

    state: dict[Any, Any]
    """What lasts for the whole run, under keys of the op's choice."""
    sizes: dict[str, int]
    """The value of each named size that has one."""

    def size(self, size: int) -> int:
        """The number that a size comes to."""

    def raise_capacity(self, most: int, count: int) -> None:
        """If `most` is a capacity that may grow, start the run again with room for `count`."""

    def run_region(self, region: Region, arguments: Sequence[Any]) -> Sequence[Any]:
        """Run a region, and give the operands of its terminator."""

    def call(self, function: Op, arguments: Sequence[Any]) -> Sequence[Any]: ...

    def symbol(self, user: Op, name: str) -> Op: ...


class Op:
    """An operation. A subclass defines one kind of op: its fields, its meaning and its lowering."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "attributes",
        "location",
        "next",
        "operands",
        "parent",
        "previous",
        "regions",
        "results",
    )

    name: str = ""
    dialect: ClassVar[DialectFacts | None] = None
    syntax: ClassVar[str | None] = None
    traits: ClassVar[frozenset[Trait]] = frozenset()
    operand_fields: ClassVar[tuple[OperandField[Any], ...]] = ()
    result_fields: ClassVar[tuple[ResultField[Any], ...]] = ()
    attribute_fields: ClassVar[dict[str, AttributeField[Any]]] = {}
    region_fields: ClassVar[tuple[RegionField[Region], ...]] = ()

    successors: tuple[Block, ...] = ()

    def __init__(
        self,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
        location: Location = UNKNOWN,
    ) -> None:
        """Make a detached op, unchecked. `Builder` is the friendly way."""
        self.operands = tuple(operands)
        for operand in self.operands:
            users = operand.users
            users[self] = users.get(self, 0) + 1
        self.results = tuple([Value(type, self, index) for index, type in enumerate(result_types)])
        self.attributes = {} if attributes is None else attributes
        self.regions = tuple(regions)
        for region in regions:
            region.parent = self
        self.location = location
        self.parent: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None

    # What an op's definition may say. `build` is a `Builder`, which is defined in terms of this class.

    def infer(self) -> Type | Sequence[Type] | None:
        """The result types, or None where they can't be derived. Raises `self.error` on bad operands."""
        return None

    def verify(self) -> None:
        """Raise `self.error` if the op is wrong. Its fields and its regions have been checked."""

    def evaluate(self, *operands: Any, **unused: Any) -> Any:
        """The NumPy meaning: one value for one result, else a sequence. Absent operands are left out."""
        raise self.error("cannot be interpreted")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        """Like `evaluate`, for ops that run regions, call functions or keep state."""
        outcome = self.evaluate(*operands)
        return (outcome,) if len(self.results) == 1 else outcome or ()

    def simplify(self, build: Any) -> Value | Sequence[Value] | None:
        """For `canonicalize`: simpler values that equal the results, or None."""
        return None

    def legalize(self, build: Any) -> Value | Sequence[Value] | None:
        """The early lowering hook: the results in terms of other pure ops, or None to stay."""
        return None

    def lower(self, build: Any) -> Value | Sequence[Value] | None:
        """The late lowering hook, after memory is planned: the replacement results, or None to stay."""
        return None

    def effects(self) -> list[Effect]:
        """What the op itself does to the memory behind its operands; its regions' ops speak for themselves."""
        if not self.operand_fields:
            return [Effect(operand, Access.ANY) for operand in self.operands]
        return [
            Effect(operand, field.access)
            for field in self.operand_fields
            for operand in field.values(self)
            if field.access
        ]

    def aliases(self) -> list[tuple[Value, Value]]:
        """Pairs (value, source) where the value may share the source's memory, and so extends its life."""
        return [
            (result, source)
            for field in self.result_fields
            if field.view_of
            for result, source in zip(field.values(self), field.view_of.values(self), strict=False)
        ]

    # Facts that follow from the definition.

    @classmethod
    def defines(cls, hook: str) -> bool:
        """Whether this kind of op has its own version of one of the hooks above."""
        return getattr(cls, hook, None) is not getattr(Op, hook, None)

    @property
    def is_pure(self) -> bool:
        """Whether the op may be removed when unused, and merged with an equal one."""
        if Trait.PURE in self.traits:
            return True
        return Trait.RECURSIVE in self.traits and all(
            op.is_pure or (Trait.TERMINATOR in op.traits and not op.regions)
            for region in self.regions
            for block in region.blocks
            for op in block
        )

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def label(self) -> str:
        """The source model's name for this op, or else the op's own."""
        return next(iter(self.location.names), self.name)

    def error(self, message: str) -> DiagnosticError:
        return DiagnosticError(f"'{self.name}' op {message}", self.location, self)

    # Navigation.

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent_op if self.parent else None

    def ancestors(self) -> Iterator[Op]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def walk(self) -> Iterator[Op]:
        """This op and all inside it, parents first. The current op may be erased or replaced."""
        yield self
        stack = [iter(block) for region in reversed(self.regions) for block in reversed(region.blocks)]
        while stack:
            for op in stack[-1]:
                yield op
                if op.regions and op.parent is not None:
                    stack += [iter(block) for region in op.regions[::-1] for block in region.blocks[::-1]]
                    break
            else:
                stack.pop()

    def find_all(self, kind: type[OpT]) -> list[OpT]:
        return [op for op in self.walk() if isinstance(op, kind)]

    # Mutation.

    def set_operands(self, operands: Iterable[Value]) -> None:
        replacements = tuple(operands)
        for operand in self.operands:
            operand.users.pop(self, None)
        self.operands = replacements
        for operand in replacements:
            operand.users[self] = operand.users.get(self, 0) + 1

    def replace_operand(self, old: Value, new: Value) -> None:
        operands, at = list(self.operands), -1
        if count := old.users.pop(self, 0):
            for _ in range(count):
                at = operands.index(old, at + 1)
                operands[at] = new
            self.operands = tuple(operands)
            new.users[self] = new.users.get(self, 0) + count

    def detach(self) -> Self:
        """Take the op out of its block, keeping its operands and users."""
        block = self.parent
        if block is not None:
            if self.previous is None:
                block.first = self.next
            else:
                self.previous.next = self.next
            if self.next is None:
                block.last = self.previous
            else:
                self.next.previous = self.previous
            self.parent = self.previous = self.next = None
        return self

    def erase(self) -> None:
        """Afterwards neither it nor any op inside it has a parent, which is how a worklist knows to skip them."""
        assert not any(result.users for result in self.results), f"{self!r} is still in use"
        for op in list(self.walk()) if self.regions else (self,):
            op.set_operands(())
            op.detach()

    def replace_with(self, values: Value | Sequence[Value]) -> None:
        """Redirect the results' users to `values`, and erase the op."""
        for result, value in zip(self.results, (values,) if isinstance(values, Value) else values, strict=True):
            result.replace_with(value)
        self.erase()

    def clone(self, mapping: dict[Value, Value] | None = None) -> Self:
        """A detached deep copy. Operands go through `mapping`, which gains the copy's values."""
        mapping = {} if mapping is None else mapping
        blocks: dict[Block, Block] = {}
        copy = self._copy(mapping, blocks)
        if self.regions:
            # Blocks and values may be used before they are defined.
            for op in copy.walk():
                if op.successors:
                    op.successors = tuple(blocks.get(block, block) for block in op.successors)
                if op is not copy and any(operand in mapping for operand in op.operands):
                    op.set_operands(mapping.get(operand, operand) for operand in op.operands)
        return copy

    def _copy(self, mapping: dict[Value, Value], blocks: dict[Block, Block]) -> Self:
        regions = []
        for region in self.regions:
            for block in region.blocks:
                blocks[block] = Block(argument.type for argument in block.arguments)
                blocks[block].argument_locations = dict(block.argument_locations)
                mapping.update(zip(block.arguments, blocks[block].arguments, strict=True))
            for block in region.blocks:
                for op in block:
                    blocks[block].append(op._copy(mapping, blocks))
            regions.append(Region(blocks[block] for block in region.blocks))
        operands = [mapping.get(operand, operand) for operand in self.operands]
        types = [result.type for result in self.results]
        copy = type(self)(operands, types, dict(self.attributes), regions, self.location)
        vars(copy).update(vars(self))
        mapping.update(zip(self.results, copy.results, strict=True))
        return copy

    def __repr__(self) -> str:
        return f"<{self.name}{''.join(f' {name!r}' for name in self.location.names[:1])}>"


class UnregisteredOp(Op):
    """An op that Graft does not model, kept as it came. Each instance has its own `name`."""

    properties: Attribute | None = None

    def aliases(self) -> list[tuple[Value, Value]]:
        return [(result, operand) for result in self.results for operand in self.operands]


class Block:
    """A list of ops, with arguments."""

    __slots__ = ("argument_locations", "arguments", "first", "last", "parent")

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type, self, index) for index, type in enumerate(argument_types)]
        self.argument_locations: dict[int, Location] = {}
        self.parent: Region | None = None
        self.first: Op | None = None
        self.last: Op | None = None

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent if self.parent else None

    @property
    def terminator(self) -> Op:
        assert self.last is not None
        return self.last

    def __iter__(self) -> Iterator[Op]:
        """The current op may be erased or moved; ops inserted right after it are not visited."""
        op = self.first
        while op is not None:
            following = op.next
            yield op
            op = following

    def __reversed__(self) -> Iterator[Op]:
        op = self.last
        while op is not None:
            preceding = op.previous
            yield op
            op = preceding

    def add_argument(self, type: Type) -> Value:
        self.arguments.append(Value(type, self, len(self.arguments)))
        return self.arguments[-1]

    def set_arguments(self, arguments: Iterable[Value]) -> None:
        """Drop or reorder arguments."""
        self.arguments, self.argument_locations = list(arguments), {}
        for index, argument in enumerate(self.arguments):
            argument.index = index

    def insert(self, op: OpT, before: Op | None) -> OpT:
        """Put a detached op before `before`, or at the end."""
        assert op.parent is None
        previous = self.last if before is None else before.previous
        op.parent, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op
        return op

    def append(self, op: OpT) -> OpT:
        return self.insert(op, None)


class Region:
    """A list of blocks, owned by an op."""

    __slots__ = ("blocks", "parent")

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks: list[Block] = []
        self.parent: Op | None = None
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> Block:
        block.parent = self
        self.blocks.append(block)
        return block

    @property
    def block(self) -> Block:
        """The entry block."""
        return self.blocks[0]


def is_constant(value: Value) -> bool:
    """Unlike `Value.constant`, this reads no weights."""
    return isinstance(value.owner, Op) and Trait.CONSTANT in value.owner.traits
