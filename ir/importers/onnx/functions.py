"""Opsets, and ops that are defined as functions of other ops, by the model or by ONNX."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import onnx

from ir.importers.custom import CUSTOM_OPS, CustomOp
from ir.importers.onnx.dtypes import type_proto
from ir.importers.onnx.files import InvalidModel
from ir.importers.onnx.node import Node
from ir.importers.onnx.ops import CONVERTERS
from ir.importers.onnx.ordering import schedule, subgraphs
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

NEWEST_OPSET = 29
"""The converters know the ops' meanings up to here."""

Opsets = Mapping[str, int]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> Opsets:
    return {_domain(each.domain): each.version for each in imports}


def qualified_name(node: onnx.NodeProto) -> str:
    """An op type with a dot in it is quoted, so that it can't pass for an op of another domain."""
    name = repr(node.op_type) if "." in str(node.op_type) else str(node.op_type)
    return f"{node.domain}.{name}" if _domain(node.domain) else name


def schema_of(node: onnx.NodeProto, opsets: Opsets) -> onnx.defs.OpSchema | None:
    domain = _domain(node.domain)
    try:
        return onnx.defs.get_schema(node.op_type, opsets.get(domain, NEWEST_OPSET), domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._local = {(_domain(each.domain), each.name, each.overload): each for each in model.functions}

    def local(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._local.get((_domain(node.domain), node.op_type, node.overload))

    def version_for(self, node: onnx.NodeProto, opsets: Opsets) -> int:
        domain = _domain(node.domain)
        if domain not in opsets and not self.local(node):
            raise InvalidModel(f"the model declares no opset for the domain '{domain or 'ai.onnx'}'")
        version = opsets.get(domain, 1)
        if not domain and version > NEWEST_OPSET:
            raise UnsupportedError(f"opset {version} is not supported; the newest is {NEWEST_OPSET}")
        if version < 1:
            raise InvalidModel(f"the model declares opset {version}, which does not exist")
        return version

    def unknown_nodes(
        self, nodes: Iterable[onnx.NodeProto], outputs: Iterable[str], opsets: Opsets
    ) -> Iterator[onnx.NodeProto]:
        """The nodes that `outputs` need, at any depth, whose op has neither a converter nor a definition."""
        pending, seen = [(list(nodes), list(outputs))], set()
        while pending:
            for node, _ in schedule(*pending.pop()):
                pending += [(list(graph.node), [each.name for each in graph.output]) for graph in subgraphs(node)]
                if function := self.local(node):
                    if id(function) not in seen:
                        seen.add(id(function))
                        pending.append((list(function.node), list(function.output)))
                elif self._is_lacking(node, opsets) and not CUSTOM_OPS.find(qualified_name(node)):
                    yield node

    def _is_lacking(self, node: onnx.NodeProto, opsets: Opsets) -> bool:
        if self.local(node) or qualified_name(node) in CONVERTERS:
            return False
        schema = schema_of(node, opsets)
        return schema is None or not is_function(schema)

    def custom_op(self, node: onnx.NodeProto, opsets: Opsets) -> type[CustomOp] | None:
        """Plug-ins are asked only for an op that has neither a converter nor a definition."""
        return CUSTOM_OPS.find(qualified_name(node)) if self._is_lacking(node, opsets) else None

    def body(self, node: Node) -> tuple[onnx.FunctionProto, dict[str, onnx.AttributeProto]]:
        """The function that `node` calls, and its attributes with the defaults filled in."""
        if function := self.local(node.proto):
            return function, {each.name: each for each in function.attribute_proto} | dict(node.attributes)
        schema = schema_of(node.proto, {_domain(node.proto.domain): node.version})
        if schema is None or not is_function(schema):
            raise UnsupportedError(f"op {qualified_name(node.proto)} is not supported")
        _check_call(node, schema)
        has_cache = schema.name == "Attention" and node.has_input(4)  # It keeps its type, so that it can be carried.
        if _keeps_element(node, schema) and not has_cache:
            node.compute_in_f32()
        defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
        attributes = defaults | dict(node.attributes)
        contextual = schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
        versions = contextual or schema.function_opset_versions  # type: ignore[attr-defined]
        version = max((each for each in versions if each <= node.version), default=min(versions))
        if not contextual:
            return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version)), attributes  # type: ignore[attr-defined]
        call = onnx.NodeProto(op_type=node.proto.op_type, input=node.proto.input, output=node.proto.output)
        for name, attribute in node.attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        given = map(node.optional, range(len(call.input)))
        types = [type_proto(x.element, x.shape) if x else onnx.TypeProto() for x in given]
        try:
            body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, call.SerializeToString(), [each.SerializeToString() for each in types]
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as failure:
            raise Error(str(failure).rpartition("Error] ")[2]) from None
        except (RuntimeError, ValueError):
            raise Error(f"{node.description()} do not fit together") from None
        if not body:
            raise UnsupportedError("these inputs and attributes are not supported")
        function = onnx.FunctionProto.FromString(body)
        if call.op_type == "Attention" and not (node.has_input(3) and node.input(3).is_float):
            _hide_by_choice(function)
        return function, attributes


def _hide_by_choice(attention: onnx.FunctionProto) -> None:
    """ONNX's definition hides a key by adding -inf to its score. A NaN in a padded cache would survive that."""
    for node in attention.node:
        if node.op_type == "Add" and node.input[1:] == ["AttnBiasT"]:
            (scores, bias), make = node.input, onnx.helper.make_node
            node.CopyFrom(make("Where", ["IsHidden", "HiddenScore", scores], node.output))
            attention.node.extend(
                [make("IsInf", [bias], ["IsHidden"]), make("CastLike", ["FloatNegInf", bias], ["HiddenScore"])]
            )
            return


def is_function(schema: onnx.defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _keeps_element(node: Node, schema: onnx.defs.OpSchema) -> bool:
    """Whether every result has the element type of the first input."""
    given = [(formal.type_str, node.item(at)) for at, formal in enumerate(schema.inputs) if node.has_input(at)]
    elements = {name: item.element for name, item in given if isinstance(item, Tensor)}
    return len({elements.get(formal.type_str) for formal in (*schema.inputs[:1], *schema.outputs)}) == 1


def _check_call(node: Node, schema: onnx.defs.OpSchema) -> None:
    """ONNX's function builders are native code that trusts its node, so check it first."""
    if unknown := node.attributes.keys() - schema.attributes.keys():
        raise UnsupportedError(f"attribute '{min(map(str, unknown))}' is not supported")
    for name, declared in schema.attributes.items():
        if declared.required or name in node.attributes:
            node.attribute(name, int(declared.type))  # type: ignore[call-overload]
    for position in range(schema.min_input):
        node.item(position)
    if len(node.proto.input) > schema.max_input:
        raise InvalidModel(f"it has {len(node.proto.input)} inputs, but takes at most {schema.max_input}")
    if not schema.min_output <= len(node.proto.output) <= schema.max_output:
        raise InvalidModel(f"it has {len(node.proto.output)} outputs, not {schema.min_output} to {schema.max_output}")
