"""Walks a graph's nodes, converting each, and expanding those that are functions of others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ir.importers.onnx.dtypes import ELEMENTS, element_type
from ir.importers.onnx.files import ModelFile, widened
from ir.importers.onnx.functions import Functions, Opsets, opsets_of, qualified_name
from ir.importers.onnx.node import Item, Node, TensorList
from ir.importers.onnx.ops import CONVERTERS
from ir.importers.onnx.ordering import node_name, schedule
from ir.importers.onnx.proto import pb
from ir.importers.onnx.tensor import Emitter, Tensor
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError
from ir.support.location import UNKNOWN, NameLocation

_MOST_NESTING = 40
_MOST_NODES = 1_000_000
"""Unrolled loops and nested functions multiply; this bounds the time that a small file can ask for."""

_MALFORMED = (ValueError, IndexError, TypeError, ArithmeticError)
"""What the arithmetic of a converter raises when a node's shapes or attributes don't fit together."""


class Refusal(NamedTuple):
    op_type: str
    node: str
    cause: UnsupportedError | None
    """None where the op as a whole is unknown."""


class Refused(UnsupportedError):
    """A node can't be converted, for a reason that is already on the list of refusals."""


class Conversion:
    """What all the scopes of one model share."""

    def __init__(self, file: ModelFile, emit: Emitter) -> None:
        self.file = file
        self.emit = emit
        self.functions = Functions(file.proto)
        self.refusals: list[Refusal] = []
        self.nodes_left = _MOST_NODES


class Scope:
    """The values of one graph or one call of a function, by name."""

    def __init__(self, conversion: Conversion, opsets: Opsets, outer: Scope | None = None) -> None:
        self.conversion, self.opsets, self.outer = conversion, opsets, outer
        self.emit, self.file = conversion.emit, conversion.file
        self.values: dict[str, Item] = {}
        self._stored: dict[str, pb.TensorProto | pb.SparseTensorProto] = {}
        self._block = self.emit.build.block
        self._depth: int = outer._depth + 1 if outer else 0
        self._arguments: Mapping[str, pb.AttributeProto] = outer._arguments if outer else {}
        """The attributes of the function call that this scope expands."""
        self._omitted: frozenset[str] = outer._omitted if outer else frozenset()
        """The names of that function's inputs that the call leaves out."""
        self._standing_for: pb.NodeProto | None = outer._standing_for if outer else None
        """The model's own node, while one of ONNX's functions is expanded for it."""

    def lookup(self, name: str, widen: bool = False) -> Item:
        if name in self.values:
            return self.values[name]
        if name in self._stored:
            return self._initializer(name, widen)
        if self.outer is None:
            raise Error(f"'{name}' is not an input, an initializer or the output of a node")
        return self.outer.lookup(name, widen)

    def _initializer(self, name: str, widen: bool) -> Tensor:
        stored = self._stored[name]
        code = (stored if isinstance(stored, pb.TensorProto) else stored.values).data_type
        if code not in ELEMENTS and not widen:
            element_type(code)
        array, build = self.file.array(stored), self.emit.build
        # It goes in this scope's own block, since it may be used again outside the block that asks first.
        saved = build.block, build.location
        build.block, build.location = self._block, UNKNOWN
        try:
            tensor = self.emit.constant(array if code in ELEMENTS else widened(array))
        finally:
            build.block, build.location = saved
        if code in ELEMENTS:
            self.values[name] = tensor
        return tensor

    def run_graph(self, graph: pb.GraphProto) -> list[Item]:
        """Convert `graph`, whose inputs are in `values`, and give its outputs."""
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        names = [output.name for output in graph.output]
        self._run_nodes(graph.node, names)
        return [self.lookup(name) for name in names]

    def run_subgraph(self, graph: pb.GraphProto, arguments: Sequence[Item]) -> list[Item]:
        if len(arguments) != len(graph.input):
            raise Error(f"its subgraph takes {len(graph.input)} inputs, but gets {len(arguments)}")
        inner = Scope(self.conversion, self.opsets, self)
        inner.values = {info.name: argument for info, argument in zip(graph.input, arguments, strict=True)}
        return inner.run_graph(graph)

    def spend(self, nodes: int) -> None:
        self.conversion.nodes_left -= nodes
        if self.conversion.nodes_left < 0:
            raise DiagnosticError(f"the model expands to more than {_MOST_NODES} nodes", self.emit.build.location)

    @contextmanager
    def tentatively(self, undo: bool) -> Iterator[None]:
        earlier = len(self.conversion.refusals)
        try:
            yield
        finally:
            if undo:
                del self.conversion.refusals[earlier:]

    def _run_nodes(self, nodes: Sequence[pb.NodeProto], outputs: Iterable[str]) -> None:
        if self._depth > _MOST_NESTING:
            raise Error(f"functions or subgraphs are nested more than {_MOST_NESTING} deep; is one recursive?")
        lost: set[str] = set()
        location = self.emit.build.location
        for node, reads in schedule(nodes, outputs):
            if lost.isdisjoint(reads) and self._try_node(node):
                continue
            lost.update(node.output)
        self.emit.build.location = location
        if lost:
            raise Refused

    def _try_node(self, node: pb.NodeProto) -> bool:
        """Convert a node, or note why it isn't supported. A node that is wrong ends the import."""
        blamed = self._standing_for or node
        location = self.emit.build.location = NameLocation(node_name(blamed))
        self.spend(1)
        try:
            self._run_node(node)
            return True
        except Refused:
            return False
        except UnsupportedError as cause:
            self.conversion.refusals.append(Refusal(qualified_name(blamed), location.name, cause))
            return False
        except DiagnosticError:
            raise
        except Error as failure:
            raise DiagnosticError(f"{blamed.op_type}: {failure}", location) from None
        except _MALFORMED as failure:
            message = f"{blamed.op_type}: its inputs and attributes don't fit together ({failure})"
            raise DiagnosticError(message, location) from failure

    def _run_node(self, proto: pb.NodeProto) -> None:
        attributes = {}
        for attribute in proto.attribute:
            found = self._arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if found is not None:
                attributes[attribute.name] = found
        if not self._omitted.isdisjoint(proto.input):
            inputs = ["" if name in self._omitted else name for name in proto.input]
            proto = pb.NodeProto(op_type=proto.op_type, domain=proto.domain, input=inputs, output=proto.output)
        functions = self.conversion.functions
        node = Node(proto, functions.version_for(proto, self.opsets), attributes, self)
        converter = None if functions.local(proto) else CONVERTERS.get(qualified_name(proto))
        if converter is not None:
            outcome = converter(node)
            if node.unread:
                raise UnsupportedError(f"attribute '{min(map(str, node.unread))}' is not supported")
            results = [outcome] if isinstance(outcome, Tensor | TensorList) else outcome
        else:
            results = self._call(node, *functions.body(node))
        for position, name in enumerate(proto.output):
            result = results[position] if position < len(results) else None
            if name and result is None:
                raise UnsupportedError(f"output {position} is not supported")
            if name and result is not None:
                self.values[name] = result

    def _call(
        self, node: Node, function: pb.FunctionProto, attributes: Mapping[str, pb.AttributeProto]
    ) -> list[Item | None]:
        inner = Scope(self.conversion, {**self.opsets, **opsets_of(function.opset_import)})
        inner._depth, inner._arguments = self._depth + 1, attributes
        is_local = self.conversion.functions.local(node.proto) is not None
        inner._standing_for = self._standing_for or (None if is_local else node.proto)
        inner.values = {name: node.item(at) for at, name in enumerate(function.input) if node.has_input(at)}
        inner._omitted = frozenset(function.input) - inner.values.keys()
        wanted = [name if node.wants_output(at) else "" for at, name in enumerate(function.output)]
        inner._run_nodes(function.node, wanted)
        return [inner.lookup(name) if name else None for name in wanted]
