"""`ir-run --check --per-layer` names the node at fault, on the host and inside regions."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.accelerators import backend, graph
from support.networks import module as network
from support.onnx_graphs import Graph

import ir
from ir import api
from ir.dialects import nn
from ir.support.plugins import temporary_plugin
from ir.tools.run import main

BODY = "a = neg x; b = exp a; c = tanh b; d = add c a; e = sigmoid d; return e"
EXPRESSIONS = {"nn.neg": "-{}", "nn.exp": "expf({})", "nn.tanh": "tanhf({})", "nn.add": "{} + {}"}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Gives the status, all that was printed, and the report's layers by name."""
    monkeypatch.chdir(tmp_path)

    def run(module, *flags, plugin=None):
        module.save("model.mlir")
        command = ["model.mlir", "--random-inputs", "--check", "--per-layer", "--report", "r.json", *flags]
        with temporary_plugin(*filter(None, [plugin])):
            status = main(command + (["--target", plugin.name] if plugin else []))
        layers = json.loads(Path("r.json").read_text())["layers"] if Path("r.json").exists() else []
        return status, "".join(capsys.readouterr()), {layer["name"]: layer for layer in layers}

    return run


def in_c(shares_scratch=False, **wrong):
    """It leaves the sigmoid to the host. `wrong` has other expressions, by op."""

    def codegen(self, region):
        shared = region.scratch(api.types.TensorType((4,), api.types.F32)) if shares_scratch else None

        def element(value):
            is_inner = shared and value not in (*region.inputs, *region.outputs)
            return f"({(shared if is_inner else region.buffer(value)).c_argument})[i]"

        lines = []
        for step in region.steps:
            expression = wrong.get(step.name[3:], EXPRESSIONS[step.name]).format(*map(element, step.inputs))
            lines.append(f"for (int i = 0; i < 4; i++) {element(step.result)} = {expression};")
        return api.CSource(region.c_function(lines), includes=["math.h"], libraries=["m"])

    return backend("acme", nn.Neg, nn.Exp, nn.Tanh, nn.Add, device=None, codegen=codegen)


def test_a_sound_model_passes_with_a_row_for_each_node(check):
    status, shown, layers = check(graph(BODY), plugin=in_c())
    assert status == 0 and re.search(r"own error +limit +so far", shown)
    assert {name: layer.get("region") for name, layer in layers.items()} == dict.fromkeys("abcd", "acme_region0") | {
        "e": None
    }
    assert all(max(layer["own_error"], layer["error_so_far"]) < 1e-6 for layer in layers.values())


def test_a_wrong_step_is_named_and_later_ones_only_inherit_its_error(check):
    status, shown, layers = check(graph(BODY), plugin=in_c(exp="1.01f * expf({})"))
    assert status == 1 and "The first node at fault is 'b' (exp), in region @acme_region0 of back end 'acme'" in shown
    assert [name for name, layer in layers.items() if layer["fault"]] == ["b"]
    assert layers["b"]["own_error"] == pytest.approx(0.01, rel=0.01) and layers["a"]["error_so_far"] == 0
    assert layers["d"]["own_error"] < 1e-6 and layers["d"]["error_so_far"] > 1e-4


def test_a_fault_that_the_outputs_hide_still_fails(check):
    module = graph("a = exp x; b = neg a; c = relu b; return c")
    status, shown, _ = check(module, plugin=in_c(exp="2 * expf({})"))
    assert status == 1 and "'out0' is identical" in shown and "first node at fault is 'a'" in shown


def test_a_fault_that_shows_only_when_the_region_is_whole(check):
    """`b` overwrites `a`, which `d` has yet to read; but not while both are outputs."""
    status, shown, layers = check(graph(BODY), plugin=in_c(shares_scratch=True))
    assert status == 1 and re.search(
        r"first node at fault is 'd' .* is right by itself, but once it is compiled", shown
    )
    assert layers["d"]["own_error"] < 1e-6 and [name for name, layer in layers.items() if layer["fault"]] == ["d"]


def test_a_wrong_op_on_the_host(check, monkeypatch):
    monkeypatch.setattr(nn.Tanh, "evaluate", lambda self, x: np.tanh(x) + np.float32(0.01))
    status, shown, _ = check(graph(BODY))
    assert status == 1 and "The first node at fault is 'c' (tanh), on the host" in shown


def test_limits_follow_the_narrowest_type(check):
    f32, f16 = "tensor<64xf32>", "tensor<64xf16>"
    module = ir.parse(f"""func.func @main(%x: {f32}) -> {f32} {{
      %a = nn.cast %x {{to = f16}} : ({f32}) -> {f16} loc("narrow")
      %b = nn.exp %a : ({f16}) -> {f16} loc("half")
      %c = nn.cast %b {{to = f32}} : ({f16}) -> {f32} loc("widen")
      %d = nn.tanh %c : ({f32}) -> {f32} loc("single")
      return %d : {f32}
    }}""")
    status, shown, layers = check(module)
    assert status == 0 and "with the limits of float16" in shown
    assert (layers["half"]["limit"], layers["single"]["limit"]) == (4e-3, 1e-4)


def test_named_sizes(check):
    status, _, layers = check(graph(BODY, type='tensor<?xf32, {sizes = ["n"]}>'), "--dim", "n=1..9", "--target", "c")
    assert status == 0 and list(layers) == list("abcde")


def test_it_needs_an_early_stage_and_the_check(check, capsys):
    status, shown, _ = check(ir.run_passes(graph(BODY), "fuse"))
    assert status == 1 and "--per-layer needs the model, or a stage up to 'partition'" in shown
    assert main(["model.mlir", "--per-layer"]) != 0 and "goes with --check" in capsys.readouterr().err


def two_products():
    """As a file, with samples for it."""
    g = Graph()
    y = g.MatMul(g.Relu(g.MatMul(g.input(g.normal(8, 64)), g.normal(64, 64))), g.normal(64, 16))
    Path("model.onnx").write_bytes(g.model(y).SerializeToString())
    np.savez("samples.npz", x0=g.normal(16, 8, 64))
    return ir.load("model.onnx")


@pytest.mark.parametrize(
    ("flags", "precision", "least"),
    [(["--calibration", "samples.npz"], "int8", 2e-3), (["--quantize", "int4"], "int4", 2e-2)],
)
def test_a_quantised_models_error_so_far_is_against_the_float_model(check, flags, precision, least):
    status, shown, layers = check(two_products(), *flags)
    assert status == 0 and f"against the float model, with the limits of {precision}" in shown, shown
    so_far = [layer["error_so_far"] or 0 for layer in json.loads(Path("r.json").read_text())["layers"]]
    assert least < so_far[-1] <= max(so_far) < 15 * least and not any(layer["fault"] for layer in layers.values())


def test_a_back_ends_precision_sets_the_limits(check):
    plugin = backend("half", nn.MatMul, precision=api.types.BF16)
    status, shown, _ = check(two_products(), plugin=plugin)
    assert status == 0 and "with the limits of bfloat16" in shown, shown
    layers = json.loads(Path("r.json").read_text())["layers"]
    assert {layer["limit"] for layer in layers if "region" in layer} == {2e-2}
    assert 1e-3 < layers[-1]["error_so_far"] < 2e-2 and layers[-1]["own_error"] == 0
    assert (
        "Each layer is within its own limit. The error so far first exceeds 0.001 at"
        in check(two_products(), "--tolerance", "1e-3", plugin=plugin)[1]
    )


def test_an_opened_convolutions_product_has_an_error_so_far_and_its_patches_have_none(check):
    g = Graph()
    model = g.model(g.Conv(g.input(g.normal(1, 3, 6, 7)), g.normal(8, 3, 3, 3)))
    Path("model.onnx").write_bytes(model.SerializeToString())
    plugin = backend("array", nn.MatMul, precision=api.types.BF16, prepare=(api.expand(nn.Conv),))
    assert check(ir.load("model.onnx"), plugin=plugin)[0] == 0
    so_far = {layer["op"]: layer["error_so_far"] for layer in json.loads(Path("r.json").read_text())["layers"]}
    assert so_far["patches"] is None and 1e-3 < so_far["matmul"] < 2e-2


def test_a_reshape_inside_a_region_is_shown_there(check):
    def layers(at, x):
        return at("c")(nn.Exp, at("b")(nn.Reshape, at("a")(nn.Tanh, x), shape=(6,)))

    status, _, rows = check(network(layers, (2, 3)), plugin=backend("sim", nn.Tanh, nn.Exp))
    assert status == 0 and [(row["backend"], row["region"]) for row in rows.values()] == [("sim", "sim_region0")] * 3


def test_bytes_at_the_wrong_scale_have_an_error_so_far(check):
    """The rule halves what is stored, which the scale that fits best would hide."""

    @api.rule
    def halved(op: nn.Requantize, build):
        if op.high is None:
            scale = nn.constant(build, op.scale.constant / 2)
            return build(nn.Requantize, op.x, scale, to=op.to, zero_point=op.zero_point, high=126)

    dense = api.pattern("dense", nn.Requantize, nn.MatMul)
    plugin = backend("sim", dense, precision=api.types.I8, prepare=(halved,))
    assert check(two_products(), "--calibration", "samples.npz", plugin=plugin)[0] == 1
    *_, last = (layer for layer in json.loads(Path("r.json").read_text())["layers"] if "region" in layer)
    assert last["dtype"] == "int8" and last["error_so_far"] > 0.5


def test_a_move_for_a_merged_op_is_not_compared_with_that_ops_nodes(check):
    g = Graph()
    x = g.input(g.normal(1, 2, 4, 4))
    keys = g.Transpose(g.Tanh(x), perm=[0, 2, 3, 1])
    queries = g.Transpose(x, perm=[0, 2, 1, 3])
    y = g.MatMul(g.Softmax(g.MatMul(queries, keys)), queries)
    Path("model.onnx").write_bytes(g.model(y).SerializeToString())
    assert check(ir.load("model.onnx"), plugin=backend("sim", nn.Tanh))[0] == 0
    assert all((layer["error_so_far"] or 0) < 1e-5 for layer in json.loads(Path("r.json").read_text())["layers"])
