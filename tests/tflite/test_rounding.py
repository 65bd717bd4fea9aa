"""Halves, extremes and NaN in the quantised ops and the `dsp` instructions, by interpreter and JIT."""

import numpy as np
import pytest

import ir
from ir.core.dtypes import from_dtype
from ir.dialects.nn.scaled_sum import ScaledSum, fit_plane

LEAST, GREATEST = -(1 << 31), (1 << 31) - 1


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{from_dtype(array.dtype)}>"


def check_module(text, arguments, wanted):
    module = ir.parse(text)
    inputs = {f"arg{position}": array for position, array in enumerate(arguments)}
    for outputs in (ir.interpret(module, inputs), ir.compile(module).run(inputs)):
        np.testing.assert_array_equal(outputs["out0"], wanted, strict=True)


def check_op(name, attributes, arguments, wanted):
    names, types, result = ("%a", "%b", "%c")[: len(arguments)], list(map(type_of, arguments)), type_of(wanted)
    text = f"""
      func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {result} {{
        %y = nn.{name} {", ".join(names)} {{{attributes}}} : ({", ".join(types)}) -> {result}
        return %y : {result}
      }}"""
    check_module(text, arguments, wanted)


@pytest.mark.parametrize(
    ("rounding", "wanted"),
    [("half_even", [1, 3, 3, 1, -1, 1, 127, -128, -128]), ("half_away", [2, 3, 4, 0, -2, 1, 127, -128, -128])],
)
def test_quantize(rounding, wanted):
    x = np.float32([1, 3, 5, -1, -5, np.nextafter(np.float32(1), 0), np.inf, -1e30, np.nan])
    check_op("quantize", f'rounding = "{rounding}"', [x, np.float32([2]), np.int8([1])], np.int8(wanted))


def test_dequantize_by_axis():
    arguments = [np.uint8([[0, 255], [7, 9]]), np.float32([[0.5], [2]]), np.uint8([[255], [8]])]
    check_op("dequantize", "", arguments, np.float32([[-127.5, 0], [-2, 2]]))


def test_requantize_rounds_halves_to_even():
    arguments = [np.int32([2, 6, 10, -2, -6, GREATEST, LEAST]), np.float32([0.25])]
    check_op("requantize", "to = ui8, zero_point = 9, low = 3", arguments, np.uint8([9, 11, 11, 9, 7, 255, 3]))


@pytest.mark.parametrize(
    ("shift", "x", "wanted"),
    [
        (0, [1, -1, 3, -3], [1, 0, 2, -1]),
        (-1, [1, -1, 2, -2, -3, 5], [1, 0, 1, -1, -1, 2]),
        (2, [3, -3], [6, -6]),
        (-31, [GREATEST, GREATEST - 2, LEAST], [1, 0, -1]),
    ],
)
def test_requantize_rounds_twice(shift, x, wanted):
    arguments = [np.int32(x), np.int32([1 << 30]), np.int32([shift])]
    check_op("requantize", 'to = i32, rounding = "double"', arguments, np.int32(wanted))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("scales", "subtract", "has_plane"),
    [
        ((0.0312743, 0.0770219, 0.0523981), False, True),
        ((0.9, 0.0004, 0.33), True, True),
        ((0.013, 0.017, 9.1), False, True),
        ((0.25, 0.25, 0.5), False, True),
        ((0.031, 0.077, 0.052), True, False),
    ],
)
def test_add_on_every_pair(dtype, scales, subtract, has_plane):
    """Round scales put many sums on a half, where the way that they go may fit no plane."""
    limits = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    a, zero_points = np.arange(256).astype(dtype)[:, None], (3, 100, 17)
    exact = ScaledSum(scales, zero_points, subtract, limits, limits)
    assert (fit_plane(exact) is not None) == has_plane
    attributes = ", ".join(
        f"{name}scale = {scale}, {name}zero_point = {zero_point}"
        for name, scale, zero_point in zip(("a_", "b_", ""), scales, zero_points, strict=True)
    )
    wanted = exact.evaluate(a, a.T).astype(dtype)
    check_op("quantized_add", f"{attributes}, subtract = {str(subtract).lower()}", [a, a.T.copy()], wanted)


def test_softmax_of_a_long_row():
    """The sum of 9,000 equal powers passes 32 bits."""
    x = np.full((2, 9000), 5, np.int8)
    x[1, 7] = 100
    powers = np.zeros(256, np.int32)
    powers[0] = GREATEST
    check_op("quantized_softmax", "", [x, powers], np.where(x == 100, 127, -128).astype(np.int8))


def words(lanes, seed):
    special = [LEAST, GREATEST, -0x7FFF8000, -0x7F7F7F80, -1]
    return np.int32([*special, *np.random.default_rng(seed).integers(LEAST, GREATEST, lanes)])[:lanes]


def check_instruction(op, arguments, wanted):
    vector, names = f"vector<{len(wanted)}xi32>", "abc"[: len(arguments)]
    tensor, memref = type_of(wanted), f"memref<{len(wanted)}xi32>"
    loads = "\n".join(f"%v{name} = vector.load %{name}[%0] : {memref}, {vector}" for name in names)
    text = f"""
      func.func private @kernel({", ".join(f"%{name}: {memref}" for name in (*names, "y"))}) {{
        %0 = arith.constant 0 : index
        {loads}
        %1 = {op} : ({", ".join([vector] * len(names))}) -> {vector}
        vector.store %1, %y[%0] : {memref}, {vector}
        return
      }}
      func.func @main({", ".join(f"%{name}: {tensor}" for name in names)}) -> {tensor} {{
        %y = rt.launch {", ".join(f"%{name}" for name in names)} {{callee = @kernel}}
          : ({", ".join([tensor] * len(names))}) -> {tensor}
        return %y : {tensor}
      }}"""
    check_module(text, arguments, wanted)


@pytest.mark.parametrize("lanes", [3, 8, 21])
def test_multiply_high(lanes):
    x, fraction = words(lanes, 0), np.roll(words(lanes, 1), -1) & GREATEST
    wanted = [(int(a) * int(b) + (1 << 30)) // (1 << 31) for a, b in zip(x, fraction, strict=True)]
    check_instruction("dsp.multiply_high %va, %vb", [x, fraction], np.int32(wanted))


@pytest.mark.parametrize("lanes", [5, 8])
@pytest.mark.parametrize(("left", "right"), [("i2", "i2"), ("u2", "i2"), ("i1", "i1"), ("u1", "i1")])
def test_dot(lanes, left, right):
    acc, a, b = (words(lanes, seed) for seed in range(3))
    wanted = acc + (a.view(left).astype(np.int64) * b.view(right)).reshape(lanes, -1).sum(1)
    attributes = f"bits = {int(left[1]) * 8}, unsigned = {str(left[0] == 'u').lower()}"
    check_instruction(f"dsp.dot %va, %vb, %vc {{{attributes}}}", [acc, a, b], wanted.astype(np.int32))


@pytest.mark.parametrize("lanes", [5, 8])
def test_dot_halves(lanes):
    acc, a, b = (words(lanes, seed) for seed in range(3))
    pairs = (a.view("u1").astype(np.int64) * b.view("i1")).reshape(-1, 2).sum(1).clip(-32768, 32767)
    check_instruction("dsp.dot_halves %va, %vb, %vc", [acc, a, b], (acc.view("i2") + pairs).astype("i2").view("i4"))
