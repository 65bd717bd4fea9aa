"""With `onnxruntime` in the target, ONNX Runtime runs the nodes that the importer refuses, and no others."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.foreign_models import INVERSE, assert_as_peer, checked, handed, normal, parsed

import ir
from ir import api
from ir.driver.model import FixedModel
from ir.support.plugins import temporary_plugin


def is_compiled_once(model):
    return "compiled for" not in repr(model)


def test_an_unknown_op_is_compiled_once_for_all_sizes():
    model = checked(parsed(INVERSE.format("N")), *({"x": normal(rows, 3, 3)} for rows in (2, 5, 0)))
    assert handed(model) == ["invert"]
    assert isinstance(model, FixedModel) and model.outputs[0].shape == ("N", 3, 3)


def test_a_variant_of_a_known_op_leaves_nothing_of_the_attempt():
    text = """net (float[1, 1, 7, 7] x) => (float[1, 1, ?, ?] y) {
        [plain] a = AveragePool <kernel_shape = [2, 2]> (x)
        [rare] y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], dilations = [2, 2], ceil_mode = 1,
                                count_include_pad = 1> (a)
    }"""
    model = checked(parsed(text), {"x": normal(1, 1, 7, 7)})
    assert [(op["name"], op["backend"]) for op in model.report["ops"]] == [("plain", "llvm"), ("rare", "onnxruntime")]
    reason = "count_include_pad with both ceil_mode and dilations is not supported"
    assert model.report["ops"][1]["declined"] == [{"backend": "llvm", "reason": reason}]


def test_neighbours_share_a_region_across_a_reshape_or_not():
    text = """net (float[N, 2, 2] x) => (float[N] y, float[N, 2, 2] a) <int64[4] shape = {-1, 1, 2, 2}> {
        a = com.microsoft.Inverse(x)
        b = com.microsoft.Inverse(a)
        c = Reshape(b, shape)
        d = Det(c)
        y = ReduceSum <keepdims = 0> (d, one)
    }"""
    model = checked(parsed(text, one=np.int64([1])), {"x": normal(3, 2, 2)})
    assert handed(model) == ["a", "b", "d"]


def test_a_scalar_result():
    model = checked(parsed("net (float[2, 2] x) => (float y) { d = Det(x) y = Neg(d) }"), {"x": normal(2, 2)})
    assert model.outputs[0].shape == ()


@pytest.mark.parametrize("rows", [4, "N"])
def test_an_op_without_shape_inference(rows):
    text = f"""net (float[{rows}, 2] x) => (float[?, ?] y) {{
        a = ai.onnx.ml.LinearRegressor <coefficients = [1., 2., 3., 4., 5., 6.], targets = 3> (x)
        y = Softmax(a)
    }}"""
    model = checked(parsed(text), *({"x": normal(count, 2)} for count in ([4] if rows == 4 else [4, 300, 1])))
    assert is_compiled_once(model) and (model.outputs[0].shape == (4, 3)) == (rows == 4)


@pytest.mark.parametrize(("declared", "is_right"), [("N", True), (1, False)])
def test_a_declared_shape_is_used_unless_a_trial_contradicts_it(declared, is_right):
    text = f"net (float[N, 2] x) => (float[{declared}, 2] y) {{ y = ai.onnx.ml.Normalizer(x) }}"
    model = ir.compile(parsed(text), "onnxruntime")
    assert (model.outputs[0].shape == ("N", 2)) == is_right and model.outputs[0].shape[1] == 2
    np.testing.assert_allclose(model(np.float32([[1, 2], [4, 1], [2, 2]])), [[0.5, 1], [1, 0.25], [1, 1]])


def test_a_shape_that_is_declared_wrongly_stops_the_run():
    model = ir.compile(parsed("net (int64[N, 2] x) => (float[1, 2] y) { y = ai.onnx.ml.Normalizer(x) }"), "onnxruntime")
    with pytest.raises(ir.RunError, match=r"node 'y': ai.onnx.ml.Normalizer: ONNX Runtime failed: .*shape"):
        model(np.ones((3, 2), np.int64))


@pytest.mark.parametrize("length", [400, "N"])
def test_several_outputs_whose_sizes_depend_on_data(length):
    text = f"""net (float[{length}] x) => (float[found] y, int64[?] places, int64[?] counts) {{
        values, places, counts = com.microsoft.Unique(x)
        y = Add(values, values)
    }}"""
    feeds = [{"x": np.float32(np.arange(400) % count)} for count in (3, 400, 1)]
    model = checked(parsed(text), *feeds)
    assert is_compiled_once(model) and model.outputs[0].shape == ("found",)


def test_a_size_that_depends_on_data_is_not_fixed_by_trials_that_agree():
    text = """net (float[3] x) => (int64[1] count) {
        digits = Cast <to = 8> (x)
        others = StringNormalizer <stopwords = ["7"], is_case_sensitive = 1> (digits)
        numbers = Cast <to = 1> (others)
        count = Shape(numbers)
    }"""
    checked(parsed(text), {"x": np.float32([1, 7, 2])}, {"x": np.float32([1, 2, 3])})


def test_constants_become_initializers_even_from_a_weights_file(tmp_path):
    text = """net (float[N, 40] x) => (float[?, ?, ?] y) <float[N, 30] a> {
        w = Transpose(stored)
        a = com.microsoft.CDist <metric = "euclidean"> (x, w)
        y = com.microsoft.ExpandDims(a, axis)
    }"""
    model = parsed(text, stored=normal(40, 30), axis=np.array(1, np.int32))
    feeds, path = {"x": normal(3, 40)}, tmp_path / "net.onnx"
    onnx.save(model, path, save_as_external_data=True)
    compiled = ir.compile(path, "onnxruntime")
    assert_as_peer(compiled.run(feeds), str(path), feeds)
    assert compiled.outputs[0].shape == ("N", 1, 30)  # Only the axis' value tells that.
    assert [op["op"] for op in compiled.report["ops"]] == ["nn.foreign"] * 2


def test_a_node_of_constants_is_folded():
    text = "net (float[2, 2] x) => (float[2, 2] y) { w = com.microsoft.Inverse(stored) y = MatMul(x, w) }"
    model = parsed(text, stored=normal(2, 2))
    assert handed(checked(model, {"x": normal(2, 2)})) == []
    ir.compile(ir.load(model, target="onnxruntime"))
    with pytest.raises(ir.UnsupportedError, match="Inverse"):  # The cache has it by now, but for the other target.
        ir.compile(model)


def test_inputs_and_outputs_that_are_left_out_or_empty():
    text = """net (float[6] x, bool trains, float[0, 2, 2] none) => (float[6] y, bool[6] mask, float[0] z) {
        y, "" = Dropout(x, "", trains)
        unused, mask = Dropout(x, "", trains)
        z = Det(none)
    }"""
    checked(parsed(text), {"x": normal(6), "trains": np.array(False), "none": normal(0, 2, 2)})


def test_a_random_node_draws_anew_in_each_step_and_run():
    text = """net (float[64] x, bool trains) => (float[?, 64] y) <int64 steps = {20}> {
        y = Loop(steps, "") <body = step (int64 i, bool go) => (bool more, float[64] drawn) {
            more = Identity(go)
            drawn = Dropout(x, "", trains)
        }>
    }"""
    model = ir.compile(parsed(text), "onnxruntime")
    rows = np.concatenate([model(np.ones(64, np.float32), np.array(True)) for _ in range(2)])
    assert len(np.unique(rows, axis=0)) == 40


def drawing(readers):
    return parsed(f"""net (int64 steps) => (float[?] y) {{
        empty = SequenceEmpty()
        parts = Loop(steps, "", empty) <body = step (int64 i, bool go, seq(float[1]) so_far)
                                              => (bool more, seq(float[1]) longer) {{
            more = Identity(go)
            part = local.Noise()
            longer = SequenceInsert(so_far, part)
        }}>
        {readers}
    }}
    <domain: "local", opset_import: ["": 21]>
    Noise () => (drawn) {{ drawn = RandomUniform <shape = [1]> () }}""")


def test_random_values_are_drawn_once_for_all_their_readers_or_refused():
    model = ir.compile(drawing("y = ConcatFromSequence <axis = 0> (parts)"), "onnxruntime")
    assert len(np.unique([model(3), model(3)])) == 6
    twice = "a = ConcatFromSequence <axis = 0> (parts)  b = ConcatFromSequence <axis = -1> (parts)  y = Sub(a, b)"
    with pytest.raises(ir.UnsupportedError, match="shares random values with another node"):
        ir.compile(drawing(twice), "onnxruntime")


def test_bfloat16_passes_both_ways():
    text = """net (bfloat16[N] x) => (bfloat16[?] y) {
        narrow = Cast <to = 17> (x)
        y = Cast <to = 16> (narrow)
    }"""
    y = ir.compile(parsed(text), "onnxruntime")(np.array([1.0, 1.03, -3.3], ml_dtypes.bfloat16))
    assert y.dtype == ml_dtypes.bfloat16 and y.tolist() == [1, 1, -3.25]


def test_strings_stay_within_onnx_runtime():
    text = """net (int64[N] x) => (int64[N] y) <string[1] suffix = {"0"}> {
        [spell] digits = Cast <to = 8> (x)
        [append] longer = StringConcat(digits, suffix)
        [read] tens = Cast <to = 7> (longer)
        y = Add(tens, x)
    }"""
    model = checked(parsed(text), {"x": np.int64([1, 25])})
    (op,) = (op for op in model.report["ops"] if op["backend"] == "onnxruntime")
    assert (op["name"], op["folded"]) == ("read", ["spell", "append"])
    assert op["declined"][0]["reason"] == "its input 'longer' is a tensor(string), which is not supported"


def test_maps_in_a_sequence_stay_within_onnx_runtime():
    text = """net (float[N, 2] x) => (float[N, 2] y) {
        unused, y = ai.onnx.ml.LinearClassifier <coefficients = [1., 2., 3., 4.], intercepts = [0., 1.],
                                                 classlabels_strings = ["no", "yes"]> (x)
        maps = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (y)
    }"""
    model = parsed(text)
    checked(model, {"x": normal(3, 2)})
    model.graph.output.add(name="maps")
    with pytest.raises(ir.UnsupportedError, match=r"output 'maps': seq\(map\(string,.* not supported; cut the graph"):
        ir.compile(model, "onnxruntime")


def test_a_sequence_of_grafts_is_indexed_at_run_time():
    text = """net (float[2] x, int64 at) => (float[2] y) {
        twice = Add(x, x)
        both = SequenceConstruct(x, twice)
        y = SequenceAt(both, at)
    }"""
    assert handed(checked(parsed(text), *({"x": normal(2), "at": np.array(at)} for at in (0, 1)))) == ["y"]


def test_a_loop_that_fills_a_sequence_goes_whole_with_its_functions():
    text = """net (int32[2] x, int64 steps) => (int32[?] y) {
        empty = SequenceEmpty <dtype = 6> ()
        [fill] parts = Loop(steps, "", empty) <body = step (int64 i, bool go, seq(int32[2]) so_far)
                                                     => (bool more, seq(int32[2]) longer) {
            more = Identity(go)
            part = local.Times(x, i)
            longer = SequenceInsert(so_far, part)
        }>
        [join] joined = ConcatFromSequence <axis = 0> (parts)
        y = Neg(joined)
    }
    <domain: "local", opset_import: ["": 21]>
    Times (a, b) => (c) { factor = Cast <to = 6> (b) c = Mul(a, factor) }"""
    model = checked(parsed(text), *({"x": np.int32([1, 2]), "steps": np.array(steps)} for steps in (3, 200)))
    assert handed(model) == ["join"]


def test_nodes_in_bodies_and_functions_go_alone():
    text = """net (float[2, 2] x, bool flag) => (float[2, 2] y) <int64 steps = {51}> {
        last = Loop(steps, "", x) <body = step (int64 i, bool go, float[2, 2] old) => (bool more, float[2, 2] new) {
            more = Identity(go)
            [in_loop] inverse = com.microsoft.Inverse(old)
            new = Neg(inverse)
        }>
        y = If(flag) <then_branch = yes () => (float[2, 2] a) { a = local.Cut <at = 0.25> (last) },
                      else_branch = no () => (float[2, 2] b) { b = Abs(last) }>
    }
    <domain: "local", opset_import: ["ai.onnx.ml": 3]>
    Cut <at> (v) => (w) { [in_function] w = ai.onnx.ml.Binarizer <threshold: float = @at> (v) }"""
    feeds = [{"x": np.float32([[1, 0.1], [0.5, 2]]), "flag": np.array(flag)} for flag in (True, False)]
    assert handed(checked(parsed(text), *feeds)) == ["in_loop", "in_function"]


def test_an_op_that_only_needs_numbers_stays_with_graft():
    text = "net (float[1, N, 1] x) => (float[1, N, 2] y) { y = DFT(x) }"
    model = checked(parsed(text), {"x": normal(1, 4, 1)})
    assert handed(model) == [] and not is_compiled_once(model)


def test_a_plug_in_wins():
    class Inverse(api.CustomOp):
        name = "com.microsoft.Inverse"

        def convert(self, build, x):
            return x

    with temporary_plugin(Inverse):
        model = ir.compile(parsed(INVERSE.format(1)), "onnxruntime")
    assert handed(model) == [] and np.allclose(model(np.zeros((1, 3, 3), np.float32)), 0.5)


@pytest.mark.parametrize("rows", [2, "N"])
def test_an_op_that_onnx_runtime_lacks_too_is_refused_at_once(rows, capfd):
    text = f"net (float[{rows}] x) => (float[{rows}] y) {{ [first] a = local.Odd(x) [second] y = local.Odder(a) }}"
    with pytest.raises(ir.UnsupportedError) as refusal:
        ir.compile(parsed(text), "onnxruntime")
    _, line, advice = str(refusal.value).splitlines()
    assert line.startswith("  local.Odd, 1 node ('first')") and "ONNX Runtime cannot load it: local:Odd" in line
    assert advice.startswith("A plug-in can supply an op")
    assert capfd.readouterr().err == ""


def test_a_rank_that_nothing_tells_is_refused():
    text = "net (float[2, 2, 2] x) => (float[?, ?, ?] y) { a = ai.onnx.ml.Normalizer(x) y = Neg(a) }"
    with pytest.raises(ir.UnsupportedError, match="nothing tells the rank of its output 'a'; declare its shape"):
        ir.compile(parsed(text), "onnxruntime")  # Every trial fails, since it takes only matrices.


def test_onnx_backend():
    model, x = parsed(INVERSE.format("N")), normal(2, 3, 3)
    assert not ir.onnx_backend.is_compatible(model) and ir.onnx_backend.is_compatible(model, target="onnxruntime")
    assert_as_peer({"y": ir.onnx_backend.prepare(model, target="onnxruntime").run(x)["y"]}, model, {"x": x})
