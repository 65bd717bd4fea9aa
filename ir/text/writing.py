"""From a module to text, with its weights kept where the parser will find them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ir.core.elements import WeightAttr
from ir.core.operation import Op
from ir.core.verifier import verify
from ir.support.collector import collection_paused
from ir.support.errors import Error
from ir.support.files import PathLike, replacing
from ir.text import forms, weights
from ir.text.extras import Resources
from ir.text.printer import Printer, PrintOptions

DEFAULTS = PrintOptions()


class Rendered(NamedTuple):
    text: str
    weights: Mapping[str, WeightAttr]
    """Those that the text names. They are not stored yet."""

    def encoded(self) -> bytes:
        return self.text.encode("utf-8", "surrogateescape")


def render(
    op: Op, options: PrintOptions = DEFAULTS, *, verified: bool = False, resources: Resources | None = None
) -> Rendered:
    """An op that doesn't verify prints in the generic form, which can show anything."""
    with collection_paused():
        if not verified and not options.generic:
            try:
                verify(op)
            except Error:
                options = options._replace(generic=True)
        printer = Printer(options, forms.PRINTERS)
        return Rendered(printer.file(op, resources or {}), printer.weights)


def to_text(op: Op, options: PrintOptions = DEFAULTS) -> str:
    """Large constants go to the cache, so that the text parses and runs."""
    rendered = render(op, options)
    weights.store_in_cache(rendered.weights)
    return rendered.text


def write(rendered: Rendered, path: PathLike, *, share_weights: bool = False) -> None:
    if Path(path).suffix.lower() in (".onnx", ".tflite"):
        raise Error(f"cannot write '{path}': a module is saved as text, so give it a name that ends in .mlir")
    with replacing(path) as temporary:
        if rendered.weights:
            if temporary == Path(path):
                # A device or a pipe has no folder of its own.
                weights.store_in_cache(rendered.weights)
            elif share_weights:
                weights.store_shared(temporary.parent, rendered.weights)
            else:
                weights.store_beside(Path(path).resolve(), rendered.weights)
        temporary.write_bytes(rendered.encoded())


def save(module: Op, path: PathLike, options: PrintOptions = DEFAULTS, *, share_weights: bool = False) -> None:
    """Write the text to `path`, and its large constants to a safetensors file of the same stem.

    With `share_weights`, the texts of one folder keep one copy of each constant between them.
    """
    write(render(module, options), path, share_weights=share_weights)
