"""Ops that treat each element alike."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, numpy_helper

from benchmarks.sweep.case import Case, f16, f32, f64, flags, i8, i32, i64, tensor, u8, u32

_ANYWHERE = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Mish
    Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu Identity Dropout"""
_DOMAINS = {"Acos Asin Atanh": (-0.99, 0.99), "Acosh Log Reciprocal Sqrt": (1, 50)}


def cases(scale: int) -> Iterator[Case]:
    shape = (128 * scale, 768)
    yield from _unary(shape)
    yield from _binary(shape)
    yield from _broadcasts(scale)
    yield from _conversions(shape)
    yield from _sources(shape)


def _unary(shape: tuple[int, int]) -> Iterator[Case]:
    yield from (Case(op, f32(*shape)) for op in _ANYWHERE.split())
    for ops, domain in _DOMAINS.items():
        yield from (Case(op, f32(*shape).within(*domain)) for op in ops.split())
    for make in (f16, f64):
        yield from (Case(op, make(*shape)) for op in ("Relu", "Exp", "Tanh", "Sigmoid", "Erf", "Sin", "Cos", "Round"))
        yield from (Case(op, make(*shape).within(1, 50)) for op in ("Log", "Sqrt"))
    yield from (Case(op, make(*shape)) for op in ("Abs", "Neg", "Sign") for make in (i8, i64))
    yield Case("Sin", f32(*shape).within(0, 4096))
    yield Case("Gelu", f32(*shape), approximate="tanh")
    yield Case("Swish", f32(*shape), version=24)
    yield from (Case(op, f32(*shape).within(-0.5, 2), version=29) for op in ("Expm1", "Log1p"))
    yield Case("Clip", f32(*shape), 0.0, 6.0)
    yield Case("Clip", i64(*shape), 10, 60)
    yield Case("Not", flags(*shape))
    yield Case("BitwiseNot", i32(*shape))
    yield from (Case(f"com.microsoft.{op}", f32(*shape)) for op in ("Gelu", "FastGelu", "QuickGelu"))
    yield Case("com.microsoft.BiasGelu", f32(*shape), f32(shape[1]).constant)


def _binary(shape: tuple[int, int]) -> Iterator[Case]:
    for make in (f32, f16, f64, i32, i64, u8):
        yield from (Case(op, make(*shape), make(*shape).within(1, 50)) for op in ("Add", "Mul", "Div", "Max", "Less"))
    for op in ("Sub", "Min", "Equal", "Greater", "GreaterOrEqual", "LessOrEqual"):
        yield Case(op, f32(*shape), f32(*shape))
    yield Case("Equal", i64(*shape), 0)
    yield from (Case(op, *[f32(*shape)] * 4) for op in ("Sum", "Mean", "Max"))
    yield from (Case(op, flags(*shape), flags(*shape)) for op in ("And", "Or", "Xor"))
    yield from (Case(f"Bitwise{op}", i32(*shape), i32(*shape)) for op in ("And", "Or", "Xor"))
    yield from (Case("BitShift", make(*shape), make(*shape).within(0, 8), direction="RIGHT") for make in (u8, u32))
    yield from (Case(op, i64(*shape), 7) for op in ("Div", "Mod"))
    yield from (Case("Mod", make(*shape), make(*shape).within(1, 50)) for make in (i32, i64))
    yield Case("Mod", f32(*shape), f32(*shape).within(0.1, 1), fmod=1)
    yield from (Case("Pow", f32(*shape).within(0.1, 9), exponent) for exponent in (2.0, 3.0, 0.5, -0.5, 2.2))
    yield from (Case("Pow", make(*shape).within(0.1, 9), make(*shape)) for make in (f32, f64))
    yield Case("Pow", 10000.0, f32(*shape).within(0, 1))
    yield Case("Pow", i64(*shape), 2)
    yield from (Case("Where", flags(*shape), make(*shape), make(*shape)) for make in (f32, f16, i64))
    yield Case("SwiGLU", f32(*shape), f32(*shape), version=28)
    yield Case("GeGLU", f32(*shape), f32(*shape), version=29)


def _broadcasts(scale: int) -> Iterator[Case]:
    pairs = [
        ((128 * scale, 768), (768,)),
        ((128 * scale, 768), (128 * scale, 1)),
        ((512 * scale, 1), (1, 512)),
        ((scale, 64, 56, 56), (64, 1, 1)),
        ((scale, 2048, 7, 7), (2048, 1, 1)),
        ((scale, 224, 224, 3), (3,)),
        ((20000 * scale, 2), (20000 * scale, 1)),
        ((300 * scale, 1, 4), (1, 100, 4)),
        ((scale, 12, 197, 197), (scale, 1, 1, 197)),
        ((8,), (8,)),
    ]
    yield from (Case("Mul", f32(*a), f32(*b)) for a, b in pairs)
    yield Case("PRelu", f32(scale, 64, 56, 56), f32(64, 1, 1).constant)
    yield Case("Where", flags(scale, 1, 128, 128), f32(scale, 12, 128, 128), -1e4)


def _conversions(shape: tuple[int, int]) -> Iterator[Case]:
    pairs = "f4:f2 f2:f4 f4:f8 f8:f4 f8:f2 f4:i4 f4:i8 f4:u1 f4:? i8:f4 i8:i4 i4:i8 u1:f4 ?:f4 ?:i8 i8:? i8:f2"
    for source, target in (pair.split(":") for pair in pairs.split()):
        x = tensor(source, *shape).within(0, 2 if source == "?" else 100)
        yield Case("Cast", x, to=numpy_helper.from_array(np.zeros(0, target)).data_type)
    yield Case("CastLike", i32(*shape), f32(1))
    yield Case("BitCast", f32(*shape), to=TensorProto.INT32, version=26)
    rows = f32(shape[0]).within(0.01, 0.1).constant
    yield Case("QuantizeLinear", f32(*shape), 0.02, np.uint8(128))
    yield Case("QuantizeLinear", f32(*shape), rows, i8(shape[0]).constant, axis=0)
    yield Case("DequantizeLinear", u8(*shape), 0.02, np.uint8(128))
    yield Case("DequantizeLinear", i8(*shape), rows, axis=0)
    yield Case("DynamicQuantizeLinear", f32(*shape), outputs=3)
    given, wanted = (u8(*shape), 0.02, np.uint8(50)), (0.03, np.uint8(100))
    yield from (Case(f"com.microsoft.QLinear{op}", *given, *given, *wanted) for op in ("Add", "Mul"))
    yield from (Case(f"com.microsoft.QLinear{op}", *given, *wanted) for op in ("Sigmoid", "LeakyRelu"))
    yield Case("com.microsoft.QLinearWhere", flags(*shape), *given, *given, *wanted)


def _sources(shape: tuple[int, int]) -> Iterator[Case]:
    yield from (Case(op, shape=shape) for op in ("RandomNormal", "RandomUniform"))
    yield from (Case(op, f32(*shape).within(0, 1)) for op in ("RandomNormalLike", "RandomUniformLike", "Bernoulli"))
    yield Case("Multinomial", f32(shape[0] // 128, 50257), sample_size=4)
    yield Case("ConstantOfShape", list(shape))
    yield Case("Range", 0, shape[0] * shape[1], 1)
