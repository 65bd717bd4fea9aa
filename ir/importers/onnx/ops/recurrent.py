"""RNN, GRU and LSTM. The inputs of all the steps are projected by one product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from ir.core.sizes import Size
from ir.core.types import I64
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.elementwise import ACTIVATIONS
from ir.importers.onnx.ops.quantization import dynamic_matmul
from ir.importers.onnx.ops.unrolling import repeated
from ir.importers.vocabulary.steps import Stepped
from ir.importers.vocabulary.tensor import Tensor, stack
from ir.support.errors import Error, UnsupportedError

converts = Converters()

Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS = {name.lower(): each for name, each in ACTIVATIONS.items()}
_DEFAULTS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}


def _activations(node: Node, kind: str, directions: int) -> list[Activation]:
    given = [name.decode(errors="replace") for name in node.attribute("activations", onnx.AttributeProto.STRINGS, [])]
    supplies = [iter(node.floats(f"activation_{name}", [])) for name in ("alpha", "beta")]

    def activation(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"the activation '{name}' is not supported")
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = [next(supply, default) for supply, default in zip(supplies, defaults.values(), strict=False)]
        return lambda x: function(x, *parameters)

    return [activation(name) for name in given or _DEFAULTS[kind] * directions]


@dataclass(frozen=True)
class _Matrix:
    """One direction's weights, as `[inputs, gates]`. Quantised ones have a scale and a zero point."""

    weights: Tensor
    scale: Tensor | None = None
    zero_point: Tensor | None = None

    def times(self, x: Tensor) -> Tensor:
        return dynamic_matmul(x, self.weights, self.scale, self.zero_point) if self.scale else x @ self.weights


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. A step takes the projected input and the states, and gives the new states."""

    node: Node
    recurrence: _Matrix
    bias: Tensor
    peepholes: Tensor | None
    functions: Sequence[Activation]

    def gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        size = self.recurrence.weights.shape[0]
        return x.slice(-1, first * size, count * size)

    def activate(self, function: int, x: Tensor) -> Tensor:
        limit = self.node.float("clip", None)
        return self.functions[function](x if limit is None else x.clip(-limit, limit))

    def rnn(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [self.activate(0, self.recurrence.times(hidden) + self.bias + x)]

    def gru(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        def recurrent(state: Tensor, first: int, count: int) -> Tensor:
            return state @ self.gates(self.recurrence.weights, first, count) + self.gates(self.bias, first, count)

        both = self.activate(0, recurrent(hidden, 0, 2) + self.gates(x, 0, 2))
        update, reset = self.gates(both, 0), self.gates(both, 1)
        is_linear_first = self.node.flag("linear_before_reset")
        memory = reset * recurrent(hidden, 2, 1) if is_linear_first else recurrent(reset * hidden, 2, 1)
        return [(1 - update) * self.activate(1, memory + self.gates(x, 2)) + update * hidden]

    def lstm(self, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        sums = self.recurrence.times(hidden) + self.bias + x

        def gate(position: int, seen: Tensor) -> Tensor:
            own = self.gates(sums, position)
            return self.activate(0, own + self.gates(self.peepholes, position) * seen if self.peepholes else own)

        admit = gate(0, cell)
        keep = 1 - admit if self.node.flag("input_forget") else gate(2, cell)
        cell = keep * cell + admit * self.activate(1, self.gates(sums, 3))
        return [gate(1, cell) * self.functions[2](cell), cell]


_RANKS = [3, 3, 3, 2, 1, 3, 3, 2]


@converts("RNN", "GRU", "LSTM", ranks=_RANKS)
def recurrent_layer(node: Node) -> list[Tensor | None]:
    def matrices(position: int) -> list[_Matrix]:
        stacked = node.input(position).widened()
        return [_Matrix(stacked.at(0, side).transpose(1, 0)) for side in range(stacked.shape[0])]

    return _layer(node, node.proto.op_type, matrices(1), matrices(2))


@converts("com.microsoft.DynamicQuantizeLSTM", ranks=_RANKS)
def quantized_lstm(node: Node) -> list[Tensor | None]:
    """The whole input is quantised once, and the hidden state at each step."""

    def matrices(*positions: int) -> list[_Matrix]:
        parts = [node.input(position) for position in positions]
        return [_Matrix(*(each.at(0, side) for each in parts)) for side in range(parts[0].shape[0])]

    return _layer(node, "LSTM", matrices(1, 8, 9), matrices(2, 10, 11))


def _layer(node: Node, kind: str, weights: Sequence[_Matrix], recurrence: Sequence[_Matrix]) -> list[Tensor | None]:
    x, batch_first = node.input().widened(), node.flag("layout")
    x = x.move_axis(0, 1) if batch_first else x
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    batch, directions, (size, width) = x.shape[1], len(backwards), recurrence[0].weights.shape
    size, width = int(size), int(width)
    if not directions == len(weights) == len(recurrence) or node.int("hidden_size", size) != size:
        raise Error(f"weights of shape {list(node.input(2).shape)} do not fit its direction and hidden size")
    biases = (node.optional(3) or node.emit.full([directions, 2 * width], 0, x.element)).widened()
    zeros, peepholes = node.emit.full([directions, batch, size], 0, x.element), node.optional(7)
    given = [node.optional(position) for position in ((5, 6) if kind == "LSTM" else (5,))]
    initial = [(each.move_axis(0, 1) if batch_first else each).widened() if each else zeros for each in given]
    initial = [state.ensure_shape([directions, batch, size]) for state in initial]
    functions, per_direction, runs = _activations(node, kind, directions), len(_DEFAULTS[kind]), []
    for side, is_backwards in enumerate(backwards):
        own_bias, own_peepholes = biases.at(0, side), peepholes and peepholes.widened().at(0, side)
        own_functions = functions[side * per_direction :]
        cell = _Cell(node, recurrence[side], own_bias.slice(0, width, width), own_peepholes, own_functions)
        projected = weights[side].times(x) + own_bias.slice(0, 0, width)
        states = [state.at(0, side) for state in initial]
        runs.append(_run(node, getattr(cell, kind.lower()), projected, states, is_backwards))
    results = [stack(parts, -3).cast(node.input(0).element) for parts in zip(*runs, strict=True)]
    if batch_first:
        results = [each.move_axis(-2, 0) for each in results]
    return [*results] if node.wants_output(0) else [None, *results]


def _run(
    node: Node, cell: Callable[..., list[Tensor]], inputs: Tensor, states: list[Tensor], backwards: bool
) -> list[Tensor]:
    """Every step's output if the node wants them, and the last states.

    Past a sequence's length, its outputs are zero and its states rest.
    """
    count, lengths = inputs.shape[0], node.optional(4)
    lengths = lengths and lengths.ensure_shape(inputs.shape[1:2])
    if count == 0:
        zeros = node.emit.full(states[0].shape, 0, inputs.element)
        return [zeros.broadcast(0, *zeros.shape)] * node.wants_output(0) + [zeros] * len(states)

    def step(number: Tensor, states: list[Tensor]) -> Stepped:
        time = count - 1 - number if backwards else number
        following = cell(inputs.take(time), *states)
        output = following[0]
        if lengths:
            is_running = lengths.along(0, 2) > time.cast(lengths.element)
            output = output.where(is_running, 0)
            following = [new.where(is_running, old) for new, old in zip(following, states, strict=True)]
        return following, [output] * node.wants_output(0)

    states, outputs = repeated(node.scope, count, states, step)
    if lengths or isinstance(count, Size):
        has_run = lengths.along(0, 2) > 0 if lengths else node.emit.constant(count, I64) > 0
        states = [state.where(has_run, 0) for state in states]
    return [*(y.flip(0) if backwards else y for y in outputs), *states]
