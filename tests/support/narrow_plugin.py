"""A back end with narrow claims, as a microcontroller's library has. Its option `fault` plants a mistake."""

from dataclasses import dataclass

import numpy as np

from ir import api
from ir.api import nn, types

MOST_CHANNELS = 48


def fits_layer(match):
    conv, scaling = match.ops
    if conv.x.element != types.I8 or conv.weights.element != types.I8 or match.result.element != types.I8:
        return api.Miss("only int8")
    if len(conv.x.shape) != 4 or conv.x.shape[0] != 1:
        return api.Miss("only one image")
    if any(value.constant is None for value in match.inputs[1:]) or conv.bias is None:
        return api.Miss("it needs constant weights, bias and scales")
    if scaling.rounding != "double" or scaling.scale.shape != (conv.y.shape[1], 1, 1):
        return api.Miss("it needs fixed-point scales, one for each channel")
    if conv.x.shape[1] % 4 or conv.x.shape[1] > MOST_CHANNELS:
        return api.Miss("the channels must fill whole words, and be few")
    if conv.groups > 1 and (
        conv.groups != conv.x.shape[1] or conv.y.shape[1] != conv.groups or max(conv.dilations) > 1
    ):
        return api.Miss("with groups, it must be a plain depthwise convolution")
    return None


def fits_pool(match):
    is_fit = match.result.element == types.F32 and len(match.result.shape) == 4 and match.root.kernel_shape == (3, 3)
    return None if is_fit else api.Miss("only 3 x 3, on f32")


def fits_product(match):
    (a, b), is_float = match.inputs, match.result.element == types.F32
    return None if is_float and a.shape[-1] == 96 and b.shape == (96, 40) else api.Miss("it is built for one layer")


def altered(op, **attributes):
    copy = op.clone()
    for name, value in attributes.items():
        setattr(copy, name, value)
    return copy


def evaluate(fault, op, *arrays):
    if isinstance(op, nn.Conv):
        x, weights, bias = arrays
        if fault == "depthwise_axes" and op.groups > 1:
            arrays = x, weights.swapaxes(2, 3).reshape(weights.shape), bias
        if fault == "oblong_depthwise" and op.groups > 1 and op.window[0] != op.window[1]:
            arrays = x, weights[:, :, ::-1, ::-1], bias
        if fault == "pads":
            op = altered(op, pads=op.pads[2:] + op.pads[:2])
        if fault == "zero_point" and op.zero_point == -128:
            op = altered(op, zero_point=-127)
    if isinstance(op, nn.Requantize) and fault == "high":
        op = altered(op, high=None)
    if isinstance(op, nn.AveragePool) and fault == "count_include_pad":
        op = altered(op, count_include_pad=False)
    return op.evaluate(*arrays) + (isinstance(op, nn.MatMul) and fault == "product")


@dataclass(frozen=True)
class Narrow(api.Backend):
    fault: str = ""

    name = "narrow"

    @property
    def patterns(self):
        """The search for a pattern takes time, so there is only the one that has the fault."""
        if self.fault == "product":
            return (api.pattern("product", nn.MatMul, check=fits_product),)
        if self.fault == "count_include_pad":
            return (api.pattern("pool", nn.AveragePool, check=fits_pool),)
        return (api.pattern("layer", nn.Requantize, nn.Conv, check=fits_layer),)

    def codegen(self, region):
        def run(*arguments):
            arrays = dict(zip(region.inputs, arguments, strict=False))
            for op in region.ops:
                operands = (arrays.get(value, value.constant) for value in op.operands)
                arrays[op.result] = evaluate(self.fault, op, *operands)
            for value, output in zip(region.outputs, arguments[len(region.inputs) :], strict=True):
                np.copyto(output, arrays[value])

        return api.PythonFunction(run)
