"""The ways in which one op differs from another of its kind, and which of them a check has tried."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ir.core.descriptors import REQUIRED, AttributeField
from ir.core.kernel import Elementwise, TensorOp
from ir.core.operation import Op, is_constant
from ir.core.types import Type
from ir.dialects import nn
from ir.support.errors import counted

from .fields import choices_of, elements_of

_WIDTH = 120


class Feature(NamedTuple):
    kind: str
    """The op's."""
    aspect: str
    value: str


def features_of(ops: Iterable[Op]) -> frozenset[Feature]:
    return frozenset(Feature(op.name, *pair) for op in ops for pair in (*_of_operands(op), *_of_attributes(op)))


def _of_operands(op: Op) -> Iterator[tuple[str, str]]:
    first = op.operands[0]
    yield "type", str(first.element)
    if len(elements := dict.fromkeys(str(value.element) for value in op.operands)) > 1:
        yield "mixed types", "+".join(elements)
    yield "rank", str(len(first.shape))
    sizes = [size for value in op.operands for size in value.shape[-2:]]
    if sizes:
        yield "sizes", "over 64" if max(sizes) > 64 else "small"
        yield "sizes", "odd" if any(size % 2 and size > 1 for size in op.results[0].shape) else "even"
    for field in op.operand_fields:
        values = field.values(op)
        if field.arity == "many":
            yield field.name, f"{len(values)} of them"
        elif not values:
            yield field.name, "absent"
        for value in values if field is not op.operand_fields[0] or isinstance(op, Elementwise) else ():
            yield field.name, "constant" if is_constant(value) else "computed"
            if isinstance(op, Elementwise) and value.shape != op.results[0].shape:
                yield field.name, "one number" if value.shaped.count == 1 else "broadcast"
    if isinstance(op, nn.Windowed):
        yield "batch", "1" if first.shape[0] == 1 else "more"
        yield "image", "square" if len(set(first.shape[2:])) == 1 else "oblong"
    if isinstance(op, nn.Conv):
        yield "window", _class_of(op.window)
    if isinstance(op, nn.MatMul):
        yield (
            "b",
            "matrix" if len(op.b.shape) == 2 else "batched" if op.a.shape[:-2] == op.b.shape[:-2] else "broadcast",
        )


def _of_attributes(op: Op) -> Iterator[tuple[str, str]]:
    for name in op.opt_in_fields if isinstance(op, TensorOp) else ():
        if name not in op.attribute_fields:
            yield name, str(bool(getattr(op, name))).lower()
    for name, field in op.attribute_fields.items():
        value = field.read(op)
        if isinstance(op, nn.Conv) and name == "groups" and value > 1:
            multiplied = ", multiplied" * (op.y.shape[1] != value)
            yield name, f"depthwise{multiplied}" if value == op.x.shape[1] else "several"
        elif isinstance(op, nn.Windowed) and name == "pads" and value[: len(op.window)] != value[len(op.window) :]:
            yield name, "one-sided"
        elif name == "axis":
            yield name, "last" if value == len(op.operands[0].shape) - 1 else "first" if value == 0 else "inner"
        else:
            yield name, _class_of(value, field)


def _class_of(value: Any, field: AttributeField[Any] | None = None) -> str:
    match value:
        case None:
            return "absent"
        case bool() | str() | Type():
            return str(value).lower()
        case int():
            return str(value) if value in (0, 1) else "negative" if value < 0 else "more"
        case float():
            return "0" if not value else "default" if field and field.default == value else "other"
        case tuple() if value and all(isinstance(each, int) for each in value):
            return "uneven" if len(set(value)) > 1 else f"all {value[0]}" if value[0] in (0, 1) else "equal"
    return "any"


def _defined(kind: type[Op]) -> Iterator[Feature]:
    """Those that follow from the definition alone, whether or not a valid graph has them."""
    yield from (Feature(kind.name, "type", str(element)) for element in elements_of(kind.operand_fields[0]))
    for name, field in kind.attribute_fields.items():
        yield from (Feature(kind.name, name, _class_of(value)) for value in choices_of(field))
        if field.default is not REQUIRED and field.default is not None and name != "axis":
            yield Feature(kind.name, name, _class_of(field.default, field))


class Coverage:
    """Of one pattern. A fault often needs two things at once, such as groups and an oblong window, so pairs count."""

    def __init__(self, kinds: Sequence[type[Op]]) -> None:
        self._kinds = kinds
        self.offered = {feature for kind in kinds for feature in _defined(kind)}
        self.accepted: set[Feature] = set()
        self.tested: set[Feature] = set()
        self._partners: defaultdict[Feature, set[Feature]] = defaultdict(set)
        self.graphs = 0
        self.refusals = Counter[str]()

    def novelty(self, features: frozenset[Feature]) -> tuple[int, int]:
        """How many of them, and of their pairs, have yet to be tested."""
        return len(features - self.tested), sum(len(features - self._partners[each]) for each in features)

    def add(self, features: frozenset[Feature]) -> None:
        for known in (self.offered, self.accepted, self.tested, *(self._partners[each] for each in features)):
            known |= features

    def lines(self, pattern: str) -> Iterator[str]:
        if not self.graphs:
            why = "try more --graphs" if self.accepted or not self.refusals else self.refusals.most_common(1)[0][0]
            yield f"  {pattern}  NOT TESTED: {why}"
            return
        yield f"  {pattern}  in {counted(self.graphs, 'graph')}"
        reached = {feature.kind for feature in self.accepted}
        parts = {
            "tested": self.tested,
            "NOT RUN, for want of --graphs": self.accepted - self.tested,
            "never reached": self.offered - self.accepted,
        }
        alike: dict[tuple[str, ...], list[str]] = {}
        for kind in sorted(reached):
            texts = (f"{title}: {text}" for title, features in parts.items() if (text := _listed(features, kind)))
            alike.setdefault(tuple(texts), []).append(kind)
        for entries, kinds in alike.items():
            yield from _wrapped(", ".join(kinds), 4)
            yield from (line for entry in entries for line in _wrapped(entry, 6))
        if others := sorted({kind.name for kind in self._kinds} - reached):
            yield from _wrapped(f"never reached: {', '.join(others)}", 4)


def _listed(features: Iterable[Feature], kind: str) -> str:
    values: dict[str, list[str]] = {}
    for feature in sorted(features):
        if feature.kind == kind:
            values.setdefault(feature.aspect, []).append(feature.value)
    return "; ".join(f"{aspect} = {' | '.join(each)}" for aspect, each in values.items())


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2))
