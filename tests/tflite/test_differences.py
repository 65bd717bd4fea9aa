"""Where TFLite Micro departs from an operator's definition, Graft follows the definition and warns."""

import numpy as np
import pytest
from support.tflite_models import Model, micro
from support.tflite_operators import OPERATORS, unary
from support.tflite_stateful import lstm

import ir


def _offset_weights(m):
    m.conv(m.input((1, 4, 4, 3)), 7, per_channel=False)
    m.operators[-1][1][1].zero_point = 5


DIFFERENCES = {
    "RELU6": (unary("RELU6"), np.int8),
    "TANH": (unary("TANH"), np.int8),
    "CONV_2D": (_offset_weights, np.int8),
    "SPACE_TO_BATCH_ND": (OPERATORS["space_to_batch"], np.int8),
    "ADD": (lambda m: m.binary("ADD", m.input((9,)), m.input((9,)), "RELU6"), np.int32),
}


@pytest.mark.parametrize("kind", DIFFERENCES)
def test_other_bytes_come_with_a_warning(tmp_path, kind):
    describe, dtype = DIFFERENCES[kind]
    describe(model := Model(dtype))
    path, inputs = model.save(tmp_path / "model.tflite"), model.sample_inputs()
    with pytest.warns(UserWarning, match=rf"{kind} node 't\d+' .* unlike TFLite Micro"):
        (got,) = ir.interpret(path, inputs).values()
    assert (got != micro(path)(*inputs.values())[0]).any()


def test_an_lstm_of_integers_needs_tanh(tmp_path):
    lstm(model := Model(), FusedActivationFunction="NONE")
    with pytest.raises(ir.Error, match="activation NONE on integers"):
        ir.load(model.save(tmp_path / "model.tflite"))
