"""The `compile-regions` pass."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from ir.analysis.packing import Item, Problem, pack
from ir.analysis.plan import record_region
from ir.core.metadata import thread_count
from ir.core.module import ModuleOp, enclosing_module
from ir.core.sizing import names_used_in
from ir.core.symbols import SymbolTable
from ir.dialects import dev, func
from ir.exporters.onnx import export
from ir.passes.build_kernels import BuildKernels
from ir.passes.cse import equality_key
from ir.passes.partition.graph import is_view
from ir.passes.partition.outlining import cut_at_views
from ir.passes.regions import prepared, uncompiled_regions
from ir.rewrite.passes import Pass, count
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.target.artifacts import (
    Artifact,
    CSource,
    LLVMSource,
    NativeArtifact,
    PythonFunction,
    stored_bytes,
    to_record,
    with_neighbours,
)
from ir.target.backend import BACKENDS, missing_for
from ir.target.blame import blaming
from ir.target.compiled import FIRST_STATUS, Compiled, backend_of, compiled_of
from ir.target.host import Cpu
from ir.target.instances import Engine, engine_for
from ir.target.region import Region
from ir.target.scratch import Temporary
from ir.target.target import target_of


@dataclass(frozen=True)
class CompileRegions(Pass):
    """Run each back end's own passes and code generator, and record the outcome on the region."""

    name = "compile-regions"

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        waiting = (op for op in module.block if backend_of(op) and compiled_of(op) is None)
        return "it has regions with no code" if any(waiting) else None

    def run(self, module: ModuleOp) -> None:
        if not any(map(backend_of, module.block)):
            return
        _cut_regions(module)
        BuildKernels().run(module)
        compiler = _Compiler(module)
        for function, calls in uncompiled_regions(module).items():
            compiler.compile(function, calls)
        for op in module.block:
            if backend_of(op) and compiled_of(op) is None:
                op.erase()


def _cut_regions(module: ModuleOp) -> None:
    symbols = SymbolTable(module)
    for function, calls in uncompiled_regions(module).items():
        if any(map(is_view, function.block)) and not BACKENDS.get(backend_of(function) or "").stepwise:
            for piece in (piece for call in calls for piece in cut_at_views(call, symbols)):
                module.block.insert(piece, function)


def generate(
    function: func.Func,
    engine: Engine,
    machine: Cpu,
    symbol: str,
    first_status: int,
    kernels: ModuleOp | None = None,
    may_separate: bool = True,
) -> tuple[Region, Artifact]:
    """Run a back end on a copy of a region. Unless it `may_separate` them, its scratch buffers are one block."""
    kind, module = engine.entry.kind, function.parent_op
    assert isinstance(module, ModuleOp)
    sizes = names_used_in(function) if engine.backend.takes_runtime_sizes else ()
    try:
        body = prepared(function, engine.backend)
        for value in (*body.arguments, *(result for op in body for result in op.results)):
            value.type = value.shaped.on(engine.memory)
        with blaming(kind, f"generating code for @{function.sym_name}"):
            setting = engine.backend, engine.device, machine, thread_count(module)
            region = Region(body, symbol, *setting, first_status, sizes, _pack, may_separate, export)
            region.kernels = kernels
            if (compiled := compiled_of(function)) and isinstance(earlier := compiled.artifact, PythonFunction):
                region.kept = earlier.kept
            artifact = engine.backend.codegen(region)
        if not isinstance(artifact, Artifact):
            raise Error(f"codegen of back end '{kind}' returned {type(artifact).__name__}, not an api.Artifact")
        if isinstance(artifact, PythonFunction) and not callable(artifact.function):
            raise Error(f"codegen of back end '{kind}' returned a PythonFunction with no function")
        if isinstance(artifact, PythonFunction) and not isinstance(artifact.kept, bytes):
            raise Error(f"a PythonFunction of back end '{kind}' can keep only bytes")
        if isinstance(artifact, NativeArtifact) and _is_simulated(dev.declared_devices(module).get(engine.memory)):
            raise Error(
                f"the memory of {engine.memory} is simulated in Python, where the native code of back end '{kind}' "
                "can't reach it: give the device a driver, or return an api.PythonFunction"
            )
        region.check_signature()
    except DiagnosticError:
        raise
    except Error as failure:
        # A generator that needs an absent library is not failing at any one node.
        if str(failure) == missing_for(engine.backend):
            raise Error(f"back end '{kind}' can't run here: {failure}") from None
        raise DiagnosticError(str(failure), function.location) from failure
    return region, with_neighbours(artifact, engine.backend) if isinstance(artifact, NativeArtifact) else artifact


def _pack(buffers: Sequence[Temporary], alignment: int) -> list[int]:
    times = [time for buffer in buffers for time in buffer.live or (0,)]
    always = min(times), max(times)
    items = [Item(*(buffer.live or always), buffer.size, alignment) for buffer in buffers]
    return [int(offset) for offset in pack(Problem(items))]


def _is_simulated(device: dev.Device | None) -> bool:
    return device is not None and (device.artifact or {}).get("kind") == PythonFunction.kind


class _Compiler:
    def __init__(self, module: ModuleOp) -> None:
        self._target = target_of(module)
        self._engines: dict[tuple[str, str], Engine] = {}
        known = [compiled for op in module.block if (compiled := compiled_of(op))]
        self._symbols = {compiled.symbol for compiled in known}
        self._status = max((each.status + 1 for compiled in known for each in compiled.failures), default=FIRST_STATUS)
        self._numbers: dict[str, int] = {}
        self._code: dict[Artifact, Compiled] = {}
        self._functions: dict[Hashable, tuple[func.Func, set[str]]] = {}

    def _fresh_symbol(self, kind: str) -> str:
        while True:
            self._numbers[kind] = self._numbers.get(kind, -1) + 1
            if (symbol := f"graft_{kind}_region{self._numbers[kind]}") not in self._symbols:
                return symbol

    def compile(self, function: func.Func, calls: Sequence[dev.Call]) -> None:
        key = (backend_of(function) or "", calls[0].device)
        if key not in self._engines:
            self._engines[key] = engine_for(self._target, *key)
        engine, symbol = self._engines[key], self._fresh_symbol(key[0])
        kernels = calls[0].kernels
        # While the host runs beside a device in one memory, no plan can let the region's buffers take turns.
        is_alone = engine.memory == engine.instance or all(call.is_awaited_at_once for call in calls)
        region, artifact = generate(
            function, engine, self._target.host.machine, symbol, self._status, kernels, is_alone
        )
        if kernels:
            record_region(enclosing_module(function), function.sym_name, engine.instance, kernels)
            kernels.erase()
            del function.attributes[dev.KERNELS]
        self._status += len(region.failures)
        compiled = Compiled(
            symbol,
            to_record(artifact),
            tuple(region.constants),
            region.scratch_bytes,
            region.alignment,
            region.keeps_state,
            tuple(region.failures),
            {suffix: stored_bytes(text) for suffix, text in region.listings.items()},
            engine.instance,
            region.sizes,
            tuple(each.size for each in region.temporaries),
        )
        if isinstance(artifact, CSource | LLVMSource):
            # A model's repeated layers differ only in their constants, so their code is built once.
            anonymous = replace(artifact, text=f"{key[0]} {artifact.text.replace(symbol, '@')}")
            first = self._code.setdefault(anonymous, compiled)
            compiled = replace(compiled, symbol=first.symbol, code=first.code)
        count("regions with new code", compiled.symbol == symbol)
        owner = self._twin(function, compiled, key[1]) if isinstance(artifact, NativeArtifact) else function
        if owner is function:
            compiled.store(function)
        for call in calls:
            call.temporaries, call.labels = compiled.temporaries, tuple(each.label for each in region.temporaries)
            call.lifetimes = tuple(time for live in region.lifetimes() for time in live)
            call.callee, call.scratch = owner.sym_name, compiled.scratch
            call.alignment, call.pools = compiled.alignment, tuple(engine.backend.pools)

    def _twin(self, function: func.Func, compiled: Compiled, instance: str) -> func.Func:
        """An identical region that runs on other instances of the device, or else `function`."""
        if sum(entry.kind == backend_of(function) for entry in self._target.entries) < 2:
            return function
        *_, body = equality_key(function)
        key = (compiled.symbol, compiled.constants, compiled.scratch_sizes, compiled.alignment, body)
        twin, instances = self._functions.setdefault(key, (function, set()))
        if instance in instances:
            return function
        instances.add(instance)
        return twin
