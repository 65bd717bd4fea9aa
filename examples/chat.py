"""Chat with a language model, such as SmolLM2. It needs the extra `chat`; docs/decoders.md says how to get the model.

python examples/chat.py smollm2 "Why is the sky blue?"
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ir

LONGEST_STEP = 128
"""A model gives logits for every token of a step, so a long prompt is fed in pieces."""


class Chat:
    def __init__(self, folder: Path, target: str | None = None, threads: int | None = None):
        self.model = ir.compile(folder / "model.onnx", target, threads, carry={"present.*": "past_key_values.*"})
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.config = json.loads((folder / "tokenizer_config.json").read_text())
        template = self.config.get("chat_template") or (folder / "chat_template.jinja").read_text()
        self.template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
        end = self.config.get("eos_token")
        self.end = end["content"] if isinstance(end, dict) else end
        self.messages = []
        self.seen = []
        """The tokens that are in the model's state."""

    def feed(self, tokens):
        """Gives the logits of the token that follows."""
        for start in range(0, len(tokens), LONGEST_STEP):
            piece, past = tokens[start : start + LONGEST_STEP], len(self.seen)
            inputs = {
                "input_ids": np.array([piece]),
                "attention_mask": np.ones((1, past + len(piece)), np.int64),
                "position_ids": np.arange(past, past + len(piece))[None],
            }
            logits = self.model.run({port.name: inputs[port.name] for port in self.model.inputs})["logits"]
            self.seen += piece
        return logits[0, -1]

    def answer(self, question, most_tokens):
        """Yields the answer's text as it comes, taking the likeliest token each time."""
        self.messages.append({"role": "user", "content": question})
        text = self.template.render(self.config, messages=self.messages, add_generation_prompt=True)
        prompt = self.tokenizer.encode(text, add_special_tokens=False).ids
        if prompt[:-1][: len(self.seen)] != self.seen:  # An answer's text may give other tokens than it came from.
            self.model.state.reset()
            self.seen = []
        new, answer, stream = prompt[len(self.seen) :], [], DecodeStream(skip_special_tokens=True)
        while len(answer) < most_tokens:
            new = [int(self.feed(new).argmax())]
            if self.tokenizer.id_to_token(new[0]) == self.end:
                break
            answer += new
            yield stream.step(self.tokenizer, new[0]) or ""
        self.messages.append({"role": "assistant", "content": self.tokenizer.decode(answer)})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="with model.onnx, tokenizer.json and tokenizer_config.json")
    parser.add_argument("question", nargs="?", help="by default, each line of the standard input is one")
    parser.add_argument("--target")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    options = parser.parse_args()
    try:
        for name in ("model.onnx", "tokenizer.json", "tokenizer_config.json"):
            (options.folder / name).stat()
        chat = Chat(options.folder, options.target, options.threads)
        for question in [options.question] if options.question else sys.stdin:
            for text in chat.answer(question.strip(), options.tokens):
                print(text, end="", flush=True)
            print()
    except (ir.Error, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
