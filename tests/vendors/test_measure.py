"""`ir-run --measure`, on back ends whose times are so far apart that a busy machine can't change the choice."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from support.accelerators import reasons
from support.offloading import run_program

import ir
from ir.tools.run.measure.isolation import Failed, Isolated

PLUGIN = Path(__file__).parents[1] / "support" / "paced_plugin.py"

# The product costs the host milliseconds, and the sum next to nothing. The abs keeps their regions apart.
MODEL = """
!a = tensor<96x16384xf64>
!b = tensor<16384x96xf64>
!y = tensor<96x96xf64>
func.func @main(%a: !a, %b: !b) -> !y {
  %0 = nn.matmul %a, %b : (!a, !b) -> !y loc("product")
  %1 = nn.abs %0 : (!y) -> !y loc("squash")
  %2 = nn.add %1, %1 : (!y, !y) -> !y loc("sum")
  return %2 : !y
}
"""


def measure(folder, target, *flags, model=MODEL):
    (folder / "model.mlir").write_text(model)
    command = ["ir-run", "model.mlir", "--plugin", PLUGIN, "--target", target, "--random-inputs", "--threads", 1]
    status, text = run_program(*command, "--measure", "--report", "report.json", *flags, folder=folder)
    return status, text, None if status else json.loads((folder / "report.json").read_text())


def backends(report):
    return {op["name"]: op["backend"] for op in report["ops"]}


def test_each_region_goes_where_it_is_fastest_and_right(tmp_path):
    target = "absent,broken,crashing,wrong,slow,products"
    status, text, report = measure(tmp_path, target, "--explain", "--check", "--save-target", "best.json")
    assert status == 0, text
    assert backends(report) == {"product": "products", "squash": "llvm", "sum": "llvm"}
    why = dict(reasons(report, "product"))
    assert "install it" in why["absent"]
    assert "no licence" in why["broken"]
    assert "it crashed: Killed" in why["crashing"]
    assert "its answer is wrong" in why["wrong"]
    assert "ms, against" in why["slow"]
    assert dict(reasons(report, "sum"))["products"].startswith("measured: its region of 1 op takes")
    assert dict(reasons(report, "squash"))["products"] == "no pattern for nn.abs"
    assert [each["placement"] for each in report["measurements"] if each["chosen"]] != ["the host alone"]
    assert "slow declined: measured: " in text
    again = ir.compile(tmp_path / "model.mlir", tmp_path / "best.json", plugins=[PLUGIN])
    assert backends(again.report) == backends(report)


def test_a_hopeless_back_end_is_dropped_before_its_regions_are_compiled(tmp_path):
    sums = "".join(f"%{n + 1} = nn.add %{n}, %0 : (!t, !t) -> !t\n" for n in range(9))
    model = f"!t = tensor<?x8xf32>\nfunc.func @main(%0: !t) -> !t {{\n{sums}return %9 : !t\n}}"
    status, text, report = measure(tmp_path, "slow", "--shape", "arg0=2x8", model=model)
    assert status == 0, text
    host, slow = report["measurements"]
    assert host["chosen"]
    assert slow["failure"].startswith("its costliest nn.add takes")


@pytest.mark.parametrize("backend", ["slow", "wrong"])
def test_a_pin_holds_unless_its_answer_is_wrong(tmp_path, backend):
    target = json.dumps({"kind": "composite", "devices": [backend], "pins": {"sum": backend}})
    status, text, report = measure(tmp_path, target, model=MODEL.replace("16384", "8"))
    if backend == "wrong":
        assert status == 1
        assert "no placement that the target's rules allow gives the right answer" in text
    else:
        assert backends(report)["sum"] == "slow", text


def test_a_trial_that_hangs_is_ended():
    with pytest.raises(Failed, match="it gave no answer"):
        Isolated(lambda: time.sleep(60), 0.05).call(np.asarray)
