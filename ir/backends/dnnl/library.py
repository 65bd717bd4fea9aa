"""Finds oneDNN, and loads it."""

from __future__ import annotations

import ctypes
import os
import site
import sys
from pathlib import Path
from typing import NamedTuple

from ir import api

FILE = "libdnnl.so.3"
_ADVICE = "run pip install 'graft-ir[dnnl]', or set DNNLROOT to the folder that has its lib and include"

_SPIN_COUNT = "40000"
"""How long OpenMP's idle threads spin: under 1 ms, which bridges the waits inside a region. By default they spin for
many, on the cores that Graft's own threads need for the ops between regions."""


class Installation(NamedTuple):
    libraries: Path
    headers: Path


def find() -> Installation:
    chosen = os.environ.get("DNNLROOT")
    for root in map(Path, [chosen] if chosen else [sys.prefix, site.getuserbase(), "/usr/local", "/usr"]):
        folders = (root / "lib", root / "lib64", *sorted(root.glob("lib/*-linux-gnu")))
        libraries = next((folder for folder in folders if (folder / FILE).exists()), None)
        if libraries and (root / "include/oneapi/dnnl/dnnl.h").exists():
            return Installation(libraries.absolute(), root.absolute() / "include")
    place = f" in DNNLROOT ({chosen})" if chosen else ""
    raise api.Error(f"oneDNN 3 ({FILE} and its headers) was not found{place}: {_ADVICE}")


def missing() -> str | None:
    """Graft asks this before it loads a region's code, so this is where oneDNN and OpenMP first load."""
    # OpenMP reads its settings once, as it loads. Child processes should not inherit ours.
    is_ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if is_ours:
        os.environ["GOMP_SPINCOUNT"] = _SPIN_COUNT
    try:
        ctypes.CDLL(str(find().libraries / FILE))
    except api.Error as failure:
        return str(failure)
    except OSError as failure:
        return f"oneDNN does not load ({failure}): install libgomp1 (Debian's name) if that is missing, or {_ADVICE}"
    finally:
        if is_ours:
            os.environ.pop("GOMP_SPINCOUNT", None)
    return None
