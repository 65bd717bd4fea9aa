"""A fixed sample of ONNX's node tests. `python -m tests.support.node_tests` runs them all."""

import zlib

import pytest
from support import node_variants
from support.effort import effort
from support.node_tests import PASSING, TABLE, load_cases, run_case

import ir

SLOW_TO_BUILD = ("lppool", "maxpool", "averagepool")
CASES = load_cases(skip=SLOW_TO_BUILD)
LISTED = set(PASSING.read_text().split())


@pytest.mark.parametrize(
    "name", [name for name in CASES if name in LISTED and zlib.crc32(name.encode()) % effort(32, 16) == 0]
)
def test_sample_passes(name):
    run_case(CASES[name])


def test_unlisted_tests_are_refused():
    for name in CASES.keys() - LISTED:
        with pytest.raises(ir.UnsupportedError, match="not supported"):
            run_case(CASES[name])


def test_the_table_agrees_with_the_list():
    assert len(LISTED) >= 1300
    assert f"{len(LISTED):,} pass" in TABLE.read_text()


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("test_gemm_all_attributes", "double"),
        ("test_layer_normalization_3d_axis1_epsilon", "double"),
        ("test_reduce_max_keepdims_random", "uint8"),
        ("test_softmax_default_axis", 11),
        ("test_conv_with_strides_padding", 7),
    ],
)
def test_other_types_and_opsets(name, variant):
    assert node_variants.check(CASES[name], variant) == "agreed with ONNX Runtime"
