"""Attention, and the fused ops that surround it."""

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.case import Case, f16, f32, flags, i32, i64, u8, weights


def cases(scale: int) -> Iterator[Case]:
    tokens = 128 * scale
    heads, x, row = f32(scale, 8, 128, 64), f32(1, tokens, 768), f32(768).constant
    yield from (Case("Attention", heads, heads, heads, is_causal=causal, version=23) for causal in (0, 1))
    yield Case("Attention", heads, heads, heads, flags(128, 128), version=23)
    yield Case("Attention", f32(1, 8, 1, 64), *[f32(1, 2, 4 * tokens, 64)] * 2, version=23)
    yield Case("com.microsoft.MultiHeadAttention", *[f32(scale, 128, 512)] * 3, num_heads=8)
    yield Case("com.microsoft.Attention", f32(scale, 128, 256), weights(256, 768), weights(768), num_heads=4)
    for new, past in ((1, 4 * tokens), (128, 0)):
        step, cache = f32(scale if new > 1 else 1, new, 12 * 64), f32(scale if new > 1 else 1, 2, past, 64)
        lengths = [np.full(step.shape[0], past + new - 1, np.int32), np.int32(past + new)]
        groups = {"num_heads": 8, "kv_num_heads": 2}
        yield Case("com.microsoft.GroupQueryAttention", step, None, None, cache, cache, *lengths, outputs=3, **groups)
    angles = f32(128, 32).constant
    yield Case("com.microsoft.RotaryEmbedding", heads, i64(scale, 128), angles, angles)
    for interleaved in (0, 1):
        yield Case("RotaryEmbedding", heads, angles, angles, i64(scale, 128), interleaved=interleaved, version=23)
    yield from (Case("RMSNormalization", make(tokens, 768), make(768).constant, version=23) for make in (f32, f16))
    yield Case("SimplifiedLayerNormalization", x, row)
    yield Case("com.microsoft.SkipLayerNormalization", x, x, row, row)
    yield Case("com.microsoft.SkipSimplifiedLayerNormalization", x, x, row)
    tables = weights(1000, 768), weights(128, 768), None
    yield Case("com.microsoft.EmbedLayerNormalization", i32(scale, 128), None, *tables, row, row, outputs=2)
    packed = u8(1000, 384).within(0, 256).constant
    yield Case("com.microsoft.GatherBlockQuantized", packed, i64(tokens), weights(1000, 24), block_size=32, bits=4)
