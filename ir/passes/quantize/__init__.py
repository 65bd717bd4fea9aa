"""The `quantize` pass, and the same conversion for the ops that a back end claims."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from ir.core.module import ModuleOp
from ir.core.operation import Op, is_constant
from ir.core.types import FloatType
from ir.dialects import func, nn
from ir.passes.canonicalize import Canonicalize
from ir.passes.quantize.blocks import int4_matmul, int8_embedding
from ir.passes.quantize.calibration import Calibration
from ir.passes.quantize.dynamic import dynamic_product
from ir.passes.quantize.equalizing import equalize
from ir.passes.quantize.roles import worth_quantizing
from ir.passes.quantize.static import quantize_ops
from ir.passes.selectors import Selectors
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import apply_rules
from ir.support.diagnostics import warn
from ir.support.errors import Error, counted, did_you_mean
from ir.target.quantization import DYNAMIC, INT4, SCHEMES, STATIC, Quantization, check_scheme

__all__ = ["Calibration", "Quantize", "quantize_ops"]

_CONSTRAINTS = tuple(each.name.replace("_", "-") for each in fields(Quantization))


@dataclass(frozen=True)
class Quantize(Pass):
    """Turn a canonical float graph into a quantised one. [Quantisation](quantization.md) describes the schemes.

    `int8` takes its ranges from `nn.statistics` ops, which calibration adds.
    """

    name = "quantize"

    scheme: str = field(default=STATIC, metadata={"help": f"One of {', '.join(SCHEMES)}"})
    keep_float: tuple[str, ...] = field(default=(), metadata={"help": "Nodes, kinds of op or globs to leave alone"})
    constraints: tuple[str, ...] = field(default=(), metadata={"help": f"For int8, any of {', '.join(_CONSTRAINTS)}"})

    def __post_init__(self) -> None:
        check_scheme(self.scheme)
        for name in self.constraints:
            if name not in _CONSTRAINTS:
                raise Error(f"there is no quantisation constraint '{name}'{did_you_mean(name, _CONSTRAINTS)}")

    def run(self, module: ModuleOp) -> None:
        calibration = Calibration.take(module)
        everything = [op for function in func.host_functions(module) for op in function.walk()]
        kept = set(Selectors(everything).select_all(self.keep_float))
        ops = [op for op in everything if op not in kept]
        layers = [op for op in ops if self._is_layer(op)]
        if self.scheme == STATIC:
            if layers and not calibration:
                raise Error("int8 needs the ranges that calibration finds; use ir.quantize, or --calibration")
            constraints = Quantization(**{name.replace("-", "_"): True for name in self.constraints})
            chosen = worth_quantizing(ops)
            if not constraints.per_tensor:
                equalize(chosen, calibration)
            quantize_ops(chosen, calibration, constraints)
        rules = {STATIC: [], DYNAMIC: [dynamic_product], INT4: [int4_matmul]}[self.scheme]
        apply_rules([op for op in ops if op in layers or isinstance(op, nn.Gather)], [*rules, int8_embedding])
        left = [op for op in layers if op.parent]
        count("layers", len(layers) - len(left))
        if left and self.scheme == STATIC:
            why = "calibration found no finite range, or cannot see into loops and branches, or a sum is too long"
            warn(f"leaving {counted(len(left), 'layer')} in float, this one first: {why}", left[0].location)
        elif len(left) == len(layers) and not any(map(self._is_layer, kept)):
            warn(f"the model has no float layer that {self.scheme} applies to; it may be quantised already")
        Canonicalize().run(module)

    def _is_layer(self, op: Op) -> bool:
        is_product = isinstance(op, nn.MatMul) or (isinstance(op, nn.Conv) and self.scheme != INT4)
        return is_product and isinstance(op.result.element, FloatType) and is_constant(op.operands[1])
