"""A plug-in with the custom op of MediaPipe's segmentation models.

ir-run selfie_segmentation.tflite --plugin examples/mediapipe_ops.py --random-inputs
"""

import struct

from ir import api
from ir.api import nn


class TransposedConvolution(api.CustomOp):
    """Only for a window as large as the strides, where each input pixel gives a block of the output by itself."""

    name = "Convolution2DTransposeBias"

    def convert(self, build, x, weights, bias):
        _, across, down = struct.unpack_from("<3i", self.options)  # The padding, and the strides.
        (batch, height, width, _), (channels, rows, columns, depth) = x.shape, weights.shape
        if (rows, columns) != (down, across):
            raise api.Error(f"a window of {rows} x {columns} must have those strides, not {down} x {across}")
        matrix = build(nn.Transpose, weights, permutation=(3, 1, 2, 0))
        blocks = build(nn.MatMul, x, build(nn.Reshape, matrix, shape=(depth, rows * columns * channels)))
        blocks = build(nn.Reshape, blocks, shape=(batch, height, width, rows, columns, channels))
        image = build(nn.Transpose, build(nn.Add, blocks, bias), permutation=(0, 1, 3, 2, 4, 5))
        return build(nn.Reshape, image, shape=(batch, height * rows, width * columns, channels))
