"""A shared library loads and runs with NumPy alone, and only on a CPU that has what it uses."""

import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import run_command
from support.carried_models import saved

import ir
from ir.codegen.library.files import _GENERATED_EXTENSIONS
from ir.runtime.extensions import present, x86_extensions
from ir.support import processor
from ir.tools.compile import main as ir_compile

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")

NPU = Path(__file__).parents[2] / "examples" / "npu" / "graft_npu" / "backend.py"
LAYER = Path(__file__).parents[2] / "examples" / "layer.mlir"

UNINSTALLED = """
import pickle, sys
sys.modules.update(dict.fromkeys(["llvmlite", "onnx", "google", "lark", "ml_dtypes"]))
import numpy as np, ir
from ir.tools.run import main as ir_run
"""
USES = """
ones = np.ones((2, 1), np.float32)
with open("libhistory.so", "rb") as file, open("history.pickle", "rb") as pickled:
    models = [ir.compile("libhistory.so"), ir.compile(file.read()), pickle.load(pickled)]
for model in models:
    model(ones)
    assert model(np.tile(4 * ones, 2)).tolist() == [[3], [3]]
    assert model(ones, state=model.new_state({"past": 3 * ones})).tolist() == [[2], [2]]
assert ir_run("libhistory.so --random-inputs --shape x=2x3 --bench --runs 2".split()) == 0
assert ir_run("liblayer.so --input arg0=x.npy -o y.npy".split()) == 0
light = "ir.support", "ir.runtime", "ir.driver", "ir.tools", "ir.core.sizes", "ir.target.quantization"
print("further:", *sorted(name for name in sys.modules if name.startswith("ir.") and not name.startswith(light)))
assert ir_run("history.onnx --random-inputs".split()) == 1
"""


def test_libraries_run_where_the_compiler_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """history (float[2, new] x, float[2, length] past) => (float[2, 1] mean, float[2, ?] present) {
        present = Concat<axis = 1>(past, x)
        axes = Constant<value_ints = [1]>()
        mean = ReduceMean(present, axes)
    }"""
    sizes = "--dim new=1..4 --dim length=0..9 --carry present=past --threads 2"
    assert ir_compile([str(saved(tmp_path, text)), *f"--name history -o . --shared {sizes}".split()]) == 0
    Path("history.pickle").write_bytes(pickle.dumps(ir.compile("libhistory.so")))
    run_command(["ir-compile", LAYER, "--plugin", NPU, *["--name", "layer", "-o", ".", "--shared", "--target", "npu"]])
    np.save("x.npy", x := np.ones((2, 4), np.float32))

    shown = subprocess.run([sys.executable, "-c", UNINSTALLED + USES], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert "over 2 runs" in shown.stdout and shown.stdout.endswith("further: ir.core ir.target\n")
    assert "compiling needs the package llvmlite, which is not installed" in shown.stderr
    np.testing.assert_allclose(np.load("y.npy"), *ir.interpret(LAYER, {"arg0": x}).values(), rtol=1e-5)


def test_back_ends_describe_their_devices_where_the_compiler_is_not_installed():
    """A library asks them after a failure or a fork, and for a tensor that is on the device."""
    script = """
from ir.target.backend import BACKENDS, device_kinds
print(*(kind.name for name in BACKENDS.built_in for kind in device_kinds(name)))
"""
    assert {"cuda", "opencl", "rocm", "vulkan"} <= set(
        run_command([sys.executable, "-c", UNINSTALLED + script]).split()
    )


def by_llvm():
    features = processor.detect().features
    return {name: has for name, has in features.items() if f"+{name}".startswith(_GENERATED_EXTENSIONS)}


def test_the_extensions_are_those_that_llvm_finds():
    assert {name: name in present() for name in by_llvm()} == by_llvm()


@needs_x86
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64")
def test_an_emulated_cpu_is_asked_itself():
    script = "from ir.runtime.extensions import present; print(*sorted(present()))"
    found = run_command(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script])
    assert found.split() == ["avx", "avx2", "bmi", "bmi2", "f16c", "fma", "sse4.1", "sse4.2"]


def cpu_with_every_bit(last_leaf=0x24, last_subleaf=1, avx10=2):
    def cpuid(leaf, subleaf):
        special = {(0, 0): [last_leaf], (7, 0): [last_subleaf], (0x24, 0): [0, avx10]}.get((leaf, subleaf), [])
        return special + [0xFFFFFFFF] * (4 - len(special))

    return cpuid


@needs_x86
def test_every_extension_that_a_library_may_name_is_known():
    assert x86_extensions(cpu_with_every_bit(), lambda: 0xE7) == by_llvm().keys()


def test_an_extension_needs_its_leaf_and_its_registers():
    assert x86_extensions(cpu_with_every_bit(), lambda: 0x03) == {"sse4.1", "sse4.2", "bmi", "bmi2", "gfni"}
    without_zmm = x86_extensions(cpu_with_every_bit(), lambda: 0x07)
    assert "avxvnni" in without_zmm and not [name for name in without_zmm if name.startswith(("avx512", "avx10"))]
    assert "avx2" not in x86_extensions(cpu_with_every_bit(last_leaf=6), lambda: 0xE7)
    assert "avxvnni" not in x86_extensions(cpu_with_every_bit(last_subleaf=0), lambda: 0xE7)
    assert "avx10.2" not in x86_extensions(cpu_with_every_bit(avx10=1), lambda: 0xE7)
