"""The `dnnl` back end."""

import json
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import kernel_cases
from support.c_programs import Library
from support.effort import effort
from support.isolation import outcomes
from support.kernel_cases import convolution, pooling, residual
from support.layers import Network, assert_close
from support.offloading import EXAMPLES, left_to_host, network_of, run_network, run_program

import ir
from ir import text
from ir.backends.dnnl import Dnnl
from ir.dialects import nn

needs_dnnl = pytest.mark.skipif(Dnnl().missing() is not None, reason="needs the extra 'dnnl'")

WHOLLY_TAKEN = [
    *("strided pointwise", "dilated", "one axis", "three axes", "narrow groups", "depth multiplier", "depthwise"),
    *("max pool", "average pool", "large pool", "stem", "strided inverted residual", "batched matmul", "tall matmul"),
]


@needs_dnnl
@pytest.mark.parametrize("name", WHOLLY_TAKEN)
def test_layers(name):
    assert left_to_host(run_network(kernel_cases.network(name), "dnnl", threads=2).report) == []


def tangle(n, seed, layers=14):
    """Layers that feed each other at random, so that their layouts meet in every way."""
    draw = random.Random(seed)
    channels, size = draw.choice((3, 8, 12, 16, 20, 32)), draw.choice((4, 7))
    values = [n.input(draw.choice((1, 2)), channels, size, size)]
    activations = (
        lambda y: y,
        n.relu,
        lambda y: n.build(nn.Clamp, y, low=-0.5, high=0.75),
        lambda y: n.build(nn.Gelu, y, approximate=draw.random() < 0.5),
        lambda y: n.build(draw.choice((nn.Sigmoid, nn.Tanh)), y),
    )
    for _ in range(layers):
        x, other = draw.choice(values[-2:]), draw.choice(values[-4:])
        kind = draw.choice(("conv", "conv", "conv", "pool", "matmul"))
        if kind == "conv":
            window = draw.choice((1, 3))
            groups = draw.choice([count for count in (1, 1, 1, 4, channels) if channels % count == 0])
            y = n.conv(x, channels, window, pad=window // 2, groups=groups, bias=draw.random() < 0.7)
        elif kind == "pool":
            y = n.pool(draw.choice((nn.MaxPool, nn.AveragePool)), x, 3, pad=1)
        else:
            y = n.linear(x, size) if draw.random() < 0.7 else n.build(nn.MatMul, n.weights(size, size, scale=0.3), x)
        if kind != "pool" and draw.random() < 0.6:
            y = n.build(nn.Add, *draw.sample((y, other), 2))
        values.append(draw.choice(activations)(y))
    return n.returning(values[-1], *draw.sample(values[1:-1], 2))


@needs_dnnl
@pytest.mark.parametrize("seed", range(effort(4, 10)))
def test_layouts_and_sums_in_place(seed):
    assert left_to_host(run_network(tangle(Network(), seed), "dnnl", threads=1 + seed % 2).report) == []


@needs_dnnl
def test_a_reshape_inside_a_region_reads_rows_and_not_onednns_layout():
    def layers(n):
        x = n.conv(n.input(1, 16, 6, 6), 32, size=3)
        return n.linear(n.reshape(n.conv(n.reshape(x, 1, 8, 8, 8), 24), 24, 64), 10)

    assert left_to_host(run_network(network_of(layers), "dnnl").report) == []


@needs_dnnl
def test_weights_and_bias_that_the_region_computes():
    n = Network()
    weights, bias = n.conv(n.input(16, 3, 3, 3), 16), n.build(nn.Reduce, n.input(1, 16, 5, 5), kind="mean", axes=[2, 3])
    y = n.build(nn.Conv, n.input(1, 16, 6, 6), weights, None, strides=[1, 1], dilations=[1, 1], pads=[0] * 4)
    assert left_to_host(run_network(n.returning(n.build(nn.Add, y, bias)), "dnnl").report) == []


@needs_dnnl
def test_one_number_as_a_bias():
    network = network_of(
        lambda n: n.relu(n.build(nn.Add, n.build(nn.MatMul, n.input(2, 3, 4), n.weights(4, 5)), n.weights())),
        lambda n: n.build(nn.Add, n.build(nn.MatMul, n.input(3, 4), n.input(4, 5)), n.weights(1, 1)),
    )
    assert left_to_host(run_network(network, "dnnl").report) == []


LIMITS = {
    "a window lies wholly in the padding": pooling(nn.MaxPool, (1, 2, 4, 4), size=2, pad=2),
    "oneDNN has no primitive for this window": (
        lambda n: n.pool(nn.AveragePool, n.input(1, 8, 1, 9), 3, pad=2, dilation=2)
    ),
    "4 spatial axes are over the limit of 3": convolution((1, 2, 3, 3, 3, 3), 2),
    "the only reduction that it takes is the mean over all spatial axes": (
        lambda n: n.build(nn.Reduce, n.input(2, 3, 4), kind="mean", axes=[1])
    ),
    "it can add one bias for each channel, and one tensor of the result's shape": (
        lambda n: n.build(nn.Add, n.conv(n.input(1, 2, 4, 4), 3), n.input(4, 4))
    ),
    "a post-op cannot broadcast its result to a larger shape": (
        lambda n: n.build(nn.Add, n.conv(n.input(1, 2, 4, 4), 3), n.input(2, 3, 4, 4))
    ),
}


@needs_dnnl
def test_long_sums_are_left_to_the_host():
    network = network_of(
        lambda n: n.build(nn.MatMul, n.input(1, 16385), n.weights(16385, 1)),
        lambda n: n.build(nn.Reduce, n.input(1, 2, 129, 128), kind="mean", axes=[2, 3]),
        convolution((1, 2000, 3, 3), 2, size=3),
    )
    reasons = [reason for _, reason in left_to_host(run_network(network, "dnnl").report)]
    assert reasons.count("oneDNN would lose precision in a sum of more than 16384 terms") >= 3


@needs_dnnl
def test_limits_give_reasons():
    assert {reason for _, reason in left_to_host(run_network(network_of(*LIMITS.values()), "dnnl").report)} == {*LIMITS}
    report = run_network(network_of(convolution((1, 2, 4, 4), 2), dtype=np.float64), "dnnl").report
    assert left_to_host(report)[0] == ("nn.conv", "it takes only f32, not f64")


def odd_window(n, draw):
    """A pool or a convolution whose window may be larger than its image, and whose padding is uneven."""
    rank, kind = draw.choice((1, 2, 2, 3)), draw.choice((nn.MaxPool, nn.AveragePool, nn.AveragePool, nn.Conv))
    size, stride, dilation = ([draw.randint(1, most) for _ in range(rank)] for most in (4, 4, 3))
    spans = [(taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True)]
    pad = [draw.randrange(span) * (draw.random() < 0.7) for span in spans * 2]
    image = [
        max(draw.choice((1, 2, 3, 5, 9, 14)), span - pad[axis] - pad[rank + axis]) for axis, span in enumerate(spans)
    ]
    x = n.input(draw.choice((1, 2)), channels := draw.choice((1, 3, 8, 16, 24)), *image)
    if kind is nn.Conv:
        y = n.conv(x, channels * draw.choice((1, 2)), size, stride, pad, dilation, draw.choice((1, channels)))
    else:
        options = {"count_include_pad": draw.random() < 0.5} if kind is nn.AveragePool else {}
        y = n.pool(kind, x, size, stride, pad, dilation, **options)
    return n.build(nn.Tanh, y) if draw.random() < 0.3 else y


@needs_dnnl
@pytest.mark.parametrize("seed", range(effort(1, 2)))
def test_every_window_that_is_claimed_runs(seed):
    n, draw = Network(), random.Random(seed)
    report = run_network(n.returning(*(odd_window(n, draw) for _ in range(25))), "dnnl").report
    assert {op["backend"] for op in report["ops"]} == {"dnnl", "llvm"}


@needs_dnnl
def test_keep_nan_leaves_the_ops_that_would_lose_it_to_the_host():
    n = Network()
    values = np.zeros((1, 8, 6, 6), np.float32)
    values[0, 0, 0, 0] = np.nan
    y = n.conv(n.input(values=values), 8)
    n.returning(n.relu(n.conv(y, 8)), n.pool(nn.MaxPool, y, 2), n.build(nn.Clamp, n.conv(y, 8), low=0.0, high=6.0))
    report = run_network(n, {"kind": "dnnl", "keep_nan": True}).report
    assert sorted(kind for kind, _ in left_to_host(report)) == ["nn.clamp", "nn.max_pool", "nn.relu"]


@needs_dnnl
def test_a_model_runs_from_other_threads_than_the_one_that_loaded_it():
    network = network_of(residual((1, 20, 12, 12)), convolution((1, 12, 9, 9), 12, size=3, groups=4))
    model, expected = run_network(network, "dnnl", threads=2), ir.interpret(network.module, network.inputs)
    with ThreadPoolExecutor(2) as threads:
        for outputs in threads.map(model.run, [network.inputs] * 20):
            assert_close(outputs, expected)


@needs_dnnl
def test_a_model_runs_in_a_forked_child():
    network = network_of(residual((1, 32, 24, 24)))
    model = run_network(network, "dnnl", threads=2)
    ((_, outputs, failure),) = outcomes(model.run, [network.inputs], seconds=60)
    assert failure is None
    assert_close(outputs, model.run(network.inputs))


WATCHED = """
import json, os, sys, numpy as np, ir
before = len(os.listdir("/proc/self/task"))
model = ir.compile(sys.argv[1], "dnnl", threads=int(sys.argv[2]))
x = np.ones(model.interface.inputs[0].shape, np.float32)
model(x)
print("second run", flush=True)
model(x)
print(json.dumps([len(os.listdir("/proc/self/task")) - before, os.getenv("GOMP_SPINCOUNT")]))
"""


@needs_dnnl
@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_makes_nothing_and_reorders_only_at_the_edges(tmp_path, threads):
    text.save(network_of(residual((1, 32, 24, 24))).module, tmp_path / "model.mlir")
    command = (sys.executable, "-c", WATCHED, tmp_path / "model.mlir", threads)
    status, printed = run_program(*command, ONEDNN_VERBOSE="2", OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")
    assert status == 0, printed
    *events, last = printed.partition("second run\n")[2].splitlines()
    kinds = Counter((event.split(",")[1], event.split(",")[3]) for event in events)
    assert kinds == {("exec", "convolution"): 4, ("exec", "reorder"): 2}
    assert json.loads(last) == [threads - 1, None]


@needs_dnnl
def test_openmp_spins_briefly_unless_the_user_says_otherwise():
    command = ("ir-run", EXAMPLES / "layer.mlir", "--target", "dnnl", "--random-inputs")
    # The second run loads from the cache.
    for settings, count in (({}, 40000), ({}, 40000), ({"OMP_WAIT_POLICY": "passive"}, 0)):
        assert f"GOMP_SPINCOUNT = '{count}'" in run_program(*command, OMP_DISPLAY_ENV="verbose", **settings)[1]


@needs_dnnl
def test_an_older_cpu_chooses_other_layouts(tmp_path):
    text.save(tangle(Network(), seed=0, layers=25).module, tmp_path / "model.mlir")
    command = ("ir-run", tmp_path / "model.mlir", "--target", "dnnl", "--random-inputs", "--check")
    status, printed = run_program(*command, ONEDNN_MAX_CPU_ISA="SSE41")
    assert status == 0, printed


@needs_dnnl
def test_in_a_c_library(tmp_path):
    network = network_of(residual((1, 8, 6, 6)))
    text.save(network.module, tmp_path / "model.mlir")
    (found,) = Library(tmp_path / "model.mlir", tmp_path, devices=["dnnl"]).run(*network.inputs.values()).outputs
    assert_close({"out0": found}, ir.interpret(network.module, network.inputs))


@needs_dnnl
def test_ir_backend_check_passes(tmp_path):
    status, printed = run_program("ir-backend", "check", "dnnl", "--graphs", 15, folder=tmp_path)
    assert (status, "NOT TESTED" in printed) == (0, False), printed


def test_a_missing_library_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("DNNLROOT", str(tmp_path))
    with pytest.raises(ir.Error, match=r"not found in DNNLROOT .* pip install 'graft-ir\[dnnl\]'"):
        ir.compile(EXAMPLES / "layer.mlir", "dnnl")


def test_a_damaged_library_says_what_to_install(tmp_path, monkeypatch):
    for file in ("lib/libdnnl.so.3", "include/oneapi/dnnl/dnnl.h"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    monkeypatch.setenv("DNNLROOT", str(tmp_path))
    assert "oneDNN does not load" in Dnnl().missing()


def test_another_architecture_is_an_error(tmp_path):
    flags = ("--target", "dnnl,cortex-m4", "--name", "layer", "-o", tmp_path)
    status, printed = run_program("ir-compile", EXAMPLES / "layer.mlir", *flags)
    assert (status, "oneDNN, which is not for cortex-m4" in printed) == (1, True), printed
