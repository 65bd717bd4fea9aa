"""Diagnostics, and what still works in a file that has errors."""

import random
from pathlib import Path

import pytest
from support.language_client import span_of

LIT = Path(__file__).parents[1] / "lit"
ERROR, INFORMATION = 1, 3

AROUND = """\
func.func @f(%a: f32, %n: index) -> f32 {
  %before = arith.negf %a : f32
  HERE
  %after = arith.mulf %before, %a : f32
  return %after : f32
}
func.func @g(%a: f32, %n: index) -> f32 {
  %last = call @f(%a, %n) : (f32, index) -> f32
  return %last : f32
}
"""

LOOP = """\
!t = f32
func.func @f(%a: !t, %n: index) -> f32 {
  %r = scf.for %i = %n to %n step %n iter_args(%x = %a) -> (f32) {
    %y = arith.addf %x, %a : f32
    scf.yield %y : f32
  }
  %z = arith.negf %r : f32
  return %z : f32
}
func.func @g(%b: f32, %m: index) -> f32 {
  %c = call @f(%b, %m) : (f32, index) -> f32
  return %c : f32
}
"""


def lines_of(document):
    return [diagnostic["range"]["start"]["line"] for diagnostic in document.diagnostics()]


@pytest.mark.parametrize(
    ("line", "context", "word", "message"),
    [
        ("%b = arith.adf %a, %a : f32", "arith.adf", None, "did you mean 'arith.addf'?"),
        ("%b = arith.negf %a : f33", "f33", None, "expected a type, but found 'f33'"),
        ("%b = arith.negf %typo : f32", "%typo", None, "use of undeclared SSA value name '%typo'"),
        ("%b = arith.negf %last : f32", "negf %last", "%last", "use of undeclared SSA value name '%last'"),
        ("%b = arith.negf %n : f32", "negf %n", "%n", "'f32' vs 'index'"),
        ("%b = arith.negf %a : !u", "!u", None, "undefined alias '!u'"),
        ('%b = arith.addi %a, %a : f32 loc("model.py":1:1)', "arith.addi", None, "'arith.addi' op operand #0 must be"),
        ("call @nowhere() : () -> ()", "call @nowhere", "call", "nowhere"),
        ('%b = "toy.op"() : () -> f32', '"toy.op"', None, "unregistered dialect"),
        ("scf.execute_region {", "region {", "{", "this '{' is never closed"),
    ],
)
def test_an_error_marks_its_word_until_it_is_fixed(client, line, context, word, message):
    document = client.open(AROUND.replace("HERE", line))
    (found,) = document.diagnostics()
    assert (span_of(found), found["severity"]) == (document.span(context, word), ERROR)
    assert message in found["message"]
    document.replace(line, line, "")
    assert document.diagnostics() == []


def test_notes_are_related_information(client):
    document = client.open(AROUND.replace("HERE", "%before = arith.constant 1.0 : f32"))
    ((note,),) = [found["relatedInformation"] for found in document.diagnostics()]
    assert (note["message"], note["location"]["uri"]) == ("previously defined here", document.uri)
    assert span_of(note["location"]) == document.span("%before = arith.negf", "%before")
    document = client.open("func.func private @f()\nfunc.func private @f(i1)")
    ((note,),) = [found["relatedInformation"] for found in document.diagnostics()]
    assert (note["message"], span_of(note["location"])) == ("see existing symbol definition here", (0, 0, 9))


@pytest.mark.parametrize(
    "line",
    [
        "%new = arith.addf %before, %a fastmath<fast> {k = [1, #a.b<c>]} : f32",
        '%new = "arith.constant"() <{value = dense<[1.0, 2.0]> : vector<2xf32>}> : () -> vector<2xf32>',
        "%new = scf.for %i = %n to %n step %n iter_args(%x = %a) -> f32 { scf.yield %x : f32 }",
    ],
)
def test_everything_else_works_while_a_line_is_typed(client, line):
    for length in range(1, len(line), 2):
        document = client.open(AROUND.replace("HERE", line[:length]))
        assert set(lines_of(document)) == {2}, line[:length]
        assert document.hover("mulf %before", "%before") == "%before : f32"
        assert document.definition("return %after", "%after") == document.span("%after =", "%after"), line[:length]
        assert document.references("func @f", "@f") == [document.span("call @f", "@f")]


@pytest.mark.parametrize(
    ("whole", "broken", "line"),
    [
        ("!t = f32", "!t = f", 0),
        ("%n: index) -> f32 {", "%n: index -> f32 {", 1),
        ("%n: index) -> f32 {", "%n: index) -> f32", 1),
        ("func.func @f", "func.fnuc @f", 1),
        ("step %n", "stp %n", 2),
        ("%r = scf", "%r scf", 2),
        ("%r = scf", "%r:2 = scf", 2),
        ("-> (f32) {", "-> (f32)", 2),
        ("f32\n  }\n", "f32\n", 2),
        ("%z : f32\n}\n", "%z : f32\n", 1),
        ("%z : f32\n}\n", "%z : f32\n}\n}\n", 9),
        ("%x, %a : f32", "%x, : f32", 3),
    ],
)
def test_a_broken_op_is_one_error_and_keeps_its_names(client, whole, broken, line):
    document = client.open(LOOP.replace(whole, broken))
    assert lines_of(document) == [line]
    assert document.definition("addf %x", "%x") == document.span("%x = %a", "%x")
    assert document.definition("negf %r", "%r")[:2] == (2, 2)
    assert document.definition("call @f", "@f") == document.span("@f(%a", "@f")
    assert document.hover("yield %y", "%y") == "%y : f32"
    assert document.hover("return %c", "%c") == "%c : f32"
    assert document.references("%a: !t", "%a")[0] == document.span("%x = %a", "%a")


@pytest.mark.parametrize(
    ("whole", "broken", "line"),
    [("cf.br ^loop(%a : i8)", "cf.br ", 1), ("(%b: i8):", "(%b i8):", 2), ("%b : i8), ^done", "%b : i8), ^gone", 3)],
)
def test_a_broken_branch_or_label_keeps_the_blocks(client, whole, broken, line):
    text = "func.func @f(%a: i8, %c: i1) {\n  cf.br ^loop(%a : i8)\n^loop(%b: i8):\n"
    text += "  cf.cond_br %c, ^loop(%b : i8), ^done\n^done:\n  return\n}\n"
    document = client.open(text.replace(whole, broken))
    assert lines_of(document) == [line]
    assert document.definition("%c, ^loop", "^loop") == (2, 0, 5)
    assert document.definition("%b : i8", "%b") == (2, 6, 8)
    assert document.hover("%b : i8", "%b") == "%b : i8"


def test_independent_errors_are_all_reported(client):
    document = client.open("""\
func.func @syntax(%a: f32) -> f32 {
  %b = arith.addf %a,
  %c = arith.mulf %b, %b : f32
  %d = arith.addi %a, %a : f32
  %e = arith.negf %c f32
  return %e : f32
}
func.func @name() -> f32 {
  return %c : f32
}
func.func @verifier(%a: tensor<2xf32>) {
  %c = nn.relu %a : (tensor<2xf32>) -> tensor<3xf32>
  %d = nn.add %c, %a : (tensor<3xf32>, tensor<2xf32>) -> tensor<2xf32>
  %e = nn.exp %a : (tensor<2xf32>) -> tensor<4xf32>
  return
}
func.func @result(%a: f32) -> i32 {
  return %a : f32
}
""")
    assert lines_of(document) == [1, 3, 4, 8, 11, 13, 17]


def test_the_parts_of_a_lit_test_stand_alone_and_may_expect_errors(client):
    part = "func.func @f(%a: TYPE) {\n  // COMMENT\n  %b = arith.negf %a : TYPE\n  return\n}\n"
    kinds = [("f32", ""), ("i8", "expected-error @+1 {{must be}}"), ("i16", "expected-error @+1 {{something else}}")]
    document = client.open("// -----\n".join(part.replace("TYPE", a).replace("COMMENT", b) for a, b in kinds))
    assert [(span_of(found)[0], found["severity"]) for found in document.diagnostics()] == [
        (8, INFORMATION),
        (14, ERROR),
    ]
    assert document.definition("%a : i8", "%a") == document.span("%a: i8", "%a")


@pytest.mark.parametrize("name", ["core/invalid.mlir", "text/invalid-ops.mlir", "dialects/scf/ops.mlir"])
def test_a_lit_test_that_passes_has_no_errors(client, name):
    diagnostics = client.open((LIT / name).read_text()).diagnostics()
    assert [found for found in diagnostics if found["severity"] == ERROR] == []


def test_a_flood_of_errors_is_cut_short(client):
    document = client.open("%a = other.op\n" * 2000 + "%last = arith.constant 1 : i8\n")
    diagnostics = document.diagnostics()
    assert (len(diagnostics), diagnostics[-1]["message"]) == (101, "more errors are not shown")
    assert document.hover("%last") == "%last : i8"


def test_no_text_crashes_the_server(client):
    choose = random.Random(0)
    pieces = [
        "{",
        "}",
        "\n}",
        "{\n",
        '"',
        "<",
        "(",
        "^b:",
        "%",
        "!a.b<",
        "{-#",
        "#a =",
        "\r",
        "\0",
        "\ud800",
        "😀",
        "@",
    ]
    texts = [
        "",
        "\ufeff",
        "}",
        "module {\n" * 300,
        "module {" * 300 + "}" * 300,
        "#a = " + "[" * 5000,
        "%x#" + "9" * 5000,
    ]
    for _ in range(100):
        characters = list(LOOP)
        for _ in range(choose.randrange(1, 9)):
            characters[choose.randrange(len(characters))] = choose.choice(pieces)
        texts.append("".join(characters))
    for text in texts:
        document = client.open(text)
        assert not any("Graft failed" in found["message"] for found in document.diagnostics()), text
        for method in ("hover", "definition", "completion"):
            document.ask(method, choose.randrange(16), choose.randrange(70))
        client.request("textDocument/documentSymbol", textDocument={"uri": document.uri})
