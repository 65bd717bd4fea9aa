"""Cuts a node out of its model, as a model of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx
from onnx import helper

from ir.importers.onnx.dtypes import type_proto
from ir.importers.onnx.files import ModelFile, tensors_in
from ir.importers.onnx.ordering import nested_nodes, subgraphs
from ir.importers.vocabulary.tensor import Tensor

_IR_VERSION = 10
_RANDOM = re.compile("Random|Bernoulli|Multinomial|Sampling")


@dataclass
class Excerpt:
    """Nodes in order, and what they read. A body may run many times, so each run of a node has names of its own."""

    nodes: dict[str, onnx.NodeProto] = field(default_factory=dict)
    """By their new names."""
    labels: dict[str, None] = field(default_factory=dict)
    """What the model calls those of them that are its own."""
    inputs: dict[str, Tensor] = field(default_factory=dict)
    stored: dict[str, onnx.TensorProto] = field(default_factory=dict)
    """The initializers of types that Graft lacks."""
    draws: set[str] = field(default_factory=set)
    """The names of the nodes that are random."""

    def include(self, other: Excerpt) -> None:
        self.nodes |= other.nodes
        self.labels |= other.labels
        self.inputs |= other.inputs
        self.stored |= other.stored
        self.draws |= other.draws

    def add_sequence(self, name: str, parts: Sequence[Tensor], code: int) -> None:
        """`code` is the element type, for one that is empty."""
        inputs = {f"{name}[{at}]": part.settled() for at, part in enumerate(parts)}
        self.inputs |= inputs
        if parts:
            self.nodes[f"{name}[]"] = helper.make_node("SequenceConstruct", list(inputs), [name])
        else:
            self.nodes[f"{name}[]"] = helper.make_node("SequenceEmpty", [], [name], dtype=code)

    def model(
        self, outputs: Mapping[str, int], opsets: Mapping[str, int], functions: Sequence[onnx.FunctionProto]
    ) -> bytes:
        """`outputs` has the element type of each, or 0. `functions` are the whole model's."""
        inputs = [helper.make_value_info(name, type_proto(x.element, x.shape)) for name, x in self.inputs.items()]
        results = [
            helper.make_tensor_value_info(name, code, None) if code else helper.make_empty_tensor_value_info(name)
            for name, code in outputs.items()
        ]
        graph = helper.make_graph(list(self.nodes.values()), "excerpt", inputs, results, list(self.stored.values()))
        local = {(each.domain, each.name) for each in functions}
        nodes = list(nested_nodes(self.nodes.values()))
        if not any((node.domain, node.op_type) in local for node in nodes):
            opsets, functions = _oldest_opsets(nodes, opsets), ()
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=imports, graph=graph, functions=functions)
        return bytes(model.SerializeToString())


@dataclass(frozen=True)
class ForeignValue:
    """A value that Graft has no type for, such as a string or a map. Each node that reads it takes its makers along."""

    name: str
    type: str
    """As ONNX Runtime writes it."""
    excerpt: Excerpt


def is_random(nodes: Iterable[onnx.NodeProto], functions: Sequence[onnx.FunctionProto]) -> bool:
    """Whether one may draw numbers: itself, in a body, or in one of the model's `functions` that it calls."""
    nodes = list(nested_nodes(nodes))
    # A dropout without the input `training_mode` is an identity.
    if any(_RANDOM.search(each.op_type) or ("Dropout" in each.op_type and any(each.input[2:])) for each in nodes):
        return True
    kinds = {(each.domain, each.op_type) for each in nodes}
    called = [node for each in functions if (each.domain, each.name) in kinds for node in each.node]
    return bool(called) and is_random(called, [each for each in functions if (each.domain, each.name) not in kinds])


def _oldest_opsets(nodes: Iterable[onnx.NodeProto], opsets: Mapping[str, int]) -> dict[str, int]:
    """In which the nodes mean the same. ONNX Runtime refuses a model with an opset that is newer than its own."""
    oldest: dict[str, int] = {}
    for node in nodes:
        domain = "" if node.domain == "ai.onnx" else node.domain
        version = opsets.get(domain, 1)
        if not domain and version <= onnx.defs.onnx_opset_version() and onnx.defs.has(node.op_type, version):
            version = onnx.defs.get_schema(node.op_type, version).since_version
        oldest[domain] = max(version, oldest.get(domain, 1))
    return oldest


def detached(
    node: onnx.NodeProto, rename: Callable[[str], str], arguments: Mapping[str, onnx.AttributeProto], file: ModelFile
) -> onnx.NodeProto:
    """A copy that refers neither to the `arguments` of the function around it, nor to a weights file."""
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    for each in nested_nodes([copy]):
        _fill_in(each, arguments)
        for names in (each.input, each.output):
            names[:] = [name and rename(name) for name in names]
        for graph in subgraphs(each):
            sparse = (tensor.values for tensor in graph.sparse_initializer)
            for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
                value.name = rename(value.name)
    for tensor in tensors_in(copy):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(self_contained(tensor, tensor.name, file))
    return copy


def _fill_in(node: onnx.NodeProto, arguments: Mapping[str, onnx.AttributeProto]) -> None:
    for at, attribute in reversed(list(enumerate(node.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in arguments:
            attribute.CopyFrom(arguments[reference])
            attribute.name = name
        elif reference:
            del node.attribute[at]


def self_contained(tensor: onnx.TensorProto | onnx.SparseTensorProto, name: str, file: ModelFile) -> onnx.TensorProto:
    if isinstance(tensor, onnx.TensorProto) and tensor.data_type == onnx.TensorProto.STRING:
        return onnx.TensorProto(name=name, data_type=tensor.data_type, dims=tensor.dims, string_data=tensor.string_data)
    return onnx.numpy_helper.from_array(file.array(tensor), name)
