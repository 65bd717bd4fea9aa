"""If, Loop, Scan and sequences. What is known at compile time is inlined; the rest becomes `scf` ops on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import onnx

from ir.core.operation import Block, Region, Value
from ir.core.sizes import equal, maximum, named
from ir.core.types import I1, I64, Type, join_types
from ir.dialects import mem, scf
from ir.importers.onnx.dtypes import element_type
from ir.importers.onnx.files import InvalidModel
from ir.importers.onnx.node import Converters, Item, Node, TensorList
from ir.importers.onnx.ops.shapes import split_by
from ir.importers.onnx.ops.unrolling import MOST_UNROLLED, check_unrollable, repeated
from ir.importers.vocabulary.open_loops import open_loop
from ir.importers.vocabulary.steps import Stepped, looped
from ir.importers.vocabulary.tensor import (
    DependsOnInputs,
    Tensor,
    TensorBuilder,
    concat,
    release_operands,
    stack,
    types_of,
    values_of,
)
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_BRANCHES = ("then_branch", "else_branch")


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items):
        raise UnsupportedError("a sequence that depends on a run-time condition is not supported")
    return tensors


def _condition(x: Tensor) -> Tensor:
    x.emit.require(x.element == I1 and equal(x.count, 1), f"a condition must be one boolean, not {x.value.type}")
    return x.reshape()


def _is_misfit(failure: Error) -> bool:
    """Whether a subgraph has failed only for the shapes at hand. ONNX makes that an error only if it runs."""
    return not isinstance(failure, UnsupportedError | InvalidModel)


def _stop_if(runs: Tensor, part: str, failure: Error) -> None:
    runs.emit.check(~runs, f"its {part} cannot run on these shapes: {failure}")


@converts("If")
def conditional(node: Node) -> Sequence[Item]:
    branches, condition = [node.graph(name) for name in _BRANCHES], _condition(node.input())
    try:
        is_true = condition.static().item()
    except DependsOnInputs as unknown:
        return _branch_at_run_time(node, condition, branches, unknown.sources)
    return node.scope.run_subgraph(branches[0 if is_true else 1], [])


def _branch_at_run_time(
    node: Node, condition: Tensor, branches: Sequence[onnx.GraphProto], sources: Sequence[Value]
) -> Sequence[Item]:
    emit, formula = node.emit, condition.sizes
    premises = (True, True) if formula is None else (formula.item() >= 1, formula.item() <= 0)
    built: list[tuple[Block, list[Item]]] = []
    misfits: list[Error] = []
    for name, graph, premise, is_taken in zip(_BRANCHES, branches, premises, (condition, ~condition), strict=True):
        try:
            with emit.inside(block := Block()):
                emit.facts = emit.facts.given(premise)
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
        emit.splice(built[0][0])
        return built[0][1]
    sides = [_tensors(items) for _, items in built]
    is_alike = [(y.rank, y.element) for y in sides[0]] == [(y.rank, y.element) for y in sides[1]]
    if not is_alike and formula is not None:
        # PyTorch exports `squeeze` as a choice between two ranks.
        chosen = 0 if emit.decide(premises[0], "the branch that the shapes choose") else 1
        release_operands(built[1 - chosen][0])
        emit.splice(built[chosen][0])
        return built[chosen][1]
    if not is_alike or (types_of(sides[0]) != types_of(sides[1]) and emit.pinned.issuperset(sources)):
        choices = " and ".join(f"({join_types(types_of(side))})" for side in sides)
        raise DependsOnInputs(f"a run-time choice between {choices} is not supported", sources)
    blocks = [block for block, _ in built]
    types = _yield_alike(emit, blocks, sides)
    regions = [Region([block]) for block in blocks]
    branch = emit.build.op(scf.If, emit.build(mem.ToScalar, condition.value), result_types=types, regions=regions)
    return emit.tensors(branch.results)


def _yield_alike(emit: TensorBuilder, blocks: Sequence[Block], sides: Sequence[Sequence[Tensor]]) -> list[Type]:
    """End both branches. Where their sizes differ, each gives its own to one name."""
    pairs = [list(zip(a.shape, b.shape, strict=True)) for a, b in zip(*sides, strict=True)]
    names: dict[tuple[int, int], str] = {}
    for number, shape in enumerate(pairs):
        for axis, pair in enumerate(shape):
            if pair[0] != pair[1] and pair not in names:
                names[pair] = emit.fresh_name(f"value{number}_size{axis}")
    for position, (block, side) in enumerate(zip(blocks, sides, strict=True)):
        with emit.inside(block):
            for pair, name in names.items():
                emit.define(name, emit.constant(pair[position], I64).value, pair[position])
            shapes = ([named(names[pair]) if pair in names else pair[0] for pair in shape] for shape in pairs)
            results = [y.ensure_shape(shape) for y, shape in zip(side, shapes, strict=True)]
            emit.build.op(scf.Yield, values_of(results))
    emit.defined |= {name: maximum(*pair) for pair, name in names.items()}
    return types_of(results)


@converts("Loop")
def loop(node: Node) -> Sequence[Item]:
    emit, body = node.emit, node.graph("body")
    limit = node.scalar(0, "trip count") if node.has_input(0) else None
    starts = _condition(node.optional(1) or emit.constant(True))
    states = [node.item(position) for position in range(2, len(node.proto.input))]
    if len(body.output) <= len(states):
        raise InvalidModel(f"its body needs at least {1 + len(states)} outputs, but has {len(body.output)}")
    count = None if limit is None or limit.known is None else node.static_int(0, "trip count")
    no_steps = [emit.constant(0, I64), starts, *states]
    if (count is not None and count <= 0) or _is_true(~starts):
        return [*states, *_no_steps(node, body, no_steps, 1 + len(states))]
    if limit is None or count is not None:
        try:
            return _loop_of_fixed_shapes(node, body, count, starts, states)
        except UnsupportedError as refusal:
            if isinstance(refusal, DependsOnInputs) and emit.pinned.issuperset(refusal.sources):
                raise
    elif len(body.output) > 1 + len(states):
        limit.check_not_pinned("'trip count'")
    if limit is None and _is_true(starts) and _never_ends(body):
        raise UnsupportedError("a loop that never ends is not supported")
    try:
        return _loop_of_any_shapes(node, body, limit, starts, _tensors(states))
    except Error as failure:
        runs = starts & (limit > 0) if limit else starts
        if not _is_misfit(failure) or _is_true(runs):
            raise
        _stop_if(runs, "body", failure)
        return [*states, *_no_steps(node, body, no_steps, 1 + len(states))]


def _never_ends(body: onnx.GraphProto) -> bool:
    """Whether the body only hands its condition on."""
    copied = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    return len(body.input) > 1 and copied.get(body.output[0].name, body.output[0].name) == body.input[1].name


def _step(
    node: Node, body: onnx.GraphProto, number: Tensor, states: list[Tensor]
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    arguments = [number, node.emit.constant(True), *states]
    goes_on, *results = _tensors(node.scope.run_subgraph(body, arguments, number))
    return _condition(goes_on), results[: len(states)], results[len(states) :]


def _counted_step(node: Node, body: onnx.GraphProto, number: Tensor, states: list[Tensor]) -> Stepped:
    goes_on, following, outputs = _step(node, body, number, states)
    if not _is_true(goes_on):
        raise UnsupportedError("a loop that may end early has no count")
    return following, outputs


def _loop_of_fixed_shapes(
    node: Node, body: onnx.GraphProto, count: int | None, starts: Tensor, states: list[Item]
) -> Sequence[Item]:
    """One whose steps make no new names: as it stands, or else unrolled."""
    emit, has_outputs = node.emit, len(body.output) > 1 + len(states)
    if not has_outputs and count is None:
        raise UnsupportedError("its length is known only at run time")
    with suppress(Error), node.scope.tentatively(), emit.attempt():
        if not has_outputs:
            limit = node.scalar(0, "trip count")
            return open_loop(limit, starts, _tensors(states), partial(_step, node, body), False, may_unroll=True)[0]
        if count is not None and count > MOST_UNROLLED and _is_true(starts):
            last, outputs = looped(emit, count, _tensors(states), partial(_counted_step, node, body), may_unroll=True)
            return last + outputs
    with emit.attempt():
        return _unrolled_loop(node, body, starts, states)


def _loop_of_any_shapes(
    node: Node, body: onnx.GraphProto, limit: Tensor | None, starts: Tensor, states: list[Tensor]
) -> list[Tensor]:
    emit, has_outputs = node.emit, len(body.output) > 1 + len(states)
    if limit and has_outputs and _is_true(starts):
        # If every step is sure to run, the tables have their size from the start.
        with suppress(UnsupportedError), node.scope.tentatively(), emit.attempt():
            count = limit.maximum(0).as_size("steps")
            last, outputs = looped(emit, count, states, partial(_counted_step, node, body))
            return last + outputs
    last, outputs = open_loop(limit, starts, states, partial(_step, node, body), has_outputs)
    return last + outputs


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


def _unrolled_loop(node: Node, body: onnx.GraphProto, condition: Tensor, states: list[Item]) -> list[Item]:
    """The number of steps fixes the shapes of the results, so it must be known now."""
    limit = node.static_int(0, "trip count", default=None)
    steps: list[list[Tensor]] = []
    if _never_ends(body):
        check_unrollable(limit or 0)
    while (limit is None or len(steps) < limit) and _condition(condition).static("a loop condition").item():
        check_unrollable(len(steps) + 1)
        node.scope.spend(1)
        number = node.emit.constant(len(steps), I64)
        results = node.scope.run_subgraph(body, [number, node.emit.constant(True), *states], number)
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
    length = scanned[0].shape[0]
    scanned = [x.ensure_shape([length, *x.shape[1:]], "its scan inputs differ in length") for x in scanned]

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        results = _tensors(node.scope.run_subgraph(body, [*states, *(x.take(number) for x in scanned)], number))
        return results[: len(states)], results[len(states) :]

    if length == 0:
        items = [node.emit.full(x.shape[1:], 0, x.element) for x in scanned]
        stacked = _no_steps(node, body, [*states, *items], len(states))
    else:
        states, stacked = repeated(node.scope, length, states, step)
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
    sequence = TensorList(node.inputs if node.proto.input else ())
    sequence.code = node.int("dtype", sequence.code)
    return sequence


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
