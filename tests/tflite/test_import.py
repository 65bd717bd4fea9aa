"""What the TFLite importer refuses, and how it says so."""

import json
import re
import struct
import sys

import numpy as np
import pytest
from support.tflite_cases import build_case
from support.tflite_catalogue import described
from support.tflite_models import Model, micro, tflite

import ir
from ir.core.metadata import signature_of
from ir.importers.tflite import import_model
from ir.tools import run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def test_signature_has_names_and_quantisation(path):
    model = Model()
    x = model.input((1, 4), scale=0.5, zero_point=-3, name="in/put:0")
    model.binary("ADD", x, model.input((1, 4), name="in/put:0"), scale=0.25, zero_point=7, name="sum")
    module = import_model(model.save(path))
    signature = signature_of(module)
    assert [port.name for port in signature.inputs] == ["in/put:0", "in/put:0_1"]
    assert (signature.inputs[0].scale, signature.inputs[0].zero_point) == (0.5, -3)
    assert [(port.name, port.scale, port.zero_point) for port in signature.outputs] == [("sum", 0.25, 7)]
    assert [op.label for op in module.walk() if op.name == "nn.quantized_add"] == ["sum"]


def test_open_batch_can_be_set(path):
    model = Model()
    x = model.input((1, 2, 2, 3), name="x", signature=(-1, 2, 2, 3))
    model.dense(model.reshape(model.conv(x, 4), (-1, 16)), 5)
    model.save(path)
    batch = model.sample((3, 2, 2, 3))
    (together,) = ir.interpret(ir.load(path, shapes={"x": batch.shape}), {"x": batch}).values()
    apart = [next(iter(ir.interpret(ir.load(path), {"x": one[None]}).values())) for one in batch]
    np.testing.assert_array_equal(together, np.concatenate(apart))
    general = ir.compile(path, dims={"batch": (1, 4)})
    assert general.inputs[0].shape == ("batch", 2, 2, 3)
    for count in 3, 1:
        np.testing.assert_array_equal(general(batch[:count]), together[:count])
    with pytest.raises(ir.Error, match=r"input 'x' has shape \?x2x2x3, which 1x4x2x3 does not fit"):
        import_model(path, {"x": (1, 4, 2, 3)})
    with pytest.raises(ir.Error, match="no input 'y'; its inputs are x"):
        import_model(path, {"y": (1,)})


def test_a_shape_that_the_model_computes(path):
    """As Keras writes a reshape that keeps an open batch."""
    model = Model(np.float32)
    x = model.input((1, 2, 3), name="x", signature=(-1, 2, 3))
    sizes = model.op("SHAPE", [x], model.tensor((3,), np.int32))
    bounds = [model.integers([bound]) for bound in (0, 1, 1)]
    batch = model.op("STRIDED_SLICE", [sizes, *bounds], model.tensor((), np.int32), ShrinkAxisMask=1)
    shape = model.op("PACK", [batch, model.integers(6)], model.tensor((2,), np.int32), ValuesCount=2)
    model.op("RESHAPE", [x, shape], model.tensor((1, 6)))
    given = model.sample((5, 2, 3))
    np.testing.assert_array_equal(ir.compile(model.save(path), shapes={"x": (5, 2, 3)})(given), given.reshape(5, 6))
    general = ir.compile(path, dims={"batch": (1, 8)})
    assert general.outputs[0].shape == ("batch", 6)
    np.testing.assert_array_equal(general(given), given.reshape(5, 6))


def test_a_shape_that_the_caller_gives(path):
    model = Model(np.float32)
    y = model.op("RESHAPE", [model.input((2, 3)), model.input((2,), np.int32, name="sizes")], model.tensor((3, 2)))
    assert signature_of(import_model(model.save(path))).outputs[0].type.shape == (3, 2)
    y.signature = (-1, -1)
    with pytest.raises(ir.Error, match=r"RESHAPE \(input 'sizes' is not a constant\)"):
        import_model(model.save(path))


def test_compressed_weights_are_expanded(path):
    model = Model(np.float32)
    halves, bytes_ = model.sample((2, 3), np.float16), model.sample((2, 3), np.int8)
    a = model.op("DEQUANTIZE", [model.constant(halves)], model.tensor((2, 3)))
    b = model.op("DEQUANTIZE", [model.constant(bytes_, scale=[0.5, 0.25], zero_point=0)], model.tensor((2, 3)))
    model.binary("ADD", model.binary("MUL", model.input((2, 3), name="x"), a), b)
    x = model.sample((2, 3))
    (y,) = ir.interpret(import_model(model.save(path)), {"x": x}).values()
    np.testing.assert_allclose(y, x * halves + bytes_ * [[0.5], [0.25]], rtol=1e-6)


def test_one_error_lists_all_that_is_unsupported(path):
    model = Model(np.float32)
    x = model.input((1, 4))
    for number in range(4):
        x = model.op("SIGN", [x], model.tensor((1, 4), name=f"sign{number}"))
    x = model.op("MyOp", [x], model.tensor((1, 4), name="mine"))
    model.op("CEIL", [model.integers([1])], model.tensor((1,), np.int32, name="whole"))
    model.binary("ADD", x, x, "SIGN_BIT", name="sign")
    with pytest.raises(ir.Error) as failure:
        import_model(model.save(path))
    assert str(failure.value).splitlines()[1:] == [
        "  SIGN: 4 nodes, 'sign0', 'sign1', 'sign2', ...",
        "  custom op 'MyOp': 1 node, 'mine'",
        "  CEIL (int32 values): 1 node, 'whole'",
        "  ADD (fused activation SIGN_BIT): 1 node, 'sign'",
        "A plug-in can supply an op, as an ir.api.CustomOp: name its file in plugins= or --plugin.",
    ]


def test_the_list_has_inputs_and_the_bodies_of_loops(path):
    model = described("while", np.float32)
    model.input((2,), np.complex64, name="waves")
    body = model.subgraphs[1]
    body.op("SIGN", [body.inputs[2]], body.tensor((2, 8), name="inner"))
    with pytest.raises(ir.UnsupportedError) as failure:
        import_model(model.save(path))
    assert str(failure.value).splitlines()[1:3] == [
        "  an input of complex64 values: 1 node, 'waves'",
        "  SIGN: 1 node, 'inner'",
    ]


def test_a_subgraph_that_calls_itself(path):
    model = described("if", np.float32)
    branch = model.subgraphs[0]
    options = {"ThenSubgraphIndex": 1, "ElseSubgraphIndex": 1}
    branch.op("IF", [branch.constant(np.array([True])), *branch.inputs], branch.like(branch.inputs[0]), **options)
    with pytest.raises(ir.Error, match="nested more than 40 deep"):
        import_model(model.save(path))


def test_sparse_weights_with_an_index_out_of_range(path):
    model = described("sparse", np.float32)
    model.tensors[1].sparsity[2][1][1][-1] = 12
    with pytest.raises(ir.Error, match=r"indices of sparse tensor 't1' do not fit its data and shape \[5, 12\]"):
        import_model(model.save(path))


@pytest.mark.parametrize("field", ["BuiltinCode", "DeprecatedBuiltinCode"])
def test_the_operator_code_is_the_greater_of_its_two_fields(path, field):
    model = Model(np.float32, code_fields=(field,))
    model.binary("MUL", model.input((3,)), model.constant(np.float32([10])))
    assert ir.compile(model.save(path))(np.float32([1, 2, 3])).tolist() == [10, 20, 30]


@pytest.mark.parametrize("signature", [(-1, -1, 2), ()])
def test_a_size_that_the_signature_leaves_open_is_a_placeholder(path, signature):
    model = Model(np.float32)
    y = model.tensor((1, 1, 2), signature=(-1, -1, 2))
    model.op("RESHAPE", [model.input((1, 6)), model.integers([1, -1, 2])], y)
    model.op("RELU", [y], model.tensor((1, 1, 2), signature=signature))
    x = model.sample((1, 6))
    np.testing.assert_array_equal(ir.compile(model.save(path))(x), x.clip(0).reshape(1, 3, 2), strict=True)
    y.signature = (-1, 1, 2)
    with pytest.raises(ir.Error, match=r"declared as float32 \[1, 1, 2\]"):
        import_model(model.save(path))


def test_sizes_that_do_not_work_are_not_blamed_on_the_file(path):
    model = Model(np.float32)
    x = model.input((1, 3, 3, 2), name="x", signature=(1, -1, -1, 2))
    model.conv(x, 4, padding="VALID")
    x.shape = (1, 1, 1, 2)
    with pytest.raises(ir.Error, match=r"model.tflite' does not work with x=1x1x1x2; --shape .* CONV_2D node"):
        import_model(model.save(path))
    assert ir.compile(path, shapes={"x": (1, 5, 4, 2)})(model.sample((1, 5, 4, 2))).shape == (1, 3, 2, 4)


def test_other_converters_ways_to_write_a_field(path):
    """An open size in the shape itself, [0] for a scalar's shape, a scale of 0, and one zero point for all channels."""
    model = Model(np.float32)
    weights = model.constant(np.int8([[3, 5], [9, 13]]), scale=[0.5, 0.25], zero_point=[1])
    product = model.op("MUL", [model.input((-1, 2), name="x"), model.tensor((2, 2))], model.tensor((2, 2)))
    model.operators.insert(0, ("DEQUANTIZE", [weights], model.operators[0][1][1], {}))
    count = model.input((1,), np.int32, scale=0.0, name="count")
    model.outputs = [product, model.op("RESHAPE", [count], model.tensor((0,), np.int32), NewShape=[0])]
    results = ir.interpret(import_model(model.save(path)), {"x": np.float32([[1, 10]]), "count": np.int32([7])})
    assert [each.tolist() for each in results.values()] == [[[1, 20], [2, 30]], 7]


@pytest.mark.filterwarnings("ignore:.*unlike TFLite Micro")
def test_relu6_rescales_where_tflite_micro_does_not(path):
    model = Model()
    model.op("RELU6", [model.input((4,), scale=0.125, zero_point=0)], model.tensor((4,), scale=0.0625, zero_point=0))
    x = np.int8([-8, 8, 40, 100])
    assert ir.compile(model.save(path))(x).tolist() == [0, 16, 80, 96]
    assert micro(path)(x)[0].tolist() == [0, 8, 40, 48]


def test_joined_names_are_short_in_messages_and_whole_in_the_report(path, capsys):
    model = Model(np.float32)
    names = [";".join(f"model/block/{op}" for op in ["Relu", *["FusedBatchNormV3"] * 40, last]) for last in "ab"]
    x = model.input((4,))
    model.binary("MUL", model.binary("ADD", x, x, name=names[0]), x, name=names[1])
    report = path.with_suffix(".json")
    assert run.main([str(model.save(path)), "--explain", "--report", str(report)]) == 0
    labels = re.findall(r"^  (model/block/Relu;#\w{6}) ", capsys.readouterr().out, re.MULTILINE)
    assert len(set(labels)) == 2
    assert [op["name"] for op in json.loads(report.read_text())["ops"]] == names
    for selector in (names[0], labels[0]):
        target = {"kind": "composite", "devices": [{"kind": "c"}], "exclude": [selector]}
        assert [op["backend"] for op in ir.compile(path, target=target).report["ops"]] == ["llvm", "c"]
    with pytest.raises(ir.Error, match=f"^node '{labels[0]}': nn.add is pinned to c"):
        ir.compile(
            path,
            target=target | {"pins": {names[0]: "c"}, "exclude": [], "devices": [{"kind": "c", "exclude": ["nn.add"]}]},
        )
    model.operators[1] = ("ATAN2", *model.operators[1][1:3], {})
    with pytest.raises(ir.Error, match=f"ATAN2: 1 node, '{labels[1]}'\n"):
        import_model(model.save(path))


def _change(position, **fields):
    return lambda model: vars(model.tensors[position]).update(fields)


@pytest.mark.parametrize(
    ("case", "damage", "message"),
    [
        ("conv", _change(0, shape=(1, 1 << 30, 1 << 30, 16)), "absurd shape"),
        ("conv", _change(0, shape=(1, -9, 8, 16)), "absurd shape"),
        ("conv", _change(0, shape=(9, 8, 16)), "has rank 3 instead of 4"),
        ("conv", _change(0, shape=(1, 9, 8, 17)), "CONV_2D node 't1': .* cannot apply weights"),
        ("conv", _change(0, scale=np.nan), "scale that is not a positive number"),
        ("conv", _change(0, scale=None), "integers that have no scale"),
        ("conv", _change(0, zero_point=300), "zero point 300, which does not fit int8"),
        ("conv", _change(1, shape=(1, 9, 8, 33)), r"declared as int8 \[1, 9, 8, 33\]"),
        ("conv", _change(1, scale=1e-30), "scale is absurdly small"),
        ("conv", _change(2, shape=(32, 3, 3, 15)), "has 4608 bytes of data, but shape .* needs 4320"),
        ("conv", _change(2, zero_point=1), "zero points that are not 0"),
        ("conv", _change(2, axis=3), "not one for each output channel"),
        ("conv", _change(2, data=None), "reads the int8 tensor 't2' before anything writes it"),
        ("conv", lambda model: model.operators[0][3].update(StrideH=0), r"strides \[0, 1\]"),
        ("conv", lambda model: model.operators[0][3].update(DilationHFactor=1 << 30), "absurdly large"),
        ("network", lambda model: model.operators.reverse(), "before anything writes it"),
        ("add", lambda model: model.operators.append(model.operators[0]), "already has a value"),
        ("concatenation", _change(1, scale=9.0), "differ in scale or zero point"),
        ("softmax", _change(1, zero_point=0), "without scale 1/256 and zero point -128"),
        ("svdf", _change(1, is_variable=False), "its state, tensor 't1', is not a variable"),
        ("lstm", lambda model: model.operators[0][1].__setitem__(16, model.tensors[3]), r"LSTM \(a projection\)"),
        ("if", lambda model: model.operators[0][3].update(ElseSubgraphIndex=7), "subgraph 7, but there are 3"),
        ("if", lambda model: model.subgraphs[0].input((1,)), "takes 2 inputs, but gets 1"),
        ("while", lambda model: model.subgraphs[0].outputs.append(model.subgraphs[0].inputs[0]), "not one boolean"),
        ("stream", lambda model: model.operators[-2][1].__setitem__(1, model.inputs[0]), "'frames', which holds"),
        ("stream", lambda model: model.operators[2][1].__setitem__(0, model.inputs[0]), "not a variable's handle"),
        ("split_v", _change(4, data=np.int32([2, 5, 1])), r"cannot split axis 1 of shape \[2, 9, 3\] into"),
        ("mean_last", _change(1, data=np.array([4], np.int32)), "axis 4 is out of range"),
    ],
)
def test_inconsistent_model(path, case, damage, message):
    model = described(case, np.int8)
    damage(model)
    with pytest.raises(ir.Error, match=f"(?s)model.tflite.*{message}"):
        import_model(model.save(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"\x1f\x8b\x08\x00", "compressed with gzip"),
        (b"\x08\x07\x12\x04onnx model", "lacks the identifier"),
        (b"\xff\xff\xff\x7fTFL3", "an offset in the header points outside the file"),
    ],
)
def test_not_a_model(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ir.Error, match=message):
        import_model(path)


@pytest.mark.parametrize("target", ["weights", "name"])
def test_length_past_the_end(path, target):
    model = build_case("dense-int8")
    content = bytearray(model.save(path).read_bytes())
    start = content.index(model.tensors[2].data.tobytes() if target == "weights" else b"t2\0")
    content[start - 4 : start] = struct.pack("<I", len(content))
    path.write_bytes(content)
    with pytest.raises(ir.Error, match=r"an offset in tensor ('t2'|2) points outside the file"):
        import_model(path)


def test_truncation_at_any_place(path):
    content = build_case("dense_kept_axes-int8").save(path).read_bytes()
    # The file ends with a name's terminator and its padding, which nothing reads.
    for length in range(0, len(content) - 8, 3):
        path.write_bytes(content[:length])
        with pytest.raises(ir.Error, match="not a valid TFLite model"):
            import_model(path)


def test_missing_package(path, monkeypatch):
    build_case("add-int8").save(path)
    monkeypatch.setitem(sys.modules, tflite.__name__, None)
    with pytest.raises(ir.Error, match=r"pip install 'graft-ir\[tflite\]'"):
        import_model(path)
