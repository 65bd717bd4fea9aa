"""Writes a small streaming model and some frames for it: `python chirp.py MODEL.tflite FRAMES`.

The model has the shape of microWakeWord's. It takes one frame of a spectrum, keeps the frames before it in a resource
variable, and gives a probability from 0 to 255. It wakes on a tone that rises through all the bands.
"""

import sys
from pathlib import Path

import flatbuffers
import numpy as np
import tflite

BANDS = 8
LOUD = 100
builder = flatbuffers.Builder()


def table(kind, **fields):
    """Strings, arrays and lists of tables are stored first, as FlatBuffers asks."""
    stored = {name: store(value) for name, value in fields.items()}
    getattr(tflite, f"{kind}Start")(builder)
    for name, value in stored.items():
        getattr(tflite, f"{kind}Add{name}")(builder, value)
    return getattr(tflite, f"{kind}End")(builder)


def store(value):
    if isinstance(value, list):
        builder.StartVector(4, len(value), 4)
        for offset in value[::-1]:
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    return builder.CreateString(value) if isinstance(value, str) else value


buffers, codes = [table("Buffer")], []


class Graph:
    def __init__(self):
        self.tensors, self.operators = [], []

    def tensor(self, name, shape, type="INT8", scale=1 / LOUD, zero_point=0, data=None):
        fields = {"Name": name, "Shape": np.int32(shape), "Type": getattr(tflite.TensorType, type)}
        if data is not None:
            buffers.append(table("Buffer", Data=data.reshape(-1).view(np.uint8)))
            fields["Buffer"] = len(buffers) - 1
        quantization = table("QuantizationParameters", Scale=np.float32([scale]), ZeroPoint=np.int64([zero_point]))
        self.tensors.append(table("Tensor", Quantization=quantization, **fields))
        return len(self.tensors) - 1

    def constant(self, name, data, **quantization):
        return self.tensor(name, data.shape, data.dtype.name.upper(), data=data, **quantization)

    def op(self, kind, inputs, *outputs, **options):
        code, name = getattr(tflite.BuiltinOperator, kind), kind.title().replace("_", "") + "Options"
        codes.append(table("OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code))
        fields = {"OpcodeIndex": len(codes) - 1, "Inputs": np.int32(inputs), "Outputs": np.int32(outputs)}
        if options:
            fields |= {
                "BuiltinOptionsType": getattr(tflite.BuiltinOptions, name),
                "BuiltinOptions": table(name, **options),
            }
        self.operators.append(table("Operator", **fields))
        return outputs[0] if outputs else None

    def history(self):
        return self.op("VAR_HANDLE", [], self.tensor("handle", [], "RESOURCE"), SharedName="history")

    def finished(self, inputs, outputs):
        ends = {"Inputs": np.int32(inputs), "Outputs": np.int32(outputs)}
        return table("SubGraph", Tensors=self.tensors, Operators=self.operators, **ends)


def model():
    first, main, kept = Graph(), Graph(), (1, BANDS - 1, BANDS)
    first.op("ASSIGN_VARIABLE", [first.history(), first.constant("silence", np.zeros(kept, np.int8))])

    main.op("CALL_ONCE", [], InitSubgraphIndex=1)
    frame, history = main.tensor("frame", (1, 1, BANDS)), main.history()
    past = main.op("READ_VARIABLE", [history], main.tensor("past", kept))
    window = main.op("CONCATENATION", [past, frame], main.tensor("window", (1, BANDS, BANDS)), Axis=1)
    bounds = main.constant("start", np.int32([0, 1, 0])), main.constant("size", np.int32(kept))
    main.op("ASSIGN_VARIABLE", [history, main.op("SLICE", [window, *bounds], main.tensor("latest", kept))])

    # Each frame counts for its own band and against the others. With six of the eight in place, the odds are even.
    rising = main.constant("rising", np.int8(np.eye(BANDS) * 120 - 15).reshape(1, -1), scale=1 / 50)
    threshold = main.constant("threshold", np.int32([-6 * 105 * LOUD]), scale=1 / 50 / LOUD)
    score = main.op(
        "FULLY_CONNECTED", [window, rising, threshold], main.tensor("score", (1, 1), scale=1 / 8), KeepNumDims=False
    )
    share = main.op("LOGISTIC", [score], main.tensor("share", (1, 1), scale=1 / 256, zero_point=-128))
    probability = main.op("QUANTIZE", [share], main.tensor("probability", (1, 1), "UINT8", 1 / 256))

    graphs = [main.finished([frame], [probability]), first.finished([], [])]
    builder.Finish(table("Model", Version=3, OperatorCodes=codes, Subgraphs=graphs, Buffers=buffers), b"TFL3")
    return builder.Output()


def frames():
    """A falling tone and then a rising one, in noise."""
    pause, rising = np.zeros((3, BANDS)), np.eye(BANDS) * LOUD
    tones = np.concatenate([pause, rising[::-1], pause, rising, pause])
    return (tones + np.random.default_rng(0).integers(-9, 10, tones.shape)).astype(np.int8).tobytes()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_bytes(model())
    Path(sys.argv[2]).write_bytes(frames())
