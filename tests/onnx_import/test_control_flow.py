"""If and Loop: decided at run time where the shapes allow, and else inlined."""

import numpy as np
import pytest
from onnx import helper
from support.onnx_graphs import Edge, Graph, canonical_ops, run_peer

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


def check_all(model, trials):
    module = import_model(model)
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


def test_loop_with_a_run_time_count_condition_and_nested_if():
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
    check_all(model, [g.feeds, g.feeds | {"x1": np.array(0)}, g.feeds | {"x1": np.array(99), "x2": np.array(20, "f4")}])


def growing_loop(g, count):
    x = g.input(g.normal(4))

    def body(step, goes_on, total):
        start = g.Unsqueeze(step, [0])
        return [g.Identity(goes_on), g.Concat(total, g.Slice(x, start, g.Add(start, 1)), axis=0)]

    graph = subgraph(g, [STEP, GOES_ON, x._replace(name="total")], body)
    return g.model(*control(g, "Loop", [count, g.constant(True), x], [x._replace(shape=None)], body=graph))


def test_a_loop_whose_shapes_change_is_unrolled_if_its_count_is_known():
    g = Graph()
    check_all(growing_loop(g, g.constant(3)), [g.feeds])
    g = Graph()
    with pytest.raises(ir.UnsupportedError, match="known only at run time"):
        import_model(growing_loop(g, g.input(3)))
