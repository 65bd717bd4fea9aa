"""`ir.InferenceSession`, beside ONNX Runtime's."""

import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import ir
from ir.backends.cuda import Cuda
from ir.driver.providers import choose

CPU = "CPUExecutionProvider"
FEED = {"x": np.float32([[[1], [-2]], [[3], [4]]]), "limit": np.array(1, np.int64)}
HEAD = '<ir_version: 8, opset_import: ["": 17], producer_name: "maker", domain: "org.example", doc_string: "About">'
PROTO = onnx.parser.parse_model(f"""{HEAD}
    net (float[batch, 2, ?] x, int64 limit, float[1] one) => (float[?, ?, ?] y, bool[rows, 2, ?] above, int64[] size)
    <float[1] one = {{1}}> {{
        y = Add(x, one)
        whole = Cast <to = 7> (y)
        above = Greater(whole, limit)
        size = Shape(x)
    }}""")
onnx.helper.set_model_props(PROTO, {"character": "a\nb\né"})
MODEL = PROTO.SerializeToString()


@pytest.fixture(scope="module")
def session():
    return ir.InferenceSession(MODEL)


@pytest.fixture(scope="module")
def ort():
    return pytest.importorskip("onnxruntime", reason="install the extra 'onnxruntime'")


def test_it_describes_the_model_as_onnx_runtime_does(session, ort):
    def described(session):
        fields = "producer_name graph_name graph_description domain description version custom_metadata_map"
        ports = [[(p.name, p.type, p.shape) for p in ports] for ports in (session.get_inputs(), session.get_outputs())]
        return ports, [getattr(session.get_modelmeta(), field) for field in fields.split()], session.get_providers()

    assert described(session) == described(ort.InferenceSession(MODEL, providers=[CPU]))


@pytest.mark.parametrize("names", [None, [], ["above"], ("size", "y", "size")])
def test_it_runs_as_onnx_runtime_does(session, ort, names):
    found, expected = session.run(names, FEED), ort.InferenceSession(MODEL).run(names, FEED)
    assert type(found) is list
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_names_may_come_from_a_generator(session):
    assert session.run((name for name in ["size"]), FEED)[0].tolist() == [2, 2, 1]


def test_a_feed_may_hold_ort_values_and_none(session, ort):
    feed = FEED | {"x": ort.OrtValue.ortvalue_from_numpy(FEED["x"]), "speaker": None, "one": None}
    np.testing.assert_equal(session.run(None, feed), ort.InferenceSession(MODEL).run(None, feed))


def test_what_libraries_read(ort, tmp_path):
    def read(kind):
        session = kind(path, options, CPU if kind is ir.InferenceSession else [CPU])
        session.disable_fallback()
        session.set_providers([CPU])
        private = session._model_path, session._model_bytes, session._providers, session._provider_options
        return private, session.get_provider_options(), session.get_session_options().intra_op_num_threads

    onnx.save(PROTO, path := tmp_path / "model.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    assert read(ir.InferenceSession) == read(ort.InferenceSession)
    assert pickle.loads(pickle.dumps(ir.InferenceSession(MODEL, options))).get_session_options().enable_mem_pattern


def test_what_it_lacks_says_what_to_do(session):
    with pytest.raises(AttributeError, match="no attribute 'io_binding': call run"):
        session.io_binding()
    with pytest.warns(UserWarning, match="'provider' has no effect; did you mean 'providers'"):
        ir.InferenceSession(MODEL, provider=[CPU], enable_fallback=0)


def test_what_it_gives_out_is_the_callers(session):
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map.clear()
    assert session.get_inputs()[0].shape == ["batch", 2, None]
    assert "character" in session.get_modelmeta().custom_metadata_map


def test_a_path_with_any_extension_and_a_pickle(tmp_path):
    onnx.save(PROTO, path := tmp_path / "model.mlir", "protobuf", save_as_external_data=True, size_threshold=0)
    session = pickle.loads(pickle.dumps(ir.InferenceSession(path_or_bytes=path)))
    assert session.run(output_names=["y"], input_feed=FEED, run_options=None)[0].ravel().tolist() == [2, -1, 4, 5]


def test_a_model_of_open_rank():
    model = onnx.parser.parse_model(f"{HEAD} net (float[] x) => (float[] y) {{ y = Relu(x) }}")
    session = ir.InferenceSession(model.SerializeToString())
    assert [(each.type, each.shape) for each in session.get_inputs() + session.get_outputs()] == 2 * [
        ("tensor(float)", [])
    ]
    assert session.run(None, {"x": np.float32([[-1, 2]])})[0].tolist() == [[0, 2]]


@pytest.mark.parametrize(("count", "keyword", "threads"), [(3, None, 3), (0, None, None), (3, 1, 1)])
def test_the_thread_count(ort, monkeypatch, count, keyword, threads):
    asked = []

    def compile(source, target, threads, **options):
        asked.append(threads)
        return ir.compile(source, target, **options)

    monkeypatch.setattr("ir.driver.session.compile", compile)
    options = ort.SessionOptions()
    options.intra_op_num_threads = count
    ir.InferenceSession(MODEL, options, threads=keyword)
    assert asked == [threads]


def test_a_provider_that_cannot_run_is_left_out_with_a_warning(monkeypatch):
    monkeypatch.setattr(Cuda, "missing", lambda self: "no driver")
    providers = [f"{name}ExecutionProvider" for name in ("CUDA", "CoreML", "Azure", "CPU", "QNN")]
    with pytest.warns(UserWarning, match="is left out") as caught:
        assert ir.InferenceSession(MODEL, providers=providers).get_providers() == [CPU]
    assert [(str(each.message), each.filename) for each in caught] == [
        ("CUDAExecutionProvider is left out: no driver", __file__),
        ("CoreMLExecutionProvider is left out: Graft has no back end for it", __file__),
    ]


def test_a_provider_that_can_run_becomes_a_back_end(monkeypatch):
    monkeypatch.setattr(Cuda, "missing", lambda self: None)
    choice = choose({"CUDAExecutionProvider": {"device_id": "1", "arena_extend_strategy": "any"}})
    assert list(choice.providers) == ["CUDAExecutionProvider", CPU]
    assert (choice.target, choice.left_out) == ({"kind": "composite", "devices": ["cuda:1"]}, [])


@pytest.mark.parametrize(("excluded", "backend"), [([], "c"), (["nn.add"], "llvm")])
def test_a_kind_of_target_is_a_provider(excluded, backend):
    fixed = onnx.parser.parse_model(f"{HEAD} net (float[2] x) => (float[2] y) {{ y = Add(x, x) }}")
    session = ir.InferenceSession(fixed.SerializeToString(), None, ["c", CPU], [{"exclude": excluded}, {}])
    assert session.get_providers() == ["c", CPU]
    assert [op["backend"] for op in session.model.report["ops"]] == [backend]
    assert session.run(None, {"x": np.float32([1, 2])})[0].tolist() == [2, 4]
    with pytest.raises(ir.Error, match="this session keeps its providers"):
        pickle.loads(pickle.dumps(session)).set_providers([CPU])
    session.set_providers([CPU])
    assert session.get_providers() == [CPU] and session.model.report["ops"][0]["backend"] == "llvm"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([3], "expected an ONNX model's path or bytes"),
        (["absent.onnx"], "cannot read 'absent.onnx'"),
        ([b"text"], "not an ONNX model"),
        ([MODEL, [CPU]], "sess_options must be an onnxruntime.SessionOptions, not a list"),
        ([MODEL, SimpleNamespace(intra_op_num_threads=-1)], "threads must be a whole number"),
        ([MODEL, None, 3], "providers must be a list"),
        ([MODEL, None, [(CPU, 1)]], "a provider is a name, or a pair"),
        ([MODEL, None, [CPU], [{}, {}]], "a dictionary for each provider"),
        ([MODEL, None, ["cdua"]], "unknown target kind 'cdua'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ir.Error, match=message):
        ir.InferenceSession(*arguments)


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["abve"], FEED, "no output 'abve'.*did you mean 'above'"),
        ("y", FEED, "output_names must be a list"),
        (None, {"x": FEED["x"]}, "missing input 'limit'"),
        (None, FEED | {"limit": None}, "missing input 'limit'"),
        (None, FEED | {"one": np.float32([2])}, "'one' has an initializer, which Graft compiles in"),
        (None, FEED | {"x": np.ones((1, 2, 1))}, "must have dtype float32"),
    ],
)
def test_bad_runs(session, names, feed, message):
    with pytest.raises(ir.Error, match=message):
        session.run(names, feed)


def test_rapidocr_reads_a_line():
    if not (find_spec("rapidocr") and find_spec("onnxruntime")):
        pytest.skip("install rapidocr and onnxruntime")
    example, line = Path(__file__).parents[2] / "examples" / "ocr.py", "Quick brown fox 1987"
    done = subprocess.run([sys.executable, example, line], capture_output=True, text=True)
    assert done.stdout.startswith(f"'{line}', read by <ir.Model"), done.stdout + done.stderr


def test_onnx_runtime_takes_an_op_that_graft_lacks_even_with_its_class_swapped(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("onnxruntime"), "InferenceSession", ir.InferenceSession)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> f (float[2, 2] x) => (float y) {y = Det(x)}'
    )
    with pytest.raises(ir.UnsupportedError, match=r'providers=\[..., "onnxruntime"\]'):
        ir.InferenceSession(model.SerializeToString())
    session = ir.InferenceSession(model.SerializeToString(), providers=[CPU, "onnxruntime"])
    assert session.run(None, {"x": np.float32([[2, 0], [0, 3]])}) == [6]
    assert session.get_providers() == [CPU, "onnxruntime"]
