"""Each branch of `mem.ensure_zero_offset`: on the host, on a simulated device, and on OpenCL."""

import sys

import numpy as np
import pytest
from support.plans import LATE_DEVICE, assert_gives, ops_named, planned

import ir
from ir.backends.opencl import device as opencl

X = np.arange(64, dtype=np.float32)
needs_opencl = pytest.mark.skipif(opencl.missing_driver() is not None, reason=str(opencl.missing_driver()))


def program(offset, rebase="mem.ensure_zero_offset"):
    """With no `offset`, it is the second argument."""
    view = "%at {shape = [8]} : (tensor<64xf32>, index)" if offset is None else ""
    view = f", {view}" if view else f" {{shape = [8], byte_offset = {offset}}} : (tensor<64xf32>)"
    return f"""func.func @main(%x: tensor<64xf32>, %at: index, %one: tensor<64xf32>, %two: tensor<8xf32>)
        -> tensor<8xf32> {{
      %a = nn.sub %x, %one : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
      %v = mem.view %a{view} -> tensor<8xf32>
      %z = {rebase} %v : (tensor<8xf32>) -> tensor<8xf32>
      %y = nn.sub %z, %two : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32>
    }}"""


def check(module, offset):
    inputs = [X, offset, np.ones(64, np.float32), np.full(8, 2, np.float32)]
    assert_gives(module, inputs, [X[offset // 4 :][:8] - 3])


def copies_within(module, device):
    """For each copy within `device`, whether it is made only at some offsets."""
    lowered = ir.run_passes(module, "builtin.module(lower-builtin)")
    copies = [op for op in ops_named(lowered, "rt.copy") if {value.device for value in op.operands} == {device}]
    return [op.parent_op.name == "scf.if" for op in copies]


@pytest.mark.parametrize(("offset", "copies"), [(0, []), (64, []), (16, [False])])
def test_the_host_copies_only_where_alignment_is_lost(offset, copies):
    module = planned(program(offset))
    assert copies_within(module, "cpu:0") == copies
    assert not ops_named(module, "memref.alloc")
    check(module, offset)


def test_the_host_decides_on_a_run_time_offset_as_it_runs():
    module = planned(program(None))
    assert copies_within(module, "cpu:0") == [True]
    for offset in (0, 64, 20):
        check(module, offset)


@pytest.fixture
def device_copies():
    ir.api.load_plugin(LATE_DEVICE)
    (log,) = [m.COPIES_WITHIN for m in list(sys.modules.values()) if getattr(m, "__file__", "") == str(LATE_DEVICE)]
    log.clear()
    return log


@pytest.mark.parametrize("rebase", ["mem.ensure_zero_offset", "mem.view"], ids=["written", "inserted"])
@pytest.mark.parametrize("is_known", [True, False], ids=["known", "run-time"])
@pytest.mark.parametrize(("offset", "copied"), [(0, []), (32, [32]), (4, [32])])
def test_an_opaque_device_copies_once_at_any_offset_but_zero(device_copies, rebase, is_known, offset, copied):
    check(planned(program(offset if is_known else None, rebase), "", "late"), offset)
    assert device_copies == copied


@needs_opencl
@pytest.mark.parametrize(
    ("offset", "rebase", "copies"),
    [
        (0, "mem.ensure_zero_offset", []),
        (128, "mem.ensure_zero_offset", [False]),
        (4, "mem.view", [False]),
        (None, "mem.ensure_zero_offset", [True]),
    ],
)
def test_opencl(offset, rebase, copies):
    module = planned(program(offset, rebase), "", "opencl")
    assert copies_within(module, "opencl:0") == copies
    assert not ops_named(module, "memref.alloc")
    for each in (0, 36) if offset is None else (offset,):
        check(module, each)


def test_it_is_inserted_for_a_back_end_on_the_host_that_needs_alignment():
    text = """func.func @main(%x: tensor<64xf32>) -> tensor<8xf32> {
      %a = nn.add %x, %x : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
      %v = mem.view %a {shape = [8], byte_offset = 64} : (tensor<64xf32>) -> tensor<8xf32>
      %y = nn.neg %v : (tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    module = planned(text, "pools=sram:4096", target="sram_only")
    assert copies_within(module, "cpu:0") == [False]
    assert_gives(module, [X], [-2 * X[16:24]])
