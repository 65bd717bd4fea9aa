"""What a back end asks for before it is offered ops: `prepare` and `precision`."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.accelerators import backend, graph, lowered, reasons, regions, run_both
from support.effort import effort
from support.networks import attention, conv, module, placed, weights
from support.random_prepared import check_seed

import ir
from ir import api
from ir.analysis.report_text import explain
from ir.api import nn, types

DENSE = api.pattern("dense", api.optional(nn.Relu), api.optional(nn.Add), nn.MatMul)
OPEN = tuple(map(api.expand, (nn.Conv, nn.Attention, nn.LayerNorm, nn.Softmax, nn.Gelu)))


def refusing(*kinds, reason="no room"):
    return api.pattern("none", kinds, check=lambda match: api.Miss(reason))


def close_to_source(source, target, tolerance, given=None, **options):
    """The JIT agrees with the partitioned module, and that is near the source."""
    model = ir.compile(source, target, threads=1, **options)
    numbers = np.random.default_rng(0)
    given = given or {port.name: numbers.uniform(-1, 1, port.shape).astype(port.dtype) for port in model.inputs}
    found, staged = (
        model.run(given),
        ir.interpret(ir.parse(str(ir.Module(lowered(source, target, "partition")))), given),
    )
    for name, expected in ir.interpret(source, given).items():
        for result in (found[name], staged[name]):
            np.testing.assert_allclose(result, expected, atol=tolerance * abs(expected).max(), strict=True)
    return model.report


@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 3, 7, 6), (4, 3, 3, 2), {"pads": (1, 0, 2, 1), "strides": (2, 1)}),
        ((1, 4, 7, 6), (6, 2, 2, 3), {"groups": 2, "dilations": (2, 1)}),
        ((2, 3, 5, 5), (6, 1, 3, 3), {"groups": 3, "pads": (1, 1, 1, 1)}),
        ((1, 3, 9), (2, 3, 4), {"strides": (3,), "pads": (2, 0)}),
        ((1, 2, 4, 3, 5), (2, 1, 2, 1, 3), {"groups": 2, "strides": (1, 2, 2)}),
        ((1, 3, 4, 4), (5, 3, 1, 1), {}),
    ],
)
@pytest.mark.parametrize("element", [types.F32, types.I8])
def test_convolution_opens_into_one_step(plug, shape, weights, attributes, element):
    plug(backend("sim", DENSE, prepare=OPEN))
    attributes = attributes | ({"zero_point": -3} if element == types.I8 else {})
    source = module(
        lambda at, x: at("relu")(nn.Relu, conv(at("conv"), x, weights, **attributes)), shape, element=element
    )
    given = {"arg0": np.random.default_rng(1).uniform(-100, 100, shape).astype(api.to_dtype(element))}
    report = close_to_source(source, "sim", 1e-5 * (element == types.F32), given)
    assert placed(report, "sim") == [("conv", "nn.matmul"), ("conv", "nn.add"), ("relu", "nn.relu")]


def test_each_op_opens_into_its_parts(plug):
    plug(backend("sim", api.pattern("any", api.Elementwise | nn.Reduce | nn.MatMul | nn.Transpose), prepare=OPEN))

    def layers(at, x):
        ones = nn.constant(at(""), np.linspace(1, 2, 8), types.F32)
        x = at("norm")(nn.LayerNorm, attention(at("attention"), x), ones, ones, epsilon=1e-5)
        return at("softmax")(nn.Softmax, at("fast")(nn.Gelu, at("gelu")(nn.Gelu, x), approximate=True), axis=1)

    report = run_both(module(layers, (2, 5, 8)), "sim").report
    assert placed(report, "llvm") == []
    assert {name for name, _ in placed(report, "sim")} == {"attention", "norm", "gelu", "fast", "softmax"}


def network(at, x):
    x = at("relu")(nn.Relu, conv(at("conv"), x, (4, 2, 3, 3), pads=(1, 1, 1, 1)))
    return at("gelu")(nn.Gelu, attention(at("attention"), x))


@pytest.mark.parametrize(
    "members",
    [
        {"patterns": (refusing(nn.MatMul), api.pattern("add", nn.Relu, nn.Add))},
        {"patterns": (DENSE,), "review": lambda self, matches: [(match, api.Miss("no room")) for match in matches]},
    ],
)
def test_what_is_declined_is_the_models_own_op_again(plug, members):
    plug(backend("sim", prepare=OPEN[:2], precision=types.BF16, **members))
    source = module(network, (1, 2, 5, 5))
    functions = (
        str(ir.Module(lowered(source, target, "partition"))).partition("func.func")[2] for target in ("sim", "llvm")
    )
    assert next(functions) == next(functions)
    assert reasons(run_both(source, "sim").report, "conv") == [
        ("sim", "it would become nn.matmul, which is declined: no room")
    ]


def test_a_declined_part_is_whole_again(plug):
    plug(backend("sim", DENSE, prepare=OPEN))
    report = run_both(module(network, (1, 2, 5, 5)), "sim").report
    assert {("attention", "nn.softmax"), ("gelu", "nn.gelu")} <= set(placed(report, "llvm"))
    assert placed(report, "sim").count(("attention", "nn.matmul")) == 2


def test_each_back_end_sees_the_rest_unprepared(plug):
    narrow = api.pattern(
        "dense", nn.MatMul, check=lambda match: api.Miss("deep") if match.root.a.shape[-1] > 9 else None
    )
    plug(backend("first", narrow, prepare=OPEN, precision=types.F16), backend("second", nn.Conv, nn.Softmax, nn.Cast))
    report = close_to_source(module(network, (1, 2, 5, 5)), "first,second", 1e-2)
    assert placed(report, "second") == [("conv", "nn.conv"), ("attention", "nn.softmax")]
    assert placed(report, "first") == [("attention", "nn.matmul")] * 2


def test_selectors_name_the_models_nodes_and_the_kinds_of_parts(plug):
    plug(backend("sim", DENSE, nn.Softmax, prepare=OPEN[:2]))
    source = module(network, (1, 2, 5, 5))

    def report(**rules):
        return run_both(source, {"kind": "composite", "devices": ["sim"], **rules}).report

    found = report(pins={"attention": "sim"}, exclude=["conv"])
    assert ("conv", "nn.conv") in placed(found, "llvm") and ("attention", "nn.softmax") in placed(found, "sim")
    assert ("attention", "nn.softmax") in placed(report(exclude=["nn.softmax"]), "llvm")
    with pytest.raises(ir.Error, match=r"nn\.gelu would fall back"):
        report(fallback=False, exclude=["nn.mul"])


@api.rule
def negate_by_subtracting(op: nn.Neg, build):
    return build(nn.Sub, build(nn.Sub, op.x, op.x), op.x)


@api.rule
def crashing(op: nn.Neg, build):
    return op.weights


@dataclass(frozen=True)
class Squares(api.Pass):
    name = "squares"

    def run(self, module):
        for op in module.find_all(nn.Abs):
            build = api.Builder.before(op)
            op.replace_with(build(nn.Sqrt, build(nn.Mul, op.x, op.x)))


def test_own_rules_and_passes_are_undone_op_by_op(plug):
    def fits(match):
        return api.Miss("not this one") if match.root.label in ("c", "d") else None

    plug(backend("sim", api.pattern("any", nn.Sub | nn.Sqrt, check=fits), prepare=(negate_by_subtracting, Squares())))
    report = run_both(graph("a = neg x; b = abs a; c = neg b; d = abs c; return d"), "sim").report
    assert placed(report, "sim") == [("a", "nn.sub"), ("a", "nn.sub"), ("b", "nn.sqrt")]
    assert placed(report, "llvm") == [("b", "nn.mul"), ("c", "nn.neg"), ("d", "nn.abs")]
    assert "(rewritten by 'squares')" in explain(report)


def test_a_rule_cannot_absorb_what_is_not_on_offer(plug):
    @api.rule
    def twice_negated(op: nn.Neg, build):
        return build(nn.Maximum, op.x.producer.x, op.x.producer.x) if isinstance(op.x.producer, nn.Neg) else None

    plug(backend("sim", nn.Maximum, prepare=(twice_negated,)))
    source = graph("a = neg x; b = neg a; return b")
    assert len(regions(run_both(source, "sim").report)) == 1
    assert regions(run_both(source, {"kind": "composite", "devices": ["sim"], "exclude": ["a"]}).report) == []


@pytest.mark.parametrize("precision", [types.BF16, types.F16])
def test_conversions_cancel_between_neighbours_and_fold_into_weights(plug, precision):
    seen = set()

    def note(match):
        seen.update(value.element for value in (*match.inputs, match.result))

    plug(backend("sim", api.pattern("layer", api.optional(nn.Relu), nn.Conv, check=note), precision=precision))

    def layers(at, x):
        x = at("relu")(nn.Relu, conv(at("a"), x, (4, 2, 3, 3)))
        return at("tanh")(nn.Tanh, conv(at("b"), x, (2, 4, 1, 1)))

    report = close_to_source(module(layers, (1, 2, 5, 5)), "sim", 2e-2)
    assert seen == {precision} and regions(report) == [["a", "relu", "b"]]
    assert placed(report, "llvm") == [("a", "nn.cast"), ("b", "nn.cast"), ("tanh", "nn.tanh")]
    assert f"(computed in {precision})" in explain(report) and "(a conversion)" in explain(report)


def test_conversions_cancel_through_moves(plug):
    plug(backend("sim", DENSE, prepare=OPEN, precision=types.BF16))
    source = module(
        lambda at, x: conv(at("b"), conv(at("a"), x, (4, 2, 3, 3)), (2, 4, 2, 2), pads=(1,) * 4), (1, 2, 5, 5)
    )
    report = close_to_source(source, "sim", 2e-2)
    assert [name for name, kind in placed(report, "llvm") if kind == "nn.cast"] == ["a", "b"]


def test_a_back_end_may_do_its_own_conversions(plug):
    plug(backend("sim", nn.Exp, nn.Cast, precision=types.F16))
    report = close_to_source(graph("a = exp x; return a"), "sim", 1e-3)
    assert placed(report, "sim") == [("a", "nn.cast"), ("a", "nn.exp"), ("a", "nn.cast")]


@pytest.mark.parametrize("number", ["1.0e+06", "1.0e-12"])
def test_a_constant_that_the_precision_cannot_hold_keeps_its_op_as_it_was(plug, number):
    plug(backend("sim", nn.Mul, precision=types.F16))
    report = run_both(graph(f"c = constant {number}; a = mul x c; return a"), "sim").report
    assert reasons(report, "a") == [("sim", f"its constant {float(number):.3g} is out of the range of f16")]


@pytest.mark.parametrize("precision", [types.BF16, types.F16])
def test_a_row_that_is_all_masked_stays_finite(plug, precision):
    plug(backend("sim", DENSE, prepare=OPEN[:2], precision=precision))
    source = module(lambda at, x, mask: attention(at("attention"), x, mask), (3, 8), (3, 3))
    mask = np.triu(np.full((3, 3), np.finfo(np.float32).min))
    close_to_source(source, "sim", 2e-2, {"arg0": np.linspace(-1, 1, 24, dtype="f").reshape(3, 8), "arg1": mask})


@pytest.mark.parametrize("element", ["f64", "i32"])
def test_only_ops_in_the_precision_are_offered(plug, element):
    plug(backend("sim", DENSE, precision=types.BF16))
    report = run_both(graph("a = matmul x x; return a", type=f"tensor<4x4x{element}>"), "sim").report
    assert reasons(report, "a") == [("sim", f"it computes in {element}, and the back end in bf16")]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"precision": types.F64}, "'precision' of back end 'sim' must be api.types.F16, BF16 or I8"),
        ({"prepare": OPEN, "precision": "bf16"}, "'precision' of back end 'sim' must be .*, not 'bf16'"),
        ({"prepare": api.expand(nn.Conv)}, "'prepare' of back end 'sim' must be a tuple"),
        ({"prepare": (crashing,)}, "back end 'sim' failed while preparing the model: AttributeError"),
    ],
)
def test_faulty_declarations_are_named(plug, members, message):
    plug(backend("sim", nn.Sub, **members))
    with pytest.raises(ir.Error, match=message):
        ir.compile(graph("a = neg x; return a"), "sim")


@pytest.mark.filterwarnings("error")
def test_an_older_plug_in_may_use_the_names_for_itself(plug):
    @dataclass(frozen=True)
    class Older(backend("base", nn.Add)):
        precision: str = "high"
        quantization: bool = False
        name = "older"

        def prepare(self, region): ...

    plug(Older)
    assert regions(run_both(graph("a = add x x; return a"), {"kind": "older", "precision": "low"}).report) == [["a"]]


@pytest.mark.parametrize(
    "slip", [{"precision": "bf16"}, {"precision": np.float16}, {"prepare": (nn.Conv,)}, {"quantization": {"a": 1}}]
)
def test_a_request_that_graft_cannot_read_is_warned_of(plug, slip):
    plug(backend("sim", nn.Add, **slip))
    with pytest.warns(UserWarning, match=f"ignoring '{next(iter(slip))}' of back end 'sim': .* must be .*api"):
        lowered(graph("a = add x x; return a"), "sim", "partition")


@pytest.mark.parametrize("seed", range(effort(4, 9)))
def test_random_back_ends(seed):
    check_seed(seed)


def test_only_an_op_with_parts_expands():
    with pytest.raises(ir.Error, match=r"nn\.add has no parts"):
        api.expand(nn.Add)


def samples(*shape):
    return [{"arg0": np.random.default_rng(seed).uniform(-1, 1, shape).astype("f")} for seed in range(1, 9)]


def residual(at, x):
    a = at("relu")(nn.Relu, conv(at("a"), x, (4, 2, 3, 3), pads=(1, 1, 1, 1)))
    y = at("sum")(nn.Add, conv(at("b"), a, (4, 1, 3, 3), groups=4, pads=(1, 1, 1, 1)), a)
    return conv(at("c"), at("pool")(nn.MaxPool, y, kernel_shape=(2, 2)), (3, 4, 1, 1))


def in_int8(layers, target="sim"):
    """The report, and the element types of the products that `sim` has."""
    source, given = module(layers, (1, 2, 5, 5)), samples(1, 2, 5, 5)
    model = ir.compile(source, target, threads=1, calibration=given)
    (expected,) = ir.interpret(source, given[0]).values()
    np.testing.assert_allclose(model(given[0]["arg0"]), expected, atol=0.04 * abs(expected).max())
    return model.report


def test_int8_layers_are_opened_and_the_rest_stays_float(plug):
    plug(backend("sim", DENSE, prepare=OPEN[:1], precision=types.I8))
    report = in_int8(residual)
    assert [name for name, kind in placed(report, "sim") if kind == "nn.matmul"] == ["a", "b", "c"]
    untouched = [(op["name"], op["op"]) for op in report["ops"] if "prepared" not in op]
    assert untouched == [("relu", "nn.relu"), ("sum", "nn.add"), ("pool", "nn.max_pool")]


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("exclude", [[], ["relu"]])
def test_int8_layers_keep_their_claims_beside_ops_that_stay_in_float(plug, opened, exclude):
    layer = api.pattern("layer", nn.Requantize, api.optional(nn.Add), nn.MatMul if opened else nn.Conv)
    plug(backend("sim", layer, prepare=OPEN[:opened], precision=types.I8))
    report = in_int8(residual, {"kind": "composite", "devices": [{"kind": "sim"}], "exclude": exclude})
    assert [name for name, kind in placed(report, "sim") if kind in ("nn.matmul", "nn.conv")] == ["a", "b", "c"]
    assert placed(report, "llvm").count(("relu", "nn.relu")) == len(exclude)


def test_masked_scores_are_not_rounded_to_bytes(plug):
    def layers(at, x):
        zero, low = (nn.constant(at(""), number, types.F32) for number in (0, -1e4))
        is_hidden = at("hidden")(nn.Compare, at("turned")(nn.Transpose, x, permutation=(0, 1, 3, 2)), x, predicate="lt")
        mask = at("mask")(nn.Select, is_hidden, low, zero)
        return at("softmax")(nn.Softmax, at("masked")(nn.Add, conv(at("scores"), x, (2, 2, 1, 1)), mask), axis=3)

    add = api.pattern("add", nn.QuantizedAdd, reads=["half_even"])
    plug(backend("sim", api.pattern("layer", nn.Requantize, nn.Conv), add, precision=types.I8))
    assert ("masked", "nn.add") in placed(in_int8(layers), "llvm")


def test_unsigned_inputs_are_shifted_to_signed_ones(plug):
    seen = set()
    dense = api.pattern("dense", nn.MatMul, check=lambda match: seen.add(match.root.a.element))
    plug(backend("sim", dense, nn.MaxPool, prepare=OPEN[:1], precision=types.I8))

    def layers(at, x):
        x, build = at("pool")(nn.MaxPool, x, kernel_shape=(2, 2)), at("conv")
        return build(nn.Conv, x, weights(build, (3, 2, 3, 3), types.I8), zero_point=7, pads=(1, 1, 1, 1))

    given = {"arg0": np.random.default_rng(0).integers(0, 256, (1, 2, 5, 5), np.uint8)}
    report = close_to_source(module(layers, (1, 2, 5, 5), element=types.UI8), "sim", 0, given)
    assert seen == {types.I8} and placed(report, "sim") == [("conv", "nn.matmul")]
    assert reasons(report, "pool") == [("sim", "it computes in ui8, and the back end in i8")]


def test_requantising_joins_an_opened_convolution(plug):
    dense = api.pattern("dense", api.optional(nn.Requantize), api.optional(nn.Add), nn.MatMul)
    plug(backend("sim", dense, prepare=OPEN[:1], precision=types.I8))
    report = in_int8(lambda at, x: conv(at("b"), conv(at("a"), x, (4, 2, 3, 3)), (4, 4, 2, 2)))
    assert ("a", "nn.requantize") in placed(report, "sim")


@pytest.mark.parametrize("constraints", [{}, {"fixed_point": True}, {"unsigned": True}])
def test_an_int8_region_is_not_cut_by_floats(plug, constraints):
    layer, members = api.pattern("layer", nn.Requantize, nn.Conv), {"quantization": api.Quantization(**constraints)}
    add = api.pattern("add", nn.QuantizedAdd, reads=["half_even"])
    plug(backend("sim", layer, add, nn.MaxPool, precision=types.I8, **members))
    report = in_int8(residual)
    assert len(regions(report)) == 1
    assert [kind for _, kind in placed(report, "llvm")] == ["nn.quantize", "nn.dequantize"]


def test_the_products_of_opened_attention_are_quantised(plug):
    seen = []
    dense = api.pattern("dense", nn.MatMul, check=lambda match: seen.append(match.root.a.element))
    plug(backend("sim", dense, prepare=OPEN, precision=(types.BF16, types.I8)))
    report = in_int8(network)
    assert len(placed(report, "sim")) == 3 and set(seen) == {types.I8}
    assert ("attention", "nn.softmax") in placed(report, "llvm")


def test_without_calibration_the_reason_says_what_to_pass(plug):
    plug(backend("sim", DENSE, prepare=OPEN, precision=types.I8))
    with pytest.warns(match="gets no float layer: .*--calibration"):
        ((_, reason),) = reasons(run_both(module(residual, (1, 2, 5, 5)), "sim").report, "a")
    assert "--calibration" in reason


def test_the_product_of_attention_that_is_declined_stays_in_float(plug):
    wide = api.pattern(
        "dense", nn.MatMul, check=lambda match: api.Miss("wide") if match.result.shape[-1] == 5 else None
    )
    plug(backend("sim", wide, prepare=OPEN[1:2], precision=types.I8))
    report = in_int8(lambda at, x: attention(at("attention"), conv(at("conv"), x, (2, 2, 1, 2))))
    products = [(op["backend"], "quantised" in op["prepared"]) for op in report["ops"] if op["op"] == "nn.matmul"]
    assert products == [("llvm", False), ("sim", True)]
