"""`ir-opt` imports a model, as the other tools do."""

import numpy as np
import pytest
from support.small_models import dense
from support.tflite_models import Model

import ir
from ir.tools import import_model, opt


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_onnx_model_goes_through_passes(tmp_path, capsys):
    layer = dense(tmp_path / "model.onnx", rows="batch")
    assert opt.main(["model.onnx", "--shape", "x=3x16", "--fuse", "-o", "fused.mlir"]) == 0
    assert "nn.fused" in (tmp_path / "fused.mlir").read_text()
    layer.assert_right(layer.input(3), ir.compile("fused.mlir").run({"x": layer.input(3)}))
    for arguments, message in (
        (["--dim", "rows=1..4"], "are batch"),
        (["-o", "model.onnx"], "would overwrite the model"),
    ):
        assert opt.main(["model.onnx", *arguments]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["model.tflite", "model.bin"])
def test_a_tflite_model_prints_as_it_is_imported(name, capsys):
    model = Model(np.float32)
    model.dense(model.input((1, 4)), 3)
    model.save(name)
    assert opt.main([name]) == 0
    printed = capsys.readouterr().out
    assert import_model.main([name]) == 0
    assert "nn.matmul" in printed
    assert printed == capsys.readouterr().out
