"""Matrix products."""

from __future__ import annotations

import functools
import math
import operator
import string
from collections.abc import Callable

from ir.core.types import BF16, F16, row_major_strides
from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.codes import kept_small
from ir.importers.onnx.ops.integer import Dequantized, integer_matmul, on_integers
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

converts = Converters()


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b`, plus a row."""

    def exactly(left: Dequantized, right: Dequantized, bias: Tensor | None) -> Tensor:
        total = integer_matmul(left.x, left.zero_point, right.x, right.zero_point)
        return total + bias if bias else total

    if integers := on_integers(a, b, bias, b.rank - 1, exactly):
        return integers
    return a @ kept_small(b) + bias if bias else a @ kept_small(b)


def matrix_product(a: Tensor, b: Tensor, multiply: Callable[[Tensor, Tensor], Tensor] = _product) -> Tensor:
    """NumPy's `matmul`: a vector counts as a matrix, whose extra axis the result lacks."""
    left, right = a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b
    return multiply(left, right).squeeze(*[-2] * (a.rank == 1), *[-1] * (b.rank == 1))


def half_precision_layer(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    """`a @ b + bias` as a convolution, which adds its bias before it rounds, and keeps its weights at half the size."""
    y = a.transpose(1, 0).unsqueeze(0).apply(nn.Conv, b.transpose(1, 0).unsqueeze(2), bias.broadcast(b.shape[1]))
    return y.squeeze(0).transpose(1, 0)


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    return matrix_product(node.input(0), node.input(1)).cast(node.input(0).element)


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    alpha, beta = node.float("alpha", 1.0), node.float("beta", 1.0)
    is_layer = alpha == beta == 1 and (not node.has_input(2) or node.input(2).rank == 1)
    if not is_layer or node.input(0).rank != 2 or node.input(0).count == 0:
        node.compute_in_f32()
    a, b, addend = node.input(0), node.input(1), node.optional(2)
    if b.rank != 2 or (a.rank != 2 and node.version < 29):
        raise Error(f"it takes two matrices, not shapes {list(a.shape)} and {list(b.shape)}")
    a = a.move_axis(-2, -1) if node.flag("transA") and a.rank > 1 else a
    b = b.transpose(1, 0) if node.flag("transB") else b
    if addend and a.element in (F16, BF16):
        return half_precision_layer(a, b, addend)
    if alpha == beta == 1 and a.is_float and addend and addend.shape == b.shape[1:]:
        return matrix_product(a, b, functools.partial(_product, bias=addend))
    y = _scaled(matrix_product(a, b), alpha)
    if addend is not None and beta != 0:
        y = (y + _scaled(addend, beta).cast(y.element)).broadcast(*y.shape)
    return y.cast(a.element)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if not x.is_float and not factor.is_integer():
        raise UnsupportedError("a fractional alpha or beta on integers is not supported")
    return x if factor == 1 else x * factor


@converts("Einsum")
def einsum(node: Node) -> Tensor:
    terms, output = _parse_equation(node.string("equation"), node.inputs)
    labels = "".join(map("".join, map(set, terms)))
    if len(terms) > 2 or any(labels.count(label) == 1 for label in labels if label not in output):
        node.compute_in_f32()  # It is more than one product.
    operands = node.inputs
    pending = [_diagonal(x, term) for x, term in zip(operands, terms, strict=True)]
    x, labels = pending.pop(0)
    while pending:
        y, others = pending.pop(0)
        x, labels = _contract(x, labels, y, others, output + "".join(term for _, term in pending))
    return _arranged(*_summed(x, labels, output), output).cast(operands[0].element)


def _parse_equation(equation: str, operands: list[Tensor]) -> tuple[list[str], str]:
    """A label for every axis of each operand and of the result. Axes under an ellipsis get labels of their own."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not set((left + output).replace("...", "")) <= {*string.ascii_letters, ","}:
        raise Error(f"the equation '{equation}' does not describe {len(operands)} operands")
    hidden = [x.rank - len(term) + 3 if "..." in term else 0 for x, term in zip(operands, terms, strict=True)]
    spare = "".join(chr(0x100 + position) for position in range(max(hidden)))
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    output = output.replace("...", spare)
    is_sound = len(set(output)) == len(output) and set(output) <= set("".join(terms))
    if not is_sound or any(len(term) != x.rank for term, x in zip(terms, operands, strict=True)):
        raise Error(f"the equation '{equation}' does not fit its operands")
    return terms, output


def _diagonal(x: Tensor, labels: str) -> tuple[Tensor, str]:
    sizes = dict(zip(labels, x.shape, strict=True))
    if len(sizes) == len(labels):
        return x, labels
    x = x.ensure_shape(
        [sizes[label] for label in labels], f"the axes of {list(x.shape)} that share a label differ in size"
    )
    grids = {label: x.emit.iota(size, axis, len(sizes)) for axis, (label, size) in enumerate(sizes.items())}
    terms = (grids[label] * stride for label, stride in zip(labels, row_major_strides(x.shape), strict=True))
    return x.flattened().take(functools.reduce(operator.add, terms).settled()), "".join(sizes)


def _summed(x: Tensor, labels: str, kept: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return x.reduce("add", axes).squeeze(*axes), "".join(label for label in labels if label in kept)


def _arranged(x: Tensor, labels: str, order: str) -> Tensor:
    return x.transpose(*map(labels.index, order))


def _contract(x: Tensor, mine: str, y: Tensor, theirs: str, kept: str) -> tuple[Tensor, str]:
    (x, mine), (y, theirs) = _summed(x, mine, theirs + kept), _summed(y, theirs, mine + kept)
    sizes = dict(zip(mine, x.shape, strict=True))
    for label, size in zip(theirs, y.shape, strict=True):
        fault = f"the shapes {list(x.shape)} and {list(y.shape)} differ on axes that share a label"
        sizes[label] = x.emit.broadcast_size(sizes.get(label, size), size, fault)
    batch = "".join(label for label in mine if label in theirs and label in kept)
    inner = "".join(label for label in mine if label in theirs and label not in kept)
    rows, columns = ("".join(label for label in own if label not in batch + inner) for own in (mine, theirs))

    def matrices(tensor: Tensor, labels: str, first: str, second: str) -> Tensor:
        order = batch + first + second
        full = _arranged(tensor, labels, order).broadcast(*(sizes[label] for label in order))
        extents = (math.prod(sizes[label] for label in group) for group in (first, second))
        return full.reshape(*full.shape[: len(batch)], *extents)

    labels = batch + rows + columns
    product = (matrices(x, mine, rows, inner) @ matrices(y, theirs, inner, columns)).cast(x.element)
    return product.reshape(*(sizes[label] for label in labels)), labels
