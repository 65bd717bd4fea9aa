"""What a killed writer leaves behind, and who removes it."""

import subprocess
import sys

import pytest
from support.small_models import dense

from ir.support.files import replacing, write_atomically

KILLED_AT_RENAME = "import os, pathlib; pathlib.Path.replace = lambda *paths: os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("compile", ["--name", "net", "-o", "out"]), ("import_model", ["-o", "out/model.mlir"])],
)
def test_the_next_run_removes_what_a_killed_one_left(tmp_path, tool, arguments):
    (out := tmp_path / "out").mkdir()
    (out / ".notes.tmp").touch()
    run = f"from ir.tools.{tool} import main; exit(main({[str(dense(tmp_path / 'a.onnx').path), *arguments]}))"
    assert subprocess.run([sys.executable, "-c", f"{KILLED_AT_RENAME}\n{run}"], cwd=tmp_path).returncode == -9
    assert len(list(out.glob("*.tmp"))) > 1
    subprocess.run([sys.executable, "-c", run], cwd=tmp_path, check=True)
    assert [path.name for path in out.glob("*.tmp")] == [".notes.tmp"]


def test_a_live_writer_keeps_its_file(tmp_path):
    (tmp_path / ".dead.0123456789ab.tmp").touch()
    with replacing(tmp_path / "file", tidy=False) as temporary:
        temporary.write_text("slow")
        write_atomically(tmp_path / "file", "quick")
        assert set(tmp_path.iterdir()) == {temporary, tmp_path / "file"}
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_a_long_name_can_be_written(tmp_path):
    write_atomically(path := tmp_path / ("語" * 85), "text")
    assert path.read_text() == "text"
