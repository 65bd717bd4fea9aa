"""Graft: compile ML models for an accelerator and the CPU."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from ir.support.errors import Error, RunError, UnsupportedError
from ir.support.forking import postponing_forks

if TYPE_CHECKING:
    from ir import api as api
    from ir import onnx_backend as onnx_backend
    from ir.driver.compiling import compile
    from ir.driver.interpreting import interpret
    from ir.driver.model import Model
    from ir.driver.module import Module, load, parse, run_passes
    from ir.driver.quantizing import quantize
    from ir.driver.session import InferenceSession
    from ir.runtime.state import State

__all__ = [
    "Error",
    "InferenceSession",
    "Model",
    "Module",
    "RunError",
    "State",
    "UnsupportedError",
    "compile",
    "interpret",
    "load",
    "parse",
    "quantize",
    "run_passes",
]

# In a checkout, `ir.grammar` and `ir.tools` sit beside this package instead of inside it.
_checkout = Path(__file__).parent.parent
if not (Path(__file__).parent / "grammar").is_dir():
    __path__.append(str(_checkout))

_SUBMODULES = ("api", "onnx_backend")
_DEFINED_IN = {
    "InferenceSession": "session",
    "Model": "model",
    "Module": "module",
    "State": "model",
    "compile": "compiling",
    "interpret": "interpreting",
    "load": "module",
    "parse": "module",
    "quantize": "quantizing",
    "run_passes": "module",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Everything loads when it is first used: the text tools need neither NumPy nor LLVM."""
        if name not in (*_DEFINED_IN, *_SUBMODULES):
            raise AttributeError(f"module 'ir' has no attribute '{name}'")
        with postponing_forks():
            if name in _SUBMODULES:
                return importlib.import_module(f"ir.{name}")
            globals()[name] = getattr(importlib.import_module(f"ir.driver.{_DEFINED_IN[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted([*__all__, *_SUBMODULES])
