"""If, Loop, Scan and sequences. What is known at compile time is inlined; the rest becomes `scf` ops on tensors."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.operation import Block, Op, Region, Value
from ir.core.types import I1, I64, Type, join_types
from ir.dialects import mem, scf
from ir.importers.onnx.node import Converters, Item, Node, TensorList
from ir.importers.onnx.ops.shapes import split_by
from ir.importers.onnx.ops.steps import (
    MOST_UNROLLED,
    Stepped,
    check_steady,
    check_unrollable,
    looped,
    repeated,
    types_of,
    values_of,
)
from ir.importers.onnx.proto import pb
from ir.importers.onnx.tensor import DependsOnInputs, Tensor, concat, stack
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items):
        raise UnsupportedError("a sequence that depends on a run-time condition is not supported")
    return tensors


def _truth(condition: Tensor) -> Value:
    if condition.count != 1 or condition.element != I1:
        raise Error(f"a condition must be one boolean, not {condition.value.type}")
    return condition.emit.build(mem.ToScalar, condition.value)


def _control_op(
    node: Node, kind: type[Op], operands: Sequence[Value], blocks: Sequence[Block], types: Sequence[Type]
) -> list[Tensor]:
    op = node.emit.build.op(kind, operands, result_types=types, regions=[Region([block]) for block in blocks])
    return [Tensor(node.emit, result) for result in op.results]


@converts("If")
def conditional(node: Node) -> Sequence[Item]:
    branches = [node.graph("then_branch"), node.graph("else_branch")]
    try:
        is_true = node.input().static().item()
    except DependsOnInputs as unknown:
        return _branch_at_run_time(node, branches, unknown.sources)
    return node.scope.run_subgraph(branches[0 if is_true else 1], [])


def _branch_at_run_time(node: Node, branches: Sequence[pb.GraphProto], sources: Sequence[Value]) -> list[Tensor]:
    blocks, types = [Block(), Block()], []
    for block, graph in zip(blocks, branches, strict=True):
        with node.emit.inside(block):
            results = _tensors(node.scope.run_subgraph(graph, []))
            node.emit.build.op(scf.Yield, values_of(results))
        types.append(types_of(results))
    if types[0] != types[1]:
        choices = " and ".join(f"({join_types(each)})" for each in types)
        raise DependsOnInputs(f"a run-time choice between {choices} is not supported", sources)
    return _control_op(node, scf.If, [_truth(node.input())], blocks, types[0])


@converts("Loop")
def loop(node: Node) -> Sequence[Item]:
    body, limit = node.graph("body"), node.optional(0)
    condition = node.optional(1) or node.emit.constant(True)
    states = [node.item(position) for position in range(2, len(node.proto.input))]
    count = None if limit is None else limit.known
    try:
        with node.scope.tentatively(undo=count is not None):
            if len(body.output) == 1 + len(states):
                return _while_loop(node, body, limit, condition, _tensors(states))
            if count is not None and count.item() > MOST_UNROLLED and _is_true(condition):
                return _counted_loop(node, body, count.item(), _tensors(states))
    except UnsupportedError:
        # A body whose shapes depend on the step can still be unrolled.
        if count is None:
            raise
    return _unrolled_loop(node, body, condition, states)


def _is_true(condition: Tensor) -> bool:
    known = condition.known
    return known is not None and bool(known.item())


def _counted_loop(node: Node, body: pb.GraphProto, count: int, states: list[Tensor]) -> list[Tensor]:
    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        goes_on, *results = _tensors(node.scope.run_subgraph(body, [number, node.emit.constant(True), *states]))
        if not _is_true(goes_on):
            raise UnsupportedError("scan outputs of a loop that may end early are not supported")
        return results[: len(states)], results[len(states) :]

    states, outputs = looped(node.emit, count, states, step)
    return states + outputs


def _while_loop(
    node: Node, body: pb.GraphProto, limit: Tensor | None, condition: Tensor, states: list[Tensor]
) -> list[Tensor]:
    emit = node.emit
    initial = [emit.constant(0, I64), condition.reshape(), *states]
    before, after = Block(types_of(initial)), Block(types_of(initial))
    with emit.inside(after):
        step, *carried = (Tensor(emit, argument) for argument in after.arguments)
        goes_on, *following = _tensors(node.scope.run_subgraph(body, [step, *carried]))
        check_steady(states, following)
        emit.build.op(scf.Yield, values_of([step + 1, goes_on.reshape(), *following]))
    with emit.inside(before):
        step, goes_on = (Tensor(emit, argument) for argument in before.arguments[:2])
        emit.build.op(scf.Condition, _truth(goes_on & (step < limit.reshape()) if limit else goes_on), before.arguments)
    return _control_op(node, scf.While, values_of(initial), [before, after], types_of(initial))[2:]


def _unrolled_loop(node: Node, body: pb.GraphProto, condition: Tensor, states: list[Item]) -> list[Item]:
    """The number of steps fixes the shapes of the results, so it must be known now."""
    limit = node.static_int(0, "trip count", default=None)
    steps: list[list[Tensor]] = []
    while (limit is None or len(steps) < limit) and condition.static("a loop condition").item():
        check_unrollable(len(steps) + 1)
        node.scope.spend(1)
        results = node.scope.run_subgraph(
            body, [node.emit.constant(len(steps), I64), node.emit.constant(True), *states]
        )
        (condition,), states = _tensors(results[:1]), results[1 : 1 + len(states)]
        steps.append(_tensors(results[1 + len(states) :]))
    if not steps and len(body.output) > 1 + len(states):
        raise UnsupportedError("the scan outputs of a loop with no steps are not supported")
    return [*states, *(stack(parts, 0) for parts in zip(*steps, strict=True))]


@converts("Scan")
def scan(node: Node) -> list[Tensor]:
    inputs, count = node.inputs if node.version > 8 else [], node.int("num_scan_inputs")
    if node.version > 8:
        return _scanned(node, inputs[:-count], inputs[-count:], "scan_input_directions")
    # Opset 8 has a batch axis in front of everything.
    if node.has_input(0):
        raise UnsupportedError("sequence lengths are not supported")
    inputs = [node.input(position) for position in range(1, len(node.proto.input))]
    items = ([each.at(0, item) for each in inputs] for item in range(inputs[0].shape[0]))
    runs = [_scanned(node, item[:-count], item[-count:], "directions") for item in items]
    return [stack(parts, 0) for parts in zip(*runs, strict=True)]


def _scanned(node: Node, states: list[Tensor], scanned: list[Tensor], directions: str) -> list[Tensor]:
    body, zeros = node.graph("body"), [0] * len(scanned)
    ways = zip(scanned, node.ints("scan_input_axes", zeros), node.ints(directions, zeros), strict=True)
    scanned = [(x.flip(x.axis(axis)) if backwards else x).move_axis(axis, 0) for x, axis, backwards in ways]
    lengths = {x.shape[0] for x in scanned}
    if len(lengths) != 1:
        raise Error("its scan inputs differ in length")
    if lengths == {0}:
        raise UnsupportedError("a scan with no steps is not supported")

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        results = _tensors(node.scope.run_subgraph(body, [*states, *(x.take(number) for x in scanned)]))
        return results[: len(states)], results[len(states) :]

    states, stacked = repeated(node.scope, lengths.pop(), states, step)
    zeros = [0] * len(stacked)
    ways = zip(stacked, node.ints("scan_output_axes", zeros), node.ints("scan_output_directions", zeros), strict=True)
    return [*states, *((y.flip(0) if backwards else y).move_axis(0, axis) for y, axis, backwards in ways)]


def _sequence(node: Node) -> list[Tensor]:
    found = node.item(0)
    if not isinstance(found, TensorList):
        raise Error("input 0 must be a sequence")
    return list(found)


def _position(node: Node, input: int, length: int, default: int) -> int:
    position = node.static_int(input, "position", default=default)
    if not -length <= position <= max(default, length - 1):
        raise Error(f"position {position} is out of range for a sequence of {length}")
    return position


@converts("OptionalHasElement")
def optional_has_element(node: Node) -> Tensor:
    return node.emit.constant(node.has_input(0))


@converts("SequenceEmpty", "SequenceConstruct")
def make_sequence(node: Node) -> TensorList:
    node.ignore("dtype")
    return TensorList(node.inputs if node.proto.input else ())


@converts("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return node.emit.constant(len(_sequence(node)), I64)


@converts("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    parts = _sequence(node)
    return parts[_position(node, 1, len(parts), -1)]


@converts("SequenceInsert")
def sequence_insert(node: Node) -> TensorList:
    parts = _sequence(node)
    parts.insert(_position(node, 2, len(parts), len(parts)), node.input(1))
    return TensorList(parts)


@converts("SequenceErase")
def sequence_erase(node: Node) -> TensorList:
    parts = _sequence(node)
    del parts[_position(node, 1, len(parts), -1)]
    return TensorList(parts)


@converts("ConcatFromSequence")
def concat_from_sequence(node: Node) -> Tensor:
    return (stack if node.flag("new_axis") else concat)(_sequence(node), node.int("axis"))


@converts("SplitToSequence")
def split_to_sequence(node: Node) -> TensorList:
    x, keeps_axis = node.input(), node.flag("keepdims", True) or node.has_input(1)
    axis = x.axis(node.int("axis", 0))
    sizes = node.static_ints(1, "split", default=[1])
    if not node.has_input(1) or node.input(1).rank == 0:
        whole, rest = divmod(x.shape[axis], sizes[0])
        node.scope.spend(whole)
        sizes = sizes * whole + [rest] * bool(rest)
    return TensorList(part if keeps_axis else part.squeeze(axis) for part in split_by(x, axis, sizes))
