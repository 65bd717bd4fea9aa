"""The on-disk cache, and models that are compiled for each shape."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.small_models import dense, write

import ir
from ir.driver import compiling, specializing
from ir.runtime import weights
from ir.support import cache, processor


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


@pytest.fixture
def builds(monkeypatch):
    """Gains an item for each real compilation."""
    made, build = [], compiling._build
    monkeypatch.setattr(compiling, "_build", lambda *arguments: made.append(None) or build(*arguments))
    return made


def run(layer, **options):
    layer.assert_right(layer.input(), ir.compile(layer.path, **options).run({"x": layer.input()}))


def test_the_key_is_the_content_and_the_options(tmp_path, builds, monkeypatch):
    layer = dense(tmp_path / "a.onnx")
    run(layer)
    run(dense(tmp_path / "copy.onnx"))
    assert ir.compile(ir.load(layer.path)).report["ops"]
    assert len(builds) == 1
    stamp = layer.path.stat()
    changed = dense(layer.path, seed=1)
    os.utime(layer.path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    run(changed)
    run(changed, threads=5)
    run(changed, target={"kind": "llvm", "winograd": False})
    assert len(builds) == 4
    another_cpu = processor.detect()._replace(name="another")
    monkeypatch.setattr("ir.driver.stored.processor", SimpleNamespace(detect=lambda: another_cpu))
    run(changed)
    monkeypatch.setattr(cache, "compiler_digest", lambda: "another version")
    run(changed)
    assert len(builds) == 6


def test_external_weights_are_part_of_the_content(tmp_path, builds):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    for seed in (0, 0, 1):
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        run(layer := dense(tmp_path / "a.onnx", seed=seed, **options))
    assert len(builds) == 2
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ir.Error, match="is missing"):
        ir.compile(layer.path)


def test_a_hit_imports_no_compiler(tmp_path):
    layer = dense(tmp_path / "a.onnx", rows="batch")
    run(layer, threads=1)
    script = f"""
import sys, numpy as np, ir
print(ir.compile({str(layer.path)!r}, threads=1)(np.ones((2, 16), np.float32))[1].sum())
slow = "onnx", "google", "lark", "ir.core", "ir.passes", "ir.support.location", "concurrent"
print([name for name in sys.modules if name.startswith(slow)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "64.0\n[]\n"


DAMAGE = {
    "flipped": lambda data: data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :],
    "truncated": lambda data: data[:-20],
    "extended": lambda data: data + b"0",
    "empty": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_miss_and_is_mended(tmp_path, entries, builds, damage):
    layer = dense(tmp_path / "a.onnx")
    run(layer)
    paths = list(entries.iterdir())
    assert len(paths) == 2
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
        run(layer)
    mended = len(builds)
    run(layer)
    assert len(builds) == mended == 3


def test_an_entry_under_another_key_is_a_miss(entries):
    first, second = cache.digest("first"), cache.digest("second")
    cache.store(first, [b"content"])
    (entries / first).rename(entries / second)
    assert cache.fetch(second) is None


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "file" / "cache"))
    run(dense(tmp_path / "a.onnx"))


def test_the_least_recently_used_make_way(entries, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "3500")
    keys = [cache.digest(str(number)) for number in range(4)]
    entries.mkdir(parents=True)
    (entries / "notes.txt").write_bytes(bytes(5000))
    left_by_a_kill = entries / f".{keys[0]}.0123456789ab.tmp"
    left_by_a_kill.write_bytes(bytes(1000))
    os.utime(left_by_a_kill, (0, 0))
    for age, key in enumerate(keys[:3], 1):
        cache.store(key, [bytes(1000)])
        os.utime(entries / key, (age, age))
    cache.fetch(keys[0])
    cache.store(keys[3], [bytes(1000)])
    assert not cache.store(cache.digest("large"), [bytes(4000)])
    assert {path.name for path in entries.iterdir()} == {keys[0], keys[2], keys[3], "notes.txt"}


def test_a_capacity_of_zero_turns_it_off(tmp_path, entries, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "0")
    run(dense(tmp_path / "a.onnx"))
    assert not entries.exists()


def test_racing_writers_leave_whole_entries():
    key = cache.digest("contested")

    def race(number):
        cache.store(key, [bytes([number]) * 100_000] * 4)
        return cache.fetch(key)

    with ThreadPoolExecutor(4) as pool:
        assert all(len(found) == found.count(found[0]) == 400_000 for found in pool.map(race, range(40)))


def test_processes_that_race_or_are_killed_leave_a_usable_cache(tmp_path, entries, builds):
    layer = dense(tmp_path / "a.onnx", size=512, seed=11)
    compiles = f"import ir; ir.compile({str(layer.path)!r})"
    # It dies with its weights written under their temporary name.
    dies = "import os, pathlib; pathlib.Path.replace = lambda self, to: self.stat().st_size > 2**19 and os._exit(9)"
    assert subprocess.run([sys.executable, "-c", f"{dies}\n{compiles}"]).returncode == 9
    assert [path.suffix for path in entries.iterdir()] == [".tmp"]
    racers = [subprocess.Popen([sys.executable, "-c", compiles]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    run(layer)
    assert not builds
    assert not list(entries.glob("*.tmp"))


def test_a_large_weight_is_stored_once_and_mended(tmp_path, entries, builds):
    layer = dense(tmp_path / "a.onnx", rows=None, size=512, seed=12)
    for rows in (1, 192):
        ir.compile(layer.path, threads=1)(layer.input(rows))
    (weight,) = (path for path in entries.iterdir() if path.stat().st_size > 2**19)
    weight.write_bytes(DAMAGE["flipped"](weight.read_bytes()))
    gc.collect()
    for _ in range(2):
        layer.assert_right(layer.input(192), ir.compile(layer.path, threads=1).run({"x": layer.input(192)}))
    assert len(builds) == 3


def test_built_artifacts_count_towards_the_capacity(tmp_path, entries, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "10000")
    run(dense(tmp_path / "a.onnx"), target="c")
    assert 0 < sum(path.stat().st_size for path in entries.iterdir()) <= 10000


def test_inputs_that_disagree_on_a_named_dimension(tmp_path):
    inputs = [(name, TensorProto.FLOAT, ["length"]) for name in "ab"]
    write(tmp_path / "a.onnx", [helper.make_node("Add", ["a", "b"], ["y"], "sum")], inputs, ["y"], {})
    compiled, ones = ir.compile(tmp_path / "a.onnx"), np.ones(3, np.float32)
    assert compiled(ones, ones[:1]).tolist() == [2, 2, 2]
    with pytest.raises(ir.Error, match="dimension 'length' is 3 in input 'a' but 2 in 'b'; node 'sum'"):
        compiled(ones, ones[:2])


def test_each_new_shape_is_compiled_once(tmp_path, builds, monkeypatch):
    monkeypatch.setenv("IR_CACHE_BYTES", "0")
    monkeypatch.setattr(specializing, "MAX_VERSIONS", 2)
    layer = dense(tmp_path / "a.onnx", rows=None)
    compiled = ir.compile(layer.path)
    with pytest.raises(ir.Error, match="no report until"):
        _ = compiled.report
    for rows, total in ((1, 1), (3, 2), (1, 2), (5, 3), (1, 3), (3, 4)):
        layer.assert_right(layer.input(rows), compiled.run({"x": layer.input(rows)}))
        assert len(builds) == total
    assert compiled.report["ops"]
    with pytest.raises(ir.Error, match="node 'project'"):
        compiled(np.zeros((2, 15), np.float32))
    with pytest.raises(ir.Error, match="--shape x=1"):
        ir.load(layer.path)


def test_versions_share_their_weights(tmp_path):
    layer = dense(tmp_path / "a.onnx", rows=None, size=768, seed=7)
    for _ in ("compiled", "from the cache"):
        compiled, others = ir.compile(layer.path), set(weights._resident)
        for rows in (1, 6, 50, 400):
            layer.assert_right(layer.input(rows), compiled.run({"x": layer.input(rows)}))
        assert 0 < sum(blob.size for blob in set(weights._resident) - others) < 1.1 * layer.w.nbytes
        del compiled


def test_text_with_open_dimensions():
    module = ir.parse("""
    func.func private @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = nn.add %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = func.call @twice(%x) : (tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    compiled = ir.compile(module)
    for x in (np.ones(1, np.float32), np.arange(5, dtype=np.float32)):
        assert compiled(x).tolist() == ir.interpret(module, {"arg0": x})["out0"].tolist() == (2 * x).tolist()


def test_threads_compile_call_and_evict_versions_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(specializing, "MAX_VERSIONS", 2)
    layer = dense(tmp_path / "a.onnx", rows=None)
    models = [ir.compile(layer.path, threads=threads) for threads in (1, 2)]

    def call(number):
        x = layer.input(1 + number % 5)
        layer.assert_right(x, models[number % 2].run({"x": x}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(60)))
    assert gc.isenabled()
