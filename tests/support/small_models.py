"""Small ONNX models for tests of the driver and the run time, each with its answer in NumPy."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def write(path, nodes, inputs, outputs, weights, **options):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(*declared) for declared in inputs],
        [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **options)


class Dense(NamedTuple):
    """`y = relu(x @ w)`, and `total = x + x`."""

    path: object
    w: np.ndarray

    def input(self, rows=2):
        return np.random.default_rng(rows).standard_normal((rows, self.w.shape[0]), np.float32)

    def assert_right(self, x, outputs):
        assert list(outputs) == ["y", "total"]
        product = np.einsum("...j,jk", x, self.w)  # Not by BLAS, whose locks a forked child can inherit.
        np.testing.assert_allclose(outputs["y"], np.maximum(product, 0), rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(outputs["total"], x + x)


def dense(path, rows=2, size=16, seed=0, **options):
    """With None for `rows` even the rank is open, so it must be compiled for each shape."""
    w = np.random.default_rng(seed).standard_normal((size, size), np.float32)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "project"),
        helper.make_node("Relu", ["product"], ["y"], "clamp"),
        helper.make_node("Add", ["x", "x"], ["total"], "double"),
    ]
    write(path, nodes, [("x", FLOAT, None if rows is None else [rows, size])], ["y", "total"], {"w": w}, **options)
    return Dense(path, w)


def two_lookups(path):
    """Two gathers of equal shapes, from tables of 10 rows."""
    tables = {name: np.arange(80, dtype=np.float32).reshape(10, 8) + shift for name, shift in (("s", 0), ("t", 1))}
    nodes = [
        helper.make_node("Gather", ["s", "words"], ["a"], "word_lookup"),
        helper.make_node("Gather", ["t", "places"], ["b"], "place_lookup"),
    ]
    write(path, nodes, [("words", INT64, [3]), ("places", INT64, [3])], ["a", "b"], tables)
    return path
