"""Every generated TFLite model, with the types in which each peer runs it."""

import numpy as np
from support.tflite_cases import BOTH
from support.tflite_litert import LITERT
from support.tflite_models import Model, listed
from support.tflite_operators import OPERATORS
from support.tflite_stateful import STATEFUL

_TYPES = {"f": np.float32, "b": np.int8, "u": np.uint8, "h": np.int16, "i": np.int32, "q": np.int64, "?": np.bool_}
_DESCRIPTIONS = BOTH | OPERATORS | STATEFUL | {name: describe for name, (describe, _) in LITERT.items()}

_IN_MICRO = {
    "f": """ceil cos exp floor neg round sin square log sqrt floor_div floor_mod space_to_batch space_to_batch_1d
        detector detector_regular detector_few""",
    "b": "softmax_to_int16 dense_int4 conv_int4 depthwise_int4 svdf_int16_memory circular_buffers logistic_255_steps",
    "h": " ".join(BOTH.keys() - {"global_maximum", "conv_amplifying"})
    + " mean_of_many logistic_power_of_two logistic_wide tanh_power_of_two",
    "?": "logical_not logical_and logical_or reduce_all equal not_equal concatenation",
    "i": "add_broadcast sub div squared_difference slices pad update filled",
    "iq": "broadcast_args maximum minimum",
    "bhu": "dequantize",
    "bh": "quantize_to_int32 dense_many dense_short_bias conv_short_bias",
    "fb": """elu hard_swish hard_swish_fine arg_max arg_min div div_signed add_n cumsum cumsum_backwards reduce_min
        l2_normalization log_softmax bilinear bilinear_corners bilinear_smaller mirror_pad mirror_pad_symmetric
        batch_to_space shuffles gather gather_batches gather_nd embedding embedding_of_bytes filled svdf stream if
        if_with_variable while while_with_variable nearest nearest_centres nearest_corners split split_v unpack reverse
        broadcast_to update computed_slice select stream_from_zero""",
    "fbh": """abs rsqrt maximum minimum leaky_relu leaky_relu_negative prelu squared_difference sum transpose_conv
        transpose_conv_valid transpose_conv_gaps batch_matmul batch_matmul_transposed dense_long_sum lstm
        lstm_time_major lstm_one_step""",
    "fbiq": "equal not_equal less less_equal greater greater_equal",
    "fbhi": "cast_to_int8 cast_to_int32 cast_to_float32 quantize_to_int8 quantize_to_int16",
}
"""Beside the floats and bytes of `tflite_cases`. The keys are the letters of Python's `struct`."""
_IN_LITERT = {
    "u": """conv conv_first_layer conv_grouped depthwise depthwise_multiplier dense dense_many add_broadcast sub mul
        max_pool average_pool mean_spatial pad softmax logistic tanh relu hard_swish leaky_relu prelu less div
        l2_normalization transpose_conv bilinear bilinear_corners network detector detector_regular""",
    "b": "space_to_batch space_to_batch_1d",
    "bh": "exp log",
    "h": "bilinear greater",
    "i": "add floor_div floor_mod mean_last",
}


def _cases(table):
    return [(name, _TYPES[letter]) for key, names in table.items() for name in sorted(names.split()) for letter in key]


MICRO_CASES = _cases(_IN_MICRO)
LITERT_CASES = _cases(_IN_LITERT) + [(name, dtype) for name, (_, dtypes) in LITERT.items() for dtype in dtypes]


def described(name, dtype):
    model = Model(dtype)
    _DESCRIPTIONS[name](model)
    return model


def combined(names, dtype):
    """One model with the outputs of all these, where a compilation for each would be slow."""
    model = Model(dtype)
    for name in names:
        _DESCRIPTIONS[name](model)
        model.outputs += listed(model.operators[-1][2])
    return model
