"""Graft works when it is installed away from the checkout. Its dependencies are borrowed, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from support.effort import effort
from support.small_models import dense

ROOT = Path(__file__).parent.parent
PACKAGES = {"ir": "ir", "grammar": "ir/grammar", "tools": "ir/tools"}


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture
def source(tmp_path):
    """A copy, since building leaves files behind."""
    copy = tmp_path / "source"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    """By way of an sdist."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "../dist", folder=source)
    return next(source.parent.glob("dist/*.whl"))


def git_url(source):
    if shutil.which("git") is None:
        pytest.skip("install git to install from a git URL")
    settings = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--message", "Add everything"]):
        run("git", *settings, *command, folder=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", effort([wheel], [wheel, git_url]))
def test_an_installed_copy_is_whole_and_runs(package, source, tmp_path):
    expected = {f"{place}/{file}" for name, place in PACKAGES.items() for file in files_in(source / name)}
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/python*/site-packages")
    # A folder that a .pth file names has its own .pth files ignored, and with them an editable Graft.
    (site / "borrowed.pth").write_text("\n".join({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}))
    flags = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir", "--ignore-installed")
    run(home / "bin/python", "-m", "pip", "install", *flags, package(source), folder=tmp_path)
    shutil.rmtree(source)
    assert {file for file in files_in(site) if not file.startswith(("graft_ir-", "borrowed"))} == expected
    assert run(home / "bin/python", "-c", "import ir; print(ir.__file__)", folder=tmp_path).startswith(str(site))

    layer = dense(tmp_path / "model.onnx", rows=64, size=256)
    np.save(tmp_path / "x.npy", layer.input(64))
    run(home / "bin/ir-import", "model.onnx", "-o", "model.mlir", folder=tmp_path)
    flags = ("--input", "x=x.npy", "-o", "out.npz", "--threads", "2", "--check", "--report", "report.html")
    target = "c,llvm" if package is wheel and shutil.which("cc") else "llvm"
    assert "check passed" in run(home / "bin/ir-run", "model.mlir", "--target", target, *flags, folder=tmp_path)
    layer.assert_right(layer.input(64), dict(np.load(tmp_path / "out.npz")))
