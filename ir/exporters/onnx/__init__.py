"""Ops as an ONNX model, for a back end that has a compiler of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ir.core.kernel import TensorOp
from ir.core.operation import Op, Value, is_constant
from ir.core.sizes import certainly
from ir.core.types import IntegerType
from ir.dialects import nn
from ir.exporters.onnx import elementwise, movement, qdq, reductions, selection, windows
from ir.exporters.onnx.graph import Converter, Graph, NoExport
from ir.rewrite.rules import Miss
from ir.target.patterns import Match, Pattern, optional, pattern

if TYPE_CHECKING:
    from onnx import ModelProto

CONVERTERS: dict[type[Op], Converter] = {
    kind: converter
    for module in (elementwise, movement, qdq, reductions, selection, windows)
    for kind, converter in module.converts.table.items()
}


def export(ops: Iterable[Op], inputs: Sequence[Value], outputs: Sequence[Value]) -> ModelProto:
    """`ops` are in order. The model's inputs are `in0`, `in1`, ..., and its outputs `out0`, `out1`, ..."""
    graph, ops = Graph(inputs, CONVERTERS), list(ops)
    products = qdq.scaled_products(ops, outputs)
    inner = {op for product in products.values() for op in product.ops[:-1]}
    for op in ops:
        if op in products:
            graph.convert(op, products[op].convert)
        elif op not in inner:
            graph.convert(op)
    return graph.model(outputs)


def to_onnx(match: Match) -> ModelProto | Miss:
    """The match as a model of its own, or why it has none. Its inputs are the match's, less constants and repeats."""
    inputs = [value for value in dict.fromkeys(match.inputs) if not is_constant(value)]
    try:
        return export(match.ops, inputs, match.root.results)
    except NoExport as failure:
        return Miss(str(failure))


def _may_stop_the_run(op: Op) -> bool:
    if not isinstance(op, nn.Gather | nn.Scatter) or (isinstance(op, nn.Gather) and op.clamps):
        return False
    known, element = op.indices.constant, op.indices.element
    assert isinstance(element, IntegerType)
    least, greatest = element.bounds if known is None else (int(known.min(initial=0)), int(known.max(initial=0)))
    return not certainly(max(greatest + 1, -least) <= op.x.shape[op.axis if isinstance(op, nn.Gather) else 0])


def onnx_patterns(
    check: Callable[[Match, ModelProto], Miss | None] | None = None, quantized: bool = False
) -> tuple[Pattern, ...]:
    """Patterns for all that exports. `check(match, model)` sees what a match exports as, and may decline it.

    Quantised ops are offered only with `quantized`, since QDQ may round differently. A product comes with its scaling.
    """

    def exports(match: Match) -> Miss | None:
        if isinstance(match.root, qdq.QUANTIZED) and not quantized:
            return Miss("QDQ may round differently, and the back end has not asked for quantised ops")
        if _may_stop_the_run(match.root):
            return Miss("an index out of range must stop the run, which another compiler does not promise")
        model = to_onnx(match)
        return model if isinstance(model, Miss) else check(match, model) if check else None

    def is_scaled_product(match: Match) -> Miss | None:
        found = qdq.scaled_products(match.ops, match.root.results).get(match.root)
        if found is None or found.ops != match.ops:
            return Miss("it is no product of bytes with constant weights and scales")
        return exports(match)

    reads = [field for kind in nn.dialect.ops.values() if issubclass(kind, TensorOp) for field in kind.opt_in_fields]
    chain = (nn.Requantize | nn.Dequantize, optional(nn.Relu), optional(nn.Add), nn.Conv | nn.MatMul)
    alone = pattern("op", TensorOp, check=exports, reads=reads)
    return (pattern("quantized_product", *chain, check=is_scaled_product), alone) if quantized else (alone,)
