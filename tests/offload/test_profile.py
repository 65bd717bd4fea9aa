"""`ir-run --profile` gives each step of a region its own time."""

import json
import time

import pytest
from support.accelerators import Simulator, backend, graph
from support.onnx_graphs import Graph

from ir import api
from ir.target.backend import BACKENDS
from ir.tools.run import main

CHAIN = "a = neg x; b = exp a; c = tanh b; return c"


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, target, *flags):
        command = [str(model), "--target", target, "--random-inputs", "--profile", "--runs", "3", "--report", "r.json"]
        assert main([*command, *flags]) == 0
        return {row["name"]: row for row in json.loads((tmp_path / "r.json").read_text())["profile"] if "region" in row}

    graph(CHAIN).save("chain.mlir")
    return run


def slow_exp(marks=False, **members):
    """A plug-in in C whose `exp` takes 5 ms."""

    def codegen(self, region):
        lines = []
        for step in region.steps:
            lines += [region.mark(*step.ops) if marks else "", "usleep(5000);" * (step.name == "nn.exp")]
        if members.get("needs_company") and len(region.steps) == 1:
            raise api.Error("one step is too few")
        return api.CSource(region.c_function(lines), includes=["unistd.h"])

    return backend("slow", api.nn.Neg, api.nn.Exp, api.nn.Tanh, device=None, codegen=codegen)


def assert_exp_has_the_time(rows):
    assert list(rows) == ["a", "b", "c"] and {row["region"] for row in rows.values()} == {"slow_region0"}
    assert rows["b"]["seconds"] >= 0.005 > 2 * max(rows["a"]["seconds"], rows["c"]["seconds"])
    assert rows["b"]["kernel"] == "slow_region0: exp" and rows["b"]["calls"] == 1


@pytest.mark.parametrize("marks", [False, True])
def test_a_plug_in_in_c_with_or_without_marks(profile, plug, marks):
    plug(slow_exp(marks))
    assert_exp_has_the_time(profile("chain.mlir", "slow"))


def test_work_that_a_device_puts_off_goes_to_its_step(profile, plug):
    def codegen(self, region):
        call = Simulator.codegen(self, region).function

        def slowly(*arguments):
            arguments[-1].issue("call", lambda: time.sleep(0.005 * any(step.name == "nn.exp" for step in region.steps)))
            call(*arguments)

        return api.PythonFunction(slowly)

    plug(backend("slow", api.nn.Neg, api.nn.Exp, api.nn.Tanh, codegen=codegen))
    assert_exp_has_the_time(profile("chain.mlir", "slow"))


def test_a_region_that_cannot_be_split_is_called_a_region(profile, plug):
    plug(slow_exp(needs_company=True))
    assert list(profile("chain.mlir", "slow")) == ["region @slow_region0 (3 ops)"]


@pytest.mark.parametrize("target", ["c", "dnnl", "opencl", "vulkan"])
def test_built_in_back_ends_mark_their_steps_only_when_profiled(profile, tmp_path, target):
    if reason := BACKENDS.get(target)().missing():
        pytest.skip(reason)
    g = Graph()
    y = g.Relu(g.Conv(g.input(g.normal(1, 4, 8, 8)), g.normal(8, 4, 3, 3)))
    (tmp_path / "model.onnx").write_bytes(g.model(g.Conv(y, g.normal(4, 8, 3, 3))).SerializeToString())
    rows = profile("model.onnx", target, "--save-stages", "stages")
    assert rows["conv_0"]["work"] >= 2 * 36 * 8 * 36 and rows["conv_2"]["work"] == 2 * 72 * 4 * 16
    assert {row["region"] for row in rows.values()} == {f"{target}_region0"}
    assert all(row["seconds"] > 0 and row["calls"] == 1 for row in rows.values())
    (code,) = (path.read_text() for path in tmp_path.glob("stages/*region0.*") if path.suffix in (".c", ".ll"))
    assert "(*)(int64_t)" not in code and "call i32 inttoptr" not in code
