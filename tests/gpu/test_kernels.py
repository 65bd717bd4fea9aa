"""The generator's PTX on the simulator, each buffer in an allocation of its exact size."""

import numpy as np
import pytest
from support import ptx_machine
from support.effort import effort
from support.gpu_cases import CASES, Graph, encoder, residual_network
from support.ptx_machine import SPACING

from ir.api import gpu
from ir.core.dtypes import to_dtype
from ir.core.types import F32, F64
from ir.dialects import nn
from ir.kernels.gpu import tiling


def generate(graph, multiprocessors=128):
    block = graph.module().block.first.regions[0].block
    return block, gpu.generate(block, lambda op, message: 77, multiprocessors)


def simulate(graph, edit=str):
    """The outputs, and the status."""
    block, program = generate(graph)
    entries = ptx_machine.parse(edit(gpu.to_ptx(program.kernels, "sm_75")))
    known = {**dict(zip(block.arguments, graph.arrays, strict=True)), gpu.STATUS: np.zeros(1, np.int32)}
    memory = {}
    for buffer in (gpu.STATUS, *program.lifetimes()):
        given = known.get(buffer, getattr(buffer, "constant", None))
        if given is None:
            memory[buffer] = np.full(getattr(buffer, "type", buffer).byte_size, 0xFF, np.uint8)
        else:
            memory[buffer] = np.array(given, order="C").reshape(-1).view(np.uint8)
    starts = {buffer: number * SPACING for number, buffer in enumerate(memory, 1)}
    by_start = {starts[buffer]: content for buffer, content in memory.items()}

    def find(address):
        return address - address % SPACING, by_start[address - address % SPACING]

    for kernel, buffers in program.launches:
        entry = entries[program.kernels[kernel]]
        ptx_machine.launch(entry, kernel.groups, kernel.threads, [starts[buffer] for buffer in buffers], find)
    outputs = [memory[y].view(to_dtype(y.element)).reshape(y.shape) for y in block.terminator.operands]
    return outputs, memory[gpu.STATUS].view(np.int32)[0]


def check(build, seed=0):
    graph = Graph(build, seed)
    outputs, status = simulate(graph)
    assert status == 0
    graph.check(outputs)


def schedules(build):
    return [launch.kernel.schedule for launch in generate(Graph(build))[1].launches]


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    check(CASES[name])


@pytest.mark.parametrize("tile", tiling.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_tile(tile, monkeypatch):
    monkeypatch.setattr(tiling, "choose", lambda sizes, *_: (tile, 2 if sizes.depth == 70 else 1))
    check(lambda g: [g.conv(g.input(1, 4, 12, 11), 131, 3), g.linear(g.input(133, 70), 130)])


def random_graph(g):
    def shuffled(x):
        return g(nn.Transpose, x, permutation=[1, 0, 2])

    values = [g.input(6, 6), g.input(6, 6)]
    steps = [
        lambda a, b: g(nn.Add, a, b),
        lambda a, b: g(nn.Mul, a, g(nn.Tanh, b)),
        lambda a, b: g(nn.Relu, a),
        lambda a, b: g(nn.Transpose, a, permutation=[1, 0]),
        lambda a, b: g(nn.MatMul, a, g(nn.Softmax, b, axis=0)),
        lambda a, b: g(nn.Sub, a, g(nn.Reduce, b, kind="max", axes=[1])),
        lambda a, b: g(nn.Slice, g(nn.Concat, [a, b], axis=1), starts=[5, 1], sizes=[6, 6], steps=[-1, 2]),
        lambda a, b: g(nn.Reshape, shuffled(g(nn.Reshape, a, shape=[2, 3, 6])), shape=[6, 6]),
    ]
    for _ in range(14):
        a, b = (values[-min(len(values), g.random.geometric(0.5))] for _ in range(2))
        values.append(steps[g.random.integers(len(steps))](a, b))
    return [values[-1], *(values[number] for number in g.random.integers(len(values), size=2))]


@pytest.mark.parametrize("seed", range(effort(4, 12)))
def test_random_graphs(seed):
    check(random_graph, seed)


def test_outputs_that_no_op_makes():
    check(lambda g: [x := g.input(5), x, g.weight(100), g.constant(2, F32)])


@pytest.mark.parametrize("size", [32, 40])
def test_a_choice_between_two_buffers(size):
    check(lambda g: g(nn.Select, g.given(np.arange(size) % 3 == 0), g.input(size), g.input(size)))


def test_long_chains_and_many_operands():
    def build(g):
        total = g.input(3, 3)
        for _ in range(150):
            total = g(nn.Add, g(nn.Transpose, total, permutation=[1, 0]), g.input(3, 3))
        return total

    check(build)
    launches = generate(Graph(build))[1].launches
    assert max(len(launch.buffers) for launch in launches) <= gpu.MOST_PARAMETERS


SPECIAL = np.array([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-40, 1e30, np.inf, -np.inf, np.nan], np.float32)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "pow"])
def test_functions_keep_their_relative_error(name):
    wide = np.geomspace(1e-20, 80, 2000, dtype=np.float32)
    x = np.concatenate([wide, -wide, np.linspace(-4, 4, 2001, dtype=np.float32), SPECIAL])
    if name == "pow":
        pairs = np.meshgrid(x, np.append(SPECIAL, np.float32([1.7, -0.3, 17])))
        graph = Graph(lambda g: g(nn.Pow, *map(g.given, pairs)))
    elif hasattr(nn, name.title()):
        graph = Graph(lambda g: g(getattr(nn, name.title()), g.given(x)))
    else:
        graph = Graph(lambda g: g(nn.Math, g.given(x), function=name))
    ((actual,), _), op = simulate(graph), graph.block.terminator.operands[0].producer
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, op.evaluate(*graph.arrays), rtol=8e-7, atol=1e-37)


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_an_index_out_of_range_is_reported_and_not_followed(index):
    assert simulate(Graph(lambda g: g(nn.Gather, g.input(5, 3), g.given(np.array([1, index])))))[1] == 77


def test_epilogues_and_producers_share_a_kernel():
    def gated(g):
        x = g.conv(g.input(1, 8, 9, 9), 8, 1)
        return g(nn.Add, g(nn.Mul, x, g(nn.Sigmoid, x)), g(nn.Exp, g.input(1, 8, 9, 9)))

    assert schedules(gated) == ["gemm"]
    assert schedules(CASES["movement"]) == ["map"]
    assert schedules(CASES["split_sum"]) == ["map", "gemm", "sum_splits"]
    assert schedules(CASES["depthwise"]) == ["depthwise"] * 2
    whole = [schedule for schedule in schedules(residual_network) if schedule != "sum_splits"]
    assert whole == ["gemm", "map", "gemm", "gemm", "gemm", "gemm", "reduce", "gemm"]


def test_equal_kernels_are_made_once():
    one, three = (generate(Graph(lambda g, layers=layers: encoder(g, layers=layers)))[1] for layers in (1, 3))
    assert len(three.kernels) == len(one.kernels) < len(one.launches) < len(three.launches) / 2


def test_small_layers_are_split_to_fill_the_device():
    graph = Graph(lambda g: g.conv(g.input(1, 512, 7, 7), 512, 3))
    assert generate(graph, 128)[1].launches[0].kernel.groups >= 100
    assert len(generate(graph, 1)[1].launches) == 1


def test_long_rows_are_split_to_fill_the_device():
    assert schedules(CASES["long_reductions"]) == ["reduce_parts", "reduce"] * 4
    graph = Graph(lambda g: g(nn.Reduce, g.input(1 << 21), kind="add", axes=[0]))
    assert generate(graph, 128)[1].launches[0].kernel.groups >= 128


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g: g(nn.Cast, g.input(3), to=F64), "no f64 arithmetic"),
        (lambda g: g(nn.Math, g.input(3), function="sin"), "no 'sin' function"),
        (lambda g: g(nn.Rem, g.input(3), g.input(3)), "no remainder of floats"),
        (lambda g: g(nn.Relu, g.input(0, 3)), "not 0"),
        (lambda g: g(nn.Broadcast, g.input(1), shape=[1 << 31]), "not 2147483648"),
        (lambda g: g(nn.Concat, [g.input(1) for _ in range(49)], axis=0), "at most 48 tensors"),
        (lambda g: g(nn.Cumulative, g.input(3), kind="add", axis=0), "does not compute each element by itself"),
    ],
)
def test_refusals(build, reason):
    assert reason in gpu.refusal(Graph(build).block.terminator.operands[0].producer)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [("bar.sync", "// ", "race"), ("min.u32", "max.u32", "beyond"), ("fma.rn", "fma.rz", "unknown")],
)
def test_the_simulator_catches_broken_kernels(before, after, complaint):
    with pytest.raises(AssertionError, match=complaint):
        simulate(Graph(lambda g: g.linear(g.input(35, 33), 67)), lambda ptx: ptx.replace(before, after))
