"""Files as people save them, and input past the limits."""

import codecs
import sys

import pytest

import ir
from ir import text
from ir.rewrite import manager
from ir.text import reading
from ir.text.limits import MAX_NESTING

SOURCE = """\
// Größe, 大小, размер 🙂
func.func @f(%x: f32) -> f32 attributes {toy.note = "naïve 模型 \u2028 🙂"} {
  return %x : f32
}
"""
SAVED = {
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "mark": codecs.BOM_UTF8 + SOURCE.encode(),
    "tabs": SOURCE.replace("  ", "\t").replace(" : ", "\t:\t").encode(),
    "no final newline": (SOURCE + "// the end").encode(),
    **{name: SOURCE.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")},
}


def parse(source):
    return text.parse(source, allow_unregistered=True)


@pytest.mark.parametrize("way", SAVED)
def test_same_module_however_saved(way, tmp_path):
    (tmp_path / "a.mlir").write_bytes(SAVED[way])
    assert text.to_text(text.read(tmp_path / "a.mlir")) == text.to_text(text.parse(SOURCE))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("\n// Größe".encode("latin-1"), "a.mlir:2:6: byte 0xF6 is not valid UTF-8; the file may be in Latin-1"),
        (b"ML\xefR\x0d", "is MLIR bytecode"),
        (b"\x08\x07\x12\x00\x00\xff", "is a binary file"),
        (b"\x1c\0\0\0TFL3\0\0\x12\0", "is a binary file"),
        (b'x\0\0\0\0\0\0\0{"weights"', "is a binary file"),
        (b"\x08\x07\x12\x04onnx", "is a binary file"),
    ],
)
def test_other_contents_are_named(data, message, tmp_path):
    (tmp_path / "a.mlir").write_bytes(data)
    with pytest.raises(ir.Error, match=message):
        text.read(tmp_path / "a.mlir")


def test_file_size(tmp_path):
    with (tmp_path / "a.mlir").open("wb") as sparse:
        sparse.truncate(reading.MAX_FILE_BYTES + 1)
    with pytest.raises(ir.Error, match="too large: the limit is 1 GiB"):
        text.read(tmp_path / "a.mlir")


def holding(attribute):
    return f'"toy.op"() {{a = {attribute}}} : () -> ()'


NESTED = {
    "regions": lambda depth: '"toy.op"() ({' * depth + "}) : () -> ()" * depth,
    "modules": lambda depth: "module {" * depth + "}" * depth,
    "arrays": lambda depth: holding("[" * depth + "]" * depth),
    "dictionaries": lambda depth: holding("{a = " * depth + "1" + "}" * depth),
    "function types": lambda depth: holding("(" * depth + "i1" + ") -> i1" * depth),
    "memrefs": lambda depth: holding("memref<" * depth + "i1" + ">" * depth),
    "locations": lambda depth: '"toy.op"() : () -> () loc(' + '"n"(' * depth + "unknown" + ")" * depth + ")",
    "affine": lambda depth: holding("affine_map<(i) -> " + "(" * (depth - 1) + "i" + ")" * (depth - 1) + ">"),
    "aliases": lambda depth: (
        "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(depth)) + holding(f"#a{depth}")
    ),
}


@pytest.mark.parametrize("kind", NESTED)
def test_nesting(kind):
    module = parse(NESTED[kind](MAX_NESTING - 1))
    manager.run(module, "cse,canonicalize,inline,symbol-dce", verify_each=True)
    assert text.to_text(parse(text.to_text(module))) == text.to_text(module)
    with pytest.raises(ir.Error, match="nested more than 100 deep"):
        parse(NESTED[kind](5000))


def test_deepest_attribute_in_deepest_region():
    depth = MAX_NESTING - 1
    loops = "".join(f"scf.for %i{n} = %n to %n step %n {{" for n in range(depth - 1))
    module = parse(f"func.func @f(%n: index) {{ {loops}{NESTED['memrefs'](depth)}{'}' * (depth - 1)} return }}")
    manager.run(module, "cse,inline", verify_each=True)
    assert text.to_text(module.clone()).count("memref<") == depth


def test_aliases_cannot_explode():
    source = "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}, #a{n}]\n" for n in range(60))
    with pytest.raises(ir.Error, match="stand for more than 256 MiB"):
        parse(source)


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("9" * 5000, "at most 2000 digits"),
        (f"tensor<{'9' * 5000}xf32>", "at most 2000 digits"),
        (f"tensor<{'1x' * 65}f32>", "at most 64 dimensions"),
        ("dense<[1, 2]> : tensor<40000x40000xi8>", "needs 1600000000 elements"),
        (f"dense<{'[' * 50000}{']' * 50000}> : tensor<1xi8>", "needs 1 elements"),
    ],
    ids=lambda value: value[:20],
)
def test_sizes(attribute, message):
    with pytest.raises(ir.Error, match=message):
        parse(holding(attribute))


def test_splat_takes_no_memory():
    splat = text.parse_attribute("dense<1.5> : tensor<40000x40000xf32>")
    assert len(splat.data) == 4
    assert splat.array.strides == (0, 0)


def test_work_on_a_chain_grows_linearly():
    def calls(count):
        type = "tensor<4xf32>"
        ops = "".join(f"%{at + 1} = nn.add %{at}, %0 : ({type}, {type}) -> {type}\n" for at in range(count))
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            module = parse(f"func.func @main(%0: {type}) -> {type} {{ {ops} return %{count} : {type} }}")
            manager.run(module, "canonicalize")
            assert text.to_text(module).count("nn.add") == count
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)
    assert calls(800) < 8.1 * calls(100)


def test_text_never_replaces_a_model(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(b"weights")
    with pytest.raises(ir.Error, match=r"ends in \.mlir"):
        ir.parse("").save(model)
    assert model.read_bytes() == b"weights"
