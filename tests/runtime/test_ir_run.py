"""`ir-run`: its files, its flags and its failures."""

import errno
import io
import json
import os
import pickle
import pty
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.small_models import dense

import ir
from ir.rewrite.passes import DEFAULT_PIPELINE
from ir.tools.run import main
from ir.tools.run.limits import compare


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = dense(Path("model.onnx"), rows="batch")
    np.save("x.npy", made.input(3))
    return made


@pytest.fixture
def tool(capsys):
    def run(command, status=0):
        """Gives stdout, or for a failure stderr."""
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()[status]

    return run


def test_shapes_come_from_the_input_files(layer, tool):
    np.savez_compressed("in.npz", x=np.asfortranarray(layer.input(3).astype(">f4")))
    os.rename("x.npy", "a=b.npy")
    for inputs in ("--input x=a=b.npy", "--inputs in.npz", "--inputs in.npz --interpret"):
        assert tool(f"model.onnx {inputs} -o out.npz") == ""
        layer.assert_right(layer.input(3), dict(np.load("out.npz")))
        os.unlink("out.npz")


def test_random_inputs_repeat(layer, tool):
    first, again, other = (tool(f"model.onnx --shape x=1x16 --random-inputs {seed}") for seed in ("", "", "--seed 1"))
    assert first == again != other
    assert "y: float32[1, 16] =" in first
    assert tool("model.onnx --shape x=1x16 --random-inputs -o -") == first


def test_every_stage_runs_to_the_same_result(layer, tool):
    tool("model.onnx --input x=x.npy --threads 2 --save-stages stages")
    stages = sorted(Path("stages").glob("*.mlir"))
    assert [stage.name for stage in stages] == [f"{at:02}-{name}.mlir" for at, name in enumerate(DEFAULT_PIPELINE, 1)]
    for stage, name in zip(stages, DEFAULT_PIPELINE, strict=True):
        assert f"interpreter on the module after '{name}'" in tool(f"{stage} --input x=x.npy --check -o jit.npz")
        tool(f"{stage} --input x=x.npy --interpret -o interpreted.npz")
        for path in ("jit.npz", "interpreted.npz"):
            layer.assert_right(layer.input(3), dict(np.load(path)))


def test_offloaded_stages_run_from_another_folder_and_cache(layer, tool, monkeypatch):
    tool("model.onnx --input x=x.npy --target c,llvm --save-stages stages")
    os.rename("stages", "moved")
    os.unlink("model.onnx")
    monkeypatch.setenv("IR_CACHE_DIR", "another cache")
    for stage in sorted(Path("moved").glob("*.mlir")):
        for mode in ("", "--interpret"):
            tool(f"{stage} --input x=x.npy -o out.npz {mode}")
            layer.assert_right(layer.input(3), dict(np.load("out.npz")))
            os.unlink("out.npz")


def test_faults_of_a_weights_file_are_found_with_a_warm_cache(layer, tool, monkeypatch):
    monkeypatch.setenv("IR_CACHE_DIR", "cache")
    ir.load(dense(Path("other.onnx"), rows=3, seed=1).path).save("other.mlir")
    other = Path("other.safetensors").read_bytes()
    os.unlink("other.safetensors")
    ir.load(layer.path, {"x": (3, 16)}).save("model.mlir")
    tool("model.mlir --input x=x.npy")
    weights = Path("model.safetensors")
    good = weights.read_bytes()
    faults = {"is damaged": good[:-1] + b"?", "is cut short": good[:-8], "cannot find the weights": other}
    for age, (message, content) in enumerate(faults.items()):
        weights.write_bytes(content)
        os.utime(weights, (age, age))
        assert message in tool("model.mlir --input x=x.npy", status=1)
    weights.unlink()
    assert "keep the text and its weights file in one folder" in tool("model.mlir --input x=x.npy", status=1)


def test_bench_profile_and_report(layer, tool):
    text = tool("model.onnx --input x=x.npy --check --bench --profile --runs 3 --explain --report r.json -o out.npz")
    assert "check passed against the interpreter on the module as imported" in text
    assert re.search(r"median [\d.]+ .s over 3 runs; spread: min", text)
    rows = json.loads(Path("r.json").read_text())["profile"]
    (product,) = (row for row in rows if row["name"] == "project")
    assert product["work"] >= 2 * 3 * 16 * 16 and product["calls"] == 1
    assert product["gflops"] == pytest.approx(product["work"] / product["seconds"] / 1e9)
    assert re.search(r"GFLOP/s(.|\n)*% +[\d.]+ .* project\n", text)


def test_a_report_needs_no_inputs_and_no_runnable_target(layer, tool):
    assert "project" in tool("model.onnx --shape x=1x16 --target cortex-m4 --explain --report r.html")
    assert "project" in Path("r.html").read_text()


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def npz(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", content)
    return file.getvalue()


GOOD = npy(np.zeros((3, 16), np.float32))
BAD_ARRAYS = {
    "is empty": b"",
    "is not an .npy file": b"<html>",
    "is a pickle": pickle.dumps(np.zeros(3)),
    "pickled Python objects": npy(np.array([{}], object), allow_pickle=True),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "is truncated": GOOD[:-4],
    "needs 64000000000000 bytes": GOOD.replace(b"(3, 16), }" + b" " * 12, b"(1000000000000, 16), }"),
    "damaged .npy file": GOOD.replace(b"'shape': (", b"'shape': [["[:10]),
    "convert it with .astype(np.float32)": npy(np.zeros((3, 16))),
    "must have shape (batch, 16)": npy(np.zeros(16, np.float32)),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays(layer, tool, message):
    Path("bad.npy").write_bytes(BAD_ARRAYS[message])
    Path("bad.npz").write_bytes(npz(BAD_ARRAYS[message]))
    assert message in tool("model.onnx --input x=bad.npy -o out.npz", status=1)
    assert message in tool("model.onnx --inputs bad.npz -o out.npz", status=1)
    assert not Path("out.npz").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "missing 'x' (float32, (batch, 16)); pass --input"),
        ("--shape x=1x16", "missing 'x' (float32, (1, 16)); pass --input"),
        ("--shape x=1by16", "--shape takes NAME=SIZES"),
        ("--shape x=2x16 --input x=x.npy", "input 'x' has shape (3, 16), but --shape says (2, 16)"),
        ("--input y=x.npy", "no input 'y'; its inputs are 'x'"),
        ("--input x.npy", "--input takes NAME=FILE.npy"),
        ("--input x=absent.npy", "cannot read 'absent.npy'"),
        ("--input x=x.npy --input x=x.npy", "gives 'x' twice"),
        ("--inputs x.npy", "is one array"),
        ("--inputs cut.npz", "truncated or damaged"),
        ("--input x=x.npy -o out.npy", "can hold one array"),
        ("--input x=x.npy -o absent/out.npz", "there is no folder 'absent'"),
        ("--input x=x.npy --threads 0", "threads must be"),
        ("--input x=x.npy --interpret --profile", "cannot go with --interpret"),
        ("--input x=x.npy --interpret --target nonesuch", "unknown target kind"),
        ("--input x=x.npy --bnech", "did you mean '--bench'"),
        ("--input x=x.npy --shared-libs absent.so", "cannot load 'absent.so'"),
    ],
)
def test_bad_flags(layer, tool, flags, message):
    Path("cut.npz").write_bytes(npz(GOOD)[:100])
    assert message in tool(f"model.onnx {flags}", status=1)


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left on device"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_write_that_fails_leaves_the_old_file(layer, monkeypatch, failure, status):
    def half_write(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise failure

    Path("out.npz").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", half_write)
    assert main(["model.onnx", "--input", "x=x.npy", "-o", "out.npz"]) == status
    assert sorted(os.listdir()) == ["model.onnx", "out.npz", "x.npy"]
    assert Path("out.npz").read_text() == "old"


def start(command, prelude=""):
    script = f"import sys; from ir.tools.run import main; {prelude}\nsys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "-c", script, *command.split()], **pipes)


def test_a_full_disk_leaves_only_whole_files(layer):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    for flags in ("-o out.npz", "--save-stages stages"):
        process = start(f"model.onnx --shape x=99x16 --random-inputs {flags}", limit)
        assert re.fullmatch(r"ir-run: error: cannot write '.*': File too large\n", process.communicate()[1])
        assert process.returncode == 1
    assert sorted(os.listdir()) == ["model.onnx", "stages", "x.npy"]
    assert {path.suffix for path in Path("stages").iterdir()} == {".mlir", ".safetensors"}
    for stage in Path("stages").glob("*.mlir"):
        ir.load(stage)


def test_ctrl_c_ends_a_run_that_never_would(layer):
    Path("endless.mlir").write_text("""
    func.func private @write(i32, memref<1xi8>, i64) -> i64
    func.func @main() {
      %out = arith.constant 1 : i32
      %one = arith.constant 1 : i64
      %true = arith.constant true
      %c0 = arith.constant 0 : index
      %mark = arith.constant 33 : i8
      %text = memref.alloc() : memref<1xi8>
      memref.store %mark, %text[%c0] : memref<1xi8>
      %written = func.call @write(%out, %text, %one) : (i32, memref<1xi8>, i64) -> i64
      scf.while : () -> () {
        %nothing = arith.subi %one, %one : i64
        %none = func.call @write(%out, %text, %nothing) : (i32, memref<1xi8>, i64) -> i64
        scf.condition(%true)
      } do {
        scf.yield
      }
      return
    }""")
    process = start("endless.mlir -o out.npz", "import signal; signal.signal(2, signal.default_int_handler)")
    try:
        assert process.stdout.read(1) == "!", process.stderr.read()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "")
    finally:
        process.kill()
    assert process.returncode == -signal.SIGINT and not Path("out.npz").exists()


@pytest.mark.parametrize(
    ("found", "expected", "is_close"),
    [
        ([100.0, 0.005], [100.0, 0.0], True),
        ([100.0, 0.02], [100.0, 0.0], False),
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan, 1.0], [1.0, 1.0], False),
        ([1.0, 1.0], [np.nan, 1.0], False),
        ([np.inf, 2.0], [np.inf, 1.0], False),
        ([-np.inf], [np.inf], False),
        ([], [], True),
        ([2**62], [2**62 + 1], False),
    ],
)
def test_what_check_lets_pass(found, expected, is_close):
    dtype = np.int64 if found and isinstance(found[0], int) else np.float32
    assert compare(np.array(found, dtype), np.array(expected, dtype), None)[0] == is_close


def test_a_shared_library_runs_without_compiling(layer, tool):
    from ir.tools.compile import main as ir_compile

    assert ir_compile(["model.onnx", "--shape", "x=3x16", "--name", "net", "-o", "out", "--shared"]) == 0
    tool("out/libnet.so --input x=x.npy -o out.npz")
    layer.assert_right(layer.input(3), dict(np.load("out.npz")))
    model = pickle.loads(pickle.dumps(ir.compile("out/libnet.so")))
    layer.assert_right(layer.input(3), model.run({"x": layer.input(3)}))
    assert "cannot be interpreted" in tool("out/libnet.so --input x=x.npy --check", status=1)
    Path("cut.so").write_bytes(Path("out/libnet.so").read_bytes()[:-100])
    assert "is truncated" in tool("cut.so --input x=x.npy", status=1)


def test_progress_shows_only_on_a_terminal():
    script = """
import time
from ir.support import progress
progress._QUIET_SECONDS = 0.01
with progress.showing_progress():
    progress.doing("thinking")
    time.sleep(0.3)
"""
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"s] thinking" in shown and shown.endswith(b"\r" + b" " * 79 + b"\r")
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


def test_check_locates_a_bad_access_before_compiled_code_makes_it(layer, tool):
    Path("wild.mlir").write_text("""func.func @main(%x: memref<2xf32>, %at: index) -> f32 {
      %y = memref.load %x[%at] : memref<2xf32>
      return %y : f32
    }""")
    assert "wild.mlir:2:" in tool(f"wild.mlir --input arg0=[1,2] --input arg1={2**50} --check", status=1)
    command = [sys.executable, "-c", "from ir.tools.run import main; main()", "wild.mlir", "--input", "arg0=[1,2]"]
    crashed = subprocess.run([*command, "--input", f"arg1={2**50}"], capture_output=True, text=True)
    assert crashed.returncode == 1 and "crashed on a bad memory access" in crashed.stderr


def test_a_diagnostic_has_the_place_of_a_named_op_and_shows_once(layer, tool, capsys):
    Path("named.mlir").write_text("""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = nn.softmax %x {axis = 0} : (tensor<2xf32>) -> tensor<2xf32> loc("scores")
      return %y : tensor<2xf32>
    }""")
    Path("strict.json").write_text('{"kind": "composite", "devices": ["c"], "fallback": false}')
    assert tool("named.mlir --explain --target strict.json", status=1).startswith("named.mlir:2:12: error: node 'sc")
    assert main(["named.mlir", "--random-inputs", "--target", "llvm,c"]) == 0
    assert re.fullmatch("ir-run: warning: in target 'llvm,c'.*\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ('inputs = [{name = "x", type = tensor<1xf32>}]', "has 'x' as tensor<2xf32>, but .* says tensor<1xf32>"),
        ('outputs = [{name = "y", type = tensor<2xi8>}]', "has 'y' as tensor<2xf32>, but .* says tensor<2xi8>"),
        ('inputs = [{name = "x", type = tensor<2xf32>}, {name = "z", type = tensor<2xf32>}]', "has 1 inputs, .* 2"),
    ],
)
def test_listed_ports_must_be_the_entrys(layer, tool, listed, message):
    function = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    Path("ports.mlir").write_text(f"module attributes {{graft.{listed}}} {{ {function} }}")
    for flag in ("--check", "--interpret"):
        assert re.search(message, tool(f"ports.mlir --random-inputs {flag}", status=1))
    with pytest.raises(ir.Error, match=message):
        ir.run_passes(ir.load("ports.mlir"), "bufferize")


def test_a_region_on_the_host_has_its_speed_in_the_profile(layer, tool):
    tool("model.onnx --input x=x.npy --target c --profile --runs 1 --report r.json -o out.npz")
    (region,) = (row for row in json.loads(Path("r.json").read_text())["profile"] if row["name"] == "project")
    assert "c_region" in region["kernel"] and region["work"] >= 2 * 3 * 16 * 16 and region["gflops"] > 0


@pytest.mark.parametrize("passes", ["fuse,legalize", "fuse,legalize,bufferize,plan-memory,lower-builtin,unpacked-api"])
def test_a_long_interpretation_is_announced(layer, capsys, monkeypatch, passes):
    ir.run_passes(ir.load("model.onnx", shapes={"x": (3, 16)}), passes).save("late.mlir")
    for patience, is_announced in ((30, False), (1e-6, True)):
        monkeypatch.setattr("ir.tools.run.job._PATIENCE_SECONDS", patience)
        assert main(["late.mlir", "--input", "x=x.npy", "--check"]) == 0
        assert ("a stage before 'legalize' is far quicker" in capsys.readouterr().err) == is_announced


def test_a_ragged_list_is_called_so(layer, tool):
    for shape in ("", "--shape x=2x16"):
        assert "'x' is not an array: its rows differ in length" in tool(f"model.onnx --input x=[[1,2],[3]] {shape}", 1)
