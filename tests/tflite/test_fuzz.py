"""A damaged model is refused with an `ir.Error`, or it runs, and then as it does in the interpreter.

For a long run: IR_FUZZ_ROUNDS=100 pytest tests/tflite/test_fuzz.py
"""

import contextlib
import os

import numpy as np
import pytest
from support.effort import effort
from support.tflite_catalogue import LITERT_CASES, MICRO_CASES, described

import ir
from ir.core.dtypes import to_dtype
from ir.core.metadata import signature_of
from ir.core.types import TensorType
from ir.importers.tflite import import_model

AWKWARD_WORDS = (0, 1, 2, 3, -1, -2, 127, 255, 1 << 16, (1 << 31) - 1, -(1 << 31), 0x7F800000, 0x7FC00000, 0x7F000000)
MUTANTS = effort(200, 500)
COMPILED = effort(3, 6)


def mutate(content, weights, random):
    """Changes a few bytes or words of the structure, which random places would mostly miss."""
    changed = np.frombuffer(content, np.uint8).copy()
    places = np.flatnonzero(~weights)
    for place in random.choice(places, random.integers(1, 4)):
        match random.integers(3):
            case 0:
                changed[place] = random.integers(256)
            case 1:
                changed[place] ^= 1 << random.integers(8)
            case 2:
                changed.view(np.int32)[place // 4] = random.choice(AWKWARD_WORDS)
    return changed.tobytes()


def mutants(path, random):
    cases = MICRO_CASES + LITERT_CASES
    for position in random.choice(len(cases), MUTANTS // 10):
        model = described(*cases[position])
        content = model.save(path).read_bytes()
        weights = np.zeros(len(content), bool)
        for tensor in model.tensors:
            if tensor.data is not None and tensor.data.nbytes > 64 and not tensor.stored_as:
                weights[content.index(tensor.data.tobytes()) :][: tensor.data.nbytes] = True
        for _ in range(10):
            path.write_bytes(mutate(content, weights, random))
            yield model


@pytest.mark.filterwarnings("error", "ignore:.*unlike TFLite Micro")
@pytest.mark.parametrize("seed", range(int(os.environ.get("IR_FUZZ_ROUNDS", "1"))))
def test_mutants(tmp_path, seed):
    path, survivors = tmp_path / "mutant.tflite", []
    for model in mutants(path, np.random.default_rng(seed)):
        with contextlib.suppress(ir.Error):
            survivors.append((model, import_model(path)))
    assert COMPILED < len(survivors) < MUTANTS * 0.8
    for model, module in survivors[:: len(survivors) // COMPILED]:
        ports = signature_of(module).inputs
        types = [value.type for op in module.walk() for value in op.operands if isinstance(value.type, TensorType)]
        if any(type.count > 1 << 20 for type in types) or any(op.name == "scf.while" for op in module.walk()):
            continue  # It may take for ever.
        inputs = {port.name: model.sample(port.type.shape, to_dtype(port.type.element)) for port in ports}
        try:
            wanted = ir.interpret(module, inputs)
        except ir.Error:
            continue  # Random indices are out of range.
        for name, got in ir.compile(module, threads=1).run(inputs).items():
            np.testing.assert_allclose(got, wanted[name], rtol=1e-3, atol=1e-3)
