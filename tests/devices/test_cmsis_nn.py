"""`examples/cmsis_nn.py` gives TFLite Micro's bytes, with Arm's library from IR_TEST_DATA."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.effort import crossed
from support.tflite_cases import CASES, combined_case
from support.tflite_models import micro, mlperf_model

from ir.core.metadata import signature_of
from ir.importers.tflite import import_model
from ir.support.plugins import temporary_plugin

PLUGIN = Path(__file__).parents[2] / "examples" / "cmsis_nn.py"
CPUS = ("cortex-m4", "cortex-m55")
OTHER_LAYERS = r"(conv_(?!first|one|valid)|depthwise_|dense_|.*_pool-|add-|softmax_).*int8"
FULLEST_LAYERS = {
    "ad": (2 * 128, 2 * 128),
    "ic": (3 * 32 * 32 * 16 + 576, 3 * 32 * 32 * 16 + 576),
    "kws": (2 * 25 * 5 * 64, 2 * 25 * 5 * 64 + 4464),
    "vww": (48 * 48 * (8 + 16), 48 * 48 * (8 + 16)),
}
"""On each CPU, the most that one layer needs: the tensors that are live, and the scratch space that Arm asks for."""


@pytest.fixture(autouse=True)
def forget_the_plugin():
    with temporary_plugin():
        yield


def library(model, folder, cpu, *flags):
    path = Path(os.environ["IR_TEST_DATA"], "cmsis-nn")
    if reason := missing_tool(cpu) or (not path.is_dir() and "needs cmsis-nn in IR_TEST_DATA"):
        pytest.skip(reason)
    target = {"kind": "composite", "host": cpu, "devices": [{"kind": "cmsis_nn", "path": str(path)}]}
    flags = ("--plugin", PLUGIN, "--target", json.dumps(target), "--report", folder / "report.json", *flags)
    return Library(model, folder, cpu, *flags), json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize(("name", "cpu"), crossed(FULLEST_LAYERS, CPUS))
def test_tiny_models(tmp_path, name, cpu):
    path = mlperf_model(f"{name}_int8")
    built, report = library(path, tmp_path, cpu)
    assert {(op["backend"], op["region"]) for op in report["ops"]} == {("cmsis_nn", "cmsis_nn_region0")}
    assert sum(built.sizes("POOL")) <= 1.05 * FULLEST_LAYERS[name][CPUS.index(cpu)]
    (port,) = signature_of(import_model(path)).inputs
    for strength in (128, 24):
        x = np.random.default_rng(0).integers(-strength, strength, port.type.shape, np.int8)
        np.testing.assert_array_equal(built.run(x).outputs[0], micro(path)(x)[0], strict=True)


@pytest.mark.parametrize("cpu", CPUS)
def test_layers_of_other_kinds(tmp_path, cpu):
    model = combined_case([name for name in CASES if re.fullmatch(OTHER_LAYERS, name)])
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs().values()
    built, report = library(path, tmp_path, cpu)
    assert {"nn.conv", "nn.matmul", "nn.max_pool"} <= {op["op"] for op in report["ops"] if op["backend"] == "cmsis_nn"}
    for found, expected in zip(built.run(*inputs).outputs, micro(path, len(model.outputs))(*inputs), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
