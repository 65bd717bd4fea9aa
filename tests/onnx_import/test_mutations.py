"""A short run. `python -m tests.support.onnx_mutations 0 9999` is a long one."""

from support.effort import effort
from support.onnx_mutations import mutant, survives
from support.random_nodes import random_graph


def test_damaged_models_end_in_a_module_or_an_error(tmp_path):
    models, accepted = [random_graph(seed)[0] for seed in range(effort(8, 20))], []
    for seed in range(20 * len(models)):
        (tmp_path / "mutant.onnx").write_bytes(mutant(models[seed // 20], seed))
        accepted.append(survives(tmp_path / "mutant.onnx", runs=False))
    assert len(models) < sum(accepted) < 19 * len(models)
