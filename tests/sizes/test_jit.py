"""`ir.compile` on models with open dimensions: one compilation, and what is left to the calls."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support.isolation import outcomes
from support.small_models import dense

import ir
from ir.core.sizes import UnknownSize
from ir.driver import compiling
from ir.passes.partition import Partition
from ir.runtime import sized_executable
from ir.support.diagnostics import handling


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    ir.parse("")  # Load the parser's tables from the usual cache first.
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def builds(monkeypatch):
    """Gains an item for each compilation that succeeds."""
    made, build = [], compiling._build
    monkeypatch.setattr(compiling, "_build", lambda *arguments: (build(*arguments), made.append(None))[0])
    return made


@pytest.fixture
def allocations(monkeypatch):
    """The size of each pool that a call allocates."""
    sizes, lasting = [], sized_executable.lasting
    monkeypatch.setattr(sized_executable, "lasting", lambda size, *rest: sizes.append(size) or lasting(size, *rest))
    return sizes


@pytest.fixture
def remarks():
    heard = []
    with handling(lambda diagnostic: heard.append(diagnostic.message)):
        yield heard


@pytest.fixture
def save(tmp_path):
    def save(graph):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {graph}')
        for node in model.graph.node:
            node.name = node.op_type.lower()
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def numbers(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


GRAM = """(float[batch, length, 4] x) => (float[batch, length, 4] y) {
    t = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(x, t)
    y = MatMul(scores, x)
}"""


def assert_gram(model, *shape):
    x = numbers(*shape, 4)
    np.testing.assert_allclose(model(x), x @ x.swapaxes(1, 2) @ x, rtol=1e-3, atol=1e-3, strict=True)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_compilation_runs_every_size(save, builds, threads):
    model = ir.compile(save(GRAM), threads=threads)
    assert model.report["ops"]
    for shape in (2, 9), (1, 1), (0, 5), (3, 0), (5, 300), (2, 9):
        assert_gram(model, *shape)
    assert len(builds) == 1
    assert model.inputs == (("x", np.float32, ("batch", "length", 4)),)
    assert [(y.name, y.dtype, y.shape) for y in model.outputs] == [("y", "float32", ("batch", "length", 4))]


def test_a_cached_load_imports_no_compiler(save):
    path = save(GRAM)
    ir.compile(path)
    program = f"""
import sys, numpy, ir
assert ir.compile({str(path)!r})(numpy.ones((2, 3, 4), "f")).tolist() == numpy.full((2, 3, 4), 12).tolist()
assert not [name for name in sys.modules if name.startswith(("ir.core", "ir.passes", "onnx"))]"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_workspace_grows_only_when_a_call_needs_more(save, allocations):
    model = ir.compile(save(GRAM), threads=1)
    for shape, grown in ((2, 50), 1), ((1, 50), 1), ((2, 7), 1), ((2, 200), 2), ((2, 50), 2):
        assert_gram(model, *shape)
        assert len(allocations) == grown


def test_bounds_hold_and_need_no_allocation(save, allocations):
    model = ir.compile(save(GRAM), dims={"batch": (0, 4), "length": (2, 64)})
    for shape in (1, 2), (4, 64), (0, 9):
        assert_gram(model, *shape)
    assert not allocations
    for shape, fault in ((5, 2), "'batch' must be at most 4, but is 5"), ((1, 1), "'length' must be at least 2"):
        with pytest.raises(ir.Error, match=f"dimension {fault}.* of input 'x'"):
            assert_gram(model, *shape)
    with pytest.raises(ir.Error, match="'length' must be at most 8"):
        ir.interpret(save(GRAM), {"x": numbers(1, 9, 4)}, dims={"length": (1, 8)})


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"lenght": (1, 9)}, "no such dimension; did you mean 'length'"),
        ({"length": (9, 1)}, "must rise"),
        ({"length": (-1, 9)}, "takes bounds such as"),
        ({"length": 9}, "takes bounds such as"),
        ({"length": []}, "takes bounds such as"),
        ([("length", (1, 9))], "must be a dictionary"),
    ],
)
def test_bad_dims(save, dims, message):
    for model in (save(GRAM), ir.load(save(GRAM))):
        with pytest.raises(ir.Error, match=message):
            ir.compile(model, dims=dims)


def test_sizes_that_are_too_large(save):
    model = ir.compile(save(GRAM))
    with pytest.raises(ir.RunError, match=r"node '\w+': a size would overflow.*'length' is 1099511627776"):
        model(np.empty((0, 2**40, 4), np.float32))
    with pytest.raises(ir.RunError, match=r"node '\w+': cannot allocate .* 'batch' is 1 and 'length' is 16777216"):
        model(np.empty((1, 2**24, 4), np.float32))
    assert_gram(model, 2, 3)


def test_a_reshape_that_does_not_divide(save):
    model = ir.compile(save("(float[n] x) => (float[?, 3] y) <int64[2] s = {-1, 3}> { y = Reshape(x, s) }"))
    assert model(numbers(6)).tolist() == numbers(2, 3).tolist()
    with pytest.raises(ir.RunError, match=r"node 'reshape'.*'n' is 7"):
        model(numbers(7))


@pytest.mark.parametrize("names", ["nn", "nm"])
def test_inputs_that_break_an_assumption_get_a_version_of_their_own(save, builds, remarks, names):
    model = ir.compile(save("(float[{}] a, float[{}] b) => (float[?] y) {{ y = Add(a, b) }}".format(*names)))
    for lengths, total in ((3, 3), 1), ((3, 1), 2), ((5, 5), 2), ((3, 1), 2), ((1, 4), 3):
        a, b = map(numbers, lengths)
        assert model(a, b).tolist() == model.run({"a": a, "b": b})["y"].tolist() == (a + b).tolist()
        assert len(builds) == total
    assert len(remarks) == 1
    with pytest.raises(ir.Error) as raised:
        model(numbers(3), numbers(2))
    assert "'n' is 3" in str(raised.value)
    assert "node 'add'" in str(raised.value)
    assert pickle.loads(pickle.dumps(model))(numbers(2), numbers(1)).tolist() == (numbers(2) + numbers(1)).tolist()


def test_a_pass_that_needs_numbers(save, builds, remarks, monkeypatch):
    def run(self, module, run=Partition.run):
        if "sizes = [" in str(ir.Module(module)):
            raise UnknownSize("it needs numbers")
        run(self, module)

    monkeypatch.setattr(Partition, "run", run)
    for source in (save(GRAM), save(GRAM), ir.load(save(GRAM))):
        model = ir.compile(source, dims={"length": (1, 8)})
        assert "it needs numbers" in remarks.pop()
        assert "it needs numbers" in repr(model)
        assert model.inputs[0].shape == model.outputs[0].shape == ("batch", "length", 4)
        assert_gram(model, 2, 3)
        assert_gram(model, 1, 8)
        with pytest.raises(ir.Error, match="'length' must be at most 8"):
            assert_gram(model, 1, 9)
    assert len(builds) == 2
    assert not remarks


def test_an_input_of_unknown_rank(tmp_path, remarks):
    model = ir.compile(dense(tmp_path / "a.onnx", rows=None).path)
    assert "of any rank" in remarks[0]
    assert model.inputs == (("x", np.float32, None),)
    assert [port.name for port in model.outputs] == ["y", "total"]


@pytest.mark.parametrize("stage", [None, "canonicalize", "canonicalize,fuse,legalize"])
def test_shapes_fix_some_inputs(save, stage):
    path = save("(float[n, 2] a, float[m, 2] b) => (float[?, 2] y) { y = Concat <axis = 0> (a, b) }")
    model = ir.compile(
        ir.run_passes(ir.load(path), f"builtin.module({stage})") if stage else path, shapes={"a": (3, 2)}
    )
    assert model.inputs[0].shape == (3, 2) or "legalize" in stage
    for rows in 0, 4:
        assert model(numbers(3, 2), numbers(rows, 2)).tolist() == numbers(3, 2).tolist() + numbers(rows, 2).tolist()
    with pytest.raises(ir.Error, match="input 'a'"):
        model(numbers(4, 2), numbers(1, 2))


def test_inputs_of_any_kind(tmp_path):
    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    layer = dense(tmp_path / "a.onnx", rows="batch")
    model, x = ir.compile(layer.path), layer.input(3)
    for given in x.tolist(), np.asfortranarray(x), x.astype(">f4"), Tensor(x):
        layer.assert_right(x, model.run({"x": given}))
    for given in x[:, 1:], x[0], x[None]:
        with pytest.raises(ir.Error, match=r"input 'x' must have shape \(batch, 16\)"):
            model(given)
    with pytest.raises(ir.Error, match="must have dtype float32"):
        model(x.astype(np.float16))


def test_threads_forks_and_pickles(save):
    model = ir.compile(path := save(GRAM), threads=2)
    path.write_bytes(b"")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: assert_gram(model, 1 + number % 3, 1 + 7 * number % 150), range(100)))
    assert [failure for *_, failure in outcomes(lambda rows: assert_gram(model, 2, rows), [3, 400])] == [None, None]
    assert_gram(pickle.loads(pickle.dumps(model)), 3, 77)


def test_an_index_out_of_range_is_told_the_size(save):
    model = ir.compile(save("(float[n] x, int64[2] at) => (float[2] y) { y = Gather(x, at) }"))
    with pytest.raises(ir.RunError, match=r"node 'gather': .* axis of size n, but 'n' is 3$"):
        model(np.zeros(3, np.float32), np.array([0, 3]))


def test_bounds_that_are_too_large_to_allocate_are_named(save):
    path = save("(float[n, n] x) => (float[n, n] y) { s = Softmax(x)  y = MatMul(s, s) }")
    with pytest.raises(ir.Error, match=r"cannot allocate .* workspace, .* where 'n' is 20000000"):
        ir.compile(path, dims={"n": (1, 20_000_000)})


POINTWISE = "w = Constant<value = float[2, 2, 1, 1] {1, 2, 3, 4}>()  y = Conv(x, w)"


def test_a_listed_side_with_an_open_batch(save, remarks):
    model = ir.compile(save(f"(float[n, 2, side, 3] x) => (y) {{ {POINTWISE} }}"), dims={"side": [2, 5]})
    assert model(np.ones((4, 2, 5, 3), np.float32)).tolist() == [[[[3] * 3] * 5, [[7] * 3] * 5]] * 4
    assert not remarks


def test_a_version_for_a_calls_shapes_keeps_a_batch_that_depends_on_data(save, remarks):
    nodes = f"s = Add(a, b)  x = Compress<axis = 0>(s, keep)  {POINTWISE}"
    model = ir.compile(save(f"(float[n, 2, 1, 3] a, float[m, 2, 1, 3] b, bool[n] keep) => (y) {{ {nodes} }}"))
    y = model(np.ones((3, 2, 1, 3), np.float32), np.ones((1, 2, 1, 3), np.float32), np.array([True, False, True]))
    assert y.tolist() == [[[[6] * 3], [[14] * 3]]] * 2
    assert len(remarks) == 1
