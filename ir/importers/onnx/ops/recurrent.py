"""RNN, GRU and LSTM. The inputs of all the steps are projected by one product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from ir.dialects import nn
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ops.elementwise import softplus_of
from ir.importers.onnx.ops.steps import Stepped, repeated
from ir.importers.onnx.tensor import Tensor, stack
from ir.support.errors import Error, UnsupportedError

converts = Converters()

Activation = Callable[[Tensor], Tensor]

# Each function, with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (lambda x: x.apply(nn.Relu), ()),
    "tanh": (lambda x: x.apply(nn.Tanh), ()),
    "sigmoid": (lambda x: x.apply(nn.Sigmoid), ()),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (softplus_of, ()),
    "leakyrelu": (lambda x, alpha: (x * alpha).where(x < 0, x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: x.where(x > alpha, 0), (1.0,)),
    "elu": (lambda x, alpha: (x.math("expm1") * alpha).where(x < 0, x), (1.0,)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: (x * beta).apply(nn.Tanh) * alpha, (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: (x * alpha + beta).clip(0, 1), (0.2, 0.5)),
}
_DEFAULTS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}


def _activations(node: Node, directions: int) -> list[Activation]:
    given = [name.decode(errors="replace") for name in node.attribute("activations", onnx.AttributeProto.STRINGS, [])]
    supplies = [iter(node.floats(f"activation_{name}", [])) for name in ("alpha", "beta")]

    def activation(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"the activation '{name}' is not supported")
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        return lambda x: function(x, *parameters)

    return [activation(name) for name in given or _DEFAULTS[node.proto.op_type] * directions]


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. A step takes the projected input and the states, and gives the new states."""

    node: Node
    recurrence: Tensor
    bias: Tensor
    peepholes: Tensor | None
    functions: Sequence[Activation]

    def gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        size = self.recurrence.shape[0]
        return x.slice(-1, first * size, count * size)

    def activate(self, function: int, x: Tensor) -> Tensor:
        limit = self.node.float("clip", None)
        return self.functions[function](x if limit is None else x.clip(-limit, limit))

    def rnn(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [self.activate(0, hidden @ self.recurrence + self.bias + x)]

    def gru(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        def recurrent(state: Tensor, first: int, count: int) -> Tensor:
            return state @ self.gates(self.recurrence, first, count) + self.gates(self.bias, first, count)

        both = self.activate(0, recurrent(hidden, 0, 2) + self.gates(x, 0, 2))
        update, reset = self.gates(both, 0), self.gates(both, 1)
        is_linear_first = self.node.flag("linear_before_reset")
        memory = reset * recurrent(hidden, 2, 1) if is_linear_first else recurrent(reset * hidden, 2, 1)
        return [(1 - update) * self.activate(1, memory + self.gates(x, 2)) + update * hidden]

    def lstm(self, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        sums = hidden @ self.recurrence + self.bias + x

        def gate(position: int, seen: Tensor) -> Tensor:
            own = self.gates(sums, position)
            return self.activate(0, own + self.gates(self.peepholes, position) * seen if self.peepholes else own)

        admit = gate(0, cell)
        keep = 1 - admit if self.node.flag("input_forget") else gate(2, cell)
        cell = keep * cell + admit * self.activate(1, self.gates(sums, 3))
        return [gate(1, cell) * self.functions[2](cell), cell]


@converts("RNN", "GRU", "LSTM", ranks=[3, 3, 3, 2, 1, 3, 3, 2])
def recurrent_layer(node: Node) -> list[Tensor | None]:
    kind, batch_first = node.proto.op_type, node.flag("layout")
    x, weights, recurrence = (node.input(position).widened() for position in range(3))
    x = x.move_axis(0, 1) if batch_first else x
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    (steps, batch, _), (directions, width, size) = x.shape, recurrence.shape
    if directions != len(backwards) or node.int("hidden_size", size) != size or not steps:
        raise Error(f"weights of shape {list(recurrence.shape)} do not fit its direction, hidden size and input")
    biases = (node.optional(3) or node.emit.full([directions, 2 * width], 0, x.element)).widened()
    zeros, peepholes = node.emit.full([directions, batch, size], 0, x.element), node.optional(7)
    given = [node.optional(position) for position in ((5, 6) if kind == "LSTM" else (5,))]
    initial = [(each.move_axis(0, 1) if batch_first else each).widened() if each else zeros for each in given]
    functions, per_direction, runs = _activations(node, directions), len(_DEFAULTS[kind]), []
    for side, is_backwards in enumerate(backwards):
        own_bias, own_peepholes = biases.at(0, side), peepholes and peepholes.widened().at(0, side)
        matrix, own_functions = recurrence.at(0, side).transpose(1, 0), functions[side * per_direction :]
        cell = _Cell(node, matrix, own_bias.slice(0, width, width), own_peepholes, own_functions)
        projected = x @ weights.at(0, side).transpose(1, 0) + own_bias.slice(0, 0, width)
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
    if lengths:
        states = [state.where(lengths.along(0, 2) > 0, 0) for state in states]
    return [*(y.flip(0) if backwards else y for y in outputs), *states]
