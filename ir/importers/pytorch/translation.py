"""Has PyTorch's exporter translate a program into ONNX, and keeps what the exporter would drop."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, InlinePass, RemoveUnusedNodesPass
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.onnx._internal.exporter import _core

from ir.importers.pytorch.corrections import OPSET, check_translatable, registry
from ir.importers.pytorch.doubles import has_doubles, restore_doubles
from ir.importers.pytorch.failures import quietly
from ir.importers.pytorch.fast_paths import without_fast_paths
from ir.importers.pytorch.names import input_paths, joined, name_nodes, output_names
from ir.importers.pytorch.programs import without_gradients
from ir.importers.pytorch.sizes import DynamicSizes, forget_derived_ranges
from ir.support.errors import UnsupportedError
from ir.support.held_files import Snapshot


@dataclass(frozen=True)
class Translation:
    model: onnx.ModelProto
    """Its weights are still among its inputs."""
    weights: Mapping[str, Any]
    inputs: Mapping[str, int]
    """Each one's position among the leaves of the program's arguments."""
    written: tuple[str, ...]
    """The inputs that the program changes in place, which the model does not."""
    program: Any
    """As the exporter has decomposed it."""
    sizes: DynamicSizes

    def file(self, constants: Mapping[str, Any] = {}, prefix: str = "") -> Snapshot:
        """With a copy of the weights, and of the inputs that become `constants`. `prefix` goes before the nodes' names.

        Each weight is a side file, so protobuf neither copies them nor limits their size.
        """
        files: dict[str, Snapshot] = {}
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for node in model.graph.node:
            node.name = joined(prefix, node.name)
        types, tensors = {each.name: each.type for each in model.graph.input}, {**self.weights, **constants}
        for name, tensor in tensors.items():
            flat = tensor.detach().cpu().resolve_neg().reshape(-1).contiguous()
            # Not by `numpy()`, after which the tensor could no longer be resized.
            file = Snapshot(name, bytes((ctypes.c_char * flat.nbytes).from_address(flat.const_data_ptr())))
            files.setdefault(file.digest, file)
            stored = model.graph.initializer.add(name=name, dims=tensor.shape, data_location=onnx.TensorProto.EXTERNAL)
            stored.data_type = types[name].tensor_type.elem_type
            stored.external_data.add(key="location", value=file.digest)
        whole = Snapshot("the model", model.SerializeToString())
        whole.side_files = files
        return whole


def translate(program: Any) -> Translation:
    """Without the exporter's optimiser: `canonicalize` does its work, and keeps the names of layers that it merges."""
    arguments = dict(zip(input_paths(program), user_values(program), strict=True))
    names = [joined(*path) for path in arguments]
    outputs = _tensor_outputs(program, names)
    for name, value in zip(names, arguments.values(), strict=True):
        _check_real(value, f"input '{name}'")
    check_translatable(program)
    forget_derived_ranges(arguments.values())
    doubles = has_doubles(program)
    with quietly("PyTorch cannot translate the model to ONNX"), without_gradients(program):
        plain = without_fast_paths(program)
        exported = _core.export(plain, registry=registry(doubles), opset_version=OPSET, optimize=False, verbose=False)
        model, signature = exported.model, exported.exported_program.graph_signature
    if doubles:
        restore_doubles(model.graph, exported.exported_program)
    for name in (*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()):
        advice = "call eval() on the model, or make that tensor an input and an output, and carry it"
        raise UnsupportedError(f"the model changes its own '{name}' as it runs; {advice}")
    specs = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    positions = {spec.name: at for at, spec in enumerate(specs) if not isinstance(spec, ConstantArgument)}
    written = tuple(names[positions[input]] for input in signature.user_inputs_to_mutate.values())
    inputs = dict(zip((names[at] for at in positions.values()), model.graph.inputs, strict=True))
    sizes = DynamicSizes(program, arguments)
    weights = _set_ports(model, inputs, dict(zip(outputs, model.graph.outputs, strict=True)), sizes.labels)
    name_nodes(model.graph, exported.exported_program)
    ClearMetadataAndDocStringPass()(model)
    by_name = {name: names.index(name) for name in inputs}
    return Translation(onnx_ir.to_proto(model), weights, by_name, written, exported.exported_program, sizes)


def user_values(program: Any) -> list[Any]:
    """What stood for each argument while the program was traced."""
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    return [node.meta.get("val") for spec, node in pairs if spec.kind == InputKind.USER_INPUT]


def _check_real(value: Any, what: str) -> None:
    """The exporter would give a complex tensor a further axis."""
    if isinstance(value, torch.Tensor) and (value.is_complex() or value.layout != torch.strided):
        raise UnsupportedError(f"{what} is {'complex' if value.is_complex() else 'sparse'}, which is not supported")


def _tensor_outputs(program: Any, input_names: list[str]) -> list[str]:
    """The names of those that aren't None."""
    pairs = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    results = [result for spec, result in pairs if spec.kind == OutputKind.USER_OUTPUT]
    names = []
    for name, result in zip(output_names(program, input_names), results, strict=True):
        if isinstance(result, torch.fx.Node):
            _check_real(result.meta.get("val"), f"output '{name}'")
            names.append(name)
        elif result is not None:
            raise UnsupportedError(f"output '{name}' is the constant {result!r}; return only tensors")
    return names


def _set_ports(
    model: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any], labels: Mapping[tuple[str, int], str]
) -> dict[str, Any]:
    """Names the inputs and the outputs, and turns the weights that are used into further inputs, which it returns."""
    graph = model.graph
    graph.outputs.clear()
    for value in outputs.values():  # One value may be several outputs, or an input too.
        graph.append(node := onnx_ir.node("Identity", [value]))
        graph.outputs.append(node.outputs[0])
    InlinePass()(model)
    RemoveUnusedNodesPass()(model)
    stored = {name: graph.initializers.pop(name) for name in list(graph.initializers)}
    for number, value in enumerate(value for node in graph.all_nodes() for value in node.outputs):
        value.name = f"%{number}"
    for value, name in zip(graph.outputs, outputs, strict=True):
        value.name = name
    for name, value in inputs.items():
        value.name = name
        value.shape = onnx_ir.Shape([labels.get((name, axis), size) for axis, size in enumerate(value.shape)])
    weights = {}
    for name, value in stored.items():
        if value.const_value.raw.is_meta or torch._subclasses.fake_tensor.is_fake(value.const_value.raw):
            raise UnsupportedError(f"the weight '{name}' has no data; load the model's weights first")
        value.name, weights[f"%{name}"], value.const_value = f"%{name}", value.const_value.raw, None
        graph.inputs.append(value)
    return weights
