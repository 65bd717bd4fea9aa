"""Walks a subgraph's operators in order, and converts each."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.operation import Block
from ir.core.sizes import UnknownSize
from ir.importers.custom import CUSTOM_OPS, PluginFault, converted
from ir.importers.tflite.node import Item, Node
from ir.importers.tflite.ops import CONVERTERS
from ir.importers.tflite.quantization import port_of
from ir.importers.tflite.stored import (
    DTYPES,
    MAX_ELEMENTS,
    Damaged,
    StoredGraph,
    StoredModel,
    StoredOperator,
    StoredTensor,
)
from ir.importers.tflite.variables import Variables
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError
from ir.support.location import NameLocation, short_name

_MOST_NESTING = 40
_MOST_NODES = 1_000_000
"""Subgraphs that call each other multiply; this bounds the time that a small file can ask for."""
_MISFITS = (ValueError, LookupError, TypeError, ArithmeticError)
"""What the arithmetic of a converter raises when an operator's shapes or options don't fit together."""


class NodeFault(Damaged):
    """Its message names the operator."""


class Conversion:
    """What all the subgraphs of one model share."""

    def __init__(self, model: StoredModel, emit: TensorBuilder) -> None:
        self.model, self.emit = model, emit
        self.variables = Variables(emit, emit.build.block)
        self.refusals: dict[str, dict[object, str]] = {}
        """The names of what can't be imported, by cause."""
        self.needs_numbers = False
        self.has_unknown_ops = False
        self.is_resized = False
        """Whether an open size differs from its placeholder, so that the declared shapes after it no longer hold."""
        self.nodes_left = _MOST_NODES

    def refuse(self, refused: StoredOperator | StoredTensor, cause: str) -> None:
        self.refusals.setdefault(cause, {})[refused] = refused.name


class Scope:
    """The values of one run of a subgraph."""

    def __init__(self, conversion: Conversion, depth: int = 0) -> None:
        self.conversion, self._depth = conversion, depth
        self.emit, self.variables = conversion.emit, conversion.variables
        self.values: dict[StoredTensor, Item] = {}

    def lookup(self, tensor: StoredTensor) -> Item:
        if tensor in self.values:
            return self.values[tensor]
        if tensor.is_variable:
            return self.variables.read(tensor)
        if tensor.data is None:
            raise Damaged(f"it reads the {tensor.dtype} {tensor} before anything writes it")
        return self.emit.constant(tensor.data)

    def subgraph(self, index: int) -> StoredGraph:
        graphs = self.conversion.model.graphs
        if not 0 <= index < len(graphs):
            raise Damaged(f"it refers to subgraph {index}, but there are {len(graphs)}")
        return graphs[index]

    def call(self, graph: StoredGraph, arguments: Sequence[Item]) -> list[Item]:
        if len(arguments) != len(graph.inputs):
            raise Damaged(f"its subgraph takes {len(graph.inputs)} inputs, but gets {len(arguments)}")
        if self._depth > _MOST_NESTING:
            raise Damaged(f"subgraphs are nested more than {_MOST_NESTING} deep; is one recursive?")
        inner = Scope(self.conversion, self._depth + 1)
        for tensor, argument in zip(graph.inputs, arguments, strict=True):
            inner.values[tensor] = argument
            self.conversion.is_resized |= isinstance(argument, Tensor) and argument.shape != tensor.shape
        inner.run(graph)
        return list(map(inner.lookup, graph.outputs))

    def run(self, graph: StoredGraph) -> None:
        location = self.emit.build.location
        try:
            for operator in graph.operators:
                self.emit.build.location = NameLocation(operator.name)
                self._try(operator)
        finally:
            self.emit.build.location = location

    def _try(self, operator: StoredOperator) -> None:
        """Convert an operator, or note why it is refused. One that is wrong ends the import."""
        conversion = self.conversion
        conversion.nodes_left -= 1
        if conversion.nodes_left < 0:
            raise NodeFault(f"it expands to more than {_MOST_NODES} operators")
        try:
            if operator.kind in CONVERTERS or CUSTOM_OPS.find(operator.kind):
                return self._convert(Node(operator, self))
            conversion.has_unknown_ops = True
            is_builtin = operator.custom_options is None
            conversion.refuse(operator, operator.kind if is_builtin else f"custom op '{operator.kind}'")
        except UnsupportedError as failure:
            conversion.needs_numbers |= isinstance(failure, UnknownSize)
            conversion.refuse(operator, f"{operator.kind} ({failure})")
        except (NodeFault, PluginFault):
            raise
        except Error as failure:
            # After a refusal, the cause may be a stand-in.
            if not conversion.refusals:
                cause = failure.diagnostic.message if isinstance(failure, DiagnosticError) else str(failure)
                raise NodeFault(f"{operator.kind} node '{short_name(operator.name)}': {cause}") from None
        self._stand_in(operator)

    def _convert(self, node: Node) -> None:
        outputs = node.operator.outputs
        results = self._converted(node) if node.kind in CONVERTERS else self._from_plugin(node)
        if len(results) != len(outputs):
            raise Damaged(f"it has {len(outputs)} outputs instead of {len(results)}")
        for tensor, result in zip(outputs, results, strict=True):
            if tensor in self.values or (tensor.data is not None and tensor.data.size and not tensor.is_variable):
                raise Damaged("it writes a tensor that already has a value")
            if isinstance(result, Tensor):
                self._check_declared(tensor, result)
            self.values[tensor] = result

    def _converted(self, node: Node) -> Sequence[Item]:
        try:
            return CONVERTERS[node.kind](node)
        except _MISFITS:
            shapes = ", ".join(str(list(tensor.shape)) for tensor in node.operator.inputs if tensor)
            raise Damaged(f"its options and its inputs, of shapes {shapes}, do not fit together") from None

    def _from_plugin(self, node: Node) -> Sequence[Item]:
        operator = node.operator
        operands = [node.optional(position) for position in range(len(operator.inputs))]
        pairs = zip(operator.inputs, operands, strict=True)
        inputs = [port_of(tensor.name, tensor, x) if tensor and x else None for tensor, x in pairs]
        outputs = [port_of(tensor.name, tensor, tensor) for tensor in operator.outputs]
        op = CUSTOM_OPS.get(node.kind)(operator.options, operator.custom_options or b"", inputs, outputs)
        return converted(op, self.emit, operands)

    def _check_declared(self, tensor: StoredTensor, y: Tensor) -> None:
        if self.emit.typical(y.count) > MAX_ELEMENTS:
            raise Damaged(f"its result has the absurd shape {list(y.shape)}")
        pairs = zip(y.shape, tensor.shape, tensor.signature, strict=False)
        fits = y.rank == len(tensor.shape) and all(size == held or fixed == -1 for size, held, fixed in pairs)
        # Old converters leave the shapes of intermediate tensors out, and write a scalar's as [0].
        if not (fits or self.conversion.is_resized or tensor.shape in ((), (0,))) or y.element != tensor.element:
            raise Damaged(f"it gives {y.value.type}, but its output is declared as {tensor.dtype} {list(tensor.shape)}")
        self.conversion.is_resized |= (fits or not tensor.shape) and y.shape != tensor.shape

    def _stand_in(self, operator: StoredOperator) -> None:
        """Go on from the declared outputs, so that one error can list all that is missing."""
        for tensor in operator.outputs:
            if tensor.type_name in DTYPES:
                self.values[tensor] = Tensor(self.emit, Block([tensor.type]).arguments[0])
