"""Signals that arrive while compiled code runs."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ir.support.processor import runs_machine_code

_SIGACTION_BYTES = 512
"""Holds a `struct sigaction` on any system."""

_CRASH = (
    b"ir-run: error: the compiled code crashed on a bad memory access. "
    b"--check or --interpret locates one in the module, and 'ir-backend check' one in a back end\n"
)


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    """Python handles a signal only between native calls, and a program's loop may never end. No file is open now."""
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _report_crash(number: int) -> None:
    os.write(2, _CRASH)
    os._exit(1)


@contextmanager
def reporting_crashes() -> Iterator[None]:
    """The handler is C's: Python's would return to the faulting instruction, and never get to run."""
    if not (runs_machine_code() and hasattr(signal, "SIGBUS")):
        yield
        return
    libc, handler = ctypes.CDLL(None), ctypes.CFUNCTYPE(None, ctypes.c_int)(_report_crash)
    saved = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in (signal.SIGSEGV, signal.SIGBUS)}
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, handler)
    try:
        yield
    finally:
        for number, action in saved.items():
            libc.sigaction(number, action, None)
