"""A plug-in supplies an op that the importers lack, in TFLite and in ONNX."""

import struct

import numpy as np
import onnx
import pytest
from onnx import helper
from support.offloading import EXAMPLES
from support.tflite_models import Model, assert_same, litert

import ir
from ir import api
from ir.support.plugins import temporary_plugin

X = np.float32([1, 2, 3])
SCALE = """
from ir import api

class Scale(api.CustomOp):
    name = "Scale"

    def convert(self, build, x):
        return build(api.nn.Mul, x, api.nn.constant(build, {}, x.element))
"""


def tflite_file(folder, **options):
    model = Model(np.float32)
    model.op("Scale", [model.input((3,), name="x")], model.tensor((3,), name="y"), **options)
    return model.save(folder / "model.tflite")


def onnx_file(folder, **attributes):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Scale", ["x"], ["y"], "y", **attributes)], "graph", [x], [y])
    onnx.save(helper.make_model(graph), folder / "model.onnx")
    return folder / "model.onnx"


FORMATS = pytest.mark.parametrize("write", [tflite_file, onnx_file])


def supplying(convert, name="Scale"):
    return temporary_plugin(type("Supplied", (api.CustomOp,), {"name": name, "convert": convert}))


@FORMATS
def test_it_gets_the_nodes_attributes_and_ports(tmp_path, write):
    def convert(self, build, x):
        assert (self.attributes["unit"], self.inputs[0].name, self.outputs[0].type) == ("m", "x", x.type)
        return build(api.nn.Mul, x, api.nn.constant(build, self.attributes["factors"], x.element))

    path = write(tmp_path, unit="m", factors=[2.0, 0.5, -1.0])
    with supplying(convert):
        assert ir.compile(path)(X).tolist() == [2, 1, -3]
    with pytest.raises(ir.UnsupportedError, match=r"Scale.*\nA plug-in can supply .* ir.api.CustomOp"):
        ir.compile(path)


def test_it_gets_scales_and_zero_points(tmp_path):
    def convert(self, build, x, absent):
        assert (self.inputs[0].scale, self.outputs[0].zero_point, self.inputs[1], absent) == (0.5, 7, None, None)
        return [x, build(api.nn.Neg, x)]

    model = Model()
    model.op("Pair", [model.input((2,), scale=0.5), None], [model.tensor((2,), zero_point=7), model.tensor((2,))])
    with supplying(convert, "Pair"):
        results = ir.interpret(model.save(tmp_path / "model.tflite"), {"t0": np.int8([3, -4])})
    assert [each.tolist() for each in results.values()] == [[3, -4], [-3, 4]]


@FORMATS
def test_the_cache_does_not_hide_an_edit(tmp_path, write):
    path = write(tmp_path)
    for factor in 2, 3:
        (tmp_path / "scale.py").write_text(SCALE.format(factor))
        with temporary_plugin():
            assert ir.compile(path, plugins=[tmp_path / "scale.py"])(X)[0] == factor


@FORMATS
@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda self, build: None, "cannot take 1 inputs"),
        (lambda self, build, x: None, "must return tensor values, not None"),
        (lambda self, build, x: [], "gives 0 of its node's 1 outputs"),
        (lambda self, build, x: build(api.nn.Reshape, x, shape=[4]), "fails on node 'y': .*cannot reshape"),
    ],
)
def test_its_faults_are_not_blamed_on_the_model(tmp_path, write, convert, message):
    with supplying(convert), pytest.raises(ir.Error, match=f"^custom op 'Scale' {message}"):
        ir.load(write(tmp_path))


def test_the_example_for_mediapipe(tmp_path):
    model = Model(np.float32)
    operands = [model.input((1, 3, 5, 4)), model.weights((6, 2, 2, 4), 1), model.constant(model.sample([6]))]
    model.op("Convolution2DTransposeBias", operands, model.tensor((1, 6, 10, 6)), raw=struct.pack("<3i", 1, 2, 2))
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    with temporary_plugin():
        got = ir.interpret(ir.load(path, plugins=[EXAMPLES / "mediapipe_ops.py"]), inputs)
    assert_same(got.values(), litert(path, "AUTO")(*inputs.values()))
