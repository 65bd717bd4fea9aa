"""How many threads this process can keep busy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ir.support.processor import allowed_cpus
from ir.support.rounding import divide_up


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
