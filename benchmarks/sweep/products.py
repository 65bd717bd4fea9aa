"""Ops whose work is a contraction: convolutions, matmuls and recurrent layers."""

from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.case import Case, f16, f32, f64, i8, i32, i64, u8, weights


def cases(scale: int) -> Iterator[Case]:
    for family in (_convolutions, _transposed, _matmuls, _einsums, _integers, _recurrent):
        yield from family(scale)


def _convolutions(scale: int) -> Iterator[Case]:
    for shape, outputs, window, stride, dilation, groups in [
        ((64, 28, 28), 64, (3, 3), 1, 1, 1),
        ((3, 112, 112), 32, (7, 7), 2, 1, 1),
        ((256, 14, 14), 256, (1, 1), 1, 1, 1),
        ((3, 112, 112), 192, (16, 16), 16, 1, 1),
        ((64, 17, 17), 64, (1, 7), 1, 1, 1),
        ((128, 20, 20), 128, (3, 3), 1, 24, 1),
        ((512, 28, 28), 128, (3, 3), 1, 12, 1),
        ((64, 33, 33), 64, (3, 3), 1, 6, 1),
        ((32, 64, 64), 1, (3, 3), 1, 1, 1),
        ((32, 64, 64), 3, (9, 9), 1, 1, 1),
        ((1, 128, 128), 1, (5, 5), 1, 1, 1),
        ((256, 3, 3), 256, (3, 3), 1, 1, 1),
        ((128, 28, 28), 128, (3, 3), 1, 1, 32),
        ((96, 28, 28), 96, (3, 3), 2, 1, 3),
        ((144, 56, 56), 144, (3, 3), 1, 1, 144),
        ((96, 28, 28), 96, (7, 7), 1, 1, 96),
        ((64, 28, 28), 64, (31, 31), 1, 1, 64),
        ((32, 56, 56), 64, (3, 3), 1, 1, 32),
        ((3, 128, 128), 3, (11, 11), 1, 1, 3),
        ((80, 500), 128, (3,), 1, 1, 1),
        ((1, 16000), 128, (10,), 5, 1, 1),
        ((1, 16000), 258, (256,), 128, 1, 1),
        ((32, 2000), 32, (7,), 1, 9, 1),
        ((32, 8000), 1, (7,), 1, 1, 1),
        ((256, 300), 256, (31,), 1, 1, 256),
        ((256, 100), 256, (128,), 1, 1, 16),
        ((16, 8, 16, 16), 32, (3, 3, 3), 1, 1, 1),
        ((3, 8, 32, 32), 32, (3, 7, 7), 2, 1, 1),
        ((64, 8, 14, 14), 64, (3, 1, 1), 1, 1, 1),
        ((32, 8, 14, 14), 48, (1, 3, 3), 1, 1, 1),
        ((32, 8, 12, 12), 32, (3, 3, 3), 1, 4, 1),
        ((64, 8, 14, 14), 64, (3, 3, 3), 1, 1, 32),
        ((96, 8, 7, 7), 96, (3, 3, 3), 2, 1, 96),
        ((16, 16, 16, 16), 1, (3, 3, 3), 1, 1, 1),
        ((16, 16, 32, 32), 2, (1, 1, 1), 1, 1, 1),
        ((64, 64, 64), 2, (1, 1), 1, 1, 1),
        ((2, 56, 56), 1, (7, 7), 1, 1, 1),
        ((1, 512), 1, (5,), 1, 1, 1),
        ((128, 20, 20), 128, (3, 3), 1, 18, 128),
        ((256, 7, 7), 256, (13, 13), 1, 1, 256),
        ((128, 7, 7), 256, (7, 7), 7, 1, 1),
        ((48, 8, 14, 14), 48, (3, 3, 3), 1, 1, 48),
        ((8, 4000), 256, (1,), 1, 1, 1),
        ((240, 28, 28), 240, (1, 1), 1, 1, 8),
        ((1, 300, 80), 128, (3, 3), 2, 1, 1),
    ]:
        pads = [0 if size == stride else size // 2 * dilation for size in window]
        given = {"strides": [stride] * len(window), "dilations": [dilation] * len(window), "group": groups}
        taps = weights(outputs, shape[0] // groups, *window)
        yield Case("Conv", f32(scale, *shape), taps, weights(outputs), pads=pads * 2, **given)
    yield Case("Conv", f16(scale, 32, 28, 28), weights(32, 32, 3, 3, dtype="f2"))
    yield Case("Conv", f32(scale, 32, 28, 28), f32(32, 32, 3, 3))
    yield Case("Conv", f32(scale, 256, 26, 26), f32(256, 1, 5, 5), group=256)
    yield Case("com.microsoft.FusedConv", f32(scale, 32, 28, 28), weights(32, 32, 3, 3), activation="Relu")
    yield Case("DeformConv", f32(scale, 32, 28, 28), weights(32, 32, 3, 3), f32(scale, 18, 28, 28), pads=[1] * 4)
    yield Case("CausalConvWithState", f32(scale, 512, 128), weights(512, 1, 4), outputs=2, version=27)


def _transposed(scale: int) -> Iterator[Case]:
    for shape, outputs, size, stride, pad, groups in [
        ((64, 28, 28), 32, 2, 2, 0, 1),
        ((64, 16, 16), 64, 4, 2, 1, 1),
        ((32, 28, 28), 32, 3, 2, 1, 1),
        ((32, 32, 32), 3, 4, 2, 1, 1),
        ((64, 32, 32), 1, 2, 2, 0, 1),
        ((64, 20, 20), 64, 3, 1, 1, 1),
        ((64, 28, 28), 64, 4, 2, 1, 64),
        ((56, 32, 32), 1, 9, 3, 4, 1),
        ((256, 4, 4), 128, 5, 2, 2, 1),
        ((256, 1000), 1, 16, 8, 0, 1),
        ((100, 1, 1), 256, 4, 1, 0, 1),
        ((21, 16, 16), 21, 16, 8, 4, 21),
        ((128, 100), 64, 16, 8, 4, 1),
        ((514, 100), 1, 512, 128, 0, 1),
        ((32, 8, 8, 8), 16, 2, 2, 0, 1),
        ((16, 8, 8, 8), 16, 3, 2, 1, 1),
    ]:
        rank = len(shape) - 1
        taps = weights(shape[0], outputs // groups, *[size] * rank)
        yield Case(
            "ConvTranspose", f32(scale, *shape), taps, strides=[stride] * rank, pads=[pad] * 2 * rank, group=groups
        )


def _matmuls(scale: int) -> Iterator[Case]:
    for rows, depth, columns in [
        (128, 384, 384),
        (1, 1024, 1024),
        (4, 768, 768),
        (4096, 256, 1),
        (20000, 3, 3),
        (4096, 64, 4),
        (512, 1, 512),
        (8, 8192, 8),
    ]:
        yield Case("MatMul", f32(rows * scale, depth), weights(depth, columns))
        yield Case("MatMul", f32(rows * scale, depth), f32(depth, columns))
    for make in (f16, f64, i32, i64):
        yield Case("MatMul", make(128 * scale, 256), make(256, 256).constant)
        yield Case("MatMul", make(128 * scale, 128), make(128, 128))
    for batch, rows, depth, columns in [
        (12, 128, 64, 128),
        (12, 1, 64, 512),
        (12, 1, 512, 64),
        (4096, 3, 3, 3),
        (2048, 4, 4, 1),
        (192, 49, 32, 49),
    ]:
        yield Case("MatMul", f32(batch * scale, rows, depth), f32(batch * scale, depth, columns))
    yield Case("MatMul", weights(256, 256), f32(scale, 256, 196))
    yield Case("MatMul", f32(1024 * scale, 512), f32(512))
    yield Case("MatMul", f32(100000 * scale), f32(100000 * scale))
    yield Case("MatMul", weights(1024, 1024), f32(scale, 1024, 1))
    yield Case("MatMul", weights(512, 512), f32(scale, 512, 4))
    yield Case("MatMul", f32(512 * scale, 1, 64), f32(512 * scale, 64, 4))
    yield Case("MatMul", f32(8 * scale, 64, 128), weights(8 * scale, 128, 64))
    yield Case("MatMul", f64(scale, 512), f64(512, 512))
    yield Case("Gemm", f32(2 * scale, 512), f32(2000, 512), transB=1)
    yield Case("Gemm", f32(2048, 64 * scale), f32(2048, 64), transA=1)
    yield Case("Gemm", f32(512, 1024 * scale), f32(1, 512), transA=1, transB=1)
    yield Case("MatMul", f32(4, 4), f32(4, 4))
    yield Case("Gemm", f32(scale, 2048), weights(1000, 2048), weights(1000), transB=1)
    yield Case("Gemm", f32(scale, 512), f32(2000, 512), transB=1)
    yield Case("Gemm", f32(256, 128 * scale), f32(256, 256), f32(128 * scale, 256), transA=1, alpha=0.5, beta=2.0)
    yield Case("Gemm", f64(64 * scale, 256), weights(256, 256, dtype="f8"), transB=1)
    yield Case("com.microsoft.FusedGemm", f32(64 * scale, 256), weights(256, 256), weights(256), activation="Relu")
    yield Case("com.microsoft.FusedMatMul", f32(8 * scale, 128, 64), f32(8 * scale, 128, 64), transB=1, alpha=0.125)


def _einsums(scale: int) -> Iterator[Case]:
    for equation, a, b in [
        ("bhqd,bhkd->bhqk", (scale, 8, 128, 64), (scale, 8, 128, 64)),
        ("bqhd,bkhd->bhqk", (scale, 128, 8, 64), (scale, 128, 8, 64)),
        ("bqc,bchw->bqhw", (scale, 100, 128), (scale, 128, 32, 32)),
        ("bhwc,hkc->bhwk", (16 * scale, 14, 14, 64), (14, 14, 64)),
        ("nctv,vw->nctw", (scale, 64, 100, 25), (25, 25)),
        ("ij,ij->i", (1024 * scale, 256), (1024 * scale, 256)),
        ("i,j->ij", (2048 * scale,), (64,)),
    ]:
        yield Case("Einsum", f32(*a), f32(*b), equation=equation)
    yield Case("Einsum", f32(64 * scale, 64, 64), equation="bii->b")


def _integers(scale: int) -> Iterator[Case]:
    def signed(*shape: int):
        return i8(*shape).within(-60, 60).constant

    x, image, matrix = u8(128 * scale, 384), u8(scale, 64, 28, 28), signed(384, 384)
    given, taken, wanted = (0.02, np.uint8(50)), (0.01, np.int8(0)), (0.2, np.uint8(128))
    yield from (Case("MatMulInteger", x, b, np.uint8(50)) for b in (matrix, u8(384, 128)))
    yield Case("MatMulInteger", u8(scale, 1024), signed(1024, 1024))
    yield Case("QLinearMatMul", x, *given, matrix, *taken, *wanted)
    yield Case("ConvInteger", image, u8(64, 64, 3, 3).constant, np.uint8(50), np.uint8(50))
    for taps, groups in ((signed(64, 64, 3, 3), 1), (signed(128, 64, 1, 1), 1), (signed(64, 1, 3, 3), 64)):
        yield Case("QLinearConv", image, *given, taps, *taken, *wanted, group=groups)
    yield Case("com.microsoft.QGemm", x, *given, matrix, *taken, None, *wanted)
    yield Case("com.microsoft.MatMulIntegerToFloat", x, matrix, 0.02, 0.01, np.uint8(50))
    yield Case("com.microsoft.DynamicQuantizeMatMul", f32(128 * scale, 384), matrix, 0.01)
    size, blocks = 1024, {"K": 1024, "N": 1024, "block_size": 32}
    for rows in (scale, 32 * scale):
        packed, scales = u8(size, 32, 16).within(0, 256).constant, weights(size * 32)
        yield Case("com.microsoft.MatMulNBits", f32(rows, size), packed, scales, bits=4, **blocks)
    packed = u8(size * size // 2).within(0, 256).constant
    yield Case("com.microsoft.MatMulBnb4", f32(scale, size), packed, weights(size * 32), quant_type=1, **blocks)


def _recurrent(scale: int) -> Iterator[Case]:
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for batch, width, ways in ((1, 256, 1), (1, 32, 2), (16, 128, 2)):
            matrices = [weights(ways, gates * width, width)] * 2
            given = {"hidden_size": width, "direction": "bidirectional" if ways == 2 else "forward"}
            given |= {"linear_before_reset": 1} if op == "GRU" else {}
            yield Case(op, f32(40 * scale, batch, width), *matrices, weights(ways, 2 * gates * width), **given)
    matrices = [weights(1, 512, 128)] * 2
    yield Case("LSTM", f32(40 * scale, 8, 128), *matrices, None, i32(8).within(20, 40), hidden_size=128)
    yield Case("LSTM", f32(1, scale, 128), *matrices, hidden_size=128, outputs=3)
