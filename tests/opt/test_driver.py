"""The habits of `mlir-opt` that `ir-opt` keeps."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from support.opt import ir_opt

import ir
from ir import api
from ir.rewrite.pipeline import format_pipeline, parse_pipeline
from ir.support.diagnostics import remark, warn
from ir.support.plugins import temporary_plugin

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
REPEATS = """\
func.func @f(%x: f32) -> (f32, f32) {
  %a = arith.negf %x : f32
  %b = arith.negf %x : f32
  return %a, %b : f32, f32
}
func.func private @unused()
"""
GRAPH = """\
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = nn.add %x, %x : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32> loc("add")
  %y = nn.softmax %a {axis = 0} : (tensor<64xf32>) -> tensor<64xf32> loc("softmax")
  return %y : tensor<64xf32>
}
"""


@dataclass(frozen=True)
class Probe(api.Pass):
    """Says what it was given, or misbehaves."""

    name = "probe"

    act: Literal["echo", "fail", "corrupt", "warn"] = "echo"
    count: int = 0
    flag: bool = False
    words: tuple[str, ...] = ()
    note: str | None = None

    def run(self, module):
        function = module.block.first
        if self.act == "fail":
            raise function.error("is refused")
        if self.act == "corrupt":
            function.regions[0].block.last.erase()
        if self.act == "warn":
            warn("careful", function.location)
        remark(f"{self.count} {self.flag} {self.words} {self.note}", function.location)


@pytest.fixture(autouse=True)
def probe():
    with temporary_plugin(Probe):
        yield


@pytest.mark.parametrize(
    "flags",
    [
        ["--cse", "--symbol-dce"],
        ["-cse", "-cse", "-symbol-dce", "-verify-each=false", "--mlir-print-op-generic=false", "-"],
        ["-p", "builtin.module(func.func(cse, canonicalize{max-iterations=3 top-down}), symbol-dce)"],
        ["--pass-pipeline=any(any(cse),symbol-dce)"],
        ["--p=cse,symbol-dce", "--verify-roundtrip"],
    ],
)
def test_spellings(flags):
    status, out, err = ir_opt(*flags, stdin=REPEATS)
    assert (status, err) == (0, "")
    assert out.count("arith.negf") == 1 and "@unused" not in out


def test_empty_pipeline_and_empty_input():
    assert ir_opt("-p", "builtin.module()") == ir_opt("-p", "") == (0, "module {\n}\n", "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--canonicalise"], "unknown flag '--canonicalise'; did you mean '--canonicalize'?"),
        (["-mlir-print-op-gener"], "did you mean '--mlir-print-op-generic'?"),
        (["--verify-each=maybe"], "expected true or false, not 'maybe'"),
        (["a.mlir", "b.mlir"], "unexpected argument 'b.mlir'"),
        (["missing.mlir"], "cannot read 'missing.mlir'"),
        (["-o"], "expected one argument"),
        (["--cse", "-p", "cse"], "can't be used with individual pass options"),
        (["-p", "builtin.module(csee)"], "unknown pass 'csee'; did you mean 'cse'?"),
        (["-p", "builtin.module(cse"], "missing closing ')'"),
        (["-p", "cse,,cse"], "expected PASS, PASS{OPTIONS} or OP(PASSES)"),
        (["-p", "func.func(inline)"], "pass 'inline' runs on a whole module"),
        (["-p", "builtin.module(any(inline))"], "runs on a whole module, not on 'func.func'"),
        (["-p", "probe(count=1)"], "options go in braces"),
        (["--probe=cuont=1"], "no option 'cuont'; did you mean 'count'?"),
        (["--probe=count=x"], "must be an integer, not 'x'"),
        (["--probe=count"], "needs a value"),
        (["--probe=act=no"], "must be one of echo, fail, corrupt, warn"),
        (["--mlir-print-ir-after=cs"], "did you mean 'cse'?"),
        (["--mlir-diagnostic-verbosity-level=error"], "did you mean 'errors'?"),
        (["--load-pass-plugin=missing.py"], "plug-in 'missing.py' does not exist"),
        (["--run-reproducer"], "needs an input that ends with an mlir_reproducer"),
        (["--no-implicit-module"], "must contain a single top-level operation, found: 2"),
    ],
)
def test_refusals(flags, message):
    status, out, err = ir_opt(*flags, stdin=REPEATS)
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ("count=-3 flag words=a,b", "-3 True ('a', 'b') None"),
        ("flag=false words={a,'b, c'} note=\"two words\"", "0 False ('a', 'b, c') two words"),
    ],
)
def test_options(options, seen):
    assert seen in ir_opt(f"--probe={options}", stdin=REPEATS).err
    steps = parse_pipeline(f"probe{{{options}}}")
    assert parse_pipeline(format_pipeline(steps)) == steps


def test_flags_bring_in_earlier_passes_and_pipelines_do_not():
    status, out, err = ir_opt("--partition=target=c", "--plan-memory", "--lower-builtin", "--unpacked-api", stdin=GRAPH)
    assert status == 0 and 'graft.stage = "unpacked-api"' in out
    assert "remark: running 'bufferize' before 'plan-memory'" in err
    assert "needs 'fuse' to run first" in ir_opt("-p", "plan-memory", stdin=GRAPH).err
    assert "pass 'fuse' comes too late" in ir_opt("--fuse", stdin=out).err


def test_output_file_only_on_success(tmp_path):
    output = tmp_path / "out.mlir"
    assert ir_opt("--split-input-file", "-o", output, stdin=REPEATS + "// -----\nwrong").status == 1
    assert not list(tmp_path.iterdir())
    assert ir_opt("-o", output, stdin=REPEATS) == (0, "", "")
    assert output.read_text() == ir_opt(stdin=REPEATS).out


def test_lone_op_without_a_module():
    assert ir_opt("--no-implicit-module", stdin="func.func private @f()").out == "func.func private @f()\n"


def test_split_markers():
    source = "module @a {} // -----\n// ----\n//-----\n  // ----- \r\nmodule @b {}\n"
    _, out, err = ir_opt("--split-input-file", "--output-split-marker=// next", stdin=source)
    assert out == "module @a {\n}\n// next\nmodule @b {\n}\n"
    assert "<stdin>:2:1: warning: near miss" in err
    assert ir_opt("--split-input-file=; cut", stdin="module {}\n; cut\nmodule {}").out.count("// -----") == 1


def test_large_constants():
    source = "arith.constant dense<[1, 2, 3]> : tensor<3xi8>\narith.constant dense<7> : tensor<9xi8>"
    elided = ir_opt("--mlir-elide-elementsattrs-if-larger=2", stdin=source).out
    assert "dense_resource<__elided__> : tensor<3xi8>" in elided and "dense<7>" in elided
    assert ir_opt(stdin=elided).out == elided
    assert 'dense<"0x010203">' in ir_opt("--mlir-print-elementsattrs-with-hex-if-larger", "2", stdin=source).out


BAD = '"arith.negf"() : () -> f32'
EXPECTED = "{{expected 1 operand}}"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (f"{BAD} // expected-error {EXPECTED}", None),
        (f"// expected-error@+2{EXPECTED}\n\n{BAD}", None),
        (f"{BAD}\n// expected-error @-1 {EXPECTED}  ", None),
        (f"{BAD}\n// expected-error @above {EXPECTED}", None),
        (f"{BAD} loc(unknown) // expected-error @unknown {EXPECTED}", None),
        (f"{BAD} // expected-error-re " + "{{op expected {{[0-9]{1}}} operand}}", None),
        ("// Prose about an expected-error is no directive.", None),
        (f"// expected-error @below {EXPECTED}\n\n{BAD}", "was not produced"),
        (f"{BAD} // expected-error-re " + "{{op expected . operand}}", "was not produced"),
        (BAD, "unexpected error: 'arith.negf' op expected 1 operand"),
        (f"{BAD} // expected-warning {EXPECTED}", "'error' diagnostic emitted when expecting a 'warning'"),
        (f"{BAD} // expected-error {EXPECTED} and more", "malformed expectation"),
        (f"{BAD} // expected-error 2 {EXPECTED}", "malformed expectation"),
        (f"{BAD} // expected-error @* {EXPECTED}", "malformed expectation"),
        (f"{BAD} // expected-eror {EXPECTED}", "did you mean 'error'?"),
        (f"{BAD} // expected-error-re " + "{{{{(}}}}", "invalid regex"),
        ("module @a {}\nmodule @a {} // expected-error {{redefinition}}", "unexpected note: see existing symbol"),
    ],
)
def test_expected_diagnostics(source, complaint):
    status, _, err = ir_opt("--verify-diagnostics", stdin=source)
    assert (status, err) == (0, "") if complaint is None else status == 1 and complaint in err


def test_below_skips_other_expectations_and_extras_can_be_tolerated():
    source = "// expected-warning @below {{careful}}\n// expected-remark @below {{0 False}}\nfunc.func private @f()"
    assert ir_opt("--probe=act=warn", "--verify-diagnostics", stdin=source).status == 0
    assert ir_opt("--verify-diagnostics=only-expected", stdin=BAD).status == 0
    assert ir_opt("--verify-diagnostics=only-expected", stdin=source).status == 1


def test_diagnostic_flags():
    assert "see current operation" in ir_opt(stdin=BAD).err
    assert "note" not in ir_opt("--mlir-print-op-on-diagnostic=false", stdin=BAD).err
    assert "note" not in ir_opt("--mlir-disable-diagnostic-notes", stdin="module @a {} module @a {}").err
    assert "verifier.py" in ir_opt("--mlir-print-stacktrace-on-diagnostic", stdin=BAD).err
    err = ir_opt("--probe=act=warn", "--mlir-diagnostic-verbosity-level=warnings", stdin=REPEATS).err
    assert "warning: careful" in err and "remark" not in err


def test_caret_stands_under_wide_characters_and_tabs():
    lines = ir_opt(stdin='\tmodule @"模型" ?').err.splitlines()
    assert lines[1:] == ['\tmodule @"模型" ?', "\t" + " " * 15 + "^"]


def test_verify_each():
    assert "pass 'probe' left the IR invalid" in ir_opt("--probe=act=corrupt", stdin=REPEATS).err
    status, out, _ = ir_opt("--probe=act=corrupt", "--verify-each=false", stdin=REPEATS)
    assert status == 0 and '"func.func"' in out


@pytest.mark.parametrize(
    ("flags", "headers"),
    [
        ("--cse --symbol-dce --mlir-print-ir-before=symbol-dce", ["Before SymbolDCE (symbol-dce)"]),
        (
            "--cse --symbol-dce --mlir-print-ir-after=cse,symbol-dce",
            ["After CSE (cse)", "After SymbolDCE (symbol-dce)"],
        ),
        ("--cse --mlir-print-ir-before-all --mlir-print-ir-after-all", ["Before CSE (cse)", "After CSE (cse)"]),
        ("--cse --cse --mlir-print-ir-after-all --mlir-print-ir-after-change", ["After CSE (cse)"]),
        ("--cse --mlir-print-ir-after-change", []),
        ("--cse --probe=act=fail --mlir-print-ir-after-failure", ["After Probe Failed (probe)"]),
        (
            "-p symbol-dce,func.func(cse) --mlir-print-ir-after=cse --mlir-print-ir-module-scope",
            ["After CSE (cse) ('func.func' operation: @f)"],
        ),
    ],
)
def test_dumps(flags, headers):
    err = ir_opt(*flags.split(), stdin=REPEATS).err
    assert [line for line in err.splitlines() if "IR Dump" in line] == [
        f"// -----// IR Dump {header} //----- //" for header in headers
    ]
    assert err.count("\nmodule {") == len(headers)


def test_dump_tree(tmp_path):
    flags = "--mlir-print-ir-after-all", f"--mlir-print-ir-tree-dir={tmp_path}"
    assert ir_opt("-p", "symbol-dce,func.func(cse),inline", *flags, stdin=REPEATS).err == ""
    top = tmp_path / "builtin_module_no-symbol-name"
    files = sorted(str(path.relative_to(top)) for path in tmp_path.rglob("*.mlir"))
    assert files == ["0_symbol-dce.mlir", "1_inline.mlir", "func_func_f/1_0_cse.mlir"]
    assert ir_opt(top / files[2]).out.count("arith.negf") == 1


def test_inspection():
    err = ir_opt("--cse", "--dump-pass-pipeline", "--mlir-timing", "--mlir-pass-statistics", stdin=REPEATS).err
    for wanted in ("builtin.module(cse)", "(S) 1 num-cse'd", "%)  Parser", "%)  CSE", "(100.0%)  Total"):
        assert wanted in err
    assert "--probe" in ir_opt("--list-passes").out
    assert "act=echo|fail|corrupt|warn" in ir_opt("--help").out
    assert "Available Dialects: arith,builtin," in ir_opt("--show-dialects").out


@pytest.mark.parametrize("local", [False, True])
def test_crash_reproducer(local, tmp_path):
    file = tmp_path / "crash.mlir"
    flags = [f"--mlir-pass-pipeline-crash-reproducer={file}", f"--mlir-pass-pipeline-local-reproducer={local}"]
    assert ir_opt("--cse", *flags, stdin=REPEATS).status == 0 and not file.exists()
    assert "reproducer generated" in ir_opt("--cse", "--probe=act=fail", *flags, stdin=REPEATS).err
    assert f'pipeline: "builtin.module({"" if local else "cse,"}probe{{act=fail' in file.read_text()
    assert file.read_text().count("arith.negf") == (1 if local else 2)
    assert ir_opt(file).status == 0
    assert "'func.func' op is refused" in ir_opt(file, "--run-reproducer").err


def test_reproducer_names_the_passes_that_flags_brought_in(tmp_path):
    file = tmp_path / "all.mlir"
    direct = ir_opt("--cse", "--bufferize", "--cse", f"--mlir-generate-reproducer={file}", stdin=GRAPH)
    assert direct.status == 0
    assert ir_opt(file, "--run-reproducer") == (0, direct.out, "")


def test_llvm_assembly_and_report(tmp_path):
    assert "fneg float" in ir_opt("--emit-llvm", stdin=REPEATS).out
    assert "graft_run:" in ir_opt("--emit-asm", stdin=GRAPH).out
    assert ir_opt("--partition=target=c", "--plan-memory", "--report", tmp_path / "r.json", stdin=GRAPH).status == 0
    report = json.loads((tmp_path / "r.json").read_text())
    assert {op["name"]: op["backend"] for op in report["ops"]} == {"add": "c", "softmax": "llvm"}


def test_example_plugin_runs():
    found = ir_opt(EXAMPLE / "swish.mlir", "--plugin", EXAMPLE / "swish.py", "--find-swish").out
    assert found.count("demo.swish") == 2
    x = np.array([-2, 0, 1, 3], np.float32)
    wanted = [x / (1 + np.exp(-2 * x)), x / (1 + np.exp(-x))]
    for outputs in (ir.compile(ir.parse(found)).run({"arg0": x}), ir.interpret(ir.parse(found), {"arg0": x})):
        np.testing.assert_allclose(list(outputs.values()), wanted, rtol=1e-5)


def test_closed_pipe_is_quiet():
    command = [sys.executable, "-c", "import sys; from ir.tools.opt import main; sys.exit(main())"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(REPEATS.encode())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_interrupt_is_quiet(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Probe, "run", interrupt)
    assert ir_opt("--probe") == (130, "", "ir-opt: interrupted\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--partition", "target=c"], "write --partition=target=c"),
        (["--target", "c", "--partition"], "write --partition=target=TARGET"),
        (["--threads", "0"], "threads must be a whole number"),
        (["--threads", "2", "--partition=target=cortex-m4"], "cortex-m4 has no threads"),
    ],
)
def test_habits_from_ir_run_are_put_right(flags, message):
    outcome = ir_opt(*flags, stdin=GRAPH)
    assert outcome.status == 1 and message in outcome.err


@pytest.mark.parametrize(
    ("hook", "use"),
    [
        ("infer", lambda module: None),
        ("evaluate", lambda module: ir.interpret(module, {"arg0": np.ones(4, np.float32)})),
        ("legalize", ir.compile),
        ("run", lambda module: ir.run_passes(module, "find-swish")),
    ],
)
def test_a_crash_in_a_plugin_names_its_line(tmp_path, hook, use):
    lines = (EXAMPLE / "swish.py").read_text().splitlines()
    at = next(number for number, line in enumerate(lines, 1) if f"def {hook}(" in line)
    lines.insert(at, "        1 / 0")
    (file := tmp_path / "crashing.py").write_text("\n".join(lines))
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = demo.swish %x : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    with temporary_plugin(), pytest.raises(ir.Error, match=f"failed in {hook}, at line {at + 1}: ZeroDivisionError"):
        use(ir.parse(text, plugins=[file]))
