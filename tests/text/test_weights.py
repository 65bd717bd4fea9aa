"""Large constants beside the text, in the cache, and when they are missing or wrong."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.opt import ir_opt

import ir
from ir import text
from ir.core.attributes import to_attribute
from ir.core.elements import elements
from ir.core.module import ModuleOp

ODD = np.arange(1001, dtype=np.int8)
FLOATS = np.arange(300, dtype=np.float32).reshape(10, 30)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    text.parse("")  # Load the parser's tables from the usual cache first.
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("IR_CACHE_DIR", str(folder))
    return folder


def holding(*arrays):
    module = ModuleOp.empty()
    module.attributes["toy.deep"] = to_attribute([{"weights": list(map(elements, arrays))}])
    return module


def arrays_of(module):
    return [weight.array for weight in module.attributes["toy.deep"].items[0].get("weights").items]


def assert_holds(module, *wanted):
    for found, array in zip(arrays_of(module), wanted, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)
        assert found.ctypes.data % 64 == 0
        assert not found.flags.writeable


def test_file_is_valid_and_stores_each_content_once(tmp_path, cache):
    text.save(holding(ODD, FLOATS, FLOATS.reshape(-1)), tmp_path / "m.mlir")
    stored = load_file(tmp_path / "m.safetensors")
    assert [array.tobytes() for name, array in stored.items() if name.startswith("graft_")] in (
        [ODD.tobytes(), FLOATS.tobytes()],
        [FLOATS.tobytes(), ODD.tobytes()],
    )
    assert_holds(text.read(tmp_path / "m.mlir"), ODD, FLOATS, FLOATS.reshape(-1))
    assert not list(cache.iterdir())


def test_file_rewritten_by_another_tool(tmp_path):
    text.save(holding(ODD, FLOATS), tmp_path / "m.mlir")
    stored = load_file(tmp_path / "m.safetensors")
    (tmp_path / "m.safetensors").unlink()
    save_file({name: array for name, array in stored.items() if "padding" not in name}, tmp_path / "other.safetensors")
    assert_holds(text.read(tmp_path / "m.mlir"), ODD, FLOATS)


def test_string_goes_through_the_cache():
    assert_holds(text.parse(text.to_text(holding(ODD, FLOATS))), ODD, FLOATS)


def test_piped_text_outlives_its_source_without_a_copy(tmp_path, cache):
    text.save(holding(ODD, FLOATS), tmp_path / "m.mlir")
    piped = ir_opt(tmp_path / "m.mlir").out
    assert all(path.samefile(tmp_path / "m.safetensors") for path in (cache / "weights").iterdir())
    shutil.rmtree(tmp_path)
    assert_holds(text.parse(piped), ODD, FLOATS)


def test_overwriting_the_input(tmp_path):
    text.save(holding(ODD, FLOATS), tmp_path / "m.mlir")
    assert ir_opt(tmp_path / "m.mlir", "-o", tmp_path / "m.mlir").status == 0
    earlier = text.read(tmp_path / "m.mlir")
    text.save(holding(-FLOATS), tmp_path / "m.mlir")
    assert_holds(earlier, ODD, FLOATS)
    assert_holds(text.read(tmp_path / "m.mlir"), -FLOATS)


def test_another_tools_file_is_left_alone(tmp_path):
    save_file({"bias": FLOATS}, tmp_path / "model.safetensors")
    text.save(holding(ODD), tmp_path / "model.mlir")
    assert list(load_file(tmp_path / "model.safetensors")) == ["bias"]
    assert_holds(text.read(tmp_path / "model.mlir"), ODD)


def test_stages_share_weights(tmp_path):
    stages = [(ODD,), (ODD, FLOATS), (FLOATS,)]
    for order in (stages, stages[::-1]):
        for number, arrays in enumerate(order):
            text.save(holding(*arrays), tmp_path / f"{number}.mlir", share_weights=True)
        for number, arrays in enumerate(order):
            assert_holds(text.read(tmp_path / f"{number}.mlir"), *arrays)
        assert sum(len(load_file(path)) for path in tmp_path.glob("*.safetensors")) == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: None, "m.mlir:1:.*cannot find the weights 'graft_.*keep the text and its weights file in one"),
        (lambda data: data[:-1], "m.safetensors' is cut short"),
        (lambda data: b"", "not a valid safetensors file"),
        (lambda data: b"version https://git-lfs", "not a valid safetensors file"),
        (lambda data: data[:-1] + b"\x01", "is damaged: the data of 'graft_.*' has changed"),
    ],
)
def test_bad_weights_file(damage, message, tmp_path):
    text.save(holding(FLOATS), tmp_path / "m.mlir")
    file = tmp_path / "m.safetensors"
    data = damage(file.read_bytes())
    file.unlink()
    if data is not None:
        file.write_bytes(data)
    with pytest.raises(ir.Error, match=message):
        arrays_of(text.read(tmp_path / "m.mlir"))


def test_type_that_does_not_fit_the_data():
    with pytest.raises(ir.Error, match=r"has 1200 bytes in .*, but type 'tensor<11x30xf32>' needs 1320"):
        text.parse(text.to_text(holding(FLOATS)).replace("10x30", "11x30"))


def test_other_tools_resources():
    source = "module attributes {toy.deep = [{weights = [dense_resource<blob> : tensor<2xi32>]}]} {}"
    trailer = '{-# dialect_resources: {builtin: {blob: "0x040000000100000002000000"}} #-}'
    assert arrays_of(text.parse(source + trailer))[0].tolist() == [1, 2]
    with pytest.raises(ir.Error, match="is not in the file"):
        arrays_of(text.parse(source))
    with pytest.raises(ir.Error, match="was elided"):
        arrays_of(text.parse(text.to_text(holding(FLOATS), text.PrintOptions(elide_larger_than=10))))


def test_links_and_strings(tmp_path, monkeypatch):
    text.save(holding(ODD), tmp_path / "m.mlir")
    (tmp_path / "elsewhere").mkdir()
    link = tmp_path / "elsewhere" / "link.mlir"
    link.symlink_to(tmp_path / "m.mlir")
    assert_holds(text.read(link), ODD)
    (tmp_path / "m.safetensors").rename(link.with_name("renamed.safetensors"))
    assert_holds(text.read(link), ODD)
    monkeypatch.chdir(link.parent)
    assert_holds(text.parse(link.read_text()), ODD)
