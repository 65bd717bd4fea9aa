"""Gets an `ExportedProgram` from a module or from a `.pt2` file."""

from __future__ import annotations

import inspect
import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ir.importers.impostors import impostor_complaint
from ir.importers.pytorch.failures import quietly
from ir.support.errors import Error


@contextmanager
def without_gradients(model: Any) -> Iterator[None]:
    """Inference mode hides which inputs are written to, so it is only for parameters that were made in it."""
    with torch.inference_mode(any(each.is_inference() for each in model.parameters())), torch.no_grad():
        yield


def trace(module: Any, examples: Any, dynamic_shapes: Any = None) -> Any:
    """`examples` are the arguments of `forward`: a tuple, a dictionary by name, or the only one."""
    module = getattr(module, "_orig_mod", module)  # From under `torch.compile`.
    if isinstance(module, torch.jit.ScriptModule):
        raise Error("a TorchScript module cannot be exported; pass the torch.nn.Module that it was made from")
    signature = inspect.signature(module.forward)
    by_name = dict(examples) if isinstance(examples, Mapping) else {}
    by_position = (
        () if isinstance(examples, Mapping) else examples if isinstance(examples, tuple | list) else [examples]
    )
    try:
        signature.bind(*by_position, **by_name)
    except TypeError as failure:
        raise Error(f"the example inputs do not suit {type(module).__name__}.forward: {failure}") from None
    by_name = {name: by_name[name] for name in [*signature.parameters, *by_name] if name in by_name}
    with quietly("PyTorch cannot export the model"), without_gradients(module):
        args, kwargs = pytree.tree_map(_own_tensor, (tuple(by_position), by_name))
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def _own_tensor(example: Any) -> Any:
    """PyTorch would take a tensor that is given twice for one input."""
    if isinstance(example, np.ndarray):
        return torch.from_numpy(example.copy())
    return example.detach().clone() if isinstance(example, torch.Tensor) else example


def load_program(content: bytes, label: str) -> Any:
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except zipfile.BadZipFile:
        complaint = None if content.startswith(b"PK") else impostor_complaint(content[:256])
        raise Error(f"{label} {complaint or 'is truncated or not a .pt2 file'}") from None
    if not any(name.endswith(("/archive_format", "serialized_exported_program.json")) for name in names):
        advice = "of PyTorch's files, only those from torch.export.save hold a whole model"
        raise Error(f"{label} is a zip archive, but not a .pt2 file; {advice}")
    with quietly(f"PyTorch cannot load {label}"):
        return torch.export.load(io.BytesIO(content))
