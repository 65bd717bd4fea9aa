"""Checks what a back end and its device declare, so that a slip is named before anything relies on it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ir.core.types import BF16, F16, F32, I8, Type
from ir.rewrite.passes import Pass
from ir.rewrite.rules import Rule
from ir.support.diagnostics import warn
from ir.support.errors import Error
from ir.target.backend import NAME, Backend
from ir.target.blame import blaming
from ir.target.device import HOOKS, MEMORY_HOOKS, Device
from ir.target.patterns import Pattern
from ir.target.quantization import Quantization

_Members = Mapping[str, tuple[Callable[[Any], object], str]]
"""Attributes, each with its test and the words that complete "must be ..."."""


def _tuple_of(*kinds: type) -> Callable[[Any], bool]:
    return lambda given: (
        isinstance(given, Sequence) and not isinstance(given, str) and all(isinstance(item, kinds) for item in given)
    )


def _is_name(given: Any) -> object:
    return isinstance(given, str) and NAME.fullmatch(given)


def _are_statuses(given: Any) -> bool:
    return isinstance(given, Mapping) and all(type(key) is int and isinstance(given[key], str) for key in given)


_ALIGNMENT = (lambda given: type(given) is int and given > 0 and not given & (given - 1), "a power of two")
_FLAG = (lambda given: isinstance(given, bool), "True or False")
_STEPS = (_tuple_of(Pass, Rule), "a tuple of api.Pass instances and @api.rule functions")
_PRECISIONS = (None, F32, F16, BF16, I8, (F16, I8), (BF16, I8), (I8, F16), (I8, BF16))

_BACKEND: _Members = {
    "patterns": (_tuple_of(Pattern), "a tuple of api.pattern(...)"),
    "passes": _STEPS,
    "takes_runtime_sizes": _FLAG,
    "stepwise": _FLAG,
    "alignment": _ALIGNMENT,
    "pools": (_tuple_of(str), "a tuple of names"),
}
_REQUESTS: _Members = {
    "prepare": _STEPS,
    "precision": (lambda given: given in _PRECISIONS, "api.types.F16, BF16 or I8, or a pair such as (BF16, I8)"),
    "quantization": (lambda given: isinstance(given, Quantization), "an api.Quantization(...)"),
}
_DEVICE: _Members = {"own_memory": _FLAG, "alignment": _ALIGNMENT}
_DEVICE_IN_USE: _Members = {
    "pointer_arithmetic": _FLAG,
    "prefix": (_is_name, "a C identifier"),
    "hooks": (_tuple_of(str), "a tuple of names"),
    "statuses": (_are_statuses, "a dictionary from integers to strings"),
    "allocation_limit": (lambda given: given is None or (type(given) is int and given > 0), "positive or None"),
    "dlpack_type": (lambda given: given is None or type(given) is int, "an integer or None"),
}
"""These may ask a driver, so they are read only for a device that gets work."""


def _check_members(subject: object, owner: str, members: _Members) -> None:
    for key, (is_valid, wanted) in members.items():
        given = getattr(subject, key)
        if inspect.ismethod(given):
            raise Error(f"'{key}' of {owner} must be an attribute or a property, not a method")
        if not is_valid(given):
            found = f", not {given!r}" if isinstance(given, str | int | float | None) else ""
            raise Error(f"'{key}' of {owner} must be {wanted}{found}")


class Requests(NamedTuple):
    """What a back end asks for before it is offered ops."""

    prepare: Sequence[Pass | Rule] = ()
    precisions: tuple[Type, ...] = ()
    quantization: Quantization = Quantization()


def requests_of(backend: Backend) -> Requests:
    """A plug-in that is older than these members may use their names for options or methods of its own."""
    with blaming(backend.name, "describing itself"):
        prepare, precision = backend.prepare, backend.precision
        parts = [part for each in (prepare, precision) for part in (each if isinstance(each, tuple | list) else [each])]
        if not any(isinstance(part, Pass | Rule | Type) for part in parts):
            constraints: object = backend.quantization
            return Requests(quantization=constraints) if isinstance(constraints, Quantization) else Requests()
        _check_members(backend, f"back end '{backend.name}'", _REQUESTS)
        precisions = precision if isinstance(precision, tuple) else () if precision in (None, F32) else (precision,)
        return Requests(prepare, precisions, backend.quantization)


def _warn_of_slips(backend: Backend, owner: str) -> None:
    """These can't be errors, since an older plug-in may mean something of its own. An option surely does."""
    options = getattr(backend, "__dataclass_fields__", ())
    for key, (is_valid, wanted) in _REQUESTS.items():
        given = getattr(backend, key)
        if key not in options and not inspect.ismethod(given) and not is_valid(given):
            warn(f"ignoring '{key}' of {owner}: for Graft to act on it, it must be {wanted}")


def checked_device(backend: Backend, index: int) -> Device | None:
    """The instance `index` of a back end's device, once the declarations of both have been checked."""
    owner, kind = f"back end '{backend.name}'", backend.device
    _check_members(backend, owner, _BACKEND)
    requests_of(backend)
    _warn_of_slips(backend, owner)
    if kind is None:
        return None
    if not (isinstance(kind, type) and issubclass(kind, Device)):
        found = ", not an instance" if isinstance(kind, Device) else "; api.device_of(NAME) gives another back end's"
        raise Error(f"'device' of {owner} must be a subclass of api.Device{found}")
    if not _is_name(kind.name) or kind.name == "cpu":
        raise Error(f"the device of {owner} needs a name of letters, digits and underscores, other than 'cpu'")
    device = backend.instance(index)
    if not isinstance(device, kind):
        raise Error(f"'instance' of {owner} must return a {kind.__name__}, not {type(device).__name__}")
    if getattr(device, "index", None) != index:
        raise Error(f"the device of {owner} must pass its index on to api.Device.__init__")
    _check_members(device, f"device {device}", _DEVICE)
    return device


def check_hooks(device: Device, has_driver: bool) -> None:
    _check_members(device, f"device {device}", _DEVICE_IN_USE)
    hooks = device.hooks
    if has_driver and type(device).hooks is Device.hooks:
        raise Error(f"device {device} has a driver, so it must list the driver's `hooks`")
    if unknown := [hook for hook in hooks if hook not in HOOKS]:
        raise Error(f"device {device} lists an unknown hook '{unknown[0]}'; the hooks are {', '.join(HOOKS)}")
    if device.own_memory and (absent := [hook for hook in MEMORY_HOOKS if hook not in hooks]):
        raise Error(f"device {device} has memory of its own, so it needs the hooks {', '.join(absent)}")
    if not has_driver and "create" not in hooks:
        raise Error(f"device {device} lists `hooks` but has no driver; a simulator's are found from its methods")
