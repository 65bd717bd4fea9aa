"""PyTorch's transformer layers each become one native op in inference, which has no ONNX form. This spells them out."""
# mypy: allow-untyped-defs, allow-untyped-calls

import math
from typing import Any

import torch
from torch.nn import functional

from ir.importers.pytorch.corrections import operations

_PADDING_MASK = 1
"""The `mask_type` of one that is by batch and key. The others broadcast over the scores as they are."""


def _attention(
    query, key, value, width, heads, qkv_weight, qkv_bias, weight, bias,
    mask=None, need_weights=True, average_attn_weights=True, mask_type=None,
):  # fmt: skip
    query, key, value = (
        functional.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2)
        for operands in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = query @ key.mT / math.sqrt(width // heads)
    if mask is not None:  # The native op hides a key wherever the mask is not 0, even if it is a float.
        scores = scores.masked_fill((mask[:, None, None] if mask_type == _PADDING_MASK else mask).bool(), -math.inf)
    shares = scores.softmax(-1)
    result = functional.linear((shares @ value).transpose(1, 2).flatten(2), weight, bias)
    return result, (shares.mean(1) if average_attn_weights else shares) if need_weights else None


def _encoder_layer(
    x, width, heads, qkv_weight, qkv_bias, weight, bias, use_gelu, norm_first, eps,
    scale1, shift1, scale2, shift2, weight1, bias1, weight2, bias2, mask=None, mask_type=None,
):  # fmt: skip
    def attend(x):
        return _attention(x, x, x, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, False, mask_type)[0]

    def feed_forward(x):
        hidden = functional.linear(x, weight1, bias1)
        return functional.linear(functional.gelu(hidden) if use_gelu else hidden.relu(), weight2, bias2)

    for block, scale, shift in ((attend, scale1, shift1), (feed_forward, scale2, shift2)):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], scale, shift, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, shift, eps)
    return x


def without_fast_paths(program: Any) -> Any:
    aten = torch.ops.aten
    spellings = {
        aten._native_multi_head_attention.default: _attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
    is_needed = any(node.target in spellings for node in operations(program))
    return program.run_decompositions(spellings) if is_needed else program
