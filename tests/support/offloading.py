"""The example NPU, and running a network on a target."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from support.layers import Network, assert_close

import ir

from .warm_tools import search_path

EXAMPLES = Path(__file__).parents[2] / "examples"
NPU_FOLDER = EXAMPLES / "npu" / "graft_npu"
NPU_PLUGIN = NPU_FOLDER / "backend.py"


def network_of(*cases, dtype=np.float32):
    """An output for each case, which is a function from a `Network` to a value."""
    n = Network(dtype)
    return n.returning(*(case(n) for case in cases))


def run_network(network, target, threads=1):
    """Check two runs against the interpreter, and give the model."""
    model, expected = ir.compile(network.module, target, threads), ir.interpret(network.module, network.inputs)
    for _ in range(2):
        assert_close(model.run(network.inputs), expected)
    return model


def left_to_host(report):
    """The kind of each op that no back end took, with the first reason."""
    return [(op["op"], op["declined"][0]["reason"]) for op in report["ops"] if op["backend"] == "llvm"]


def run_program(*command, folder=None, **environment):
    """With this Python's tools first on the path. Gives the exit status and all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={**os.environ, "PATH": search_path(), **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    return done.returncode, done.stdout


def install(package, folder):
    """Downloads nothing."""
    flags = ("--no-deps", "--no-index", "--no-build-isolation", "--target", folder)
    status, printed = run_program(sys.executable, "-m", "pip", "install", *flags, package)
    assert status == 0, printed
