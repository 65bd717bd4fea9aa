"""Sizes that depend on data."""

import itertools

import numpy as np
import pytest
from support.data_sizes import agrees, by_name, parsed, runners
from support.effort import crossed

import ir
from ir.core.sizing import dimensions_of
from ir.dialects import size
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.importers.onnx import import_model
from ir.rewrite.passes import DEFAULT_PIPELINE
from ir.text import parse, to_text

RANDOM = np.random.default_rng(0)
END = 2**63 - 1


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*numbers):
    return np.array(numbers, np.int64)


def bounds(text, dims=None):
    return {op.dimension: str(op.most) for op in import_model(parsed(text), dims=dims or {}).find_all(size.Define)}


def fails(text, arrays, message, dims=None):
    model = parsed(text)
    for run in runners(model, dims):
        with pytest.raises(ir.Error, match=message):
            run(by_name(model, arrays))


def test_non_zero_and_compress_feed_a_product():
    text = """(float[n, 3, m] x, bool[k] keep, float[3, 5] w) => (at, rows, flat) {
        r = Relu(x)
        at = NonZero(r)
        kept = Compress<axis = 0>(x, keep)
        t = Transpose<perm = [0, 2, 1]>(kept)
        rows = MatMul(t, w)
        flat = Compress(x, keep)
    }"""
    sizes = [(5, 4, 5), (1, 1, 1), (0, 2, 0), (70, 3, 61)]
    trials = [(normal(n, 3, m), normal(k) > -0.5, normal(3, 5)) for n, m, k in sizes]
    agrees(text, *trials, (np.zeros((2, 3, 2), "f4"), [False, False], normal(3, 5)))


def test_one_mask_has_one_name():
    text = '(bool[9] x) => (y) { ["/a/first"] a = NonZero(x) b = NonZero(x) y = Add(a, b) }'
    assert bounds(text) == {"a_first_count": "9"}


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    text = f"""(float[n] x, int64[m, w] rows) => (a, b, c, d, e, f, g, h) {{
        a, b, c, d = Unique<sorted = {is_sorted}>(x)
        e, f, g, h = Unique<sorted = {is_sorted}, axis = 0>(rows)
    }}"""
    sizes = [(1, 1, 1), (9, 12, 2), (300, 100, 4)]
    agrees(text, *(((normal(n) * 4).round(), RANDOM.integers(-1, 2, (m, w))) for n, m, w in sizes))


def test_unique_of_nothing_and_of_nans():
    def reference(model, feeds):
        return np.unique(feeds["x"], return_index=True, return_inverse=True, return_counts=True)

    trials = [np.zeros(0)], [[np.nan, 0.0, -0.0, -np.inf, np.nan, -1]]
    agrees("(double[n] x) => (a, b, c, d) { a, b, c, d = Unique(x) }", *trials, reference=reference)


@pytest.mark.parametrize(("type", "dtype"), [("float16", "f2"), ("int8", "i1"), ("uint64", "u8")])
def test_top_k_of_any_count_is_a_stable_sort(type, dtype):
    text = f"({type}[2, n] x, int64[1] k) => (a, b) {{ u, a = TopK(x, k) v, b = TopK<largest = 0>(x, k) }}"

    def reference(model, feeds):
        x, (k,) = feeds["x"], feeds["k"]
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        return [np.argsort(keys, -1, kind="stable")[:, :k] for keys in (-ranks, ranks)]

    def data(n):
        x = RANDOM.integers(-20, 20, (2, n)).astype(dtype)
        return np.where(x == 7, np.nan, x).astype(dtype) if dtype == "f2" else x

    trials = [(data(n), [k]) for n, k in [(1, 1), (5, 0), (33, 33), (1000, 1), (1000, 37), (999, 999)]]
    agrees(text, *trials, (np.sort(data(500)), [20]), reference=reference)
    fails(text, (data(3), [4]), "'u_size' is 4")


@pytest.mark.parametrize(("centered", "floor"), [(0, ", floor"), (1, "")])
def test_non_max_suppression(centered, floor):
    text = f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap, float[1] floor) => (y) {{
        y = NonMaxSuppression<center_point_box = {centered}>(boxes, scores, most, overlap{floor})
    }}"""

    def trial(b, c, n, most, overlap):
        boxes = RANDOM.random((b, n, 4), np.float32)
        return boxes, normal(b, c, n).round(1), [most], np.float32([overlap]), np.float32([-0.5])

    cases = [(1, 1, 1, 5, 0.5), (2, 3, 40, 4, 0.3), (1, 2, 400, END, 0.4), (1, 1, 600, 9, 0), (1, 2, 5, 0, 1)]
    agrees(text, *itertools.starmap(trial, cases), trial(1, 1, 0, 3, 0.5))


def test_range_tile_one_hot_and_filled_tensors_grow_their_capacities():
    text = """(int64 a, int64 b, int64 c, float f, int64[2] counts, float[2, 3] x) => (r, s, t, z, h) {
        r = Range(a, b, c)
        one = Constant<value_float = 0.75>()
        start = Constant<value_float = -1.0>()
        s = Range(start, f, one)
        t = Tile(x, counts)
        z = ConstantOfShape<value = int32[1] {7}>(counts)
        values = Constant<value_floats = [0.5, 2.0]>()
        h = OneHot(counts, b, values)
    }"""
    cases = [(0, 5, 1, 3, (1, 2)), (9, 2, -3, -4, (0, 1)), (3, 500, 2, 200.1, (70, 9)), (3, 1, 1, 0, (1, 1))]
    agrees(text, *((a, b, c, np.float32(f), counts, normal(2, 3)) for a, b, c, f, counts in cases))
    fails(text, (0, 5, 0, np.float32(1), [1, 1], normal(2, 3)), "its step is 0")
    fails(text, (0, 5, 1, np.float32(1), [-1, 1], normal(2, 3)), "'t_size0' is -1")


def test_a_count_is_bounded_by_the_ops_that_compute_it():
    text = """(bool[n] mask, int64 k) => (a, b, c) <int64 zero = {0}, int64 one = {1}, int64 most = {50}> {
        ones = Cast<to = 7>(mask)
        total = ReduceSum<keepdims = 0>(ones)
        a = Range(zero, total, one)
        few = Min(k, most)
        b = Range(one, few, one)
        c = Range(zero, k, one)
    }"""
    assert bounds(text) == {"a_size": "n", "b_size": "49", "c_size": "c_size_capacity"}
    assert bounds(text, {"b_size": (0, 9), "c_size": (0, 99)}) == {"a_size": "n", "b_size": "9", "c_size": "99"}
    fails(text, ([True], 100), "'c_size' is 100", {"c_size": (0, 99)})
    fails(text, ([True], 1), "'c_size' must be at least 2", {"c_size": (2, None)})


def test_the_outputs_name_the_sizes_and_bound_them():
    text = """(int64[1] k, bool[5] x) => (float[samples] y, int64[1, found] z) {
        frames = ConstantOfShape(k)
        y = Concat<axis = 0>(frames, frames, frames)
        z = NonZero(x)
    }"""
    module = import_model(parsed(text))
    assert [each.capacity_of for each in dimensions_of(module)] == ["frames_size"]
    assert bounds(text, {"samples": (0, 100)}) == {
        "frames_size": "33",
        "found": "5",
        "samples": "min(100, 3 * frames_size)",
    }
    agrees(text, ([33], [True] * 5), ([0], [False] * 5), dims={"samples": (0, 100)})


def test_reshape():
    text = "(float[n, 6] x, int64[3] shape) => (y) { r = Reshape(x, shape) y = Softmax(r) }"
    shapes = [(2, 3, 4), (0, -1, 2), (24, 1, 1), (1, 1, -1)]
    agrees(text, *((normal(4, 6), shape) for shape in shapes), (normal(100, 6), (5, -1, 8)))
    for shape in (5, 5, 1), (-1, -1, 24), (5, -1, 1), (-2, -3, 4), (2**62 + 6, 4, 1):
        fails(text, (normal(4, 6), shape), r"cannot reshape \[n, 6\]")


def test_a_list_keeps_the_sizes_that_are_known():
    text = """(float[n, 6] x, int64[1] k) => (y) <int64[1] three = {3}> {
        shape = Concat<axis = 0>(k, three)
        y = Reshape(x, shape)
    }"""
    assert not bounds(text)
    agrees(text, (normal(4, 6), [8]), (normal(1, 6), [-1]), (normal(0, 6), [0]))


def test_slice():
    places = [-END - 1, -9, -2, 0, 1, 4, 5, END - 1]
    text = """(float[n, 5] x, int64[1] from, int64[1] to, int64[1] axis, int64[1] step) => (a, b, c)
        <int64[1] one = {1}, int64[1] back = {-2}> {
        a = Slice(x, from, to, axis, step)
        b = Slice(x, from, to, one)
        c = Slice(x, from, to, one, back)
    }"""
    choices = itertools.cycle(itertools.product([0, -1], [1, 2, -1, -3, END], [4, 1, 7]))
    pairs = zip(itertools.product(places, places), choices, strict=False)
    agrees(text, *((normal(n, 5), [a], [b], [axis], [step]) for (a, b), (axis, step, n) in pairs))
    fails(text, (normal(4, 5), [0], [1], [2], [1]), "its axes must be")


def test_expand_split_squeeze_and_unsqueeze():
    text = """(float[n, 1, 4] x, int64[4] shape, int64[2] parts, int64[1] axis) => (e, a, b, u, s) {
        e = Expand(x, shape)
        a, b = Split<axis = 2>(x, parts)
        u = Unsqueeze(x, axis)
        s = Squeeze(u, axis)
    }"""
    cases = [(3, (2, 3, 5, 4), (1, 3), 0), (3, (1, 1, 1, 1), (0, 4), -1), (1, (1, 9, 0, 4), (2, 2), 2)]
    agrees(text, *((normal(n, 1, 4), shape, parts, [axis]) for n, shape, parts, axis in cases))
    fails(text, (normal(3, 1, 4), (1, 2, 1, 1), (1, 3), [0]), "cannot broadcast")
    fails(text, (normal(3, 1, 4), (1, 1, 1, 1), (1, 2), [0]), "cannot split")


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode):
    text = f"""(float[n, 5] x, int64[4] pads, float fill, int64[2] axes) => (y) {{
        y = Pad<mode = "{mode}">(x, pads, fill, axes)
    }}"""
    cases = [((1, 2, 0, 3), (0, 1)), ((0, 0, 0, 0), (1, 0)), ((-1, 2, 2, 1), (-1, 0)), ((-1, -2, -1, 0), (0, 1))]
    agrees(text, *((normal(4, 5), pads, np.float32(9), axes) for pads, axes in cases))
    fails(text, (normal(4, 5), (END, 0, END, 0), np.float32(9), (0, 1)), "overflow")


def test_if_with_branches_of_different_shapes():
    text = """(float[n, 4] x, bool c, float[4, 4] w) => (z, b) {
        a, b = If(c) <
            then_branch = t () => (p, q) { p = Concat<axis = 0>(x, x) q = NonZero(x) },
            else_branch = e () => (p, q) {
                p = ReduceMax<keepdims = 1>(w, first)
                q = Constant<value = int64[1, 1] {5}>()
            }>
        z = MatMul(a, w)
    }""".replace("{\n", "<int64[1] first = {0}> {\n", 1)
    agrees(text, *((normal(n, 4).round(), c, normal(4, 4)) for n in (3, 0, 40) for c in (True, False)))


def test_a_squeeze_that_pytorch_exports_as_a_choice_of_ranks():
    text = """(float[n, m] x) => (y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)
        c = Equal(width, one)
        y = If(c) <then_branch = t () => (p) { p = Squeeze(x, one) }, else_branch = e () => (p) { p = Neg(x) }>
    }"""
    agrees(text, [normal(2, 3)], [normal(1, 9)])


LOOP = """(float[n, 2] x, int64 most, float bound) => (grown, rows) {{
    start = Constant<value = bool {{1}}>()
    grown, rows = Loop(most, start, x) <body = b (int64 i, bool on, float[?, 2] s) => (bool go, float[?, 2] t, o) {{
        first = Constant<value_ints = [0]>()
        o = ReduceMax(s, first)
        step = Cast<to = 1>(i)
        row = Add(o, step)
        t = {following}
        top = ReduceMax<keepdims = 0>(row)
        go = {condition}
    }}>
}}"""


@pytest.mark.parametrize(
    ("condition", "following"),
    crossed(["Less(top, bound)", "Identity(on)"], ["Concat<axis = 0>(s, row)", "Add(s, step)"]),
)
def test_a_loop_that_grows_a_value_or_scans_for_a_run_time_count(following, condition):
    text = LOOP.format(following=following, condition=condition)
    cases = [(2, 3, 1e9), (1, 1, 1e9), (3, 150, 9000), (70, 9, 4)]
    agrees(text, *((normal(n, 2), most, np.float32(bound)) for n, most, bound in cases))
    for run in runners(parsed(text)):
        grown, rows = run({"x": normal(3, 2), "most": np.array(-1), "bound": np.array(0, "f4")}).values()
        assert (grown.shape, rows.shape) == ((3, 2), (0, 1, 2))


def test_a_scan_over_an_open_length_writes_its_rows_in_place():
    text = """(float[4] start, float[n, 4] x) => (last, rows) {
        last, rows = Scan<num_scan_inputs = 1, scan_output_directions = [1], body = b (s, item) => (t, o) {
            t = Add(s, item)
            o = Tanh(t)
        }>(start, x)
    }"""
    agrees(text, *((normal(4), normal(n, 4)) for n in (1, 5, 300)))
    module = import_model(parsed(text), dims={})
    lowered = ir.run_passes(ir.parse(to_text(module)), "builtin.module(canonicalize,fuse,legalize,bufferize)")
    body = str(lowered).partition("func.func @main")[2].partition("scf.for")[2].partition("\n    }")[0]
    assert "updates = true" in body
    assert "memref.copy" not in body


def test_scan_outputs_whose_size_the_body_works_out():
    text = """(float[7] x, int64 most, int64[1] width) => (rows) <bool start = {1}> {
        rows = Loop(most, start) <body = b (int64 i, bool on) => (go, o) {
            go = Identity(on)
            axis = Constant<value_ints = [0]>()
            from = Unsqueeze(i, axis)
            to = Add(from, width)
            o = Slice(x, from, to)
        }>
    }"""
    agrees(text, (normal(7), 3, [2]), (normal(7), 7, [1]), (normal(7), 1, [9]))
    fails(text, (normal(7), 7, [2]), "scan output 0 changes its shape")


@pytest.mark.parametrize("how", ['mode = "nearest"', 'mode = "linear", antialias = 1'])
def test_resize(how):
    text = f"""(float[1, 2, 8, w] x, float[4] scales, int64[4] sizes) => (a, b) {{
        a = Resize<{how}>(x, , scales)
        b = Resize<{how}>(x, , , sizes)
    }}"""
    cases = [(6, (2, 1.5), (3, 7)), (20, (0.5, 0.25), (16, 4))]
    agrees(text, *((normal(1, 2, 8, w), np.float32([1, 1, *scales]), [1, 2, *sizes]) for w, scales, sizes in cases))


def test_a_detector_with_many_classes_shares_its_kernels():
    def detector(classes):
        each = """s{0} = Gather(scores, class{0}) m{0} = Greater(s{0}, half) p{0} = Compress(s{0}, m{0})
            n{0} = Shape(p{0}) k{0} = Min(n{0}, few) best{0}, at{0} = TopK(p{0}, k{0})"""
        constants = "".join(f", int64 class{n} = {{{n}}}" for n in range(classes))
        return f"""(float[{classes}, 50] scores) => (y) <float half = {{0.5}}, int64[1] few = {{20}} {constants}> {{
            {" ".join(map(each.format, range(classes)))}
            all = Concat<axis = 0>({", ".join(f"best{n}" for n in range(classes))})
            y = Softmax(all)
        }}"""

    agrees(detector(10), [normal(10, 50)], [normal(10, 50) + 2], [normal(10, 50) - 2])
    text = to_text(lower(import_model(parsed(detector(10))), Options(threads=1), "legalize"))
    assert text.count("func.func private @top_k") == 1


def test_every_stage_runs_from_its_text():
    text = """(float[1, n, 4] boxes, float[1, 1, n] scores, int64 steps) => (kept, grown, noise)
        <int64 most = {30}, float overlap = {0.3}, bool start = {1}> {
        kept = NonMaxSuppression(boxes, scores, most, overlap)
        values = Unique(kept)
        grown, noise = Loop(steps, start, values) <body = b (i, on, s) => (go, t, o) {
            go = Identity(on)
            t = Concat<axis = 0>(s, s)
            o = RandomUniform<shape = [2]>()
        }>
    }"""
    model = parsed(text)
    feeds = by_name(model, [RANDOM.random((1, 20, 4), "f"), normal(1, 1, 20), 3])
    module = import_model(model, dims={})
    expected = ir.interpret(module, feeds)
    for stage in DEFAULT_PIPELINE:
        module = parse(to_text(lower(module, Options(threads=1), stage)))
        np.testing.assert_equal(ir.interpret(module, feeds), expected, stage)


def test_nothing_is_assumed_of_a_count_in_a_slice():
    text = """(bool[3] mask, float[5] x) => (first, rest)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] far = {9}> {
        at = NonZero(mask)
        first = Slice(at, zero, one, one)
        count = Shape<start = 1>(at)
        from = Sub(count, one)
        rest = Slice(x, from, far)
    }"""
    agrees(text, ([False] * 3, normal(5)), ([False, True, True], normal(5)))


def test_a_count_of_one_broadcasts():
    text = """(float[3] x, bool[3] p, bool[3] q) => (y, z) {
        a = Compress(x, p)
        b = Compress(x, q)
        y = Sub(a, b)
        z = Sub(x, a)
    }"""
    one, every, none = [False, True, False], [True] * 3, [False] * 3
    agrees(text, *((normal(3), *masks) for masks in [(one, every), (every, one), (every, every), (one, none)]))
    fails(text, (normal(3), every, [True, True, False]), "cannot broadcast the sizes a_count and b_count")


@pytest.mark.parametrize(
    "nodes",
    [
        "shape = Shape(b)  y = Expand(a, shape)",
        "shape = Shape(x)  y = Expand(a, shape)",
        'y = Einsum<equation = "ijk,ikl->ijl">(a, b)',
        "y = MatMul(a, b)",
        "y = MatMul(x, a)",
    ],
)
def test_a_count_of_one_broadcasts_in_other_ops(nodes):
    text = f"""(float[3, 2, 2] x, bool[3] p, bool[3] q) => (y) {{
        a = Compress<axis = 0>(x, p)
        b = Compress<axis = 0>(x, q)
        {nodes}
    }}"""
    one, every = [False, True, False], [True] * 3
    agrees(text, *((normal(3, 2, 2), *masks) for masks in [(one, every), (every, one), (every, every)]))
    fails(text, (normal(3, 2, 2), [True, True, False], every), "cannot broadcast the sizes")


def test_a_spectrum_of_a_signal_without_its_last_axis():
    text = """(float[1, 40] x, int64[1] end) => (y) <int64[1] zero = {0}, int64[1] one = {1}, int64 size = {8}> {
        signal = Slice(x, zero, end, one)
        y = STFT(signal, size, , size)
    }"""
    agrees(text, (normal(1, 40), [8]), (normal(1, 40), [35]))
