"""Questions about the body of a group that its generator asks, both when planning and when emitting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ir.core.index import Position, flatten, symbolic_position
from ir.core.kernel import Elementwise, Movement, TensorOp
from ir.core.operation import Block, Op, Value
from ir.dialects import nn
from ir.support.lazy import Array


def is_cheap(op: Op) -> bool:
    """Whether each element of the result costs a few instructions, so that its consumer may compute it."""
    kinds = Elementwise | Movement | nn.Concat | nn.Pad | nn.Gather | nn.Iota | nn.Sizes | nn.Rotary
    return isinstance(op, kinds) and op.defines("compute")


def is_table(op: Op) -> bool:
    """Whether it is a function from bytes to bytes, given by its 256 values."""
    return isinstance(op, nn.Gather) and op.is_byte_table and constant_of(op.x) is not None


def constant_of(value: Value) -> Array | None:
    """The contents of a constant, or of a group's argument that is one."""
    group = value.owner.parent_op if isinstance(value.owner, Block) else None
    return (group.operands[value.index] if isinstance(group, nn.Fused) else value).constant


def decoders(op: Op) -> list[Op]:
    """The ops that make a matmul's weights from codes, in order; none if they are anything else."""
    coded = nn.DequantizeBlocks.behind(op.operands[1]) if isinstance(op, nn.MatMul) else None
    return [each for each in (coded, op.operands[1].producer) if coded and each]


def linear_layout(value: Value) -> tuple[Value, int, tuple[int, ...]] | None:
    """The argument that `value` is a strided view of, with the offset and strides in elements; else None."""
    variables, position = symbolic_position(value.shape)
    while isinstance(op := value.producer, Movement):
        position, value = op.source(position), op.operands[0]
    if op is not None:
        return None
    address = flatten(position, value.shape)
    strides = [address.stride(variable) for variable in variables]
    known = tuple(stride for stride in strides if stride is not None)
    return (value, address.constant, known) if len(known) == len(strides) else None


def only_argument(value: Value) -> Value:
    """The one argument of the group that `value` is computed from, such as the packed form of a weight."""
    pending = [value]
    while pending:
        value = pending.pop()
        if value.producer is None:
            return value
        pending += value.producer.operands
    raise AssertionError("the value depends on no argument")


def computing_ops(group: nn.Fused) -> Iterator[TensorOp]:
    """The ops of the body, without constants and whatever only describes a packed one."""
    described: set[Value] = set()
    for op in group.body.block:
        if isinstance(op, nn.Unpack | nn.Constant) or (op.operands and described.issuperset(op.operands)):
            described.update(op.results)
        elif isinstance(op, TensorOp):
            yield op


def moves_after(value: Value) -> list[Movement]:
    """The movements between `value` and the result of its group. Each moves all that follows from `value`."""
    assert value.producer is not None
    reached, moves = {value}, []
    op = value.producer.next
    while op is not None:
        if any(operand in reached for operand in op.operands):
            reached.update(op.results)
            if isinstance(op, Movement):
                moves.append(op)
        op = op.next
    return moves


def moved(position: Position, moves: Sequence[Movement]) -> Position:
    for move in moves:
        destination = move.destination(position)
        assert destination is not None
        position = destination
    return position


def structure_of(block: Block) -> str:
    """A text that is equal for bodies that compute the same thing."""
    numbers = {argument: number for number, argument in enumerate(block.arguments)}

    def key(op: Op) -> str:
        operands = tuple(numbers[operand] for operand in op.operands)
        numbers.update((result, len(numbers)) for result in op.results)
        attributes = sorted(f"{name}={value}" for name, value in op.attributes.items())
        return f"{op.name}{operands}{attributes}{[str(result.type) for result in op.results]}"

    return " ".join([*(str(argument.type) for argument in block.arguments), *map(key, block)])
