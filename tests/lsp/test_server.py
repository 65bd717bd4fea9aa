"""The process, its plug-ins, and keeping in step with the editor's text."""

import subprocess
import sys

import pytest
from support.language_client import SERVER, Client, span_of
from support.small_models import dense

import ir

PLUGIN = '''\
import os
from ir import api

print("loading")
os.write(1, b"Content-Length: nonsense\\r\\n")
dialect = api.Dialect("NAME")


@dialect.op("twice")
class Twice(api.Op):
    """Doubles a value."""

    def verify(self):
        print("verifying")
        return 1 / len(self.operands)


@dialect.op("plain", syntax=None)
class Plain(api.Op):
    pass
'''


def test_help_and_a_wrong_flag():
    assert "--plugin FILE.py" in subprocess.run([SERVER, "--help"], capture_output=True, text=True, check=True).stdout
    done = subprocess.run([SERVER, "--stdoi"], capture_output=True, text=True)
    assert done.returncode == 1 and "did you mean '--stdio'?" in done.stderr


def test_without_the_extra():
    script = "import sys; sys.modules['pygls'] = None; from ir.tools.lsp import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith("pip install 'graft-ir[lsp]'\n") and not done.stdout


def test_an_editor_that_counts_bytes_takes_a_flat_outline_and_exits_without_shutdown():
    with Client("--allow-unregistered-dialect", capabilities={"general": {"positionEncodings": ["utf-8"]}}) as client:
        assert client.capabilities["positionEncoding"] == "utf-8"
        assert list(map(span_of, client.open('"é.😀"(%a) : (i1) -> ()').diagnostics())) == [(0, 10, 12)]
        document = client.open("module @outer {\n  func.func private @f()\n}")
        flat = client.request("textDocument/documentSymbol", textDocument={"uri": document.uri})
        assert [(each["name"], each.get("containerName")) for each in flat] == [("@outer", None), ("@f", "@outer")]
        assert span_of(flat[1]["location"]) == (1, 2, 24)
        client.notify("exit")
        assert client.process.wait(60) == 1


def test_plugins(tmp_path):
    for name in ("named", "installed"):
        (tmp_path / f"{name}.py").write_text(PLUGIN.replace("NAME", name))
    (tmp_path / "broken.py").write_text("raise ValueError('no chip')")
    (tmp_path / "vendor-1.dist-info").mkdir()
    (tmp_path / "vendor-1.dist-info/METADATA").write_text("Name: vendor\nVersion: 1\n")
    (tmp_path / "vendor-1.dist-info/entry_points.txt").write_text("[ir.plugins]\ninstalled = installed\nbad = broken\n")
    with Client(
        "--plugin", tmp_path / "broken.py", "--plugin", tmp_path / "named.py", PYTHONPATH=str(tmp_path)
    ) as client:
        assert "broken.py' failed to load at line 1: ValueError" in client.notification("window/showMessage")["message"]
        assert "plug-in 'bad' failed to load" in client.notification("window/showMessage")["message"]
        document = client.open("named.twice : () -> ()\ninstalled.\nbad.op\n%a = arith.constant 1 : i8")
        crash, _, unloaded = document.diagnostics()
        assert "named.py' failed in verify, at line 15: ZeroDivisionError" in crash["message"]
        assert span_of(unloaded) == document.span("bad.op") and "no chip" in unloaded["message"]
        assert "Doubles a value." in document.hover("named.twice")
        assert document.hover("%a") == "%a : i8"
        assert "named.twice" in document.completions("nam")
        edits = [item["textEdit"]["newText"] for item in document.completions("installed.").values()]
        assert edits == ['"installed.plain"', "installed.twice"]
        assert client.request("shutdown") is None
        client.notify("exit")
        assert client.process.wait(60) == 0


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_edits_and_positions_count_utf16_units_and_only_the_protocols_line_ends(client, newline):
    lines = [
        "\ufefffunc.func @f(%a: f32) { // \f \u2028 \x85",
        '  %b = arith.negf %a {s = "😀é😀"} : f32 return %c : f32',
        "}",
    ]
    document = client.open(newline.join(lines))
    assert list(map(span_of, document.diagnostics())) == [document.span("%c")]
    assert document.definition("negf %a", "%a") == document.span("%a: f32", "%a")
    document.replace("%c", "c", "b")
    document.replace("f32) {", ")", f"){newline}-> f32")
    assert document.diagnostics() == []
    assert document.references("%b =", "%b") == [document.span("return %b", "%b")]
    end = {"line": 99, "character": 0}
    document.change({"text": f"module {{{newline}"}, {"range": {"start": end, "end": end}, "text": "}"})
    assert document.diagnostics() == []


def test_closing_clears_the_errors(client):
    document = client.open("nonsense")
    assert document.diagnostics()
    client.notify("textDocument/didClose", textDocument={"uri": document.uri})
    assert client.notification("textDocument/publishDiagnostics", uri=document.uri)["diagnostics"] == []
    assert document.hover("nonsense") is None


def test_weights_are_found_beside_the_document_and_nothing_is_written(client, tmp_path):
    folder = tmp_path / "my modèls"
    folder.mkdir()
    dense(tmp_path / "model.onnx", rows=3, size=97)
    ir.load(tmp_path / "model.onnx").save(folder / "model.mlir")
    text, files = (folder / "model.mlir").read_text(), sorted(folder.iterdir())
    for name in ("model.mlir", "unsaved.mlir"):
        assert client.open(text, (folder / name).as_uri()).diagnostics() == []
    assert sorted(folder.iterdir()) == files

    assert "cannot find the weights" in client.open(text).diagnostics()[0]["message"]
    document = client.open(text, (tmp_path / "moved.mlir").as_uri())
    assert all("cannot find the weights" in found["message"] for found in document.diagnostics())
    (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    client.notify("textDocument/didSave", textDocument={"uri": document.uri})
    assert document.diagnostics() == []


def test_answers_in_a_large_file_follow_the_edits_at_once(client):
    body = "".join(f"  %v{n + 1} = arith.negf %v{n} : f32\n" for n in range(8000))
    document = client.open(f"func.func @f(%v0: f32) {{\n{body}  return\n}}\n")
    assert "arith.negf" in document.completions("%v7 = arith.")
    assert document.hover("negf %v7000", "%v7000") == "%v7000 : f32"
    for typed in ("\n", "\n  %new = arith.negf %v5", "\n"):
        document.replace("negf %v10 : f32", "f32", f"f32{typed}")
    assert document.definition("negf %v7000", "%v7000") == document.span("%v7000 =", "%v7000")
    assert document.definition("negf %v3 ", "%v3") == document.span("%v3 =", "%v3")
    assert len(document.references("%v5 =", "%v5")) == 2
    assert [span_of(found)[0] for found in document.diagnostics()] == [document.span("%new")[0]]
    document.replace("negf %v20 : f32", "negf %v20 : f32", "constant 1 : i8")
    assert document.hover("negf %v21 ", "%v21") == "%v21 : i8"
