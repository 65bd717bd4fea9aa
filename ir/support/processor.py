"""The processor that this process runs on, in LLVM's terms."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ir.support.errors import UnsupportedError

SUPPORTED_HOSTS = "Linux, on x86-64 or aarch64"
CPUINFO = Path("/proc/cpuinfo")

_ARM_FEATURES = {"asimd": "neon", "asimddp": "dotprod"}
"""Those that kernels ask for, by Linux's name and LLVM's. LLVM's own list for an Arm host lacks the dot product."""


class Processor(NamedTuple):
    triple: str
    name: str
    features: dict[str, bool]
    """Absent ones are spelled out too: a hypervisor may hide some that the name implies."""


def check_host() -> None:
    """Machine code is linked and loaded as ELF, and its threads make Linux's system calls."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    if sys.platform != "linux" or not re.match(r"(x86_64|aarch64)-.*linux", triple):
        raise UnsupportedError(
            f"Graft's compiler needs {SUPPORTED_HOSTS}, but this machine is {triple} ({sys.platform}); "
            "use a Linux container, or ir.interpret"
        )


@cache
def detect() -> Processor:
    from llvmlite import binding

    check_host()
    triple, features = binding.get_process_triple(), dict(binding.get_host_cpu_features())
    if triple.startswith("aarch64"):
        with suppress(OSError):
            # A thread may move to any core, so a feature counts only if all of them have it.
            if cores := [line.split() for line in re.findall(r"(?m)^Features\s*:(.*)", CPUINFO.read_text())]:
                features |= {name: all(flag in core for core in cores) for flag, name in _ARM_FEATURES.items()}
    return Processor(triple, binding.get_host_cpu_name(), features)


def allowed_cpus() -> Collection[int]:
    """The numbers of the logical CPUs that this thread may run on."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
