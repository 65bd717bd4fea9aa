"""Versions of a model for listed sizes, in one module.

The entry keeps its named sizes, and branches on them to a copy of the body in which they are numbers. So one plan
covers all the versions, and constants that are equal are stored once, as they are within any model.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Region, Value
from ir.core.sizes import (
    Condition,
    Dimension,
    UnknownSize,
    explain_failure,
    maximum,
    named,
    names_in,
    parse_size,
    possibly,
    substitute,
)
from ir.core.sizing import dimensions_of, names_used_by, record_dimensions, substitute_names
from ir.core.types import TensorType
from ir.core.verifier import verify
from ir.dialects import arith, func, mem, scf, size
from ir.driver.shapes import entry_of, signature_for
from ir.passes.canonicalize.requirements import record_requirements
from ir.passes.inline import inline_calls
from ir.rewrite.staging import has_passed
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.support.interface import Tensor
from ir.support.location import NameLocation

MAX_VERSIONS = 256

Lists = Mapping[str, Sequence[int]]
"""The sizes of each name, in rising order."""


class _Version(NamedTuple):
    values: dict[str, int]
    body: Block


def apply_lists(module: ModuleOp, lists: Lists, entry: str | None = None) -> None:
    """Hold names to their sizes. Those that can still have versions get them."""
    if not lists:
        return
    signature = signature_for(module, entry)
    function, dimensions = entry_of(module, signature), dimensions_of(module, signature)
    known = {each.name: each for each in dimensions}
    for name in sorted(lists.keys() - known.keys()):
        if any(op.dimension == name for op in module.find_all(size.Define)):
            raise Error(
                f"the size '{name}' depends on data, so it takes bounds, such as 0..{lists[name][-1]}, and no list"
            )
    lists = {name: lists[name] for name in known if name in lists}
    for name, sizes in lists.items():
        each = known[name]
        for value in (value for value in sizes if value < each.low or (each.sizes and value not in each.sizes)):
            raise Error(f"the module is not made for dimension '{name}' to be {value}")
    ports = (*function.function_type.inputs, *function.function_type.results)
    can_branch = not has_passed(module, "partition") and all(isinstance(type, TensorType) for type in ports)
    fresh = {name: sizes for name, sizes in lists.items() if can_branch and not known[name].sizes}
    held = (replace(each, sizes=tuple(lists[each.name])) if each.name in lists else each for each in dimensions)
    record_dimensions(module, list(held))
    if fresh:
        _make_versions(module, function, signature, fresh)


def _make_versions(module: ModuleOp, function: func.Func, signature: metadata.Signature, lists: Lists) -> None:
    """Put numbers for the names in a copy of the entry's body, for each combination that the model takes.

    Raises `UnknownSize` if the module, which is for all sizes, assumes something that is untrue of a combination.
    """
    inline_calls(module, lambda call: True)
    if any(names_used_by(call) & lists.keys() for call in function.find_all(func.Call)):
        return  # A function that stays one is compiled for all sizes, and so is its caller.
    record_requirements(function)
    given = names_in(*(each for port in signature.inputs for each in port.type.shape))
    checks = [op for op in function.block if isinstance(op, size.Require) and names_used_by(op) <= given]
    combinations = _admitted(lists, checks)
    original = function.clone()
    for op in [op for op in reversed(function.block) if op not in checks]:
        op.erase()
    for op in [op for op in original.block if isinstance(op, size.Require) and names_used_by(op) <= given]:
        op.erase()
    versions = []
    for values in combinations:
        substitute_names(copy := original.clone(), values)
        versions.append(_Version(values, copy.block))
    _finish(module, function, signature, lists, versions)
    try:
        verify(module)
    except DiagnosticError as failure:
        raise UnknownSize(str(failure)) from None


def join_versions(
    inputs: Sequence[Tensor], lists: Lists, imported: Callable[[dict[str, tuple[int, ...]]], ModuleOp]
) -> ModuleOp:
    """For a model that can only be `imported` with fixed shapes. Its `inputs` have no names but those of `lists`."""
    shapes = {port.name: [cast(int, parse_size(str(each))) for each in port.shape] for port in inputs}
    versions, refused = [], []
    for values in _combinations(lists):
        try:
            module = imported({name: _fixed(shape, values) for name, shape in shapes.items()})
        except Error as failure:
            refused.append((values, f"there can be no version {_describe(values)}: {failure}"))
            continue
        signature = metadata.signature_of(module)
        versions.append(_Version(values, (function := entry_of(module, signature)).block))
    for values, message in refused:
        if _is_needed(values, [version.values for version in versions], lists):
            raise Error(message)
    outputs = [
        replace(port, type=port.type.with_shape(_common_shape(port.name, position, versions)))
        for position, port in enumerate(signature.outputs)
    ]
    ports = tuple(replace(port, type=port.type.with_shape(shapes[port.name])) for port in signature.inputs)
    signature = metadata.Signature(signature.function, ports, tuple(outputs))
    function.detach()
    function = func.Func.create(signature.function, [port.type for port in ports], [port.type for port in outputs])
    for values, message in refused:
        distance = maximum(*(sign * (named(name) - values[name]) for name in lists for sign in (1, -1)))
        size.require(Builder(function.block), distance >= 1, message)
    _finish(module, module.block.append(function), signature, lists, versions)
    return module


def _fixed(shape: Sequence[int], values: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(substitute(each, values) for each in shape)


def _describe(values: Mapping[str, int]) -> str:
    return "where " + " and ".join(f"'{name}' is {value}" for name, value in values.items())


def _combinations(lists: Lists) -> Iterator[dict[str, int]]:
    if (count := math.prod(map(len, lists.values()))) > MAX_VERSIONS:
        raise Error(f"the lists of sizes give {count} versions, and the most is {MAX_VERSIONS}; use bounds for some")
    return (dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values()))


def _admitted(lists: Lists, checks: Sequence[size.Require]) -> list[dict[str, int]]:
    """The checks refuse the other combinations when the model runs."""
    admitted, refused = [], []
    for values in _combinations(lists):
        values = _with_implied(values, checks)
        failed = [op for op in checks if not possibly(_at(op.condition, values))]
        if assumption := next((op for op in failed if op.assumed), None):
            raise UnknownSize(f"{assumption.location.describe()}: {assumption.message}, {_describe(values)}")
        if failed:
            refused.append((values, failed[0]))
        else:
            admitted.append(values)
    for values, op in refused:
        if _is_needed(values, admitted, lists):
            is_known = names_used_by(op) <= values.keys()
            message = explain_failure(op.message, op.condition, values) if is_known else op.message
            raise DiagnosticError(f"there can be no version {_describe(values)}: {message}", op.location)
    return admitted


def _is_needed(values: Mapping[str, int], admitted: Sequence[Mapping[str, int]], lists: Lists) -> bool:
    """Whether a listed size would have no version without this combination, which is then the user's mistake."""
    return any(all(other[name] != values[name] for other in admitted) for name in lists)


def _at(condition: Condition | bool, values: Mapping[str, int]) -> Condition | bool:
    return condition.substitute(values) if isinstance(condition, Condition) else condition


def _with_implied(values: dict[str, int], checks: Sequence[size.Require]) -> dict[str, int]:
    """A name that the checks tie to the listed ones is a number too."""
    for op in checks:
        condition = _at(op.condition, values)
        if isinstance(condition, Condition) and condition.is_equality and len(condition.excess.names) == 1:
            (name,) = condition.excess.names
            value = -substitute(condition.excess, {name: 0})
            if condition.excess == named(name) - value:
                return _with_implied(values | {name: value}, checks)
    return values


def _common_shape(output: str, position: int, versions: Sequence[_Version]) -> list[int]:
    """An axis that is no multiple of a name gets a name of its own, which each version defines."""
    results = [version.body.terminator.operands[position] for version in versions]
    if len({len(result.shape) for result in results}) > 1:
        raise Error(f"output '{output}' must have the same rank in every version")
    shape, first = [], versions[0].values
    for axis, lengths in enumerate(zip(*(result.shape for result in results), strict=True)):
        guesses = [lengths[0], *(lengths[0] // value * named(name) for name, value in first.items() if value)]
        fitting = (guess for guess in guesses if tuple(substitute(guess, each.values) for each in versions) == lengths)
        name = "".join(letter if letter.isalnum() else "_" for letter in f"{output}_{axis}")
        while name in first:
            name += "_"
        shape.append(next(fitting, named(name)))
        for version, length in zip(versions, lengths, strict=True) if shape[-1] == named(name) else ():
            build = Builder.before(version.body.terminator)
            build.op(size.Define, size.as_index(build, length), dimension=name, most=length)
    return shape


def _finish(
    module: ModuleOp, function: func.Func, signature: metadata.Signature, lists: Lists, versions: Sequence[_Version]
) -> None:
    """Give `function` the branches, and put the lists on record, so that any other size is refused on entry."""
    build = Builder(function.block, None, function.location)
    build.op(func.Return, _dispatch(build, function, signature, versions))
    signature.record(module)
    record_dimensions(module, [_listed(each, lists, versions) for each in dimensions_of(module)])
    if len(versions) > 1:
        metadata.write(module, metadata.SHARES_WEIGHTS, True)


def _listed(dimension: Dimension, lists: Lists, versions: Sequence[_Version]) -> Dimension:
    if not all(dimension.name in version.values for version in versions):
        return dimension
    sizes = tuple(sorted({version.values[dimension.name] for version in versions}))
    if dimension.name in lists:
        return replace(dimension, low=sizes[0], high=sizes[-1], typical=sizes[-1], sizes=sizes)
    return dimension if dimension.high is not None else replace(dimension, high=max(dimension.low, sizes[-1]))


def _dispatch(
    build: Builder, function: func.Func, signature: metadata.Signature, versions: Sequence[_Version]
) -> list[Value]:
    """A binary search on each name in turn. The largest version comes first, and sets how weights are packed."""
    if len(versions) == 1:
        return _call(build, function, signature, versions[0])
    name, sizes = next(
        (name, sizes) for name in versions[0].values if len(sizes := {v.values[name] for v in versions}) > 1
    )
    middle = sorted(sizes)[len(sizes) // 2]
    is_large = build(arith.CmpI, build(size.Number, size=named(name)), arith.index(build, middle), predicate="sge")
    regions = []
    for wanted in (True, False):
        branch = Builder(Block(), None, build.location)
        half = [version for version in versions if (version.values[name] >= middle) == wanted]
        branch.op(scf.Yield, _dispatch(branch, function, signature, half))
        regions.append(Region([branch.block]))
    return list(build.op(scf.If, is_large, regions=regions, result_types=function.function_type.results).results)


def _call(build: Builder, function: func.Func, signature: metadata.Signature, version: _Version) -> list[Value]:
    """No rule looks through a view, so the version's ops never meet the names. The views mark it out in the report."""
    label = ", ".join(f"{name}={value}" for name, value in version.values.items())

    def view(port: metadata.Port, value: Value, shape: tuple[int, ...]) -> Value:
        named_build = Builder(build.block, None, NameLocation(f"{port.name} ({label})"))
        return value if value.shape == shape else named_build(mem.View, value, shape=shape, whole=True)

    inputs = zip(signature.inputs, function.block.arguments, version.body.arguments, strict=True)
    results = scf.inline(build, version.body, [view(port, value, fixed.shape) for port, value, fixed in inputs])
    return [view(port, value, port.type.shape) for port, value in zip(signature.outputs, results, strict=True)]
