"""Shows weights in blocks as float constants to back ends that don't take the blocks themselves."""

from __future__ import annotations

from collections.abc import Container, Sequence

from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.operation import Op, Value, is_constant
from ir.dialects import nn
from ir.kernels.fusion.body import decoders
from ir.rewrite.rules import erase_dead
from ir.support.lazy import np
from ir.target.claims import Claims
from ir.target.instances import Engine


class Widening:
    """Each matmul with such weights gets floats, until `undo` gives the codes back to those that the host has kept."""

    def __init__(self, functions: Sequence[Op], engines: Sequence[Engine]) -> None:
        self._originals: dict[nn.MatMul, list[Op]] = {}
        """Copies of the ops that made each one's weights, in no block."""
        claims = [Claims(engine.backend, engine.device) for engine in engines]
        for product in [op for function in functions for op in function.find_all(nn.MatMul)]:
            coded = nn.DequantizeBlocks.behind(product.b)
            is_fixed = coded is not None and all(map(is_constant, coded.operands))
            if coded and is_fixed and not all(each.match(coded, {coded}) for each in claims):
                self._widen(product, coded)

    def _widen(self, product: nn.MatMul, coded: nn.DequantizeBlocks) -> None:
        ops, copies = decoders(product), dict[Value, Value]()
        constants = [value.producer for value in coded.operands if value.producer]
        self._originals[product] = [op.clone(copies) for op in (*constants, *ops)]
        floats = coded.evaluate(*(np.asarray(value.constant) for value in coded.operands)).T
        product.replace_operand(product.b, Builder.before(product)(nn.Constant, value=elements(floats)))
        erase_dead(ops)

    def undo(self, taken: Container[Op]) -> None:
        for product, ops in self._originals.items():
            if product.parent and product not in taken and isinstance(floats := product.b.producer, nn.Constant):
                for op in ops:
                    Builder.before(product).insert(op)
                product.replace_operand(product.b, ops[-1].result)
                erase_dead([floats])
