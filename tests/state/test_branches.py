"""Decoders whose first step and later steps are the two branches of an `If`."""

import re
from functools import partial

import numpy as np
import onnxruntime
import pytest
from support.carried_models import CACHE, assert_same, merged_decoder, saved

import ir
from ir.rewrite.passes import DEFAULT_PIPELINE


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return merged_decoder(tmp_path_factory.mktemp("merged"))


def decode(run, path, counts):
    """Twice over, with no reset: a first step ignores the past. ONNX Runtime's caller keeps the encoder's keys."""
    session, normal = onnxruntime.InferenceSession(path), np.random.default_rng(0).standard_normal
    past = dict.fromkeys(["past.decoder", "past.encoder"], np.zeros((2, 2, 0, 8), np.float32))
    for frames in 5, 7:
        encoded = normal((2, 2, frames, 8), np.float32)
        for number, count in enumerate(counts):
            inputs = {"x": normal((2, 2, count, 8), np.float32), "encoded": encoded, "use_cache": np.bool_([number])}
            y, past["past.decoder"], keys = session.run(None, inputs | past)
            past["past.encoder"] = past["past.encoder"] if number else keys
            assert_same(run(inputs), {"y": y})


def test_a_placeholder_keeps_the_value(path):
    decode(ir.compile(path, threads=1, carry=CACHE).run, path, [3, 1, 150, 1])


@pytest.mark.parametrize("dims", [{}, {"batch": (1, 1), "seq": (1, 4), "frames": (1, 9), "past": (0, 8)}])
def test_a_later_step_copies_neither_cache(path, dims):
    module = ir.run_passes(ir.load(path, dims=dims, carry=CACHE), "canonicalize,fuse,legalize,bufferize")
    later, first = str(module).split("func.func @main")[1].split("func.func")[0].split("} else {")
    assert (later.count("updates = true"), later.count("memref.copy"), first.count("memref.copy")) == (1, 0, 1)
    assert not [line for line in (later + first).splitlines() if "memref.alloc" in line and "capacity" in line]


def test_the_encoders_length_needs_no_bound_of_its_own(path):
    module = ir.load(path, dims={"batch": (1, 2), "seq": (1, 4), "frames": (1, 9), "past": (0, 8)}, carry=CACHE)
    assert re.findall(r'capacity = (\d+) : i64, dimension = "(\w+)"', str(module)) == [("12", "past"), ("9", "heard")]


CLEARS = """clears (float[2, n] x, bool clear, float[2, kept] "past.x") => (float[1, 1] y, float[2, ?] "present.x") {
    y, "present.x" = If(clear) <
        then_branch = a () => (sum, none) { none = Constant<value = float[2, 0] {}>()  sum = ReduceSum("past.x") },
        else_branch = b () => (total, all) { all = Concat<axis = 1>("past.x", x)  total = ReduceSum(all) }>
}"""


def test_a_value_that_a_branch_empties_is_no_placeholder_at_any_stage(tmp_path):
    def sums(run):
        x = np.ones((2, 3), np.float32)
        return [run({"x": x, "clear": np.array(clear)})["y"].item() for clear in (False, False, True, False)]

    module = ir.load(saved(tmp_path, CLEARS), dims={"n": (1, 3), "kept": (0, 6)}, carry=CACHE)
    for stage in DEFAULT_PIPELINE:
        module = ir.parse(str(ir.run_passes(module, stage)))
        assert sums(partial(ir.interpret, module, state={})) == [6, 12, 12, 6]
    assert sums(ir.compile(module).run) == [6, 12, 12, 6]
