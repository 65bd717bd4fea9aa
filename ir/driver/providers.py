"""Turns ONNX Runtime's list of execution providers into a target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ir.support.errors import Error

Provider = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"
_AZURE = "AzureExecutionProvider"
"""ONNX Runtime lists it as available on every machine, and it takes no standard op."""
_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "tensorrt",
    "NvTensorRTRTXExecutionProvider": "tensorrt",
    "ROCMExecutionProvider": "rocm",
    "MIGraphXExecutionProvider": "rocm",
    "OpenVINOExecutionProvider": "openvino",
    "DnnlExecutionProvider": "dnnl",
}


class Choice(NamedTuple):
    providers: dict[str, dict[str, Any]]
    """Those in use, in order of priority, with their options."""
    target: dict[str, Any] | None
    left_out: list[str]
    """Why, for each provider that can't be used."""


def with_options(providers: Any, options: Any) -> dict[str, Mapping[str, Any]]:
    """Each provider's options, which come in a pair with its name or in a list of their own."""
    providers = [providers] if isinstance(providers, str) else providers or [CPU]
    if not isinstance(providers, list | tuple):
        raise Error(f"providers must be a list, such as ['{CPU}'], not {providers!r}")
    if options:
        if not isinstance(options, list | tuple) or len(options) != len(providers):
            raise Error("provider_options must be a list with a dictionary for each provider")
        providers = list(zip(providers, options, strict=True))
    found: dict[str, Mapping[str, Any]] = {}
    for provider in providers:
        match (provider, {}) if isinstance(provider, str) else provider:
            case (str(name), Mapping() as own):
                found.setdefault(name, own)
            case _:
                raise Error(f"a provider is a name, or a pair of a name and a dictionary, not {provider!r}")
    return found


def choose(providers: Mapping[str, Mapping[str, Any]]) -> Choice:
    """A name that is not one of ONNX Runtime's is a kind or a tag."""
    used: dict[str, Mapping[str, Any] | str] = {}
    is_past_cpu, left_out = False, []
    for name, options in providers.items():
        if not name.endswith("ExecutionProvider"):
            used[name] = {"kind": name, **options} if options else name
        elif name == CPU or is_past_cpu:
            is_past_cpu = True  # It leaves nothing to ONNX Runtime's other providers.
        elif name == _AZURE:
            continue
        elif reason := _missing(name):
            left_out.append(f"{name} is left out: {reason}")
        elif (device := _device(name, options)) not in used.values():
            used[name] = device
    names = sorted([*used, CPU], key=lambda name: name == "onnxruntime")  # It gets only what the host lacks too.
    in_use = {name: dict(providers.get(name, {})) for name in names}
    return Choice(in_use, {"kind": "composite", "devices": list(used.values())} if used else None, left_out)


def _missing(provider: str) -> str | None:
    from ir.target.backend import missing_for
    from ir.target.target import Entry

    return missing_for(Entry(_KINDS[provider]).backend()) if provider in _KINDS else "Graft has no back end for it"


def _device(provider: str, options: Mapping[str, Any]) -> str:
    kind, index = _KINDS[provider], options.get("device_id", 0)
    return kind if kind in ("openvino", "dnnl") else f"{kind}:{index}"
