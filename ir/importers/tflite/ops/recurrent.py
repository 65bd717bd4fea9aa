"""Operators that keep a state from one call to the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ir.core.types import I16, I32, TensorType
from ir.dialects import nn
from ir.importers.tflite.fixed_point import single
from ir.importers.tflite.node import FLOAT, Converters, Node
from ir.importers.tflite.ops.activations import squash_words
from ir.importers.tflite.products import MATRIX, Weights, float_sums, integer_sums, weights_of
from ir.importers.tflite.quantization import Quantization, dequantized, quantization_of
from ir.importers.tflite.stored import Damaged, StoredTensor
from ir.importers.vocabulary.steps import Stepped, looped
from ir.importers.vocabulary.tensor import Tensor, concat
from ir.support.errors import UnsupportedError

converts = Converters()

# An LSTM's inputs. Each range has one for the input gate, the forget gate, the cell and the output gate.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_VARIANTS = {9: "peepholes", 10: "peepholes", 16: "a projection", 21: "layer normalisation"}
_GATE = Quantization(2**-12, 0, I16)
_SQUASHED_SCALE = 2**-15

Cell = Callable[[Tensor, Tensor, Tensor], list[Tensor]]
"""From a step's input, the hidden state and the cell, to the next two."""


def _state(node: Node, position: int) -> StoredTensor:
    if not node.stored(position).is_variable:
        raise Damaged(f"its state, {node.stored(position)}, is not a variable")
    return node.stored(position)


def _gate_weights(node: Node, positions: Sequence[int]) -> Weights:
    """Those of the four gates side by side, so that a step has one product for each of its two operands."""
    gates = [weights_of(node, position, (1, 0), -1, node.input().is_float) for position in positions]
    scales = np.concatenate([np.broadcast_to(gate.scales, gate.values.shape[1]) for gate in gates])
    return Weights(concat([gate.values for gate in gates], 1).settled(), scales)


def _gates(sums: Tensor) -> list[Tensor]:
    units = sums.shape[1] // 4
    return [sums.slice(1, gate * units, units) for gate in range(4)]


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", types=(*FLOAT, "int8", "int16"))
def lstm(node: Node) -> Tensor:
    """With four gates; no peepholes, projection or layer normalisation. Integers need tanh."""
    for position, variant in _VARIANTS.items():
        if node.has_input(position):
            raise UnsupportedError(variant)
    if not node.has_input(_INPUT_WEIGHTS[0]):
        raise UnsupportedError("coupled input and forget gates")
    x, time = node.input(0, 3), 0 if node.option("TimeMajor", False) else 1
    weights, recurrent = _gate_weights(node, _INPUT_WEIGHTS), _gate_weights(node, _RECURRENT_WEIGHTS)
    bias = concat([node.input(position, 1) for position in _BIASES], 0).settled()
    if x.is_float:
        # One product for all the steps is faster. Integers do without its buffer, for the sake of microcontrollers.
        x = float_sums(MATRIX, x, weights, bias, node.option("AsymmetricQuantizeInputs", False))
    cell = _float_cell(node, recurrent) if x.is_float else _integer_cell(node, weights, recurrent, bias)

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        following = cell(x.apply(nn.Gather, number, axis=time, clamps=True), *states)
        return following, following[:1]

    shape = x.shape[1 - time], recurrent.values.shape[0]
    states = [node.input(position).reshape(*shape) for position in (_HIDDEN, _CELL)]
    if x.shape[time] == 1:
        states = cell(x.squeeze(time), *states)
        y = states[0].unsqueeze(0)
    else:
        states, (y,) = looped(node.emit, x.shape[time], states, step)
    for position, state in zip((_HIDDEN, _CELL), states, strict=True):
        node.scope.variables.write(_state(node, position), state)
    return y.move_axis(0, time)


def _float_cell(node: Node, recurrent: Weights) -> Cell:
    limit, is_asymmetric = node.option("CellClip", 0.0), node.option("AsymmetricQuantizeInputs", False)

    def activated(x: Tensor) -> Tensor:
        return x.apply(nn.Tanh) if node.option("FusedActivationFunction", "NONE") == "TANH" else node.activate(x)

    def advance(sums: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        input_gate, forget_gate, candidate, output_gate = _gates(
            sums + float_sums(MATRIX, hidden, recurrent, None, is_asymmetric)
        )
        cell = forget_gate.apply(nn.Sigmoid) * cell + input_gate.apply(nn.Sigmoid) * activated(candidate)
        cell = cell.clip(-limit, limit) if limit > 0 else cell
        return [output_gate.apply(nn.Sigmoid) * activated(cell), cell]

    return advance


def _integer_cell(node: Node, weights: Weights, recurrent: Weights, bias: Tensor) -> Cell:
    given, shown, kept = (node.quantization(position) for position in (0, _HIDDEN, _CELL))
    if (activation := node.option("FusedActivationFunction", "NONE")) != "TANH":
        raise UnsupportedError(f"activation {activation} on integers")
    if kept.element != I16:
        raise UnsupportedError(f"a cell of {node.stored(_CELL).type_name} values")
    clip, power = node.option("CellClip", 0.0), round(math.log2(kept.scale))
    limit = int(min(clip / kept.scale, 32767)) if clip > 0 else None

    def projected(x: Tensor, source: Quantization, weights: Weights, bias: Tensor | None) -> Tensor:
        sums = integer_sums(MATRIX, x, source.zero_point, weights.values, bias)
        return _GATE.requantize(sums, single(source.scale * weights.scales) / _GATE.scale)

    def total(a: Tensor, b: Tensor) -> Tensor:
        return _GATE.saturated(a.cast(I32) + b.cast(I32))

    def gated(gate: Tensor, x: Tensor, scale: float, result: Quantization) -> Tensor:
        product = squash_words(gate, _GATE.scale, is_tanh=False).cast(I32) * x.cast(I32)
        return result.requantize(product, _SQUASHED_SCALE * scale / result.scale)

    def advance(x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        sums = total(projected(x, given, weights, bias), projected(hidden, shown, recurrent, None))
        input_gate, forget_gate, candidate, output_gate = _gates(sums)
        candidate = squash_words(candidate, _GATE.scale, is_tanh=True)
        cell = total(gated(forget_gate, cell, kept.scale, kept), gated(input_gate, candidate, _SQUASHED_SCALE, kept))
        cell = cell if limit is None else cell.clip(-limit, limit)
        return [gated(output_gate, squash_words(cell, 2.0**power, is_tanh=True), _SQUASHED_SCALE, shown), cell]

    return advance


@converts("SVDF", types=(*FLOAT, "int8"))
def svdf(node: Node) -> Tensor:
    """As in TFLite Micro, `int8` ignores the fused activation."""
    x, times, state = node.input(0, 2), node.input(2, 2), _state(node, 4)
    (filters, length), rank, batch = times.shape, node.option("Rank"), x.shape[0]
    features, memory = weights_of(node, 1, (1, 0), -1, x.is_float), node.input(4).reshape(batch, filters, length)
    if x.is_float:
        latest = float_sums(MATRIX, x, features, None, node.option("AsymmetricQuantizeInputs", False))
    else:
        given, kept = node.quantization(0), quantization_of(state)
        sums = integer_sums(MATRIX, x, given.zero_point, features.values, None)
        latest = kept.requantize(sums, given.scale * features.scales / kept.scale)
    memory = concat([memory.slice(2, 1, length - 1), latest.unsqueeze(2)], 2)
    node.scope.variables.write(state, memory)
    terms = memory * dequantized(times, node.stored(2)) if x.is_float else kept.centred(memory) * times.cast(I32)
    sums = terms.reshape(batch, filters // rank, rank * length).reduce("add", [2]).squeeze(2)
    y = MATRIX.biased(sums, node.optional(3))
    if x.is_float:
        return node.activate(y)
    result = node.result("NONE")
    return result.requantize(y, kept.scale * node.quantization(2).scale / result.scale)


def _period(node: Node) -> int:
    """In calls. Files from before `cycles_max` have a stride of 2, except in the last buffer of a chain.

    TFLite Micro tells that one by its shape and its place.
    """
    period, variables = node.option("cycles_max", 0), node.scope.variables
    if not isinstance(period, int):
        raise Damaged("its option cycles_max is not an integer")
    if period > 0:
        return period
    _, slots, *frame = node.output.shape
    variables.chained_buffers += 1
    if slots in (5, 13, 25) or (variables.chained_buffers, *frame) == (5, 2, 96):
        variables.chained_buffers = 0
    return 2 if variables.chained_buffers else 1


@converts("CIRCULAR_BUFFER")
def circular_buffer(node: Node) -> list[Tensor]:
    """A custom op. Between its turns, later states stand still and outputs mean nothing."""
    variables, period, outputs = node.scope.variables, _period(node), node.operator.outputs
    memory = variables.read(node.output)
    variables.write(node.output, concat([memory.slice(1, 1, memory.shape[1] - 1), node.input()], 1))
    is_due = node.emit.constant(True)
    if period > 1:
        variables.declare(node.operator, TensorType((), I32))
        calls = variables.read(node.operator) + 1
        is_due = calls >= period
        variables.write(node.operator, calls.where(~is_due, 0))
        if len(outputs) == 1:
            variables.enabled = variables.enabled & is_due if variables.enabled else is_due
    return [variables.read(node.output), *(is_due.reshape(*flag.shape) for flag in outputs[1:])]
