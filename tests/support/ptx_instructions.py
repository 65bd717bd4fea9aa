"""What PTX's arithmetic instructions compute, on an array with an element for each thread.

A register holds unsigned bits. An instruction that is not here is an error, so nothing is skipped unnoticed.
"""

import operator

import numpy as np

TYPES = {
    "pred": np.dtype(bool),
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{name}{8 * size}": np.dtype(f"{kind}{size}") for name, kind in ("bu", "uu", "si") for size in (1, 2, 4, 8)},
}

_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_PLAIN = {
    "mov": lambda a: a,
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "rem": np.fmod,
    "copysign": lambda a, b: np.copysign(b, a),
    "fma": lambda a, b, c: (a.astype(np.float64) * b + c).astype(np.float32),
}
_U32 = TYPES["u32"]


def meaning(opcode):
    """The operands' types, and a function of the operands."""
    name, *words = opcode.split(".")
    types = [TYPES[word] for word in words if word in TYPES]
    modes = [word for word in words if word not in TYPES]
    assert not {"ftz", "approx", "full", "rz", "rm", "rp", "cc", "sat"}.intersection(modes), f"unknown: {opcode}"
    type = types[-1]
    if name in _PLAIN:
        return [type] * 3, _PLAIN[name]
    match name:
        case "div":
            return [type] * 2, np.divide if type.kind == "f" else lambda a, b: (a - np.fmod(a, b)) // b
        case "min" | "max":
            return [type] * 2, getattr(np, f"{name}imum" if "NaN" in modes else f"f{name}")
        case "mul" | "mad":
            multiply = _multiplier(modes[0] if type.kind != "f" else "lo", type)
            addend = _wider(type) if "wide" in modes else type
            return [type, type, addend], multiply if name == "mul" else lambda a, b, c: multiply(a, b) + c
        case "shl" | "shr":
            shift = np.left_shift if name == "shl" else np.right_shift
            return [type, _U32], lambda a, b: shift(a, np.minimum(b, 8 * type.itemsize).astype(type))
        case "shf":
            return [_U32] * 3, lambda low, high, count: _funnel(low, high, count, *modes)
        case "bfe":
            return [type, _U32, _U32], _bit_field
        case "prmt" if not modes:
            return [_U32] * 3, _permute
        case "selp":
            return [type, type, TYPES["pred"]], lambda a, b, condition: np.where(condition, a, b)
        case "setp" if len(modes) == 1:
            return [type] * 2, _comparison(modes[0], type)
        case "cvt":
            return [type], lambda a: _convert(a, types[0], modes)
    raise AssertionError(f"unknown: {opcode}")


def _wider(type):
    return np.dtype(f"{type.kind}{2 * type.itemsize}")


def _multiplier(part, type):
    if part == "lo":
        return np.multiply
    if part == "wide":
        return lambda a, b: a.astype(_wider(type)) * b
    exact = object if type.itemsize == 8 else _wider(type)
    return lambda a, b: (a.astype(exact) * b.astype(exact) >> 8 * type.itemsize).astype(type)


def _joined(low, high):
    return high.astype(np.uint64) << 32 | low


def _funnel(low, high, count, direction, overflow):
    count = count & 31 if overflow == "wrap" else np.minimum(count, 32)
    return (_joined(low, high) << count >> 32 if direction == "l" else _joined(low, high) >> count).astype(_U32)


def _bit_field(a, start, length):
    width = 8 * a.itemsize
    end = np.minimum(start + length, width)
    return a << (width - end).astype(a.dtype) >> (width - end + start).astype(a.dtype)


def _permute(low, high, selectors):
    result = 0
    for place in range(4):
        selector = selectors >> 4 * place
        byte = _joined(low, high) >> 8 * (selector & 7) & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
    return result.astype(_U32)


def _comparison(test, type):
    def unordered(a, b):
        return np.isnan(a) | np.isnan(b)

    if type.kind != "f":
        return _ORDERS[test]
    if test in ("nan", "num"):
        return lambda a, b: unordered(a, b) == (test == "nan")
    if test in _ORDERS:
        return lambda a, b: _ORDERS[test](a, b) & ~unordered(a, b)
    return lambda a, b: _ORDERS[test.removesuffix("u")](a, b) | unordered(a, b)


def _convert(a, target, modes):
    if modes and modes[0] in _ROUNDINGS:
        a = _ROUNDINGS[modes[0]](a)
    if a.dtype.kind == "f" and target.kind != "f":
        limits = np.iinfo(target)
        a = np.clip(np.nan_to_num(a.astype(np.longdouble)), limits.min, limits.max)
    return a.astype(target)
