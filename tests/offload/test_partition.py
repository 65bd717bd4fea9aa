"""Which ops go to which back end, in which regions, and for what reason."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from support.accelerators import T, backend, copies, graph, lowered, reasons, regions, report_after_placing, run_both

import ir
from ir import api
from ir.analysis.report_text import explain
from ir.api import nn
from ir.passes.partition.merging import merge

SQUARE = "tensor<4x4xf32>"


@pytest.fixture
def sim(plug):
    plug(backend("sim", nn.Add, nn.Mul, nn.Relu))


def target(*devices, **rules):
    return {"kind": "composite", "devices": list(devices), **rules}


def test_host_op_between_two_claimed_ones_makes_two_regions(sim):
    report = run_both(graph("a = relu x; h = tanh a; y = add a h; return y"), "sim").report
    assert regions(report) == [["a"], ["y"]]
    assert reasons(report, "h") == [("sim", "no pattern for nn.tanh")]
    assert copies(report) == [
        ("arg0", "cpu:0", "sim:0"),
        ("a", "sim:0", "cpu:0"),
        ("h", "cpu:0", "sim:0"),
        ("y", "sim:0", "cpu:0"),
    ]


def test_middle_op_is_handed_back(plug):
    def review(self, matches):
        return [(matches[1], api.Miss("out of slots"))] if len(matches) == 3 else []

    plug(backend("sim", nn.Add, review=review))
    report = run_both(graph("a = add x x; b = add a x; c = add a b; return c"), "sim").report
    assert regions(report) == [["a"], ["c"]]
    assert reasons(report, "b") == [("sim", "out of slots")]


def test_result_with_three_host_readers_is_one_output_and_one_copy(sim):
    report = run_both(graph("a = relu x; b = tanh a; c = exp a; d = neg a; return b c d"), "sim").report
    assert copies(report) == [("arg0", "cpu:0", "sim:0"), ("a", "sim:0", "cpu:0")]


def test_pattern_is_refused_when_its_inside_is_returned(plug):
    plug(backend("sim", api.pattern("gemm_relu", nn.Relu, nn.MatMul)))
    whole = run_both(graph("m = matmul x w; r = relu m; return r", "x w", SQUARE), "sim").report
    assert regions(whole) == [["m", "r"]]
    report = run_both(graph("m = matmul x w; r = relu m; return m r", "x w", SQUARE), "sim").report
    assert regions(report) == []
    assert reasons(report, "m") == [("sim", "the result of nn.matmul is also used outside pattern 'gemm_relu'")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = exp x; t = tanh a; y = add a t; return y", []),
        ("a = exp x; y = add a a; return y", []),
        ("a = exp x; t = tanh x; y = add a t; return y", [["a", "y"]]),
        ("a = exp x; t = tanh x; y = add t a; return y", [["a", "y"]]),
    ],
)
def test_pattern_with_an_open_operand(plug, body, expected):
    plug(backend("sim", api.pattern("exp_add", api.op(nn.Add, nn.Exp, None))))
    assert regions(run_both(graph(body), "sim").report) == expected


def test_patterns_with_optional_links_and_shared_nodes(plug):
    seen = []
    product = api.op(nn.MatMul)
    swish = api.pattern("swish", api.op(nn.Mul, product, api.op(nn.Sigmoid, product)))
    dense = api.pattern("dense", api.optional(nn.Relu | nn.Tanh), api.optional(nn.Add), nn.MatMul, check=seen.append)
    plug(backend("sim", swish, dense))
    body = "m = matmul x x; s = sigmoid m; a = mul s m; n = matmul a w; b = add x n; t = tanh b; o = matmul t w"
    report = run_both(graph(body + "; e = exp o; r = relu e; return r", "x w", SQUARE), "sim").report
    assert regions(report) == [["m", "s", "a", "n", "b", "t", "o"]]
    assert {tuple(op.label for op in match.ops) for match in seen} == {("n", "b", "t"), ("o",)}
    assert reasons(report, "r") == [("sim", "nn.relu is taken only as part of 'dense'")]


def test_large_constant_is_stored_once(sim, tmp_path):
    weights = np.random.default_rng(0).standard_normal(16384).astype(np.float32)
    body = f'w = constant "0x{weights.tobytes().hex()}"; a = mul x w; h = tanh a; b = add h w; return b'
    compiled = ir.run_passes(
        graph(body, type="tensor<16384xf32>"), "partition{target=sim},place-devices,compile-regions"
    )
    compiled.save(tmp_path / "model.mlir")
    assert weights.nbytes <= sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.2 * weights.nbytes


def test_order_of_the_target_decides(plug):
    def no_squares(match):
        return api.Miss("it can't square") if len(set(match.inputs)) == 1 else None

    plug(backend("one", api.pattern("mul", nn.Mul, check=no_squares)), backend("two", nn.Mul, nn.Add))
    module = graph("a = mul x y; b = mul a a; c = add b x; d = exp c; e = tanh d; return e", "x y")
    report = run_both(module, "one,two,c").report
    assert [(op["backend"], op["device"]) for op in report["ops"]][:4] == [
        ("one", "one:0"), ("two", "two:0"), ("two", "two:0"), ("c", "cpu:0"),
    ]  # fmt: skip
    assert reasons(report, "b") == [("one", "it can't square")]
    assert reasons(report, "d") == [("one", "no pattern for nn.exp"), ("two", "no pattern for nn.exp")]
    assert regions(report_after_placing(module, "two,one")) == [["a", "b", "c"]]
    text = explain(report)
    assert "  b  nn.mul   two  two:0  two_region0\n      one declined: it can't square\n" in text
    assert "  a     one:0 -> cpu:0  16 bytes" in text


def test_regions_of_two_back_ends_make_no_cycle(plug):
    plug(backend("one", nn.Add), backend("two", nn.Mul))
    # Joining a with b and c with d would each be fine alone.
    module = graph("a = add x x; c = mul x x; b = add a c; d = mul c a; return b d")
    assert regions(run_both(module, "one,two").report) == [["a", "b"], ["c"], ["d"]]


def test_op_that_could_run_early_joins_its_late_user(sim):
    report = run_both(graph("a = relu x; h = tanh a; c = mul x x; y = add c h; return y"), "sim").report
    assert regions(report) == [["a"], ["c", "y"]]


CHAIN = "add_1 = add x x; add_2 = add add_1 x; mul_1 = mul add_2 x; h = tanh mul_1; return h"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"exclude": ["add_2"]}, ["sim", "llvm", "sim", "c"]),
        ({"exclude": ["nn.add", "nn.conv"]}, ["llvm", "llvm", "sim", "c"]),
        ({"pins": {"add_*": "c"}}, ["c", "c", "sim", "c"]),
        ({"pins": {"add_1": "sim:0", "nn.add": "llvm"}}, ["sim", "llvm", "sim", "c"]),
        ({"pins": {"mul_1": "cpu:0"}}, ["sim", "sim", "c", "c"]),
        ({"exclude": ["*"], "pins": {"h": "c"}}, ["llvm", "llvm", "llvm", "c"]),
        ({"exclude": ["h"], "fallback": False}, ["sim", "sim", "sim", "llvm"]),
    ],
)
def test_pins_and_exclusions(sim, rules, expected):
    assert [op["backend"] for op in report_after_placing(graph(CHAIN), target("sim", "c", **rules))["ops"]] == expected


def test_exclusion_for_one_back_end(sim):
    report = report_after_placing(
        graph(CHAIN), target({"kind": "sim", "exclude": ["nn.mul"]}, "c", pins={"add_1": "c"})
    )
    assert [op["backend"] for op in report["ops"]] == ["c", "sim", "c", "c"]
    assert reasons(report, "mul_1") == [("sim", "it is excluded")]
    assert reasons(report, "add_1") == [("sim", "it is pinned to c")]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"fallback": False}, "node 'h': nn.tanh would fall back .*\n  sim declined: no pattern for nn.tanh\nTo let"),
        ({"pins": {"h": "sim"}}, "node 'h': nn.tanh is pinned to sim, which declined it\n  sim declined: no pat"),
        ({"pins": {"h": "sim:1"}}, "cannot pin to 'sim:1', which is not in the target: sim:0, llvm"),
        ({"pins": {"h": ""}}, "cannot pin to '', which is not in the target"),
        ({"exclude": ["mul1"]}, "'mul1' matches no node and no kind of op; did you mean 'mul_1'"),
    ],
)
def test_wishes_that_cannot_be_met(sim, rules, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph(CHAIN), target("sim", **rules))


def test_region_that_does_not_repay_its_copies(plug):
    plug(backend("sim", nn.MatMul, nn.Relu, estimate=lambda self, match: 1e-7))
    module = graph("r = relu x; h = tanh r; m = matmul h h; return m", type="tensor<256x256xf32>")
    report = report_after_placing(module, "sim,haswell")
    assert regions(report) == [["m"]]
    costs = "100.0 ns, and 62.4 us to copy 524,288 bytes, against 26.2 us on the host"
    assert reasons(report, "r") == [("sim", f"its region does not repay its copies: {costs}")]
    assert regions(report_after_placing(module, target("sim", "haswell", pins={"r": "sim"}))) == [["m"], ["r"]]


def test_ops_inside_control_flow_are_offloaded(sim):
    module = ir.parse(f"""
        func.func @main(%x: {T}) -> {T} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %a = nn.mul %x, %x : ({T}, {T}) -> {T} loc("a")
          %h = nn.exp %x : ({T}) -> {T} loc("h")
          %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %a) -> ({T}) {{
            %t = nn.tanh %v : ({T}) -> {T} loc("t")
            %s = nn.add %t, %a : ({T}, {T}) -> {T} loc("s")
            %m = nn.mul %s, %h : ({T}, {T}) -> {T} loc("m")
            scf.yield %m : {T}
          }}
          %y = nn.add %r, %a : ({T}, {T}) -> {T} loc("y")
          return %y : {T}
        }}""")
    report = run_both(module, "sim").report
    assert regions(report) == [["a"], ["s", "m"], ["y"]]
    assert [name for name, *_ in copies(report)][:5] == ["arg0", "a", "h", "t", "m"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda match: True, "the check of pattern 'p' in back end 'sim' returned True: return None to accept"),
        (lambda match: 1 / 0, r"back end 'sim' failed while checking pattern 'p' at 'a': ZeroDivisionError.*\.py:\d+"),
    ],
)
def test_broken_check(plug, check, message):
    plug(backend("sim", api.pattern("p", nn.Add, check=check)))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = add x x; return a"), "sim")


def _has_cycle(edges, leader):
    successors = {}
    for source, node in edges:
        if leader[source] != leader[node]:
            successors.setdefault(leader[source], set()).add(leader[node])
    while leaves := [node for node, users in successors.items() if not users & successors.keys()]:
        for node in leaves:
            del successors[node]
    return bool(successors)


def test_merged_groups_are_acyclic_and_no_two_can_be_joined():
    draw = random.Random(0)
    for _ in range(1500):
        size, share = draw.randint(2, 24), draw.choice((0.5, 0.7, 0.9))
        predecessors = [draw.sample(range(node), min(node, draw.randint(0, 3))) for node in range(size)]
        claimed = [draw.random() < share for _ in range(size)]
        edges = [(source, node) for node, sources in enumerate(predecessors) for source in sources]
        groups = merge(predecessors, claimed)
        assert sorted(node for group in groups for node in group) == [node for node in range(size) if claimed[node]]
        leader = dict(enumerate(range(size))) | {node: group[0] for group in groups for node in group}
        assert not _has_cycle(edges, leader)
        for source, node in edges:
            if claimed[source] and claimed[node] and leader[source] != leader[node]:
                joined = {each: leader[node] if own == leader[source] else own for each, own in leader.items()}
                assert _has_cycle(edges, joined), (predecessors, claimed)


def _ladder(count):
    """Regions alternate with host ops, and the first region's result reaches every other."""
    lines = ["v0 = relu x"]
    for at in range(1, count, 2):
        lines += [f"v{at} = tanh v{at - 1}", f"v{at + 1} = add v{at} v0"]
    return lines


def _one_region(count):
    return ["v0 = relu x", *(f"v{at} = add v{at - 1} v{at // 2}" for at in range(1, count + 1))]


def _side_inputs(count):
    """Each late region absorbs an early op of its own, and a constant is shared by all."""
    lines = ["k = constant 2.0", "v0 = relu x"]
    for at in range(1, count, 3):
        lines += [f"s{at} = mul x k", f"h{at} = tanh v{at - 1}", f"v{at + 2} = add h{at} s{at}"]
    return lines


def _fan_out(count):
    """One region has an output for each of many host ops."""
    lines = ["a0 = relu x", "v0 = tanh x"]
    for at in range(1, count // 2):
        lines += [f"a{at} = relu a{at - 1}", f"v{at} = sub v{at - 1} a{at}"]
    return lines


def _calls_to_place(lines):
    """Counts calls, Python's and C's: unlike time, the count is the same on a busy machine."""
    module = graph(";".join([*lines, f"return {lines[-1].split()[0]}"]))
    count = 0

    def on_event(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(on_event)
    try:
        lowered(module, "sim", "place-devices")
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("shape", [_ladder, _one_region, _side_inputs, _fan_out])
def test_work_grows_linearly(sim, shape):
    _calls_to_place(shape(10))
    assert _calls_to_place(shape(800)) < 4.3 * _calls_to_place(shape(200))


def test_ten_thousand_ops(sim):
    report = report_after_placing(graph(";".join([*_side_inputs(10_000), "return v9999"])), "sim")
    assert sorted(map(len, regions(report))) == [1] + [2] * 3333


def test_same_text_under_any_hash_seed(tmp_path):

    draw = random.Random(1)
    lines = ["v0 = relu x"]
    for at in range(1, 80):
        a, b = draw.randrange(max(0, at - 6), at), draw.randrange(at)
        lines.append(draw.choice([f"v{at} = add v{a} v{b}", f"v{at} = matmul v{a} v{b}", f"v{at} = sub v{a} v{b}"]))
    graph(";".join([*lines, "return v79 v78 v77"]), type=SQUARE).save(model := tmp_path / "model.mlir")
    command = [
        sys.executable,
        "-c",
        "from ir.tools.opt import main; main()",
        model,
        "--partition=target=c exclude=nn.sub",
    ]
    texts = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}
    assert len(texts) == 1 and texts.pop().count(b"dev.call") > 3


def test_calls_hide_nothing_from_a_back_end(plug):
    def check(match):
        return api.Miss("the weights vary") if match.inputs[1].constant is None else None

    plug(backend("sim", api.pattern("dense", nn.MatMul, check=check)))
    text = """
    !t = tensor<2x2xf32>
    func.func private @layer(%x: !t, %w: !t) -> !t {
      %turned = nn.transpose %w {permutation = [1, 0]} : (!t) -> !t
      %y = nn.matmul %x, %turned : (!t, !t) -> !t loc("dense")
      return %y : !t
    }
    func.func @main(%x: !t) -> !t {
      %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
      %a = call @layer(%x, %w) : (!t, !t) -> !t
      %b = call @layer(%a, %w) : (!t, !t) -> !t
      return %b : !t
    }"""
    report = run_both(ir.parse(text), "sim").report
    assert regions(report) == [["dense", "dense"]]
    assert copies(report) == [("arg0", "cpu:0", "sim:0"), ("dense", "sim:0", "cpu:0")]


def test_a_view_is_reported_on_the_device_that_has_its_bytes(sim):
    text = """
    func.func @main(%x: tensor<8xf32>) -> (tensor<4xf32>, tensor<2x4xf32>) {
      %a = nn.relu %x : (tensor<8xf32>) -> tensor<8xf32> loc("a")
      %v = mem.view %a {shape = [4], byte_offset = 0} : (tensor<8xf32>) -> tensor<4xf32> loc("v")
      %y = nn.mul %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("y")
      %r = nn.reshape %a {shape = [2, 4]} : (tensor<8xf32>) -> tensor<2x4xf32> loc("r")
      return %y, %r : tensor<4xf32>, tensor<2x4xf32>
    }"""
    devices = {op["name"]: op["device"] for op in run_both(ir.parse(text), "sim").report["ops"]}
    assert devices == {"a": "sim:0", "v": "sim:0", "y": "sim:0", "r": "cpu:0"}


OPT_IN = {
    "visible": """
func.func @main(%x: tensor<2x2xf32>, %seen: tensor<2x2xi1>) -> tensor<2x2xf32> {
  %mask = nn.constant {value = dense<[0.0, -1.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %y = nn.attention %x, %x, %x, %mask, %seen
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>, tensor<2x2xi1>) -> tensor<2x2xf32> loc("y")
  return %y : tensor<2x2xf32>
}""",
    "clamps": """
func.func @main(%x: tensor<2xf32>, %at: tensor<2xi64>) -> tensor<2xf32> {
  %y = nn.gather %x, %at {axis = 0, clamps = true} : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xf32> loc("y")
  return %y : tensor<2xf32>
}""",
}


@pytest.mark.parametrize("field", OPT_IN)
def test_a_field_that_changes_an_op_goes_only_to_a_pattern_that_reads_it(plug, field):
    kinds, module = nn.Attention | nn.Gather, ir.parse(OPT_IN[field])
    unaware = api.pattern("any", kinds, check=lambda match: pytest.fail("the check was shown the op"))
    plug(backend("unaware", unaware), backend("aware", api.pattern("any", kinds, reads=[field])))
    report = run_both(module, "unaware,aware").report
    ((name, reason),) = reasons(report, "y")
    assert name == "unaware"
    assert reason.endswith(f"has '{field}', and pattern 'any' does not list that in 'reads'")
    assert regions(report) == [["y"]]
