"""If, Loop, Scan and sequences. What is known at compile time is inlined; the rest becomes `scf` ops on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

import onnx

from ir.core.operation import Block, Region, Value
from ir.core.types import I1, I64, join_types
from ir.dialects import mem, rt, scf
from ir.importers.onnx.dtypes import element_type
from ir.importers.onnx.files import InvalidModel
from ir.importers.onnx.node import Converters, Item, Node, TensorList
from ir.importers.onnx.ops.shapes import split_by
from ir.importers.onnx.ops.steps import MOST_UNROLLED, Stepped, check_steady, check_unrollable, looped, repeated
from ir.importers.onnx.tensor import DependsOnInputs, Tensor, concat, release_operands, stack, types_of, values_of
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_BRANCHES = ("then_branch", "else_branch")


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items):
        raise UnsupportedError("a sequence that depends on a run-time condition is not supported")
    return tensors


def _condition(x: Tensor) -> Tensor:
    if x.count != 1 or x.element != I1:
        raise Error(f"a condition must be one boolean, not {x.value.type}")
    return x.reshape()


def _truth(condition: Tensor) -> Value:
    return condition.emit.build(mem.ToScalar, _condition(condition).value)


def _is_misfit(failure: Error) -> bool:
    """Whether a subgraph has failed only for the shapes at hand. ONNX makes that an error only if it runs."""
    return not isinstance(failure, UnsupportedError | InvalidModel)


def _stop_if(runs: Tensor, part: str, failure: Error) -> None:
    runs.emit.build.op(rt.Check, _truth(~runs), message=f"its {part} cannot run on these shapes: {failure}")


@converts("If")
def conditional(node: Node) -> Sequence[Item]:
    branches = [node.graph(name) for name in _BRANCHES]
    try:
        is_true = _condition(node.input()).static().item()
    except DependsOnInputs as unknown:
        return _branch_at_run_time(node, branches, unknown.sources)
    return node.scope.run_subgraph(branches[0 if is_true else 1], [])


def _branch_at_run_time(node: Node, branches: Sequence[onnx.GraphProto], sources: Sequence[Value]) -> Sequence[Item]:
    built: list[tuple[Block, list[Item]]] = []
    misfits: list[Error] = []
    for name, graph, is_taken in zip(_BRANCHES, branches, (node.input(), ~node.input()), strict=True):
        try:
            with node.emit.inside(block := Block()):
                built.append((block, node.scope.run_subgraph(graph, [])))
        except Error as failure:
            if not _is_misfit(failure):
                raise
            _stop_if(is_taken, name, failure)
            misfits.append(failure)
    if not built:
        raise Error(f"neither branch can run on these shapes: {misfits[0]}; {misfits[1]}")
    if misfits:
        # A run that gets past the check takes the other branch.
        ((block, items),) = built
        for op in list(block):
            node.emit.build.block.append(op.detach())
        return items
    types = [types_of(_tensors(items)) for _, items in built]
    if types[0] != types[1]:
        choices = " and ".join(f"({join_types(each)})" for each in types)
        raise DependsOnInputs(f"a run-time choice between {choices} is not supported", sources)
    for block, items in built:
        with node.emit.inside(block):
            node.emit.build.op(scf.Yield, values_of(_tensors(items)))
    regions = [Region([block]) for block, _ in built]
    branch = node.emit.build.op(scf.If, _truth(node.input()), result_types=types[0], regions=regions)
    return node.emit.tensors(branch.results)


@converts("Loop")
def loop(node: Node) -> Sequence[Item]:
    body, limit = node.graph("body"), node.optional(0)
    starts = _condition(node.optional(1) or node.emit.constant(True))
    states = [node.item(position) for position in range(2, len(node.proto.input))]
    if len(body.output) <= len(states):
        raise InvalidModel(f"its body needs at least {1 + len(states)} outputs, but has {len(body.output)}")
    count = None if limit is None or limit.known is None else node.static_int(0, "trip count")
    if (count is not None and count <= 0) or _is_true(~starts):
        arguments = [node.emit.constant(0, I64), starts, *states]
        return [*states, *_no_steps(node, body, arguments, 1 + len(states))]
    try:
        with nullcontext() if count is None else node.scope.tentatively():
            if len(body.output) == 1 + len(states):
                return _while_loop(node, body, limit, starts, _tensors(states))
            if count is not None and count > MOST_UNROLLED and _is_true(starts):
                return _counted_loop(node, body, count, _tensors(states))
    except UnsupportedError:
        # A body whose shapes depend on the step can still be unrolled.
        if count is None:
            raise
    return _unrolled_loop(node, body, starts, states)


def _no_steps(node: Node, body: onnx.GraphProto, arguments: Sequence[Item], first: int) -> list[Tensor]:
    """Empty scan outputs, from the body's output `first` on. If it can't be built, they have their declared types."""
    try:
        with node.scope.tentatively(), node.emit.inside(block := Block()):
            outputs = _tensors(node.scope.run_subgraph(body, arguments)[first:])
        release_operands(block)
        types = [(y.shape, y.element) for y in outputs]
    except InvalidModel:
        raise
    except Error:
        declared = (info.type.tensor_type for info in body.output[first:])
        types = [(tuple(size.dim_value for size in y.shape.dim), element_type(y.elem_type)) for y in declared]
    return [node.emit.full([0, *shape], 0, element) for shape, element in types]


def _is_true(condition: Tensor) -> bool:
    known = condition.known
    return known is not None and bool(known.item())


def _counted_loop(node: Node, body: onnx.GraphProto, count: int, states: list[Tensor]) -> list[Tensor]:
    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        goes_on, *results = _tensors(node.scope.run_subgraph(body, [number, node.emit.constant(True), *states]))
        if not _is_true(goes_on):
            raise UnsupportedError("scan outputs of a loop that may end early are not supported")
        return results[: len(states)], results[len(states) :]

    states, outputs = looped(node.emit, count, states, step)
    return states + outputs


def _while_loop(
    node: Node, body: onnx.GraphProto, limit: Tensor | None, condition: Tensor, states: list[Tensor]
) -> list[Tensor]:
    emit = node.emit
    initial = [emit.constant(0, I64), condition, *states]
    before, after = Block(types_of(initial)), Block(types_of(initial))
    try:
        with emit.inside(after):
            step, *carried = emit.tensors(after.arguments)
            goes_on, *following = _tensors(node.scope.run_subgraph(body, [step, *carried]))
            check_steady(states, following)
            emit.build.op(scf.Yield, values_of([step + 1, _condition(goes_on), *following]))
    except Error as failure:
        runs = condition & (limit.reshape() > 0) if limit else condition
        if not _is_misfit(failure) or _is_true(runs):
            raise
        _stop_if(runs, "body", failure)
        return states
    with emit.inside(before):
        step, goes_on = emit.tensors(before.arguments[:2])
        emit.build.op(scf.Condition, _truth(goes_on & (step < limit.reshape()) if limit else goes_on), before.arguments)
    regions = [Region([before]), Region([after])]
    loop = emit.build.op(scf.While, values_of(initial), result_types=types_of(initial), regions=regions)
    return emit.tensors(loop.results[2:])


def _unrolled_loop(node: Node, body: onnx.GraphProto, condition: Tensor, states: list[Item]) -> list[Item]:
    """The number of steps fixes the shapes of the results, so it must be known now."""
    limit = node.static_int(0, "trip count", default=None)
    steps: list[list[Tensor]] = []
    while (limit is None or len(steps) < limit) and _condition(condition).static("a loop condition").item():
        check_unrollable(len(steps) + 1)
        node.scope.spend(1)
        number = node.emit.constant(len(steps), I64)
        results = node.scope.run_subgraph(body, [number, node.emit.constant(True), *states])
        (condition,), states = _tensors(results[:1]), results[1 : 1 + len(states)]
        steps.append(_tensors(results[1 + len(states) :]))
    return [*states, *(stack(parts, 0) for parts in zip(*steps, strict=True))]


@converts("Scan", positive=["num_scan_inputs"])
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

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        results = _tensors(node.scope.run_subgraph(body, [*states, *(x.take(number) for x in scanned)]))
        return results[: len(states)], results[len(states) :]

    if lengths == {0}:
        items = [node.emit.full(x.shape[1:], 0, x.element) for x in scanned]
        stacked = _no_steps(node, body, [*states, *items], len(states))
    else:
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
