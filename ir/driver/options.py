"""The choices that shape a compiled model."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ir.support.errors import Error
from ir.support.files import PathLike

MAX_THREADS = 4096


@dataclass(frozen=True)
class Options:
    """Whatever is left out is the module's own choice, or else the default."""

    target: Mapping[str, Any] | PathLike | None = None
    threads: int | None = None
    pools: str | Sequence[str] | None = None
    entry: str | None = None
    save_stages: PathLike | None = None
    default_threads: int = 1
    shares_weights: bool = False

    def __post_init__(self) -> None:
        threads: Any = self.threads
        if threads is not None:
            if isinstance(threads, bool) or not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
                raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
            object.__setattr__(self, "threads", int(threads))
        pools: Any = self.pools or ()
        if not isinstance(pools, str | list | tuple) or not all(isinstance(pool, str) for pool in pools):
            raise Error(f"pools are written NAME[@DEVICE]:BYTES, in a list or with commas, not as {pools!r}")
        if not isinstance(self.entry, str | None):
            raise Error(f"the entry is a function's name, not {self.entry!r}")

    @property
    def pool_list(self) -> tuple[str, ...]:
        return tuple(self.pools.split(",") if isinstance(self.pools, str) and self.pools else self.pools or ())


def usable_cores() -> int:
    """The physical cores that this process may run on, within its container's quota."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    cores = len(allowed)
    with suppress(OSError):
        cores = len({Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings").read_text() for cpu in allowed})
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return max(1, min(cores, MAX_THREADS))
