"""Files that were written in each version of the stored formats must still run, and later versions are refused.

A numbered folder holds one model, `relu(x @ WEIGHTS) ** 2`: as `ir-import` wrote it, and some of the stages that
`ir-run --target target.json --threads 2 --save-stages` then saved. From version 2, `opencl` holds stages for that
target, and `attention.mlir` the same model behind an attention that sees one key. Never regenerate one: add one for a
new version. `opencl-sizes` has an open batch, with regions on `opencl` and `c`. `sized-entry.mlir` has an open
batch and a size that depends on data, after `unpacked-api`.
`vulkan` holds stages for that target, and `kept` one in which the back end of keeper.py has kept a byte.
`temporaries` has a region with buffers between its steps. `carried.mlir` also keeps every input that it has seen.
`versions.mlir` has a version for each of two batch sizes.
`blocks.mlir` has its weights in blocks. `decoder.mlir` has it behind an attention with a window of one key.
`layouts.mlir` has a step in a layout, and `calibrated.mlir` its `nn.statistics`.
`opencl-report` has the records for the report: `graft.dataflow` and `graft.region_memory`.
`log-softmax.mlir` also adds the logarithms of certainties, and `bf16.mlir` two products that cancel.
`look-up.mlir` multiplies by ones from a table, and takes the `nn.extremes` of single numbers.
`branches.mlir` squares in a loop of blocks.
`foreign.mlir` leaves a determinant of 1, and the distinct values of a list, to ONNX Runtime.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

import ir
from ir.support.formats import FORMAT_VERSION
from ir.target.backend import BACKENDS

HERE = Path(__file__).parent
LATEST = HERE / str(FORMAT_VERSION)
MODULES = sorted(str(path.relative_to(HERE)) for path in HERE.rglob("*.mlir"))
REFUSAL = f"has format version {FORMAT_VERSION + 1}, and this Graft reads up to {FORMAT_VERSION}"

WEIGHTS = (np.arange(128, dtype=np.float32).reshape(16, 8) % 7 - 3) / 4
X = np.arange(16, dtype=np.float32).reshape(1, 16) - 5
Y = np.maximum(X @ WEIGHTS, 0).ravel() ** 2

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    """The weights must come from the stored files."""
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "cache"))


def raise_version(path, template):
    """Rewrite the version in a file, where `template` finds it."""
    content, (old, new) = path.read_bytes(), (template % version for version in (FORMAT_VERSION, FORMAT_VERSION + 1))
    assert old in content
    path.write_bytes(content.replace(old, new))


def test_every_version_has_samples():
    assert {Path(name).parts[0] for name in MODULES} == {str(version) for version in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("name", MODULES)
def test_a_stored_module_is_interpreted(name):
    np.testing.assert_array_equal(ir.interpret(HERE / name, {"x": X})["y"], Y)


@needs_compiler
@pytest.mark.parametrize("name", MODULES)
def test_a_stored_module_compiles(name):
    if any(kind in name and (reason := BACKENDS.get(kind)().missing()) for kind in ("opencl", "vulkan")):
        pytest.skip(reason)
    np.testing.assert_array_equal(ir.compile(HERE / name, plugins=[HERE / "keeper.py"] * ("kept" in name))(X), Y)


@needs_compiler
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_target_places_ops_as_it_did(version):
    folder = HERE / str(version)
    model = ir.compile(folder / "imported.mlir", target=folder / "target.json")
    assert [op["name"] for op in model.report["ops"] if op["backend"] == "c"] == ["square"]
    np.testing.assert_array_equal(model(X), Y)


@pytest.fixture
def saved(tmp_path):
    ir.load(LATEST / "imported.mlir").save(tmp_path / "model.mlir")
    return tmp_path / "model.mlir"


def test_later_text_is_refused(saved):
    raise_version(saved, b"graft.version = %d")
    with pytest.raises(ir.Error, match=f"this module {REFUSAL}"):
        ir.load(saved)


def test_later_weights_are_refused(saved):
    weights = saved.with_suffix(".safetensors")
    assert safe_open(weights, "np").metadata() == {"format": "graft", "version": str(FORMAT_VERSION)}
    raise_version(weights, b'"version":"%d"')
    with pytest.raises(ir.Error, match=f"model.safetensors' {REFUSAL}"):
        ir.load(saved)


def test_a_later_target_is_refused():
    target = json.loads((LATEST / "target.json").read_text()) | {"version": FORMAT_VERSION + 1, "devices": {}}
    with pytest.raises(ir.Error, match=f"the target {REFUSAL}"):
        ir.compile(LATEST / "imported.mlir", target=target)


@needs_compiler
def test_a_later_shared_library_is_refused(saved, tmp_path):
    tool = Path(sys.executable).with_name("ir-compile")
    subprocess.run([tool, saved, "--name", "model", "-o", tmp_path, "--shared"], check=True)
    library = tmp_path / "libmodel.so"
    np.testing.assert_array_equal(ir.compile(library)(X), Y)
    raise_version(library, b'{"version": %d')
    with pytest.raises(ir.Error, match=REFUSAL):
        ir.compile(library)
