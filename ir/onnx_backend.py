"""ONNX's backend interface, on the JIT. The module itself is a backend too, as ONNX's test runner expects."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.driver.compiling import compile
from ir.driver.model import Model
from ir.driver.options import Options
from ir.driver.specializing import MAX_VERSIONS
from ir.importers.onnx import UnsupportedModelError, declared_inputs, import_model
from ir.importers.onnx.functions import NEWEST_OPSET
from ir.runtime.inputs import check_count, in_order
from ir.support.errors import Error, UnsupportedError
from ir.support.forking import postponing_forks, process_lock
from ir.support.lazy import Array
from ir.target.target import Target

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_COMPILE_OPTIONS = ("target", "threads")


class BackendRep(base.BackendRep):
    """A prepared model. It is compiled for each new set of input shapes, and of the input values that fix a shape."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model, self._options = model, options
        self._declared = {each.name: each for each in declared_inputs(model)}
        self._shape_inputs: tuple[str, ...] = ()
        self._versions: OrderedDict[Hashable, Model] = OrderedDict()
        self._lock = process_lock()
        self._output_names = [output.name for output in model.graph.output]
        self._outputs = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **unused: Any) -> tuple[Any, ...]:
        """`inputs` is a dictionary, a list in declared order, or one array. Index the result by position or name."""
        arrays = self._by_name(inputs)
        with postponing_forks(), self._lock():
            version = self._versions.pop(self._key(arrays), None) or compile(self._import(arrays), **self._options)
            self._versions[self._key(arrays)] = version
            if len(self._versions) > MAX_VERSIONS:
                self._versions.popitem(last=False)
            data = {name: array for name, array in arrays.items() if name not in self._shape_inputs}
        results = version.run(data)
        return self._outputs(*(results[name] for name in self._output_names))

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        names = list(self._declared)
        if isinstance(inputs, Mapping):
            inputs = in_order(names, inputs)
        given = inputs if isinstance(inputs, Sequence) else [inputs]
        check_count(names, given)
        return {name: _as_array(value) for name, value in zip(names, given, strict=True)}

    def _key(self, arrays: Mapping[str, Array]) -> Hashable:
        fixed = [(arrays[name].dtype, arrays[name].tobytes()) for name in self._shape_inputs]
        return self._shape_inputs, *fixed, *(array.shape for array in arrays.values())

    def _import(self, arrays: Mapping[str, Array]) -> ModuleOp:
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:
            for name in self._shape_inputs:
                if arrays[name].dtype != (wanted := to_dtype(self._declared[name].element)):
                    found = arrays[name].dtype
                    raise Error(f"input '{name}' is {found}, but must be {wanted}; convert it with .astype('{wanted}')")
            try:
                values = {name: arrays[name] for name in self._shape_inputs}
                return import_model(self._model, shapes, values, specializes=True, target=_target(self._options))
            except UnsupportedModelError as refusal:
                if not refusal.shape_inputs:
                    raise
                self._shape_inputs += refusal.shape_inputs


def _target(options: Mapping[str, Any]) -> Target | None:
    return Options(options.get("target")).parsed_target()


def _as_array(value: Any) -> Array:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


class Backend(base.Backend):
    """Takes `target` and `threads` as `ir.compile` does. The one device is "CPU": inputs and outputs lie there."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """False if the model is known not to be supported before its inputs are."""
        try:
            cls.prepare(model, device, **options)
        except UnsupportedError:
            return False
        return True

    @classmethod
    @postponing_forks()
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"device '{device}' is not supported; name an accelerator with target=")
        if not isinstance(model, onnx.ModelProto):
            raise Error(f"expected an onnx.ModelProto, but got a {type(model).__name__}; ir.compile takes a path")
        try:
            import_model(model, specializes=True, target=_target(options))
        except UnsupportedModelError as refusal:
            if not refusal.shape_inputs:
                raise
        except Error:
            if all(each.is_static for each in declared_inputs(model)):
                raise
        return BackendRep(model, **{name: options[name] for name in _COMPILE_OPTIONS if name in options})

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        """Run one node, under `opset_version` or else the newest opset."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        arrays = {name: _as_array(value) for name, value in given.items()}
        typed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], node.op_type, typed, outputs)
        version = options.get("opset_version", 1 if node.domain else min(onnx.defs.onnx_opset_version(), NEWEST_OPSET))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **options).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
