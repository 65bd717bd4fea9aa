"""The exporter rounds Python's floats to `f32` before it casts them, which leaves `f64` arithmetic seven digits."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir
import torch
from torch.utils import _pytree as pytree

from ir.importers.pytorch.names import scopes_of


def has_doubles(program: Any) -> bool:
    values = pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    return any(getattr(value, "dtype", None) is torch.float64 for value in values)


def restore_doubles(graph: Any, program: Any) -> None:
    """Where a constant is cast, puts back the number that PyTorch's op was given."""
    given = {node.name: pytree.tree_leaves((node.args, node.kwargs)) for node in program.graph.nodes}
    for cast in [node for node in graph if node.op_type in ("Cast", "CastLike")]:
        constant = cast.inputs[0].producer() and onnx_ir.convenience.get_const_tensor(cast.inputs[0])
        if constant is None or constant.dtype != onnx_ir.DataType.FLOAT or constant.size != 1:
            continue
        numbers = [each for each in given.get(scopes_of(cast)[-1], ()) if isinstance(each, float)]
        with np.errstate(over="ignore"):
            exact = {each for each in numbers if np.float32(each) == constant.numpy()}
        if len(exact) == 1:
            value = onnx_ir.tensor(np.full(constant.numpy().shape, exact.pop()))
            cast.prepend(double := onnx_ir.node("Constant", [], {"value": value}, metadata_props=cast.metadata_props))
            cast.replace_input_with(0, double.outputs[0])
