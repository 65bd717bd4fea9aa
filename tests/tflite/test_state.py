"""Variables are carried values, and signatures are entries that share them."""

import contextlib

import numpy as np
import pytest
from support.c_programs import missing_tool
from support.effort import effort
from support.offloading import EXAMPLES, run_program
from support.tflite_catalogue import described
from support.tflite_models import Model, assert_same, micro
from support.tflite_stateful import circular_buffers

import ir
from ir.tools import import_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def test_states_are_apart_and_start_from_their_first_values(path):
    model = described("stream", np.int8)
    peer, compiled = micro(model.save(path)), ir.compile(path, threads=1)
    assert compiled.carried == ("frames",)
    calls, other = [model.sample_inputs() for _ in range(3)], compiled.new_state()
    wanted = [peer(*inputs.values()) for inputs in calls]
    for _ in range(2):
        for inputs, expected in zip(calls, wanted, strict=True):
            assert_same(compiled.run(inputs).values(), expected)
            compiled.run(model.sample_inputs(), state=other)
        compiled.state.reset()


def test_later_states_stand_still_between_a_circular_buffers_turns(path):
    model, state, turns = Model(), {}, 0
    circular_buffers(model, period=3)
    peer, module = micro(model.save(path)), ir.load(path)
    for call in range(1, 10):
        inputs = model.sample_inputs()
        got = ir.interpret(module, inputs, state=state).values()
        try:
            wanted = peer(*inputs.values())
        except RuntimeError:
            continue  # It reports a call that ends early as a failure.
        if call % 3 == 0:
            assert_same(got, wanted)
            turns += 1
    assert turns == 3


@pytest.mark.parametrize(
    ("slots", "frame", "period"), [((3, 2, 5), (1, 6), 4), ((13, 25), (1, 6), 1), ((2,) * 5, (2, 96), 16)]
)
def test_circular_buffers_with_no_stated_period(path, slots, frame, period):
    model, state = Model(), {}
    x = model.input((1, 1, *frame))
    for count in slots:
        frames = model.tensor((1, count, *frame), scale=x.scale, zero_point=x.zero_point, is_variable=True)
        x = model.pool("AVERAGE_POOL_2D", model.op("CIRCULAR_BUFFER", [x], frames), (count, 1), padding="VALID")
    peer, module = micro(model.save(path)), ir.load(path)
    for call in range(1, 2 * period + 1):
        inputs, wanted = model.sample_inputs(), []
        got = ir.interpret(module, inputs, state=state).values()
        with contextlib.suppress(RuntimeError):
            wanted = peer(*inputs.values())
        if call % period == 0:
            assert_same(got, wanted)


def _accounts():
    """`deposit` adds to a balance that starts at 10; `report` gives it, times a rate that nothing changes."""
    model = Model(np.float32)
    (_, report), (number, first) = model.subgraph(), model.subgraph()
    for name, value in ("balance", 10), ("rate", 2):
        first.op("ASSIGN_VARIABLE", [first.handle(name), first.constant(np.float32([value]))], [])
    model.op("CALL_ONCE", [], [], InitSubgraphIndex=number)
    amount, balance = model.input((1,), name="deposit_amount:0"), model.handle("balance")
    model.outputs = [model.binary("ADD", model.op("READ_VARIABLE", [balance], model.tensor((1,))), amount, name="sum")]
    model.op("ASSIGN_VARIABLE", [balance, *model.outputs], [])
    held, rate = (
        report.op("READ_VARIABLE", [report.handle(name)], report.tensor((1,))) for name in ("balance", "rate")
    )
    report.outputs = [report.binary("MUL", held, rate), held]
    model.signatures = {
        "deposit": (0, {"amount": amount}, {"balance": model.outputs[0]}),
        "report": (1, {}, {"held": held, "worth": report.outputs[0]}),
    }
    return model


def test_signatures_share_their_variables(path):
    _accounts().save(path)
    deposit, report = (ir.compile(path, entry=key) for key in ("deposit", "report"))
    assert deposit.carried == report.carried and len(report.carried) == 1
    state = report.new_state()
    assert report.run({}, state=state) == {"held": [10], "worth": [20]}
    assert deposit.run({"amount": np.float32([5])}, state=state) == {"balance": [15]}
    assert report.run({}, state=state) == {"held": [15], "worth": [30]}


def test_the_default_entry_has_the_tensors_own_names(path):
    assert ir.interpret(_accounts().save(path), {"deposit_amount:0": np.float32([1])}) == {"sum": [11]}


def test_a_signature_is_chosen_on_import(path, capsys):
    assert ir.interpret(ir.load(_accounts().save(path), entry="report"), {})["worth"] == 20
    assert import_model.main([str(path), "--entry", "report"]) == 0
    assert "func.func @report(" in capsys.readouterr().out
    with pytest.raises(ir.Error, match="has no signature 'withdraw'; it has deposit, report"):
        ir.compile(path, entry="withdraw")


@pytest.mark.parametrize("cpu", ["cortex-m0", *effort([], ["cortex-m55", "riscv32"])])
def test_the_streaming_example(tmp_path, cpu):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    status, printed = run_program("make", "-s", "-C", EXAMPLES / "streaming", f"CPU={cpu}", f"BUILD={tmp_path}")
    assert status == 0, printed
    rows = [line.split() for line in printed.splitlines() if line.startswith("frame")]
    peer, frames = (
        micro(tmp_path / "chirp.tflite"),
        np.fromfile(tmp_path / "chirp.frames", np.int8).reshape(-1, 1, 1, 8),
    )
    assert [int(row[2]) for row in rows] == [peer(frame)[0].item() for frame in frames]
    assert [row[1] for row in rows if row[-1] == "wake"] == ["21:"]
