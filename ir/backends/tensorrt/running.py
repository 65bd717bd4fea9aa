"""Runs an engine on the buffers and the stream of a `cuda` device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir import api
from ir.backends.tensorrt import engines


class Runner:
    """A region's function. The device's context is current during each call, so the first one loads the engine."""

    def __init__(self, engine: bytes, names: Sequence[str], device: api.Device) -> None:
        self._serialized, self._names, self._device = engine, names, device
        self._contexts: dict[int, Any] = {}
        """By handle, since a model's instances may run at the same time."""
        self._runtime: Any = None
        self._engine: Any = None

    def _new_context(self) -> Any:
        if self._engine is None:
            self._runtime = engines.bindings().Runtime(engines.logger())
            self._engine = self._runtime.deserialize_cuda_engine(self._serialized)
        if self._engine is None:
            raise engines.failure("load the engine")
        if (context := self._engine.create_execution_context()) is None:
            raise engines.failure("prepare the engine for this GPU")
        return context

    def __call__(self, *arguments: Any) -> None:
        *buffers, handle = arguments
        if handle not in self._contexts:
            self._contexts[handle] = self._new_context()
        context = self._contexts[handle]
        for name, buffer in zip(self._names, buffers, strict=True):
            if not context.set_tensor_address(name, buffer.memory + buffer.offset):
                raise engines.failure(f"use the buffer '{name}'")
        if not context.execute_async_v3(self._device.stream(handle)):
            raise engines.failure("run the engine")
