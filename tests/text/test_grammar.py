"""The grammar, its tables and their cache."""

import logging
import subprocess
import sys

import lark

from ir.core.forms import Form
from ir.text import tables
from ir.text.read_vector_forms import Reader
from ir.text.syntax_errors import _phrases
from ir.text.writing import FORMS


def conflicts(grammar, starts, caplog):
    """Lark resolves a shift/reduce conflict silently, unless it is asked to log it."""
    with caplog.at_level(logging.WARNING, "lark"):
        lark.Lark(grammar, parser="lalr", lexer="basic", start=starts, debug=True)
    return [record.message for record in caplog.records if "conflict" in record.message]


def test_no_conflicts(caplog):
    assert conflicts(tables.grammar_text(), list(tables.STARTS), caplog) == []
    assert conflicts('sum: sum "+" sum | "1"', ["sum"], caplog)


def test_rules_and_methods_match():
    rules = tables.load().rules
    methods = {name.removeprefix("on_") for name in dir(Reader) if name.startswith("on_")}
    assert methods <= {name for _, _, name, _ in rules}
    assert {name for symbol, _, name, _ in rules if name != symbol} <= methods


def test_every_form_parses_and_prints():
    custom = set(Form) - {Form.GENERIC}
    assert set(FORMS) == custom
    assert {f"{form.name}_OP" for form in custom} <= tables.load().kept


def test_every_terminal_has_words_for_users():
    for row in tables.load().rows:
        terminals = {symbol for symbol in row if symbol.isupper()}
        assert not any(phrase.isupper() or "_OP" in phrase or "ANON" in phrase for phrase in _phrases(terminals))


def test_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    good = tables.load()
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tables, "build", lambda grammar: good)
    tables.load.__wrapped__()
    (file,) = (tmp_path / "grammar").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert tables.load.__wrapped__() == good
    assert file.read_bytes() == whole


def test_works_without_a_cache(tmp_path, monkeypatch):
    good = tables.load()
    (tmp_path / "file").touch()
    monkeypatch.setenv("IR_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(tables, "build", lambda grammar: good)
    assert tables.load.__wrapped__() == good


def test_small_run_loads_no_heavy_library():
    tables.load()
    script = "import sys; from ir.tools.opt import main; assert not main(['--cse']); print(*sys.modules)"
    source = "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { %y = nn.relu %x : (tensor<2xf32>) -> tensor<2xf32>"
    source += " %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32> return %y : tensor<2xf32> }"
    run = subprocess.run([sys.executable, "-c", script], input=source, capture_output=True, text=True, check=True)
    assert not {"numpy", "llvmlite", "onnx", "lark"} & set(run.stdout.split())
