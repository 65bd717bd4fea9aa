"""From LLVM IR to machine code. Kernels are explicit vector code, so no optimisation pass runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding

from ir.support.errors import Error
from ir.target.host import Machine

_OPTIONS = threading.Lock()


@cache
def _target_machine(machine: Machine) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu,
        features=",".join(machine.features),
        opt=2,
        reloc="static" if machine.is_microcontroller else "pic",
        codemodel="small",
    )


def _parse(text: str, machine: Machine) -> Any:
    """Code generation aborts the process on IR that is not valid, so all of it is verified."""
    layout = f'target datalayout = "{_target_machine(machine).target_data}"\n'
    try:
        # A context of its own keeps the output independent of what was compiled before.
        module = binding.parse_assembly(layout + text, binding.create_context())
        module.verify()
    except RuntimeError as failure:
        raise Error(f"LLVM refuses the generated code: {str(failure).strip()[:1000]}") from None
    return module


@contextmanager
def _scheduling(machine: Machine) -> Iterator[None]:
    """With a model of latencies, LLVM hoists loads until every register is taken, and then spills accumulators.

    An x86 core reorders by itself, so there the model is off. The switch belongs to the whole process.
    """
    with _OPTIONS:
        binding.set_option("", f"-schedmodel={str(not machine.is_x86).lower()}")
        try:
            yield
        finally:
            binding.set_option("", "-schedmodel=true")


def object_code(text: str, machine: Machine) -> bytes:
    """A relocatable object. It is position-independent, except on a microcontroller."""
    with _parse(text, machine) as module, _scheduling(machine):
        return bytes(_target_machine(machine).emit_object(module))


def assembly(text: str, machine: Machine) -> str:
    with _parse(text, machine) as module, _scheduling(machine):
        return str(_target_machine(machine).emit_assembly(module))
