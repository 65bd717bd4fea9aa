"""`make demo`, and the bare-metal program."""

import string
import sys

import numpy as np
import pytest
from support.accelerators import report_after_placing
from support.c_programs import missing_tool
from support.effort import effort
from support.offloading import EXAMPLES, left_to_host, run_program

import ir


@pytest.mark.parametrize("words", [(), (string.ascii_uppercase[:13],), (string.ascii_lowercase[13:],)], ids=str)
def test_the_demo_reads_its_picture(tmp_path, words):
    status, printed = run_program(sys.executable, EXAMPLES / "demo.py", *words, folder=tmp_path)
    assert status == 0, printed
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[-1] == f"It reads: {words[0].upper() if words else 'HELLO GRAFT'}"
    assert "compare nn.conv npu:0" in lines
    assert "best_place nn.max_pool cpu:0 npu declined: no pattern for nn.max_pool" in lines


def test_the_demo_refuses_what_its_font_lacks():
    status, printed = run_program(sys.executable, EXAMPLES / "demo.py", "R2D2")
    assert (status, "letters from A to Z" in printed, "Traceback" in printed) == (2, True, False)


@pytest.mark.parametrize("cpu", ["x86-64", "skylake-avx512", "aarch64"])
def test_the_demo_offloads_the_same_ops_on_any_host(npu, cpu):
    report = report_after_placing(ir.load(EXAMPLES / "letters.mlir"), f"npu,{cpu}")
    assert [op["name"] for op in report["ops"] if op["backend"] == "npu"] == ["compare", "limit"]
    assert "does not repay its copies" in dict(left_to_host(report))["nn.matmul"]


@pytest.mark.parametrize("cpu", ["cortex-m55", *effort([], ["cortex-m4"])])
def test_the_bare_metal_program_uses_two_npus(tmp_path, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    status, printed = run_program("make", "-s", "-C", EXAMPLES / "baremetal", f"CPU={cpu}", f"BUILD={tmp_path}")
    assert status == 0, printed
    down, across = np.abs(2 * np.mgrid[:16, :32] + 1 - np.reshape([16, 32], (2, 1, 1)))
    bright = {"left": (across < 20) & (down < 10), "right": across + 2 * down < 26}
    pictures = {name: np.where(mask, 60, -60).astype(np.int8)[None, None] for name, mask in bright.items()}
    edges = ir.interpret(EXAMPLES / "baremetal" / "cameras.mlir", pictures).values()
    halves = [["".join(" .+#"[value // 32] for value in row) for row in each[0, 0]] for each in edges]
    lines = printed.splitlines()
    assert lines[-16:-2] == [f"|{left}|{right}|" for left, right in zip(*halves, strict=True)]
    # Each NPU did one camera's work: 14 x 30 pixels, by 9 taps, by 32 lanes.
    assert [(line.split()[0], line.split()[-2]) for line in lines[-2:]] == [("npu:0", "120960"), ("npu:1", "120960")]
