"""An ONNX graph under construction. Each node's types are checked against its schema as it is added."""

from __future__ import annotations

import itertools
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ir.core.builder import Builder
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.facts import Trait
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.sizes import Size, named, names_in
from ir.core.sizes.algebra import Operation
from ir.core.types import I1, I64, Type
from ir.support.errors import Error
from ir.support.lazy import Array, np

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET, _IR_VERSION = 22, 10
_MOST_BYTES = (1 << 31) - (1 << 24)
"""A protocol buffer holds 2 GiB, and the nodes need some of that."""
_COMPARISONS = frozenset({"Equal", "Less", "LessOrEqual", "IsNaN"})


class NoExport(Error):
    """ONNX cannot say what an op does."""


class Tensor(NamedTuple):
    name: str
    element: Type


Operand = Tensor | Value | float | None
"""A number takes the type of the last tensor among a node's operands. None leaves an optional one out."""
Convert = Callable[["Graph", Any], Tensor | Sequence[Tensor]]
ConvertT = TypeVar("ConvertT", bound=Convert)


class Converter(NamedTuple):
    function: Convert
    reads: Sequence[str]
    """The op's `opt_in_fields` that it honours."""


class Converters:
    """Decorates a module's converters, each with its op class or a union of them."""

    def __init__(self) -> None:
        self.table: dict[type[Op], Converter] = {}

    def __call__(self, kind: Any, reads: Sequence[str] = ()) -> Callable[[ConvertT], ConvertT]:
        def register(function: ConvertT) -> ConvertT:
            self.table |= dict.fromkeys(typing.get_args(kind) or (kind,), Converter(function, reads))
            return function

        return register


def _onnx() -> Any:
    """It is slow to import, and most models need no export."""
    import onnx

    return onnx


def type_code(element: Type) -> int:
    return int(_onnx().helper.np_dtype_to_tensor_dtype(to_dtype(element)))


@cache
def _takes(kind: str, position: int, element: Type) -> bool:
    formal = _onnx().defs.get_schema(kind, OPSET).inputs
    name = _onnx().TensorProto.DataType.Name(type_code(element)).lower()
    return f"tensor({name})" in formal[min(position, len(formal) - 1)].types


class Graph:
    def __init__(self, inputs: Sequence[Value], converters: Mapping[type[Op], Converter]) -> None:
        self._converters = converters
        self._tensors = {value: Tensor(f"in{at}", value.element) for at, value in enumerate(inputs)}
        self._inputs = [_port(self._tensors[value], value.shape) for value in inputs]
        self._axes = {size: (value, axis) for value in inputs for axis, size in enumerate(value.shape)}
        self._sizes: dict[str, Tensor] = {}
        self._nodes: list[Any] = []
        self._constants: dict[str, Array] = {}
        self._numbers = itertools.count()
        self._label = "output"

    def convert(self, op: Op, function: Convert | None = None) -> None:
        """By `function`, or else by the op's own converter, or else as the parts that it legalises to."""
        own = self._converters.get(type(op))
        fields = op.opt_in_fields if isinstance(op, TensorOp) else ()
        if own and all(field in own.reads or not getattr(op, field) for field in fields):
            function = function or own.function
        self._label = op.location.names[0] if op.location.names else op.name
        made = (function or Graph.expanded)(self, op)
        self._tensors.update(zip(op.results, [made] if isinstance(made, Tensor) else made, strict=True))

    def expanded(self, op: Op) -> list[Tensor]:
        """The results of the ops that the hook `legalize` makes of a copy of `op`."""
        if not (isinstance(op, TensorOp) and op.defines("legalize")):
            raise NoExport(f"{op.name} has no form in ONNX")
        block, copies = Block(), dict[Value, Value]()
        for value in dict.fromkeys(op.operands):
            if value.producer and is_constant(value):
                block.append(value.producer.clone(copies))
            else:
                copies[value] = block.add_argument(value.type)
                self._tensors[copies[value]] = self.tensor(value)
        copy: Any = block.append(op.clone(copies))
        made = copy.legalize(Builder.before(copy))
        if not isinstance(made, Value | list | tuple):
            raise NoExport(f"{op.name} has no form in ONNX, and 'legalize' left it as it is")
        for part in block:
            if part is not copy and Trait.CONSTANT not in part.traits:
                self.convert(part)
        return [self.tensor(value) for value in ([made] if isinstance(made, Value) else made)]

    def tensor(self, value: Tensor | Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if value not in self._tensors:
            known = value.constant
            assert known is not None, "an operand that is neither an input, a constant nor an earlier result"
            self._tensors[value] = self.constant(known)
        return self._tensors[value]

    def constant(self, value: Any, element: Type | None = None) -> Tensor:
        with np.errstate(over="ignore"):  # A bound beyond a float type's range is its infinity.
            array = np.asarray(value, to_dtype(element) if element else None)
        self._constants[name := f"constant{next(self._numbers)}"] = array
        return Tensor(name, from_dtype(array.dtype))

    def __call__(self, kind: str, *operands: Operand, element: Type | None = None, **attributes: Any) -> Tensor:
        """Add a node. Its result has the type `element`: by default its first operand's, or `i1` for a comparison."""
        return self.node(kind, operands, [element], attributes)[0]

    def node(
        self, kind: str, operands: Sequence[Operand], results: Sequence[Type | None], attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        like = next(each.element for each in reversed(operands) if isinstance(each, Tensor | Value))
        inputs = [
            each
            if each is None
            else self.tensor(each)
            if isinstance(each, Tensor | Value)
            else self.constant(each, like)
            for each in operands
        ]
        for position, each in enumerate(inputs):
            if each and not _takes(kind, position, each.element):
                raise NoExport(f"ONNX's {kind} takes no {each.element}")
        usual = I1 if kind in _COMPARISONS else like if kind == "Where" else next(filter(None, inputs)).element
        outputs = [Tensor(f"value{next(self._numbers)}", each or usual) for each in results]
        self._append(kind, [each.name if each else "" for each in inputs], [each.name for each in outputs], attributes)
        return outputs

    def _append(self, kind: str, inputs: list[str], outputs: list[str], attributes: Mapping[str, Any]) -> None:
        name = f"{self._label}/{kind}_{len(self._nodes)}"
        self._nodes.append(_onnx().helper.make_node(kind, inputs, outputs, name, **attributes))

    def cast(self, x: Tensor | Value, to: Type) -> Tensor:
        return self.tensor(x) if x.element == to else self("Cast", x, element=to, to=type_code(to))

    def reshape(self, x: Tensor | Value, shape: Sequence[int]) -> Tensor:
        may_be_empty = names_in(*shape) or 0 in shape
        return self("Reshape", x, self.sizes(shape), allowzero=1 if may_be_empty else None)

    def slice(self, x: Tensor | Value, axis: int, start: int, end: int) -> Tensor:
        return self("Slice", x, self.sizes([start]), self.sizes([end]), self.sizes([axis]))

    def iota(self, count: int) -> Tensor:
        if not isinstance(count, Size):
            return self.constant(np.arange(count), I64)
        return self("Range", 0, self.reshape(self.sizes([count]), ()), 1)

    def sizes(self, sizes: Sequence[int]) -> Tensor:
        """A list of `i64`."""
        if not names_in(*sizes):
            return self.constant(sizes, I64)
        parts = [
            size.fold(lambda number: self.sizes([number]), self._named, self._operate)
            if isinstance(size, Size)
            else self.sizes([size])
            for size in sizes
        ]
        return self("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def _named(self, name: str) -> Tensor:
        """From an input that has it as an axis, or else an input of its own."""
        if name not in self._sizes:
            if place := self._axes.get(named(name)):
                self._sizes[name] = self("Shape", place[0], element=I64, start=place[1], end=place[1] + 1)
            else:
                self._sizes[name] = Tensor(f"size_of_{name}", I64)
                self._inputs.append(_port(self._sizes[name], [1]))
        return self._sizes[name]

    def _operate(self, operation: Operation, a: Tensor, b: Tensor) -> Tensor:
        if operation != "floordiv":
            return self(operation.capitalize(), a, b)
        divisor = self("Where", is_zero := self("Equal", b, 0), 1, b)
        return self("Where", is_zero, 0, self("Div", self("Sub", a, self("Mod", a, divisor)), divisor))

    def model(self, outputs: Sequence[Value]) -> ModelProto:
        helper, ports = _onnx().helper, []
        for at, value in enumerate(outputs):
            ports.append(_port(Tensor(f"out{at}", value.element), value.shape))
            self._append("Identity", [self.tensor(value).name], [ports[-1].name], {})
        if (size := sum(array.nbytes for array in self._constants.values())) > _MOST_BYTES:
            raise NoExport(f"its constants have {size:,} bytes, and an ONNX model holds under 2 GiB")
        graph = helper.make_graph(self._nodes, "region", self._inputs, ports)
        opsets = [helper.make_opsetid("", OPSET)]
        model: ModelProto = helper.make_model(
            graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="graft"
        )
        for name, array in self._constants.items():
            model.graph.initializer.add(
                name=name, dims=array.shape, data_type=type_code(from_dtype(array.dtype)), raw_data=array.tobytes()
            )
        return model


def _port(tensor: Tensor, shape: Sequence[int]) -> Any:
    dims = [size.name or str(size) if isinstance(size, Size) else size for size in shape]
    return _onnx().helper.make_tensor_value_info(tensor.name, type_code(tensor.element), dims)
