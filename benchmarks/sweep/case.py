"""A model of one node, written in one line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Fill = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True)
class Operand:
    """Random elements, which are made only when the case runs."""

    dtype: np.dtype
    shape: tuple[int, ...]
    fill: Fill
    is_constant: bool = False

    def filled(self, fill: Fill) -> Operand:
        return replace(self, fill=fill)

    def within(self, low: float, high: float) -> Operand:
        draw = np.random.Generator.uniform if self.dtype.kind == "f" else np.random.Generator.integers
        return self.filled(lambda random, shape: draw(random, low, high, shape))

    @property
    def constant(self) -> Operand:
        return replace(self, is_constant=True)

    def __str__(self) -> str:
        element = "bool" if self.dtype.kind == "b" else f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        return "const " * self.is_constant + f"{element}[{','.join(map(str, self.shape))}]"


def tensor(dtype: str, *shape: int) -> Operand:
    normal = Operand(np.dtype(dtype), shape, lambda random, shape: random.standard_normal(shape, np.float32))
    return normal if normal.dtype.kind == "f" else normal.within(0, 2 if dtype == "?" else 100)


f16, f32, f64, i8, u8, i32, u32, i64, flags = (
    partial(tensor, dtype) for dtype in ("f2", "f4", "f8", "i1", "u1", "i4", "u4", "i8", "?")
)


def weights(*shape: int, dtype: str = "f4") -> Operand:
    return tensor(dtype, *shape).within(-0.1, 0.1).constant


def _literal(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 and not isinstance(value, np.generic) else array


class Case:
    """Numbers, lists and arrays among the operands are constants, and None leaves one out. `version` is the opset."""

    def __init__(
        self, op: str, *operands: Any, outputs: int = 1, version: int = 22, tolerance: float = 2e-4, **attributes: Any
    ) -> None:
        self.op, self.operands, self.attributes = op, operands, attributes
        self.outputs, self.version, self.tolerance = outputs, version, tolerance

    def __str__(self) -> str:
        operands = ["-" if each is None else str(each).replace(", ", ",") for each in self.operands]
        settings = [
            f"{name}={value}".replace(" ", "")
            for name, value in self.attributes.items()
            if not isinstance(value, onnx.GraphProto | onnx.TensorProto)
        ]
        results = [f"({self.outputs} outputs)"] * (self.outputs > 1)
        return " ".join([self.op.rpartition(".")[2], *operands[:6], *settings, *results])

    def build(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """The model and its inputs."""
        random, feeds, constants = np.random.default_rng(0), {}, []
        names = ["" if each is None else f"x{number}" for number, each in enumerate(self.operands)]
        for name, each in zip(names, self.operands, strict=True):
            if isinstance(each, Operand):
                array = np.asarray(each.fill(random, each.shape)).astype(each.dtype)
                if each.is_constant:
                    constants.append(numpy_helper.from_array(array, name))
                else:
                    feeds[name] = array
            elif each is not None:
                constants.append(numpy_helper.from_array(_literal(each), name))
        domain, _, op = self.op.rpartition(".")
        results = [f"y{number}" for number in range(self.outputs)]
        node = helper.make_node(op, names, results, domain=domain, **self.attributes)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        opsets = [helper.make_opsetid("", self.version), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([node], op, inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds
