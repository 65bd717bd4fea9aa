"""Compares compiled code with the interpreter one layer at a time, so that no layer is blamed for an earlier one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import ir
from ir.core.metadata import Port
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import TensorType
from ir.driver.interpreting import run_entry
from ir.driver.options import Options
from ir.driver.shapes import entry_of, signature_for
from ir.interp import Interpreter
from ir.support.lazy import Array
from ir.support.progress import doing

Judge = Callable[[Op, Sequence[Array], Array, Array], None]
"""Sees a layer, its operands, and one of its results from the compiled code and from the interpreter."""


def layers_of(module: ModuleOp, entry: str | None, is_layer: Callable[[Op], bool]) -> list[Op]:
    ops = entry_of(module, signature_for(module, entry)).block
    return [op for op in ops if all(isinstance(y.type, TensorType) for y in op.results) and is_layer(op)]


def run_by_layer(
    module: ModuleOp, options: Options, inputs: Mapping[str, Any], is_layer: Callable[[Op], bool], judge: Judge
) -> dict[str, Array]:
    """The interpreter's outputs when, after each layer is judged, it goes on from the compiled code's results."""
    exposed = module.clone()
    count = _return_layers(exposed, options.entry, is_layer)
    threads = options.threads or options.default_threads
    outputs = list(ir.compile(exposed, options.target, threads, entry=options.entry).run(inputs).values())
    doing("comparing each layer with the interpreter")
    machine = _LayerInterpreter(module, layers_of(module, options.entry, is_layer), iter(outputs[count:]), judge)
    return run_entry(machine, inputs, options.entry)


def _return_layers(module: ModuleOp, entry: str | None, is_layer: Callable[[Op], bool]) -> int:
    """Add the layers' results to the entry's outputs, and give the number of its own."""
    signature = signature_for(module, entry)
    function = entry_of(module, signature)
    values = [result for op in layers_of(module, entry, is_layer) for result in op.results]
    end = function.block.terminator
    end.set_operands([*end.operands, *values])
    function.infer_type()
    ports = [Port(f"graft.layer{at}", TensorType(y.shape, y.element)) for at, y in enumerate(values)]
    replace(signature, outputs=(*signature.outputs, *ports)).record(module)
    return len(signature.outputs)


class _LayerInterpreter(Interpreter):
    def __init__(self, module: ModuleOp, layers: Sequence[Op], compiled: Iterator[Array], judge: Judge) -> None:
        super().__init__(module)
        self.watched, self._compiled, self._judge = set(layers), compiled, judge

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        expected = super().execute(op, operands)
        if op not in self.watched:
            return expected
        results = [next(self._compiled) for _ in expected]
        for found, wanted in zip(results, expected, strict=True):
            self._judge(op, operands, found, wanted)
        return results
