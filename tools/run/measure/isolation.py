"""Keeps an object in a process of its own, so that a back end that crashes or hangs costs only its own trial."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from ir.support import diagnostics
from ir.support.errors import Error

T = TypeVar("T")
R = TypeVar("R")


class Failed(Error):
    """A trial has no time to give. The message is the reason on record."""


def _serve(make: Callable[[], object], connection: Connection, parents_end: Connection) -> None:
    parents_end.close()  # Or it would outlive a parent that is killed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The compilation that is kept gives its own warnings.
    with diagnostics.handling(lambda diagnostic: None):
        try:
            subject = make()
            while True:
                method, arguments = connection.recv()
                connection.send((None, method(subject, *arguments)))
        except EOFError:
            pass
        except Exception as failure:
            connection.send((" ".join(str(failure).split()) or type(failure).__name__, None))


class Isolated(Generic[T]):
    """What `make` gives, in a forked child. A driver can't be used after a fork, so the parent must start none."""

    def __init__(self, make: Callable[[], T], patience: float) -> None:
        context = multiprocessing.get_context("fork")
        self._connection, theirs = context.Pipe()
        self._patience = patience
        self._process = context.Process(target=_serve, args=(make, theirs, self._connection), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, method: Callable[..., R], *arguments: Any) -> R:
        result: R
        try:
            with suppress(BrokenPipeError):  # The child has ended, and may have said why.
                self._connection.send((method, arguments))
            if not self._connection.poll(self._patience):
                self.close()
                raise Failed(f"it gave no answer in {self._patience:.0f} s")
            failure, result = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            status = self._process.exitcode or 0
            raise Failed(f"it crashed: {signal.strsignal(-status) if status < 0 else f'status {status}'}") from None
        if failure:
            raise Failed(f"it failed: {failure}")
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()
