"""`ir-import`: an ONNX, TFLite or PyTorch model as text."""

from __future__ import annotations

from collections.abc import Sequence

import ir
from ir.driver.dims import checked_dims
from ir.driver.opening import open_file
from ir.driver.options import Options

from . import cli
from .model_flags import add_shape_flags, carry_of, dims_of, shapes_of, suggesting_numbers
from .quantize_flags import add_quantize_flags, quantized

_DESCRIPTION = """Turn an ONNX, TFLite or PyTorch model into a module of nn ops.

With -o, large weights go to a safetensors file beside the text; without it, to the cache."""


def _import(arguments: Sequence[str] | None) -> None:
    parser = cli.ArgumentParser("ir-import", _DESCRIPTION)
    parser.add_argument("model", metavar="MODEL", help="an .onnx, .tflite or .pt2 file")
    add_shape_flags(parser)
    add_quantize_flags(parser)
    parser.add_argument("--entry", metavar="KEY", help="one of a TFLite model's signatures")
    summary = "with onnxruntime in it, nodes that Graft lacks are kept for ONNX Runtime; other back ends are ignored"
    parser.add_argument("--target", metavar="T", help=summary)
    parser.add_argument("-o", dest="output", default="-", metavar="OUT.mlir", help="where to write; by default stdout")
    options = parser.parse(arguments)
    with suggesting_numbers():
        shapes, dims = shapes_of(options), checked_dims(dims_of(options))
        source = open_file(options.model).carrying(carry_of(options)).for_target(Options(options.target))
        source = quantized(source, options, Options(entry=options.entry), shapes)
        module = ir.Module(source.module(shapes, options.entry, dims))
    if options.output == "-":
        print(module, end="")
    else:
        cli.check_not_overwriting(options.model, options.output)
        module.save(options.output)


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run("ir-import", lambda: _import(arguments))
