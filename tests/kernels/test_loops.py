"""Each way in which the general loops fill a vector, against the interpreter. Sizes leave ragged ends."""

import numpy as np
import pytest
from support.layers import Network, assert_close

import ir
from ir.dialects import nn
from ir.rewrite import manager
from ir.target.host import native_machine

TARGETS = ["llvm", *["x86-64-v3", "x86-64"] * native_machine().has("avx2")]


def transposes(n):
    x = n.input(2, 19, 3, 141)
    return n.transpose(n.relu(x), 0, 3, 2, 1), n.transpose(x, 2, 1, 0, 3), n.transpose(x, 3, 0, 1, 2)


def interleaved(n):
    """Vectors start at other places in a pixel, until the pattern repeats."""
    planes, pixels = n.input(3, 67), n.input(67, 5)
    return n.transpose(planes, 1, 0), n.transpose(pixels, 1, 0), n.build(nn.Mul, pixels, n.input(67, 1))


def strided(n):
    x = n.input(2, 131)
    slices = [(0, 66, 2), (130, 131, -1), (1, 44, 3), (129, 33, -4)]
    return [n.build(nn.Slice, x, starts=[0, at], sizes=[2, size], steps=[1, step]) for at, size, step in slices]


def padded(n):
    """The first and last vectors reach outside the input, and one input is shorter than a vector."""
    wide = n.build(nn.Pad, n.relu(n.input(3, 37)), low=[1, 3], high=[0, 21], value=7.0)
    short = n.build(nn.Pad, n.input(5), low=[18], high=[18], value=1.0)
    picked = n.build(nn.Gather, n.input(9), n.input(values=np.arange(27) % 9))
    return wide, short, n.build(nn.Pad, picked, low=[2], high=[2])


def short_reductions(n):
    shapes = [(41, 1, 2), (41, 1, 7), (5, 3, 3), (5, 7, 7), (3, 2, 77)]
    return [n.build(nn.Reduce, n.input(*shape), kind=kind, axes=[1, 2]) for shape in shapes for kind in ("add", "min")]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", [transposes, interleaved, strided, padded, short_reductions])
def test_every_vector_width(case, target):
    n = Network()
    n.returning(*case(n)).check(target, threads=2)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8])
@pytest.mark.parametrize("case", [transposes, interleaved, padded])
def test_other_element_types(case, dtype):
    n = Network(dtype)
    n.returning(*case(n)).check(tolerance=2e-3)


@pytest.mark.parametrize("case", [interleaved, strided, padded])
def test_no_vector_reaches_outside_a_buffer(case):
    """The interpreter checks the bounds of each load."""
    n = Network()
    n.returning(*case(n))
    expected = ir.interpret(n.module, n.inputs)
    manager.run(n.module, "builtin.module(fuse,legalize)")
    assert_close(ir.interpret(n.module, n.inputs), expected)
