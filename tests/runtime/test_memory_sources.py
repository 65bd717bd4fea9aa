"""Models that are given as bytes or as an `onnx.ModelProto`, in place of a path."""

import pickle

import numpy as np
import onnx
import pytest

import ir

X = np.float32([[1, -2], [3, 4]])


def scaled(factor=2.0):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        scaled (float[batch, 2] x) => (float[batch, 2] y) <float factor = {{{factor}}}> {{ y = Mul(x, factor) }}""")


@pytest.mark.parametrize("form", [None, bytes, bytearray, memoryview])
def test_every_function_takes_them(form):
    given = form(scaled().SerializeToString()) if form else scaled()
    model = ir.compile(given)
    assert model.inputs[0].shape == ("batch", 2)
    assert model(X).tolist() == pickle.loads(pickle.dumps(model))(X).tolist() == (2 * X).tolist()
    assert ir.interpret(given, {"x": X})["y"].tolist() == (2 * X).tolist()
    assert "tensor<5x2xf32>" in str(ir.load(given, {"x": (5, 2)}))


def test_the_cache_tells_their_contents_apart():
    assert [ir.compile(scaled(factor))(X)[0, 0] for factor in (2.0, 3.0, 2.0)] == [2, 3, 2]


def test_a_later_change_to_the_proto_changes_nothing():
    proto = scaled()
    proto.graph.input[0].type.tensor_type.ClearField("shape")  # So each call imports it again.
    model = ir.compile(proto)
    proto.graph.initializer[0].float_data[0] = 5
    assert model(X).tolist() == (2 * X).tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "^the model is empty"),
        (scaled().SerializeToString()[:-9], "^the model is truncated"),
        (b"model.onnx", "^the model is .* not an ONNX model"),
        (b"\x1c\0\0\0TFL3", "^the model is not a valid TFLite model"),
        (b"\x7fELF", "^the library is not"),
    ],
)
def test_bad_bytes(content, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(content)


def test_weights_files_are_not_looked_for_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = scaled()
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(2), "factor"))
    onnx.save(proto, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert ir.compile("model.onnx")(X).tolist() == (2 * X).tolist()
    with pytest.raises(ir.Error, match="is stored in the file 'weights'; pass the model's path"):
        ir.compile((tmp_path / "model.onnx").read_bytes())
