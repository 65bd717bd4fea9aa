"""Handles, state and unwinding on devices, and tensors that stay on one."""

import gc
import json
import pickle
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from support import probe_plugin

import ir
from ir.driver.module import op_of
from ir.runtime.tracing import tracing
from ir.support.plugins import temporary_plugin
from ir.text import PrintOptions, to_text
from ir.tools.run import main as ir_run

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

T = "tensor<4xf32>"
MIXED = f"""
func.func @main(%x: {T}) -> {T} {{
  %c = nn.constant {{value = dense<[1.0, 2.0, 3.0, 4.0]> : {T}}} : () -> {T}
  %a = nn.add %x, %c : ({T}, {T}) -> {T} loc("first")
  %b = nn.add %a, %x : ({T}, {T}) -> {T} loc("second")
  %h = nn.mul %b, %c : ({T}, {T}) -> {T} loc("on_host")
  %y = nn.add %h, %c : ({T}, {T}) -> {T} loc("last")
  return %y : {T}
}}"""
LOOP = f"""
func.func @main(%x: {T}) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %s = nn.add %x, %x : ({T}, {T}) -> {T}
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %s) -> {T} {{
    %w = nn.add %v, %s : ({T}, {T}) -> {T}
    scf.yield %w : {T}
  }}
  return %y : {T}
}}"""
X = np.array([10, 20, 30, 40], np.float32)
Y = [22, 86, 192, 340]
PAIRS = {"create": "destroy", "allocate": "free", "init": "deinit", "activate": "deactivate", "open": "close"}


@pytest.fixture(autouse=True)
def _probe():
    with temporary_plugin(probe_plugin.Probe):
        yield


def names(events):
    return [event.name for event in events]


def assert_balanced(events):
    done = Counter(event.name for event in events if not event.status or event.name in ("free", "close", "deactivate"))
    for start, end in PAIRS.items():
        assert done[start] == done[end], f"{start} and {end} in {names(events)}"


def test_a_run_only_copies_and_calls():
    with tracing() as events:
        model = ir.compile(ir.parse(MIXED), target="probe")
    assert names(events).count("copy_in") == 1, "the shared constant goes over once"
    loaded = len(events)
    assert model(X).tolist() == Y
    one_region = ["copy_in", "open", "call", "close", "copy_out", "wait"]
    assert names(events[loaded:]) == ["activate", *one_region, *one_region, "deactivate"]
    del model
    gc.collect()
    assert names(events)[-1] == "destroy"
    assert_balanced(events)


def test_each_call_gets_its_own_instances_handle():
    target = {"kind": "composite", "devices": ["probe:0", "probe:1"], "pins": {"last": "probe:1"}}
    with tracing() as events:
        assert ir.compile(ir.parse(MIXED), target=target)(X).tolist() == Y
    assert [event.arguments[-1] for event in events if event.name == "call"] == [1, 2]


@pytest.mark.parametrize(
    ("hook", "ending"),
    [
        ("call", ["open", "call", "close", "wait", "deactivate"]),
        ("open", ["copy_in", "open", "wait", "deactivate"]),
        ("close", ["call", "close", "wait", "deactivate"]),
        ("copy_out", ["copy_out", "wait", "deactivate"]),
        ("activate", ["activate"]),
        ("deactivate", ["copy_out", "wait", "deactivate"]),
    ],
)
def test_a_failed_run_unwinds_and_gives_the_devices_status(monkeypatch, hook, ending):
    with tracing() as events:
        model = ir.compile(ir.parse(MIXED), target="probe")
    monkeypatch.setenv("PROBE_FAIL", hook)
    with pytest.raises(ir.RunError, match=r"device probe:0 failed with status 77: .*as ordered") as raised:
        model(X)
    assert (raised.value.status, names(events)[-len(ending) :]) == (77, ending)
    monkeypatch.delenv("PROBE_FAIL")
    assert model(X).tolist() == Y


@pytest.mark.parametrize("hook", ["create", "allocate", "copy_in", "init", "wait"])
def test_a_failed_load_leaves_nothing_behind(monkeypatch, hook):
    monkeypatch.setenv("PROBE_FAIL", hook)
    with tracing() as events, pytest.raises(ir.RunError, match="status 77"):
        ir.compile(ir.parse(MIXED), target="probe")
    gc.collect()
    assert_balanced(events)


def test_unloading_goes_on_past_a_failure(monkeypatch):
    with tracing() as events:
        model = ir.compile(ir.parse(MIXED), target="probe")
    monkeypatch.setenv("PROBE_FAIL", "free")
    del model
    gc.collect()
    assert names(events).count("free") == 2
    assert_balanced(events)


def test_tensors_stay_on_the_device_between_models():
    def compiled(**places):
        return ir.compile(ir.parse(LOOP), target={"kind": "composite", "devices": ["probe"], **places})

    with tracing() as events:
        uploading, downloading = compiled(outputs={"*": "probe:0"}), compiled(inputs={"*": "probe:0"})
    there = uploading(X)
    assert (there.__dlpack_device__(), there.shape) == ((2, 0), (4,))
    del uploading
    gc.collect()
    np.testing.assert_array_equal(downloading(there), 64 * X)
    with pytest.raises(ir.Error, match="must be on probe:0, but is on cpu:0"):
        downloading(X)
    del there, downloading
    gc.collect()
    assert_balanced(events)


def test_an_offloaded_model_can_be_pickled():
    assert pickle.loads(pickle.dumps(ir.compile(ir.parse(MIXED), target="probe")))(X).tolist() == Y


@pytest.mark.parametrize(("text", "expected"), [(MIXED, Y), (LOOP, (8 * X).tolist())], ids=["mixed", "loop"])
def test_every_stage_runs_to_the_same_result(tmp_path, text, expected):
    (tmp_path / "model.mlir").write_text(text)
    assert ir_run([str(tmp_path / "model.mlir"), "--target=probe", "--save-stages", str(tmp_path / "stages")]) == 0
    stages = sorted((tmp_path / "stages").glob("*.mlir"))
    assert len(stages) == 11
    for stage in stages:
        module = ir.load(stage)
        assert ir.interpret(module, {"arg0": X})["out0"].tolist() == expected, stage.name
        assert ir.compile(module)(X).tolist() == expected, stage.name


def test_the_interpreter_shows_a_missing_wait():
    lowered = "partition{target=probe},place-devices,compile-regions,fuse,legalize,bufferize,plan-memory,lower-builtin"
    lines = str(ir.run_passes(ir.parse(MIXED), lowered)).splitlines()
    hasty = ir.parse("\n".join(line for line in lines if 'hook = "wait"' not in line))
    for module in (hasty, ir.run_passes(hasty, "unpacked-api")):
        assert np.isnan(ir.interpret(module, {"arg0": X})["out0"]).all()


def test_check_names_the_first_region_that_departs(tmp_path, capsys):
    (tmp_path / "model.mlir").write_text(MIXED)
    target = json.dumps({"kind": "probe", "error": 0.5})
    output = tmp_path / "out.npz"
    assert ir_run([str(tmp_path / "model.mlir"), "--target", target, "--random-inputs", "--check", "-o", str(output)])
    error = capsys.readouterr().err
    assert "check failed against the interpreter on the module as written" in error
    assert "The first to depart is region" in error and "the result of 'second' differs" in error
    assert not output.exists()


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22, from Debian's mlir-22-tools")
def test_mlir_accepts_the_last_stages():
    early = "partition{target=probe},place-devices,compile-regions,fuse,legalize,bufferize,plan-memory"
    for text in (MIXED, LOOP):
        module = ir.run_passes(ir.parse(text), early)
        for step in ("lower-builtin", "unpacked-api", "packed-api"):
            module = ir.run_passes(module, step)
            generic = to_text(op_of(module), PrintOptions(generic=True))
            command = ["mlir-opt-22", "--allow-unregistered-dialect"]
            finished = subprocess.run(command, input=generic, capture_output=True, text=True)
            assert finished.returncode == 0, finished.stderr
