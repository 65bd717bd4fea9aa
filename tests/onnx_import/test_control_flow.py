"""If and Loop: decided at run time where the shapes allow, and else inlined."""

from functools import partial

import numpy as np
import pytest
from onnx import helper, parser
from support.onnx_graphs import Edge, Graph, canonical_ops, check, run_peer
from support.upstream import as_branches, needs_mlir

import ir
from ir.importers.onnx import import_model

STEP, GOES_ON = Edge("step", (), np.dtype(np.int64)), Edge("goes_on", (), np.dtype(bool))


def subgraph(g, inputs, build):
    mark = len(g.nodes)
    outputs = build(*inputs)
    nodes, g.skipped = g.nodes[mark:], g.skipped + len(g.nodes) - mark
    del g.nodes[mark:]
    infos = [[edge._replace(shape=None if edge.shape else ()).info for edge in edges] for edges in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *infos)


def control(g, op, inputs, likes, **graphs):
    outputs = [like._replace(name=f"{op}_{len(g.nodes) + g.skipped}_{at}") for at, like in enumerate(likes)]
    g.nodes.append(
        helper.make_node(op, [each.name if each else "" for each in inputs], [y.name for y in outputs], **graphs)
    )
    return outputs


def check_all(model, trials, form="scf"):
    module = import_model(model) if form == "scf" else as_branches(import_model(model))
    compiled = ir.compile(module, threads=2)
    for feeds in trials:
        for results in (ir.interpret(module, feeds), compiled.run(feeds)):
            for found, wanted in zip(results.values(), run_peer(model, feeds), strict=True):
                np.testing.assert_allclose(found, wanted, 1e-5, 1e-5, strict=True)


def test_if_runs_only_the_branch_that_is_taken():
    g = Graph()
    x, flag, index, weights = g.input(g.normal(3, 8)), g.input(True), g.input([0, 2, 1]), g.constant(g.normal(8, 8))
    then = subgraph(g, [], lambda: [g.MatMul(g.Gather(x, index), weights), g.Identity(x)])
    otherwise = subgraph(g, [], lambda: [g.Neg(x), g.Identity(g.constant(g.normal(3, 8)))])
    a, b = control(g, "If", [flag], [x, x], then_branch=then, else_branch=otherwise)
    model = g.model(g.Add(g.MatMul(a, weights), b), b)
    assert "scf.if" in [op.name for op in canonical_ops(model)]
    check_all(model, [g.feeds, g.feeds | {"x1": np.array(False), "x2": np.array([9, 9, 9])}])


@pytest.mark.parametrize("form", ["scf", pytest.param("cf", marks=needs_mlir)])
def test_loop_with_a_run_time_count_condition_and_nested_if(form):
    g = Graph()
    x, count, bound = g.input(g.normal(2, 8)), g.input(5), g.input(np.float32(1e9))

    def body(step, goes_on, a, b):
        then = subgraph(g, [], lambda: [g.Add(a, g.MatMul(g.Tanh(b), g.normal(8, 8)))])
        otherwise = subgraph(g, [], lambda: [g.Add(g.Mul(b, 2.0), x)])
        (c,) = control(g, "If", [g.Equal(g.Mod(step, 2), 0)], [x], then_branch=then, else_branch=otherwise)
        return [g.Less(g.ReduceMax(c, keepdims=0), bound), c, g.Identity(a)]

    graph = subgraph(g, [STEP, GOES_ON, x._replace(name="a"), x._replace(name="b")], body)
    model = g.model(*control(g, "Loop", [count, g.constant(True), x, g.Neg(x)], [x, x], body=graph))
    assert "scf.while" in [op.name for op in canonical_ops(model)]
    trials = [g.feeds, g.feeds | {"x1": np.array(0)}, g.feeds | {"x1": np.array(99), "x2": np.array(20, "f4")}]
    check_all(model, trials, form)


def growing_loop(g, count):
    x = g.input(g.normal(4))

    def body(step, goes_on, total):
        start = g.Unsqueeze(step, [0])
        return [g.Identity(goes_on), g.Concat(total, g.Slice(x, start, g.Add(start, 1)), axis=0)]

    graph = subgraph(g, [STEP, GOES_ON, x._replace(name="total")], body)
    return g.model(*control(g, "Loop", [count, g.constant(True), x], [x._replace(shape=None)], body=graph))


def test_a_loop_whose_shapes_change_with_a_known_and_a_run_time_count():
    g = Graph()
    check_all(growing_loop(g, g.constant(3)), [g.feeds])
    g = Graph()
    check_all(growing_loop(g, g.input(3)), [g.feeds, g.feeds | {"x0": np.array(9)}])


@pytest.mark.parametrize("count", [2, 12, 307])
def test_scan_outputs_of_a_loop_with_a_known_count(count):
    g = Graph()
    x = g.input(g.normal(2, 8))

    def body(step, goes_on, state):
        following = g.Tanh(g.Add(g.MatMul(state, g.normal(8, 8) / 4), x))
        return [g.Identity(goes_on), following, g.Neg(state), g.Mul(step, step)]

    graph = subgraph(g, [STEP, GOES_ON, x._replace(name="state")], body)
    likes = [x, x._replace(shape=None), STEP._replace(shape=None)]
    model = g.model(*control(g, "Loop", [g.constant(count), g.constant(True), x], likes, body=graph))
    assert len(canonical_ops(model)) < 100
    check_all(model, [g.feeds])


@pytest.mark.parametrize("count", [3, 40])
def test_scan_along_any_axis_in_either_direction(count):
    g = Graph()
    start, x = g.input(g.normal(5)), g.input(g.normal(5, count))

    def body(total, item):
        return [g.Add(g.Mul(total, 0.5), item), g.Sub(total, item)]

    graph = subgraph(g, [start._replace(name="total"), start._replace(name="item")], body)
    ways = {f"scan_{side}_{name}": [1] for side in ("input", "output") for name in ("axes", "directions")}
    model = g.model(*control(g, "Scan", [start, x], [start, x], body=graph, num_scan_inputs=1, **ways))
    assert ("scf.for" in [op.name for op in canonical_ops(model)]) == (count == 40)
    check_all(model, [g.feeds])


def test_a_loop_that_slices_by_its_step_is_unrolled():
    g = Graph()
    x = g.input(g.normal(9))

    def body(step, goes_on):
        return [g.Identity(goes_on), g.ReduceSum(g.Slice(x, [0], g.Unsqueeze(step, [0])))]

    graph = subgraph(g, [STEP, GOES_ON], body)
    model = g.model(*control(g, "Loop", [g.constant(9), g.constant(True)], [x._replace(shape=None)], body=graph))
    check_all(model, [g.feeds])


def test_the_last_state_alone_of_a_long_recurrent_layer():
    g = Graph(14)
    weights = g.normal(1, 24, 5) / 2, g.normal(1, 24, 8) / 4
    _, last = g.GRU(g.input(g.normal(500, 2, 5)), *weights, hidden_size=8, outputs=2)
    g.nodes[-1].output[0] = ""
    names = [op.name for op in canonical_ops(g.model(last))]
    assert "nn.scatter" not in names
    assert len(names) < 150
    check_all(g.model(last), [g.feeds])


def test_an_endless_loop_is_not_unrolled_for_ever():
    g = Graph()
    graph = subgraph(g, [STEP, GOES_ON], lambda step, goes_on: [g.Identity(goes_on), g.Identity(step)])
    model = g.model(*control(g, "Loop", [None, g.constant(True)], [STEP._replace(shape=None)], body=graph))
    with pytest.raises(ir.UnsupportedError, match="never ends"):
        import_model(model)


def parsed(signature, nodes):
    weights = (
        "float[4, 2] a = {1, 2, 3, 4, 5, 6, 7, 8}, float[3, 2] b = {1, 0, 0, 1, 1, 1}, int64 zero = {0}, bool no = {0}"
    )
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> graph {signature} <{weights}> {{ {nodes} }}')


def choice(then, otherwise, result="y", condition="c"):
    return f"""[choose_{result}] {result} = If<then_branch = t () => (float[?, ?] u{result}) {{ u{result} = {then} }},
        else_branch = e () => (float[?, ?] v{result}) {{ [second] v{result} = {otherwise} }}>({condition})"""


def runners(model, shapes):
    module = import_model(model, shapes)
    return partial(ir.interpret, module), ir.compile(module, threads=1).run


@pytest.mark.parametrize(("width", "expected", "other"), [(4, [[16, 20]], "else"), (3, [[2, 2]], "then")])
def test_a_branch_that_does_not_fit_the_shapes_fails_only_if_it_is_taken(width, expected, other):
    model = parsed("(float[1, n] x, bool c) => (float[1, 2] y)", choice("MatMul(x, a)", "MatMul(x, b)"))
    for run in runners(model, {"x": (1, width)}):
        x = np.ones((1, width), np.float32)
        assert run({"x": x, "c": np.array(width == 4)})["y"].tolist() == expected
        with pytest.raises(ir.RunError, match=f"choose_y': its {other}_branch cannot run .* cannot multiply shapes"):
            run({"x": x, "c": np.array(width != 4)})
    with pytest.raises(ir.Error, match="neither branch can run"):
        import_model(model, {"x": (1, 5)})


def test_a_nested_branch_that_does_not_fit():
    inner = choice("MatMul(x, a)", "LSTM(x, a, b)", "z", "d")
    model = parsed(
        "(float[1, 4] x, bool c, bool d) => (float[1, 2] y)",
        choice("MatMul(x, a)", "INNER").replace("[second] vy = INNER", f"{inner} vy = Neg(z)"),
    )
    for run in runners(model, {}):

        def result(c, d, run=run):
            return run({"x": np.ones((1, 4), np.float32), "c": np.array(c), "d": np.array(d)})["y"].tolist()

        assert [result(True, False), result(False, True)] == [[[16, 20]], [[-16, -20]]]
        with pytest.raises(ir.RunError, match=r"LSTM: input 0 \('x'\) must have rank 3, but has shape \[1, 4\]"):
            result(False, False)


@pytest.mark.parametrize(("broken", "message"), [("Neg(ghost)", "'ghost' is not an input"), ("Add(x)", "1 is missing")])
def test_a_branch_that_is_wrong_for_every_shape_fails_at_once(broken, message):
    with pytest.raises(ir.Error, match=message):
        import_model(parsed("(float[1, 4] x, bool c) => (y)", choice("Neg(x)", broken)))


def test_a_loop_body_that_does_not_fit_fails_only_if_it_runs():
    loop = "y = Loop<body = l (int64 i, bool go, float s) => (bool go, float t) { t = MatMul(s, b) }>(n, c, x)"
    x = np.ones((1, 4), np.float32)
    for run in runners(parsed("(float[1, 4] x, int64 n, bool c) => (y)", loop), {}):
        for count, starts in ((0, True), (2, False)):
            assert run({"x": x, "n": np.array(count), "c": np.array(starts)})["y"].tolist() == x.tolist()
        with pytest.raises(ir.RunError, match="its body cannot run"):
            run({"x": x, "n": np.array(1), "c": np.array(True)})


@pytest.mark.parametrize("bounds", ["zero, ", "zero, c", "n, no", ", no"])
@pytest.mark.parametrize("output", ["MatMul(s, a)", "MatMul(s, b)", "Det(s)"])
def test_a_loop_of_no_steps_gives_its_initial_values_and_empty_scan_outputs(bounds, output):
    declared = "[?, ?]" if output.endswith("a)") else "[1, 2]"
    body = f"l (int64 i, bool go, float s) => (bool go, float t, float{declared} o) {{ t = Neg(s) o = {output} }}"
    model = parsed("(float[1, 4] x, int64 n, bool c) => (y, rows)", f"y, rows = Loop<body = {body}>({bounds}, x)")
    x = np.ones((1, 4), np.float32)
    for run in runners(model, {}):
        y, rows = run({"x": x, "n": np.array(3), "c": np.array(True)}).values()
        assert (y.tolist(), rows.shape, rows.dtype) == (x.tolist(), (0, 1, 2), np.float32)


def test_a_scan_of_no_steps():
    body = "l (float s, float item) => (float t, float o) { t = Add(s, item) o = MatMul(t, a) }"
    scan = f"y, rows = Scan<body = {body}, num_scan_inputs = 1, scan_output_axes = [1]>(x, items)"
    for run in runners(parsed("(float[4] x, float[0, 4] items) => (y, rows)", scan), {}):
        y, rows = run({"x": np.ones(4, np.float32), "items": np.ones((0, 4), np.float32)}).values()
        assert (y.tolist(), rows.shape) == ([1] * 4, (2, 0))


def test_a_recurrent_layer_of_no_steps():
    g = Graph(14)
    x, weights = g.input(g.normal(0, 2, 5)), (g.normal(1, 32, 5), g.normal(1, 32, 8))
    outputs = g.LSTM(x, *weights, None, None, g.normal(1, 2, 8), hidden_size=8, outputs=3)
    check(g, *outputs, expected=[np.zeros((0, 1, 2, 8)), np.zeros((1, 2, 8)), np.zeros((1, 2, 8))])
