"""The named sizes that a state keeps, and what a run leaves them at."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block
from ir.core.sizes import Dimension, equal, named, names_in, possibly
from ir.core.sizing import names_used_by, names_used_in, substitute_names, substituted_type
from ir.dialects import carry, func, nn, size
from ir.importers.carrying.pairs import Pair, Step, name_of
from ir.support.interface import FULL
from ir.support.location import NameLocation


def merge_names(
    function: func.Func, pairs: Sequence[Pair], given: frozenset[str], by_name: dict[str, Dimension]
) -> None:
    """Leave the state as few names of its own as will do, so that the layers of a model stay alike."""
    by_change: dict[Hashable, str] = {}
    for pair in pairs:
        for axis in range(pair.argument.shaped.rank):
            if (name := name_of(pair.argument.shape[axis])) is None:
                continue
            seen = {step.aliases[-1].shape[axis] for step in pair.steps}
            if axis in pair.changing_axes():
                # Lengths that start empty and change alike are one.
                same = named(by_change.setdefault(_change(pair, axis), name))
            else:
                same = named(name) if len(seen) > 1 or name in names_in(*seen) else seen.pop()
            if same != named(name) and name not in given:
                substitute_names(function, {name: same})
                for step in (step for each in pairs for step in each.steps):
                    step.old.type = substituted_type(step.old.type, {name: same})
                dropped = by_name.pop(name)
                if (kept := by_name.get(name_of(same) or "")) and kept.high is None:
                    by_name[kept.name] = replace(kept, high=dropped.high)


def _change(pair: Pair, axis: int) -> Hashable:
    def of(step: Step) -> tuple[str, int]:
        before, after = step.aliases[-1].shape[axis], step.new.shape[axis]
        return ("by", after - before) if names_in(before) & names_in(after) else ("to", after)

    return tuple(map(of, pair.steps))


def declare_lengths(
    module: ModuleOp, function: func.Func, pairs: Sequence[Pair], given: frozenset[str], by_name: dict[str, Dimension]
) -> dict[str, carry.Length]:
    afters = _afters(pairs, given)
    for pair in pairs:
        _check_agreement(pair, afters)
        for name in sorted(names_in(*pair.argument.shape) - given - afters.keys()):
            raise pair.mismatch(f"; nothing gives '{name}' a value")
    blocks, lengths = [step.block for pair in pairs[:1] for step in pair.steps], {}
    starts = {block: Builder(block, block.first, function.location) for block in (function.block, *blocks)}
    for name, choices in afters.items():
        capacity = _unused(f"{name}_capacity", by_name)
        by_name[capacity] = Dimension(capacity, typical=4 * by_name[name].likely)
        size.require(starts[function.block], named(name) <= named(capacity), FULL)
        for block, after in zip(blocks, choices, strict=True):
            build = starts[block] if names_in(after) <= by_name.keys() else _before_end(block)
            size.require(build, after <= named(capacity), FULL)
        after = choices[0] if len(set(choices)) == 1 else _chosen(function, f"{name}_after", blocks, choices)
        build = Builder(module.block, function, function.location)
        lengths[name] = build.op(carry.Length, dimension=name, after=after, capacity=named(capacity))
    for check in function.find_all(size.Require):
        # Compiling again for a call's shapes would leave the state as it is.
        check.assumed = check.assumed and names_used_by(check).isdisjoint(lengths)
    return lengths


def _afters(pairs: Sequence[Pair], given: frozenset[str]) -> dict[str, tuple[int, ...]]:
    """What each step leaves each length at. A name is a length if a run changes it, or if no other input has it."""
    afters: dict[str, tuple[int, ...]] = {}
    for pair in pairs:
        changing = pair.changing_axes()
        for axis, before in enumerate(pair.argument.shape):
            if (name := name_of(before)) and (axis in changing or name not in given):
                afters.setdefault(name, tuple(_after(step, axis) for step in pair.steps))
    return afters


def _after(step: Step, axis: int) -> int:
    return (step.new if axis in step.changing_axes() else step.old).shape[axis]


def _check_agreement(pair: Pair, afters: dict[str, tuple[int, ...]]) -> None:
    """The new value must have the shape that the next run takes it to have. What is not certain is left to the run."""
    for number, step in enumerate(pair.steps):
        shape = list(step.new.shape)
        for axis, before in enumerate(pair.argument.shape):
            name = name_of(before) or ""
            wanted, after = afters[name][number] if name in afters else before, _after(step, axis)
            if wanted == after:
                continue
            if possibly(equal(wanted, after)):
                shape[axis] = wanted
            elif name:
                advice = f"give them different names if '{name}' is to become both {wanted} and {after}"
                raise pair.mismatch(f"; the carried values that share a dimension must change alike, so {advice}")
            else:
                raise pair.mismatch(f"; axis {axis} can change only if the input leaves it open")
        if tuple(shape) != step.new.shape:
            build = Builder(step.block, step.block.terminator, NameLocation(pair.output))
            step.new = build(nn.EnsureShape, step.new, shape=shape)


def _chosen(function: func.Func, hint: str, blocks: Sequence[Block], choices: Sequence[int]) -> int:
    """A name that each block defines as its own size."""
    name = _unused(hint, names_used_in(function))
    for block, choice in zip(blocks, choices, strict=True):
        build = _before_end(block)
        build.op(size.Define, size.as_index(build, choice), dimension=name, most=choice)
    return named(name)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _before_end(block: Block) -> Builder:
    return Builder.before(block.terminator)
