"""What ONNX's node tests leave out: older opsets, corner cases and element types. ONNX Runtime is the oracle."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support.effort import crossed, effort
from support.onnx_graphs import Graph, check, host_kernels, run_both

import ir
from ir.dialects import nn
from ir.importers.onnx import import_model
from ir.rewrite import manager

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18])
def test_attributes_that_became_inputs_and_defaults_that_changed(opset):
    g = Graph(opset)
    x = g.input(g.normal(2, 3, 1, 4))

    def either(op, since, *inputs, outputs=1, **attributes):
        if opset < since:
            return g.node(op, *inputs, outputs=outputs, **attributes)
        return g.node(op, *inputs, *attributes.values(), outputs=outputs)

    scales = np.float32([1, 1, 2, 1.5])
    if opset < 10:
        larger = g.Upsample(x, scales) if opset == 9 else g.Upsample(x, scales=scales.tolist(), mode="linear")
    else:
        larger = g.Resize(x, scales) if opset == 10 else g.Resize(x, np.float32([]), scales)
    check(
        g,
        g.Softmax(x),
        g.LogSoftmax(x, axis=2),
        g.Hardmax(x),
        either("Squeeze", 13, x, axes=[2]),
        g.Squeeze(x),
        either("Unsqueeze", 13, x, axes=[5, 0]),
        either("Slice", 10, x, starts=[1, -3], ends=[99, -1], axes=[1, 3]),
        either("Pad", 11, x, pads=[0, 0, 1, 2, 0, -1, 0, 1], value=1.5),
        either("Clip", 11, x, min=-0.5, max=0.5),
        either("ReduceSum", 13, x, axes=[1, 3]),
        either("ReduceMax", 18, x, axes=[0]),
        g.ReduceMean(x, keepdims=0),
        *either("Split", 13, x, outputs=2, split=[2, 0]),
        *(g.TopK(x, [2], outputs=2) if opset >= 10 else g.TopK(x, k=2, outputs=2)),
        g.Dropout(x),
        larger,
    )


def test_empty_and_rank_0_tensors():
    g = Graph()
    empty, one, x = g.input(g.normal(0, 3)), g.input(g.normal()), g.input(g.normal(2, 3))
    check(
        g,
        g.Add(empty, one),
        g.Concat(empty, x, empty, axis=0),
        g.ReduceSum(empty, [0]),
        g.MatMul(g.Transpose(empty), empty),
        g.Softmax(empty),
        g.Slice(x, [2], [1]),
        g.Gather(x, g.input(np.zeros((0, 2), np.int64))),
        g.Pad(empty, [1, 0, 1, 0], one),
        g.ReduceMax(one),
        g.Transpose(one),
        g.Flatten(one, axis=0),
        g.Gather(g.Reshape(x, [-1]), g.input(np.array(-1))),
        g.MatMul(g.input(g.normal(3)), g.normal(3)),
        g.Slice(x, [-99], [-999], [1], [-1]),
    )


@pytest.mark.parametrize(("extents", "groups"), [((1,), 1), ((5,), 2), ((1, 4), 4), ((3, 1, 2), 2)])
def test_transposed_convolutions_whose_phases_differ(extents, groups):
    g, rank = Graph(), len(extents)
    x, random, outputs = g.input(g.normal(2, 4, *extents)), np.random.default_rng(rank), []
    for _ in range(effort(4, 12)):
        sizes, strides, dilations = (random.integers(1, end, rank) for end in (7, 5, 3))
        pads, extra = random.integers(0, np.tile((sizes + 1) // 2, 2)), random.integers(0, strides)
        window = {"strides": strides, "dilations": dilations, "pads": pads, "output_padding": extra}
        window = {name: values.tolist() for name, values in window.items()}
        outputs.append(g.ConvTranspose(x, g.normal(4, 3, *sizes), g.normal(3 * groups), group=groups, **window))
    check(g, *outputs)


@pytest.mark.parametrize("steps", [40, 41])
def test_a_wide_recurrent_layer_reads_its_weights_back_and_forth(steps):
    g = Graph()
    matrices = (g.normal(1, 4 * 330, size) / 16 for size in (8, 330))
    y = g.LSTM(g.input(g.normal(steps, 1, 8)), *matrices, hidden_size=330)
    check(g, y)
    module = import_model(g.model(y))
    manager.run(module, "builtin.module(canonicalize,fuse)")
    assert sum(group.schedule.get("alternates", 0) for group in module.find_all(nn.Fused)) == 1


@pytest.mark.parametrize(("extents", "groups"), [((9, 7), 24), ((9, 7), 4), ((31,), 24), ((3, 4, 5), 1)])
def test_norms_after_a_convolution_read_its_result_as_it_lies(extents, groups):
    g = Graph()
    x = g.Conv(g.input(g.normal(2, 3, *extents)), g.normal(24, 3, *[1] * len(extents)), g.normal(24) * 9)
    affine = g.normal(24), g.normal(24)
    y = g.InstanceNormalization(x, *affine) if groups == 24 else g.GroupNormalization(x, *affine, num_groups=groups)
    check(g, y, tolerance=1e-4)
    assert "rows" not in host_kernels(g.model(y))


def test_windows():
    g = Graph()
    x = g.input(g.normal(2, 4, 9, 8))
    pool = {"kernel_shape": [3, 2], "strides": [2, 3]}
    outputs = [g.ConvTranspose(x, g.normal(4, 3, 2, 4), strides=[3, 2], dilations=[2, 2], group=2, pads=[1, 0, 0, 2])]
    for mode in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        outputs += [g.Conv(x, g.normal(3, 4, 2, 3), strides=[2, 1], auto_pad=mode)]
        outputs += [g.ConvTranspose(x, g.normal(4, 1, 3, 4), g.normal(1), strides=[2, 2], auto_pad=mode)]
        outputs += [g.AveragePool(x, auto_pad=mode, kernel_shape=[3, 2], strides=[2, 1])]
    for pads in ([0, 0, 0, 0], [1, 1, 1, 1], [2, 0, 0, 1]):
        outputs += [g.AveragePool(x, ceil_mode=1, pads=pads, count_include_pad=flag, **pool) for flag in (0, 1)]
        outputs += g.MaxPool(x, ceil_mode=1, pads=pads, storage_order=pads[0] % 2, outputs=2, **pool)
    check(g, *outputs, g.LRN(x, size=3, alpha=0.5))


@pytest.mark.parametrize(("op", "steps"), crossed(["RNN", "GRU", "LSTM"], [3, 19]))
def test_recurrent_layers_with_lengths(op, steps):
    g, gates = Graph(14), {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    weights = [g.normal(2, gates * 4, 5), g.normal(2, gates * 4, 4) / 4, g.normal(2, gates * 8)]
    inputs = [
        g.input(g.normal(steps, 3, 5)),
        *weights,
        g.input(np.int32([steps, 1, steps - 1])),
        g.input(g.normal(2, 3, 4)),
    ]
    extra = {"RNN": {"activations": ["Relu", "Softsign"]}, "GRU": {"linear_before_reset": 1, "clip": 0.8}, "LSTM": {}}
    check(g, *g.node(op, *inputs, outputs=2 + (op == "LSTM"), hidden_size=4, direction="bidirectional", **extra[op]))


def test_einsum():
    g = Graph()
    a, b, c = g.normal(2, 3, 4), g.normal(2, 4, 4), g.normal(1, 4)
    cases = {"bij,bjk->kbi": (a, b), "...ij,...jj": (a, b), "bij,bjk,bk->i": (a, b, c), "bij,cd->": (a, c)}
    outputs = [g.Einsum(*map(g.input, given), equation=equation) for equation, given in cases.items()]
    check(g, *outputs, expected=[np.einsum(equation, *given) for equation, given in cases.items()])


def test_top_k_keeps_the_order_of_ties_and_puts_nan_first():
    g = Graph()
    x = g.input(np.float32([1, 3, np.nan, 3, -np.inf, 1]))
    positions = [g.TopK(x, [5], largest=flag, outputs=2)[1] for flag in (1, 0)]
    check(g, *positions, g.ArgMax(x), expected=[[2, 1, 3, 0, 5], [4, 0, 5, 1, 3], [2]])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_and_survives_division_by_zero(dtype):
    g, limits = Graph(28), np.iinfo(dtype)
    signed = limits.min < 0
    a, b = np.array([limits.max, limits.min, 7, -7 * signed, 9], dtype), np.array([2, 1 - 2 * signed, 0, 2, 4], dtype)
    x, y = g.input(a), g.input(b)
    outputs = [g.Add(x, y), g.Mul(x, y), g.Div(x, y), g.Mod(x, y), g.Max(x, y), g.Less(x, y), g.BitwiseNot(x)]
    outputs += [g.BitShift(x, x, direction="RIGHT"), g.Cast(x, to=TensorProto.DOUBLE)]
    quotient = np.array([limits.max // 2, limits.min, 0, -3 * signed, 2], dtype)
    with np.errstate(all="ignore"):
        expected = [a + b, a * b, quotient, a % b, np.maximum(a, b), a < b, ~a, a >> a, a.astype("f8")]
    if dtype in (np.int32, np.int64):
        outputs, expected = [*outputs, g.Pow(x, np.int64(3))], [*expected, a**3]
    check(g, *outputs, expected=expected, tolerance=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (ml_dtypes.bfloat16, 8e-2), (np.float64, 1e-12)])
def test_a_network_in_each_float_type(dtype, tolerance):
    def network(dtype, stored):
        g = Graph(22)

        def normal(*shape):
            return (g.normal(*shape) / 2).astype(stored).astype(dtype)

        x = g.Relu(g.Conv(g.input(normal(1, 3, 6, 6)), normal(8, 3, 3, 3), normal(8), pads=[1] * 4))
        x = g.Reshape(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), [8, 9])
        x = g.LayerNormalization(g.Gelu(g.MatMul(x, normal(9, 16))), normal(16), normal(16))
        return g, g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x))), x)

    g, y = network(np.float64, dtype)
    expected = ir.interpret(import_model(g.model(y)), g.feeds).values()
    check(*network(dtype, dtype), expected=list(expected), tolerance=tolerance)


@pytest.mark.parametrize("index", [3, -4, 2**32 + 1, -(2**63)])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterND"])
def test_an_index_out_of_range_names_its_node(op, index):
    g = Graph()
    x, indices = g.input(g.normal(3, 3)), g.input([[0, index]])
    extra = {"ScatterND": [g.normal(1)]}.get(op, [])
    module = import_model(g.model(g.node(op, x, indices, *extra)))
    for run in (lambda feeds: ir.interpret(module, feeds), ir.compile(module, threads=1).run):
        with pytest.raises(ir.Error, match=f"{op.lower()}_0.*out of range"):
            run(g.feeds)


def test_weights_in_narrow_types_are_widened():
    g = Graph()
    values = np.array([[-8, 7, 1, 0], [3, -2, 5, -1]])
    weights, scale = g.constant(values.astype(ml_dtypes.int4)), np.float32([[0.5, 2], [1, 4]])
    y = g.MatMul(g.input(np.float32([[1, 2]])), g.DequantizeLinear(weights, scale, axis=1, block_size=2))
    check(g, y, expected=[[[1, 2]] @ (values * scale.repeat(2, 1))])


def test_sparse_initializer_and_sequences():
    g = Graph()
    x = g.input(np.float32([1, 2, 3, 4]))
    g.nodes += [
        helper.make_node("SplitToSequence", [x.name, g.constant(3).name], ["parts"]),
        helper.make_node("SequenceAt", ["parts", g.constant(-1).name], ["last"]),
        helper.make_node("SequenceInsert", ["parts", "last", g.constant(0).name], ["more"]),
        helper.make_node("SequenceErase", ["more"], ["fewer"]),
        helper.make_node("ConcatFromSequence", ["fewer"], ["rolled"], axis=0),
        helper.make_node("Add", ["rolled", "sparse"], ["y"]),
    ]
    model = g.model(x._replace(name="y"))
    parts = (
        helper.make_tensor("sparse", TensorProto.FLOAT, [1], [10]),
        helper.make_tensor("", TensorProto.INT64, [1], [2]),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4]))
    assert [y.tolist() for (y,) in run_both(model, g.feeds)] == [[4, 1, 12, 3]] * 2


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_each_region_chooses_its_number_of_samples(mode):
    g = Graph(opset=16)
    boxes = np.float32([[0, 0, 19, 11], [2, 3, 4, 4], [5, 5, 5, 5], [-6, 2, 9, 30]])
    given = g.input(g.normal(2, 9, 12, 20)), g.input(boxes), g.input([0, 1, 1, 0])
    check(g, g.RoiAlign(*given, mode=mode, output_height=2, output_width=3))


@pytest.mark.parametrize("corners", [0, 1])
def test_the_grid_of_one_image(corners):
    g = Graph()
    check(g, g.AffineGrid(g.input(g.normal(1, 2, 3)), [1, 3, 5, 19], align_corners=corners))


def test_overlapping_columns_and_thin_transposed_convolutions():
    g = Graph()
    window = {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1]}
    image = g.Col2Im(g.input(g.normal(2, 2 * 3 * 4, 5 * 7)), [11, 23], [3, 4], **window)
    check(g, image, g.ConvTranspose(g.input(g.normal(2, 5, 4, 9)), g.normal(5, 3, 3, 4), g.normal(3), **window))
