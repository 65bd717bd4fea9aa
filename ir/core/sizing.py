"""The named sizes that ops mention, and what is known about each name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from ir.core import metadata
from ir.core.attributes import DictAttr, TypeAttr, from_attribute
from ir.core.codecs import CONDITION, SIZE, SIZES
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.sizes import Condition, Dimension, Size, names_in, parse_size, substitute
from ir.core.types import DYNAMIC, HOST, FunctionType, MemRefType, ShapedType, TensorType, Type
from ir.support.diagnostics import DiagnosticError


def recorded_dimensions(module: ModuleOp) -> list[Dimension]:
    def is_valid(each: Dimension) -> bool:
        numbers = (each.low, each.low if each.high is None else each.high, each.typical, *each.sizes)
        return isinstance(each.name, str) and all(isinstance(n, int) for n in numbers) and 0 <= numbers[0] <= numbers[1]

    with suppress(TypeError):
        recorded = [Dimension(**each) for each in metadata.read(module, metadata.DIMS, list) or []]
        recorded = [replace(each, sizes=tuple(each.sizes)) for each in recorded]
        if all(map(is_valid, recorded)):
            return recorded
    message = (
        f"each entry of '{metadata.DIMS}' needs a name, and may have the numbers `low`, `high`, `typical` and `sizes`"
    )
    raise DiagnosticError(message, module.location)


def dimensions_of(module: ModuleOp, signature: metadata.Signature | None = None) -> list[Dimension]:
    """In order of first appearance among the inputs, and then the capacities."""
    recorded = {each.name: each for each in recorded_dimensions(module)}
    shapes = (port.type.shape for port in (signature or metadata.signature_of(module)).inputs)
    names = dict.fromkeys(name for shape in shapes for size in shape for name in sorted(names_in(size)))
    return [recorded.get(name, Dimension(name)) for name in {**names, **recorded}]


def record_dimensions(module: ModuleOp, dimensions: Sequence[Dimension]) -> None:
    if dimensions:
        metadata.write(module, metadata.DIMS, [asdict(each) | {"sizes": each.sizes or None} for each in dimensions])
    else:
        module.attributes.pop(metadata.DIMS, None)


def _sizes_of_type(type: Type) -> Iterator[int]:
    if isinstance(type, ShapedType):
        yield from type.shape
    elif isinstance(type, FunctionType):
        for each in type.inputs + type.results:
            yield from _sizes_of_type(each)


def names_used_by(op: Op) -> frozenset[str]:
    """In the types and the attributes of the op itself, and not in its regions."""
    sizes = [size for value in op.operands + op.results for size in _sizes_of_type(value.type)]
    for field in op.attribute_fields.values():
        if field.codec in (SIZE, SIZES, CONDITION):
            held = field.read(op)
            sizes += held if isinstance(held, tuple) else [held.excess if isinstance(held, Condition) else held]
    return names_in(*sizes)


def names_used_in(root: Op) -> tuple[str, ...]:
    """By `root` and by all the ops inside it, in alphabetical order."""
    return tuple(sorted(frozenset().union(*map(names_used_by, root.walk()))))


def substituted_type(type: Type, values: Mapping[str, int]) -> Type:
    if isinstance(type, FunctionType):
        inputs, results = (tuple(substituted_type(t, values) for t in side) for side in (type.inputs, type.results))
        return FunctionType(inputs, results)
    if isinstance(type, ShapedType) and not type.is_static:
        return replace(type, shape=tuple(substitute(size, values) for size in type.shape))
    return type


def substitute_names(root: Op, values: Mapping[str, int]) -> None:
    """Put numbers, or other sizes, for names in `root` and in all the ops inside it."""
    for op in root.walk():
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.arguments]
        for value in (*op.results, *arguments):
            value.type = substituted_type(value.type, values)
        for key, stored in op.attributes.items():
            if isinstance(stored, TypeAttr):
                op.attributes[key] = TypeAttr(substituted_type(stored.value, values))
        for field in op.attribute_fields.values():
            if field.codec in (SIZE, SIZES, CONDITION) and field.key in op.attributes:
                held = field.read(op)
                if isinstance(held, Condition):
                    field.store(op.attributes, held.substitute(values))
                elif isinstance(held, tuple):
                    field.store(op.attributes, [substitute(size, values) for size in held])
                else:
                    field.store(op.attributes, substitute(held, values))


def with_named_sizes(type: TensorType | MemRefType) -> TensorType | MemRefType | None:
    """The type that text means, whose dictionary of `sizes` says what each `?` is. None if that is malformed."""
    extra = type.encoding if isinstance(type, TensorType) else type.memory_space
    record = from_attribute(extra) if isinstance(extra, DictAttr) else {}
    if "sizes" not in record or not record.keys() <= {"sizes", "device"}:
        return type
    texts, device = record["sizes"], record.get("device", HOST)
    if not isinstance(texts, list) or len(texts) != type.shape.count(DYNAMIC):
        return None
    if not all(isinstance(text, str) for text in (*texts, device)):
        return None
    sizes = iter(DYNAMIC if text == "?" else parse_size(text) for text in texts)
    shape = [next(sizes) if size == DYNAMIC else size for size in type.shape]
    if sum(isinstance(size, Size) for size in shape) != len(texts) - texts.count("?"):
        return None
    return type.with_shape(size for size in shape if size is not None).on(device)
