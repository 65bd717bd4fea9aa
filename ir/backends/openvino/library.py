"""Finds OpenVINO's C library, and asks it what it can read. Its Python package is never imported."""

from __future__ import annotations

import ctypes
import importlib.util
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ir import api

_VARIABLE = "INTEL_OPENVINO_DIR"
_ADVICE = f"run pip install --no-deps openvino, or set {_VARIABLE} to the folder of Intel's archive"


class Installation(NamedTuple):
    library: Path
    headers: Path


def find() -> Installation:
    return _find(os.environ.get(_VARIABLE))


@cache
def _find(chosen: str | None) -> Installation:
    wheel = importlib.util.find_spec("openvino")
    roots = [Path(chosen, "runtime")] if chosen else map(Path, (wheel and wheel.submodule_search_locations) or ())
    for root in roots:
        libraries = sorted([*root.glob("libs/libopenvino_c.so*"), *root.glob("lib/*/libopenvino_c.so*")])
        if libraries and (root / "include/openvino/c/openvino.h").exists():
            return Installation(libraries[0].absolute(), root.absolute() / "include")
    place = f" in {_VARIABLE} ({chosen})" if chosen else ""
    raise api.Error(f"OpenVINO (libopenvino_c and its headers) was not found{place}: {_ADVICE}")


@cache
def _core(library: Path) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    openvino, core = ctypes.CDLL(str(library)), ctypes.c_void_p()
    openvino.ov_get_last_err_msg.restype = ctypes.c_char_p
    if status := openvino.ov_core_create(ctypes.byref(core)):
        raise OSError(f"ov_core_create returned {status}")
    return openvino, core


def missing() -> str | None:
    try:
        _core(find().library)
    except api.Error as failure:
        return str(failure)
    except OSError as failure:
        return f"OpenVINO does not load ({failure}): {_ADVICE}"
    return None


def refusal(onnx: bytes) -> str | None:
    """Why OpenVINO can't read a model. None where it is not installed: generating the code then says so."""
    if missing():
        return None
    (openvino, core), model = _core(find().library), ctypes.c_void_p()
    size = ctypes.c_size_t(len(onnx))
    if openvino.ov_core_read_model_from_memory_buffer(core, onnx, size, None, ctypes.byref(model)):
        lines = (openvino.ov_get_last_err_msg() or b"").decode(errors="replace").strip().splitlines()
        return lines[-1].strip("- ") if lines else "it gives no reason"
    openvino.ov_model_free(model)
    return None
