"""Embed each line of a large file on a Dask cluster. It needs the extra `cluster`; see docs/clusters.md.

python examples/embed_on_dask.py minilm sentences.txt vectors.npy --scheduler tcp://head:8786 --target x86-64-v3
"""

import argparse
import logging
import pickle
import signal
import sys
import uuid
from collections import deque
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from google.protobuf.message import DecodeError
from tokenizers import Tokenizer

import ir

BATCH = 16
"""Sentences in one call of the model."""
TASKS_AHEAD = 3
"""For each thread of the cluster. Only so much of the input and of the output is in memory at a time."""


class Encoder(WorkerPlugin):
    """Dask's scheduler keeps a plug-in's pickle, and gives it once to each worker, whenever that joins."""

    def __init__(self, model: ir.Model, tokenizer: Tokenizer):
        self.name = f"encoder-{uuid.uuid4()}"
        self.model, self.tokenizer, self.width = pickle.dumps(model), tokenizer, model.outputs[0].shape[-1]

    def setup(self, worker=None):
        """The model is unpickled apart, so that a CPU which can't run it fails the job, and not the worker."""
        if isinstance(self.model, bytes):
            self.model = pickle.loads(self.model)

    def embed(self, sentences):
        self.setup()  # On a worker that joined late, Dask has only logged a failure.
        tokens = [self.tokenizer.encode(sentence).ids for sentence in sentences]
        vectors = np.empty((len(tokens), self.width), np.float32)
        by_length = np.argsort([len(each) for each in tokens], kind="stable")  # So that a batch has little padding.
        for start in range(0, len(tokens), BATCH):
            rows = by_length[start : start + BATCH]
            vectors[rows] = self.embed_batch([tokens[row] for row in rows])
        return vectors

    def embed_batch(self, tokens):
        """The mean of each sentence's token vectors, at unit length; zeros for one with no tokens."""
        lengths = np.array([len(each) for each in tokens])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states, *_ = self.model.run({name: inputs[name].astype(dtype) for name, dtype, _ in self.model.inputs}).values()
        means = states.sum(axis=1, where=mask[..., None], dtype=np.float32) / np.maximum(lengths, 1)[:, None]
        return means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)


def read_tokenizer(path, longest):
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as failure:  # The library raises no narrower kind.
        raise ir.Error(f"cannot read '{path}': {failure}") from None
    if longest <= (special := tokenizer.num_special_tokens_to_add(is_pair=False)):
        raise ir.Error(f"--longest must be above {special}, to leave room beside the tokenizer's special tokens")
    tokenizer.no_padding()
    tokenizer.enable_truncation(longest)
    return tokenizer


def compile_model(path, target, longest):
    """For one thread, since each of a worker's threads makes calls of its own."""
    model = ir.compile(path, target, threads=1, dims=bounds(path, longest))
    names, shape = {port.name for port in model.inputs}, model.outputs[0].shape
    if names - {"token_type_ids"} != {"input_ids", "attention_mask"} or len(shape or ()) != 3:
        raise ir.Error(f"'{path}' must take input_ids and attention_mask, and give a vector for each token")
    return model


def bounds(path, longest):
    """By the model's own names. With these it has no cause to compile again, so its pickle leaves its files out."""
    with suppress(OSError, DecodeError, IndexError):  # ir.compile says what is wrong with the file.
        axes = onnx.load(path, load_external_data=False).graph.input[0].type.tensor_type.shape.dim
        return {axis.dim_param: (1, most) for axis, most in zip(axes, (BATCH, longest), strict=False) if axis.dim_param}


def embed_on_worker(name, sentences):
    return get_worker().plugins[name].embed(sentences)


def embed_on_cluster(client, encoder, sentences, chunk):
    """Yields blocks of rows, in order. The scheduler keeps a task's sentences, so it can repeat a dead worker's."""
    pending = deque()
    try:
        client.register_plugin(encoder)
        while some := list(islice(sentences, chunk)):
            pending.append(client.submit(embed_on_worker, encoder.name, some, pure=False))
            while len(pending) > TASKS_AHEAD * max(sum(client.nthreads().values()), 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if client.status == "running":
            client.cancel(list(pending))
            with suppress(KeyError, ValueError):  # A worker, or the scheduler, may not have got it.
                client.unregister_worker_plugin(encoder.name)


def sentences_in(file):
    for number, line in enumerate(file, 1):
        try:
            yield line.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise ir.Error(f"line {number} of '{file.name}' is not UTF-8") from None


@contextmanager
def replacing(path):
    """A file that becomes `path` only once it is whole."""
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        with open(Path(folder, path.name), "wb") as file:
            yield file
        Path(file.name).replace(path)


def write_npy(file, blocks, width):
    """NumPy leaves room in its header for any count of rows, so that can be filled in last."""
    header, rows = {"descr": "<f4", "fortran_order": False, "shape": (0, width)}, 0
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(block)
        rows += len(block)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, width)})
    return rows


def connect(scheduler, workers):
    if scheduler:
        try:
            return Client(scheduler)
        except ValueError as failure:
            raise ir.Error(f"'{scheduler}' is not a scheduler's address: {failure}") from None
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # It serves /health there all the same.
    return Client(host="127.0.0.1", n_workers=workers, scheduler_kwargs=no_dashboard, silence_logs=logging.CRITICAL)


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="with model.onnx, any weights files of it, and tokenizer.json")
    parser.add_argument("sentences", type=Path, help="UTF-8, one on each line")
    parser.add_argument("vectors", type=Path, help="the .npy file to write, with a row for each line")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", help="its address; by default a cluster is started on this machine")
    cluster.add_argument("--workers", type=positive, help="the processes of that cluster")
    parser.add_argument("--target", help="a CPU whose code all the workers can run; by default this machine's")
    parser.add_argument("--longest", type=positive, default=256, help="a sentence is cut to this many tokens")
    parser.add_argument("--chunk", type=positive, default=512, help="the lines in one task")
    options = parser.parse_args(arguments)
    if options.vectors.suffix != ".npy" or options.vectors.is_dir() or not options.vectors.parent.is_dir():
        parser.error(f"'{options.vectors}' must name a .npy file in a folder that exists")
    try:
        with options.sentences.open("rb") as text, replacing(options.vectors) as output:
            tokenizer = read_tokenizer(options.folder / "tokenizer.json", options.longest)
            encoder = Encoder(compile_model(options.folder / "model.onnx", options.target, options.longest), tokenizer)
            with (
                connect(options.scheduler, options.workers) as client,
                closing(embed_on_cluster(client, encoder, sentences_in(text), options.chunk)) as blocks,
            ):
                rows = write_npy(output, blocks, encoder.width)
        print(f"{options.vectors}: {rows} x {encoder.width}")
    except (ir.Error, OSError, KilledWorker, CancelledError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable(logging.ERROR)  # Dask logs a traceback for a failure that it also raises.
    main()
