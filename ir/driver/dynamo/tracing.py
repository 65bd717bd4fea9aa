"""Turns the core of one of Dynamo's graphs into an `ExportedProgram`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch.autograd import grad_mode
from torch.export import Dim
from torch.fx.traceback import preserve_node_meta

from ir.driver.dynamo.splitting import Split, is_number, memory_order, value_of
from ir.importers.pytorch import trace
from ir.support.errors import UnsupportedError


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """Deals with Dynamo's calls that switch modes. Gradients stay off, and autocast applies as the graph is traced."""

    def __init__(self, module: Any, contexts: ExitStack, grad_enabled: bool) -> None:
        super().__init__(module)
        self.extra_traceback, self._contexts, self.grad_enabled = False, contexts, grad_enabled

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch._C._set_grad_enabled:
            self.grad_enabled = args[0]
        elif target is torch.amp._enter_autocast:
            context = self._contexts.enter_context(ExitStack())
            context.enter_context(torch.autocast(*args))
            return context
        elif target is torch.amp._exit_autocast:
            args[0].close()
        elif target not in (grad_mode._enter_inference_mode, grad_mode._exit_inference_mode):
            return super().call_function(target, args, kwargs)
        return None


def dynamic_axes(value: Any) -> Any:
    """As `torch.export` takes them, for the input of the core that `value` stood for."""
    if isinstance(value, torch.SymInt):
        return Dim.AUTO
    sizes = (value.shape[axis] for axis in memory_order(value) or range(value.ndim))
    return {axis: Dim.AUTO for axis, size in enumerate(sizes) if isinstance(size, torch.SymInt)} or None


def trace_core(parts: Split, examples: Sequence[Any]) -> tuple[Any, list[int]]:
    """The program, and the positions of the inputs that it changes. Their new values are its last outputs."""
    written: list[int] = []
    grad_enabled, autocast = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")

    class Core(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *inputs: Any) -> Any:
            versions = [getattr(each, "_version", 0) for each in inputs]
            pairs = zip(parts.inputs, inputs, strict=True)
            given = [each.item() if is_number(node) and torch.is_tensor(each) else each for node, each in pairs]
            with preserve_node_meta(), ExitStack() as contexts:
                interpreter = _Interpreter(parts.core, contexts, grad_enabled)
                outputs = interpreter.run(*given)
                if (interpreter.grad_enabled, torch.is_autocast_enabled("cpu")) != (grad_enabled, autocast):
                    raise UnsupportedError("it leaves gradients or autocast switched on or off")
            written[:] = [at for at, each in enumerate(inputs) if getattr(each, "_version", 0) != versions[at]]
            return *outputs, *(inputs[at].clone() for at in written)

    axes = tuple(dynamic_axes(value_of(node)) for node in parts.inputs)
    return trace(Core(), tuple(examples), (axes,) if axes else None), written
