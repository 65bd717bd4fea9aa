"""Writes small `.tflite` models for tests, and runs them in TFLite Micro."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

flatbuffers = pytest.importorskip("flatbuffers", reason="needs the 'tflite' extra")
tflite = pytest.importorskip("tflite", reason="needs the 'tflite' extra")

ENUMS = {"Padding": tflite.Padding, "FusedActivationFunction": tflite.ActivationFunctionType}
OPTIONS = {
    "ADD": "Add", "SUB": "Sub", "MUL": "Mul", "CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "FULLY_CONNECTED": "FullyConnected", "AVERAGE_POOL_2D": "Pool2D", "MAX_POOL_2D": "Pool2D", "L2_POOL_2D": "Pool2D",
    "MEAN": "Reducer", "CONCATENATION": "Concatenation", "RESHAPE": "Reshape", "SOFTMAX": "Softmax",
    "SQUEEZE": "Squeeze", "REDUCE_MAX": "Reducer", "STRIDED_SLICE": "StridedSlice", "PACK": "Pack",
}  # fmt: skip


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


@dataclass
class Model:
    """Tensors are `dtype` unless they say otherwise; int8 ones get a random scale and zero point."""

    dtype: type = np.int8
    seed: int = 0
    tensors: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    operators: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    code_fields: tuple = ("DeprecatedBuiltinCode", "BuiltinCode")
    called: tuple = ()
    """Operators of a second subgraph, on the same tensors."""

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)

    def tensor(self, shape, dtype=None, scale=None, zero_point=None, **rest):
        dtype = dtype or self.dtype
        if dtype == np.int8:
            scale = self.random.uniform(0.02, 0.08) if scale is None else scale
            zero_point = int(self.random.integers(-128, 40)) if zero_point is None else zero_point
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

    def layer(self, kind, x, weight_shape, shape, axis, bias, per_channel, gain, **options):
        """Random weights, scaled so that the outputs spread over their range."""
        y, channels = self.tensor(shape), weight_shape[axis]
        spread = gain / np.sqrt(np.prod(weight_shape) / channels)
        if self.dtype == np.int8:
            scale = self.random.uniform(0.5, 1.5, channels if per_channel else 1) * spread * y.scale / x.scale / 150
            weights = self.constant(self.sample(weight_shape).clip(-127), scale=scale, zero_point=0, axis=axis)
            offsets = self.constant(self.random.integers(-9000, 9000, channels, np.int32), scale=scale * x.scale)
        else:
            weights = self.constant(self.sample(weight_shape) * np.float32(spread))
            offsets = self.constant(self.sample([channels]))
        return self.op(kind, [x, weights, offsets if bias else None], y, **options)

    def conv(self, x, outputs, window=(3, 3), *, groups=1, depthwise=False, bias=True, per_channel=True, gain=1, **how):
        sizes, options = _window(x, window, **how)
        shape = (x.shape[0], *sizes, outputs)
        if depthwise:
            options["DepthMultiplier"] = outputs // x.shape[3]
            kind, weights, axis = "DEPTHWISE_CONV_2D", (1, *window, outputs), 3
        else:
            kind, weights, axis = "CONV_2D", (outputs, *window, x.shape[3] // groups), 0
        return self.layer(kind, x, weights, shape, axis, bias, per_channel, gain, **options)

    def dense(self, x, outputs, *, bias=True, per_channel=False, gain=1, activation="NONE", keep=False):
        shape = (*x.shape[:-1], outputs) if keep else (int(np.prod(x.shape[:-1])), outputs)
        options = {"FusedActivationFunction": activation, "KeepNumDims": keep}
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
        """SOFTMAX and LOGISTIC, whose int8 outputs have a fixed scale."""
        y = self.tensor(x.shape, scale=1 / 256, zero_point=-128) if x.dtype == np.int8 else self.like(x)
        return self.op(kind, [x], y, **options)

    def sample(self, shape, dtype=None):
        dtype = dtype or self.dtype
        if np.issubdtype(dtype, np.floating):
            return self.random.normal(size=shape).astype(dtype)
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def sample_inputs(self):
        return {x.name: self.sample(x.shape, x.dtype) for x in self.inputs}

    def save(self, path):
        Path(path).write_bytes(_Writer(self).content())
        return path


def _window(x, window, strides=(1, 1), dilations=(1, 1), padding="SAME", activation="NONE"):
    spans = [1 if padding == "SAME" else (taps - 1) * apart + 1 for taps, apart in zip(window, dilations, strict=True)]
    sizes = [(size - span) // stride + 1 for size, span, stride in zip(x.shape[1:3], spans, strides, strict=True)]
    names = ("StrideH", "StrideW", "DilationHFactor", "DilationWFactor", "Padding", "FusedActivationFunction")
    return sizes, dict(zip(names, (*strides, *dilations, padding, activation), strict=True))


class _Writer:
    def __init__(self, model):
        self.model = model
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
        return self.numbers([-1 if x is None else self.model.tensors.index(x) for x in tensors])

    def tensor(self, position, x):
        quantization = None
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
            Type=getattr(tflite.TensorType, np.dtype(x.dtype).name.upper()),
            Buffer=position + 1,
            Name=self.builder.CreateString(x.name),
            Quantization=quantization,
            IsVariable=x.is_variable,
        )

    def buffer(self, data):
        if data is None:
            return self.table("Buffer")
        self.builder.Prep(16, data.nbytes)
        return self.table("Buffer", Data=self.numbers(np.frombuffer(data.tobytes(), np.uint8), np.uint8))

    def operator(self, position, kind, inputs, output, options):
        def encoded(name, value):
            if name in ENUMS:
                return getattr(ENUMS[name], value)
            return self.numbers(value) if isinstance(value, list) else value

        extra = {}
        if kind in OPTIONS:
            name = f"{OPTIONS[kind]}Options"
            extra["BuiltinOptions"] = self.table(name, **{key: encoded(key, value) for key, value in options.items()})
            extra["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, name)
        ends = {"Inputs": self.indices(inputs), "Outputs": self.indices([output])}
        return self.table("Operator", OpcodeIndex=position, **ends, **extra)

    def code(self, kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        custom = self.builder.CreateString(kind) if number == tflite.BuiltinOperator.CUSTOM else None
        fields = {"DeprecatedBuiltinCode": min(number, 127), "BuiltinCode": number}
        return self.table("OperatorCode", CustomCode=custom, **{name: fields[name] for name in self.model.code_fields})

    def subgraph(self, operators, first_code):
        model = self.model
        return self.table(
            "SubGraph",
            Tensors=self.tables([self.tensor(*pair) for pair in enumerate(model.tensors)]),
            Inputs=self.indices(model.inputs),
            Outputs=self.indices(model.outputs or [model.operators[-1][2]]),
            Operators=self.tables([self.operator(position, *op) for position, op in enumerate(operators, first_code)]),
        )

    def content(self):
        model = self.model
        graphs = [self.subgraph(model.operators, 0)]
        if model.called:
            graphs.append(self.subgraph(model.called, len(model.operators)))
        root = self.table(
            "Model",
            Version=3,
            OperatorCodes=self.tables([self.code(op[0]) for op in (*model.operators, *model.called)]),
            Subgraphs=self.tables(graphs),
            Buffers=self.tables([self.buffer(data) for data in (None, *(x.data for x in model.tensors))]),
        )
        self.builder.Finish(root, b"TFL3")
        return bytes(self.builder.Output())


def micro(path, outputs=1):
    """A function from a model's inputs to the list of its outputs in TFLite Micro."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="needs 'tflite-micro'")
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=1 << 22)

    def run(*inputs):
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [interpreter.get_output(position).copy() for position in range(outputs)]

    return run


def mlperf_model(name):
    path = Path(os.environ.get("IR_TEST_DATA", "")) / "mlperf-tiny" / f"{name}.tflite"
    if not path.is_file():
        pytest.skip(f"needs mlperf-tiny/{name}.tflite in the folder that IR_TEST_DATA names")
    return path
