"""Small ONNX models whose outputs are fed back, and ONNX Runtime doing that by hand."""

import numpy as np
import onnx
import onnxruntime

CACHE = {"present.*": "past.*"}

_HEADER = '<ir_version: 10, opset_import: ["" : 24]>\n'


def saved(folder, text, **weights):
    model = onnx.parser.parse_model(_HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, folder / f"{model.graph.name}.onnx")
    return folder / f"{model.graph.name}.onnx"


def decoder(folder):
    """Two heads that attend to all tokens so far. A token that is out of range fails the run after it has appended."""
    random = np.random.default_rng(0)
    text = """decoder (float[batch, 2, seq, 8] x, int64[batch, seq] ids, float[batch, total] mask,
                       float[batch, 2, past, 8] "past.key", float[batch, 2, past, 8] "past.value")
        => (float[batch, 2, seq, 8] y, float[batch, 2, total, 8] "present.key",
            float[batch, 2, total, 8] "present.value")
        <int64[2] middle = {1, 2}, int64[1] heads = {1}> {
        key = MatMul(x, wk)
        value = Tanh(x)
        "present.key" = Concat<axis = 2>("past.key", key)
        "present.value" = Concat<axis = 2>("past.value", value)
        keys = Transpose<perm = [0, 1, 3, 2]>("present.key")
        products = MatMul(x, keys)
        wide = Unsqueeze(mask, middle)
        scores = Add(products, wide)
        shares = Softmax(scores)
        mixed = MatMul(shares, "present.value")
        late = ReduceMax<keepdims = 0>(mixed)
        zero = Sub(late, late)
        shift = Cast<to = 7>(zero)
        rows = Add(ids, shift)
        found = Gather(table, rows)
        extra = Unsqueeze(found, heads)
        y = Add(mixed, extra)
    }"""
    return saved(folder, text, wk=random.standard_normal((8, 8), np.float32), table=random.random((5, 8), np.float32))


def decoder_inputs(counts, batch=1, seed=0):
    random, total = np.random.default_rng(seed), 0
    for count in counts:
        total += count
        yield {
            "x": random.standard_normal((batch, 2, count, 8), np.float32),
            "ids": random.integers(0, 5, (batch, count)),
            "mask": random.standard_normal((batch, total), np.float32),
        }


def recurrent(folder, batch="batch"):
    """Two states that change places, and an output that is one of them as it was."""
    text = f"""recurrent (float[{batch}, 4] x, int64 row, float[{batch}, 4] "past.a", float[{batch}, 4] "past.b")
        => (float[4] y, float[{batch}, 4] old, float[{batch}, 4] "present.a", float[{batch}, 4] "present.b") {{
        sum = Add(x, "past.b")
        "present.a" = Tanh(sum)
        "present.b" = Identity("past.a")
        old = Identity("past.b")
        y = Gather("present.a", row)
    }}"""
    return saved(folder, text)


def by_hand(path, start, steps):
    """The outputs of each step, apart from those that are fed back."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, state = onnxruntime.InferenceSession(path, options), dict(start)
    names = [output.name for output in session.get_outputs()]
    for inputs in steps:
        outputs = dict(zip(names, session.run(None, inputs | state), strict=True))
        state = {name: outputs.pop(name.replace("past", "present")) for name in state}
        yield outputs


def empty_cache(batch=1):
    return {name: np.zeros((batch, 2, 0, 8), np.float32) for name in ("past.key", "past.value")}


def assert_same(found, wanted):
    assert list(found) == list(wanted)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-4, atol=1e-5)


def merged_decoder(folder):
    """As Optimum merges a first step and a later one. The later gives a placeholder for the encoder's keys."""
    attend = """
        own_{0} = Transpose<perm = [0, 1, 3, 2]>({0}_keys)
        scores_{0} = MatMul(x, own_{0})
        shares_{0} = Softmax(scores_{0})
        mixed_{0} = MatMul(shares_{0}, {0}_keys)
        other_{0} = Transpose<perm = [0, 1, 3, 2]>({1})
        cross_{0} = MatMul(mixed_{0}, other_{0})
        weights_{0} = Softmax(cross_{0})
        {0}_y = MatMul(weights_{0}, {1})"""
    text = f"""merged (float[batch, 2, seq, 8] x, float[batch, 2, frames, 8] encoded, bool[1] use_cache,
                       float[batch, 2, past, 8] "past.decoder", float[batch, 2, heard, 8] "past.encoder")
        => (float[batch, 2, seq, 8] y, float[batch, 2, "past + 1", 8] "present.decoder",
            float[batch, 2, heard, 8] "present.encoder") {{
        y, "present.decoder", "present.encoder" = If(use_cache) <
            then_branch = later () => (later_y, later_keys, nothing) {{
                new = MatMul(x, wk)
                later_keys = Concat<axis = 2>("past.decoder", new)
                nothing = Constant<value = float[0, 2, 1, 8] {{}}>()
                {attend.format("later", '"past.encoder"')}
            }},
            else_branch = first () => (first_y, first_keys, projected) {{
                first_keys = MatMul(x, wk)
                projected = Tanh(encoded)
                {attend.format("first", "projected")}
            }}>
    }}"""
    return saved(folder, text, wk=np.random.default_rng(0).standard_normal((8, 8), np.float32))
