"""Checks what a caller passes against what the model takes, and says what was expected."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ir.runtime.dlpack import Borrowed, borrow, numpy_dtype
from ir.support.errors import Error, counted, did_you_mean
from ir.support.interface import DLPACK_CPU, Tensor
from ir.support.lazy import Array

_HOST_MEMORY = (DLPACK_CPU, 3, 11)
"""DLPack's codes for memory that the host can read: its own, and what CUDA and ROCm have pinned."""
_CUDA, _CUDA_MANAGED = 2, 13
_DEVICE_NAMES = {DLPACK_CPU: "cpu", _CUDA: "cuda", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm"}


def _listing(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def check_names(names: Sequence[str], inputs: Mapping[str, Any]) -> None:
    """Each of `inputs` must be one of the model's."""
    if not isinstance(inputs, Mapping):
        raise Error(f"expected a dictionary of the inputs {_listing(names)}, but got a {type(inputs).__name__}")
    for name in inputs:
        if name not in names:
            raise Error(
                f"the model has no input {name!r}; its inputs are {_listing(names)}{did_you_mean(str(name), names)}"
            )


def in_order(names: Sequence[str], inputs: Mapping[str, Any]) -> list[Any]:
    """The values of `inputs`, in the order of `names`."""
    check_names(names, inputs)
    if missing := [name for name in names if name not in inputs]:
        noun = "input" if len(missing) == 1 else "inputs"
        raise Error(f"missing {noun} {_listing(missing)}; the model's inputs are {_listing(names)}")
    return [inputs[name] for name in names]


def check_count(names: Sequence[str], values: Sequence[Any]) -> None:
    if len(values) != len(names):
        raise Error(f"the model takes {counted(len(names), 'input')} ({_listing(names)}), but got {len(values)}")


def check_shape(port: Tensor, shape: tuple[int, ...]) -> None:
    if len(shape) != len(port.shape) or any(
        wanted not in (-1, size) and not isinstance(wanted, str) for wanted, size in zip(port.shape, shape, strict=True)
    ):
        raise Error(f"input '{port.name}' must have shape {port.shape_text}, but has shape {shape}")


def _check_dtype(port: Tensor, dtype: str, conversion: str) -> None:
    if dtype != port.dtype:
        raise Error(f"input '{port.name}' must have dtype {port.dtype}, but has dtype {dtype}; convert it {conversion}")


def device_of(value: Any, wanted: Collection[tuple[int, int]] = ()) -> tuple[int, int]:
    """DLPack's code and index. Every CUDA device can use managed memory, so that counts as on a `wanted` one."""
    try:
        kind, index = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (DLPACK_CPU, 0)
    except (BufferError, RuntimeError, ValueError) as failure:
        raise Error(f"an input cannot be read through DLPack: {failure}") from None
    found = (_CUDA if kind == _CUDA_MANAGED else int(kind)), int(index or 0)
    if kind == _CUDA_MANAGED and found not in wanted:
        return next((device for device in wanted if device[0] == _CUDA), found)
    return found


def _misplaced(port: Tensor, device: tuple[int, int]) -> Error:
    name = _DEVICE_NAMES.get(device[0], f"DLPack device {device[0]}")
    return Error(f"input '{port.name}' must be on {port.device}, but is on {name}:{device[1]}")


def _borrow(port: Tensor, value: Any, stream: int | None = None) -> Borrowed:
    try:
        tensor = borrow(value, stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as failure:
        raise Error(f"input '{port.name}' cannot be read through DLPack: {failure}") from None
    _check_dtype(port, tensor.dtype, f"to {port.dtype} first")
    check_shape(port, tensor.shape)
    return tensor


def _from_python(port: Tensor, value: Any) -> Array:
    """Python's numbers have no width, so they take the input's dtype where it can hold them."""
    dtype = numpy_dtype(port.dtype)
    try:
        given = np.asarray(value)
    except (ValueError, TypeError) as failure:
        raise _not_an_array(port.name, value, failure) from None
    if given.dtype.kind not in "biuf" or not given.size:
        return given if given.size else given.astype(dtype)
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    if "float" not in port.dtype and not np.array_equal(converted, given):
        raise Error(f"input '{port.name}' has values that its dtype, {port.dtype}, cannot hold")
    return converted


def host_array(port: Tensor, value: Any) -> Array:
    """`value` as an array of the input's shape and dtype. It may have any strides and either byte order."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        if (device := device_of(value))[0] not in _HOST_MEMORY:
            raise _misplaced(port, device)
        return _borrow(port, value).as_array()
    elif isinstance(value, bool | int | float | list | tuple):
        array = _from_python(port, value)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        raise Error(f"input '{port.name}' must be a NumPy array or a DLPack tensor, but is a {type(value).__name__}")
    module = "ml_dtypes" if port.dtype == "bfloat16" else "np"
    _check_dtype(port, array.dtype.name, f"with .astype({module}.{port.dtype})")
    check_shape(port, array.shape)
    return array


def device_tensor(port: Tensor, value: Any, device: tuple[int, int], stream: int | None) -> Borrowed:
    """An input that the model takes on a device. The host cannot mend its layout, so it must be right."""
    if (found := device_of(value, [device])) != device:
        raise _misplaced(port, found)
    tensor = _borrow(port, value, stream)
    if not tensor.is_dense:
        raise Error(f"input '{port.name}' is on {port.device}, so it must be dense and row-major")
    return tensor


def shape_of(name: str, value: Any) -> tuple[int, ...]:
    """Before a model is specialised for it."""
    try:
        if hasattr(value, "shape"):
            return tuple(value.shape)
        return borrow(value).shape if hasattr(value, "__dlpack__") else np.shape(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as failure:
        raise _not_an_array(name, value, failure) from None


def _not_an_array(name: str, value: Any, failure: Exception) -> Error:
    """Another library's tensor gives its own reason, such as that it needs gradients."""
    cause = "its rows differ in length" if isinstance(value, list | tuple) else failure
    return Error(f"input '{name}' is not an array: {cause}")
