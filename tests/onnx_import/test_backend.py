"""`ir.onnx_backend`, as users of ONNX's backend interface call it."""

import numpy as np
import pytest
from onnx import helper
from support.onnx_graphs import Graph

import ir
from ir import onnx_backend


@pytest.fixture
def compilations(monkeypatch):
    calls, real = [], onnx_backend.compile
    monkeypatch.setattr(onnx_backend, "compile", lambda *given, **options: calls.append(1) or real(*given, **options))
    return calls


def test_only_inputs_that_fix_a_shape_are_specialised(compilations):
    g = Graph()
    x, indices, shape = g.input(g.normal(4, 3)), g.input([0, 2]), g.input([3, 2])
    prepared = onnx_backend.prepare(g.model(g.Reshape(g.Gather(x, indices), shape)._replace(shape=None)))
    for picks, sizes, wanted in [([0, 2], [3, 2], 1), ([3, 1], [3, 2], 1), ([1, 1], [1, 6], 2), ([2, 0], [3, 2], 2)]:
        data = g.normal(4, 3)
        (y,) = prepared.run([data, np.array(picks), np.array(sizes)])
        np.testing.assert_array_equal(y, data[picks].reshape(sizes))
        assert len(compilations) == wanted


def test_data_is_never_specialised_even_if_a_shape_depends_on_it():
    g = Graph()
    x = g.input(g.normal(2, 3))
    y = g.ConstantOfShape(g.ArgMax(x, axis=1, keepdims=False))
    prepared = onnx_backend.prepare(g.model(y))
    assert [prepared.run(np.eye(3, dtype="f4")[rows])[0].shape for rows in ([1, 2], [2, 0])] == [(1, 2), (2, 0)]
    assert len(prepared._versions) == 1


def test_named_dimensions_and_ways_to_pass_inputs():
    g = Graph()
    y = g.Relu(g.input(g.normal(2, 3)))
    model = g.model(y)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    prepared, x = onnx_backend.prepare(model, threads=1), g.normal(5, 3)
    for given in (x, [x], {"x0": x}):
        outputs = prepared.run(given)
        np.testing.assert_array_equal(outputs[y.name], np.maximum(x, 0))
        assert outputs[0] is outputs[y.name]
    with pytest.raises(ir.Error, match=r"declared \[batch, 3\], so it cannot be \[5, 2\]"):
        prepared.run([x[:, :2]])
    with pytest.raises(ir.Error, match="astype"):
        prepared.run([x.astype(np.float64)])


def test_run_node():
    (y,) = onnx_backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [np.array([5, 7]), np.array(2)])
    assert y.tolist() == [3, 5]


def test_devices():
    g = Graph()
    assert onnx_backend.supports_device("CPU")
    with pytest.raises(ir.UnsupportedError, match="device 'CUDA'"):
        onnx_backend.prepare(g.model(g.Relu(g.input(g.normal(2)))), "CUDA")
