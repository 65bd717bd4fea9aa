"""Gives the sizes that depend on data the names that the model's outputs declare, and the caller's bounds."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence

import onnx

from ir.core.builder import Builder
from ir.core.operation import Op
from ir.core.sizes import Size, minimum, named, names_in, substitute
from ir.core.sizing import substitute_names
from ir.dialects import size
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder

_GENERATED = re.compile(r"unk__\d+")
_LARGEST_CAPACITY = 1 << 40


def with_declared_names(function: Op, outputs: Sequence[tuple[onnx.ValueInfoProto, Tensor]]) -> list[Tensor]:
    """A size that is one name takes the output's name for it. An expression gets that as a further name."""
    labelled: dict[int, int] = {}
    axes = [
        (y, axis, declared.dim_param)
        for info, y in outputs
        if len(info.type.tensor_type.shape.dim) == y.rank
        for axis, declared in enumerate(info.type.tensor_type.shape.dim)
        if y.emit.depends_on_data(y.shape[axis]) and _is_meaningful(declared.dim_param)
    ]
    for y, axis, label in sorted(axes, key=lambda each: getattr(each[0].shape[each[1]], "name", None) is None):
        emit, found = y.emit, y.shape[axis]
        if not isinstance(found, Size) or found in labelled or label in emit.defined or label in emit.dimensions:
            continue
        if found.name is None:
            labelled[found] = emit.define(label, emit.constant(found).value, found)
        else:
            _rename(emit, function, found.name, label)
            labelled[named(label)] = named(label)
    return [y.ensure_shape([labelled.get(each, each) for each in y.shape]) for _, y in outputs]


def _is_meaningful(label: object) -> bool:
    return isinstance(label, str) and label.isidentifier() and label.isascii() and not _GENERATED.fullmatch(label)


def _rename(emit: TensorBuilder, function: Op, old: str, new: str) -> None:
    names = {old: new}
    for capacity in [each for each in emit.dimensions.values() if each.capacity_of == old]:
        names[capacity.name] = str(emit.capacity(new, capacity.typical))
        del emit.dimensions[capacity.name]
    sizes = {name: named(other) for name, other in names.items()}
    substitute_names(function, sizes)
    emit.defined = {names.get(name, name): substitute(most, sizes) for name, most in emit.defined.items()}
    for op in function.walk():
        if isinstance(op, size.Define) and op.dimension == old:
            op.dimension = new
        elif isinstance(op, size.Require) and old in op.message:
            op.message = re.sub(rf"\b{old}\b", new, op.message)


def apply_bounds(emit: TensorBuilder, function: Op) -> None:
    """A bound takes the place of a capacity. Capacities that nothing needs are dropped."""
    numbers: dict[str, int] = {}
    defines = list(function.find_all(size.Define)) if emit.defined else []
    for op in defines:
        low, high = emit.bounds.get(op.dimension, (0, None))
        message = f"dimension '{op.dimension}' must be at least {low}"
        size.require(Builder.after(op), named(op.dimension) >= low, message)
        if high is not None:
            for name, number in _capacity_for(emit, op.most, high).items():
                numbers[name] = min(number, numbers.get(name, number))
            op.most = op.most if emit.is_capacity(op.most) else minimum(op.most, high)
    if numbers:
        substitute_names(function, numbers)
    needed = names_in(*(op.most for op in defines))
    for each in list(emit.dimensions.values()):
        if each.capacity_of and each.name not in needed:
            del emit.dimensions[each.name]


def _capacity_for(emit: TensorBuilder, most: int, high: int) -> Mapping[str, int]:
    """If `most` follows from one capacity alone: the greatest value of that with which it stays within `high`."""
    bound = emit.upper_bound(most)
    if len(names := names_in(bound)) != 1 or not emit.is_capacity(named(name := min(names))):
        return {}
    beyond = bisect_right(range(_LARGEST_CAPACITY), high, key=lambda number: substitute(bound, {name: number}))
    return {name: max(beyond - 1, 0)} if beyond < _LARGEST_CAPACITY else {}
