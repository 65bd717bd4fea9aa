"""ONNX models with open dimensions. `python -m tests.support.random_open_graphs 0 999` is a long run."""

import zlib
from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto
from support import open_graphs, open_node_tests, random_open_graphs
from support.effort import effort
from support.node_tests import PASSING, load_cases
from support.onnx_graphs import run_peer
from support.open_graphs import END, OpenGraph

import ir
from ir.core import metadata
from ir.core.sizes import Dimension, SizeFacts, UnknownSize, equal, minimum, named
from ir.core.sizing import dimensions_of
from ir.dialects import size
from ir.importers.onnx import import_model
from ir.passes.canonicalize import Canonicalize
from ir.rewrite.passes import DEFAULT_PIPELINE


def canonical(model, shapes=None, **dims):
    module = import_model(model, shapes, dims=dims)
    Canonicalize().run(module)
    return module


def ops_of(module):
    return Counter(op.name for op in module.walk() if op.name.startswith("nn.") and op.name != "nn.constant")


def checks_of(module):
    return [(str(op.condition), op.assumed) for op in module.find_all(size.Require)]


def shapes_of(module):
    signature = metadata.signature_of(module)
    return [[tuple(map(str, port.type.shape)) for port in ports] for ports in (signature.inputs, signature.outputs)]


def agrees(model, module, feeds):
    for found, wanted in zip(ir.interpret(module, feeds).values(), run_peer(model, feeds), strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("seed", [0, 3, 11, 417, *effort([], [13, 14, 15, 16, 19, 23, 24, 29])])
def test_random_graphs_agree_with_the_peer_at_several_sizes(seed):
    stages = DEFAULT_PIPELINE if seed == 11 else ("canonicalize", "fuse")
    assert random_open_graphs.check(seed, (*stages, "jit")) > 0


def test_a_sample_of_node_tests_with_open_axes():
    cases = load_cases(skip=("lppool", "maxpool", "averagepool"))
    names = [name for name in PASSING.read_text().split() if name in cases and zlib.crc32(name.encode()) % 64 == 0]
    outcomes = Counter(open_node_tests.check(cases[name], tries=1) for name in names)
    assert outcomes["passed"] >= 0.9 * len(names) > 15


def test_axes_without_a_meaningful_name_get_their_own():
    g = OpenGraph()
    inputs = [g.open_input("?", None), g.open_input("?", -1), g.open_input("side", "side")]
    module = import_model(g.model(*map(g.Relu, inputs)), dims={})
    assert shapes_of(module)[0] == [("x0_0", "x0_1"), ("x1_0", "x1_1"), ("side", "x2_1")]


def test_bounds_and_typical_values():
    g = OpenGraph()
    inputs = [g.open_input("n", 3, "h", "w"), g.open_input("n", "s", dtype=np.int64), g.open_input("n", "audio")]
    module = import_model(g.model(*map(g.floats, inputs)), dims={"s": (1, 50)})
    assert [each.likely for each in dimensions_of(module)] == [1, 256, 256, 50, 16000]
    assert Dimension("s", 1, 50, 128) in dimensions_of(module)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"lenght": (1, 2)}, "no such dimension; did you mean 'length'"),
        ({"length": (3, 2)}, "must rise"),
        ({"length": 3}, "must be two integers"),
    ],
)
def test_bad_bounds(dims, message):
    g = OpenGraph()
    with pytest.raises(ir.Error, match=message):
        import_model(g.model(g.Relu(g.open_input("length"))), dims=dims)


@pytest.mark.parametrize(
    ("label", "shown", "high"),
    [("total", "total", 40), ("past + new", "new + past", None), ("past + 1", "'past + 1'", 40)],
)
def test_a_mask_over_past_and_new_is_solved(label, shown, high):
    """Exporters also label it "past + 1" where any number of tokens may be new."""
    g = OpenGraph()
    joined, mask = g.Concat(g.open_input("past"), g.open_input("new"), axis=0), g.open_input(label)
    model = g.model(g.Mul(joined, mask), g.Relu(mask))
    module = canonical(model, past=(0, 32), new=(1, 8))
    assert shapes_of(module) == [[("past",), ("new",), (shown,)], [("new + past",)] * 2]
    assert {each.name: each.high for each in dimensions_of(module)}.get(label) == high
    agrees(model, module, g.feeds_for(past=3, new=2, **{label: 5}))


def test_an_op_forces_a_name_to_a_number():
    g = OpenGraph()
    x = g.open_input("batch", "width")
    model = g.model(g.MatMul(x, g.weights(5, 3)), g.Relu(x))
    module = canonical(model)
    assert (shapes_of(module)[1][1], checks_of(module)) == (("batch", "5"), [("width == 5", False)])
    with pytest.raises(ir.RunError, match=r"node 'matmul_0'.*'width' is 4"):
        ir.interpret(module, g.feeds_for(batch=1, width=4))


def test_a_table_of_positions_bounds_the_length():
    g = OpenGraph()
    x = g.open_input("length", 4)
    model = g.model(g.Add(x, g.Slice(g.normal(20, 4), [0], g.size(x, 0), [0])))
    assert checks_of(canonical(model)) == [("20 >= length", False)]
    assert ops_of(canonical(model)) == {"nn.slice": 1, "nn.add": 1}
    assert checks_of(canonical(model, length=(0, 16))) == []


def test_what_onnx_leaves_open_is_only_assumed(tmp_path):
    g = OpenGraph()
    a, b = g.open_input("m", 2), g.open_input("n", 2)
    model = g.model(g.Add(a, b), g.Squeeze(a))
    assert checks_of(canonical(model))[0] == ("m == n", True)
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    compiled = ir.compile(path)
    for m, n in (3, 3), (1, 3), (3, 1), (1, 1):
        feeds = g.feeds_for(m=m, n=n)
        for found, wanted in zip(compiled.run(feeds).values(), run_peer(model, feeds), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda g, n: g.Div(g.Add(n, [3]), [4]), "(n + 3) // 4"),
        (lambda g, n: g.Mod(g.Neg(n), [4]), None),
        (lambda g, n: g.Div(g.Sub([40], n), [3]), None),
        (lambda g, n: g.Where(g.Equal(n, [-1]), [1], n), "n"),
        (lambda g, n: g.Where(g.Less(n, [5]), g.Mul(n, n), n), None),
        (lambda g, n: g.Min(g.Max(n, [2]), [END]), "max(2, n)"),
        (lambda g, n: g.ReduceProd(g.list(n, 3, n)), "3 * n * n"),
        (lambda g, n: g.Floor(g.Mul(g.floats(n), 0.5)), "n // 2"),
        (lambda g, n: g.Ceil(g.Div(g.floats(n), 7.0)), "(n + 6) // 7"),
        (lambda g, n: g.Mul(g.floats(n), 0.6), "(3 * n) // 5"),
        (lambda g, n: g.Cast(n, to=TensorProto.INT32), "n"),
    ],
)
def test_shape_arithmetic_folds(formula, expected):
    g = OpenGraph()
    count = g.Cast(formula(g, g.Shape(g.open_input("n"))), to=TensorProto.INT64)
    model = g.model(g.ConstantOfShape(count))
    module = canonical(model, n=(0, 40))
    assert ops_of(module) == {"nn.broadcast": 1}
    assert expected is None or shapes_of(module)[1] == [(expected,)]
    for n in 0, 1, 4, 5, 10, 21, 40:
        agrees(model, module, g.feeds_for(n=n))


def test_a_scale_that_rounds_unevenly_is_left_to_the_run():
    g = OpenGraph()
    model = g.model(g.ConstantOfShape(g.Cast(g.Mul(g.floats(g.Shape(g.open_input("n"))), 0.7), to=TensorProto.INT64)))
    module = canonical(model)
    for n in 10, 90, 170, 350:
        agrees(model, module, g.feeds_for(n=n))


def _transformer(g):
    x = g.open_input("batch", "length", 8)
    return open_graphs.feed_forward(g, open_graphs.attention(g, x, 8), 8)


def _u_net(g):
    x = g.open_input("batch", 4, "height", "width")
    low = g.Conv(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), g.weights(4, 4, 3, 3), pads=[1] * 4)
    low = g.Relu(g.BatchNormalization(low, g.normal(4), g.normal(4), g.normal(4), 1 + abs(g.normal(4))))
    grown = g.ConvTranspose(low, g.weights(4, 4, 2, 2), strides=[2, 2]), g.Resize(low, None, np.float32([1, 1, 2, 2]))
    return g.InstanceNormalization(g.Concat(x, *grown, axis=1), g.normal(12), g.normal(12))


@pytest.mark.parametrize(
    ("network", "shape", "more"),
    [(_transformer, (2, 5, 8), {}), (_u_net, (2, 4, 6, 10), {"nn.ensure_shape": 1, "nn.broadcast": 2})],
)
def test_the_canonical_form_is_that_of_fixed_shapes(network, shape, more):
    g = OpenGraph(seed=3)
    model = g.model(network(g))
    assert ops_of(canonical(model)) == ops_of(canonical(model, {"x0": shape})) + Counter(more)


def test_a_u_net_names_the_side_that_does_not_halve():
    g = OpenGraph()
    module = canonical(g.model(_u_net(g)))
    with pytest.raises(ir.RunError, match=r"node 'concat_\d+'.*'width' is 7"):
        ir.interpret(module, g.feeds_for(batch=1, height=4, width=7))


def test_what_needs_a_number_names_its_node():
    g = OpenGraph()
    with pytest.raises(UnknownSize, match=r"DFT, 1 node \('dft_0'\).*samples"):
        import_model(g.model(g.DFT(g.open_input(1, "samples", 1))), dims={})


def test_facts_follow_from_conditions():
    n, m = named("n"), named("m")
    facts = SizeFacts([Dimension("m", 2, 9)]).given(equal(minimum(n, 512), n)).given((n + 1) // 2 >= 3)
    assert (facts.range_of("n"), facts.simplified(minimum(n + m, 600))) == ((5, 512), n + m)
    assert facts.refutes(equal(n, 1))
    assert not facts.proves(n >= m)
    assert not facts.refutes(n >= m)
    assert str(facts.restated(n // 4 >= 10)) == "n >= 40"
