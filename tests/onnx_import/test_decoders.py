"""Decoders with a cache, as ONNX Runtime GenAI builds them and as PyTorch exports them. ONNX Runtime is the oracle."""

from functools import partial

import numpy as np
import pytest
from support.decoders import genai_decoder, run_steps, steps
from support.onnx_graphs import run_peer

import ir
from ir.importers.onnx import import_model
from ir.passes.canonicalize import Canonicalize


def canonical(model):
    module = import_model(model, dims={})
    Canonicalize().run(module)
    return module


def check(model, feeds, threads=1):
    feeds, module = list(feeds), import_model(model, dims={})
    expected = run_steps(model, partial(run_peer, model), feeds)
    for run in partial(ir.interpret, module), ir.compile(module, threads=threads).run:
        found = run_steps(model, lambda inputs, run=run: run(inputs).values(), feeds)
        for number, pair in enumerate(zip(found, expected, strict=True)):
            for result, wanted in zip(*pair, strict=True):
                np.testing.assert_allclose(result, wanted, 1e-4, 1e-4, err_msg=f"step {number}", strict=True)


GENAI = {
    "packed": {},
    "apart, interleaved, partial": {"packed": False, "rotary_interleaved": 1, "depth": 32, "rotated": 16},
    "window, softcap": {"local_window_size": 5, "softcap": 1.5, "scale": 0.4, "kv_heads": 1},
    "sinks": {"sinks": True, "local_window_size": 5},
}


@pytest.mark.parametrize("case", GENAI)
def test_genai_decoder(case):
    check(genai_decoder(layers=1, **GENAI[case]), steps([11, 1, 3, 70, 1]))
