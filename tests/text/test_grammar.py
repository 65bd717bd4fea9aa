"""The grammar, the callbacks that Lark is given, and its cache."""

import logging
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import lark
import pytest

import ir
from ir import text
from ir.core.dialect import DIALECTS
from ir.text import forms, parser, syntax_errors
from ir.text.read_operations import OperationReader
from ir.text.read_text import TextInput

LARK = parser.Parser().lark


def conflicts(grammar, starts, caplog):
    """Lark resolves a shift/reduce conflict silently, unless it is asked to log it."""
    with caplog.at_level(logging.WARNING, "lark"):
        lark.Lark(grammar, parser="lalr", lexer="basic", start=starts, debug=True)
    return [record.message for record in caplog.records if "conflict" in record.message]


def test_no_conflicts(caplog):
    assert conflicts(parser.grammar_text(), parser.STARTS, caplog) == []
    assert conflicts('sum: sum "+" sum | "1"', ["sum"], caplog)


def test_rules_and_callbacks_match():
    methods = {name.removeprefix("on_") for name in dir(OperationReader) if name.startswith("on_")}
    assert not methods & set(forms.READERS)
    callbacks, aliases = methods | set(forms.READERS), {rule.alias for rule in LARK.rules if rule.alias}
    symbols = {str(rule.origin.name) for rule in LARK.rules} | {terminal.name for terminal in LARK.terminals}
    assert callbacks <= aliases | symbols
    assert aliases - callbacks == {"empty", "first", "append", "nothing"}


def test_every_form_parses_and_prints():
    kinds = [kind for name in DIALECTS.names() for kind in DIALECTS.get(name).ops.values()]
    used = {kind.syntax for kind in kinds} - {None}
    assert used == set(forms.PRINTERS) <= {name.removesuffix("_head") for name in forms.READERS}
    first = LARK.parse_interactive("", "file").accepts()
    assert {f"{name.upper()}_OP" for name in used} == {name for name in first if name.endswith("_OP")}


def test_every_terminal_has_words_for_users():
    never_listed = {"RESULTS", "ATTRIBUTE_ALIAS", "TYPE_ALIAS", "BODY_OPEN", "BODY_CLOSE", "LINE_BREAK", "SPACE"}
    for name in {terminal.name for terminal in LARK.terminals} - never_listed:
        (phrase,) = syntax_errors.phrases(LARK, {name})
        assert name not in phrase


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('"toy.op"(%a %b) : () -> ()', "1:13: expected ')' or ',', but found '%b'"),
        ('"toy.op"(%a,\n  %b, 3) : () -> ()', "2:7: expected a value such as %0, but found '3'"),
        ('"toy.op"() :: () -> ()', "1:12: expected '(', ':', '<', '[' or '{', but found '::'"),
        ('"toy.op"() {a = ->} : () -> ()', "1:17: expected an attribute, but found '->'"),
        ('"toy.op"() {a: 1} : () -> ()', "1:14: expected ',', '=' or '}', but found ':'"),
        ("%a = arith.extf %b : f16 tof32", "1:26: expected 'to', but found 'tof32'"),
        ("\x1b[32mmodule {}", "1:1: expected an operation, but found the character U+001B, which starts a terminal's"),
        ('!t = !toy.t< // "a\n>', "1:17: this string has no closing quote"),
        ("!t = tensor<4>", "1:13: expected a type or dimensions such as 4x8x, but found '4'"),
        ("!t = tensor<*x4xf32>", "1:13: '*' stands for the whole shape"),
        ("!t = tensor<4xi99999999>", "1:15: an integer type may have at most"),
        ("!t = !toy.t<a\n [b)>", "2:4: expected ']', but found ')'"),
        ('!t = !toy.t<[a] "b>', "1:17: this string has no closing quote"),
        ('"toy.op"() : () ->  // why\n\n}', "1:19: expected a type, but found '}'"),
        ('%a, %a = "toy.op"() : () -> (i1, i1)', "1:5: redefinition of SSA value '%a'"),
    ],
)
def test_errors_give_the_column(source, message):
    with pytest.raises(ir.Error) as failure:
        text.parse(source, allow_unregistered=True)
    assert f"<string>:{message}" in str(failure.value)


def test_blanks_and_comments_may_stand_inside_long_tokens():
    plain = '%a = "toy.op"(%a, %a) {k = #toy.a<b>} : (tensor<4x?xf32>, tensor<4x?xf32>) -> tensor<4x?xf32>'
    spaced = """%a="toy.op" ( // (%b, "
        %a , // %c
        %a\t){k=#toy.a <b>}:(tensor <4 x ?x f32 >,tensor<4x?x // f64>
        f32>)->tensor<4x? xf32>"""
    assert len({text.to_text(text.parse(each, allow_unregistered=True)) for each in (plain, spaced)}) == 1


def test_comparisons_are_not_brackets():
    constraints = ", ".join(["d0 <= 4"] * 200)
    assert constraints in str(text.parse_attribute(f"affine_set<(d0) : ({constraints})>"))


def test_threads_parse_at_once():
    def source(width):
        return "".join(f'%{at} = "toy.op"() : () -> tensor<{at}xi{width}>\n' for at in range(400))

    def types(width):
        return [str(op.result.type) for op in text.parse(source(width), allow_unregistered=True).block]

    with ThreadPoolExecutor(3) as pool:
        for width, found in enumerate(pool.map(types, range(1, 7)), 1):
            assert found == [f"tensor<{at}xi{width}>" for at in range(400)]


def parses_afresh():
    return str(parser.Parser().run(OperationReader(TextInput("tensor<4xf32>")), "type")) == "tensor<4xf32>"


def test_cache_is_private_reused_and_checked(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path))
    folder = tmp_path / "grammar"
    assert parses_afresh()
    (pickle,) = folder.glob("*.pickle")
    written = pickle.stat().st_mtime_ns
    assert parses_afresh()
    assert [file.stat().st_mtime_ns for file in folder.glob("*.pickle")] == [written]
    # Lark would load this, and then not know the type.
    pickle.write_bytes(pickle.read_bytes().replace(b"t?f32", b"t?f33"))
    assert parses_afresh()
    assert not list(shared.iterdir())
    assert not folder.stat().st_mode & 0o077


def test_works_without_a_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert parses_afresh()


def test_small_run_loads_no_heavy_library():
    script = "import sys; from ir.tools.opt import main; assert not main(['--cse']); print(*sys.modules)"
    source = "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { %y = nn.relu %x : (tensor<2xf32>) -> tensor<2xf32>"
    source += " %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32> return %y : tensor<2xf32> }"
    run = subprocess.run([sys.executable, "-c", script], input=source, capture_output=True, text=True, check=True)
    assert not {"numpy", "llvmlite", "onnx"} & set(run.stdout.split())
