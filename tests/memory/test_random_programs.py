"""Random programs full of views, loops and calls give the interpreter's results, with dead memory poisoned."""

import numpy as np
import pytest
from support.effort import effort
from support.guards import guarded
from support.plans import planned
from support.random_programs import BufferProgram, TensorProgram

import ir


def compare(program, options="poison", target=None):
    source, module = ir.parse(program.text), planned(program.text, options, target)
    with guarded():
        model = ir.compile(module)
        for turns in (0, 1, 3):
            inputs = program.inputs(turns)
            expected = ir.interpret(source, program.inputs(turns))
            np.testing.assert_equal(model.run(inputs), expected)
            np.testing.assert_equal(inputs, program.inputs(turns))
    np.testing.assert_equal(ir.interpret(module, inputs), expected)


@pytest.mark.parametrize("seed", range(effort(14, 40)))
def test_tensors(seed):
    compare(TensorProgram(seed), "poison pools=small:96,large:65536" if seed % 4 == 0 else "poison")


@pytest.mark.parametrize("seed", range(effort(5, 15)))
def test_tensors_on_a_device_that_is_late(seed):
    compare(TensorProgram(seed, "late:0"), target="late")


@pytest.mark.filterwarnings("ignore:.*stays on the heap")
@pytest.mark.parametrize("seed", range(effort(5, 15)))
def test_hand_written_buffers(seed):
    compare(BufferProgram(seed))
