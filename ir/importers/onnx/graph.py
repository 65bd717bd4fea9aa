"""Walks a graph's nodes, converting each, and expanding those that are functions of others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import onnx

from ir.core.sizes import UnknownSize
from ir.importers.custom import PluginFault
from ir.importers.onnx.custom import convert_custom
from ir.importers.onnx.dtypes import ELEMENTS, element_type
from ir.importers.onnx.fallback.excerpt import ForeignValue
from ir.importers.onnx.fallback.handing import Fallback, Source
from ir.importers.onnx.files import InvalidModel, ModelFile, widened
from ir.importers.onnx.functions import Functions, Opsets, opsets_of, qualified_name, schema_of
from ir.importers.onnx.node import Item, Node
from ir.importers.onnx.ops import CONVERTERS
from ir.importers.onnx.ordering import names_read, node_digest, node_name, schedule, subgraphs
from ir.importers.onnx.refusals import Refusal, inferred_types, stand_in
from ir.importers.vocabulary.tensor import DependsOnInputs, Tensor, TensorBuilder
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedAtAnySize, UnsupportedError
from ir.support.location import UNKNOWN, NameLocation
from ir.support.ort import OrtError

_MOST_NESTING = 40
_MOST_NODES = 1_000_000
"""Unrolled loops and nested functions multiply; this bounds the time that a small file can ask for."""

_MISFITS = (ValueError, LookupError, TypeError, ArithmeticError)
"""What the arithmetic of a converter raises when a node's shapes or attributes don't fit together."""


class Conversion:
    """What all the scopes of one model share."""

    def __init__(self, file: ModelFile, emit: TensorBuilder, falls_back: bool) -> None:
        self.file = file
        self.emit = emit
        self.functions = Functions(file.proto)
        self.fallback = Fallback(file, emit) if falls_back else None
        self.is_open = bool(emit.dimensions)
        """Whether the inputs have open dimensions."""
        self.refusals: list[Refusal] = []
        self.nodes_left = _MOST_NODES
        self.is_guessing = False
        """Whether the node at hand depends on a stand-in for the output of a refused one."""
        self.is_tentative = False


class Scope:
    """The values of one graph or one call of a function, by name."""

    def __init__(self, conversion: Conversion, opsets: Opsets, outer: Scope | None = None) -> None:
        self.conversion, self.opsets, self.outer = conversion, opsets, outer
        self.emit, self.file = conversion.emit, conversion.file
        self.values: dict[str, Item] = {}
        self._stored: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
        self._declared: dict[str, onnx.TypeProto] = {}
        self._block = self.emit.build.block
        self._depth: int = outer._depth + 1 if outer else 0
        self._arguments: Mapping[str, onnx.AttributeProto] = outer._arguments if outer else {}
        """The attributes of the function call that this scope expands."""
        self._omitted: frozenset[str] = outer._omitted if outer else frozenset()
        """The names of that function's inputs that the call leaves out."""
        self._standing_for: onnx.NodeProto | None = outer._standing_for if outer else None
        """The model's own node, while one of ONNX's functions is expanded for it."""
        self.lineage: tuple[Tensor | int, ...] = ()
        """Tells this run of the graph from its others: a number for each node around it, and each loop's step."""
        self._running = 0
        """That number, for the node that is being converted."""

    def _owner(self, name: str) -> Scope:
        if name in self.values or name in self._stored:
            return self
        if self.outer is None:
            raise InvalidModel(f"'{name}' is not an input, an initializer or the output of a node")
        return self.outer._owner(name)

    def lookup(self, name: str, widen: bool = False) -> Item:
        owner = self._owner(name)
        return owner.values[name] if name in owner.values else owner._initializer(name, widen)

    def _source(self, name: str) -> Source | None:
        """Like `lookup`, for a node that ONNX Runtime runs."""
        try:
            return None if name in self._omitted else self.lookup(name)
        except UnsupportedError:
            return self._owner(name)._stored[name]

    def _initializer(self, name: str, widen: bool) -> Tensor:
        stored = self._stored[name]
        code = (stored if isinstance(stored, onnx.TensorProto) else stored.values).data_type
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

    def run_graph(self, graph: onnx.GraphProto) -> list[Item]:
        """Convert `graph`, whose inputs are in `values`, and give its outputs."""
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self._declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        names = [output.name for output in graph.output]
        self._run_nodes(graph.node, names)
        return [self.lookup(name) for name in names]

    def run_subgraph(self, graph: onnx.GraphProto, arguments: Sequence[Item], step: Tensor | int = 0) -> list[Item]:
        if len(arguments) != len(graph.input):
            raise InvalidModel(f"its subgraph takes {len(graph.input)} inputs, but gets {len(arguments)}")
        inner = Scope(self.conversion, self.opsets, self)
        inner.lineage = (*self.lineage, self._running, step)
        inner.values = {info.name: argument for info, argument in zip(graph.input, arguments, strict=True)}
        return inner.run_graph(graph)

    def spend(self, nodes: int) -> None:
        self.conversion.nodes_left -= nodes
        if self.conversion.nodes_left < 0:
            raise InvalidModel(f"the model expands to more than {_MOST_NODES} nodes", self.emit.build.location)

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        earlier, self.conversion.is_tentative = self.conversion.is_tentative, True
        try:
            yield
        finally:
            self.conversion.is_tentative = earlier

    def _run_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> None:
        if self._depth > _MOST_NESTING:
            raise InvalidModel(f"functions or subgraphs are nested more than {_MOST_NESTING} deep; is one recursive?")
        conversion, guessed = self.conversion, set[str]()
        location, was_guessing = self.emit.build.location, conversion.is_guessing
        try:
            for node, reads in schedule(nodes, outputs):
                conversion.is_guessing = was_guessing or not guessed.isdisjoint(reads)
                refused = len(conversion.refusals)
                self._try_node(node)
                if conversion.is_guessing or len(conversion.refusals) > refused:
                    guessed.update(node.output)
        finally:
            self.emit.build.location, conversion.is_guessing = location, was_guessing

    def _try_node(self, node: onnx.NodeProto) -> None:
        """Convert a node, or note why it is refused and guess its outputs. A node that is wrong ends the import."""
        conversion, blamed = self.conversion, self._standing_for or node
        location = self.emit.build.location = NameLocation(node_name(blamed))
        refused = len(conversion.refusals)
        self._running = node_digest(node)
        self.spend(1)
        try:
            return self._run_node(node) if conversion.fallback is None else self._run_or_fall_back(node)
        except PluginFault:
            raise
        except Error as failure:
            is_invalid = isinstance(failure, InvalidModel)
            if len(conversion.refusals) > refused and not is_invalid:
                pass  # Its subgraph was refused, so what went wrong after that means nothing.
            elif isinstance(failure, UnsupportedError):
                # ONNX Runtime is given the model's own node, and not a part of its definition.
                if conversion.is_tentative or (conversion.fallback and self._standing_for):
                    raise
                refusal = Refusal(qualified_name(blamed), location.name, failure, conversion.is_guessing)
                conversion.refusals.append(refusal)
            elif is_invalid or not conversion.is_guessing:
                if isinstance(failure, DiagnosticError) and failure.diagnostic.location.names:
                    raise
                kind = InvalidModel if is_invalid else DiagnosticError
                raise kind(f"{blamed.op_type}: {failure}", location) from None
        self._guess_outputs(node)

    def _run_or_fall_back(self, proto: onnx.NodeProto) -> None:
        conversion, refused = self.conversion, len(self.conversion.refusals)
        try:
            with self.emit.undoing_on_failure():
                return self._run_node(proto)
        except UnsupportedError as failure:
            is_settled = len(conversion.refusals) > refused or isinstance(failure, UnsupportedAtAnySize)
            if is_settled or self._standing_for or self._may_convert_later(proto, failure):
                raise
            reason = str(failure)
        if conversion.is_guessing:
            return self._guess_outputs(proto)
        assert conversion.fallback is not None
        node, sources = Node(proto, 1, {}, self), {name: self._source(name) for name in names_read(proto)}
        try:
            self.values |= conversion.fallback.convert(
                node, sources, self._arguments, self.opsets, self._declared, reason
            )
        except (OrtError, UnsupportedError) as failure:
            kind = UnsupportedAtAnySize if isinstance(failure, OrtError) else UnsupportedError
            raise kind(f"{reason}, and {failure}") from None

    def _may_convert_later(self, proto: onnx.NodeProto, failure: UnsupportedError) -> bool:
        """Whether Graft may take the node after all: given an input's value, once unrolled, or for fixed shapes."""
        sources = failure.sources if isinstance(failure, DependsOnInputs) else ()
        if sources and (self.conversion.is_tentative or self.emit.pinned.issuperset(sources)):
            return True
        needs_numbers = isinstance(failure, UnknownSize) or subgraphs(proto) or any(each.producer for each in sources)
        return bool(needs_numbers) and (self.conversion.is_tentative or self.conversion.is_open)

    def _guess_outputs(self, node: onnx.NodeProto) -> None:
        inputs = {}
        for name in filter(None, node.input):
            with suppress(Error):
                if isinstance(found := self.lookup(name, widen=True), Tensor):
                    inputs[name] = found
        inferred = inferred_types(node, schema_of(node, self.opsets), inputs)
        for name in filter(None, node.output):
            like = stand_in(self.emit, self._declared.get(name), next(iter(inputs.values()), None))
            self.values.setdefault(name, stand_in(self.emit, inferred.get(name), like))

    def _run_node(self, proto: onnx.NodeProto) -> None:
        attributes = {}
        for attribute in proto.attribute:
            found = self._arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if found is not None:
                attributes[attribute.name] = found
        if not self._omitted.isdisjoint(proto.input):
            inputs = ["" if name in self._omitted else name for name in proto.input]
            proto = onnx.NodeProto(op_type=proto.op_type, domain=proto.domain, input=inputs, output=proto.output)
        functions = self.conversion.functions
        node = Node(proto, functions.version_for(proto, self.opsets), attributes, self)
        if self.conversion.fallback and not functions.local(proto):
            self._check_inputs_are_own(proto)
        converter = None if functions.local(proto) else CONVERTERS.get(qualified_name(proto))
        if converter is not None:
            try:
                outcome = converter(node)
            except _MISFITS:
                failure = UnknownSize if node.has_open_shapes else Error
                raise failure(f"{node.description()} do not fit together") from None
            results = [outcome] if isinstance(outcome, Item) else outcome
        elif custom := functions.custom_op(proto, self.opsets):
            results = convert_custom(custom, node, self._declared)
        else:
            results = self._call(node, *functions.body(node))
        for position, name in enumerate(proto.output):
            if not name:
                continue
            if position >= len(results) or (result := results[position]) is None:
                raise UnsupportedError(f"output {position} is not supported")
            self.values[name] = node.rounded(result)
        if converter and node.unread:
            raise UnsupportedError(f"attribute '{min(map(str, node.unread))}' is not supported")

    def _check_inputs_are_own(self, proto: onnx.NodeProto) -> None:
        for name in filter(None, proto.input):
            if isinstance(found := self._owner(name).values.get(name), ForeignValue):
                raise UnsupportedError(f"its input '{name}' is a {found.type}, which is not supported")

    def _call(
        self, node: Node, function: onnx.FunctionProto, attributes: Mapping[str, onnx.AttributeProto]
    ) -> list[Item | None]:
        inner = Scope(self.conversion, {**self.opsets, **opsets_of(function.opset_import)})
        inner._depth, inner._arguments = self._depth + 1, attributes
        inner.lineage = (*self.lineage, self._running)
        is_local = self.conversion.functions.local(node.proto) is not None
        inner._standing_for = self._standing_for or (None if is_local else node.proto)
        inner.values = {name: node.item(at) for at, name in enumerate(function.input) if node.has_input(at)}
        inner._omitted = frozenset(function.input) - inner.values.keys()
        wanted = [name if node.wants_output(at) else "" for at, name in enumerate(function.output)]
        inner._run_nodes(function.node, wanted)
        return [inner.lookup(name) if name else None for name in wanted]
