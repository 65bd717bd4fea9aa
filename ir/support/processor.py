"""The processor that this process runs on, in LLVM's terms, and how much of it the process may use."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ir.support.errors import Error, UnsupportedError
from ir.support.rounding import divide_up

SUPPORTED_HOSTS = "Linux, on x86-64 or aarch64"
CPUINFO = Path("/proc/cpuinfo")

_SYSTEMS = {"darwin": "macOS", "win32": "Windows"}
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
"""Those that there are kernels for, by the name that Windows or macOS gives them."""
_ARM_FEATURES = {"asimd": "neon", "asimddp": "dotprod"}
"""Those that kernels ask for, by Linux's name and LLVM's. LLVM's own list for an Arm host lacks the dot product."""


class Processor(NamedTuple):
    triple: str
    name: str
    features: dict[str, bool]
    """Absent ones are spelled out too: a hypervisor may hide some that the name implies."""


def architecture() -> str:
    """As a triple starts."""
    name = platform.machine().lower() or "an unknown CPU"
    name = _ARCHITECTURES.get(name, name)
    return name if sys.maxsize > 2**32 else f"32-bit {name}"


def _system() -> str:
    return platform.system() if sys.platform == "linux" else _SYSTEMS.get(sys.platform, sys.platform)


def runs_machine_code() -> bool:
    """It is linked and loaded as ELF, and its threads make Linux's system calls."""
    return _system() == "Linux" and architecture() in _ARCHITECTURES.values()


def this_machine() -> str:
    return f"{_system()} on {architecture()}"


def check_host() -> None:
    if not runs_machine_code():
        raise UnsupportedError(
            f"running compiled code, by the JIT or from a shared library, needs {SUPPORTED_HOSTS}, "
            f"but this is {this_machine()}; use a Linux container or WSL. What works here is importing, ir-opt, "
            "the interpreter (ir.interpret, ir-run --interpret), and ir-compile for c99 and microcontrollers"
        )


def check_jit() -> None:
    check_host()
    try:
        import llvmlite  # noqa: F401
    except ModuleNotFoundError:
        raise Error("compiling needs the package llvmlite, which is not installed; only shared libraries run") from None


@cache
def detect() -> Processor:
    """Code is generated only for Linux, so on another system this is the same CPU as Linux would have it."""
    if architecture() not in _ARCHITECTURES.values():
        raise UnsupportedError(f"Graft has no kernels for {this_machine()}; name a host in the target, such as c99")
    from llvmlite import binding

    triple = binding.get_process_triple() if runs_machine_code() else f"{architecture()}-unknown-linux-gnu"
    features: dict[str, bool] = {}
    with suppress(RuntimeError):  # On some systems LLVM cannot list an Arm CPU's.
        features |= binding.get_host_cpu_features()
    if architecture() == "aarch64":
        features |= {"neon": True} | arm_features()
    return Processor(triple, binding.get_host_cpu_name(), features)


def arm_features() -> dict[str, bool]:
    """Empty where the system doesn't list them. A thread may move to any core, so all of them must have a feature."""
    with suppress(OSError):
        if cores := [line.split() for line in re.findall(r"(?m)^Features\s*:(.*)", CPUINFO.read_text())]:
            return {name: all(flag in core for core in cores) for flag, name in _ARM_FEATURES.items()}
    return {}


def allowed_cpus() -> Collection[int]:
    """The numbers of the logical CPUs that this thread may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)


def usable_cores(root: Path = Path("/")) -> int:
    """The physical cores that it may run on, within the quotas of its control groups. `root` holds `proc` and `sys`."""
    allowed = allowed_cpus()
    cores = len(allowed)
    with suppress(OSError):
        cpus = root / "sys/devices/system/cpu"
        cores = len({(cpus / f"cpu{cpu}/topology/thread_siblings").read_text() for cpu in allowed})
    with suppress(OSError, ValueError):
        for folder in _control_groups(root):
            cores = min(cores, _quota(folder) or cores)
    return cores


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of its groups and of all their parents, in the hierarchies that may limit the CPU."""
    groups = {}
    for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((root / "proc/self/mountinfo").read_bytes()).splitlines():
        mount, _, file_system = (part.split(" ") for part in line.partition(" - "))
        kind, options = file_system[0], file_system[-1].split(",")
        if (group := groups.get(kind)) and (kind == "cgroup2" or "cpu" in options):
            # A container may see only a part of the hierarchy, whose top is then a group further down.
            top, mount_point = mount[3:5]
            below = group.relative_to(top) if group.is_relative_to(top) and ".." not in group.parts else Path()
            yield from (root / mount_point.lstrip("/") / each for each in (below, *below.parents))


def _quota(folder: Path) -> int | None:
    """In cores, rounded up. Version 2 has one file, and writes "max" for none; version 1 has two, and writes -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                return divide_up(quota, period)
    return None
