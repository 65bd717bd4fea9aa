"""Ops of a model file that a plug-in supplies."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError
from ir.support.location import short_name
from ir.support.plugins import Catalogue, blaming_plugins, name_of_subclass

if TYPE_CHECKING:
    from ir.core.builder import Builder
    from ir.core.metadata import Port
    from ir.core.operation import Value
    from ir.importers.vocabulary.tensor import Tensor, TensorBuilder

ADVICE = "A plug-in can supply an op, as an ir.api.CustomOp: name its file in plugins= or --plugin."
"""Follows a list that has unknown ops."""


class PluginFault(Error):
    """The plug-in is to blame, and not the model."""


@dataclass(frozen=True)
class CustomOp:
    """Says how an op that Graft's importers lack is computed. An instance stands for one node of a model."""

    name: ClassVar[str]
    """In TFLite, the custom code or the builtin's name. In ONNX, the op's type, after its domain and a dot."""

    attributes: Mapping[str, Any]
    """ONNX's attributes, or TFLite's options where they are a FlexBuffer map."""
    options: bytes
    """TFLite's custom options, as they are stored."""
    inputs: Sequence[Port | None]
    outputs: Sequence[Port | None]
    """Each has a `name`, a `type`, and any `scale` and `zero_point`. None where the file leaves it out."""

    def convert(self, build: Builder, /, *operands: Any, **unused: Any) -> Value | Sequence[Value]:
        """Build the ops that compute the outputs. An operand that the node leaves out is None."""
        raise PluginFault(f"custom op '{self.name}' has no method 'convert'")


def converted(op: CustomOp, emit: TensorBuilder, given: Sequence[Tensor | None]) -> list[Tensor]:
    from ir.core.operation import Value
    from ir.core.types import TensorType

    build, operands = emit.build, [x.value if x else None for x in given]
    try:
        inspect.signature(op.convert).bind(build, *operands)
    except TypeError as failure:
        raise PluginFault(f"custom op '{op.name}' cannot take {len(operands)} inputs: {failure}") from None
    try:
        with blaming_plugins():
            outcome = op.convert(build, *operands)
    except UnsupportedError:
        raise
    except Error as failure:
        cause = failure.diagnostic.message if isinstance(failure, DiagnosticError) else failure
        node = short_name(build.location.names[0])
        raise PluginFault(f"custom op '{op.name}' fails on node '{node}': {cause}") from failure
    results: Sequence[Any] = outcome if isinstance(outcome, list | tuple) else [outcome]
    if not all(isinstance(each, Value) and isinstance(each.type, TensorType) for each in results):
        raise PluginFault(f"custom op '{op.name}' must return tensor values, not {outcome!r}")
    if len(results) < len(op.outputs):
        raise PluginFault(f"custom op '{op.name}' gives {len(results)} of its node's {len(op.outputs)} outputs")
    return emit.tensors(results[: len(op.outputs)])


CUSTOM_OPS: Catalogue[type[CustomOp]] = Catalogue("custom op", {}, name_of_subclass(CustomOp))
