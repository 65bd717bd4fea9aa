"""A short run. `python -m tests.support.random_graphs 0 9999` is a long one."""

import ctypes

import pytest
from support.effort import effort
from support.guards import guarded
from support.onnx_graphs import host_kernels
from support.random_graphs import case, check


@pytest.mark.parametrize("seed", range(effort(20, 60)))
def test_jit_interpreter_and_peer_agree(seed):
    check(seed)


@pytest.mark.parametrize("offset", [-1, 10])
def test_guards_notice_a_stray_write(offset):
    with pytest.raises(AssertionError, match="guard byte"), guarded() as guards:
        ctypes.memset(guards.allocate(10).ctypes.data + offset, 0, 1)


def test_the_networks_reach_the_tuned_kernels():
    kernels = {kernel for seed in range(1, 60, 2) for kernel in host_kernels(case(seed)[0])}
    assert kernels >= {"attention", "chain", "product", "rows", "winograd", "integer_depthwise"}
