"""Cases from a user's model: each distinct step that the back end claims of it, on the values that it has there."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ir.core.kernel import TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.types import I8
from ir.driver.compiling import compile
from ir.driver.interpreting import input_tensors, run_entry
from ir.driver.lowering import lower, module_of
from ir.driver.module import open_source
from ir.driver.options import Options
from ir.driver.quantized_source import QuantizedSource, Recipe
from ir.interp import Interpreter
from ir.passes.quantize.roles import is_float_product
from ir.rewrite.staging import has_passed
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.target.contract import requests_of
from ir.target.instances import Engine
from ir.target.quantization import STATIC

from ..run.arrays import random_input
from .cases import Case, case_of
from .offers import offer


class _Recording(Interpreter):
    def __init__(self, module: ModuleOp, ops: Sequence[Op]) -> None:
        super().__init__(module)
        self.watched = set(ops)
        self.arrays: dict[Value, Array] = {}

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        self.arrays.update(zip(op.operands, operands, strict=True))
        return super().execute(op, operands)


def model_cases(path: str, shapes: Mapping[str, tuple[int, ...]], engine: Engine, seed: int) -> list[Case]:
    """For a back end that computes in int8, a float model is also quantised, for the inputs that it is run on."""
    module, numbers = module_of(path, shapes), np.random.default_rng(abs(seed))
    if has_passed(module, "partition"):
        raise Error(f"--model needs a model, or a stage before 'partition', and '{path}' is past that")
    lower(module, Options(), until="canonicalize")
    inputs = {port.name: random_input(port, port.shape, numbers) for port in input_tensors(module, None)}
    forms, requests = [module], requests_of(engine.backend)
    if I8 in requests.precisions and any(map(is_float_product, module.walk())):
        recipe = Recipe(STATIC, constraints=requests.quantization)
        forms.append(QuantizedSource(open_source(module), recipe, [inputs], compile, {}).op)
    cases = [case for form in forms for case in _cases(form, inputs, engine)]
    if not cases:
        raise Error(f"back end '{engine.entry.kind}' claims nothing of '{path}'; ir-run --explain says why")
    return cases


def _cases(module: ModuleOp, inputs: Mapping[str, Array], engine: Engine) -> Iterator[Case]:
    ops = [op for op in module.walk() if isinstance(op, TensorOp) and op.operands]
    run_entry(recording := _Recording(module, ops), inputs)
    blocks: dict[object, list[Op]] = {}
    for op in ops:
        if all(value in recording.arrays and value.shaped.is_static for value in op.operands):
            blocks.setdefault(op.parent, []).append(op)
    steps = {_outline(claim.ops): claim.ops for own in blocks.values() for claim in offer(engine, module, own).claims}
    for step in steps.values():
        outputs = [y for op in step for y in op.results if not set(step).issuperset(y.users)]
        try:
            yield case_of(step, outputs, recording.arrays)
        except ValueError:
            continue  # Its results are not finite.


def _outline(ops: Sequence[Op]) -> Hashable:
    """Equal for layers that differ only in their values."""
    return tuple((op.name, str(op.attributes), *((x.type, is_constant(x)) for x in op.operands)) for op in ops)
