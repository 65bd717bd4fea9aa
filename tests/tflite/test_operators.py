"""Each operator, in each of its types, gives the results of TFLite Micro, or of LiteRT where only that has it."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import effort
from support.tflite_cases import CASES, build_case
from support.tflite_catalogue import LITERT_CASES, MICRO_CASES, combined, described
from support.tflite_models import assert_same, litert, micro, tflite_files
from support.tflite_stateful import STATEFUL

import ir
from ir.importers.tflite.ops import CONVERTERS

CALLS = 3
PEERS = dict.fromkeys(MICRO_CASES, micro) | dict.fromkeys(LITERT_CASES, litert)
COMPILED = {
    np.int8: "hard_swish prelu div log_softmax l2_normalization bilinear transpose_conv batch_matmul lstm svdf while",
    np.int16: "conv depthwise dense_long_sum add average_pool softmax tanh rsqrt lstm_one_step",
    np.float32: "detector detector_regular lstm if update floor_div",
}
"""Those whose kernels are unlike any other test's."""
DATA_FILES = {
    micro: """add0 conv0 detection dtln_noise_suppression keyword_scrambled_8bit leaky_relu0
        micro_speech_lstm pad0 quantize0 sub0 trained_lstm trained_lstm_int8 transpose_conv0""",
    litert: "kws_dynamic_range mobilenet_v1_uint8",
}
"""The two largest are left to `benchmarks.tflite_files`."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.mark.filterwarnings("ignore:.*unlike TFLite Micro")
@pytest.mark.parametrize(("name", "dtype"), PEERS)
def test_operator(path, name, dtype):
    model, state = described(name, dtype), {}
    peer, module = PEERS[name, dtype](model.save(path)), ir.load(path)
    for _ in range(CALLS if name in STATEFUL or "lstm" in name or "svdf" in name else 1):
        inputs = model.sample_inputs()
        wanted = peer(*inputs.values())
        assert_same(ir.interpret(module, inputs, state=state).values(), wanted)
    assert len(np.unique(wanted[0])) > 1


def test_every_operator_has_a_case():
    models = [*(described(*case) for case in PEERS), *map(build_case, CASES)]
    kinds = {operator[0] for model in models for graph in (model, *model.subgraphs) for operator in graph.operators}
    assert CONVERTERS.keys() - kinds <= {"SHAPE"}  # That one is in `test_import`.


@pytest.mark.parametrize("dtype", COMPILED)
def test_compiled(path, dtype):
    model = combined(COMPILED[dtype].split(), dtype)
    peer, compiled = micro(model.save(path)), ir.compile(path, threads=1)
    for _ in range(CALLS):
        inputs = model.sample_inputs()
        assert_same(compiled.run(inputs).values(), peer(*inputs.values()))


@pytest.mark.parametrize("dtype", COMPILED)
def test_on_a_cortex_m(path, dtype):
    if reason := missing_tool("cortex-m4"):
        pytest.skip(reason)
    model = combined(COMPILED[dtype].split(), dtype)
    inputs = model.sample_inputs().values()
    assert_same(Library(model.save(path), path.parent, "cortex-m4").run(*inputs).outputs, micro(path)(*inputs))


@pytest.mark.parametrize(
    ("name", "peer"), [(name, peer) for peer in DATA_FILES for name in DATA_FILES[peer].split()[:: effort(2, 1)]]
)
def test_public_file(path, name, peer):
    file = Path(os.environ.get("IR_TEST_DATA", "")) / "tflite" / f"{name}.tflite"
    if not file.is_file():
        pytest.skip(f"needs tflite/{name}.tflite in the folder that IR_TEST_DATA names")
    path.write_bytes(tflite_files.with_inner_outputs(file.read_bytes(), 6))
    model = ir.compile(path, threads=1)
    calls, run = tflite_files.samples(model, CALLS), peer(path)
    wrong, error = tflite_files.differences(model, calls, [run(*inputs) for inputs in calls])
    assert (wrong, error <= tflite_files.FLOAT_TOLERANCE) == (0, True)
