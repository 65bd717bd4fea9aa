"""Asks oneDNN whether it has a primitive for a layer. Its limits on windows change with its version."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ir.backends.dnnl import library
from ir.backends.dnnl.layers import MAX_RANK, Primitive

# From oneDNN's headers.
_CPU, _F32, _ANY_LAYOUT, _INFERENCE, _DIRECT = 1, 3, 1, 96, 1
_POOLS = {"MAX_POOL": 0x1FF, "PADDED_AVERAGE_POOL": 0x2FF, "AVERAGE_POOL": 0x3FF}

_Sizes = ctypes.c_int64 * MAX_RANK


def is_refused(layer: Primitive) -> bool:
    """False where oneDNN is not installed: generating the code then says what is missing."""
    window = layer.window
    if window is None or library.missing():
        return False
    dnnl, rank = ctypes.CDLL(str(library.find().libraries / library.FILE)), len(window.sizes)
    with ExitStack() as made:

        def make(kind: str, function: str, *arguments: Any) -> ctypes.c_void_p:
            """Null on a failure, which makes whatever is made from it fail too."""
            handle = ctypes.c_void_p()
            if not dnnl[f"dnnl_{function}"](ctypes.byref(handle), *arguments):
                made.callback(dnnl[f"dnnl_{kind}_destroy"], handle)
            return handle

        def tensor(shape: Sequence[int], is_dense: bool = False) -> ctypes.c_void_p:
            how, layout = ("strides", None) if is_dense else ("tag", _ANY_LAYOUT)
            return make("memory_desc", f"memory_desc_create_with_{how}", len(shape), _Sizes(*shape), _F32, layout)

        result, strides = tensor(layer.result.shape), _Sizes(*window.strides)
        if layer.weights:
            function, algorithm = "convolution", _DIRECT
            operands = [tensor(layer.source.shape), tensor(layer.grouped_weights_shape), None, result, strides]
        else:
            function, algorithm = "pooling", _POOLS[layer.kind]
            operands = [tensor(layer.source.shape, is_dense=True), result, strides, _Sizes(*window.sizes)]
        operands += [_Sizes(*window.gaps), _Sizes(*window.pads[:rank]), _Sizes(*window.pads[rank:]), None]
        engine = make("engine", "engine_create", _CPU, ctypes.c_size_t(0))
        create = f"{function}_forward_primitive_desc_create"
        return not make("primitive_desc", create, engine, _INFERENCE, algorithm, *operands)
