"""Runs int8 layers on Arm's CMSIS-NN, whose sources it builds with the model.

ir-compile model.tflite --name model -o build --plugin examples/cmsis_nn.py \
    --target '{"kind": "composite", "host": "cortex-m55", "devices": [{"kind": "cmsis_nn", "path": "CMSIS-NN"}]}'
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ir import api
from ir.api import CHANNELS_LAST, nn, types

SOURCES = {
    "BasicMath": "elementwise_add_s8",
    "Convolution": "convolve_s8 convolve_1x1_s8 convolve_1x1_s8_fast convolve_1_x_n_s8 convolve_wrapper_s8 "
    "convolve_get_buffer_sizes_s8 depthwise_conv_s8 depthwise_conv_s8_opt depthwise_conv_3x3_s8 "
    "depthwise_conv_wrapper_s8 depthwise_conv_get_buffer_sizes_s8 nn_mat_mult_kernel_s8_s16 "
    "nn_mat_mult_kernel_row_offset_s8_s16",
    "FullyConnected": "fully_connected_s8 fully_connected_per_channel_s8",
    "NNSupport": "nn_mat_mult_nt_t_s8 nn_vec_mat_mult_t_s8 nn_vec_mat_mult_t_per_ch_s8 nn_depthwise_conv_nt_t_s8 "
    "nn_mat_mul_core_1x_s8 nn_mat_mul_core_4x_s8 q7_to_q15_with_offset s8_to_s16_unordered_with_offset",
    "Pooling": "avgpool_s8 avgpool_get_buffer_sizes_s8 max_pool_s8",
    "Softmax": "softmax_s8 nn_softmax_common_s8",
    "Transpose": "transpose_s8",
}
MOST = 2**15 - 1
"""The kernels keep sizes in 16 bits."""
DEPTHWISE_BLOCK = 124
"""The channels that the depthwise kernel for MVE gathers at a time."""
OUTPUTS_LAST = api.Layout(innermost=(0,))


def check_bytes(match: api.Match) -> api.Miss | None:
    if any(value.element != types.I8 for value in (match.inputs[0], match.result)):
        return api.Miss("CMSIS-NN's kernels take i8")
    is_large = any(size > MOST for size in match.inputs[0].shape + match.result.shape)
    return api.Miss(f"it has a size above {MOST}") if is_large else None


def check_window(match: api.Match) -> api.Miss | None:
    op = match.find(nn.Windowed)
    assert op is not None
    if len(op.window) != 2:
        return api.Miss("CMSIS-NN's windows have two axes")
    for before, after, taps, apart in zip(op.pads, op.pads[2:], op.window, op.dilations, strict=False):
        if not before <= after <= min(before + 1, (taps - 1) * apart):
            return api.Miss("it is not padded as TFLite pads")
    is_dilated_pool = isinstance(op, nn.Pool) and max(op.dilations) > 1
    return api.Miss("CMSIS-NN's pools have no dilation") if is_dilated_pool else check_bytes(match)


def check_layer(match: api.Match) -> api.Miss | None:
    layer, root = match.ops[0], match.root
    assert isinstance(root, nn.Requantize)
    if any(value.constant is None for value in match.inputs[1:]) or match.inputs[1].element != types.I8:
        return api.Miss("its weights must be constant i8")
    if root.rounding != "double" or root.input_zero_point:
        return api.Miss("CMSIS-NN rounds as TFLite does")
    channels = (match.result.shape[1], 1, 1) if isinstance(layer, nn.Conv) else match.result.shape[-1:]
    per_channel = [value for value in match.inputs[len(layer.operands) :] if value.shaped.count > 1]
    if layer.result.shape != match.result.shape or any(
        each.shape[-len(channels) :] != channels or each.shaped.count != channels[0] for each in per_channel
    ):
        return api.Miss("its bias and scales must have one number, or one for each channel")
    if isinstance(layer, nn.Conv):
        return check_window(match)
    return check_bytes(match) if len(match.inputs[1].shape) == 2 else api.Miss("its weights must be one matrix")


def check_depthwise(match: api.Match) -> api.Miss | None:
    conv = match.find(nn.Conv)
    assert conv is not None
    return check_layer(match) if conv.groups == conv.x.shape[1] > 1 else api.Miss("it is not depthwise")


def check_add(match: api.Match) -> api.Miss | None:
    add = match.root
    assert isinstance(add, nn.QuantizedAdd)
    if add.subtract or add.a.shape != add.b.shape:
        return api.Miss("CMSIS-NN only adds tensors of one shape")
    is_image = len(add.y.shape) == 4
    return check_bytes(match) if is_image == (match.name == "add_images") else api.Miss("it has another rank")


def check_softmax(match: api.Match) -> api.Miss | None:
    softmax = match.root
    assert isinstance(softmax, nn.QuantizedSoftmax)
    if softmax.scale is None or softmax.scale < 2**-26:
        return api.Miss("it has no scale that CMSIS-NN can use")
    return api.Miss("its sum may overflow") if softmax.x.shape[-1] > 511 else check_bytes(match)


def struct(kind: str, *fields: object) -> str:
    """A pointer to one of the library's structs. A tuple is a struct inside it."""

    def braced(given: object) -> str:
        return "{" + ", ".join(map(braced, given)) + "}" if isinstance(given, tuple) else str(given)

    return f"&(cmsis_nn_{kind}){braced(fields)}"


def dims(buffer: api.Buffer) -> str:
    return struct("dims", *buffer.type.shape)


def window(op: nn.Windowed) -> tuple[tuple[int, ...], ...]:
    """The strides and the padding, each as a width and a height."""
    return op.strides[::-1], op.pads[1::-1]


class Calls:
    """Each method gives the function and the arguments for a step of the pattern with its name."""

    def __init__(self, region: api.Region, step: api.Step, number: int) -> None:
        self.region, self.step, self.number = region, step, number
        self.x, self.y = step.buffer(0), step.buffer(-1)

    def context(self, size: int) -> str:
        memory = self.region.scratch(size, live=(self.number, self.number)).c_argument if size else "NULL"
        return struct("context", memory, size)

    def per_channel(self, value: api.Value | None, count: int) -> str:
        """Zeros where there is no value: a convolution with groups crashes on a null bias."""
        numbers = np.asarray(value.constant if value else 0, np.int32)
        return f"(int32_t *){self.region.constant(np.resize(numbers, count)).c_argument}"

    def convolution(self, conv: nn.Conv, scratch: int, kind: str, *multiplier: int) -> list[str]:
        root, weights, outputs = self.step.root, self.step.buffer(1), conv.y.shape[1]
        assert isinstance(root, nn.Requantize)
        geometry = (*window(conv), conv.dilations[::-1])
        return [
            self.context(scratch),
            struct(kind, -conv.zero_point, root.zero_point, *multiplier, *geometry, root.bounds),
            struct("per_channel_quant_params", *(self.per_channel(each, outputs) for each in (root.scale, root.shift))),
            *(part for buffer in (self.x, weights) for part in (dims(buffer), buffer.c_argument)),
            struct("dims", 1, 1, 1, outputs),
            self.per_channel(conv.bias, outputs),
        ]

    def conv(self, conv: nn.Conv) -> list[str]:
        depth, output = conv.x.shape[1] * math.prod(conv.window), [dims(self.y), self.y.c_argument]
        if conv.window == conv.dilations == (1, 1) and conv.groups == 1:
            return ["arm_convolve_wrapper_s8", *self.convolution(conv, 0, "conv_params"), *output]
        granule = 16 if self.region.machine.has_mve else 4
        scratch = 4 * granule * math.ceil(depth / granule)
        return ["arm_convolve_s8", *self.convolution(conv, scratch, "conv_params"), "NULL", *output]

    def depthwise(self, conv: nn.Conv) -> list[str]:
        (batch, channels, *_), machine = conv.x.shape, self.region.machine
        multiplier, per_tap = conv.y.shape[1] // channels, 0
        if (batch, multiplier, *conv.dilations) == (1, 1, 1, 1):
            if machine.has_mve:
                per_tap = 4 * DEPTHWISE_BLOCK
            elif machine.has_dsp and not (conv.window == (3, 3) and max(conv.pads[:2]) <= 1):
                per_tap = 2 * channels
        arguments = self.convolution(conv, per_tap * math.prod(conv.window), "dw_conv_params", multiplier)
        return ["arm_depthwise_conv_wrapper_s8", *arguments, dims(self.y), self.y.c_argument]

    def dense(self, product: nn.MatMul) -> list[str]:
        root, (depth, outputs) = self.step.root, product.b.shape
        assert isinstance(root, nn.Requantize) and root.shift is not None
        bias, context = self.step.inputs[2] if self.step.find(nn.Add) else None, self.context(0)
        if self.region.machine.has_mve:
            # This kernel takes the bias and the zero point's share of each sum as one number.
            share = -product.zero_point * np.asarray(product.b.constant).sum(0, dtype=np.int32)
            sums = self.region.constant(share + np.resize(np.asarray(bias.constant), outputs) if bias else share)
            bias, context = None, struct("context", f"(void *){sums.c_argument}", sums.type.byte_size)
        factors = [np.asarray(each.constant) for each in (root.scale, root.shift)]
        if all(each.size == 1 for each in factors):
            function, scales = "", struct("per_tensor_quant_params", *(each.item() for each in factors))
        else:
            arrays = (self.per_channel(each, outputs) for each in (root.scale, root.shift))
            function, scales = "_per_channel", struct("per_channel_quant_params", *arrays)
        rows = product.a.shaped.count // depth
        return [
            f"arm_fully_connected{function}_s8",
            *(context, struct("fc_params", -product.zero_point, 0, root.zero_point, root.bounds), scales),
            *(struct("dims", rows, 1, 1, depth), self.x.c_argument),
            *(struct("dims", depth, 1, 1, outputs), self.step.buffer(1).c_argument),
            *(struct("dims", 1, 1, 1, outputs), self.per_channel(bias, outputs) if bias else "NULL"),
            *(struct("dims", rows, 1, 1, outputs), self.y.c_argument),
        ]

    def pool(self, pool: nn.Pool) -> list[str]:
        is_max, machine = isinstance(pool, nn.MaxPool), self.region.machine
        has_sums = not is_max and machine.has_dsp and not machine.has_mve
        return [
            "arm_max_pool_s8" if is_max else "arm_avgpool_s8",
            *(self.context(4 * pool.x.shape[1] * has_sums), struct("pool_params", *window(pool), (-128, 127))),
            *(dims(self.x), self.x.c_argument, struct("dims", 1, *pool.window, 1), dims(self.y), self.y.c_argument),
        ]

    def add(self, add: nn.QuantizedAdd) -> list[object]:
        for_a, for_b, for_sum = ((multiplier, -shift) for multiplier, shift in add.factors)
        return [
            *("arm_elementwise_add_s8", self.x.c_argument, self.step.buffer(1).c_argument),
            *(-add.a_zero_point, *for_a, -add.b_zero_point, *for_b, 20),
            *(self.y.c_argument, add.zero_point, *for_sum, *add.bounds, add.y.shaped.count),
        ]

    add_images = add

    def softmax(self, softmax: nn.QuantizedSoftmax) -> list[object]:
        assert softmax.scale is not None
        # The exponential's argument has 5 bits before the point, and 26 after it.
        fraction, shift = math.frexp(min(softmax.scale * 2**26, 2**31 - 1))
        multiplier, radius = min(math.floor(fraction * 2**31 + 0.5), 2**31 - 1), (31 << 26) >> shift
        rows, size = math.prod(softmax.x.shape[:-1]), softmax.x.shape[-1]
        return ["arm_softmax_s8", self.x.c_argument, rows, size, multiplier, shift, -radius, self.y.c_argument]


@dataclass(frozen=True)
class CmsisNn(api.Backend):
    """Int8 layers on Arm's CMSIS-NN."""

    path: Path = Path("CMSIS-NN")
    """The library's folder, which holds `Include` and `Source`."""

    name = "cmsis_nn"
    stepwise = True
    precision = types.I8
    quantization = api.Quantization(fixed_point=True)
    patterns = (
        api.pattern(
            "depthwise",
            nn.Requantize,
            nn.Conv,
            check=check_depthwise,
            layouts={"x": CHANNELS_LAST, "weights": OUTPUTS_LAST, "result": CHANNELS_LAST},
        ),
        api.pattern("conv", nn.Requantize, nn.Conv, check=check_layer, layouts=CHANNELS_LAST),
        api.pattern(
            "dense", nn.Requantize, api.optional(nn.Add), nn.MatMul, check=check_layer, layouts={"b": OUTPUTS_LAST}
        ),
        api.pattern("pool", nn.QuantizedAveragePool | nn.MaxPool, check=check_window, layouts=CHANNELS_LAST),
        api.pattern("add_images", nn.QuantizedAdd, check=check_add, layouts=CHANNELS_LAST),
        api.pattern("add", nn.QuantizedAdd, check=check_add),
        api.pattern("softmax", nn.QuantizedSoftmax, check=check_softmax),
    )

    def missing(self) -> str | None:
        if not (self.path / "Include" / "arm_nnfunctions.h").is_file():
            return f"'{self.path}' is not a copy of ARM-software/CMSIS-NN: name one with the option 'path'"
        return None

    def codegen(self, region: api.Region) -> api.Artifact:
        if reason := self.missing():
            raise api.Error(reason)
        lines = []
        for number, step in enumerate(region.steps):
            function, *arguments = getattr(Calls(region, step, number), step.name)(step.ops[0])
            call = f"{function}({', '.join(map(str, arguments))})"
            status = region.failure(step.ops[0], f"{function} has refused its arguments")
            lines.append(f"{call};" if step.name == "softmax" else f"if ({call}) return {status};")
        folders = [self.path / "Include", self.path / "Source"]
        files = [f"{folder}Functions/arm_{name}.c" for folder, names in SOURCES.items() for name in names.split()]
        library = api.CSource(
            "", includes=files, include_dirs=folders, flags=["-ffunction-sections", "-fno-strict-aliasing"]
        )
        return api.CSource(
            region.c_function(lines), includes=["arm_nnfunctions.h"], include_dirs=folders, needs=[library]
        )
