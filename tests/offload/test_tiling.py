"""Steps as tiles of a local memory."""

import random
import subprocess

import ml_dtypes
import numpy as np
import pytest
from support.effort import effort
from support.layers import Network, assert_close
from support.offloading import left_to_host, network_of, run_network
from support.tile_engines import Log, patterns, simulated

import ir
from ir import api
from ir.api import nn


def random_memory(draw):
    granule = tuple(draw.choice([1, 1, 2, 4]) for _ in range(3))
    return api.LocalMemory(
        draw.choice([6000, 9000, 20000]),
        granule=granule,
        largest=tuple(draw.choice([None, None, 2 * least + 3]) for least in granule),
        alignment=draw.choice([4, 32]),
        channels_last=draw.random() < 0.5,
        transfer_axes=draw.randint(1, 4),
    )


def broadcast_input(n, draw, shape):
    shape = [draw.choice([1, size]) for size in shape][draw.randint(0, len(shape)) :]
    return draw.choice([n.input, n.weights])(*shape)


def random_window(draw):
    rank = draw.choice([1, 2, 2, 3])
    most = 3 if rank < 3 else 2
    size, stride, dilation = (tuple(draw.randint(1, limit) for _ in range(rank)) for limit in (most, 3, most - 1))
    image = [draw.randint(5, (90, 18, 7)[rank - 1]) for _ in range(rank)]
    return image, {"size": size, "stride": stride, "dilation": dilation}


def random_pads(draw, window, most):
    return tuple(draw.randint(0, most(size)) for size in window["size"] * 2)


def matmul(n, draw):
    rows, depth, columns = (draw.randint(1, 70) for _ in range(3))
    batches = draw.choice([((), ()), ((3,), ()), ((2, 1), (3,)), ((), (2,))])
    product = n.build(nn.MatMul, n.input(*batches[0], rows, depth), n.input(*batches[1], depth, columns))
    return n.relu(n.build(nn.Add, product, broadcast_input(n, draw, product.shape)))


def convolution(n, draw):
    image, window = random_window(draw)
    groups, depth, columns = draw.choice([(1, 21, 13), (1, 1, 1), (3, 5, 6), (11, 1, 1), (4, 1, 2)])
    x, pad = n.input(draw.randint(1, 2), groups * depth, *image), random_pads(draw, window, lambda size: size + 2)
    y = n.conv(x, groups * columns, groups=groups, pad=pad, bias=draw.random() < 0.5, **window)
    return n.build(nn.Mul, broadcast_input(n, draw, y.shape), y)


def pool(n, draw):
    image, window = random_window(draw)
    kind, options = draw.choice([(nn.MaxPool, {}), (nn.AveragePool, {"count_include_pad": draw.random() < 0.5})])
    x, pad = n.input(2, draw.randint(1, 9), *image), random_pads(draw, window, lambda size: size - 1)
    return n.build(nn.Neg, n.pool(kind, x, pad=pad, **window, **options))


def reduction(n, draw):
    x = n.input(*(draw.randint(2, 19) for _ in range(draw.randint(1, 4))))
    axes = sorted(draw.sample(range(len(x.shape)), draw.randint(1, len(x.shape))))
    y = n.build(nn.Reduce, x, kind=draw.choice(["max", "mean"]), axes=axes)
    return n.build(nn.Sub, y, broadcast_input(n, draw, y.shape))


def chain(n, draw):
    x = n.input(*(draw.randint(1, 19) for _ in range(draw.randint(0, 3))))
    return n.build(nn.Sub, n.build(nn.Tanh, n.build(nn.Mul, x, broadcast_input(n, draw, x.shape))), x)


def integer_layer(n, draw):
    def codes(*shape):
        return n.random.integers(-128, 128, shape, np.int8)

    if draw.random() < 0.5:
        sums = n.build(nn.MatMul, n.input(values=codes(37, 301)), nn.constant(n.build, codes(301, 29)), zero_point=-7)
    else:
        x, weights = n.input(values=codes(1, 45, 11, 9)), nn.constant(n.build, codes(7, 45, 3, 3))
        sums = n.build(nn.Conv, x, weights, None, pads=(1, 2, 0, 1), zero_point=9)
    return n.build(nn.Requantize, sums, nn.constant(n.build, np.float32(1e-3)), None, to=api.types.I8)


KINDS = [matmul, convolution, pool, reduction, chain, integer_layer]


@pytest.mark.parametrize("kind", KINDS)
def test_random_steps_match_the_interpreter(plug, kind):
    for seed in range(effort(2, 4) if kind is integer_layer else effort(5, 12)):
        draw = random.Random(seed)
        backend = simulated(random_memory(draw), name=f"tiled{seed}")
        plug(backend)
        network = network_of(lambda n, draw=draw: kind(n, draw))
        model = ir.compile(network.module, backend.name, threads=1)
        assert left_to_host(model.report) == [], seed
        assert_close(
            model.run(network.inputs),
            ir.interpret(network.module, network.inputs),
            0 if kind is integer_layer else 2e-5,
        )


def test_tiles_are_read_from_the_layout_that_a_pattern_asks_for(plug):
    def layers(n):
        x = n.relu(n.conv(n.input(2, 5, 13, 11), 9, size=3, pad=1))
        return n.pool(nn.MaxPool, n.build(nn.Mul, n.conv(x, 9, size=2), n.input(9, 1, 10)), 3, stride=2)

    memory = api.LocalMemory(4096, channels_last=True)
    plug(simulated(memory, patterns=patterns(memory, layouts=api.CHANNELS_LAST)))
    assert {kind for kind, _ in left_to_host(run_network(network_of(layers), "tiled").report)} == {"nn.transpose"}
    plug(simulated(memory, name="blocked", patterns=patterns(memory, layouts=api.Layout(tiles={1: 4}))[:1]))
    reasons = [reason for _, reason in left_to_host(run_network(network_of(layers), "blocked").report)]
    assert all("has tiles of its own" in reason for reason in reasons)


def product(rows, depth, columns, dtype=np.float32):
    return network_of(lambda n: n.build(nn.MatMul, n.input(rows, depth), n.weights(depth, columns)), dtype=dtype)


def test_transfers_overlap_with_partial_sums(plug):
    plug(backend := simulated(api.LocalMemory(8192, granule=(8, 8, 8))))
    run_network(product(40, 400, 40), "tiled")
    assert backend.counts["partial"] > 0 and backend.counts["overlapped"] >= backend.counts["tiles"] - 2


def test_halves_are_summed_in_f32(plug):
    plug(simulated(api.LocalMemory(2048)))
    n = Network(ml_dtypes.bfloat16)
    n.returning(n.build(nn.MatMul, *(n.input(values=np.ones(shape, n.dtype)) for shape in ((9, 4096), (4096, 9)))))
    assert (ir.compile(n.module, "tiled")(*n.inputs.values()) == 4096).all()


@pytest.mark.parametrize("shape", [(24, 16, 24), (2000, 16, 16), (16, 16, 2000)])
def test_a_tensor_that_can_stay_is_loaded_once(plug, shape):
    plug(backend := simulated(api.LocalMemory(16384)))
    network, (rows, depth, columns) = product(*shape), shape
    ir.compile(network.module, "tiled").run(network.inputs)
    assert backend.counts["bytes"] == 4 * (rows * depth + depth * columns + rows * columns)


def test_a_large_product_moves_nearly_the_least_that_any_tiles_could(plug):
    size, memory, extents = 256, 1 << 16, range(16, 257, 16)
    plug(backend := simulated(api.LocalMemory(memory, granule=(16, 16, 16))))
    network = product(size, size, size)
    ir.compile(network.module, "tiled").run(network.inputs)
    fitting = [(m, n) for m in extents for n in extents if 4 * (3 * m * n + 2 * 16 * (m + n)) <= memory]
    least = min(4 * size * size * (1 + -(-size // m) + -(-size // n)) for m, n in fitting)
    assert backend.counts["bytes"] <= 1.1 * least


DECLINED = {
    "its smallest tiles need 3,216 bytes of local memory, and there are 1,024": (
        lambda n: n.pool(nn.MaxPool, n.input(1, 2, 21, 21), 20)
    ),
    "it cannot broadcast a product to a larger shape": (
        lambda n: n.build(nn.Add, n.build(nn.MatMul, n.input(1, 4), n.weights(4, 5)), n.input(3, 5))
    ),
    "tiles can compute elementwise ops after nn.matmul, but not before it": (
        lambda n: n.build(nn.MatMul, n.relu(n.input(3, 4)), n.weights(4, 5))
    ),
    "nn.softmax cannot be tiled": lambda n: n.build(nn.Softmax, n.input(3, 4), axis=1),
}


def test_what_cannot_be_tiled_is_declined_with_the_reason(plug):
    check = api.LocalMemory(1024).check
    chains = [(nn.Add, nn.MatMul), (nn.MatMul, nn.Relu), (nn.MaxPool | nn.Softmax,)]
    plug(simulated(api.LocalMemory(1024), patterns=[api.pattern("p", *each, check=check) for each in chains]))
    report = run_network(network_of(*DECLINED.values()), "tiled").report
    assert {reason for _, reason in left_to_host(report)} == set(DECLINED)


def test_an_unchecked_step_that_does_not_fit_is_an_error(plug):
    plug(simulated(api.LocalMemory(16), patterns=[api.pattern("any", nn.MatMul)]))
    with pytest.raises(ir.Error, match=r"cannot tile .* which the pattern's check should decline: its smallest tiles"):
        ir.compile(product(4, 4, 4).module, "tiled")


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"granule": 32}, {"granule": (1, 0, 1)}, {"largest": (1, 1, 0)}, {"transfer_axes": 1.5}]
)
def test_a_bad_description_is_refused(options):
    with pytest.raises(api.Error, match=f"'{next(iter(options))}' of a LocalMemory must be"):
        api.LocalMemory(**{"size": 1024} | options)


def tilings_of(plug, memory, network, name):
    found = []

    def codegen(self, region):
        found.extend(map(memory.tile, region.steps))
        return api.PythonFunction(print)

    plug(simulated(memory, name=name, codegen=codegen))
    ir.run_passes(network.module, f"builtin.module(partition{{target={name}}},place-devices,compile-regions)")
    return found


def moved_bytes(lines):
    """The lines, with each run of transfers as the pairs of addresses in it. C joins fewer axes than a run can."""
    pairs = []
    for line in lines:
        kind, *numbers = line.split()
        if kind == "move":
            shape, *strides = np.array(numbers[2:], int).reshape(3, -1)
            pairs.append(
                (np.array(strides) @ np.indices(shape).reshape(len(shape), -1)).T + list(map(int, numbers[:2]))
            )
        else:
            yield np.concatenate(pairs).tobytes() if pairs else None, line
            pairs = []


@pytest.mark.skipif(bool(api.missing_compiler()), reason="needs a C compiler")
def test_c_takes_the_same_actions_as_a_run(plug, tmp_path):
    ran, statements = Log(), []
    for seed in range(18):
        draw = random.Random(100 + seed)
        network = network_of(lambda n, seed=seed, draw=draw: KINDS[seed % len(KINDS)](n, draw))
        for tiling in tilings_of(plug, random_memory(draw), network, f"tiled{seed}"):
            tiling.run(ran)
            statements += tiling.c_statements(Log())
    source = "\n".join(["#include <stddef.h>", "#include <stdio.h>", "int main(void) {", *statements, "}"])
    subprocess.run(["cc", "-Wall", "-Werror", "-xc", "-", "-o", tmp_path / "log"], input=source, text=True, check=True)
    printed = subprocess.run([tmp_path / "log"], capture_output=True, text=True, check=True).stdout
    assert len(ran.lines) > 1000
    assert list(moved_bytes(printed.splitlines())) == list(moved_bytes(ran.lines))


def test_c_does_not_grow_with_the_number_of_tiles(plug):
    memory = api.LocalMemory(4096, granule=(8, 8, 8))
    (tiling,) = tilings_of(plug, memory, product(1001, 1001, 1001), "tiled")
    assert len(tiling.c_statements(Log())) < 100


def test_slips_in_an_engine_that_writes_c_are_named(plug):
    (tiling,) = tilings_of(plug, api.LocalMemory(4096), product(100, 1000, 100), "tiled")
    branching = type("Engine", (Log,), {"compute": lambda self, tile: "finish();" if tile.is_last else ""})
    with pytest.raises(api.Error, match="changes from tile to tile, so only the generated C can use it"):
        tiling.c_statements(branching())
    with pytest.raises(api.Error, match="'append' must return a C statement or a list of them, not None"):
        tiling.c_statements(type("Engine", (Log,), {"compute": [].append})())
