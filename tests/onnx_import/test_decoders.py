"""Decoders with a cache, as ONNX Runtime GenAI builds them and as PyTorch exports them. ONNX Runtime is the oracle."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from support.decoders import genai_decoder, plain_decoder, run_steps, steps
from support.onnx_graphs import run_peer

import ir
from ir.dialects import nn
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


def found_in(model):
    """The one attention of a decoder, and how many there are of each op."""
    module = canonical(model)
    (attention,) = module.find_all(nn.Attention)
    return attention, Counter(op.name for op in module.walk())


@pytest.mark.parametrize("causal", ["compare", "trilu", "slice"])
@pytest.mark.parametrize("window", [0, 5])
def test_a_plain_export_has_the_ops_of_a_fused_one(causal, window):
    fused, fused_ops = found_in(genai_decoder(layers=1, local_window_size=window or -1))
    plain, plain_ops = found_in(plain_decoder(layers=1, causal=causal, window=window, guarded=True))
    assert (plain.causal, plain.window, plain.group) == (fused.causal, fused.window, fused.group) == (True, window, 2)
    assert (
        (plain_ops["nn.rotary"], plain_ops["nn.rms_norm"])
        == (fused_ops["nn.rotary"], fused_ops["nn.rms_norm"])
        == (2, 3)
    )
    assert not plain_ops["nn.reduce"]


@pytest.mark.parametrize("options", [{"window": 5}, {"hidden": -np.inf, "guarded": True, "causal": "trilu"}])
def test_plain_decoder_padded_on_the_left(options):
    padding = (np.arange(40) >= np.array([[0], [35]])).astype(np.int64)
    check(plain_decoder(layers=1, **options), steps([40, 1, 3], batch=2, first_mask=padding), threads=2)
