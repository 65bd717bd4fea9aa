"""The module attributes that let any stage run from its text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from ir.core.attributes import SymbolRefAttr, TypeAttr, from_attribute, to_attribute
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.symbols import symbols_of
from ir.core.types import FunctionType, MemRefType, ShapedType, TensorType, Type
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, did_you_mean
from ir.support.formats import FORMAT_VERSION, version_fault

VERSION = "graft.version"
STAGE = "graft.stage"
"""The last pass of the default pipeline that has run, or "import"."""
TARGET = "graft.target"
"""The target, as canonical JSON."""
THREADS = "graft.threads"
SHARES_WEIGHTS = "graft.shares_weights"
"""True where the module is one of several for other shapes, which should pack their weights alike."""
DIMS = "graft.dims"
"""The bounds of named sizes: a `sizing.Dimension` each."""
ENTRY = "graft.entry"
INPUTS = "graft.inputs"
OUTPUTS = "graft.outputs"

T = TypeVar("T")


def read(module: ModuleOp, key: str, kind: type[T]) -> T | None:
    """A module attribute as plain data, or None where it is absent."""
    stored = module.attributes.get(key)
    if stored is None:
        return None
    value = from_attribute(stored)
    if not isinstance(value, kind):
        raise DiagnosticError(f"module attribute '{key}' has the wrong form: {stored}", module.location)
    return value


def write(module: ModuleOp, key: str, value: object) -> None:
    """A pass may add what only this version has, so the module becomes one of this version."""
    module.attributes[VERSION] = to_attribute(FORMAT_VERSION)
    module.attributes[key] = to_attribute(value)


def check_version(module: ModuleOp) -> None:
    version = read(module, VERSION, int)
    if version is not None and (fault := version_fault("this module", version)):
        raise DiagnosticError(fault, module.location)


def thread_count(module: ModuleOp) -> int:
    threads = read(module, THREADS, int)
    if threads is not None and threads < 1:
        raise DiagnosticError(f"module attribute '{THREADS}' must be at least 1", module.location)
    return threads or 1


@dataclass(frozen=True)
class Port:
    """An input or an output of the model, by the model's own name."""

    name: str
    type: TensorType
    scale: float | None = None
    zero_point: int | None = None


@dataclass(frozen=True)
class Signature:
    """The model as its caller sees it. It stays the same through every pass."""

    function: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def record(self, module: ModuleOp) -> None:
        write(module, ENTRY, SymbolRefAttr(self.function))
        write(module, INPUTS, [vars(port) for port in self.inputs])
        write(module, OUTPUTS, [vars(port) for port in self.outputs])

    def check(self, entry: Op, type: FunctionType) -> None:
        """The caller's arrays are held to the ports, so a wrong port would let a kernel overrun one."""
        if not any(isinstance(each, TensorType) for each in (*type.inputs, *type.results)):
            return
        for key, ports, types in ((INPUTS, self.inputs, type.inputs), (OUTPUTS, self.outputs, type.results)):
            if len(ports) != len(types):
                noun = key.removeprefix("graft.")
                raise entry.error(f"has {len(types)} {noun}, but the module's '{key}' lists {len(ports)}")
            for port, actual in zip(ports, map(_as_tensor, types), strict=True):
                if (port.type.shape, port.type.element) != (actual.shape, actual.element):
                    raise entry.error(f"has '{port.name}' as {actual}, but the module's '{key}' says {port.type}")


def signature_of(module: ModuleOp, entry: str | None = None) -> Signature:
    """The recorded signature, or else that of `entry`, of `@main`, or of the only public function."""
    recorded = read(module, ENTRY, SymbolRefAttr)
    if recorded is not None and entry in (None, recorded.name):
        return Signature(recorded.name, _recorded_ports(module, INPUTS), _recorded_ports(module, OUTPUTS))
    functions = {
        name: stored.value
        for name, op in symbols_of(module).items()
        if isinstance(stored := op.attributes.get("function_type"), TypeAttr)
        and isinstance(stored.value, FunctionType)
        and op.regions
        and op.regions[0].blocks
        and (name in (entry, "main") or "sym_visibility" not in op.attributes)
    }
    if not functions and entry is None:
        raise Error("the module has no public function to run")
    if entry is None and "main" not in functions and len(functions) > 1:
        raise Error(f"the module has no @main; choose one of {', '.join(functions)} with --entry")
    name = entry or ("main" if "main" in functions else next(iter(functions)))
    if name not in functions:
        raise Error(f"the module has no function '{name}'{did_you_mean(name, functions)}")
    # Names that are recorded without an entry are the default entry's.
    is_default = recorded is None and (entry is None or name == "main" or len(functions) == 1)
    inputs, outputs = (_recorded_ports(module, key) if is_default else () for key in (INPUTS, OUTPUTS))
    type = functions[name]
    return Signature(name, inputs or _ports("arg", type.inputs), outputs or _ports("out", type.results))


def _as_tensor(type: Type) -> TensorType:
    """The type of the port through which a value of `type` passes."""
    if isinstance(type, TensorType | MemRefType):
        return TensorType(type.shape, type.element).on(type.device)
    return TensorType(type.shape, type.element) if isinstance(type, ShapedType) else TensorType((), type)


def _ports(prefix: str, types: tuple[Type, ...]) -> tuple[Port, ...]:
    return tuple(Port(f"{prefix}{position}", _as_tensor(type)) for position, type in enumerate(types))


def _recorded_ports(module: ModuleOp, key: str) -> tuple[Port, ...]:
    def is_port(record: Any) -> bool:
        return (
            isinstance(record, dict)
            and isinstance(record.get("name"), str)
            and isinstance(record.get("type"), TensorType)
        )

    records = read(module, key, list) or []
    if not all(map(is_port, records)):
        raise DiagnosticError(f"each entry of '{key}' needs a name and a tensor type", module.location)
    return tuple(Port(port["name"], port["type"], port.get("scale"), port.get("zero_point")) for port in records)
