"""Starts the command-line tools without their imports, which are most of a short run.

Each command is a fork of one server that has imported everything, with the caller's arguments, folder, environment and
standard streams. A thorough run uses the installed commands instead, and so notices a fault in a tool's own imports.
"""

import atexit
import functools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from ..effort import effort

HERE = Path(__file__).parent
TOOLS = ("ir-opt", "ir-run", "ir-import", "ir-compile", "ir-backend", "filecheck")


def search_path():
    """A value for PATH, with this Python's tools first."""
    folders = [_stand_ins()] if effort(True, False) else []
    return os.pathsep.join([*folders, sysconfig.get_path("scripts"), os.environ["PATH"]])


@functools.cache
def _stand_ins():
    """Starts the server, and gives a folder of commands that call it."""
    folder = Path(tempfile.mkdtemp(prefix="graft-tools-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address = str(folder / "socket")
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen([sys.executable, "-P", HERE / "server.py"], stdin=listener)
    atexit.register(server.wait)
    atexit.register(server.kill)
    for name in TOOLS:
        tool = os.path.join(sysconfig.get_path("scripts"), name)
        command = shlex.join([sys.executable, "-IS", str(HERE / "client.py"), address, tool])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    return str(folder)
