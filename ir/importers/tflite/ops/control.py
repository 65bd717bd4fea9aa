"""Subgraphs and resource variables."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.operation import Block, Region
from ir.core.types import I1, TensorType
from ir.dialects import mem, scf
from ir.importers.tflite.node import Converters, Item, Node
from ir.importers.tflite.stored import Damaged, StoredGraph
from ir.importers.tflite.variables import Resource, Variable
from ir.importers.vocabulary.open_loops import open_loop
from ir.importers.vocabulary.tensor import Tensor, release_operands, types_of, values_of
from ir.support.errors import Error, UnsupportedError

converts = Converters()


class _WritesMore(Error):
    """A loop's body writes variables that don't yet go round the loop."""


def _resource(node: Node) -> Resource:
    handle = node.item(0)
    if not isinstance(handle, Resource):
        raise Damaged(f"{node.stored()} is not a variable's handle")
    return handle


@converts("VAR_HANDLE")
def var_handle(node: Node) -> list[Item]:
    return [Resource.of(node.operator)]


@converts("READ_VARIABLE")
def read_variable(node: Node) -> Tensor:
    node.scope.variables.declare(_resource(node), node.output.type, node.output)
    x = node.scope.variables.read(_resource(node))
    return x.reshape(*node.output.shape) if x.count == node.output.type.count and node.output.shape else x


@converts("ASSIGN_VARIABLE")
def assign_variable(node: Node) -> list[Item]:
    """A variable keeps its shape."""
    x = node.input(1)
    node.scope.variables.declare(_resource(node), TensorType(x.shape, x.element), node.stored(1))
    node.scope.variables.write(_resource(node), x)
    return []


@converts("CALL_ONCE")
def call_once(node: Node) -> list[Item]:
    """Its subgraph runs at compile time, and gives the variables their first values."""
    variables, index = node.scope.variables, node.option("InitSubgraphIndex")
    if index in variables.initializers:
        return []
    variables.initializers.add(index)
    earlier, variables.written = variables.written, {}
    with node.emit.inside(block := Block()):
        node.scope.call(node.scope.subgraph(index), [])
        variables.initial |= {variable: x.static("a first value") for variable, x in variables.written.items()}
    release_operands(block)
    variables.written = earlier
    return []


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items):
        raise UnsupportedError("a variable's handle that depends on a run-time condition")
    return tensors


def _condition(items: Sequence[Item]) -> Tensor:
    if len(items) != 1 or not isinstance(x := items[0], Tensor) or x.element != I1 or x.count != 1:
        raise Damaged("its condition is not one boolean")
    return x.reshape()


def _subgraphs(node: Node, *roles: str) -> list[StoredGraph]:
    return [node.scope.subgraph(node.option(f"{role}SubgraphIndex", 0)) for role in roles]


@converts("IF")
def conditional(node: Node) -> Sequence[Item]:
    """The branches give the same shapes."""
    emit, variables, branches = node.emit, node.scope.variables, _subgraphs(node, "Then", "Else")
    condition, arguments = _condition([node.item(0)]), list(map(node.item, range(1, len(node.operator.inputs))))
    if (known := condition.known) is not None:
        return node.scope.call(branches[0 if known else 1], arguments)
    before, blocks, sides = variables.written, [Block(), Block()], []
    changed: dict[Variable, None] = {}
    for block, graph in zip(blocks, branches, strict=True):
        variables.written = dict(before)
        with emit.inside(block):
            sides.append((_tensors(node.scope.call(graph, arguments)), variables.written))
        changed |= dict.fromkeys(variables.changed_since(before))
    types = []
    for block, (results, variables.written) in zip(blocks, sides, strict=True):
        results += map(variables.read, changed)
        types.append(types_of(results))
        block.append(scf.Yield(values_of(results)))
    variables.written = before
    if types[0] != types[1]:
        raise UnsupportedError("branches whose results differ in type or shape")
    regions = [Region([block]) for block in blocks]
    branch = emit.build.op(scf.If, emit.build(mem.ToScalar, condition.value), result_types=types[0], regions=regions)
    results, count = emit.tensors(branch.results), len(branches[0].outputs)
    variables.written = before | dict(zip(changed, results[count:], strict=True))
    return results[:count]


@converts("WHILE")
def while_loop(node: Node) -> Sequence[Item]:
    (test, body), variables = _subgraphs(node, "Cond", "Body"), node.scope.variables
    items = list(map(node.item, range(len(node.operator.inputs))))
    if not len(items) == len(body.inputs) == len(body.outputs):
        raise Damaged(
            f"it has {len(items)} inputs, but its body takes {len(body.inputs)} and gives {len(body.outputs)}"
        )
    # What the body only hands on, such as weights, stays outside the loop.
    moving = [at for at, tensor in enumerate(body.inputs) if body.outputs[at] is not tensor]
    starts, before = _condition(node.scope.call(test, items)), variables.written
    carried: list[Variable] = []

    def enter(states: Sequence[Tensor]) -> list[Item]:
        variables.written = before | dict(zip(carried, states[len(moving) :], strict=True))
        replaced = dict(zip(moving, states, strict=False))
        return [replaced.get(at, item) for at, item in enumerate(items)]

    def leave(values: Sequence[Item]) -> list[Tensor]:
        return [*_tensors([values[at] for at in moving]), *map(variables.read, carried)]

    def step(_: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        following = node.scope.call(body, enter(states))
        goes_on = _condition(node.scope.call(test, following))
        if more := [variable for variable in variables.changed_since(before) if variable not in carried]:
            carried.extend(more)
            raise _WritesMore
        return goes_on, leave(following), []

    while True:
        variables.written = before
        try:
            return enter(open_loop(None, starts, leave(items), step, has_outputs=False)[0])
        except _WritesMore:
            continue
