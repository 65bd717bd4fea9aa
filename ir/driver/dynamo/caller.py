"""What Dynamo doesn't tell a back end, and the stack does: which `torch.compile` a graph is part of, and where."""

from __future__ import annotations

import inspect
import re
import traceback
import warnings
import weakref
from typing import Any

import torch

from ir.importers.pytorch.names import joined, layer_of

_warned: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


class Caller:
    """Of the graph that is running."""

    def __init__(self) -> None:
        self._compiled: Any = None
        self._place = "<unknown>", 0
        """The user's call."""
        modules = []
        for frame, line in reversed(list(traceback.walk_stack(inspect.currentframe()))):
            is_dynamo = frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
            if is_dynamo and self._compiled is None:
                self._compiled = frame.f_locals.get("self")
            elif self._compiled is None:
                self._place = frame.f_code.co_filename, line
            elif frame.f_code is torch.nn.Module._call_impl.__code__:
                modules.append(getattr(frame.f_locals["self"], "_orig_mod", frame.f_locals["self"]))
        self.layers: dict[str, Any] = dict(modules[0].named_modules()) if modules else {}
        """All the model's. After a graph break, a graph has only some."""
        self.layer = next((name for name, layer in self.layers.items() if layer is modules[-1]), "")
        """The one whose `forward` the graph is from."""

    def relative_layer(self, node: Any) -> str:
        """From Dynamo's spelling, such as `getattr(L['self'].blocks, '0').conv`."""
        path = layer_of(node)
        parts = [part for part in re.findall(r"[^\s.,'()\[\]]+", path) if part not in ("getattr", "_modules")]
        return joined(*parts[2 if self.layers else 1 :])

    def warn_once(self, kind: str, message: str) -> None:
        """Once for all the graphs of a model."""
        given = _warned.setdefault(self if self._compiled is None else self._compiled, set())
        if kind not in given:
            given.add(kind)
            warnings.warn_explicit(message, UserWarning, *self._place)
