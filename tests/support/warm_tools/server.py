"""Forks a process for each client of the listening socket that is its standard input."""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys

import ir

PACKAGES = ("ir.dialects", "ir.passes", "ir.codegen.library", "ir.runtime", "ir.tools.opt", "ir.tools.run")
MODULES = ("ir.api", "ir.driver.compiling", "ir.driver.interpreting", "ir.importers.onnx", "filecheck.main")
READ_AT_START = ("PYTHONPATH", "PYTHONHASHSEED", "LD_LIBRARY_PATH", "LD_PRELOAD")


def warm_up():
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in MODULES:
        importlib.import_module(name)
    ir.parse("")
    gc.freeze()


def next_client():
    """Returns once for each client, in a new process. The server itself ends with its parent."""
    listener, parent = socket.socket(fileno=os.dup(0)), os.getppid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
    while os.getppid() == parent:
        if select.select([listener], [], [], 1)[0]:
            client, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                return client
            client.close()
    sys.exit()


def adopt(client):
    """Take its streams, arguments, folder and environment."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    with client, client.makefile("rb") as request:
        sys.argv, folder, environment = marshal.loads(request.read())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    if any(os.environ.get(name) != environment.get(name) for name in READ_AT_START):
        os.execve(sys.argv[0], sys.argv, environment)
    for number, (name, mode) in enumerate([("stdin", "r"), ("stdout", "w"), ("stderr", "w")]):
        old = getattr(sys, name)
        setattr(sys, name, os.fdopen(number, mode, 1 if number == 2 else -1, old.encoding, old.errors, closefd=False))
    os.environ.clear()
    os.environ.update(environment)


def run_tool():
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        # Taking the interpreter apart would copy every page that it shares with the server.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(end.code or 0)


if __name__ == "__main__":
    warm_up()
    client = next_client()
    if tool := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(tool, 0)[1])
        client.send(bytes([status if status >= 0 else 128 - status]))
        os._exit(0)
    adopt(client)
    run_tool()
