"""Lets a process fork while its other threads compile.

A child inherits every lock in the state that it had, but only the thread that forked. Compiling takes locks that Graft
cannot reset: those of Python's imports, of LLVM and of the dynamic loader. So a fork waits for it to end.
"""

from __future__ import annotations

# It takes a lock before a fork, which a compilation needs. Hooks that are registered later run earlier.
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

from ir.support.processor import allowed_cpus

T = TypeVar("T")
R = TypeVar("R")

PATIENCE_SECONDS = 10
"""After this a fork goes ahead, since a plug-in's code may be waiting for the thread that forks."""

LLVM_LOCK = threading.RLock()
"""Held while LLVM generates code: its options belong to the whole process."""
HELD_ACROSS_FORKS: list[AbstractContextManager[Any]] = [LLVM_LOCK]
"""Locks around native code that waits for no other thread. A fork takes them in order, however long that needs."""

_turnstile = threading.RLock()
_working: dict[int, threading.Event] = {}
"""By thread, an event that is set as its work ends."""
_fork = threading.local()
_first_users: dict[str, int] = {}


@contextmanager
def postponing_forks() -> Iterator[None]:
    """A fork on another thread waits for the block to end."""
    thread = threading.get_ident()
    if thread in _working:
        yield
        return
    with _turnstile:
        done = _working[thread] = threading.Event()
    try:
        yield
    finally:
        _working.pop(thread, None)
        done.set()


def _before_fork() -> None:
    held = _fork.held = ExitStack()
    held.enter_context(_turnstile)
    for thread, done in _working.copy().items():
        if thread != threading.get_ident():
            done.wait(PATIENCE_SECONDS)
    for lock in HELD_ACROSS_FORKS:
        held.enter_context(lock)


def _in_child() -> None:
    _working.clear()
    _fork.held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lambda: _fork.held.close(), after_in_child=_in_child)


def is_inherited(driver: str) -> bool:
    """Whether an ancestor of this process was the first to ask, and so has started the driver of that name."""
    return _first_users.setdefault(driver, os.getpid()) != os.getpid()


def process_lock() -> Callable[[], threading.RLock]:
    """Gives a lock that is new in each process: the thread that held the parent's does not exist in a child."""
    locks: dict[int, threading.RLock] = {}
    return lambda: locks.get(os.getpid()) or locks.setdefault(os.getpid(), threading.RLock())


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """On all cores. The threads end with the call, so a child inherits no pool that has lost its workers.

    `concurrent.futures` would have to be imported with `logging`, above, and so by every load from the cache.
    """
    if len(items) < 2:
        return list(map(function, items))
    pending = iter(list(enumerate(items)))
    results: dict[int, R] = {}
    failures: dict[int, BaseException] = {}

    def work() -> None:
        for at, item in pending:
            try:
                results[at] = function(item)
            except BaseException as failure:
                failures[at] = failure
            if failures:
                return

    threads = [threading.Thread(target=work) for _ in range(min(len(allowed_cpus()), len(items)))]
    for thread in threads:
        thread.start()
    try:
        for thread in threads:
            thread.join()
    finally:
        list(pending)  # After an interrupt, nothing more starts.
        for thread in threads:
            thread.join()
    if failures:
        raise failures[min(failures)]
    return [results[at] for at in range(len(items))]
