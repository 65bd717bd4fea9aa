"""A process that forks while it compiles, or after it has started a driver. Each test has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ir.backends.opencl import OpenCL
from ir.support.forking import in_parallel

PRELUDE = """
import faulthandler, gc, os, sys, threading, warnings
import numpy.testing  # Or the other thread would import it, outside Graft.
import ir
from support.small_models import dense

warnings.simplefilter("ignore", DeprecationWarning)
layer = dense("model.onnx", rows="batch")

def run(model, rows):
    layer.assert_right(layer.input(rows), model.run({"x": layer.input(rows)}))

def fork(work):
    "The child ends as a program does, with its finalizers."
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(100, exit=True)
        work()
        sys.exit()
    return child

def wait(*children):
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
"""


@pytest.fixture
def python(tmp_path):
    def run(script, **environment):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)} | environment
        command = [sys.executable, "-c", PRELUDE + script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize("target", [None, "c"])
def test_forks_while_another_thread_imports_and_compiles(python, target):
    script = f"""
models, started, done = [], threading.Semaphore(0), threading.Event()

def keep_compiling():
    started.release()
    models.append(ir.compile(layer.path, {target!r}))
    for rows in range(1, 1000):
        started.release()
        run(models[0], rows)
        if done.is_set():
            break

def in_child():
    run(models[0] if models else ir.compile(layer.path, {target!r}), 2000)
    assert gc.isenabled()

(thread := threading.Thread(target=keep_compiling)).start()
children = []
for _ in range(3):
    started.acquire()
    done.wait(0.02)
    children.append(fork(in_child))
done.set()
thread.join()
wait(*children)
"""
    assert python(script, IR_CACHE_BYTES="0") == []


def test_a_fork_while_a_plug_in_waits_for_the_forking_thread(python):
    script = """
from ir import api
from ir.support import forking, plugins

forking.PATIENCE_SECONDS = 0.1
waiting, forked, parent = threading.Event(), threading.Event(), os.getpid()

def stall(match):
    waiting.set()
    assert os.getpid() != parent or forked.wait(100)
    return api.Miss("it only stalls")

class Stalling(api.Backend):
    name = "stalling"
    patterns = (api.pattern("relu", api.nn.Relu, check=stall),)

with plugins.temporary_plugin(Stalling):
    model = ir.compile(layer.path, "stalling")
    (thread := threading.Thread(target=run, args=(model, 1))).start()
    waiting.wait()
    child = fork(lambda: run(model, 2))
    forked.set()
    thread.join()
wait(child)
"""
    assert python(script) == []


@pytest.mark.skipif(OpenCL().missing() is not None, reason="needs an OpenCL driver")
def test_opencl_in_a_forked_child(python):
    script = """
from ir.tools.compile import main
assert main("model.onnx --shape x=1x16 --target opencl --name net -o out --shared".split()) == 0

def after_only_compiling():
    try:
        run(ir.compile(layer.path, "opencl"), 3)
    except ir.Error as failure:
        print(failure)

wait(fork(after_only_compiling))
model, library = ir.compile(layer.path, "opencl"), ir.compile("out/libnet.so")
run(model, 1)

def in_child():
    global model
    uses = [lambda: run(model, 1), lambda: run(model, 2), lambda: run(library, 1), lambda: ir.compile("out/libnet.so")]
    for use in uses:
        try:
            use()
        except ir.Error as failure:
            print(failure)
    del model
    gc.collect()
    run(ir.compile(layer.path), 1)

sys.stdout.flush()
wait(fork(in_child))
run(model, 1)
"""
    refusals = [line for line in python(script) if "opencl:0 cannot be used" in line]
    assert len(refusals) == 5 and all("'spawn'" in line for line in refusals)


def test_parallel_work_keeps_its_order_and_raises_the_first_failure():
    assert in_parallel(int, list("0123456")) == list(range(7))
    with pytest.raises(ValueError, match="'x'"):
        in_parallel(int, list("01xy"))
