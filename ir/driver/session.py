"""`ir.InferenceSession`: ONNX Runtime's class, on `ir.compile`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ir.driver.compiling import compile
from ir.driver.dims import Dims
from ir.driver.files import OnnxFile
from ir.driver.providers import CPU, Provider, choose, with_options
from ir.driver.source import load_plugins
from ir.importers.onnx.describing import ModelMetadata, NodeArg, describe
from ir.support.errors import Error, did_you_mean
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.held_files import Snapshot


class InferenceSession:
    """Runs an ONNX model for a program that was written for ONNX Runtime."""

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        dims: Dims | None = None,
        plugins: Iterable[PathLike] = (),
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        """Of `sess_options`, only `intra_op_num_threads` counts. The last two keywords have no effect."""
        if isinstance(path_or_bytes, bytes):
            file = Snapshot("the model", path_or_bytes)
        elif isinstance(path_or_bytes, str | os.PathLike):
            file = Snapshot(path_or_bytes)
        else:
            raise Error(f"expected an ONNX model's path or bytes, but got a {type(path_or_bytes).__name__}")
        if threads is None and sess_options is not None:
            if not hasattr(sess_options, "intra_op_num_threads"):
                raise Error(f"sess_options must be an onnxruntime.SessionOptions, not a {type(sess_options).__name__}")
            threads = sess_options.intra_op_num_threads or None
        with postponing_forks():
            load_plugins(plugins)
            self._providers, target, left_out = choose(with_options(providers or [CPU], provider_options or None))
        # As in ONNX Runtime: programs list what they would like, and count on the CPU for the rest.
        for reason in left_out:
            warnings.warn(reason, stacklevel=2)
        self.model = compile(OnnxFile(file), target, threads, dims=dims)
        """The `ir.Model` that it runs."""
        self._description = describe(file, {port.name: (port.dtype, port.shape) for port in self.model.outputs})
        self._output_names = [each.name for each in self._description.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The named outputs, or else all of them in declared order."""
        if isinstance(output_names, str | Mapping):
            raise Error(f"output_names must be a list of names, or None, not a {type(output_names).__name__}")
        names = output_names or self._output_names
        for name in names:
            if name not in self._output_names:
                listing = ", ".join(map(repr, self._output_names))
                hint = did_you_mean(str(name), self._output_names)
                raise Error(f"the model has no output {name!r}; its outputs are {listing}{hint}")
        try:
            outputs = self.model.run(input_feed)
        except Error:
            self._refuse_initializers(input_feed)
            raise
        return [outputs[name] for name in names]

    def _refuse_initializers(self, feed: object) -> None:
        for name in self._description.overridable:
            if isinstance(feed, Mapping) and name in feed:
                advice = "remove the initializer from the model to make it an input"
                raise Error(f"input '{name}' has an initializer, which Graft compiles in; {advice}") from None

    # Copies, since programs write their own sizes into the shapes that they are given.
    def get_inputs(self) -> list[NodeArg]:
        return [replace(each, shape=list(each.shape)) for each in self._description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [replace(each, shape=list(each.shape)) for each in self._description.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._description.metadata)

    def get_providers(self) -> list[str]:
        """Those that are in use, in order of priority."""
        return list(self._providers)
