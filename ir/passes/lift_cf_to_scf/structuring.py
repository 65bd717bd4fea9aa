"""Moves the ops of a region's blocks into nested `scf.if` and `scf.while` ops. No op is copied.

A node goes at the first place that all the edges to it have reached. Where other edges have reached that place too, a
selector says which was taken, and an `scf.if` tests it. So blocks that were made from `scf` ops need no selector.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

from ir.core.branches import Branch, Edge, successors_of
from ir.core.builder import Builder
from ir.core.constraints import SCALAR
from ir.core.operation import Block, Region, Value
from ir.core.types import I1, I32, INDEX, IntegerType, VectorType
from ir.dialects import arith, cf, scf, ub, vector
from ir.dialects.scf.base import types_of
from ir.passes.lift_cf_to_scf.counting import count_rounds
from ir.passes.lift_cf_to_scf.graph import Graph, Loop, Node
from ir.rewrite.rules import erase_dead

_MOST_NESTING = 40
"""Nodes that would be deeper follow each other instead, each under a test of the selector."""


class _Flow(NamedTuple):
    """Where control is on its way to."""

    edges: Counter[Block]
    """How many of the edges to each block have led here. A run has taken one of them."""
    values: dict[Value, Value]
    """What now stands for each of the region's live values, and for the selector."""

    def renamed(self, old: Iterable[Value], new: Iterable[Value]) -> _Flow:
        names = dict(zip(old, new, strict=True))
        return _Flow(self.edges, {key: names.get(value, value) for key, value in self.values.items()})


class _Place(NamedTuple):
    """Where new ops go."""

    build: Builder
    loop: Loop | None
    depth: int

    def inner(self, like: Iterable[Value] = (), loop: Loop | None = None) -> _Place:
        """A new block, with arguments `like` those values."""
        return _Place(Builder(Block(types_of(like)), None, self.build.location), loop or self.loop, self.depth + 1)


_Side = Callable[[_Place], _Flow]


def structure(region: Region) -> None:
    """Leave one block. Only the last may end without a branch, and all the others can be reached."""
    _Structurer(region).run()


class _Structurer:
    def __init__(self, region: Region) -> None:
        self._region, self._graph = region, Graph(region)
        self._selector = Value(I32, Block(), 0)
        self._numbers: dict[Block, Value] = {}
        self._postponed = {region.blocks[-1]}

    def run(self) -> None:
        first, last = self._region.block, self._region.blocks[-1]
        place = _Place(Builder(first, None, first.terminator.location), None, 0)
        flow = self._advance(place, self._block(place, _Flow(Counter(), {}), first))
        missing = {value: ub.any_value(place.build, value.type) for value in last.arguments if value not in flow.values}
        _move(last, place.build, flow.values | missing)
        del self._region.blocks[1:]
        erase_dead(number.producer for number in self._numbers.values() if number.producer)

    # Flows.

    def _number(self, block: Block) -> Value:
        if block not in self._numbers:
            first = self._region.block
            self._numbers[block] = arith.constant(Builder(first, first.first), self._graph.numbers[block], I32)
        return self._numbers[block]

    def _take(self, edge: Edge, values: Mapping[Value, Value]) -> _Flow:
        given = dict(zip(edge.target.arguments, edge.values, strict=True))
        live = {value: given.get(value) or values.get(value, value) for value in self._graph.live[edge.target]}
        return _Flow(Counter([edge.target]), live | {self._selector: self._number(edge.target)})

    def _toward(self, flow: _Flow, targets: Sequence[Block]) -> _Flow:
        """What is left of `flow` once it is known to lead to one of `targets`."""
        live = (value for block in targets for value in self._graph.live[block])
        values = {value: flow.values[value] for value in live}
        if targets:
            values[self._selector] = flow.values[self._selector] if targets[1:] else self._number(targets[0])
        return _Flow(Counter({block: flow.edges[block] for block in targets}), values)

    def _divide(self, build: Builder, flow: _Flow, entries: Collection[Block]) -> tuple[Value, _Flow, _Flow]:
        """Whether `flow` leads to one of a node's `entries`; its part that does, and the rest."""
        inside = self._toward(flow, [block for block in flow.edges if block in entries])
        others = self._toward(flow, [block for block in flow.edges if block not in entries])
        if not others.edges:
            return arith.constant(build, 1, I1), inside, others
        numbers = [self._graph.numbers[block] for block in inside.edges]
        return _is_between(build, flow.values[self._selector], min(numbers), max(numbers)), inside, others

    # Nodes.

    def _advance(self, place: _Place, flow: _Flow) -> _Flow:
        """Add each node that `flow` has all the edges to."""
        while node := next((self._graph.nodes[to] for to in flow.edges if self._is_ready(to, place, flow)), None):
            if flow.edges.keys() <= set(node.entries):
                flow = self._enter(node, flow, place)
            else:
                is_entered, inside, others = self._divide(place.build, flow, node.entries)
                flow = self._fork(place, is_entered, partial(self._enter, node, inside), partial(_unchanged, others))
        return flow

    def _is_ready(self, block: Block, place: _Place, flow: _Flow) -> bool:
        node = self._graph.nodes[block]
        is_here = node.outer is place.loop and block not in self._postponed
        return is_here and sum(flow.edges[entry] for entry in node.entries) == node.edges

    def _enter(self, node: Node, flow: _Flow, place: _Place) -> _Flow:
        if isinstance(node.content, Loop):
            return self._loop(place, flow, node.content)
        return self._block(place, flow, node.content)

    def _open(self, place: _Place, flow: _Flow, block: Block) -> tuple[Branch, Sequence[Value], list[_Flow]]:
        """Add the ops of `block` but for its branch. Gives that, its operands, and a flow for each of its edges."""
        branch, values = block.terminator, {value: flow.values[value] for value in self._graph.live[block]}
        assert isinstance(branch, Branch)
        _move(block, place.build, values)
        operands, flows = branch.operands, [self._take(edge, values) for edge in branch.edges]
        branch.erase()
        place.build.location = branch.location
        return branch, operands, flows

    def _block(self, place: _Place, flow: _Flow, block: Block) -> _Flow:
        cases = block.last.cases if isinstance(block.last, cf.Switch) else []
        _, operands, flows = self._open(place, flow, block)
        if len(flows) == 1:
            return flows[0]
        first, *others = (partial(_unchanged, each) for each in flows)
        if not cases:
            return self._fork(place, operands[0], first, *others)
        flag, cases = _as_unsigned(place.build, operands[0], cases)
        # Of equal cases, the search finds the last.
        sides = sorted(zip(cases[::-1], others[::-1], strict=True), key=lambda side: side[0])
        return self._fork(place, _is_among(place.build, flag, cases), partial(self._search, flag, sides), first)

    # Conditionals.

    def _search(self, number: Value, sides: Sequence[tuple[int, _Side]], place: _Place) -> _Flow:
        """`number` is that of one of the `sides`, which are sorted."""
        if len(sides) == 1:
            return sides[0][1](place)
        build, middle = place.build, len(sides) // 2
        is_below = build(arith.CmpI, number, arith.constant(build, sides[middle][0], number.type), predicate="ult")
        halves = (partial(self._search, number, half) for half in (sides[:middle], sides[middle:]))
        return self._fork(place, is_below, *halves)

    def _fork(self, place: _Place, condition: Value, *sides: _Side) -> _Flow:
        places = [place.inner() for _ in sides]
        flows = [side(inner) for side, inner in zip(sides, places, strict=True)]
        yes, no = map(self._advance, places, flows) if place.depth < _MOST_NESTING else flows
        blocks = [inner.build.block for inner in places]
        values: dict[Value, Value] = {}
        pairs: dict[Value, tuple[Value | None, Value | None]] = {}
        for key, value in (yes.values | no.values).items():
            if yes.values.get(key, value) is value and value.block not in blocks:
                values[key] = value  # A side that has no such value never reads it either.
            else:
                pairs[key] = yes.values.get(key), no.values.get(key)
        distinct = {pair: key.type for key, pair in pairs.items()}
        yielded = [
            [pair[side] or ub.any_value(inner.build, type) for pair, type in distinct.items()]
            for side, inner in enumerate(places)
        ]
        results = dict(zip(distinct, _choose(place.build, condition, blocks, yielded), strict=True))
        return _Flow(yes.edges + no.edges, values | {key: results[pair] for key, pair in pairs.items()})

    # Loops.

    def _loop(self, place: _Place, flow: _Flow, loop: Loop) -> _Flow:
        graph = self._graph
        live = dict.fromkeys(value for entry in loop.entries for value in graph.live[entry])
        carried = [value for value in live if graph.defined_in[value] in loop.blocks]
        carried += [self._selector] * (len(loop.entries) > 1)
        initial = [flow.values.get(value) or ub.any_value(place.build, value.type) for value in carried]

        before = place.inner(carried, loop)
        values = flow.values | dict(zip(carried, before.build.block.arguments, strict=True))
        goes_on, staying, leaving = self._until_test(before, _Flow(Counter(), values), loop)
        read = (*staying.values.values(), *leaving.values.values())
        forwarded = list(dict.fromkeys(value for value in read if value.block is before.build.block))
        before.build.op(scf.Condition, goes_on, forwarded)

        after = place.inner(forwarded, loop)
        again = self._advance(after, staying.renamed(forwarded, after.build.block.arguments))
        after.build.op(scf.Yield, [again.values[value] for value in carried])

        regions = [Region([before.build.block]), Region([after.build.block])]
        build = Builder(place.build.block, None, before.build.location)
        op = build.op(scf.While, initial, result_types=types_of(forwarded), regions=regions)
        needed = set(leaving.values.values())
        return leaving.renamed(forwarded, count_rounds(op, [value in needed for value in forwarded]) or op.results)

    def _until_test(self, place: _Place, flow: _Flow, loop: Loop) -> tuple[Value, _Flow, _Flow]:
        """Add a round's ops up to where it is known whether the loop goes on. Gives that, and the flow either way."""
        test = self._only_exit(loop)
        if test not in loop.entries:
            self._postponed.update([test] if test else [])
            starts = [(self._graph.numbers[to], partial(self._block, flow=flow, block=to)) for to in loop.entries]
            flow = self._advance(place, self._search(flow.values[self._selector], starts, place))
            self._postponed.discard(test)
        if test is None or flow.edges.keys() - {test}:
            return self._divide(place.build, self._advance(place, flow), loop.entries)
        branch, (condition, *_), (yes, no) = self._open(place, flow, test)
        if branch.successors[0] in loop.blocks:
            return condition, yes, no
        return place.build(arith.XOrI, condition, arith.constant(place.build, 1, I1)), no, yes

    def _only_exit(self, loop: Loop) -> Block | None:
        """The block whose `cf.cond_br` is the only way out, unless it is in an inner loop."""
        exits = [block for block in loop.blocks for to in successors_of(block) if to not in loop.blocks]
        if len(exits) != 1 or len(loop.entries) != 1 or not isinstance(exits[0].last, cf.CondBr):
            return None
        node = self._graph.nodes[exits[0]]
        return exits[0] if node.content is loop or (node.content is exits[0] and node.outer is loop) else None


def _unchanged(flow: _Flow, place: _Place) -> _Flow:
    return flow


def _move(block: Block, build: Builder, values: Mapping[Value, Value]) -> None:
    for op in list(block):
        for inner in op.walk():
            if not values.keys().isdisjoint(inner.operands):
                inner.set_operands([values.get(operand, operand) for operand in inner.operands])
        build.insert(op.detach())


def _choose(build: Builder, condition: Value, blocks: list[Block], yielded: list[list[Value]]) -> Sequence[Value]:
    types = types_of(yielded[0])
    if not any(block.first for block in blocks) and all(type == INDEX or SCALAR.accepts(type) for type in types):
        return [build(arith.Select, condition, *pair) for pair in zip(*yielded, strict=True)]
    regions = [Region([block] if block.first or types or block is blocks[0] else []) for block in blocks]
    for block, values in zip(blocks, yielded, strict=True):
        Builder(block, None, build.location).op(scf.Yield, values)
    return build.op(scf.If, condition, result_types=types, regions=regions).results


def _as_unsigned(build: Builder, flag: Value, cases: Iterable[int]) -> tuple[Value, list[int]]:
    """A switch's flag and cases, for `arith` to compare without a sign."""
    type = flag.type
    assert isinstance(type, IntegerType)
    if type.signedness:  # Of MLIR's ops, only `vector.bitcast` drops that.
        lane = build(vector.Broadcast, flag, result_types=[VectorType((1,), type)])
        bits = build(vector.Bitcast, lane, result_types=[VectorType((1,), IntegerType(type.width))])
        flag = build(vector.Extract, bits, (), static_position=(0,))
    return flag, [case % (1 << type.width) for case in cases]


def _is_between(build: Builder, number: Value, least: int, most: int) -> Value:
    if least == most:
        return build(arith.CmpI, number, arith.constant(build, least, number.type), predicate="eq")
    excess = build(arith.SubI, number, arith.constant(build, least, number.type)) if least else number
    return build(arith.CmpI, excess, arith.constant(build, most - least, number.type), predicate="ule")


def _is_among(build: Builder, number: Value, cases: Iterable[int]) -> Value:
    """With one test for each run of consecutive cases."""
    runs = ([case for _, case in run] for _, run in groupby(enumerate(sorted(set(cases))), lambda at: at[1] - at[0]))
    return reduce(partial(build, arith.OrI), (_is_between(build, number, run[0], run[-1]) for run in runs))
