"""Models in ONNX's text form, compiled once and compared with ONNX Runtime on several inputs."""

import numpy as np
from onnx import parser

import ir
from ir.importers.onnx import import_model
from ir.text import to_text

from .onnx_graphs import run_peer


def parsed(text, opset=21):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> graph {text}')


def by_name(model, arrays):
    return {info.name: np.asarray(array) for info, array in zip(model.graph.input, arrays, strict=True)}


def runners(model, dims=None, threads=2):
    """The interpreter on the module's text, and the JIT."""
    module = ir.parse(to_text(import_model(model, dims=dims or {})))
    return lambda feeds: ir.interpret(module, feeds), ir.compile(module, threads=threads).run


def agrees(text, *trials, dims=None, reference=run_peer):
    model = parsed(text)
    runs = runners(model, dims)
    for trial in trials:
        feeds = by_name(model, trial)
        expected = reference(model, feeds)
        for run in runs:
            for found, wanted in zip(run(feeds).values(), expected, strict=True):
                np.testing.assert_allclose(found, wanted, 1e-5, 1e-5, strict=True)
