"""Small decoders with random weights, in the two forms that people export, and the inputs of their steps."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, POSITIONS = 50, 512
LOWEST = np.finfo(np.float32).min


class Writer:
    """`w.Relu(x)` adds a node and gives its output's name. Arrays and lists among its inputs become initializers."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.outputs, self.initializers = [], [], [], []

    def weights(self, *shape):
        return (self.random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)

    def input(self, name, shape, element=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name, value, shape):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def constant(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, op, *operands, outputs=None, **attributes):
        """`outputs` has a flag for each output, if there are several."""
        name = f"{op}_{len(self.nodes)}"
        names = [f"{name}_{at}" * wanted for at, wanted in enumerate(outputs or [1])]
        self.nodes.append(helper.make_node(op, list(map(self.constant, operands)), names, name, **attributes))
        return [each for each in names if each] if outputs else names[0]

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.node(op, *operands, **attributes)

    def model(self, opset=21):
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _Decoder(Writer):
    def __init__(self, layers, heads, kv_heads, depth, depth_label):
        super().__init__()
        self.heads, self.kv_heads, self.depth, self.width = heads, kv_heads, depth, heads * depth
        ids = self.input("input_ids", ["batch_size", "sequence_length"], TensorProto.INT64)
        self.mask = self.input("attention_mask", ["batch_size", "total_sequence_length"], TensorProto.INT64)
        shape = ["batch_size", kv_heads, "past_sequence_length", depth_label]
        self.past = [
            [self.input(f"past_key_values.{layer}.{part}", shape) for part in ("key", "value")]
            for layer in range(layers)
        ]
        self.embedded = self.Gather(7 * self.weights(VOCABULARY, self.width), ids)

    def linear(self, x, columns, rows=None):
        return self.MatMul(x, self.weights(rows or self.width, columns))

    def gains(self):
        return 1 + self.weights(self.width)

    def feed_forward(self, x):
        gate = self.linear(x, 2 * self.width)
        gated = self.Mul(self.Mul(gate, self.Sigmoid(gate)), self.linear(x, 2 * self.width))
        return self.linear(gated, self.width, 2 * self.width)

    def finish(self, x, present, opset=21):
        self.output("logits", self.linear(x, VOCABULARY), ["batch_size", "sequence_length", VOCABULARY])
        for layer, pair in enumerate(present):
            for part, value in zip(("key", "value"), pair, strict=True):
                shape = ["batch_size", self.kv_heads, "total_sequence_length", self.depth]
                self.output(f"present.{layer}.{part}", value, shape)
        return self.model(opset)


def _frequencies(width):
    return (100.0 ** -(np.arange(0, width, 2) / width)).astype(np.float32)


def genai_decoder(layers=2, heads=4, kv_heads=2, depth=16, packed=True, rotated=None, sinks=False, **attributes):
    """As ONNX Runtime GenAI's builder writes a Llama. `attributes` are for `GroupQueryAttention`."""
    w, fused = _Decoder(layers, heads, kv_heads, depth, "kv_cache_dim"), {"domain": "com.microsoft"}
    last_keys = w.Cast(w.Sub(w.ReduceSum(w.mask, [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = w.Cast(w.Gather(w.Shape(w.mask), 1), to=TensorProto.INT32)
    angles = np.arange(POSITIONS, dtype=np.float32)[:, None] * _frequencies(rotated or depth)
    tables = w.constant(np.cos(angles)), w.constant(np.sin(angles))
    attributes = {"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": 1, **attributes, **fused}

    def add_and_normalise(x, y):
        return w.SkipSimplifiedLayerNormalization(x, y, w.gains(), epsilon=1e-5, outputs=[1, 0, 0, 1], **fused)

    x, present = w.embedded, []
    normal = w.SimplifiedLayerNormalization(x, w.gains(), epsilon=1e-5, axis=-1, stash_type=1)
    for past in w.past:
        widths = [heads * depth, kv_heads * depth, kv_heads * depth]
        parts = [w.linear(normal, sum(widths)), None, None] if packed else [w.linear(normal, n) for n in widths]
        rest = [*past, last_keys, total, *tables, None, None, w.weights(heads) if sinks else None]
        mixed, *pair = w.GroupQueryAttention(*parts, *rest, outputs=[1, 1, 1], **attributes)
        present.append(pair)
        normal, x = add_and_normalise(x, w.linear(mixed, w.width))
        normal, x = add_and_normalise(x, w.feed_forward(normal))
    return w.finish(normal, present)


def plain_decoder(layers=2, heads=4, kv_heads=2, depth=16, window=0, causal="compare", hidden=LOWEST, guarded=False):
    """As PyTorch exports a Llama, in plain ops.

    `causal` says how the mask is made: "compare", "trilu" or "slice". `hidden` is what it adds to a hidden score.
    `guarded` turns weights of NaN to zeros, as the export of `scaled_dot_product_attention` does.
    """
    w = _Decoder(layers, heads, kv_heads, depth, depth)
    past, length = w.Gather(w.Shape(w.past[0][0]), 2), w.Gather(w.Shape("input_ids"), 1)
    total = w.Add(past, length)
    batch, lengths, totals, pasts = w.Shape("input_ids", end=1), *(w.Unsqueeze(n, [0]) for n in (length, total, past))
    rows, columns = w.Unsqueeze(w.Range(past, total, 1), [1]), w.Range(0, total, 1)
    if causal == "compare":
        seen = w.LessOrEqual(columns, rows)
    elif causal == "trilu":
        ones = w.Expand(1.0, w.Concat(lengths, totals, axis=0))
        seen = w.Cast(w.Trilu(ones, past, upper=0), to=TensorProto.BOOL)
    else:
        triangle = np.tri(POSITIONS, dtype=bool)
        seen = w.Slice(triangle, w.Concat(pasts, [0], axis=0), w.Concat(totals, totals, axis=0))
    if window:
        seen = w.And(seen, w.Greater(columns, w.Sub(rows, window)))
    mask = w.Where(w.And(seen, w.Unsqueeze(w.Cast(w.mask, to=TensorProto.BOOL), [1, 2])), 0.0, np.float32(hidden))
    angles = w.Mul(w.Cast(rows, to=TensorProto.FLOAT), _frequencies(depth))
    cos, sin = (w.Unsqueeze(w.node(op, w.Concat(angles, angles, axis=-1)), [0, 1]) for op in ("Cos", "Sin"))

    def normalised(x):
        root = w.Sqrt(w.Add(w.ReduceMean(w.Pow(x, 2.0), [-1]), 1e-5))
        return w.Mul(w.gains(), w.Mul(x, w.Reciprocal(root)))

    def by_head(x, count):
        return w.Transpose(w.Reshape(w.linear(x, count * depth), [0, 0, count, depth]), perm=[0, 2, 1, 3])

    def rotary(x):
        first, second = w.Slice(x, [0], [depth // 2], [3]), w.Slice(x, [depth // 2], [depth], [3])
        return w.Add(w.Mul(x, cos), w.Mul(w.Concat(w.Neg(second), first, axis=-1), sin))

    def repeated(x):
        shape = w.Concat(batch, [kv_heads, heads // kv_heads], totals, [depth], axis=0)
        return w.Reshape(w.Expand(w.Unsqueeze(x, [2]), shape), w.Concat(batch, [heads], totals, [depth], axis=0))

    x, present = w.embedded, []
    for past_key, past_value in w.past:
        normal = normalised(x)
        key = w.Concat(past_key, rotary(by_head(normal, kv_heads)), axis=2)
        value = w.Concat(past_value, by_head(normal, kv_heads), axis=2)
        present.append((key, value))
        scores = w.MatMul(rotary(by_head(normal, heads)), w.Transpose(repeated(key), perm=[0, 1, 3, 2]))
        weights = w.Softmax(w.Add(w.Mul(scores, depth**-0.5), mask), axis=-1)
        weights = w.Where(w.IsNaN(weights), 0.0, weights) if guarded else weights
        mixed = w.Transpose(w.MatMul(weights, repeated(value)), perm=[0, 2, 1, 3])
        x = w.Add(x, w.linear(w.Reshape(mixed, [0, 0, w.width]), w.width))
        x = w.Add(x, w.feed_forward(normalised(x)))
    return w.finish(normalised(x), present)


def empty_past(model, batch=1):
    """The `past_key_values.*` of a first step."""
    shapes = {each.name: each.type.tensor_type.shape.dim for each in model.graph.output[1:]}
    return {
        name.replace("present", "past_key_values"): np.zeros((batch, n[1].dim_value, 0, n[3].dim_value), np.float32)
        for name, n in shapes.items()
    }


def steps(lengths, batch=1, first_mask=None):
    """The `input_ids` and `attention_mask` of steps of those `lengths`. `first_mask` pads the first."""
    random, mask = np.random.default_rng(1), np.ones((batch, 0), np.int64)
    for number, length in enumerate(lengths):
        new = np.ones((batch, length), np.int64) if number or first_mask is None else first_mask
        mask = np.concatenate([mask, new], 1)
        yield {"input_ids": random.integers(0, VOCABULARY, (batch, length)), "attention_mask": mask}


def run_steps(model, run, feeds):
    """Each step's outputs in order, from a function `run` of all the inputs that gives them. The cache is fed back."""
    past, results = None, []
    for step in feeds:
        past = past or empty_past(model, len(step["input_ids"]))
        results.append(list(run(step | past)))
        past = dict(zip(past, results[-1][1:], strict=True))
    return results
