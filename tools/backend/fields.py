"""Draws an op from its definition, so that a new op or field is covered as it is. A recipe gives what must fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core import codecs
from ir.core.descriptors import REQUIRED, AttributeField, OperandField
from ir.core.dtypes import from_dtype
from ir.core.kernel import Elementwise, TensorOp
from ir.core.operation import Op, Value
from ir.core.types import I1, IntegerType, TensorType, Type
from ir.dialects import nn
from ir.support.errors import Error
from ir.support.plugins import blaming_plugins

from .draws import ELEMENTS, Draw
from .recipes import RECIPES, SCALES, Recipe, per_axis


def draw_op(draw: Draw, kind: type[Op], x: Value | None) -> Recipe:
    """All the operands and attributes of an op of `kind`. Its first operand is `x`, if that is given."""
    if (examples := examples_of(kind)) and (example := draw.pick("example", *examples, *examples, None)):
        return _from_example(draw, kind, x, *example)
    x = x or _first_operand(draw, kind)
    operands, attributes = next(RECIPES[base] for base in kind.__mro__ if base in RECIPES)(draw, kind, x)
    operands += [_operand(draw, kind, field, x) for field in kind.operand_fields[len(operands) :]]
    if issubclass(kind, Elementwise) and len(operands) == 2 and draw.pick("swapped", False, True):
        operands.reverse()
    rest = (field for name, field in kind.attribute_fields.items() if name not in attributes)
    return operands, attributes | {field.name: _attribute(draw, field, x) for field in rest}


def choices_of(field: AttributeField[Any]) -> Sequence[Any]:
    """All its values, if they are few."""
    return (
        (False, True)
        if field.codec in (codecs.BOOLEAN, codecs.FLAG)
        else re.findall(r'"([^"]*)"', field.codec.description)
    )


def elements_of(field: OperandField[Any]) -> list[Type]:
    return [each for each in ELEMENTS if field.constraint.accepts(TensorType((1,) * 4, each))]


def _element(draw: Draw, field: OperandField[Any], preferred: Type) -> Type:
    allowed = elements_of(field)
    return preferred if preferred in allowed or not allowed else draw.pick(f"{field.name} element", *allowed)


def _first_operand(draw: Draw, kind: type[Op]) -> Value:
    element = _element(draw, kind.operand_fields[0], draw.element)
    if not issubclass(kind, nn.Windowed):
        return draw.input("x", draw.shape("x", draw.any("rank", 0, 1, 2, 2, 2, 3, 3, 4, 4, 5)), element)
    side = draw.number("side", None, 5, 7, 8, 11, 16, most=64)
    spatial = per_axis(draw, "extent", draw.pick("axes", 2, 2, 1, 3), side, 1, 4, 6, 9, 12, 19, most=64)
    return draw.input("x", (draw.number("batch", 1, 2, 3, most=8), draw.size("channels"), *spatial), element)


def _operand(draw: Draw, kind: type[Op], field: OperandField[Any], x: Value) -> Value | list[Value] | None:
    name, element = field.name, _element(draw, field, draw.element if x.element == I1 else x.element)
    shape = draw.narrower(name, x.shape)
    if not issubclass(kind, Elementwise):
        shape = draw.any(f"{name} form", shape, x.shape[-1:], (*x.shape[-1:], draw.size(name)))
    count = {"one": (1,), "optional": (0, 1), "many": (1, 0, 2)}[field.arity]
    values = [draw.tensor(f"{name}{at}", shape, element) for at in range(draw.any(f"{name} count", *count))]
    return values if field.arity == "many" else next(iter(values), None)


def _attribute(draw: Draw, field: AttributeField[Any], x: Value) -> Any:
    name, rank = field.name, len(x.shape)
    if field.default is not REQUIRED and not draw.pick(f"{name} given", False, True, True):
        return field.default
    if options := choices_of(field):
        return draw.any(name, *(each for each in options if each != field.default))
    if field.codec is codecs.TYPE:
        return draw.any(name, *ELEMENTS)
    if field.codec is codecs.REAL:
        return draw.any(name, 1e-5, *SCALES, 1.0, 2.5)
    if field.codec in (codecs.INT, codecs.SIZE):
        return draw.number(name, None, 0, 1, 2, 3, rank - 1, -1, least=-128, most=255)
    if field.codec in (codecs.INTS, codecs.SIZES):
        length = draw.any(f"{name} length", rank, rank - 2, 1, 2)
        return [draw.number(f"{name}{at}", 1, 0, 2, 3, least=0) for at in range(length)]
    if field.default is REQUIRED:
        raise Error(f"there is no way to make up its attribute '{name}': give the op `examples`")
    return field.default


def examples_of(kind: type[Op]) -> list[Any]:
    with blaming_plugins():
        examples = list(kind.examples()) if issubclass(kind, TensorOp) else []
    if not all(isinstance(each, tuple) and len(each) == 2 and isinstance(each[1], dict) for each in examples):
        raise Error(f"each of the examples of {kind.name} must be a pair: a list of arrays, and a dictionary")
    return examples


def _from_example(
    draw: Draw, kind: type[Op], x: Value | None, given: Sequence[Any], attributes: dict[str, Any]
) -> Recipe:
    """Floats may be drawn afresh, and so may any attribute that the example leaves out. Integers may be positions."""

    def leaf(name: str, array: Any) -> Any:
        if array is None or isinstance(array, list):
            return array and [leaf(f"{name}{at}", each) for at, each in enumerate(array)]
        element = from_dtype((array := np.asarray(array)).dtype)
        if not isinstance(element, IntegerType) and draw.pick(f"{name} afresh", False, True):
            array = draw.array(name, array.shape, element)
        return draw.case.leaf(array, name != kind.operand_fields[0].name and draw.pick(f"{name} constant", True, False))

    operands = [leaf(field.name, array) for field, array in zip(kind.operand_fields, given, strict=False)]
    first = next(iter(draw.case.values))
    rest = (field for name, field in kind.attribute_fields.items() if name not in attributes)
    return [x or operands[0], *operands[1:]], attributes | {
        field.name: _attribute(draw, field, first) for field in rest
    }
