"""One ONNX node, as its converter sees it."""

from __future__ import annotations

import builtins
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

import onnx

from ir.core.sizes import certainly, equal, names_in
from ir.core.types import BF16, F16, F32, Type
from ir.importers.onnx.dtypes import element_type
from ir.importers.onnx.fallback.excerpt import ForeignValue
from ir.importers.onnx.files import InvalidModel, ModelFile
from ir.importers.vocabulary.tensor import Entry, Tensor, TensorBuilder
from ir.support.errors import Error, UnsupportedError
from ir.support.lazy import Array

REQUIRED: Any = object()

_FIELDS: dict[int, str] = {
    onnx.AttributeProto.INT: "i",
    onnx.AttributeProto.FLOAT: "f",
    onnx.AttributeProto.STRING: "s",
    onnx.AttributeProto.TENSOR: "t",
    onnx.AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    onnx.AttributeProto.GRAPH: "g",
    onnx.AttributeProto.INTS: "ints",
    onnx.AttributeProto.FLOATS: "floats",
    onnx.AttributeProto.STRINGS: "strings",
}
_PLAIN_FIELDS = ("i", "f", "s", "ints", "floats")
_NUMBERS_SHOWN = 8


class AtLeast(NamedTuple):
    least: int


Rank = int | AtLeast | None
"""What an input's rank must be. None allows any."""


class TensorList(tuple[Tensor, ...]):
    """An ONNX sequence. It exists only while the model is imported, so its length is fixed."""

    code: int = onnx.TensorProto.FLOAT
    """ONNX's element type, for one that is empty."""


Item = Tensor | TensorList | ForeignValue


class EnclosingGraph(Protocol):
    """The graph around a node."""

    emit: TensorBuilder
    file: ModelFile
    lineage: tuple[Tensor | int, ...]

    def lookup(self, name: str, widen: bool = False) -> Item: ...

    def spend(self, nodes: int) -> None:
        """Count work against the limit on a model's expanded size."""

    def tentatively(self) -> AbstractContextManager[None]:
        """What a subgraph finds unsupported in this block is raised, and not held against the model."""

    def run_subgraph(self, graph: onnx.GraphProto, arguments: Sequence[Item], step: Tensor | int = 0) -> list[Item]: ...


class Node:
    """Attributes are ticked off as they are read, so that one that no converter knows can't change a result unseen."""

    def __init__(
        self, proto: onnx.NodeProto, version: int, attributes: Mapping[str, onnx.AttributeProto], scope: EnclosingGraph
    ) -> None:
        self.proto = proto
        self.version = version
        """The opset that the model declares for this node's domain."""
        self.scope = scope
        self.emit = scope.emit
        self.attributes = attributes
        self.unread = set(attributes)
        self.half: Type | None = None
        """The half-precision type that the node's results are rounded to, while it computes in `f32`."""

    def compute_in_f32(self) -> None:
        """If the first input is of half precision, give inputs as `f32` from here on, for `rounded` to undo."""
        first = self.item(0) if self.has_input(0) else None
        if isinstance(first, Tensor) and first.element in (F16, BF16):
            self.half = first.element

    def rounded(self, result: Item) -> Item:
        return result.cast(self.half) if self.half and isinstance(result, Tensor) and result.element == F32 else result

    def description(self) -> str:
        """Its inputs and attributes, for a message. Short constants show their values."""

        def described(x: Item) -> str:
            if not isinstance(x, Tensor):
                return f"a sequence of {len(x)}" if isinstance(x, TensorList) else x.type
            known = x.value.constant if certainly(x.count <= _NUMBERS_SHOWN) else None
            return str(x.value.type) + ("" if known is None else f" = {known.tolist()}")

        inputs = ", ".join(described(self.scope.lookup(name, True)) if name else "none" for name in self.proto.input)
        plain = {name: each for name, each in self.attributes.items() if _FIELDS.get(each.type) in _PLAIN_FIELDS}
        values = {name: self.attribute(name, each.type) for name, each in plain.items()}
        attributes = ", ".join(f"{name} = {reprlib.repr(value).removeprefix('b')}" for name, value in values.items())
        return f"its inputs ({inputs})" + f" and attributes ({attributes})" * bool(attributes)

    @property
    def has_open_shapes(self) -> bool:
        inputs = (self.scope.lookup(name, True) for name in self.proto.input if name)
        return any(names_in(*x.shape) or x.value in self.emit.formulas for x in inputs if isinstance(x, Tensor))

    def check_ranks(self, ranks: Sequence[Rank]) -> None:
        for position, wanted in enumerate(ranks):
            x = None if wanted is None else self.optional(position, widen=True)
            if x and (x.rank < wanted.least if isinstance(wanted, AtLeast) else x.rank != wanted):
                rank = f"at least {wanted.least}" if isinstance(wanted, AtLeast) else wanted
                name = self.proto.input[position]
                raise Error(f"input {position} ('{name}') must have rank {rank}, but has shape {list(x.shape)}")

    def has_input(self, position: int) -> bool:
        return position < len(self.proto.input) and bool(self.proto.input[position])

    def wants_output(self, position: int) -> bool:
        return position < len(self.proto.output) and bool(self.proto.output[position])

    def item(self, position: int, widen: bool = False) -> Item:
        if not self.has_input(position):
            raise InvalidModel(f"input {position} is missing")
        found = self.scope.lookup(self.proto.input[position], widen)
        return found.widened() if self.half and isinstance(found, Tensor) else found

    def input(self, position: int = 0, widen: bool = False) -> Tensor:
        """With `widen`, a weight of a type such as int4 or float8 is accepted, in a wider type."""
        found = self.item(position, widen)
        if not isinstance(found, Tensor):
            raise Error(f"input {position} must be a tensor, not a sequence")
        return found

    def optional(self, position: int, widen: bool = False) -> Tensor | None:
        return self.input(position, widen) if self.has_input(position) else None

    @property
    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(max(len(self.proto.input), 1))]

    def static(self, position: int, what: str) -> Array:
        """An input that must be known now."""
        return self.input(position).static(f"'{what}'")

    def static_number(self, position: int, name: str) -> Any:
        return self.scalar(position, name).static(f"'{name}'").item()

    def scalar(self, position: int, name: str) -> Tensor:
        x = self.input(position)
        self.emit.require(equal(x.count, 1), f"'{name}' must be one number, not {x.count}")
        return x.reshape()

    def entries(self, position: int, name: str, since: int = 0, default: Any = REQUIRED) -> Sequence[Entry]:
        """A list of integers, of which only the run may know some."""
        if self.version < since or not self.has_input(position):
            return self.static_ints(position, name, since, default)
        return self.input(position).entries(f"'{name}'")

    def sizes(
        self, position: int, name: str, since: int = 0, default: Any = REQUIRED, most: int | None = None
    ) -> list[int]:
        """Like `static_ints`, for a list that may hold expressions of the named dimensions."""
        if self.version < since or not self.has_input(position):
            return self.static_ints(position, name, since, default)
        return self.input(position).as_sizes(f"'{name}'", most)

    def size(self, position: int, name: str, since: int = 0, default: Any = REQUIRED, most: int | None = None) -> int:
        if self.version < since or not self.has_input(position):
            return self.static_int(position, name, since, default)
        return self.scalar(position, name).as_sizes(f"'{name}'", most)[0]

    def static_ints(self, position: int, name: str, since: int = 0, default: Any = REQUIRED) -> list[int]:
        """A list that is the attribute `name` before opset `since`, and an input from then on."""
        if self.version < since:
            return self.ints(name, default)
        if not self.has_input(position) and default is not REQUIRED:
            return default  # type: ignore[no-any-return]
        if self.input(position).count > 1 << 20:
            raise Error(f"'{name}' has too many elements")
        return [int(each) for each in self.static(position, name).reshape(-1).tolist()]

    def static_int(self, position: int, name: str, since: int = 0, default: Any = REQUIRED) -> int:
        if self.version < since:
            return self.int(name, default)
        if not self.has_input(position) and default is not REQUIRED:
            return default  # type: ignore[no-any-return]
        return int(self.static_number(position, name))

    def attribute(self, name: str, kind: int, default: Any = REQUIRED) -> Any:
        self.unread.discard(name)
        found = self.attributes.get(name)
        if found is None:
            if default is REQUIRED:
                raise InvalidModel(f"attribute '{name}' is missing")
            return default
        if found.type != kind:
            wanted = onnx.AttributeProto.AttributeType.Name(kind).lower()
            raise InvalidModel(f"attribute '{name}' must be of type {wanted}")
        value = getattr(found, _FIELDS[kind])
        return list(value) if _FIELDS[kind] in ("ints", "floats", "strings") else value

    def ignore(self, *names: str) -> None:
        """Accept attributes that have no effect on inference."""
        self.unread.difference_update(names)

    def choice(self, name: str, *options: str) -> str:
        """A string attribute. The first option is the default."""
        chosen = self.string(name, options[0])
        if chosen not in options:
            raise UnsupportedError(f"{name} '{chosen}' is not supported")
        return chosen

    def string(self, name: str, default: Any = REQUIRED) -> str:
        found = self.attribute(name, onnx.AttributeProto.STRING, default)
        return found.decode(errors="replace") if isinstance(found, bytes) else str(found)

    def graph(self, name: str) -> onnx.GraphProto:
        found: onnx.GraphProto = self.attribute(name, onnx.AttributeProto.GRAPH)
        return found

    def element(self, name: str, default: Any = REQUIRED) -> Type:
        """An attribute that names an element type."""
        code = self.int(name, default if default is REQUIRED else 0)
        return element_type(code) if code or default is REQUIRED else default

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.int(name, default))

    def ints(self, name: str, default: Any = REQUIRED) -> list[builtins.int]:
        found: list[int] = self.attribute(name, onnx.AttributeProto.INTS, default)
        return found

    def floats(self, name: str, default: Any = REQUIRED) -> list[builtins.float]:
        found: list[float] = self.attribute(name, onnx.AttributeProto.FLOATS, default)
        return found

    def int(self, name: str, default: Any = REQUIRED) -> builtins.int:
        found: int = self.attribute(name, onnx.AttributeProto.INT, default)
        return found

    def float(self, name: str, default: Any = REQUIRED) -> builtins.float:
        found: float = self.attribute(name, onnx.AttributeProto.FLOAT, default)
        return found


Converter = Callable[[Node], Item | Sequence[Item | None]]
ConverterT = TypeVar("ConverterT", bound=Converter)


class Converters(dict[str, Converter]):
    """Converters by op type."""

    def __call__(
        self, *op_types: str, ranks: Sequence[Rank] = (), positive: Sequence[str] = (), rounds_once: bool = False
    ) -> Callable[[ConverterT], ConverterT]:
        """A decorator that adds a converter, which may count on the inputs' `ranks` and on `positive` attributes.

        One that takes several steps `rounds_once`: in half precision it gets `f32` inputs, and its results are rounded.
        """

        def add(converter: ConverterT) -> ConverterT:
            def checked(node: Node) -> Item | Sequence[Item | None]:
                node.check_ranks(ranks)
                for name in positive:
                    if node.int(name, 1) < 1:
                        raise Error(f"attribute '{name}' must be positive, not {node.int(name)}")
                if rounds_once:
                    node.compute_in_f32()
                return converter(node)

            self.update(dict.fromkeys(op_types, checked))
            return converter

        return add
