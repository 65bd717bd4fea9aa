"""The benchmark that sweeps the ops: it leaves none out, and it notices a wrong result."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.sweep import WITHOUT_A_CASE, all_cases
from benchmarks.sweep.case import Case, f32
from benchmarks.sweep.measuring import difference, measure
from ir.importers.onnx.ops import CONVERTERS


def test_every_supported_op_has_a_case_or_a_reason():
    page = (Path(__file__).parents[2] / "docs/onnx-ops.md").read_text()
    supported = {*re.findall(r"^\| (\w+) \| (?:directly|function)", page, re.MULTILINE), *CONVERTERS}
    swept = {case.op for case in all_cases()}
    assert supported - swept == set(WITHOUT_A_CASE)


def test_a_scale_keeps_the_cases():
    assert [case.op for case in all_cases(10)] == [case.op for case in all_cases()]


def test_a_case_is_timed_in_both_run_times(tmp_path):
    outcome = measure(Case("ReduceSum", f32(8, 5), [1]), tmp_path, threads=1, seconds=0.001)
    assert not outcome.fault and outcome.ratio > 0


@pytest.mark.parametrize("wrong", [[1, 2.01], [1, np.nan], [1, 2, 3]])
def test_a_wrong_result_is_noticed(wrong):
    assert difference(np.float32(wrong), np.float32([1, 2]), 1e-4)
