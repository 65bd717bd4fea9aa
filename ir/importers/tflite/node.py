"""One operator, as its converter sees it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ir.core.sizes import Size, certainly
from ir.core.types import I8, I16, UI8
from ir.dialects import nn
from ir.importers.tflite.quantization import Quantization, quantization_of
from ir.importers.tflite.stored import Damaged, StoredGraph, StoredOperator, StoredTensor
from ir.importers.tflite.variables import Resource, Variables
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder
from ir.support.diagnostics import warn
from ir.support.errors import UnsupportedError
from ir.support.location import short_name

FLOAT = ("float32",)
BYTES = ("int8", "uint8")
QUANTIZED = (*BYTES, "int16")
REAL = FLOAT + QUANTIZED
INTEGERS = ("int32", "int64")
NUMBERS = REAL + INTEGERS
BOOL = ("bool",)

ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}
_LONGEST_LIST = 4096

Item = Tensor | Resource


class EnclosingGraph(Protocol):
    emit: TensorBuilder
    variables: Variables

    def lookup(self, tensor: StoredTensor) -> Item: ...

    def subgraph(self, index: int) -> StoredGraph: ...

    def call(self, graph: StoredGraph, arguments: Sequence[Item]) -> list[Item]: ...


class Node:
    def __init__(self, operator: StoredOperator, scope: EnclosingGraph) -> None:
        self.operator, self.scope, self.emit = operator, scope, scope.emit
        self.kind = operator.kind

    def option(self, field: str, default: Any = None) -> Any:
        found = self.operator.options.get(field, default)
        if found is None:
            raise Damaged(f"it lacks the option {field}")
        return found

    @property
    def output(self) -> StoredTensor:
        if not self.operator.outputs:
            raise Damaged("it has no output")
        return self.operator.outputs[0]

    def has_input(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] is not None

    def stored(self, position: int = 0) -> StoredTensor:
        tensor = self.operator.inputs[position] if self.has_input(position) else None
        if tensor is None:
            raise Damaged(f"it lacks input {position}")
        return tensor

    def item(self, position: int) -> Item:
        return self.scope.lookup(self.stored(position))

    def input(self, position: int = 0, rank: int | None = None) -> Tensor:
        x = self.item(position)
        if not isinstance(x, Tensor):
            raise Damaged(f"input {position} is a variable's handle, not a tensor")
        if rank not in (None, x.rank):
            raise Damaged(f"{self.stored(position)} has rank {x.rank} instead of {rank}")
        return x

    def transposed(self, position: int, permutation: Sequence[int]) -> Tensor:
        """Weights stay one constant."""
        x = self.input(position, len(permutation))
        known = x.value.constant
        return x.transpose(*permutation) if known is None else self.emit.constant(known.transpose(permutation))

    def optional(self, position: int) -> Tensor | None:
        return self.input(position) if self.has_input(position) else None

    @property
    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(max(len(self.operator.inputs), 1))]

    def integers(self, position: int, count: int | None = None) -> list[int]:
        """An input that must be known at compile time, such as a shape. It may hold sizes."""
        x, name = self.input(position), short_name(self.stored(position).name)
        if x.is_float or certainly(x.count > _LONGEST_LIST) or count not in (None, x.count):
            raise Damaged(f"input '{name}' is not a list of {count or 'a few'} integer{'s' * (count != 1)}")
        if (sizes := x.sizes) is None:
            raise UnsupportedError(f"input '{name}' is not a constant")
        return [number if isinstance(number, Size) else int(number) for number in sizes.flat]

    def warn_of_difference(self, fault: str) -> None:
        """Where TFLite Micro's result is not the operator's meaning."""
        name = short_name(self.operator.name)
        warn(f"{self.kind} node '{name}' follows the operator's definition, unlike TFLite Micro, which {fault}")

    def quantization(self, position: int = 0) -> Quantization:
        return quantization_of(self.stored(position))

    def centred(self, position: int = 0) -> Tensor:
        return self.quantization(position).centred(self.input(position))

    @property
    def is_quantized(self) -> bool:
        """Whether its output's integers stand for real numbers."""
        return self.output.element in (I8, UI8, I16)

    def limits(self, activation: str | None = None) -> tuple[float, float]:
        name = activation or self.option("FusedActivationFunction", "NONE")
        if name not in ACTIVATION_RANGES:
            raise UnsupportedError(f"fused activation {name}")
        return ACTIVATION_RANGES[name]

    def result(self, activation: str | None = None) -> Quantization:
        """That of the output, with the limits of the fused activation."""
        return quantization_of(self.output)._replace(limits=self.limits(activation))

    def activate(self, y: Tensor, activation: str | None = None) -> Tensor:
        """Apply the fused activation to `y`, which has the output's type and scale."""
        low, high = self.limits(activation)
        if self.is_quantized and low > -math.inf:
            result = self.result(activation)
            low, high = result.bounds
            return y if result.bounds == result.element.bounds else y.apply(nn.Clamp, low=low, high=high)
        if high < math.inf:
            return y.apply(nn.Clamp, low=low, high=high)
        return y.apply(nn.Relu) if low == 0 else y


Convert = Callable[[Node], Tensor | Sequence[Item]]
ConvertT = TypeVar("ConvertT", bound=Convert)


class Converter(NamedTuple):
    convert: Convert
    """Its docstring is the operator's note in the manual."""
    types: Sequence[str]
    """What the input at `position` may hold. Empty for any type."""
    position: int

    def __call__(self, node: Node) -> Sequence[Item]:
        if self.types and (given := node.stored(self.position).type_name) not in self.types:
            raise UnsupportedError(f"{given} values")
        outcome = self.convert(node)
        return [outcome] if isinstance(outcome, Tensor) else outcome


class Converters(dict[str, Converter]):
    """Converters by the operator's name."""

    def __call__(self, *kinds: str, types: Sequence[str] = (), position: int = 0) -> Callable[[ConvertT], ConvertT]:
        """A decorator that adds a converter."""

        def add(convert: ConvertT) -> ConvertT:
            self.update(dict.fromkeys(kinds, Converter(convert, types, position)))
            return convert

        return add
