"""Language models, a token at a time: beside ONNX Runtime, its GenAI library and a native build of llama.cpp.

Run as `python -m benchmarks.decoders [TABLE]...` on idle cores.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.decoder_models import decoder_path
from benchmarks.decoder_peers import CARRY, GenAi, Graft, LlamaCpp, OnnxRuntime

PROMPT, LONG_CONTEXT, BURST = 128, 2048, 24


def text_tokens(count: int) -> list[int]:
    """The start of a page of Python's language reference."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(decoder_path("smollm2-int4").with_name("tokenizer.json")))
    return tokenizer.encode(" ".join((topics["execmodel"] + topics["types"]).split())).ids[:count]


def _seconds(decoder: Any, tokens: Sequence[int]) -> float:
    start = time.perf_counter()
    decoder.feed(tokens)
    return time.perf_counter() - start


def _weight_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in path.parent.glob("model.onnx*"))


def _reading_seconds(count: int, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("bandwidth.c"), Path(folder, "bandwidth")
        subprocess.run(["cc", "-O3", "-march=native", "-fopenmp", source, "-o", program], check=True)
        time.sleep(peers.SETTLE_SECONDS)
        return float(subprocess.check_output([program, str(count), str(threads)]))


def speed(options: argparse.Namespace) -> Iterator[list[str]]:
    """The decoders take turns. llama.cpp is timed with and without its flash attention, and the faster counts."""
    yield ["Work", "Threads", "Graft, ms", "GenAI, ms", "llama.cpp, ms", "Ratio", "Of the bandwidth"]
    path, tokens = decoder_path("smollm2-int4"), text_tokens(LONG_CONTEXT + BURST * options.rounds)
    for threads in options.threads:
        decoders = [Graft(path, threads, options.target), GenAi(path, threads)]
        decoders += [LlamaCpp(threads, flash) for flash in (False, True)]
        _check_agreement(decoders, tokens[:PROMPT])
        samples: dict[str, list[list[float]]] = {}

        def record(work: str, at: int, seconds: list[float], samples: Any = samples) -> None:
            samples.setdefault(work, [[], [], [], []])[at] += seconds

        for _ in range(options.rounds):
            for at, decoder in enumerate(decoders):
                time.sleep(peers.SETTLE_SECONDS)
                decoder.reset()
                record(f"A prompt of {PROMPT}", at, [_seconds(decoder, tokens[:PROMPT])])
                record("A token after it", at, [_seconds(decoder, [token]) for token in tokens[PROMPT:][:BURST]])
        for decoder in decoders if options.long else ():
            decoder.reset()
            for start in range(0, LONG_CONTEXT, 2 * PROMPT):
                decoder.feed(tokens[start:][: 2 * PROMPT])
        for start in range(LONG_CONTEXT, len(tokens), BURST) if options.long else ():
            for at, decoder in enumerate(decoders):
                time.sleep(peers.SETTLE_SECONDS)
                record(f"A token at {LONG_CONTEXT:,}", at, [_seconds(decoder, [t]) for t in tokens[start:][:BURST]])
        limit = 1e3 * _reading_seconds(_weight_bytes(path), threads)
        for work, times in samples.items():
            ours, genai, *llamas = (1e3 * float(np.median(each)) for each in times)
            cells = [f"{each:.2f}" if each < 20 else f"{each:.0f}" for each in (ours, genai, min(llamas))]
            share = f"{limit / ours:.0%}" if work == "A token after it" else ""
            yield [work, str(threads), *cells, f"{ours / min(genai, *llamas):.2f}", share]


def _check_agreement(decoders: Sequence[Any], prompt: Sequence[int]) -> None:
    """Each rounds the weights or the activations in its own way, so their logits only correlate."""
    ours = decoders[0].feed(prompt)[-1]
    for peer in decoders[1:]:
        peer.feed(prompt)
        if not np.corrcoef(ours, peer.last_logits())[0, 1] > 0.9:
            raise SystemExit(f"{type(peer).__name__} gives other logits")


_FIRST_TOKEN = """
import sys, time, numpy as np
start = time.perf_counter()
import ir
model = ir.compile(sys.argv[1], threads=int(sys.argv[2]), carry={carry})
def feed(count, total):
    model.run({{"input_ids": np.ones((1, count), np.int64), "attention_mask": np.ones((1, total), np.int64)}})
feed(16, 16)
seconds, total = time.perf_counter() - start, 16
while total < int(sys.argv[3]):
    feed(16, total := total + 16)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(seconds, status["VmHWM"].split()[0], sum(value.nbytes for value in model.state.read().values()))
"""


def start(options: argparse.Namespace) -> Iterator[list[str]]:
    """A fresh process imports Graft, loads the file and runs a prompt of 16 tokens."""
    yield ["Threads", "Cold, s", "Warm, s", "Peak memory at 256 tokens, MB", "1.3 x weights + cache + 100 MB"]
    path = decoder_path("smollm2-int4")
    for threads in options.threads:
        with tempfile.TemporaryDirectory() as cache:

            def run(tokens: int, threads: int = threads, cache: str = cache) -> list[float]:
                command = [sys.executable, "-c", _FIRST_TOKEN.format(carry=CARRY), path, str(threads), str(tokens)]
                return list(
                    map(float, subprocess.check_output(command, env=os.environ | {"IR_CACHE_DIR": cache}).split())
                )

            cold, (warm, kilobytes, cached) = run(0)[0], np.median([run(256) for _ in range(3)], 0)
        allowed = (1.3 * _weight_bytes(path) + cached) / 1e6 + 100
        yield [str(threads), f"{cold:.1f}", f"{warm:.2f}", f"{kilobytes * 1024 / 1e6:.0f}", f"{allowed:.0f}"]


def _greedy(decoder: Any, prompt: Sequence[int]) -> tuple[float, list[int]]:
    time.sleep(peers.SETTLE_SECONDS)
    decoder.reset()
    started, tokens = time.perf_counter(), [int(decoder.feed(prompt)[-1].argmax())]
    while len(tokens) < 64:
        tokens.append(int(decoder.feed(tokens[-1:])[-1].argmax()))
    return time.perf_counter() - started, tokens


def _encoded(name: str) -> dict[str, Any]:
    """For a model with an encoder: its keys and values, for noise or for some tokens."""
    random = np.random.default_rng(0)
    sources = {
        "whisper-tiny": {"input_features": random.standard_normal((1, 80, 3000), np.float32)},
        "t5-small": {"input_ids": random.integers(3, 30000, (1, 40))},
    }
    if (model := name.removesuffix("-torchscript")) not in sources:
        return {}
    session = peers.onnx_runtime_session(decoder_path(f"{model}-encoder"), 2)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, sources[model]), strict=True))


def floats(options: argparse.Namespace) -> Iterator[list[str]]:
    """64 greedy tokens after a prompt of 8."""
    yield ["Model", "Threads", "Graft, ms", "ONNX Runtime, ms", "Ratio", "Equal tokens"]
    prompt = text_tokens(8)
    for name in options.models:
        path, extra = decoder_path(name), _encoded(name)
        for threads in options.threads:
            pair = Graft(path, threads, options.target, extra), OnnxRuntime(path, threads, extra)
            runs = [[_greedy(each, [token % 30000 for token in prompt]) for each in pair] for _ in range(2)]
            (ours, found), (theirs, wanted) = (min(each) for each in zip(*runs, strict=True))
            equal = sum(np.cumprod(np.equal(found, wanted)))
            yield [name, str(threads), f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", f"{ours / theirs:.2f}", str(equal)]


def perplexity(options: argparse.Namespace) -> Iterator[list[str]]:
    """Of 512 tokens in int4: half as a prompt, and half one by one."""
    yield ["Graft", "ONNX Runtime", "Ratio"]
    path, tokens, found = decoder_path("smollm2-int4"), text_tokens(513), []
    for decoder in (Graft(path, max(options.threads), options.target), OnnxRuntime(path, max(options.threads))):
        logits = np.concatenate([decoder.feed(tokens[:256]), *(decoder.feed([token]) for token in tokens[256:-1])])
        logits -= logits.max(1, keepdims=True)
        found.append(np.exp(np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(512), tokens[1:]])))
    yield [f"{found[0]:.3f}", f"{found[1]:.3f}", f"{found[0] / found[1]:.4f}"]


TABLES = {"speed": speed, "start": start, "floats": floats, "perplexity": perplexity}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}")
    models = ["smollm2-fp32", "smollm2", "distilgpt2", "whisper-tiny", "t5-small"]
    parser.add_argument("--models", nargs="+", default=models, help="for the table 'floats'")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--target")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--short", dest="long", action="store_false", help="leave out the long context")
    options = parser.parse_args()
    for table in options.tables or TABLES:
        peers.print_table(TABLES[table](options))


if __name__ == "__main__":
    main()
