"""The `ir-compile` command: its files, its hosts and its errors."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.c_programs import Library, missing_tool, run_command
from support.small_models import dense

import ir
from ir.target.host import native_machine
from ir.tools.compile import main

FILES = ["CMakeLists.txt", "libnet.a", "main.c", "net.h"]


@pytest.fixture
def layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dense(tmp_path / "model.onnx")


def compile_to(folder, *flags, model="model.onnx"):
    return main([model, "--name", "net", "-o", folder, *flags])


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file()}


def test_the_same_input_gives_the_same_bytes(layer):
    """From other processes, whose hashes, caches and folders differ."""
    for number in "12":
        command = [sys.executable, "-m", "ir.tools.compile", layer.path, "--name", "net", "-o", f"out/{number}"]
        environment = os.environ | {"PYTHONHASHSEED": number, "IR_CACHE_DIR": str(Path(f"cache{number}").resolve())}
        subprocess.run([*command, "--target", "c,llvm", "--shared"], env=environment, check=True)
    assert list(contents("out/1")) == sorted([*FILES, "libnet.so"])
    assert contents("out/1") == contents("out/2")


def test_any_stage_gives_the_same_library(layer):
    assert compile_to("direct", "--target", "cortex-m4", "--save-stages", "stages") == 0
    stages = sorted(Path("stages").glob("*.mlir"))
    assert len(stages) > 8
    for stage in stages:
        assert compile_to("resumed", "--target", "cortex-m4", model=str(stage)) == 0
        assert contents("resumed") == contents("direct"), stage


def test_a_model_for_the_host_alone_needs_no_toolchain(layer, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert compile_to("out", "--target", "cortex-m55") == 0
    assert list(contents("out")) == FILES


def test_the_report_gives_the_headers_pools(layer, capsys):
    flags = ["--threads", "2", "--explain", "--report", "report.json"]
    library = Library(dense(layer.path, 96, 192).path, "out", "native", *flags)
    pools = [pool["bytes"] for pool in json.loads(Path("report.json").read_text())["pools"]]
    assert library.sizes("POOL")[: len(pools)] == pools
    assert "llvm" in capsys.readouterr().out


@pytest.mark.skipif(not native_machine().is_x86, reason="needs an x86-64 machine")
@pytest.mark.parametrize(("cpu", "widest"), [("x86-64", "xmm"), ("haswell", "ymm"), ("znver4", "zmm")])
def test_a_named_cpu(layer, cpu, widest):
    library = Library(layer.path, "out", "native", "--target", cpu)
    listing = run_command(["objdump", "-d", library.archive])
    assert max(kind for kind in ("xmm", "ymm", "zmm") if kind in listing) == widest
    assert f"for {cpu}." in library.header


def test_a_shared_library_for_another_machine(layer):
    if reason := missing_tool("aarch64"):
        pytest.skip(reason)
    assert compile_to("out", "--target", "aarch64", "--shared") == 0
    assert "AArch64" in run_command(["readelf", "-h", "out/libnet.so"])
    if native_machine().is_x86:
        with pytest.raises(ir.Error, match=r"libnet\.so' is for another kind of CPU"):
            ir.compile("out/libnet.so")


@pytest.mark.skipif(not native_machine().is_x86, reason="needs an x86-64 machine")
def test_a_shared_library_for_a_newer_cpu(layer, monkeypatch):
    assert compile_to("out", "--target", "haswell", "--shared") == 0
    monkeypatch.setattr("ir.runtime.extensions.present", lambda: {"sse4.2", "avx", "f16c"})
    with pytest.raises(ir.Error, match="uses avx2, fma, which this CPU lacks"):
        ir.compile("out/libnet.so")


def test_python_runs_a_shared_library(layer):
    assert compile_to("out", "--shared", "--target", "c,llvm") == 0
    model = ir.compile("out/libnet.so")
    layer.assert_right(layer.input(), model.run({"x": layer.input()}))
    with pytest.raises(ir.Error, match=r"no input 'X'.* 'x'"):
        model.run({"X": layer.input()})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "cortex-m5"], "did you mean 'cortex-m55'?"),
        (["--target", '{"kind": "llvm", "cpu": "znver9"}'], "unknown CPU 'znver9'"),
        (["--target", "cortex-m4", "--threads", "2"], "cortex-m4 has no threads"),
        (["--target", "cortex-m4", "--shared"], "a shared library needs an operating system"),
        (["--name", "my-net"], "'my-net' cannot name a C library"),
        (["--name", "stdio"], "would hide the system's; try 'stdio_model'"),
        (["--pools", "sram"], "sram"),
        (["--shape", "z=1x2"], "no such input; its inputs are x"),
        (["--shard"], "did you mean '--shared'?"),
        (["-o", "model.onnx/out"], "cannot make the folder 'model.onnx/out'"),
    ],
)
def test_an_error_writes_nothing(layer, capsys, flags, message):
    assert compile_to("out", *flags) == 1
    assert message in capsys.readouterr().err
    assert os.listdir() == ["model.onnx"]


def test_open_dimensions_need_a_shape(layer, capsys):
    dense(layer.path, rows="batch")
    assert compile_to("out") == 1
    assert "--shape" in capsys.readouterr().err
    assert compile_to("out", "--shape", "x=5x16") == 0
    assert "#define NET_INPUT_X_SHAPE {5, 16}" in Path("out/net.h").read_text()


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_write_leaves_the_earlier_library_whole(layer, monkeypatch, capsys, failure):
    assert compile_to("out") == 0
    before, write = contents("out"), Path.write_bytes
    dense(layer.path, size=24)

    def write_half(path, content):
        if "main.c" in path.name:
            write(path, content[:100])
            raise failure
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert compile_to("out") == (1 if isinstance(failure, OSError) else 130)
    assert ("cannot write 'out/main.c': No space left" in capsys.readouterr().err) == isinstance(failure, OSError)
    assert contents("out") == before


def test_the_users_own_files_are_kept(layer, capsys):
    assert compile_to("out", "--shared") == 0
    Path("out/main.c").write_text("int main(void) { return 0; }")
    assert compile_to("out") == 0
    warnings = capsys.readouterr().err
    assert "'out/main.c' was not written by ir-compile" in warnings and "libnet.so' is from an earlier" in warnings
    assert Path("out/main.c").read_text() == "int main(void) { return 0; }"
