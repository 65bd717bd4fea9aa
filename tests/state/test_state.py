"""Carried state under the JIT and in the interpreter, against ONNX Runtime with the outputs fed back by hand."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.carried_models import CACHE, assert_same, by_hand, decoder, decoder_inputs, empty_cache, recurrent, saved
from support.effort import effort

import ir
from ir.backends.opencl.device import missing_driver
from ir.rewrite.passes import DEFAULT_PIPELINE


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return decoder(tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def model(path):
    return ir.compile(path, carry=CACHE, threads=2)


def follow(run, path, steps, start):
    steps = list(steps)
    for inputs, wanted in zip(steps, by_hand(path, start, steps), strict=True):
        assert_same(run(inputs), wanted)


def test_carried_values_are_neither_passed_nor_returned(model):
    assert [port.name for port in model.inputs] == ["x", "ids", "mask"]
    assert [port.name for port in model.outputs] == ["y"]
    assert model.carried == ("past.key", "past.value")
    assert "carried" in [pool["name"] for pool in model.report["pools"]]


@pytest.mark.parametrize("batch", [1, 3])
def test_the_cache_grows(model, path, batch):
    state, steps = model.new_state(), decoder_inputs([5, 1, 0, 1, 130, 1, 200, 1], batch)
    follow(lambda inputs: model.run(inputs, state=state), path, steps, empty_cache(batch))
    assert state.read()["past.key"].shape == (batch, 2, 339, 8)


def test_a_step_copies_none_of_the_past(path):
    text = str(ir.run_passes(ir.load(path, carry=CACHE), "canonicalize,fuse,legalize,bufferize"))
    assert text.count("updates = true") == 2 and "memref.copy" not in text
    allocations = [line for line in text.splitlines() if "memref.alloc" in line]
    assert allocations and not any("capacity" in line for line in allocations)


def test_the_model_has_a_state_of_its_own_which_resets(path, model):
    for batch in (2, 1):
        model.state.reset()
        follow(lambda inputs: {"y": model(**inputs)}, path, decoder_inputs([3, 1], batch), empty_cache(batch))


@pytest.mark.parametrize(
    "fork", [ir.State.copy, lambda state: pickle.loads(pickle.dumps(state))], ids=["copy", "pickle"]
)
def test_a_copy_goes_on_by_itself(model, path, fork):
    (first, second, third), (_, other) = decoder_inputs([4, 1, 1]), decoder_inputs([4, 2], seed=1)
    state = model.new_state()
    model.run(first, state)
    twin = fork(state)
    model.run(second, state)
    assert_same(model.run(other, twin), list(by_hand(path, empty_cache(), [first, other]))[-1])
    assert_same(model.run(third, state), list(by_hand(path, empty_cache(), [first, second, third]))[-1])


def test_a_state_starts_from_values_and_moves_between_models(model, path):
    start = {name: np.full((1, 2, 3, 8), 0.5, np.float32) for name in empty_cache()}
    bounded = ir.compile(path, carry=CACHE, dims={"batch": (1, 2), "seq": (1, 4), "total": (1, 9)})
    state, models = model.new_state(start), iter([model, bounded, model])
    steps = list(decoder_inputs([3, 2, 1, 1]))[1:]
    follow(lambda inputs: next(models).run(inputs, state), path, steps, start)


def test_values_may_be_lists_as_inputs_may(tmp_path):
    model = ir.compile(saved(tmp_path, WINDOW), carry=CACHE)
    state = model.new_state({"past.x": [[1.0], [2.0]]}).copy()
    assert model.run({"x": [[3.0], [4.0]]}, state)["y"].tolist() == [[4], [6]]


def test_states_run_from_several_threads(model, path):
    def converse(seed):
        state = model.new_state()
        follow(lambda inputs: model.run(inputs, state), path, decoder_inputs([6, *[1] * 20], seed=seed), empty_cache())

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(converse, range(6)))


def test_a_failed_run_leaves_the_state_as_it_was(model, path):
    state, (first, second) = model.new_state(), decoder_inputs([3, 2])
    model.run(first, state)
    failures = {
        "out of range": second | {"x": -second["x"], "ids": second["ids"] + 9},
        "'past' is 3": second | {"mask": first["mask"]},
        "'batch' is 1 in the carried state, but 2": list(decoder_inputs([3, 2], batch=2))[-1],
        "must have dtype": second | {"ids": second["ids"].astype(np.int8)},
    }
    for message, inputs in failures.items():
        with pytest.raises(ir.Error, match=message):
            model.run(inputs, state)
    assert_same(model.run(second, state), list(by_hand(path, empty_cache(), [first, second]))[-1])


def test_bounds_make_a_cache_full(path):
    model = ir.compile(path, carry=CACHE, dims={"batch": (1, 1), "seq": (1, 2), "past": (0, 3)})
    *fitting, last = decoder_inputs([2, 1, 2, 1])
    follow(model.run, path, fitting, empty_cache())
    with pytest.raises(ir.Error, match=r"at most"):
        model.run(last)


@pytest.mark.parametrize("batch", ["batch", "2"])
def test_fixed_states_start_as_zeros_and_change_only_on_success(tmp_path, batch):
    path, random = recurrent(tmp_path, batch), np.random.default_rng(0)
    model = ir.compile(path, carry=CACHE)
    steps = [{"x": random.random((2, 4), np.float32), "row": np.array(1)} for _ in range(5)]

    def run(inputs):
        with pytest.raises(ir.RunError, match="out of range"):
            model.run(inputs | {"row": np.array(7)})
        return model.run(inputs)

    for _ in range(2):
        follow(run, path, steps, dict.fromkeys(["past.a", "past.b"], np.zeros((2, 4), np.float32)))
        model.state.reset()


WINDOW = """window (float[2, n] x, float[2, kept] "past.x") => (float[2, 1] y, float[2, ?] "present.x")
    <int64[1] start = {-4}, int64[1] end = {1000000}, int64[1] axis = {1}> {
    all = Concat<axis = 1>("past.x", x)
    "present.x" = Slice(all, start, end, axis)
    y = ReduceSum(all, axis)
}"""
POSITIVES = """positives (float[n] x, float[kept] "past.x") => (float[1] y, float[?] "present.x") <float zero = {0.5}> {
    all = Concat<axis = 0>("past.x", x)
    keep = Greater(all, zero)
    "present.x" = Compress(all, keep)
    y = ReduceSum(all)
}"""
READS_THE_PAST = """reads (float[2, n] x, float[2, kept] "past.x") => (float[2, 1] y, float[2, ?] "present.x")
    <int64[1] axis = {1}> {
    before = ReduceSum("past.x", axis)
    new = Add(x, before)
    "present.x" = Concat<axis = 1>("past.x", new, x)
    old = ReduceL2("past.x", axis)
    all = ReduceSum("present.x", axis)
    y = Sub(all, old)
}"""


@pytest.mark.parametrize(("text", "rows"), [(WINDOW, (2,)), (POSITIVES, ()), (READS_THE_PAST, (2,))], ids=range(3))
def test_a_value_may_change_its_length_in_any_way(tmp_path, text, rows):
    path, random = saved(tmp_path, text), np.random.default_rng(0)
    steps = [{"x": random.random((*rows, count), np.float32)} for count in (1, 2, 3, 300, 1, 2)]
    start, values = {"past.x": np.zeros((*rows, 0), np.float32)}, {}
    follow(ir.compile(path, carry=CACHE).run, path, steps, start)
    follow(lambda inputs: ir.interpret(path, inputs, carry=CACHE, state=values), path, steps, start)


@pytest.mark.parametrize(
    ("node", "shape"),
    [('ScatterND("past.x", at, x)', (1, 1)), ('TensorScatter<axis = 1>("past.x", x, at)', (6,))],
    ids=["rows", "cache"],
)
def test_a_scatter_overwrites_in_place(tmp_path, node, shape):
    part = (1, 6, 4) if len(shape) == 2 else (6, 1, 4)
    text = f"""rows (float{list(part)} x, int64{list(shape)} at, float[6, 6, 4] "past.x")
        => (float[1, 1, 1] y, float[6, 6, 4] "present.x") {{ "present.x" = {node}  y = ReduceL2("present.x") }}"""
    path, random = saved(tmp_path, text), np.random.default_rng(0)
    steps = [{"x": random.random(part, np.float32), "at": random.integers(0, 6, shape)} for _ in range(5)]
    follow(ir.compile(path, carry=CACHE).run, path, steps, {"past.x": np.zeros((6, 6, 4), np.float32)})
    text = str(ir.run_passes(ir.load(path, carry=CACHE), "canonicalize,fuse,legalize,bufferize"))
    assert "updates = true" in text and "memref.copy" not in text


@pytest.mark.parametrize("target", [*effort([], ["llvm"]), "c,llvm", "opencl,llvm"])
def test_every_stage_steps_from_its_text(path, target):
    if target.startswith("opencl") and (reason := missing_driver()):
        pytest.skip(reason)
    module = ir.load(path, carry=CACHE)
    for stage in DEFAULT_PIPELINE:
        module = ir.parse(
            str(ir.run_passes(module, f"partition{{target={target}}}" if stage == "partition" else stage))
        )
        values = {}
        follow(lambda inputs: ir.interpret(module, inputs, state=values), path, decoder_inputs([2, 1]), empty_cache())  # noqa: B023
    follow(ir.compile(module).run, path, decoder_inputs([2, 1]), empty_cache())


def test_a_cache_stays_on_its_device(path):
    if reason := missing_driver():
        pytest.skip(reason)
    model = ir.compile(path, {"kind": "composite", "devices": [{"kind": "opencl"}], "fallback": False}, carry=CACHE)
    assert {copy["value"] for copy in model.report["copies"] if copy["from"] == "cpu:0"} == {"x", "ids", "mask"}
    assert len(model.report["copies"]) == 4
    state = model.new_state()

    def run(inputs):
        nonlocal state
        state = state.copy() if inputs["x"].shape[2] == 2 else state
        return model.run(inputs, state)

    follow(run, path, decoder_inputs([3, 1, 2, 140, 1], batch=2), empty_cache(2))


def test_versions_share_one_cache(path):
    model = ir.compile(path, carry=CACHE, dims={"batch": [1], "seq": [1, 4], "total": (1, 16)})
    follow(model.run, path, decoder_inputs([4, 1, 4, 1]), empty_cache())


def test_a_back_end_of_fixed_shapes_takes_what_it_can(tmp_path):
    pytest.importorskip("ir.backends.dnnl")
    path, steps = recurrent(tmp_path), [{"x": np.ones((3, 4), np.float32), "row": np.array(2)}] * 4
    model = ir.compile(path, "dnnl,llvm", carry=CACHE)
    follow(model.run, path, steps, dict.fromkeys(["past.a", "past.b"], np.zeros((3, 4), np.float32)))


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        ({"presents.*": "past.*"}, r"cannot carry 'presents.\*': the model has no such output"),
        ({"present.*": "pasts.*"}, "into 'pasts.key': the model has no such input; did you mean 'past.key'"),
        ({"present.*": "past.key"}, r"give both names one '\*', or neither"),
        ({"y": "past.key", "present.key": "past.key"}, "cannot carry both 'y' and 'present.key'"),
        ({"y": "mask"}, "cannot carry output 'y', a tensor<.*into input 'mask'"),
        (["present.key"], "carry must be a dictionary"),
    ],
)
def test_a_wrong_pair_is_refused(path, carry, message):
    with pytest.raises(ir.Error, match=message):
        ir.compile(path, carry=carry)


@pytest.mark.parametrize("order", ["a, float[n] b", "b, float[n] a"])
def test_values_that_share_a_dimension_must_change_alike(tmp_path, order):
    text = f"""two (float[1] x, float[n] {order}) => (float[1] y, float[?] grown, float[?] same) {{
        grown = Concat<axis = 0>(a, x)  same = Identity(b)  y = ReduceSum(b) }}"""
    with pytest.raises(ir.Error, match="values that share a dimension must change alike"):
        ir.load(saved(tmp_path, text), carry={"grown": "a", "same": "b"})


def test_values_that_may_change_alike_are_checked_by_the_run(tmp_path):
    text = """two (float[m] x, float[n] a, float[n] b) => (float[1] y, float[?] grown, float[?] same) {
        grown = Concat<axis = 0>(a, x)  same = Identity(b)  y = ReduceSum(b) }"""
    model = ir.compile(saved(tmp_path, text), carry={"grown": "a", "same": "b"})
    assert model(np.ones(0, np.float32)) == 0
    with pytest.raises(ir.Error, match=r"node 'same'.*'m' is 2"):
        model(np.ones(2, np.float32))


def test_a_cache_of_fixed_length_is_refused(path):
    with pytest.raises(ir.Error, match="axis 2 can change only if the input leaves it open"):
        ir.load(path, {"x": (1, 2, 1, 8), "past.key": (1, 2, 3, 8)}, carry=CACHE)


def test_a_wrong_state_is_refused(model, tmp_path):
    inputs = next(decoder_inputs([1]))
    with pytest.raises(ir.Error, match=r"must come from model.new_state"):
        model.run(inputs, {})
    with pytest.raises(ir.Error, match="carries other values"):
        model.run(inputs, ir.compile(recurrent(tmp_path), carry=CACHE).state)
    with pytest.raises(ir.Error, match=r"'past.value' is missing"):
        model.new_state({"past.key": np.zeros(1)})
    with pytest.raises(ir.Error, match=r"does not suit the model: input 'past.key' must have"):
        model.run(inputs, model.new_state(dict.fromkeys(empty_cache(), np.zeros(1))))
