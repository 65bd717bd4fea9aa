"""Runs a back end's `prepare` rules and passes, and tidies what they leave."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import Elementwise
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.verifier import verify_op
from ir.dialects import nn
from ir.passes.canonicalize import folding, layout
from ir.passes.canonicalize.matching import reshaped, transposed
from ir.passes.cse import equality_key
from ir.passes.partition.trial import CONVERSION, Trial
from ir.rewrite.passes import Pass
from ir.rewrite.rules import Miss, Rewrite, Rule, apply_rules, built_before, erase_dead

_TIDYING = (folding.fold_for_devices, folding.fold, layout.no_movement, layout.merge_repeats, layout.shorten_chain)
_FOLLOW = "follow"


def run_prepare(trial: Trial, prepare: Sequence[Pass | Rule]) -> None:
    """Rules that follow each other are applied together, until none changes anything."""
    for are_rules, steps in itertools.groupby(enumerate(prepare), lambda step: isinstance(step[1], Rule)):
        if are_rules:
            rules = [_traced(trial, number, rule) for number, rule in steps if isinstance(rule, Rule)]
            with trial.isolated():
                apply_rules(trial.ops, rules)
            continue
        for number, step in steps:
            assert isinstance(step, Pass)
            run_pass(trial, number, step.run, f"rewritten by '{step.name}'")
    with trial.isolated():
        for op in trial.ops:
            if isinstance(op, Elementwise) and trial.allows(_FOLLOW, op):
                _follow_product(trial, op)


def _traced(trial: Trial, step: Hashable, rule: Rule) -> Rule:
    def apply(op: Op, build: Builder) -> Rewrite:
        if not trial.allows(step, op):
            return None
        outcome, created = built_before(op, partial(rule.apply, op))
        if outcome is not None and not isinstance(outcome, Miss):
            note = f"part of {op.name}" if rule.name == "expand" else f"made of {op.name} by '{rule.name}'"
            trial.record(step, [op], created, None if step is None else note)
            for old, new in zip(op.results, [outcome] if isinstance(outcome, Value) else outcome, strict=False):
                trial.on_replace(old, new)
        return outcome

    return Rule(rule.name, rule.root, apply)


def run_pass(trial: Trial, step: Hashable, run: Callable[[ModuleOp], object], note: str) -> None:
    """A pass doesn't say what it made of what, so that is read from the locations of the ops that differ after it."""

    def state(op: Op) -> Hashable:
        weights = (equality_key(value.producer) for value in op.operands if value.producer and is_constant(value))
        return tuple(op.attributes.items()), tuple(weights)

    with trial.isolated({op for op in trial.ops if not trial.allows(step, op)}) as module:
        before, states = set(trial.block), {op: state(op) for op in trial.ops}
        run(module)
        changed = {op: None for op, old in states.items() if op.parent is None or state(op) != old}
        erase_dead([op for op in trial.block if op not in before or op in changed])
        located: dict[Hashable, list[Op]] = {}
        for op in states:
            for place in op.location.names or [op.location]:
                located.setdefault(place, []).append(op)
        made: dict[tuple[Op, ...], list[Op]] = {(op,): [] for op in changed}
        for op in trial.block:
            if op not in before and Trait.CONSTANT not in op.traits and states:
                places = op.location.names or op.location.walk()
                sources = dict.fromkeys(source for place in places for source in located.get(place, ()))
                likeliest = [each for each in sources if each in changed] or sources or changed or states
                made.setdefault(tuple(likeliest), []).append(op)
        for old, new in made.items():
            trial.record(step, old, new, note)
        for op in dict.fromkeys(op for old in made for op in old if op.parent):
            trial.keep(step, op, note)
        for op in trial.ops:
            verify_op(op)


def _follow_product(trial: Trial, op: Elementwise) -> None:
    """An opened convolution ends in reshapes and transposes. Do `op` before them, where a pattern can take it in."""
    for value in dict.fromkeys(op.operands):
        moves: list[nn.Reshape | nn.Transpose] = []
        source = value
        while value.shape == op.result.shape and trial.is_new(source.producer) and set(source.users) <= {op, *moves}:
            if not isinstance(move := source.producer, nn.Reshape | nn.Transpose):
                break
            moves.append(move)
            source = move.x
        others = [other for other in op.operands if other is not value]
        if moves and len(source.users) == 1 and all(_shapes_before(moves, other.shape) for other in others):
            for new in trial.replace(_FOLLOW, op, partial(_before_moves, op, value, moves)):
                if type(new) is not type(op):
                    trial.annotate(new, CONVERSION)
            return


def _shapes_before(moves: Sequence[nn.Reshape | nn.Transpose], shape: Sequence[int]) -> list[tuple[int, ...]] | None:
    """The shapes of an operand that broadcasts as `shape` does: after the moves, and before each, the last first."""
    shapes = [(1,) * (len(moves[0].y.shape) - len(shape)) + tuple(shape)]
    for move in moves:
        shape, source = shapes[-1], move.x.shape
        if isinstance(move, nn.Transpose):
            shapes.append(tuple(shape[move.permutation.index(axis)] for axis in range(len(shape))))
            continue
        # It must be all of some trailing axes, on both sides of the reshape.
        first = next((axis for axis, size in enumerate(shape) if size != 1), len(shape))
        kept = [axis for axis in range(len(source) + 1) if math.prod(source[axis:]) == math.prod(shape)]
        if not kept or shape[first:] != move.y.shape[first:]:
            return None
        shapes.append((1,) * kept[-1] + source[kept[-1] :])
    return shapes


def _before_moves(
    op: Elementwise, moved: Value, moves: Sequence[nn.Reshape | nn.Transpose], build: Builder
) -> list[Value]:
    def moved_back(value: Value) -> Value:
        shapes = _shapes_before(moves, value.shape)
        assert shapes is not None
        value = reshaped(build, value, shapes[0])
        for move, shape in zip(moves, shapes[1:], strict=True):
            if isinstance(move, nn.Transpose):
                value = transposed(build, value, [move.permutation.index(axis) for axis in range(len(shape))])
            value = reshaped(build, value, shape)
        return reshaped(build, value, list(itertools.dropwhile(lambda size: size == 1, value.shape)))

    operands = {value: moves[-1].x if value is moved else moved_back(value) for value in dict.fromkeys(op.operands)}
    result = build.insert(op.clone(operands)).result
    result.type = result.shaped.with_shape(moves[-1].x.shape)
    for move in reversed(moves):
        result = copy_of(build, move, result)
    return [result]


def copy_of(build: Builder, move: Op, x: Value) -> Value:
    """What `move` does, done to `x`, which may have another element type."""
    copy = build.insert(move.clone({move.operands[0]: x}))
    copy.location, copy.result.type = build.location, copy.result.shaped.with_element(x.element)
    return copy.result


def tidy(trial: Trial, hidden: Collection[Op] = ()) -> None:
    """Fold the new ops into constants, cancel their transposes, and merge those that are equal."""
    with trial.isolated(hidden):
        near = [op for op in trial.ops if any(map(trial.is_new, (op, *(value.producer for value in op.operands))))]
        apply_rules(near, [_traced(trial, None, rule) for rule in _TIDYING])
        known: dict[Hashable, Op] = {}
        for op in filter(trial.is_new, trial.ops):
            if op.is_pure and (first := known.setdefault(equality_key(op), op)) is not op:
                op.replace_with(first.results)
