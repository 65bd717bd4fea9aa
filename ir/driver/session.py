"""`ir.InferenceSession`: ONNX Runtime's class, on `ir.compile`."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ir.driver.compiling import compile
from ir.driver.dims import Dims
from ir.driver.files import OnnxFile
from ir.driver.providers import Choice, Provider, choose, with_options
from ir.driver.source import load_plugins
from ir.support import ort
from ir.support.errors import Error, UnsupportedError, did_you_mean
from ir.support.files import PathLike
from ir.support.forking import postponing_forks
from ir.support.held_files import Snapshot

if TYPE_CHECKING:
    from ir.importers.onnx.describing import ModelMetadata, NodeArg

_IDLE_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
_IN_PLACE = "call run, which reads an array or a DLPack tensor in place"
_INSTEAD_OF = {
    **dict.fromkeys(["io_binding", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector"], _IN_PLACE),
    **dict.fromkeys(["end_profiling", "get_profiling_start_time_ns"], "time the ops with ir-run --profile"),
    "run_async": "call run from a thread, where it runs without the GIL",
}


class InferenceSession:
    """Runs an ONNX model for a program that was written for ONNX Runtime.

    Libraries read `_model_path`, `_model_bytes`, `_providers` and `_provider_options`, so those keep its names too.
    """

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
        **others: object,
    ) -> None:
        """Of `sess_options`, only `intra_op_num_threads` counts. Like ONNX Runtime's, it takes any keyword."""
        if not isinstance(path_or_bytes, bytes | str | os.PathLike):
            raise Error(f"expected an ONNX model's path or bytes, but got a {type(path_or_bytes).__name__}")
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        if threads is None and sess_options is not None:
            if not hasattr(sess_options, "intra_op_num_threads"):
                raise Error(f"sess_options must be an onnxruntime.SessionOptions, not a {type(sess_options).__name__}")
            threads = sess_options.intra_op_num_threads or None
        self._sess_options, self._threads, self._dims = sess_options, threads, dims
        for name in sorted(others.keys() - _IDLE_KEYWORDS):
            hint = did_you_mean(name, ["sess_options", "providers", "provider_options", "threads", "dims", "plugins"])
            warnings.warn(f"the keyword '{name}' has no effect{hint}", stacklevel=2)
        with postponing_forks():
            load_plugins(plugins)
        choice = _choice(providers, provider_options)
        self._compile(choice.target)
        self._use(choice)

    @postponing_forks()
    def _compile(self, target: Mapping[str, Any] | None) -> None:
        file = Snapshot("the model" if self._model_path is None else self._model_path, self._model_bytes)
        model = compile(OnnxFile(file), target, self._threads, dims=self._dims)
        from ir.importers.onnx.describing import describe

        self._description = describe(file, {port.name: (port.dtype, port.shape) for port in model.outputs})
        self._output_names = [each.name for each in self._description.outputs]
        self.model = model
        """The `ir.Model` that it runs."""

    def _use(self, choice: Choice) -> None:
        self._target, self._providers, self._provider_options = choice.target, list(choice.providers), choice.providers

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The named outputs, or else all of them in declared order."""
        names = self._output_names if output_names is None else self._checked(output_names)
        try:
            outputs = self.model.run(input_feed)
        except Error:
            # Looked into only now, since a tiny model runs in microseconds.
            if (mended := self._mended(input_feed)) is None:
                raise
            return self.run(names, mended)
        return [outputs[name] for name in names]

    def _checked(self, given: object) -> list[str]:
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise Error(f"output_names must be a list of names, or None, not a {type(given).__name__}")
        for name in (names := list(given)):
            if name not in self._output_names:
                listing = ", ".join(map(repr, self._output_names))
                hint = did_you_mean(str(name), self._output_names)
                raise Error(f"the model has no output {name!r}; its outputs are {listing}{hint}")
        return names or self._output_names

    def _mended(self, feed: object) -> dict[str, Any] | None:
        """With arrays for `OrtValue`s and without the Nones, as ONNX Runtime reads it; or None if it has neither."""
        if not isinstance(feed, Mapping):
            return None
        for name in self._description.overridable:
            if feed.get(name) is not None:
                advice = "remove the initializer from the model to make it an input"
                raise Error(f"input '{name}' has an initializer, which Graft compiles in; {advice}") from None
        arrays = {name: value.numpy() for name, value in feed.items() if type(value).__name__ == "OrtValue"}
        given = {name: value for name, value in feed.items() if value is not None}
        return given | arrays if arrays or len(given) < len(feed) else None

    # Copies, since programs write their own sizes into the shapes that they are given.
    def get_inputs(self) -> list[NodeArg]:
        return [replace(each, shape=list(each.shape)) for each in self._description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [replace(each, shape=list(each.shape)) for each in self._description.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: Graft compiles them in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._description.metadata)

    def get_session_options(self) -> Any:
        """Those that it was given, or else ONNX Runtime's defaults."""
        if self._sess_options is not None:
            return self._sess_options
        if reason := ort.missing():
            raise Error(reason)
        return importlib.import_module("onnxruntime").SessionOptions()

    def get_providers(self) -> list[str]:
        """Those that are in use, in order of priority."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return deepcopy(self._provider_options)

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """If they make another target, it reads the model and compiles it again."""
        if (choice := _choice(providers, provider_options)).target != self._target:
            if self._model_path is None and self._model_bytes is None:
                raise UnsupportedError("a pickle leaves out the model's bytes, so this session keeps its providers")
            self._compile(choice.target)
        self._use(choice)

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on the CPU."""

    def __getstate__(self) -> dict[str, Any]:
        """The model has its weights already, and ONNX Runtime's options can't be pickled."""
        return vars(self) | {"_model_bytes": None, "_sess_options": None}

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            advice = f": {_INSTEAD_OF[name]}" if name in _INSTEAD_OF else ""
            raise AttributeError(f"ir.InferenceSession has no attribute '{name}'{advice}", name=name, obj=self)


def _choice(providers: object, options: object) -> Choice:
    with postponing_forks():
        choice = choose(with_options(providers, options))
    # As in ONNX Runtime: programs list what they would like, and count on the CPU for the rest.
    for reason in choice.left_out:
        warnings.warn(reason, stacklevel=3)
    return choice
