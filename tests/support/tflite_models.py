"""Writes small `.tflite` models for tests, and runs them in TFLite Micro."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

flatbuffers = pytest.importorskip("flatbuffers", reason="needs the 'tflite' extra")
flexbuffers = pytest.importorskip("flatbuffers.flexbuffers", reason="needs the 'tflite' extra")
tflite = pytest.importorskip("tflite", reason="needs the 'tflite' extra")
tflite_files = pytest.importorskip("benchmarks.tflite_files", reason="needs the 'tflite' extra")

ENUMS = {
    "Padding": tflite.Padding,
    "FusedActivationFunction": tflite.ActivationFunctionType,
    "Mode": tflite.MirrorPadMode,
    "OutputType": tflite.TensorType,
}
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D", "MAX_POOL_2D": "Pool2D", "L2_POOL_2D": "Pool2D", "L2_NORMALIZATION": "L2Norm",
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_PROD"], "Reducer"),
}  # fmt: skip
"""Where the name of an operator's options isn't its own."""
OPTION_TABLES = {name.removesuffix("Options").upper(): name for name in vars(tflite.BuiltinOptions)}


@dataclass(eq=False)
class Tensor:
    name: str
    shape: tuple
    dtype: type
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    data: object = None
    signature: tuple = ()
    is_variable: bool = False
    stored_as: str = ""
    """The file's type, where NumPy has none: "INT4" or "RESOURCE"."""
    sample: object = None
    """Gives random values for an input that may not hold just any."""
    sparsity: tuple = ()
    """The traversal order, the block map, and for each level its size or its segments and indices."""


@dataclass
class Model:
    """Tensors are `dtype` unless they say otherwise; narrow integers get a random scale and zero point."""

    dtype: type = np.int8
    seed: int = 0
    tensors: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    operators: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    code_fields: tuple = ("DeprecatedBuiltinCode", "BuiltinCode")
    subgraphs: list = field(default_factory=list)
    """The others of the file, from number 1 on."""
    signatures: dict = field(default_factory=dict)
    """By key: the number of a subgraph, and its inputs and outputs by name."""

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)

    def tensor(self, shape, dtype=None, scale=None, zero_point=None, **rest):
        dtype = dtype or self.dtype
        if dtype in (np.int8, np.uint8):
            scale = self.random.uniform(0.02, 0.08) if scale is None else scale
            zero_point = int(self.random.integers(168)) + np.iinfo(dtype).min if zero_point is None else zero_point
        elif dtype == np.int16 and scale is None:
            scale = self.random.uniform(0.02, 0.08) / 256
        name = rest.pop("name", f"t{len(self.tensors)}")
        self.tensors.append(Tensor(name, tuple(shape), dtype, scale, zero_point or 0, **rest))
        return self.tensors[-1]

    def like(self, x, shape=None):
        return self.tensor(x.shape if shape is None else shape, x.dtype, x.scale, x.zero_point)

    def input(self, shape, *arguments, **rest):
        self.inputs.append(self.tensor(shape, *arguments, **rest))
        return self.inputs[-1]

    def constant(self, data, **rest):
        return self.tensor(data.shape, data.dtype.type, data=data, **rest)

    def integers(self, values):
        return self.constant(np.array(values, np.int32))

    def op(self, kind, inputs, output, **options):
        self.operators.append((kind, inputs, output, options))
        return output

    def subgraph(self):
        """Gives its number too."""
        self.subgraphs.append(Model(self.dtype, int(self.random.integers(1 << 30))))
        return len(self.subgraphs), self.subgraphs[-1]

    def handle(self, name):
        return self.op("VAR_HANDLE", [], self.tensor((), np.int32, stored_as="RESOURCE"), SharedName=name, Container="")

    def weights(self, shape, spread, axis=0, per_channel=False, dtype=None):
        """Random numbers of about `spread`."""
        dtype = dtype or (np.int8 if self.dtype == np.int16 else self.dtype)
        if dtype == np.float32:
            return self.constant(self.sample(shape) * np.float32(spread))
        scale = self.random.uniform(0.5, 1.5, shape[axis] if per_channel else 1) * spread / 150
        if dtype == np.uint8:
            return self.constant(self.sample(shape), scale=scale[:1], zero_point=120)
        if dtype == "INT4":
            data = self.sample(shape, np.int8) >> 4
            return self.constant(data, scale=scale * 16, zero_point=0, axis=axis, stored_as=dtype)
        data = self.sample(shape, dtype).clip(-np.iinfo(dtype).max)
        return self.constant(data, scale=scale / (256 if dtype == np.int16 else 1), zero_point=0, axis=axis)

    def bias(self, count, x, weights, dtype=True):
        if self.dtype == np.float32:
            return self.constant(self.sample([count]))
        dtype = dtype if dtype is not True else np.int64 if self.dtype == np.int16 else np.int32
        most = 9000 * 256 if self.dtype == np.int16 else 9000
        return self.constant(self.random.integers(-most, most, count, dtype), scale=weights.scale * x.scale)

    def layer(self, kind, x, weight_shape, shape, axis, bias, per_channel, gain, weights=None, **options):
        """Random weights, scaled so that the outputs spread over their range."""
        y, channels = self.tensor(shape), weight_shape[axis]
        spread = gain / np.sqrt(np.prod(weight_shape) / channels)
        spread = spread * y.scale / x.scale if y.scale else spread
        weights = self.weights(weight_shape, spread, axis, per_channel, weights)
        offsets = self.bias(channels, x, weights, bias or True)
        return self.op(kind, [x, weights, offsets if bias else None], y, **options)

    def conv(self, x, outputs, window=(3, 3), *, groups=1, depthwise=False, bias=True, per_channel=True, gain=1, **how):
        stored = how.pop("weights", None)
        sizes, options = _window(x, window, **how)
        shape = (x.shape[0], *sizes, outputs)
        if depthwise:
            options["DepthMultiplier"] = outputs // x.shape[3]
            kind, weights, axis = "DEPTHWISE_CONV_2D", (1, *window, outputs), 3
        else:
            kind, weights, axis = "CONV_2D", (outputs, *window, x.shape[3] // groups), 0
        return self.layer(kind, x, weights, shape, axis, bias, per_channel, gain, stored, **options)

    def dense(self, x, outputs, *, bias=True, per_channel=False, gain=1, activation="NONE", keep=False, **options):
        shape = (*x.shape[:-1], outputs) if keep else (int(np.prod(x.shape[:-1])), outputs)
        options |= {"FusedActivationFunction": activation, "KeepNumDims": keep}
        return self.layer("FULLY_CONNECTED", x, (outputs, x.shape[-1]), shape, 0, bias, per_channel, gain, **options)

    def pool(self, kind, x, window, **how):
        sizes, options = _window(x, window, **how)
        del options["DilationHFactor"], options["DilationWFactor"]
        y = self.like(x, (x.shape[0], *sizes, x.shape[3]))
        return self.op(kind, [x], y, FilterHeight=window[0], FilterWidth=window[1], **options)

    def binary(self, kind, a, b, activation="NONE", **rest):
        y = self.tensor(np.broadcast_shapes(a.shape, b.shape), **rest)
        return self.op(kind, [a, b], y, FusedActivationFunction=activation)

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, self.integers(shape)], self.like(x, np.empty(x.shape).reshape(shape).shape))

    def fraction(self, kind, x, **options):
        """SOFTMAX and LOGISTIC, whose integer outputs have a fixed scale."""
        fixed = {np.int8: (2**-8, -128), np.uint8: (2**-8, 0), np.int16: (2**-15, 0)}
        return self.op(kind, [x], self.tensor(x.shape, x.dtype, *fixed.get(x.dtype, ())), **options)

    def sample(self, shape, dtype=None):
        dtype = dtype or self.dtype
        if np.issubdtype(dtype, np.floating):
            return self.random.normal(size=shape).astype(dtype)
        if dtype == np.bool_:
            return self.random.random(shape) < 0.5
        if dtype in (np.int32, np.int64):
            return self.random.integers(-1000, 1000, shape, dtype)
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def sample_inputs(self):
        samples = (x.sample() if x.sample else self.sample(x.shape, x.dtype) for x in self.inputs)
        return {x.name: np.asarray(sample, x.dtype) for x, sample in zip(self.inputs, samples, strict=True)}

    @property
    def results(self):
        return self.outputs or listed(self.operators[-1][2])

    def save(self, path):
        Path(path).write_bytes(_Writer(self).content())
        return path


def listed(outputs):
    return outputs if isinstance(outputs, list) else [outputs]


def _window(x, window, strides=(1, 1), dilations=(1, 1), padding="SAME", activation="NONE"):
    spans = [1 if padding == "SAME" else (taps - 1) * apart + 1 for taps, apart in zip(window, dilations, strict=True)]
    sizes = [(size - span) // stride + 1 for size, span, stride in zip(x.shape[1:3], spans, strides, strict=True)]
    names = ("StrideH", "StrideW", "DilationHFactor", "DilationWFactor", "Padding", "FusedActivationFunction")
    return sizes, dict(zip(names, (*strides, *dilations, padding, activation), strict=True))


class _Writer:
    def __init__(self, model):
        self.model = model
        self.graph, self.codes, self.buffers = model, [], [None]
        self.builder = flatbuffers.Builder()

    def table(self, kind, **fields):
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return getattr(tflite, f"{kind}End")(self.builder)

    def numbers(self, values, dtype=np.int32):
        return self.builder.CreateNumpyVector(np.array(values, dtype).reshape(-1))

    def tables(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def indices(self, tensors):
        return self.numbers([-1 if x is None else self.graph.tensors.index(x) for x in tensors])

    def sparsity(self, order, blocks, levels):
        def level(given):
            if isinstance(given, int):
                return self.table("DimensionMetadata", DenseSize=given)
            segments = self.table("Int32Vector", Values=self.numbers(given[0]))
            indices = self.table("Uint8Vector", Values=self.numbers(given[1], np.uint8))
            kinds = {"ArraySegmentsType": 1, "ArrayIndicesType": 3}
            return self.table("DimensionMetadata", Format=1, ArraySegments=segments, ArrayIndices=indices, **kinds)

        lists = {"TraversalOrder": self.numbers(order), "BlockMap": self.numbers(blocks)}
        return self.table("SparsityParameters", DimMetadata=self.tables(list(map(level, levels))), **lists)

    def tensor(self, x):
        quantization, data = None, x.data
        if x.stored_as == "INT4":
            halves = np.append(data, np.int8([0] * (data.size % 2))) & 15
            data = halves[::2] | halves[1::2] << 4
        self.buffers.append(data)
        if x.scale is not None:
            quantization = self.table(
                "QuantizationParameters",
                Scale=self.numbers(x.scale, np.float32),
                ZeroPoint=self.numbers(
                    x.zero_point if isinstance(x.zero_point, list) else [x.zero_point] * np.size(x.scale), np.int64
                ),
                QuantizedDimension=x.axis,
            )
        return self.table(
            "Tensor",
            Shape=self.numbers(x.shape),
            ShapeSignature=self.numbers(x.signature) if x.signature else None,
            Type=getattr(tflite.TensorType, x.stored_as or np.dtype(x.dtype).name.upper()),
            Buffer=len(self.buffers) - 1,
            Sparsity=self.sparsity(*x.sparsity) if x.sparsity else None,
            Name=self.builder.CreateString(x.name),
            Quantization=quantization,
            IsVariable=x.is_variable,
        )

    def buffer(self, data):
        if data is None:
            return self.table("Buffer")
        self.builder.Prep(16, data.nbytes)
        return self.table("Buffer", Data=self.numbers(np.frombuffer(data.tobytes(), np.uint8), np.uint8))

    def operator(self, kind, inputs, output, options):
        def encoded(name, value):
            if name in ENUMS:
                return getattr(ENUMS[name], value)
            if isinstance(value, str):
                return self.builder.CreateString(value)
            return self.numbers(value) if isinstance(value, list) else value

        extra = {}
        self.codes.append(kind)
        if options and not hasattr(tflite.BuiltinOperator, kind):
            extra["CustomOptions"] = self.numbers(list(options.get("raw") or flexbuffers.Dumps(options)), np.uint8)
        elif options:
            name = OPTION_TABLES[OPTIONS.get(kind, kind).replace("_", "").upper()]
            extra["BuiltinOptions"] = self.table(name, **{key: encoded(key, value) for key, value in options.items()})
            extra["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, name)
        ends = {"Inputs": self.indices(inputs), "Outputs": self.indices(listed(output))}
        return self.table("Operator", OpcodeIndex=len(self.codes) - 1, **ends, **extra)

    def code(self, kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        custom = self.builder.CreateString(kind) if number == tflite.BuiltinOperator.CUSTOM else None
        fields = {"DeprecatedBuiltinCode": min(number, 127), "BuiltinCode": number}
        return self.table("OperatorCode", CustomCode=custom, **{name: fields[name] for name in self.model.code_fields})

    def signature(self, key, index, inputs, outputs):
        tensors = [self.model, *self.model.subgraphs][index].tensors

        def port(name, x):
            return self.table("TensorMap", Name=self.builder.CreateString(name), TensorIndex=tensors.index(x))

        inputs, outputs = (self.tables([port(*pair) for pair in side.items()]) for side in (inputs, outputs))
        key = self.builder.CreateString(key)
        return self.table("SignatureDef", Inputs=inputs, Outputs=outputs, SignatureKey=key, SubgraphIndex=index)

    def subgraph(self, model):
        self.graph = model
        return self.table(
            "SubGraph",
            Tensors=self.tables(list(map(self.tensor, model.tensors))),
            Inputs=self.indices(model.inputs),
            Outputs=self.indices(model.results),
            Operators=self.tables([self.operator(*op) for op in model.operators]),
        )

    def content(self):
        model = self.model
        graphs = list(map(self.subgraph, (model, *model.subgraphs)))
        root = self.table(
            "Model",
            Version=3,
            OperatorCodes=self.tables(list(map(self.code, self.codes))),
            Subgraphs=self.tables(graphs),
            Buffers=self.tables(list(map(self.buffer, self.buffers))),
            SignatureDefs=self.tables([self.signature(key, *rest) for key, rest in model.signatures.items()]),
        )
        self.builder.Finish(root, b"TFL3")
        return bytes(self.builder.Output())


def micro(path, outputs=None):
    """A function from a model's inputs to the list of its first `outputs` in TFLite Micro."""
    pytest.importorskip("tflite_micro", reason="needs 'tflite-micro'")
    run = tflite_files.micro(Path(path))
    return lambda *inputs: run(*inputs)[:outputs]


def litert(path, resolver="BUILTIN_REF"):
    """The same for LiteRT, by default with its reference kernels."""
    pytest.importorskip("ai_edge_litert", reason="needs 'ai-edge-litert'")
    return tflite_files.litert(path, resolver)


def assert_same(got, wanted):
    for actual, expected in zip(got, wanted, strict=True):
        if expected.dtype == np.float32:
            np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max(), rtol=0, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def mlperf_model(name):
    path = Path(os.environ.get("IR_TEST_DATA", "")) / "mlperf-tiny" / f"{name}.tflite"
    if not path.is_file():
        pytest.skip(f"needs mlperf-tiny/{name}.tflite in the folder that IR_TEST_DATA names")
    return path
