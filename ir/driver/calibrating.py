"""Runs a copy of a float module on samples, and records in the module what its tensors held."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ir.analysis.histogram import Histogram
from ir.core import metadata
from ir.core.builder import Builder
from ir.core.elements import elements
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.sizes import Size
from ir.core.types import FunctionType, TensorType
from ir.dialects import dev, nn
from ir.driver.interpreting import interpret
from ir.driver.model import Model
from ir.driver.module import Module
from ir.driver.samples import Sample, Samples, naming_sample
from ir.driver.shapes import entry_of
from ir.passes.quantize.calibration import worth_observing
from ir.support.diagnostics import warn
from ir.support.lazy import Array
from ir.support.processor import SUPPORTED_HOSTS, runs_machine_code
from ir.support.progress import doing
from ir.target.target import Target, set_target

Compile = Callable[[ModuleOp], Model]


class _Observer:
    """Of one tensor. Its channels are told apart only where a product reads it, along the axis that this sums."""

    def __init__(self, value: Value) -> None:
        self._value, self._histogram = value, Histogram()
        products = (op for op in value.users if isinstance(op, nn.Conv | nn.MatMul) and op.operands[0] is value)
        axes = (1 if isinstance(op, nn.Conv) else -1 for op in products)
        self._axis = next((axis for axis in axes if not isinstance(value.shape[axis], Size)), None)
        channels = 0 if self._axis is None else value.shape[self._axis]
        (self._totals, self._lows, self._highs), self._count = np.zeros((3, channels)), 0

    def add(self, x: Array) -> None:
        self._histogram.add(x)
        if self._axis is not None and x.size:
            others = tuple(np.delete(np.arange(x.ndim), self._axis))
            with np.errstate(all="ignore"):
                self._totals += x.sum(others, np.float64)
            self._lows, self._highs = np.minimum(self._lows, x.min(others)), np.maximum(self._highs, x.max(others))
            self._count += x.size // x.shape[self._axis]

    def record(self, build: Builder) -> None:
        if (span := self._histogram.best_range()) is None:
            return
        (low, high), mean, reach = span, None, None
        if self._count:
            shape = (-1, *[1] * (len(self._value.shape) - 2)) if self._axis == 1 else (-1,)
            found = self._totals / self._count, np.maximum(self._lows / (low or 1), self._highs / (high or 1))
            mean, reach = (elements(each.astype(np.float32).reshape(shape)) for each in found)
        build.op(nn.Statistics, self._value, low=low, high=high, mean=mean, reach=reach)


def _probe(module: ModuleOp, signature: metadata.Signature, values: Sequence[Value]) -> ModuleOp:
    """A copy of `module` that gives `values` too, after its own outputs."""
    copies: dict[Value, Value] = {}
    probe = module.clone(copies)
    entry = entry_of(probe, signature)
    ending = entry.block.terminator
    ending.set_operands([*ending.operands, *(copies[value] for value in values)])
    for pin in probe.find_all(dev.Pin):
        pin.replace_with(pin.x)
    entry.function_type = FunctionType(entry.function_type.inputs, tuple(value.type for value in ending.operands))
    ports = (metadata.Port(f"graft.observed{at}", TensorType(v.shape, v.element)) for at, v in enumerate(values))
    replace(signature, outputs=(*signature.outputs, *ports)).record(probe)
    probe.attributes.pop(metadata.TARGET, None)
    if probe.find_all(nn.Foreign):
        set_target(probe, Target(has_onnxruntime=True))
    return probe


def _runner(probe: ModuleOp, compile: Compile) -> Callable[[Sample], dict[str, Array]]:
    """Either way, each sample goes on from the state that the last one left."""
    if runs_machine_code():
        return compile(probe).run
    warn(
        f"calibrating in the interpreter, since the JIT needs {SUPPORTED_HOSTS}; "
        "that is slower, and may round the scales differently"
    )
    return partial(interpret, Module(probe), state={})


def calibrate(module: ModuleOp, signature: metadata.Signature, samples: Samples, compile: Compile) -> None:
    """Adds `nn.statistics` ops. Memory holds the tensors of one sample, and a histogram for each."""
    block = entry_of(module, signature).block
    values = worth_observing(block)
    run, observers = _runner(_probe(module, signature, values), compile), list(map(_Observer, values))
    for number, sample in enumerate(samples.consume()):
        doing(f"calibrating: sample {number + 1}")
        with naming_sample(number):
            outputs = list(run(sample).values())
        for observer, x in zip(observers, outputs[len(outputs) - len(values) :], strict=True):
            observer.add(x)
    for observer in observers:
        observer.record(Builder(block, block.terminator))
