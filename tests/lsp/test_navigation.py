"""Hover, definitions, references, symbols and completion, in files that are valid."""

from pathlib import Path

import pytest
from support.language_client import span_of

SAMPLE = """\
#map = affine_map<(d0) -> (d0 + 1)>
!row = memref<8xf32, #map>
module attributes {note.first = @sum} {
  func.func @sum(%x: !row, %n: index) -> f32 {
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1 : index
    %r:2 = scf.for %i = %one to %n step %one iter_args(%total = %zero, %last = %n) -> (f32, index) {
      %v = memref.load %x[%i] : !row
      %next = arith.addf %total, %v : f32  // not %total
      scf.yield %next, %i : f32, index
    }
    %again = arith.addi %r#1, %r#1 : index
    return %r#0 : f32
  }
  func.func @pick(%x: i1, %row: !row, %m: index) -> f32 {
    scf.if %x {
      %v = arith.constant 7 : i8
      %w = arith.muli %v, %v : i8
    } else {
      %v = arith.constant 8 : i16
      %w = arith.subi %v, %v : i16
    }
    %s = call @sum(%row, %m) {text = "%row @sum"} : (!row, index) -> f32
    return %s : f32
  }
  module @inner {
    memref.global "private" @table : memref<2xf32>
    func.func private @sum()
    func.func @user() attributes {note.far = @missing} {
      call @sum() : () -> ()
      return
    }
  }
  func.func private @far() attributes {note.target = @inner::@sum}
}
"""

GENERIC = """\
// RUN: ir-opt --allow-unregistered-dialect %s
"func.func"() <{function_type = (f32) -> f32, sym_name = "first one"}> ({
^bb0(%a: f32):
  "toy.jump"(%a)[^bb1] : (f32) -> ()
^bb1(%b: f32):
  %0 = "arith.negf"(%b) : (f32) -> f32 loc("model.py":40:2)
  "func.return"(%0) : (f32) -> ()
}) : () -> ()
"func.func"() ({
^bb0(%c: f32):
  "toy.other"()[^bb1] : () -> ()
^bb1:
  %0 = "func.call"(%c) <{callee = @"first one"}> : (f32) -> f32
  "func.return"() : () -> ()
}) {function_type = (f32) -> (), sym_name = "second"} : () -> ()
"""


@pytest.fixture(scope="module")
def sample(client):
    document = client.open(SAMPLE)
    assert document.diagnostics() == []
    return document


@pytest.mark.parametrize(
    ("context", "word", "shown"),
    [
        ("%zero = arith", "%zero", "%zero : f32"),
        ("%n: index", "%n", "%n : index"),
        ("%x[%i]", "%i", "%i : index"),
        ("%total = %zero", "%total", "%total : f32"),
        ("%last", "%last", "%last : index"),
        ("%r:2", "%r", "%r#0 : f32\n%r#1 : index"),
        ("addi %r#1", "%r#1", "%r#1 : index"),
        ("scf.if %x", "%x", "%x : i1"),
        ("muli %v", "%v", "%v : i8"),
        ("subi %v", "%v", "%v : i16"),
        (", #map>", "#map", "#map = affine_map<(d0) -> (d0 + 1)>"),
        ("call @sum(%row", "@sum", "func.func @sum(%x: !row, %n: index) -> f32"),
        ("not %total", "%total", None),
        ('"%row @sum"', "%row", None),
        ("@missing", "@missing", None),
    ],
)
def test_hover(sample, context, word, shown):
    assert sample.hover(context, word) == shown


def test_hover_on_an_op_shows_its_part_of_the_reference(client, sample):
    reference = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    document = client.open('%a = nn.softmax %b {call = "nn.add"}\n%c = "nn.conv"(')
    for name in ("nn.softmax", "nn.conv"):
        shown = document.hover(name)
        assert shown.startswith(f"### `{name}`") and "| operand |" in shown and shown in reference
    assert document.hover("call") is document.hover("nn.add") is None
    assert sample.hover("return %s", "return").startswith("### `func.return`")


@pytest.mark.parametrize(
    ("use", "word", "definition"),
    [
        ("%x[%i]", "%x", "%x: !row"),
        ("scf.if %x", "%x", "%x: i1"),
        ("%x[%i]", "%i", "%i = %one"),
        ("addf %total", "%total", "%total = %zero"),
        ("muli %v", "%v", "%v = arith.constant 7"),
        ("subi %v", "%v", "%v = arith.constant 8"),
        ("return %r#0", "%r", "%r:2"),
        ("call @sum(%row", "@sum", "@sum(%x"),
        ("first = @sum", "@sum", "@sum(%x"),
        ("call @sum()", "@sum", "private @sum"),
        ("@inner::@sum", "@sum", "private @sum"),
        ("@inner::@sum", "@inner", "module @inner"),
        (", #map>", "#map", "#map ="),
        ("%row: !row", "!row", "!row ="),
    ],
)
def test_definition(sample, use, word, definition):
    assert sample.definition(use, word) == sample.span(definition, word)


def test_references(sample):
    span = sample.span
    assert sample.references("%x: i1", "%x") == [span("scf.if %x", "%x")]
    assert sample.references("addf %total", "%total", with_definition=True) == [
        span("%total = %zero", "%total"),
        span("addf %total", "%total"),
    ]
    assert [line for line, _, _ in sample.references("muli %v", "%v")] == [span("muli")[0]] * 2
    assert len(sample.references("%r:2", "%r")) == 3
    assert sample.references("%r#0") == [span("%r#0")]
    assert sample.references("@sum(%x", "@sum") == [span("first = @sum", "@sum"), span("@sum(%row", "@sum")]
    assert sample.references("private @sum", "@sum") == [span("call @sum()", "@sum"), span("::@sum", "@sum")]
    assert len(sample.references("!row =", "!row")) == 4


def test_the_generic_form_and_blocks(client):
    document = client.open(GENERIC)
    assert document.diagnostics() == []
    assert document.hover('negf"(%b)', "%b") == "%b : f32"
    assert document.definition("(%a)[^bb1]", "^bb1") == document.span("^bb1(%b", "^bb1")
    assert document.references("^bb1:", "^bb1") == [document.span("()[^bb1]", "^bb1")]
    assert document.definition('@"first one"') == document.span('= "first one"', '"first one"')
    assert document.references('= "first one"', '"first one"') == [document.span('@"first one"')]


def test_symbols(client, sample):
    def outline(symbols):
        return [(symbol["name"], symbol["kind"], *outline(symbol["children"])) for symbol in symbols]

    module, function, variable = 2, 12, 13
    symbols = client.request("textDocument/documentSymbol", textDocument={"uri": sample.uri})
    inner = ("@inner", module, ("@table", variable), ("@sum", function), ("@user", function))
    assert outline(symbols) == [("@sum", function), ("@pick", function), inner, ("@far", function)]
    assert symbols[0]["range"] == {"start": {"line": 3, "character": 2}, "end": {"line": 13, "character": 3}}


def test_completion(client):
    document = client.open(
        'func.func @f() {\n  %a, %b = nn.soft\n  %c = "arith.ad"(\n  ret\n  nn.add %d {key = nn.\n  // %e = nn.r\n'
    )
    offered = document.completions("%b = nn.so")
    assert all(name.startswith("nn.") for name in offered) and offered["nn.softmax"]["documentation"]["value"]
    assert offered["nn.softmax"]["textEdit"]["newText"] == "nn.softmax"
    assert span_of(offered["nn.softmax"]["textEdit"]) == document.span("nn.soft")
    assert span_of(document.completions('"arith.ad')["arith.addf"]["textEdit"]) == document.span("arith.ad")
    assert {"return", "func.return", "scf.for"} <= document.completions("  ret").keys()
    assert "return" not in document.completions('%c = "')
    assert document.completions("key = nn.") == document.completions("%e = nn.r") == {}
