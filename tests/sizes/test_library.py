"""C libraries with named sizes, and their versions for listed sizes."""

import gc
import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from support.c_programs import STRICT, Library, Program, run_command
from support.data_sizes import by_name
from support.effort import crossed
from support.offloading import NPU_PLUGIN
from support.onnx_graphs import run_peer
from support.sized_library import SizedLibrary, saved_model
from support.tflite_models import Model

import ir
from ir.backends.dnnl import Dnnl
from ir.support.plugins import temporary_plugin
from ir.tools import compile as ir_compile

RANDOM = np.random.default_rng(0)

ENCODER = """(float[batch, seq, 64] x, float[batch, seq] mask) => (y, pooled) {
    h = MatMul(x, up)
    r = Relu(h)
    d = MatMul(r, down)
    axes = Constant<value_ints = [2]>()
    m = Unsqueeze(mask, axes)
    s = Mul(d, m)
    y = Softmax(s)
    pooled = ReduceSum<keepdims = 0>(y, axes)
}"""

# The sum needs a side that is even.
UNET = """(float[1, 3, height, width] x) => (y, small) {
    a = Conv<pads = [1, 1, 1, 1]>(x, first)
    small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
    up = ConvTranspose<strides = [2, 2]>(small, second)
    y = Concat<axis = 1>(a, up)
}"""

CONVOLUTIONS = """(float[n, 32, side, 12] x) => (y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, first)
    b = Relu(a)
    c = Conv(b, expand)
    d = Relu(c)
    e = Conv<pads = [1, 1, 1, 1], group = 192>(d, depthwise)
    f = Relu(e)
    g = Conv(f, project)
    h = Relu(g)
    y = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(h, last)
}"""

SELECT = """(float[n, 4] x) => (rows, total) {
    axes = Constant<value_ints = [1]>()
    sums = ReduceSum<keepdims = 0>(x, axes)
    zero = Constant<value_float = 0.0>()
    keep = Greater(sums, zero)
    kept = Compress<axis = 0>(x, keep)
    rows = MatMul(kept, w)
    total = ReduceSum<keepdims = 0>(rows)
}"""

COUNTING = """(int64 stop) => (y) {
    zero = Constant<value_int = 0>()
    one = Constant<value_int = 1>()
    r = Range(zero, stop, one)
    y = Mul(r, r)
}"""


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def encoder(folder, inner=96):
    return saved_model(folder, ENCODER, up=(64, inner), down=(inner, 48))


def sentences(batch, seq):
    return (batch, seq), normal(batch, seq, 64), normal(batch, seq)


def assert_agrees(path, library, *trials, refused=()):
    """Gives the reason for each of the `refused` dims."""
    runs = library.runs(*[(dims,) for dims in refused], *trials)
    for run, (_, *inputs) in zip(runs[len(refused) :], trials, strict=True):
        assert not run.error
        for found, wanted in zip(run.outputs, run_peer(str(path), by_name(onnx.load(path), inputs)), strict=True):
            np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, strict=True)
    assert all(run.is_untouched for run in runs[: len(refused)])
    return [run.error for run in runs[: len(refused)]]


def refusal(capsys, path, *flags):
    assert ir_compile.main([str(path), "--name", "model", "-o", str(path.parent / "out"), *flags]) == 1
    assert not (path.parent / "out").exists()
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("cpu", "threads"),
    [("native", 1), ("native", 3), ("aarch64", 2), ("cortex-m4", 1), ("cortex-m55", 1), ("c99-clang", 1)],
)
def test_any_size_within_the_bounds(tmp_path, cpu, threads):
    flags = "--dim", "batch=0..3", "--dim", "seq=1..50", "--threads", threads
    library = SizedLibrary(path := encoder(tmp_path), tmp_path, *flags, cpu=cpu)
    trials = [sentences(*sizes) for sizes in [(3, 50), (1, 1), (0, 7), (2, 17)]]
    refused = [(4, 1), (1, 0), (-1, 5), (1, 2**32 + 1), (2**62, 2**62)]
    assert assert_agrees(path, library, *trials, refused=refused) == [
        "dimension 'batch' must be at most 3",
        "dimension 'seq' must be at least 1",
        "dimension 'batch' must be at least 0",
        "dimension 'seq' must be at most 50",
        "dimension 'batch' must be at most 3",
    ]
    if cpu != "c99-clang":
        assert library.section_bytes[1:] == (0, 0)
        assert not re.search(rb"\b(malloc|calloc|aligned_alloc)\0", library.archive.read_bytes())


def test_the_header_and_the_example(tmp_path):
    library = SizedLibrary(path := encoder(tmp_path), tmp_path, "--dim", "seq=2..50", "--dim", "batch=..3", "--shared")
    assert library.fields("dims") == ["batch", "seq"]
    assert "model_run(" not in library.header
    assert '/* "y": float32[batch, seq, 48] */' in library.header
    macros = ["DIM_BATCH_MIN", "DIM_BATCH_MAX", "DIM_SEQ_MIN", "INPUT_X_COUNT", "OUTPUT_POOLED_BYTES"]
    assert list(map(library.macro, macros)) == [0, 3, 2, 3 * 50 * 64, 3 * 50 * 4]
    run_command(["c++", *STRICT, "-fsyntax-only", "-xc++", tmp_path / "model.h"])

    _, x, mask = sentences(2, 9)
    y, _ = run_peer(str(path), {"x": x, "mask": mask})
    x.tofile(tmp_path / "x"), mask.tofile(tmp_path / "mask")
    example = Program(tmp_path / "main", ["-std=c99", *STRICT, tmp_path / "main.c", *library.link_arguments])
    assert example.run().printed.startswith("y: 0.0208")
    example.run("seq=9", "batch=2", "x", "mask", "y", "pooled")
    np.testing.assert_allclose(np.fromfile(tmp_path / "y", np.float32), y.ravel(), atol=1e-5)
    failed = subprocess.run([example.path, "seq=51"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr) == (1, "seq must be from 2 to 50\n")

    model = ir.compile(tmp_path / "libmodel.so")
    np.testing.assert_allclose(model(x, mask)[0], y, atol=1e-5)
    with pytest.raises(ir.Error, match="'batch' must be at most 3, but is 4"):
        model(*sentences(4, 2)[1:])


def test_a_failed_requirement_names_the_node(tmp_path):
    path = saved_model(tmp_path, UNET, first=(8, 3, 3, 3), second=(8, 4, 2, 2))
    library = SizedLibrary(path, tmp_path, "--dim", "height=2..21", "--dim", "width=2..33")
    trials = [((height, width), normal(1, 3, height, width)) for height, width in [(20, 32), (2, 2), (6, 14)]]
    (reason,) = assert_agrees(path, library, *trials, refused=[(7, 4)])
    assert "height" in reason and reason.startswith("node '")
    # The example starts from sizes that meet the requirements.
    Program(tmp_path / "main", [tmp_path / "main.c", *library.link_arguments]).run()


def test_names_become_identifiers(tmp_path):
    model = onnx.load(saved_model(tmp_path, "(float[a, b, c, d] x) => (y) { y = Concat<axis = 1>(x, x) }"))
    names = ["int", "a */ b", "a-b", "3??/"]
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=True):
        axis.dim_param = name
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = names[3] = "3d??/"
    onnx.save(model, path := tmp_path / "model.onnx")
    library = SizedLibrary(path, tmp_path, *(f"--dim={name}=1..3" for name in names))
    assert library.fields("dims") == ["int_", "a_b", "a_b_2", "n3d"]
    assert_agrees(path, library, ((1, 2, 3, 2), normal(1, 2, 3, 2)))


@pytest.mark.parametrize(("sizes", "cpu"), crossed(["0..40", "0,9,40"], ["native", "c99-32"]))
def test_the_run_writes_sizes_that_depend_on_data(tmp_path, sizes, cpu):
    library = SizedLibrary(path := saved_model(tmp_path, SELECT, w=(4, 6)), tmp_path, "--dim", f"n={sizes}", cpu=cpu)
    first, found = library.fields("dims")
    assert (first, library.macro(f"DIM_{found.upper()}_MAX"), library.macro("OUTPUT_ROWS_COUNT")) == ("n", 40, 240)
    arrays = [normal(9, 4), abs(normal(40, 4)), -abs(normal(9, 4)), normal(0, 4)]
    assert_agrees(path, library, *[((len(x),), x) for x in arrays])


def test_a_size_that_only_data_gives_needs_a_bound(tmp_path, capsys):
    message = refusal(capsys, path := saved_model(tmp_path, COUNTING))
    name = re.search(r"needs a bound for the size '(\w+)', which depends on data; add --dim \1=0..MOST", message)[1]
    assert "takes bounds, such as 0..5" in refusal(capsys, path, "--dim", f"{name}=4,5")
    library = SizedLibrary(path, tmp_path, "--dim", f"{name}=0..10")
    assert_agrees(path, library, ((0,), np.array(10)), ((0,), np.array(0)))
    assert "must be from 0 to 10" in library.runs(((0,), np.array(11)))[0].error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "add --dim batch=1..MOST --dim seq=1..MOST, or fix the open dimensions with --shape"),
        ("--dim batch=1..4 --dim seq=1..", "needs a bound for the open dimension 'seq'; add --dim seq=1..MOST"),
        ("--dim batch=1..4 --dim sq=1..9", "no such dimension; did you mean 'seq'?"),
        ("--dim batch=1 --dim sq=1,9", "no such dimension; did you mean 'seq'?"),
        ("--shape x=1x5x64 --dim seq=4,8", "makes dimension 'seq' 5, which is not in [4, 8]"),
        ("--shape x=1x5x64 --dim seq=1..4", "makes dimension 'seq' 5, which is not in (1, 4)"),
        ("--dim seq=9..1", "the least size first, as in seq=1..9"),
        ("--dim seq=1..9 --dim seq=2", "given twice for 'seq'"),
        *(
            (f"--dim {text}", "--dim takes bounds")
            for text in ("seq", "seq=", "=1", "seq=-1..4", "seq=1,", "seq=1..2,4")
        ),
        ("--dim batch=1..4 --dim seq=" + ",".join(map(str, range(300))), "give 300 versions"),
        ("--dim batch=1..4 --dim seq=1..3000000 --target cortex-m4", "'cortex-m4'"),
    ],
)
def test_bad_dims(tmp_path, capsys, flags, message):
    assert message in refusal(capsys, encoder(tmp_path), *flags.split())


def weight_bytes(library):
    return int(re.search(r"(\d+).*model.weights.o", run_command(["size", library.archive]))[1])


def fixed_library(path, folder, *flags, **shapes):
    shape_flags = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    return Library(path, folder / "fixed", "native", *flags, *shape_flags)


@pytest.fixture(params=["llvm", "npu", "dnnl"])
def target_flags(request):
    if request.param == "dnnl" and Dnnl().missing():
        pytest.skip("needs the extra 'dnnl'")
    npu = json.dumps({"kind": "composite", "devices": [{"kind": "npu", "weigh_costs": False}]})
    with temporary_plugin():
        yield ("--target", npu, "--plugin", NPU_PLUGIN) if request.param == "npu" else ("--target", request.param)


def test_versions_share_weights_and_pools(tmp_path, target_flags):
    path, report = encoder(tmp_path, inner=512), tmp_path / "report.json"
    library = SizedLibrary(
        path, tmp_path, *target_flags, "--dim", "batch=1,2", "--dim", "seq=70,1,16", "--report", report
    )
    trials = [sentences(batch, seq) for batch in (2, 1) for seq in (16, 70, 1)]
    assert assert_agrees(path, library, *trials, refused=[(1, 17), (3, 16)]) == [
        "dimension 'seq' must be 1, 16 or 70",
        "dimension 'batch' must be 1 or 2",
    ]
    assert "#define MODEL_DIM_SEQ_SIZES {1, 16, 70}" in library.header
    backends = [op["backend"] for op in json.loads(report.read_text())["ops"] if op["op"] == "nn.matmul"]
    assert backends == ["npu" if "npu" in target_flags[1] else target_flags[1]] * 12
    largest = fixed_library(path, tmp_path, *target_flags[:2], x=(2, 70, 64), mask=(2, 70))
    assert weight_bytes(library) < 1.3 * weight_bytes(largest)
    assert sum(library.sizes("POOL")) < 1.1 * sum(largest.sizes("POOL"))


def test_convolutions_are_packed_alike_for_every_size(tmp_path):
    weights = {"first": (64, 32, 3, 3), "expand": (192, 64, 1, 1), "depthwise": (192, 1, 3, 3)}
    path = saved_model(tmp_path, CONVOLUTIONS, **weights, project=(96, 192, 1, 1), last=(80, 96, 3, 3))
    library = SizedLibrary(path, tmp_path, "--dim", "n=1", "--dim", "side=1,5,96", "--threads", 2)
    assert_agrees(path, library, *[((1, side), normal(1, 32, side, 12)) for side in (1, 5, 96)])
    largest = fixed_library(path, tmp_path, "--threads", 2, x=(1, 32, 96, 12))
    assert weight_bytes(library) < 1.02 * weight_bytes(largest)


def test_int8_versions_on_a_microcontroller(tmp_path):
    model = Model()
    x = model.input((1, 6, 6, 8), name="x", signature=(-1, 6, 6, 8))
    model.dense(model.reshape(model.conv(x, 16), (-1, 576)), 10)
    path = model.save(tmp_path / "model.tflite")
    library = SizedLibrary(path, tmp_path, "--dim", "batch=1,3", cpu="cortex-m55")
    batches = [model.sample((count, 6, 6, 8)) for count in (3, 1)]
    for x, run in zip(batches, library.runs(*[((len(x),), x) for x in batches]), strict=True):
        (expected,) = ir.interpret(ir.load(path, {"x": x.shape}), {"x": x}).values()
        np.testing.assert_array_equal(run.outputs[0], expected)
    fixed = Library(path, tmp_path / "fixed", "cortex-m55")
    assert weight_bytes(library) == weight_bytes(fixed)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_list_beside_bounds(tmp_path, target):
    library = SizedLibrary(path := encoder(tmp_path), tmp_path, "--dim=batch=1..3", "--dim=seq=4,9", "--target", target)
    assert_agrees(path, library, sentences(3, 4), sentences(1, 9), refused=[(2, 5), (4, 4)])


def test_combinations_that_the_model_refuses_have_no_version(tmp_path, capsys):
    path = saved_model(tmp_path, "(float[2, k] a, float[m, 3] b) => (y) { y = MatMul(a, b) }")
    library = SizedLibrary(path, tmp_path, "--dim", "k=2,5", "--dim", "m=2,5")
    trials = [((k, k), normal(2, k), normal(k, 3)) for k in (2, 5)]
    assert "k == m" in assert_agrees(path, library, *trials, refused=[(2, 5)])[0]
    assert "no version where 'k' is 2 and 'm' is 6" in refusal(capsys, path, "--dim", "k=2,5", "--dim", "m=2,5,6")
    # One list is enough, since the other name must follow it.
    assert_agrees(path, SizedLibrary(path, tmp_path, "--dim", "k=2,5"), *trials, refused=[(5, 2)])


def test_a_version_is_imported_anew_where_the_names_would_not_do(tmp_path):
    """With names, the two sizes are taken to be equal; but a 1 broadcasts."""
    text = "(float[n, 4] a, float[m, 4] b) => (y, both) { y = Add(a, b) both = Concat<axis = 0>(a, b) }"
    library = SizedLibrary(path := saved_model(tmp_path, text), tmp_path, "--dim", "n=2,3", "--dim", "m=1,3")
    trials = [((n, m), normal(n, 4), normal(m, 4)) for n, m in [(3, 1), (3, 3), (2, 1)]]
    reasons = assert_agrees(path, library, *trials, refused=[(3, 2), (2, 3)])
    assert "no version where 'n' is 2 and 'm' is 3" in reasons[1]
    assert library.fields("dims") == ["n", "m", "both_0"]


@pytest.mark.skipif(Dnnl().missing() is not None, reason="needs the extra 'dnnl'")
def test_reordered_weights_outlive_the_model_that_made_them(tmp_path):
    path = saved_model(tmp_path, "(float[n, 32, 8, 8] x) => (y) { y = Conv(x, w) }", w=(32, 32, 3, 3))
    first, second = (ir.compile(path, "dnnl", dims={"n": sizes}) for sizes in ([1, 2], [2, 3]))
    x = normal(2, 32, 8, 8)
    expected = first(x)
    del first
    gc.collect()
    np.testing.assert_array_equal(second(x), expected)
    np.testing.assert_allclose(expected, run_peer(str(path), {"x": x})[0], atol=1e-5)
