"""Small decoders of both forms that carry their caches: under the JIT, in C, on a device, and in the chat example."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support.decoders import VOCABULARY, genai_decoder, plain_decoder, run_steps, steps
from support.effort import crossed

import ir
from ir.backends.opencl.device import missing_driver

CARRY = {"present.*": "past_key_values.*"}
PROMPT = [3, 14, 15, 9, 2]


def reference(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda inputs: session.run(None, inputs)


def greedy(model, prompt, count):
    run, tokens = reference(model), list(prompt)
    for _ in range(count):
        inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        tokens.append(int(run_steps(model, run, [inputs])[0][0][0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    onnx.save(genai_decoder(), folder / "model.onnx")
    return folder


@pytest.mark.parametrize(("make", "target"), crossed([genai_decoder, plain_decoder], ["llvm", "opencl"]))
def test_a_step_appends_to_the_cache_where_it_lies(tmp_path, make, target):
    if target == "opencl" and (reason := missing_driver()):
        pytest.skip(reason)
    onnx.save(proto := make(), tmp_path / "model.onnx")
    model, feeds = ir.compile(tmp_path / "model.onnx", target, carry=CARRY), list(steps([7, 1, 1, 140, 1]))
    for inputs, (logits, *presents) in zip(feeds, run_steps(proto, reference(proto), feeds), strict=True):
        np.testing.assert_allclose(model.run(inputs)["logits"], logits, atol=1e-4)
        np.testing.assert_allclose(list(model.state.read().values()), presents, atol=1e-4)
    # Neither a copy nor a buffer may have the size of a layer's keys: 2 heads of 16 floats for each past token.
    assert not [copy for copy in model.report["copies"] if "capacity" in copy.get("size", "")]
    workspaces = [pool for pool in model.report["pools"] if not pool["name"].startswith("carried")]
    assert workspaces and not [pool for pool in workspaces if "capacity" in pool.get("size", "")]
    assert ("carried_opencl_0" in [pool["name"] for pool in model.report["pools"]]) == (target == "opencl")


GENERATE = r"""
#include <stdio.h>
#include "llama.h"

static _Alignas(LLAMA_POOL_WORKSPACE_ALIGNMENT) uint8_t workspace[LLAMA_POOL_WORKSPACE_BYTES];
static _Alignas(LLAMA_POOL_CARRIED_ALIGNMENT) uint8_t carried[LLAMA_POOL_CARRIED_BYTES];
static int64_t ids[LLAMA_INPUT_INPUT_IDS_COUNT] = PROMPT, mask[LLAMA_INPUT_ATTENTION_MASK_COUNT];
static float logits[LLAMA_OUTPUT_LOGITS_COUNT];

int main(void)
{
    llama_pools pools = {.workspace = workspace, .carried = carried};
    llama_dims dims = {.batch_size = 1, .sequence_length = 5, .total_sequence_length = 5};
    for (int at = 0; at < LLAMA_INPUT_ATTENTION_MASK_COUNT; at++) mask[at] = 1;
    int32_t status = llama_init(&pools, NULL);
    llama_inputs inputs = {ids, mask};
    while (!status && !(status = llama_run_sized(&dims, &inputs, &(llama_outputs){logits}, &pools, NULL))) {
        const float *last = logits + (dims.sequence_length - 1) * VOCABULARY;
        ids[0] = 0;
        for (int token = 1; token < VOCABULARY; token++) if (last[token] > last[ids[0]]) ids[0] = token;
        printf("%d\n", (int)ids[0]);
        dims.sequence_length = 1, dims.total_sequence_length++;
    }
    puts(llama_error(status));
    return llama_deinit(&pools, NULL);
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_library_generates_until_its_cache_is_full(folder, tmp_path):
    dims = ["batch_size=1..2", "sequence_length=1..8", "total_sequence_length=1..20"]
    flags = ["--name", "llama", "-o", tmp_path, "--carry", "present.*=past_key_values.*", *(f"--dim={d}" for d in dims)]
    subprocess.run([Path(sys.executable).with_name("ir-compile"), folder / "model.onnx", *flags], check=True)
    (tmp_path / "app.c").write_text(GENERATE)
    macros = [f"-DVOCABULARY={VOCABULARY}", f"-DPROMPT={{{','.join(map(str, PROMPT))}}}"]
    subprocess.run(["cc", *macros, "app.c", "libllama.a", "-lm", "-o", "app"], cwd=tmp_path, check=True)
    *tokens, error = subprocess.check_output(tmp_path / "app", text=True).splitlines()
    assert list(map(int, tokens)) == greedy(genai_decoder(), PROMPT, 16)
    assert error.startswith("the carried state is full")
    assert "alloc" not in subprocess.check_output(["nm", "-u", tmp_path / "libllama.a"], text=True)


def test_the_chat_example_keeps_a_conversation(folder):
    tokenizers = pytest.importorskip("tokenizers", reason="install the extra 'chat'")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(VOCABULARY)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for message in messages %}w1 {{ message.content }} {% endfor %}w1"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, "eos_token": "none"}))
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "chat.py", folder, "--tokens", "4"]
    answers = subprocess.check_output(command, input="w7 w8\nw9\n", text=True).splitlines()
    first = greedy(genai_decoder(), [1, 7, 8, 1], 4)
    second = greedy(genai_decoder(), [1, 7, 8, 1, *first, 1, 9, 1], 4)
    assert answers == [" ".join(f"w{token}" for token in tokens) for tokens in (first, second)]
