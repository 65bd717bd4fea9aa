"""A target: the back ends in order of priority, the host, and the user's rules for placement."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.rewrite.staging import has_passed
from ir.support.errors import Error
from ir.target.backend import BACKENDS, COMPOSITE, HOST_KIND, ONNXRUNTIME, Backend
from ir.target.blame import blaming
from ir.target.host import Host
from ir.target.options import changed_options, configure, option_fields


@dataclass(frozen=True)
class Entry:
    """One back end of a target. It is plain data, so a compiled module runs without its plug-ins."""

    kind: str
    index: int | None = None
    """The instance of its device; None for a back end that runs on the host."""
    options: Mapping[str, Any] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()

    def backend(self) -> Backend:
        kind = BACKENDS.find(self.kind)
        if kind is None:
            raise Error(f"unknown back end '{self.kind}'; install its package, or name its file with --plugin")
        if taken := sorted(option_fields(kind).keys() & {"kind", "index", "exclude"}):
            raise Error(f"back end '{self.kind}' cannot have an option '{taken[0]}': every target has that key")
        with blaming(self.kind, "taking its options"):
            return configure(kind, f"back end '{self.kind}'", self.options)

    def to_data(self) -> dict[str, Any]:
        index = {} if self.index is None else {"index": self.index}
        return {"kind": self.kind, **index, **self.options, **({"exclude": self.exclude} if self.exclude else {})}

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> Entry:
        options = {key: value for key, value in data.items() if key not in ("kind", "index", "exclude")}
        return Entry(data["kind"], data.get("index"), options, tuple(data.get("exclude", ())))

    def __str__(self) -> str:
        return self.kind if self.index is None else f"{self.kind}:{self.index}"


@dataclass(frozen=True)
class Rules:
    """The user's say in placement. A selector is a node's name, an op's such as `nn.conv`, or a glob of either."""

    pins: dict[str, str] = field(default_factory=dict)
    """Selectors, each with the back end or the device that must run those ops."""
    exclude: tuple[str, ...] = ()
    """Selectors of ops that stay on the host."""
    fallback: bool = True
    """Whether the host may take what every back end declines."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Names or globs of the model's inputs, each with the device that the caller has it on."""
    outputs: dict[str, str] = field(default_factory=dict)

    def merged(self, later: Rules) -> Rules:
        return Rules(
            self.pins | later.pins,
            tuple(dict.fromkeys(self.exclude + later.exclude)),
            self.fallback and later.fallback,
            self.inputs | later.inputs,
            self.outputs | later.outputs,
        )


@dataclass(frozen=True)
class Target:
    entries: tuple[Entry, ...] = ()
    host: Host = field(default_factory=Host)
    rules: Rules = field(default_factory=Rules)
    has_onnxruntime: bool = False
    """Whether ONNX Runtime takes the nodes that Graft lacks. It competes for no other op, so it is not an entry."""

    def to_json(self) -> str:
        """The canonical form, which leaves out options that have their defaults."""
        host = {"kind": HOST_KIND, **changed_options(self.host)}
        devices = [entry.to_data() for entry in self.entries] + [{"kind": ONNXRUNTIME}] * self.has_onnxruntime
        return json.dumps({"kind": COMPOSITE, "host": host, "devices": devices, **changed_options(self.rules)})

    def __str__(self) -> str:
        """The comma list where that says it all, and otherwise the JSON."""
        entries = tuple(Entry(entry.kind, entry.index) for entry in self.entries)
        if self != Target(entries, Host(self.host.cpu), has_onnxruntime=self.has_onnxruntime):
            return self.to_json()
        host = HOST_KIND if self.host == Host() else self.host.cpu
        return ",".join([*map(str, entries), host, *[ONNXRUNTIME] * self.has_onnxruntime])

    def advice_on_onnxruntime(self) -> str | None:
        """How to add it, as its user would write that. None for a host that has no JIT."""
        if self.host.machine.is_microcontroller:
            return None
        spelled = str(replace(self, has_onnxruntime=True))
        if spelled.startswith("{"):
            return f'add "{ONNXRUNTIME}" as the last of the target\'s "devices"'
        spelled = ",".join(item for item in spelled.split(",") if item != HOST_KIND)
        return f'name it last in the target, as in target="{spelled}" or --target {spelled}'


def target_of(module: ModuleOp) -> Target:
    """The module's target; this machine alone where it names none."""
    text = metadata.read(module, metadata.TARGET, str)
    if text is None:
        return Target()
    try:
        data = json.loads(text)
        host = {key: value for key, value in data["host"].items() if key != "kind"}
        rules = {key: value for key, value in data.items() if key not in ("kind", "host", "devices")}
        entries = tuple(map(Entry.from_data, data.get("devices", ())))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"module attribute '{metadata.TARGET}' is not a target: {text}") from None
    others = tuple(entry for entry in entries if entry.kind != ONNXRUNTIME)
    return Target(others, configure(Host, "the host", host), configure(Rules, "the target", rules), others != entries)


def set_target(module: ModuleOp, target: Target) -> None:
    """Record `target`. It must agree with what the module has, and until `partition` it may add rules."""
    is_recorded, is_partitioned = metadata.TARGET in module.attributes, has_passed(module, "partition")
    if is_recorded or is_partitioned:
        recorded = target_of(module)
        has_onnxruntime = target.has_onnxruntime or recorded.has_onnxruntime
        merged = replace(target, rules=recorded.rules.merged(target.rules), has_onnxruntime=has_onnxruntime)
        # Until `fuse`, a module that names no target has made no choice that depends on the CPU.
        same_host = target.host == recorded.host or not (is_recorded or has_passed(module, "fuse"))
        if not same_host or target.entries != recorded.entries or (is_partitioned and merged.rules != recorded.rules):
            raise Error(f"target '{target}' conflicts with '{recorded}', which the module is already built for")
        target = merged
    metadata.write(module, metadata.TARGET, target.to_json())
