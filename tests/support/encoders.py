"""A small sentence encoder, as a folder like those on a model hub."""

import numpy as np
import onnx
import tokenizers
from onnx import numpy_helper

WORDS = ["[PAD]", "[UNK]", "[CLS]", "naïve", "東京", *(f"w{number}" for number in range(95))]
WIDTH, POSITIONS = 16, 32

_ENCODER = """<ir_version: 10, opset_import: ["": 21]>
encoder (int64[rows, tokens] input_ids, int64[rows, tokens] attention_mask, int64[rows, tokens] token_type_ids)
    => (float[rows, tokens, 16] states) <int64[1] zero = {0}, int64[1] one = {1}, float lowest = {-1e9}> {
    length = Shape <start = 1> (input_ids)
    place = Slice(places, zero, length)
    word = Gather(words, input_ids)
    kind = Gather(kinds, token_type_ids)
    placed = Add(word, place)
    x = Add(placed, kind)
    queries = MatMul(x, projection)
    keys = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(queries, keys)
    row = Unsqueeze(attention_mask, one)
    is_token = Cast <to = 9> (row)
    masked = Where(is_token, scores, lowest)
    shares = Softmax(masked)
    context = MatMul(shares, x)
    states = Add(x, context)
}"""


def write_encoder(folder, starts_with_cls=True):
    """One layer of attention, with its weights in a file of their own. Gives the whole model as bytes."""
    shapes = {"words": len(WORDS), "places": POSITIONS, "kinds": 2, "projection": WIDTH}
    model, random = onnx.parser.parse_model(_ENCODER), np.random.default_rng(0)
    for name, rows in shapes.items():
        model.graph.initializer.append(
            numpy_helper.from_array(random.standard_normal((rows, WIDTH), np.float32) / 2, name)
        )
    whole = model.SerializeToString()
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=100)

    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    if starts_with_cls:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    tokenizer.enable_padding(length=POSITIONS)  # As published tokenizers often ask.
    tokenizer.save(str(folder / "tokenizer.json"))
    return whole
