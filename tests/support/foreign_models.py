"""Small ONNX models with nodes that Graft lacks, and their comparison with ONNX Runtime."""

import numpy as np
import onnx.parser
from support.onnx_graphs import run_peer

import ir

HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1]>'
INVERSE = """net (float[{0}, 3, 3] x) => (float[{0}, 3, 3] y) {{
    [before] a = Sigmoid(x)
    [invert] b = com.microsoft.Inverse(a)
    [after] y = Add(b, x)
}}"""


def parsed(text, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def assert_as_peer(outputs, model, feeds):
    for found, expected in zip(outputs.values(), run_peer(model, feeds), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def checked(model, *all_feeds, target="onnxruntime"):
    """The compiled model, once it and the interpreter have agreed with ONNX Runtime on each of the inputs."""
    compiled = ir.compile(model, target, threads=1)
    for feeds in all_feeds:
        assert_as_peer(compiled.run(feeds), model, feeds)
        module = ir.load(model, {name: x.shape for name, x in feeds.items()}, target=target)
        assert_as_peer(ir.interpret(module, feeds), model, feeds)
    return compiled


def handed(compiled):
    """The names of the nodes that ONNX Runtime runs."""
    return [op["name"] for op in compiled.report["ops"] if op["backend"] == "onnxruntime"]
