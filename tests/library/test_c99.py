"""The host `c99`. Each build is strict C99, and all but the x87's run under the sanitizers: see `SOURCE_PLATFORMS`."""

import re
import shutil

import numpy as np
import onnx
import pytest
from support.c_programs import SOURCE_PLATFORMS, Library, missing_tool, run_command
from support.effort import crossed, effort
from support.onnx_graphs import Graph
from support.small_models import dense
from support.tflite_cases import build_case
from support.tflite_catalogue import combined
from support.tflite_models import assert_same, micro, mlperf_model

import ir
from benchmarks.plain_loops import PlainC
from ir.core.metadata import signature_of
from ir.driver.module import op_of
from ir.importers.tflite import import_model
from ir.tools import compile as ir_compile

INTEGERS = """
func.func @main(%a: tensor<64xiN>, %b: tensor<64xiN>) -> (tensor<64xiN>, tensor<64xiN>, tensor<64xiN>, tensor<64xiN>) {
  %0 = nn.add %a, %b : (tensor<64xiN>, tensor<64xiN>) -> tensor<64xiN>
  %1 = nn.mul %a, %b : (tensor<64xiN>, tensor<64xiN>) -> tensor<64xiN>
  %2 = nn.div %a, %b : (tensor<64xiN>, tensor<64xiN>) -> tensor<64xiN>
  %3 = nn.abs %a : (tensor<64xiN>) -> tensor<64xiN>
  return %0, %1, %2, %3 : tensor<64xiN>, tensor<64xiN>, tensor<64xiN>, tensor<64xiN>
}"""

UNKNOWN_SHAPE = """
func.func @main(%x: memref<?xi32>) -> memref<?xi32> {
  return %x : memref<?xi32>
}"""


def built(path, platform="c99-clang", *flags, **options):
    if reason := missing_tool(platform):
        pytest.skip(reason)
    return Library(path, path.parent, platform, *flags, **options)


def saved(folder, g, *outputs):
    onnx.save(g.model(*outputs), folder / "model.onnx")
    return folder / "model.onnx"


def interpreted(path, *inputs):
    module = ir.load(path)
    names = [port.name for port in signature_of(op_of(module)).inputs]
    return list(ir.interpret(module, dict(zip(names, inputs, strict=True))).values())


@pytest.mark.parametrize(
    ("platform", "dtype"), crossed(effort(["c99", "c99-x87"], SOURCE_PLATFORMS), ["int8", "float32"])
)
def test_a_network_under_each_compiler(tmp_path, platform, dtype):
    """The tests below use Clang's two builds."""
    model = build_case(f"network-{dtype}")
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    assert_same(built(path, platform).run(*inputs).outputs, micro(path)(*inputs))


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        (np.float32, "if while detector_few lstm bilinear floor_mod gather_nd cumsum log_softmax"),
        (np.int8, "while_with_variable svdf hard_swish prelu transpose_conv arg_max dense_int4 l2_normalization"),
        (np.int16, "conv depthwise dense softmax logistic rsqrt mul"),
    ],
    ids=["float32", "int8", "int16"],
)
def test_tflite_operators(tmp_path, dtype, names):
    model = combined(names.split(), dtype)
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    assert_same(built(path, "c99-32").run(*inputs).outputs, interpreted(path, *inputs))


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_integers_wrap_and_nothing_traps(tmp_path, bits):
    (path := tmp_path / "model.mlir").write_text(INTEGERS.replace("iN", f"i{bits}"))
    limits = np.iinfo(f"int{bits}")
    edges = np.array([0, 1, -1, 2, -7, limits.min + 1, limits.min, limits.max], limits.dtype)
    inputs = [grid.ravel() for grid in np.meshgrid(edges, edges)]
    np.testing.assert_array_equal(built(path).run(*inputs).outputs, interpreted(path, *inputs))


def test_a_float_that_fits_no_integer_is_harmless(tmp_path):
    g = Graph(21)
    x = g.input(np.float32([-100.9, 100.9, np.nan, np.inf, -3e38, 2**31, 2**63, 2**64]))
    kinds = (onnx.TensorProto.INT8, onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    outputs = built(saved(tmp_path, g, *(g.Cast(x, to=kind) for kind in kinds))).run(*g.feeds.values()).outputs
    assert [y[:2].tolist() for y in outputs] == [[-100, 100]] * 3 and outputs[2][5] == 2**31


@pytest.mark.parametrize(("kind", "dtype"), [("FLOAT16", "float16"), ("BFLOAT16", "bfloat16")])
def test_every_half_and_every_tie_between_two(tmp_path, kind, dtype):
    g, halves = Graph(21), np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        ties = ((exact.astype(np.float64) + np.roll(exact, 1)) / 2).astype(np.float32)
        singles = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), np.float32([65520])])
        rounded = singles.astype(dtype)
    wide = g.Cast(g.input(halves), to=onnx.TensorProto.FLOAT)
    narrow = g.Cast(g.input(singles), to=getattr(onnx.TensorProto, kind))
    outputs = built(saved(tmp_path, g, wide, narrow)).run(halves, singles).outputs
    for found, wanted in zip(outputs, (exact, rounded), strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(found.astype(np.float32), wanted.astype(np.float32))


@pytest.mark.parametrize("platform", ["c99", "c99-clang"])
def test_odd_names_and_foregone_comparisons_draw_no_warning(tmp_path, platform):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (uint8[2] larger, bool[2] devices) => (bool[2] status, bool[2] below, bool[2] is_two) {
            status = Equal(larger, larger)
            zero = Constant<value = uint8 {0}>()
            below = Less(larger, zero)
            two = Constant<value = int32 {2}>()
            flags = Cast<to = 6>(devices)
            is_two = Equal(flags, two)
        }""")
    onnx.save(model, path := tmp_path / "model.onnx")
    outputs = built(path, platform).run(np.uint8([0, 255]), np.array([False, True])).outputs
    assert np.array(outputs).tolist() == [[True, True], [False, False], [False, False]]


def test_a_failed_check_is_a_status(tmp_path):
    g = Graph(21)
    library = built(saved(tmp_path, g, g.Gather(g.normal(5, 3), g.input(np.int64([4, -5])))))
    assert library.run(np.int64([4, -5])).outputs[0].shape == (2, 3)
    with pytest.raises(AssertionError, match=r"run failed with status -1\d{9}: .*out of"):
        library.run(np.int64([0, 5]))


def test_the_source_names_its_layers_and_keeps_its_loops(tmp_path):
    g = Graph(21)
    model = g.model(g.Relu(g.MatMul(g.input(g.normal(1, 64)), g.normal(64, 8))))
    model.graph.node[0].name = "/head/dense*/MatMul"
    onnx.save(model, tmp_path / "model.onnx")
    built(tmp_path / "model.onnx")
    files = {path.name for path in tmp_path.iterdir()}
    assert files == {"model.onnx", "model.h", "model.c", "main.c", "CMakeLists.txt"}
    source = (tmp_path / "model.c").read_text()
    assert re.search(r"static void layer_head_dense_MatMul\(const \w+ \*input, const \w+ \*weights", source)
    assert re.search(r"for \(ptrdiff_t \w = 0; \w < 64; \w\+\+\)", source)
    assert re.search(r"sum_1 \+= input_1 \* weights\[", source) and "goto" not in source


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_builds_the_regions_of_a_back_end_too(tmp_path):
    layer = dense(tmp_path / "model.onnx")
    Library(layer.path, tmp_path / "my model", host="c99", name="net", devices=["c"])
    assert (tmp_path / "my model" / "net_graft_c_region0.c").exists()
    run_command(["cmake", "-S", "my model", "-B", "build"], tmp_path)
    run_command(["cmake", "--build", "build"], tmp_path)
    x = layer.input()
    x.tofile(tmp_path / "x")
    run_command([tmp_path / "build" / "net_example", "x", "y", "total"], tmp_path)
    np.testing.assert_allclose(np.fromfile(tmp_path / "y", "f4"), np.maximum(x @ layer.w, 0).ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threads", "2"], "c99 has no threads"),
        (["--shared"], "the host 'c99' gives source and runs no compiler"),
        (["--name", "Main"], "the example is main.c"),
        ([], "a buffer's sizes are numbers or names"),
    ],
)
def test_what_source_cannot_do(tmp_path, capsys, flags, message):
    (path := tmp_path / "model.mlir").write_text(INTEGERS.replace("iN", "i32") if flags else UNKNOWN_SHAPE)
    assert ir_compile.main([str(path), "--name", "model", "-o", str(tmp_path / "out"), "--target", "c99", *flags]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_jit_says_what_to_use_instead(tmp_path):
    with pytest.raises(ir.Error, match="cannot run code for 'c99'; build it with ir-compile"):
        ir.compile(dense(tmp_path / "model.onnx").path, target="c99")


@pytest.mark.parametrize("name", ["ad_int8", "kws_int8", *effort([], ["ic_int8", "vww_int8"])])
def test_half_the_instructions_of_plain_loops(tmp_path, name):
    if reason := missing_tool("cortex-m4"):
        pytest.skip(reason)
    module = import_model(path := mlperf_model(name))
    x = np.random.default_rng(0).integers(-128, 128, signature_of(module).inputs[0].type.shape, np.int8)
    outcome = Library(path, tmp_path, "cortex-m4", host="c99").run(x)
    assert_same(outcome.outputs, micro(path)(x))
    assert 0 < 2 * outcome.instructions <= PlainC(module, x).measure(tmp_path, "cortex-m4")[1]
