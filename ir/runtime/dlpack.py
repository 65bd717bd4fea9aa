"""DLPack: reading other libraries' tensors, and offering them ours."""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np

from ir.support.interface import Tensor
from ir.support.lazy import Array

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_PLAIN, _VERSIONED = b"dltensor", b"dltensor_versioned"
_MAJOR_VERSION = 1
_VERSIONED_HEADER_BYTES = 32
_VERSIONED_FLAGS, _READ_ONLY = 24, 1
_NEVER_READ = 64
"""An address for an array that only lends its shape."""


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_is_named = _api("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_content = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        name = ml_dtypes.bfloat16.__name__
    return np.dtype(name)


class Borrowed(NamedTuple):
    """Another library's tensor. Its memory lives as long as `capsule`."""

    capsule: object
    data: int
    byte_offset: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements."""
    read_only: bool

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides or (), strict=False)
        return 0 in self.shape or all(
            size == 1 or stride == math.prod(self.shape[axis + 1 :]) for axis, (size, stride) in enumerate(axes)
        )

    def as_array(self) -> Array:
        """For a tensor in the host's memory."""
        dtype = numpy_dtype(self.dtype)
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        return np.asarray(_HostView(self, dtype.itemsize)).view(dtype)


class _HostView:
    def __init__(self, tensor: Borrowed, size: int) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data + tensor.byte_offset, tensor.read_only),
            "typestr": f"|V{size}",
            "shape": tensor.shape,
            "strides": tuple(stride * size for stride in tensor.strides) if tensor.strides else None,
        }


def borrow(source: Any, stream: int | None = None) -> Borrowed:
    """Raises whatever the tensor's library does where it cannot export it."""
    if getattr(source, "requires_grad", False):
        source = source.detach()
    if hasattr(source, "resolve_neg"):  # PyTorch negates some views by a flag, which it leaves out of the capsule.
        source = source.resolve_neg()
    options = {} if stream is None else {"stream": stream}
    try:
        capsule = source.__dlpack__(max_version=(_MAJOR_VERSION, 0), **options)
    except TypeError:
        capsule = source.__dlpack__(**options)
    read_only = False
    if _is_named(capsule, _VERSIONED):
        header = _content(capsule, _VERSIONED)
        if (major := ctypes.c_uint32.from_address(header).value) != _MAJOR_VERSION:
            # Another major version has another layout. The capsule stays unused, so it releases the tensor itself.
            raise BufferError(f"it has DLPack version {major}, and only version {_MAJOR_VERSION} is known")
        read_only = bool(ctypes.c_uint64.from_address(header + _VERSIONED_FLAGS).value & _READ_ONLY)
        tensor = DLTensor.from_address(header + _VERSIONED_HEADER_BYTES)
    elif _is_named(capsule, _PLAIN):
        tensor = DLTensor.from_address(_content(capsule, _PLAIN))
    else:
        raise BufferError("its __dlpack__ gave no DLPack capsule")
    kind = _KINDS.get(tensor.code, f"DLPack type {tensor.code}, of width ")
    dtype = (kind if kind == "bool" else f"{kind}{tensor.bits}") + (f"x{tensor.lanes}" if tensor.lanes != 1 else "")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    strides = tuple(tensor.strides[axis] for axis in range(tensor.rank)) if tensor.strides else None
    return Borrowed(capsule, tensor.data or 0, tensor.byte_offset, dtype, shape, strides, read_only)


class DeviceArray:
    """An output that stays on its device. Pass it to a library's `from_dlpack`, or to another model."""

    def __init__(self, data: int, port: Tensor, device: tuple[int, int]) -> None:
        self.shape, self.dtype, self.device = port.shape, numpy_dtype(port.dtype), port.device
        self.data, self._port, self._dlpack_device = data, port, device
        self.base: object = None
        """What owns the memory, if this does not."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._dlpack_device

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        """The run has been awaited, so the data is ready on any stream."""
        if copy or dl_device not in (None, self._dlpack_device):
            raise BufferError(f"this output can only be shared where it is, on {self.device}")
        # NumPy makes the capsule: its deleter, unlike one in Python, is safe at exit and while an exception is raised.
        stand_in = Borrowed(self, _NEVER_READ, 0, "", self.shape, None, False)
        capsule = np.asarray(_HostView(stand_in, 1)).view(np.uint8).__dlpack__()
        tensor = DLTensor.from_address(_content(capsule, _PLAIN))
        tensor.data, (tensor.device_type, tensor.device_index) = self.data, self._dlpack_device
        tensor.code, tensor.bits = self._port.dlpack_dtype
        return capsule

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on {self.device}>"
