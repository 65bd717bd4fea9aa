"""Models come and go, and the process neither grows nor crashes. Each test has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.effort import effort

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import gc, os, numpy as np, ir
from support.small_models import dense

def footprint():
    pages = int(open("/proc/self/statm").read().split()[1])
    files = [line for line in open("/proc/self/maps") if ".so" in line]
    threads, descriptors = os.listdir("/proc/self/task"), os.listdir("/proc/self/fd")
    return pages * os.sysconf("SC_PAGE_SIZE"), len(threads), len(descriptors), len(files)
"""


@pytest.fixture
def python(tmp_path):
    def run(script, **environment):
        """The numbers that it prints."""
        paths = {"PYTHONPATH": str(Path(__file__).parent.parent), "IR_CACHE_DIR": str(tmp_path / "cache")}
        environment["OPENBLAS_NUM_THREADS"] = "1"
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + script],
            cwd=tmp_path,
            env=os.environ | paths | environment,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return list(map(int, done.stdout.split()))

    return run


def assert_flat(numbers, slack):
    (before, *counts), (after, *later_counts) = numbers[:4], numbers[4:]
    assert after - before < slack
    assert later_counts == counts


def test_many_compilations_and_10000_runs(python):
    script = """
def use(seeds, runs):
    for seed in seeds:
        layer = dense("model.onnx", rows=8, size=256, seed=seed)
        model, x = ir.compile(layer.path, threads=2), layer.input(8)
        layer.assert_right(x, model.run({"x": x}))
    model, x = ir.compile(dense("small.onnx", rows=32, size=64).path, threads=2), np.ones((32, 64), np.float32)
    for _ in range(runs):
        model(x)
    return footprint()

print(*use(range(10), 10), *use(range(10, 10 + int(os.environ["COUNT"])), 10_000))
"""
    # The weights come to 12 MB or more, and the outputs to 160 MB.
    assert_flat(python(script, IR_CACHE_BYTES="0", COUNT=effort("50", "200")), 6 * 2**20)


def test_offloaded_code_is_unloaded(python):
    script = """
def use(sizes):
    for size in sizes:
        layer = dense("model.onnx", size=size)
        layer.assert_right(layer.input(), ir.compile(layer.path, "c").run({"x": layer.input()}))
    gc.collect()
    return footprint()

print(*use([16]), *use([17, 18]))
"""
    assert_flat(python(script), 4 * 2**20)


def test_a_shared_library_is_unloaded(python):
    script = """
import contextlib, io
from ir.tools.compile import main
layer = dense("model.onnx", rows=64, size=512)
with contextlib.redirect_stdout(io.StringIO()):
    assert main("model.onnx --name net -o out --shared --threads 2".split()) == 0

def use(count):
    for _ in range(count):
        layer.assert_right(layer.input(64), ir.compile("out/libnet.so").run({"x": layer.input(64)}))
    return footprint()

print(*use(3), *use(20))
"""
    assert_flat(python(script), 4 * 2**20)


def test_a_new_shape_leaves_no_copy_of_the_weights(python):
    script = """
layer = dense("model.onnx", rows="batch", size=2048)
model = ir.compile(layer.path, threads=1)
for rows in (96, 192, 288, 384, 480):
    model(layer.input(rows))
    print(footprint()[0])
"""
    sizes = python(script, IR_CACHE_BYTES="0")
    assert sizes[-1] - sizes[0] < 2 * 2048 * 2048 * 4


def test_workers_end_before_their_pool_is_freed(python):
    script = """
layer = dense("model.onnx", rows=64, size=256)
threads = footprint()[1]
for count in (2, 40):
    ir.compile(layer.path, threads=count)(layer.input(64))
print(footprint()[1] - threads)
"""
    # The C library overwrites what is freed.
    assert python(script, GLIBC_TUNABLES="glibc.malloc.tcache_count=0:glibc.malloc.perturb=165") == [0]


def test_code_loads_into_a_scattered_address_space(python):
    script = """
import ctypes, mmap
module = ir.parse('''func.func @main(%x: f64) -> f64 {
  %half = arith.constant 1.5 : f64
  %y = arith.addf %x, %half : f64
  return %y : f64
}''')
ir.compile(module)
# Fill every gap, then open gaps of one page that lie 4 GB apart.
reserve = lambda size: mmap.mmap(-1, size, prot=0, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
far = [(reserve(2**32), mmap.mmap(-1, 2**21)) for _ in range(20)]
filling = [reserve(mmap.PAGESIZE) for _ in range(20_000)]
for _, pages in far:
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    ctypes.CDLL(None).munmap(ctypes.c_void_p(start + 2 * mmap.PAGESIZE), mmap.PAGESIZE)
print(int(ir.compile(module)(0.5)), flush=True)
os._exit(0)
"""
    assert python(script) == [2]


def test_a_lent_tensor_may_die_during_an_exception_or_at_exit(python):
    script = """
import weakref
from ir.runtime.dlpack import DeviceArray
from ir.support.interface import Tensor
x = np.arange(6, dtype=np.float32)
lend = lambda: DeviceArray(x.ctypes.data, Tensor("x", (2, 3), "float32"), (1, 0))
owner = lend()
taken, alive = np.from_dlpack(owner), weakref.ref(owner)
del owner
print(int(taken[1, 2]), int(alive() is None))
del taken
print(int(alive() is None))
try:
    [np.from_dlpack(lend()), lend().__dlpack__(), 1 / 0]
except ZeroDivisionError:
    np.kept_until_the_end = np.from_dlpack(lend()), lend().__dlpack__()
"""
    assert python(script) == [5, 0, 1]
