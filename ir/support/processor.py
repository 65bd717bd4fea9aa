"""The processor that this process runs on, in LLVM's terms, and how much of it the process may use."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ir.support.errors import UnsupportedError
from ir.support.rounding import divide_up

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
