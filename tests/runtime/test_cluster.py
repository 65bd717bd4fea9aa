"""The example that embeds sentences on Dask, on clusters of processes that listen only on 127.0.0.1."""

import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support.small_models import dense

distributed = pytest.importorskip("distributed", reason="install the extra 'cluster'")
pytest.importorskip("tokenizers", reason="install the extra 'cluster'")
import psutil  # noqa: E402
from support.encoders import POSITIONS, WIDTH, WORDS, write_encoder  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed_on_dask.py"
LONGEST = 12
ODD_LINES = ["", "  ", "naïve 東京 🙂", "w1 " * 5000, "w2\u2028w3\x0cw4\rw5", "w6\r"]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


def some_lines(count):
    random = np.random.default_rng(0)
    return [*ODD_LINES, *(" ".join(random.choice(WORDS[3:], random.integers(1, 16))) for _ in range(count))]


def assert_embeds(vectors, model, lines, prefix=("[CLS]",)):
    """As ONNX Runtime does for each line by itself, with no padding."""
    session, expected = onnxruntime.InferenceSession(model), np.zeros((len(lines), WIDTH), np.float32)
    for row, line in enumerate(lines):
        if words := [*prefix, *line.split()][:LONGEST]:
            ids = np.array([[WORDS.index(word if word in WORDS else "[UNK]") for word in words]])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            mean = session.run(None, inputs)[0][0].mean(axis=0)
            expected[row] = mean / np.linalg.norm(mean)
    np.testing.assert_allclose(vectors, expected, atol=1e-5, strict=True)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def kill_once(record):
    class Killer(distributed.WorkerPlugin):
        """The first worker to start a second task dies before it can finish that."""

        started = 0

        def transition(self, key, start, finish, **unused):
            self.started += finish == "executing"
            if self.started == 2:
                try:
                    os.symlink(str(os.getpid()), record)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


def assert_only_local_listeners():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in family if process.status() != "zombie" for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_no_row_is_lost_when_a_worker_is_killed(tmp_path, example):
    client_files, workers_cache, killed = tmp_path / "client", tmp_path / "cache", tmp_path / "killed"
    client_files.mkdir()
    model, lines = write_encoder(client_files / "encoder"), some_lines(300)
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"threads_per_worker": 1, "memory_limit": 0, "env": {"IR_CACHE_DIR": str(workers_cache)}}
    with (
        distributed.LocalCluster(host="127.0.0.1", n_workers=0, scheduler_kwargs=no_dashboard, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        scheduler = cluster.scheduler
        client.register_plugin(kill_once(killed), name="killer")
        command = [sys.executable, EXAMPLE, client_files / "encoder", "/dev/stdin", tmp_path / "vectors.npy"]
        command += ["--scheduler", scheduler.address, "--longest", str(LONGEST), "--chunk", "20"]
        environment = os.environ | {"IR_CACHE_DIR": str(client_files / "cache")}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as job:
            try:
                job.stdin.write("\n".join(lines).encode("utf-8-sig"))
                job.stdin.flush()
                wait_until(lambda: len(scheduler.tasks) > 3 or job.poll() is not None)
                shutil.rmtree(client_files)
                assert len(scheduler.tasks) == 4, "the rest of the file waits with the client"

                cluster.scale(2)
                wait_until(lambda: killed.is_symlink() or job.poll() is not None)
                victim = int(os.readlink(killed))
                wait_until(lambda: len({each.pid for each in list(scheduler.workers.values())} - {victim}) == 2)
                assert job.poll() is None and not (tmp_path / "vectors.npy").exists()
                assert_only_local_listeners()

                (name,) = (name for name in scheduler.worker_plugins if name.startswith("encoder"))
                wait_until(lambda: all(client.run(lambda dask_worker: name in dask_worker.plugins).values()))
                for vectors in client.run(lambda dask_worker: dask_worker.plugins[name].embed(lines[:9])).values():
                    assert_embeds(vectors, model, lines[:9])
                job.stdin.close()
                assert job.wait(300) == 0
            finally:
                job.kill()
        assert_embeds(np.load(tmp_path / "vectors.npy"), model, lines)
        assert name not in scheduler.worker_plugins
        for modules in client.run(lambda: list(sys.modules)).values():
            assert set(modules) & {"ir.runtime.jit", "ir.passes", "ir.codegen", "onnx"} == {"ir.runtime.jit"}
        assert not workers_cache.exists()

        write_encoder(tmp_path / "encoder")
        client.run(lambda: setattr(sys.modules["ir.runtime.jit"], "cpu_features", frozenset))
        with pytest.raises(SystemExit, match=r"^error: the model was compiled for a CPU with"):
            example["main"](
                [str(tmp_path / "encoder"), os.devnull, str(tmp_path / "none.npy"), "--scheduler", scheduler.address]
            )


def test_a_failure_on_a_cluster_of_its_own_leaves_the_old_output(tmp_path, example):
    write_encoder(tmp_path / "encoder")
    (tmp_path / "text").write_text("w1\n" * 30 + "w1 " * (POSITIONS + 1))
    (tmp_path / "vectors.npy").write_text("as it was")
    paths = [str(tmp_path / name) for name in ("encoder", "text", "vectors.npy")]
    with pytest.raises(SystemExit, match=r"^error: .*'tokens'"):
        example["main"]([*paths, "--workers", "1", "--chunk", "2"])
    assert sorted(os.listdir(tmp_path)) == ["encoder", "text", "vectors.npy"]
    assert (tmp_path / "vectors.npy").read_text() == "as it was"


def test_a_sentence_with_no_tokens_gives_zeros(tmp_path, example):
    model = write_encoder(tmp_path / "encoder", starts_with_cls=False)
    tokenizer = example["read_tokenizer"](tmp_path / "encoder" / "tokenizer.json", LONGEST)
    encoder = example["Encoder"](
        example["compile_model"](tmp_path / "encoder" / "model.onnx", None, LONGEST), tokenizer
    )
    for lines in ([""], ["w1 w2", ""]):
        assert_embeds(encoder.embed(lines), model, lines, prefix=())


@pytest.fixture(scope="module")
def idle_scheduler():
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=0, scheduler_kwargs=no_dashboard) as cluster:
        yield cluster.scheduler


@pytest.fixture
def embed(tmp_path, monkeypatch, example, idle_scheduler):
    monkeypatch.chdir(tmp_path)
    write_encoder(Path("encoder"))
    Path("text").touch()
    return lambda: example["main"](["encoder", "text", "vectors.npy", "--scheduler", idle_scheduler.address])


def test_an_empty_file_gives_no_rows(embed):
    embed()
    assert np.load("vectors.npy").shape == (0, WIDTH)


FAULTS = {
    "line 2 of 'text' is not UTF-8": lambda: Path("text").write_bytes(b"w1\n\xff\n"),
    "No such file or directory: 'text'": lambda: Path("text").unlink(),
    "cannot read 'encoder/tokenizer.json'": lambda: Path("encoder/tokenizer.json").write_text("{"),
    "'encoder/model.onnx' is .* not an ONNX model": lambda: Path("encoder/model.onnx").write_bytes(b"\x08\x0a\x3a\x7f"),
    "'encoder/weights.bin' is missing": lambda: Path("encoder/weights.bin").unlink(),
    "must take input_ids and attention_mask": lambda: dense("encoder/model.onnx"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_named_and_leaves_nothing_behind(embed, idle_scheduler, message):
    FAULTS[message]()
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        embed()
    assert set(os.listdir()) <= {"encoder", "text"}
    assert not [name for name in idle_scheduler.worker_plugins if name.startswith("encoder")]
