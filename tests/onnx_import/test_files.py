"""Bad files get a quick error that names the cause, and odd ones just work."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import isolation
from support.onnx_graphs import Graph

import ir
from ir.importers.onnx import declared_inputs, import_model


def refusal(path, inputs=None):
    """The error that compiling and running ends in, with little memory and time to spare."""

    def attempt(path):
        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (2 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        ir.compile(path, threads=1).run(inputs or {})

    ((_, _, failure),) = isolation.outcomes(attempt, [path])
    assert isinstance(failure, ir.Error), repr(failure)
    return str(failure)


def dense_layer():
    g = Graph()
    x, weights = g.normal(2, 40), g.normal(40, 30)
    return g.model(g.Relu(g.MatMul(g.input(x), weights))), x, np.maximum(x @ weights, 0)


def check_runs(path, x, expected):
    np.testing.assert_allclose(ir.compile(path, threads=1)(x), expected, atol=1e-5)


def saved(model, folder, name="model.onnx"):
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


def saved_with_weights_file(folder, **changes):
    model, x, expected = dense_layer()
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    for entry in model.graph.initializer[0].external_data:
        entry.value = changes.get(entry.key, entry.value)
    return saved(model, folder), x, expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><html></html>", "HTML"),
        (b"PK\x03\x04\x00\x00", "zip archive"),
        (b"\x1c\x00\x00\x00TFL3", "TFLite model"),
        (b"\x08\x07", "has no graph"),
        (b"\x00" * 50, "damaged or not an ONNX model"),
        (dense_layer()[0].SerializeToString()[:3000], "truncated"),
        (dense_layer()[0].SerializeToString()[:-6], "declares no opset"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_files_that_are_not_models(tmp_path, content, message):
    (tmp_path / "bad.onnx").write_bytes(content)
    assert message in refusal(tmp_path / "bad.onnx")


def test_paths_that_are_not_files(tmp_path):
    (tmp_path / "folder.onnx").mkdir()
    for name, message in (("none.onnx", "No such file"), ("folder.onnx", "Is a directory")):
        with pytest.raises(ir.Error, match=message):
            ir.load(tmp_path / name)


def test_weights_file(tmp_path):
    path, x, expected = saved_with_weights_file(tmp_path)
    check_runs(path, x, expected)
    weights = tmp_path / "weights.bin"
    (-np.fromfile(weights, np.float32)).tofile(weights)
    assert not np.allclose(ir.compile(path, threads=1)(x), expected), "the cache must notice new weights"
    for content, message in ((b"\0" * 99, "does not match the model"), (b"version https://git-lfs.git", "Git LFS")):
        weights.write_bytes(content)
        with pytest.raises(ir.Error, match=message):
            ir.load(path)
    weights.unlink()
    with pytest.raises(ir.Error, match=r"weights\.bin' is missing; tensor 'w0'"):
        ir.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"location": "../other.bin"}, "outside the model's folder"),
        ({"location": "OTHER"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": ""}, "names no file"),
        ({"length": "16"}, "holds 16 bytes, but its shape and type need 4800"),
        ({"offset": "-8"}, "does not match the model"),
        ({"offset": "soon"}, "not a number"),
    ],
)
def test_bad_references_to_weights(tmp_path, changes, message):
    other = tmp_path / "other.bin"
    other.write_bytes(bytes(4800))
    path, _, _ = saved_with_weights_file(
        tmp_path / "in", **{k: v.replace("OTHER", str(other)) for k, v in changes.items()}
    )
    (path.parent / "link.bin").symlink_to(other)
    with pytest.raises(ir.Error, match=message):
        ir.load(path)


def test_model_and_weights_linked_into_one_store(tmp_path):
    path, x, expected = saved_with_weights_file(tmp_path / "store")
    (tmp_path / "view").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "view" / name).symlink_to(path.parent / name)
    check_runs(tmp_path / "view" / "model.onnx", x, expected)


@pytest.mark.parametrize("omitted", [["length"], ["length", "offset"]])
def test_a_tensor_in_a_shared_weights_file_needs_no_length(tmp_path, omitted):
    g = Graph()
    nibbles = np.arange(-8, 8).astype(ml_dtypes.int4)
    model = g.model(g.Add(g.Mul(g.input(g.normal(16)), g.normal(16)), g.DequantizeLinear(nibbles, g.normal(1)[0])))
    expected = ir.compile(import_model(model))(g.feeds["x0"])
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    for tensor in model.graph.initializer:
        kept = [
            (e.key, e.value)
            for e in tensor.external_data
            if e.key not in omitted or (e.key == "offset" and e.value != "0")
        ]
        tensor.ClearField("external_data")
        for key, value in kept:
            tensor.external_data.add(key=key, value=value)
    check_runs(saved(model, tmp_path), g.feeds["x0"], expected)


def test_weights_past_4_gigabytes_into_their_file(tmp_path):
    path, x, expected = saved_with_weights_file(tmp_path, offset=str(2**32 + 1))
    content = (tmp_path / "weights.bin").read_bytes()
    with (tmp_path / "weights.bin").open("wb") as sparse:
        sparse.seek(2**32 + 1)
        sparse.write(content)
    check_runs(import_model(path), x, expected)


def _cyclic(model):
    model.graph.node[0].input[0] = "relu_1"


def _huge_input(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2**50


def _huge_weights(model):
    model.graph.initializer[0].dims[1] = 2**28


def _huge_constant(model):
    model.graph.initializer.append(helper.make_tensor("size", TensorProto.INT64, [3], [2**20] * 3))
    model.graph.node[1].CopyFrom(helper.make_node("ConstantOfShape", ["size"], ["relu_1"], "fill"))


def _unknown_value(model):
    model.graph.node[1].input[0] = "ghost"


def _defined_twice(model):
    model.graph.node[0].output[0] = "relu_1"


def _wrong_output_type(model):
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32


def _misfit(model):
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 41


def _unknown_attribute(model):
    model.graph.node[1].attribute.append(helper.make_attribute("slope", 0.5))


def _future_opset(model):
    model.opset_import[0].version = 99


def _recursive_function(model):
    call = helper.make_node("Again", ["matmul_0"], ["relu_1"], domain="local")
    model.functions.append(helper.make_function("local", "Again", call.input, call.output, [call], []))
    model.graph.node[1].CopyFrom(call)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_cyclic, "cycle: '(matmul_0' -> 'relu_1' -> 'matmul_0|relu_1' -> 'matmul_0' -> 'relu_1)'"),
        (_huge_input, "input 'x0' is too large"),
        (_huge_weights, "tensor 'w0' holds 4800 bytes"),
        (_huge_constant, "node 'fill': ConstantOfShape: its result is too large"),
        (_unknown_value, "node 'relu_1': Relu: 'ghost' is not an input"),
        (_defined_twice, "output of both node 'matmul_0' and node 'relu_1'"),
        (_wrong_output_type, "declared as i32, but the graph computes f32"),
        (_misfit, r"node 'matmul_0': .*cannot multiply shapes \[2, 41\] and \[40, 30\]"),
        (_unknown_attribute, "attribute 'slope' is not supported"),
        (_future_opset, "opset 99 is not supported"),
        (_recursive_function, "recursive"),
    ],
)
def test_broken_graphs(tmp_path, spoil, message):
    model, _, _ = dense_layer()
    spoil(model)
    assert re.search(message, refusal(saved(model, tmp_path)))


def _filled(g, x):
    return g.ConstantOfShape([2**17, 2**17])


def _counted(g, x):
    return g.Add(g.Range(np.array(0), np.array(2**34), np.array(1)), g.Cast(x, to=TensorProto.INT64))


def _weights_of_one_number(g, x):
    return g.MatMul(g.Expand(x, [1, 2**17]), _filled(g, x))


def _padded(g, x):
    return g.Softmax(g.Pad(x, [0, 2**34]))


@pytest.mark.parametrize("grow", [_filled, _counted, _weights_of_one_number, _padded])
def test_a_small_file_that_asks_for_more_memory_than_there_is(tmp_path, grow):
    g = Graph()
    path = saved(g.model(grow(g, g.input(g.normal(1)))), tmp_path)
    message = refusal(path, g.feeds)
    assert re.search("more memory than there is|cannot allocate|table of 17179869184 entries", message)
    assert "Unable to allocate" not in message


def test_one_error_lists_every_unsupported_op(tmp_path):
    g = Graph()
    x = g.input(g.normal(2, 2))
    outputs = [g.Det(x), g.Det(g.Neg(x)), g.Cast(x, to=TensorProto.FLOAT8E5M2)]
    with pytest.raises(ir.UnsupportedError) as caught:
        ir.compile(saved(g.model(*outputs), tmp_path))
    assert str(caught.value).splitlines()[1:3] == [
        "  Det, 2 nodes ('det_0', 'det_2')",
        "  Cast, 1 node ('cast_3'): element type float8e5m2 is not supported",
    ]


def _refused_ops(signature, nodes):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>
        graph {signature} <float[2] scales = {{2, 2}}> {{ {nodes} }}""")
    with pytest.raises(ir.UnsupportedError) as caught:
        import_model(model)
    return [line.split()[0].strip(",") for line in str(caught.value).splitlines() if line.startswith(" ")]


@pytest.mark.parametrize(
    ("nodes", "refused"),
    [
        ("a = Det(x) y = Abs<sign = 1>(a)", "Det Abs"),
        ("a = Abs<sign = 1>(x) b = Add(x, a) y = Relu<slope = 1>(b)", "Abs Relu"),
        ('a = acme.Blur(x) y = Resize<mode = "area">(a, , scales)', "acme.Blur Resize"),
        ("a = Det(x) b = MatMul(a, a) y = Abs<sign = 1>(b)", "Det Abs"),
        ("a = QuantizeLinear<mode = 1>(x, scales) y = MatMulInteger(a, a)", "QuantizeLinear"),
        (
            """a = If<then_branch = t () => (float u) { u = Abs<sign = 1>(x) },
                      else_branch = e () => (float v) { v = Cast<to = 17>(x) }>(c)
               y = Relu<slope = 1>(a)""",
            "Abs Cast Relu",
        ),
        (
            """a = Det(x)
               y = Loop<body = b (int64 i, bool go, float s) => (bool go, float t) { t = Abs<sign = 1>(s) }>(, c, a)""",
            "Det Abs",
        ),
    ],
)
def test_unsupported_ops_are_listed_past_the_first(nodes, refused):
    assert _refused_ops("(float[2, 2] x, bool c) => (y)", nodes) == refused.split()


def test_unsupported_ops_are_listed_before_the_shapes_are_fixed():
    assert _refused_ops("(float[n, 2, 2] x) => (y)", "a = Det(x) y = Abs<sign = 1>(a)") == ["Det", "Abs"]


def test_ordinary_variety(tmp_path):
    model, x, expected = dense_layer()
    graph, name = model.graph, 'in put:0/é"\n\\'
    graph.input[0].name = graph.node[0].input[0] = graph.node[0].name = name
    graph.node.insert(0, graph.node.pop())
    graph.node.append(helper.make_node("NoSuchOp", [name], ["unused"]))
    graph.input.append(helper.make_tensor_value_info("w0", TensorProto.FLOAT, [40, 30]))
    graph.input.append(helper.make_tensor_value_info("idle", TensorProto.INT8, []))
    graph.initializer[0].CopyFrom(
        helper.make_tensor("w0", 1, [40, 30], onnx.numpy_helper.to_array(graph.initializer[0]).flat)
    )
    graph.output.extend([graph.input[0], graph.output[0]])
    module = ir.load(saved(model, tmp_path, "mo del #1 'é'.ONNX"))
    outputs = ir.compile(ir.parse(str(module)), threads=1).run({name: x, "idle": np.int8(0)})
    np.testing.assert_allclose(outputs["relu_1"], expected, atol=1e-5)
    np.testing.assert_array_equal(outputs[name], x)


def test_local_functions_take_attributes_and_omit_inputs(tmp_path):
    leak = helper.make_node("LeakyRelu", ["a"], ["b"])
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    body = [leak, helper.make_node("Clip", ["b", "", "top"], ["c"])]
    default = [helper.make_attribute("slope", 0.5)]
    g = Graph()
    x, top = g.input(np.float32([-4, 3])), g.constant(1.0)
    g.nodes += [
        helper.make_node("Leak", [x.name], ["y"], domain="local"),
        helper.make_node("Leak", ["y", top.name], ["z"], domain="local", slope=0.25),
    ]
    model = g.model(x._replace(name="z"))
    model.functions.append(
        helper.make_function("local", "Leak", ["a", "top"], ["c"], body, [], attribute_protos=default)
    )
    check_runs(saved(model, tmp_path), g.feeds["x0"], [-0.5, 1])


def test_named_dimensions(tmp_path):
    g = Graph()
    model = g.model(g.Add(g.input(g.normal(2, 3)), g.input(g.normal(2, 3))))
    for info in model.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "batch"
    path = saved(model, tmp_path)
    assert [each.dimensions for each in declared_inputs(path)] == [("batch", 3)] * 2
    assert "%arg1: tensor<5x3xf32>" in str(ir.load(path, {"x0": (5, 3)}))
    assert '%arg1: tensor<?x3xf32, {sizes = ["batch"]}>' in str(ir.load(path))
    for shapes, message in (
        ({"x": (1, 3)}, "did you mean 'x"),
        ({"x0": (3,)}, r"\[batch, 3\]"),
    ):
        with pytest.raises(ir.Error, match=message):
            ir.load(path, shapes)


def test_the_tool(tmp_path):
    def run(*arguments):
        tool = os.path.join(os.path.dirname(sys.executable), "ir-import")
        return subprocess.run([tool, *arguments], cwd=tmp_path, capture_output=True, text=True)

    model, x, expected = dense_layer()
    saved(model, tmp_path)
    assert run("model.onnx", "-o", "model.mlir").returncode == 0
    check_runs(tmp_path / "model.mlir", x, expected)
    assert run("model.onnx").stdout == (tmp_path / "model.mlir").read_text()
    assert "would overwrite" in run("model.onnx", "-o", "model.onnx").stderr
    failed = run("model.onnx", "--shape", "x0=3x40", "-o", "other.mlir")
    assert (failed.returncode, failed.stderr) == (
        1,
        "ir-import: error: input 'x0' is declared [2, 40], so it cannot be [3, 40]\n",
    )
    assert not (tmp_path / "other.mlir").exists()


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("EyeLike(x)", "input 0 ('x') must have rank 2, but has shape [1, 4, 2, 2]"),
        ("Trilu(two)", "input 0 ('two') must have rank at least 2, but has shape [2]"),
        ("DepthToSpace<blocksize = 0>(x)", "attribute 'blocksize' must be positive, not 0"),
        ("Range(two, two, two)", "'start' must be one number, not 2"),
        ("Tile(x, two)", "it needs 4 repeats, one for each axis, but has [0, 1]"),
        ("Slice(x, two, two, two, two)", "it cannot go from [0, 1] to [0, 1] by [0, 1] on axes [0, 1]"),
        ("Swish(x, x)", "it has 2 inputs, but takes at most 1"),
        (
            "MaxUnpool<kernel_shape = [2]>(x, two)",
            "its inputs (tensor<1x4x2x2xf32>, tensor<2xi64> = [0, 1]) and attributes (kernel_shape = [2]) "
            "do not fit together",
        ),
    ],
)
def test_a_wrong_node_is_explained_in_the_models_own_terms(node, message):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 24]>
        graph (float[1, 4, 2, 2] x) => (y) <int64[2] two = {{0, 1}}> {{ y = {node} }}""")
    with pytest.raises(ir.Error) as caught:
        import_model(model)
    assert str(caught.value) == f"node 'y': {re.match('[A-Za-z]+', node)[0]}: {message}"
