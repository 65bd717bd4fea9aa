"""Keeps the exporter's chatter from the user, and cuts its failures down to their cause and place."""

from __future__ import annotations

import io
import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import torch

from ir.importers.pytorch.names import layer_of
from ir.support.errors import Error, UnsupportedError
from ir.support.forking import process_lock

_LONGEST_CAUSE = 400
_MACHINERY = {"ir", "torch", "onnx", "onnx_ir", "onnxscript", "sympy", "", *sys.stdlib_module_names}

_exporting = process_lock()
"""PyTorch's tracers keep their state in globals."""


@contextmanager
def quietly(problem: str) -> Iterator[None]:
    """Any failure becomes an error that starts with `problem`. It keeps PyTorch's own as its cause."""
    with _exporting(), warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        disabled = logging.root.manager.disable
        logging.disable()
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as failure:
            raise UnsupportedError(f"{problem}: {_explained(failure)}") from failure
        finally:
            logging.disable(disabled)


def no_onnx_form(operator: object) -> str:
    return f"there is no ONNX form for {operator}; write it with other ops"


def _explained(failure: BaseException) -> str:
    frames = list(traceback.walk_tb(failure.__traceback__))
    while failure.__cause__:
        failure = failure.__cause__
        frames += traceback.walk_tb(failure.__traceback__)
    paragraph = " ".join(str(failure).strip().partition("\n\n")[0].split()) or type(failure).__name__
    cause = paragraph if len(paragraph) <= _LONGEST_CAUSE else f"{paragraph[:_LONGEST_CAUSE]}..."
    if missing := re.match(r"No ONNX function found for <OpOverload\(op='([\w.]+)'", cause):
        cause = no_onnx_form(missing[1])
    for frame, line in reversed(frames):
        node, package = frame.f_locals.get("node"), frame.f_globals.get("__name__", "").partition(".")[0]
        if isinstance(node, torch.fx.Node) and node.op == "call_function":
            return f"node '{layer_of(node) or node.name}': {cause}"
        if package not in _MACHINERY:
            return f"{frame.f_code.co_filename}:{line}: {cause}"
    return cause
