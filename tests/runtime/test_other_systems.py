"""What is meant to work on macOS and Windows gives Linux's bytes, in a process that passes for one of them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import other_systems
from support.carried_models import saved
from support.small_models import FLOAT, dense, helper, write
from support.tflite_models import Model

from ir.codegen.artifacts import _words_of_rule

EXAMPLES = Path(__file__).parents[2] / "examples"
SYSTEMS = {"win32": "Windows", "darwin": "macOS"}

ALIKE = [
    "ir-import large.onnx -o large.mlir",
    "ir-opt large.mlir --canonicalize -o large.mlir",
    "ir-run large.mlir --interpret --random-inputs -o large.npz",
    "ir-import small.onnx --quantize int4",
    "ir-import small.tflite",
    "ir-opt missing.mlir",
    "ir-run names.onnx --interpret --input 入力=[1,-2]",
    "ir-run small.onnx --target cortex-m4 --explain",
    "ir-compile small.onnx --name small -o c99 --target c99 --dim batch=1..4 --report c99/report.html --explain",
    "ir-compile small.tflite --name small -o m4 --target cortex-m4 --pools sram:4096 --save-stages stages",
    "ir-compile layer.mlir --name layer -o offloaded --target c,c99 --report offloaded/report.json",
    "ir-backend new acme",
    "ir-opt layer.mlir --plugin acme.py --partition=target=acme,c99",
]
REFUSED = [
    "ir-run missing.onnx --random-inputs",
    "ir-run libmissing.so --bench",
    "ir-backend check c",
]
NATIVE = "ir-compile layer.mlir --name layer -o native"
LOWERED = "ir-opt layer.mlir --emit-asm"
LISTED = "ir-backend list"
CALIBRATED = "ir-import sums.onnx --calibration samples.npz --carry next=last -o int8.mlir"


class Outcome(NamedTuple):
    status: int
    out: bytes
    err: bytes


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    dense(folder / "large.onnx", size=600, save_as_external_data=True, location="large.data")
    dense(folder / "small.onnx", rows="batch", size=32)
    write(folder / "names.onnx", [helper.make_node("Relu", ["入力"], ["出力"])], [("入力", FLOAT, [2])], ["出力"], {})
    shutil.copy(EXAMPLES / "layer.mlir", folder)
    model = Model()
    model.dense(model.reshape(model.conv(model.input((1, 4, 4, 3)), 4), (-1, 64)), 5)
    model.save(folder / "small.tflite")
    text = """sums (float[1, 32] x, float[1, 32] last) => (float[1, 32] y, float[1, 32] next) {
        next = Add(x, last)
        y = MatMul(next, w)
    }"""
    saved(folder, text, w=np.eye(32, dtype=np.float32))
    np.savez(folder / "samples.npz", x=np.ones((5, 1, 32), np.float32))
    return folder


def run_as(system, models, folder, commands):
    """Each command's outcome, and the files that they leave."""
    shutil.copytree(models, folder, dirs_exist_ok=True)
    finished = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", other_systems.__file__, system],
        input=json.dumps([command.split() for command in commands]),
        cwd=folder,
        env=os.environ | {"PATH": ""},  # No tool is needed.
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    statuses = enumerate(json.loads(finished.stdout))
    outcomes = [Outcome(status, files.pop(f"{at}.out"), files.pop(f"{at}.err")) for at, status in statuses]
    return dict(zip(commands, outcomes, strict=True)), files


@pytest.fixture(scope="module")
def on_linux(models, tmp_path_factory):
    return run_as("linux", models, tmp_path_factory.mktemp("linux"), [*ALIKE, CALIBRATED])


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_tools_work_or_say_what_does(system, models, on_linux, tmp_path):
    outcomes, files = run_as(system, models, tmp_path, [*ALIKE, CALIBRATED, *REFUSED, NATIVE, LOWERED, LISTED])
    expected_outcomes, expected_files = on_linux
    for command in ALIKE:
        assert outcomes[command] == expected_outcomes[command], command
        assert outcomes[command].status == ("missing" in command), outcomes[command]
    assert outcomes[CALIBRATED].status == 0, outcomes[CALIBRATED]
    assert {"c99/small.c", "m4/libsmall.a", "large.safetensors", "int8.mlir"} < files.keys() == expected_files.keys()
    assert [name for name in files if files[name] != expected_files[name]] == []

    # The samples add up exactly, and only if the state goes from one to the next.
    assert b"warning: calibrating in the interpreter" in outcomes[CALIBRATED].err
    assert expected_outcomes[CALIBRATED].err == b""

    for command in REFUSED:
        status, _, message = outcomes[command]
        assert status == 1 and f"needs Linux, on x86-64 or aarch64, but this is {SYSTEMS[system]}".encode() in message
        assert b"--interpret" in message and b"c99" in message
    assert outcomes[NATIVE].status == 1 and b"end --target with c99" in outcomes[NATIVE].err
    assert outcomes[LOWERED].status == 0 and b"@function" in outcomes[LOWERED].out
    assert b"the JIT needs Linux" in outcomes[LISTED].out and b"ready" not in outcomes[LISTED].out


def test_a_call_is_looked_for_whatever_the_system_is_called(models, on_linux, tmp_path):
    commands = [*ALIKE[:3], ALIKE[8]]
    outcomes, _ = run_as("bare", models, tmp_path, commands)
    assert outcomes == {command: on_linux[0][command] for command in commands}


def test_headers_are_found_in_a_rule_from_either_system():
    rule = "output: a.c C:\\My\\ SDK\\npu.h \\\r\n /opt/a\\#b/$$c.h\n"
    assert _words_of_rule(rule) == ["output:", "a.c", "C:\\My SDK\\npu.h", "/opt/a#b/$c.h"]


def test_windows_and_macos_can_hold_every_file():
    root = EXAMPLES.parent
    folders = ("benchmarks", "docs", "examples", "grammar", "ir", "tests", "tools")
    paths = [str(path.relative_to(root)).lower() for folder in folders for path in (root / folder).rglob("*")]
    forbidden = re.compile(r'[<>:"|?*\\]|[ .]$|/(con|prn|aux|nul|com\d|lpt\d)(\.|$)')
    assert list(filter(forbidden.search, paths)) == [] and len(set(paths)) == len(paths)
