"""Compares compiled code with the interpreter one layer at a time, so that no layer is blamed for an earlier one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import ir
from ir.analysis.report import step_name
from ir.core import metadata
from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.metadata import Port
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.types import HOST, TensorType
from ir.dialects import carry, dev, nn
from ir.dialects.dev.layouts import unpacked
from ir.driver.interpreting import run_entry
from ir.driver.lowering import choose_target
from ir.driver.options import Options
from ir.driver.shapes import entry_of, signature_for
from ir.interp import Interpreter
from ir.passes.partition.steps import InlinedRegions
from ir.rewrite.rules import erase_dead
from ir.support.lazy import Array
from ir.support.progress import doing
from ir.target.backend import HOST_KIND
from ir.target.layouts import LayoutMarker, marker_of
from ir.target.target import target_of


class Layer(NamedTuple):
    """An op of the host's, or a step of a region: the least whose result compiled code can show."""

    ops: tuple[Op, ...]
    backend: str = HOST_KIND
    device: str = HOST
    region: str | None = None

    @property
    def root(self) -> Op:
        return self.ops[-1]

    @property
    def name(self) -> str:
        return step_name(self.ops)


Judge = Callable[[Layer, Sequence[Array], Array, Array], None]
"""Sees a layer, its last op's operands, and one of its results from the compiled code and from the interpreter."""


class LayeredModel:
    """A copy of `module`, which has yet to see `place-devices`, with its regions' steps in the entry."""

    def __init__(self, module: ModuleOp, options: Options) -> None:
        self._original, self._options, self.module = module, options, module.clone()
        self._signature = signature_for(self.module, options.entry)
        self._entry = entry_of(self.module, self._signature)
        self._regions = InlinedRegions(self.module, lambda call: call.parent is self._entry.block)
        groups = {step.match.ops: step for step in self._regions.steps}
        groups |= {(op,): step for op, step in self._regions.reshapes.items()}
        steps = {
            op: Layer(ops, step.engine.entry.kind, step.engine.instance, step.region)
            for ops, step in groups.items()
            for op in ops
        }
        layers = (steps.get(op) or Layer((op,)) for op in self._entry.block if _gives_tensors(op))
        self.layers = list(dict.fromkeys(layers))

    def live_after(self, count: int) -> list[Value]:
        """What the first `count` layers leave for the rest of the model."""
        done = {op for layer in self.layers[:count] for op in layer.ops}
        return [y for layer in self.layers[:count] for y in layer.root.results if not done.issuperset(_readers(y))]

    def compiled(self, values: Sequence[Value], inputs: Mapping[str, Any]) -> dict[Value, Array]:
        """Runs as much of the model as these results of layers need, with them as its only outputs."""
        twin = LayeredModel(self._original, self._options)
        roots = {layer.root: other.root for layer, other in zip(self.layers, twin.layers, strict=True)}
        module = twin._returning([roots[y.producer].results[y.index] for y in values if y.producer])
        threads = self._options.threads or self._options.default_threads
        outputs = ir.compile(module, threads=threads, entry=self._options.entry).run(inputs)
        return dict(zip(values, outputs.values(), strict=True))

    def _returning(self, values: Sequence[Value]) -> ModuleOp:
        end = self._entry.block.terminator
        end.set_operands(_row_major(value, Builder.before(end)) for value in values)
        erase_dead(list(self._entry.block))
        self._regions.outline()
        self._entry.infer_type()
        returned = self._entry.block.terminator.operands
        ports = tuple(Port(f"graft.layer{at}", TensorType(y.shape, y.element)) for at, y in enumerate(returned))
        replace(self._signature, outputs=ports).record(self.module)
        if metadata.TARGET not in self.module.attributes:
            choose_target(self.module, self._options)
        target = target_of(self.module)
        on_host = replace(target, rules=replace(target.rules, inputs={}, outputs={}))
        metadata.write(self.module, metadata.TARGET, on_host.to_json())
        return self.module

    def judged(self, compiled: Mapping[Value, Array], inputs: Mapping[str, Any], judge: Judge) -> dict[str, Array]:
        """The interpreter's outputs when it judges each layer in `compiled`, and then goes on from that result."""
        doing("comparing each layer with the interpreter")
        layers = {layer.root: layer for layer in self.layers if layer.root.results[0] in compiled}
        return run_entry(_LayerInterpreter(self.module, layers, compiled, judge), inputs, self._options.entry)


def _readers(value: Value) -> list[Op]:
    """Through the markers of layouts."""
    return [op for user in value.users for op in (_readers(user.y) if isinstance(user, LayoutMarker) else [user])]


def _row_major(value: Value, build: Builder) -> Value:
    """A step gives its result only in its layout."""
    marker = marker_of(value)
    return value if marker is None else unpacked(build, marker.y, marker.layout, value.shape)


def _gives_tensors(op: Op) -> bool:
    """A carried value's room is left out, since most of it holds nothing. The slices of it are compared."""
    is_plumbing = isinstance(op, dev.Pin | LayoutMarker | carry.Read | nn.Update)
    is_computed = op.results and Trait.CONSTANT not in op.traits and not is_plumbing
    return bool(is_computed) and all(isinstance(y.type, TensorType) and y.type.is_sized for y in op.results)


class _LayerInterpreter(Interpreter):
    def __init__(
        self, module: ModuleOp, layers: Mapping[Op, Layer], compiled: Mapping[Value, Array], judge: Judge
    ) -> None:
        super().__init__(module)
        self.watched = self._layers = layers
        self._compiled, self._judge = compiled, judge

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        expected = super().execute(op, operands)
        if op not in self._layers:
            return expected
        results = [self._compiled[value] for value in op.results]
        for found, wanted in zip(results, expected, strict=True):
            self._judge(self._layers[op], operands, found, np.asarray(wanted))
        return results
