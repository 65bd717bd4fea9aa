"""The `dsp` ops: the target's own instruction where it has one, and plain arithmetic elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ir.codegen.llvm.emitter import Emitter, Emitters, lanes_of, splat, vector_of
from ir.codegen.llvm.ops.vectors import shuffle
from ir.dialects import dsp

EMITTERS = Emitters()

_Typed = tuple[str, str]
"""An LLVM type and an operand."""

_PMADDWD = {4: ("sse2", "sse2.pmadd.wd"), 8: ("avx2", "avx2.pmadd.wd"), 16: ("avx512bw", "avx512.pmaddw.d.512")}
_PMADDUBSW = {8: ("avx2", "avx2.pmadd.ub.sw"), 16: ("avx512bw", "avx512.pmaddubs.w.512")}
_PSHUFB = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}


def _split(e: Emitter, lanes: int, words: str, bits: int) -> tuple[str, str]:
    """Words as a vector of the integers that they hold: its type and its operand."""
    type = vector_of(max(lanes, 1) * 32 // bits, f"i{bits}")
    return type, e.compute(f"bitcast {vector_of(lanes, 'i32')} {words} to {type}")


def _part(e: Emitter, lanes: int, words: str, position: int, bits: int, unsigned: bool = False) -> str:
    """One of the integers in each word, extended to 32 bits."""
    type = vector_of(lanes, "i32")
    top = e.compute(f"shl {type} {words}, {splat(lanes, 'i32', 32 - bits * (position + 1))}")
    return e.compute(f"{'l' if unsigned else 'a'}shr {type} {top}, {splat(lanes, 'i32', 32 - bits)}")


def _dot_instruction(e: Emitter, op: dsp.Dot, acc: str, lhs: str, rhs: str) -> str | None:
    machine, lanes, type = e.module.machine, lanes_of(op.output.type), e.type(op.output.type)
    if op.bits == 16 and not op.unsigned:
        if not lanes and machine.has("dsp"):
            return e.call("llvm.arm.smlad", type, (type, lhs), (type, rhs), (type, acc))
        if machine.is_x86 and lanes in _PMADDWD and (lanes == 4 or machine.has(_PMADDWD[lanes][0])):
            sums = e.call(f"llvm.x86.{_PMADDWD[lanes][1]}", type, _split(e, lanes, lhs, 16), _split(e, lanes, rhs, 16))
            return e.compute(f"add {type} {acc}, {sums}")
    elif op.bits == 8 and op.unsigned:
        has_vnni = machine.has("avx512vnni") or (machine.has("avxvnni") and lanes < 16)
        if has_vnni and lanes in (4, 8, 16):
            name = f"llvm.x86.avx512.vpdpbusd.{lanes * 32}"
            return e.call(name, type, (type, acc), _split(e, lanes, lhs, 8), _split(e, lanes, rhs, 8))
    elif op.bits == 8 and lanes == 4 and machine.has("dotprod"):
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
        return e.call(name, type, (type, acc), _split(e, lanes, lhs, 8), _split(e, lanes, rhs, 8))
    return None


@EMITTERS.add(dsp.Dot)
def _dot(e: Emitter, op: dsp.Dot) -> str:
    acc, lhs, rhs = (e.values[operand] for operand in op.operands)
    if (direct := _dot_instruction(e, op, acc, lhs, rhs)) is not None:
        return direct
    lanes, type = lanes_of(op.output.type), e.type(op.output.type)
    for position in range(32 // op.bits):
        left, right = _part(e, lanes, lhs, position, op.bits, op.unsigned), _part(e, lanes, rhs, position, op.bits)
        acc = e.compute(f"add {type} {acc}, {e.compute(f'mul {type} {left}, {right}')}")
    return acc


def _saturated_pairs(e: Emitter, lanes: int, lhs: str, rhs: str) -> str:
    """The products of unsigned and signed bytes, added in pairs to give 16 bits."""
    count, left, right = 2 * max(lanes, 1), _split(e, lanes, lhs, 8), _split(e, lanes, rhs, 8)
    halves, wide = vector_of(count, "i16"), vector_of(2 * count, "i16")
    if lanes in _PMADDUBSW and e.module.machine.has(_PMADDUBSW[lanes][0]):
        return e.call(f"llvm.x86.{_PMADDUBSW[lanes][1]}", halves, left, right)
    factors = (e.compute(f"{kind} {' '.join(x)} to {wide}") for kind, x in (("zext", left), ("sext", right)))
    products = e.compute(f"mul {wide} {', '.join(factors)}")
    pairs = ((halves, shuffle(e, wide, products, range(first, 2 * count, 2))) for first in (0, 1))
    return e.call(f"llvm.sadd.sat.v{count}i16", halves, *pairs)


@EMITTERS.add(dsp.DotHalves)
def _dot_halves(e: Emitter, op: dsp.DotHalves) -> str:
    lanes, (acc, lhs, rhs) = lanes_of(op.output.type), (e.values[operand] for operand in op.operands)
    halves, before = _split(e, lanes, acc, 16)
    total = e.compute(f"add {halves} {before}, {_saturated_pairs(e, lanes, lhs, rhs)}")
    return e.compute(f"bitcast {halves} {total} to {e.type(op.output.type)}")


@EMITTERS.add(dsp.DotBf16)
def _dot_bf16(e: Emitter, op: dsp.DotBf16) -> str:
    lanes, type, (acc, *factors) = (
        lanes_of(op.output.type),
        e.type(op.output.type),
        map(e.values.__getitem__, op.operands),
    )
    words, pairs = vector_of(lanes, "i32"), vector_of(2 * lanes, "bfloat")
    if lanes in (4, 8, 16) and e.module.machine.has("avx512bf16"):
        given = ((pairs, e.compute(f"bitcast {words} {x} to {pairs}")) for x in factors)
        return e.call(f"llvm.x86.avx512bf16.dpbf16ps.{lanes * 32}", type, (type, acc), *given)
    for instruction, amount in (("and", -(1 << 16)), ("shl", 16)):
        bits = [e.compute(f"{instruction} {words} {x}, {splat(lanes, 'i32', amount)}") for x in factors]
        floats = ((type, e.compute(f"bitcast {words} {x} to {type}")) for x in bits)
        acc = e.call(f"llvm.fmuladd.v{lanes}f32", type, *floats, (type, acc))
    return acc


@EMITTERS.add(dsp.Widen)
def _widen(e: Emitter, op: dsp.Widen) -> str:
    word = e.compute(f"bitcast {e.typed(op.source)} to i32")
    if e.module.machine.has("dsp"):
        if op.odd:
            word = e.call("llvm.fshr.i32", "i32", ("i32", word), ("i32", word), ("i32", "8"))
        return e.call("llvm.arm.sxtb16", "i32", ("i32", word))
    low = e.compute(f"and i32 {_part(e, 0, word, op.odd, 8)}, {0xFFFF}")
    return e.compute(f"or i32 {low}, {e.compute(f'shl i32 {_part(e, 0, word, op.odd + 2, 8)}, 16')}")


def _rounded_product(e: Emitter, lanes: int, lhs: str, rhs: str, addend: str, places: int) -> str:
    type, wide = vector_of(lanes, "i32"), vector_of(lanes, "i64")
    product = e.compute(f"mul {wide} " + ", ".join(e.compute(f"sext {type} {x} to {wide}") for x in (lhs, rhs)))
    for term in (addend, splat(lanes, "i64", 1 << places - 1)):
        product = e.compute(f"add {wide} {product}, {term}")
    high = e.compute(f"lshr {wide} {product}, {splat(lanes, 'i64', places)}")
    return e.compute(f"trunc {wide} {high} to {type}")


def _multiply_high_thumb(e: Emitter, lhs: str, fraction: str) -> str:
    """SMMLAR keeps the high word, so the fraction is doubled. One that turns negative is 2**32 short."""
    doubled = e.compute(f"shl i32 {fraction}, 1")
    missing = e.compute(f"and i32 {lhs}, {e.compute(f'ashr i32 {doubled}, 31')}")
    addend = e.compute(f"shl i64 {e.compute(f'zext i32 {missing} to i64')}, 32")
    return _rounded_product(e, 0, lhs, doubled, addend, 32)


def _multiply_high_by_halves(e: Emitter, lhs: str, fraction: str) -> str:
    """From four products of 16 bits by 16, for a core that would call a function for the long one."""

    def word(instruction: str, a: str, b: str | int) -> str:
        return e.compute(f"{instruction} i32 {a}, {b}")

    (high, low), (upper, lower) = ((word("ashr", x, 16), word("and", x, 0xFFFF)) for x in (lhs, fraction))
    first = word("add", word("mul", high, lower), word("lshr", word("mul", low, lower), 16))
    second = word("add", word("mul", low, upper), word("and", first, 0xFFFF))
    top = word("add", word("mul", high, upper), word("ashr", first, 16))
    return word("add", word("shl", top, 1), word("lshr", word("add", word("lshr", second, 14), 1), 1))


def _multiply_high_x86(e: Emitter, lanes: int, lhs: str, fraction: str) -> str:
    """PMULDQ multiplies the even lanes, so the odd ones take a second."""
    type, half = vector_of(lanes, "i32"), lanes // 2
    wide = vector_of(half, "i64")

    def factor(words: str, odd: bool) -> str:
        moved = shuffle(e, type, words, [lane | 1 for lane in range(lanes)]) if odd else words
        top = e.compute(f"shl {wide} {e.compute(f'bitcast {type} {moved} to {wide}')}, {splat(half, 'i64', 32)}")
        return e.compute(f"ashr {wide} {top}, {splat(half, 'i64', 32)}")

    def product(odd: bool) -> str:
        exact = e.compute(f"mul {wide} {factor(lhs, odd)}, {factor(fraction, odd)}")
        rounded = e.compute(f"add {wide} {exact}, {splat(half, 'i64', 1 << 30)}")
        placed = e.compute(f"{'shl' if odd else 'lshr'} {wide} {rounded}, {splat(half, 'i64', 1 if odd else 31)}")
        return e.compute(f"bitcast {wide} {placed} to {type}")

    return shuffle(e, type, product(False), [lane + lane % 2 * lanes for lane in range(lanes)], product(True))


def _by_pieces(
    e: Emitter, lanes: int, width: int, operands: Sequence[str], apply: Callable[..., str], element: str = "i32"
) -> str:
    """Apply an instruction of `width` lanes to vectors of any length."""
    if lanes == width:
        return apply(*operands)
    type, whole = vector_of(lanes, element), "poison"
    for start in range(0, lanes, width):
        picks = [min(start + lane, lanes - 1) for lane in range(width)]
        piece = apply(*(shuffle(e, type, operand, picks) for operand in operands))
        spread = shuffle(e, vector_of(width, element), piece, [lane % width for lane in range(lanes)])
        whole = shuffle(e, type, whole, [lane + lanes * (lane >= start) for lane in range(lanes)], spread)
    return whole


@EMITTERS.add(dsp.LookUp)
def _look_up(e: Emitter, op: dsp.LookUp) -> str:
    machine, size, lanes = e.module.machine, lanes_of(op.table.type), lanes_of(op.output.type)
    width = min(max(16, 1 << (lanes - 1).bit_length()), 64 if machine.has("avx512bw") else 32)

    def part(start: int, count: int) -> _Typed:
        picks = (lane % size for lane in range(start, start + count))
        return vector_of(count, "i8"), shuffle(e, e.type(op.table.type), e.values[op.table], picks)

    def call(name: str, width: int, before: Sequence[_Typed], after: Sequence[_Typed] = ()) -> str:
        piece = vector_of(width, "i8")
        return _by_pieces(e, lanes, width, [indices], lambda x: e.call(name, piece, *before, (piece, x), *after), "i8")

    indices, type = e.values[op.indices], e.type(op.output.type)
    if size == 128 and machine.has("avx512vbmi"):
        return call("llvm.x86.avx512.vpermi2var.qi.512", 64, [part(0, 64)], [part(64, 64)])
    indices = e.compute(f"and {type} {indices}, {splat(lanes, 'i8', size - 1 if size < 256 else -1)}")
    if size == 16 and machine.has("avx2"):
        return call(f"llvm.x86.{_PSHUFB[width]}", width, [part(0, width)])
    if size == 64 and machine.has("neon"):
        return call("llvm.aarch64.neon.tbl4.v16i8", 16, [part(start, 16) for start in range(0, 64, 16)])
    whole = "poison"
    for lane in range(lanes):
        index = e.compute(f"extractelement {type} {indices}, i32 {lane}")
        byte = e.compute(f"extractelement {e.typed(op.table)}, i8 {index}")
        whole = e.compute(f"insertelement {type} {whole}, i8 {byte}, i32 {lane}")
    return whole


@EMITTERS.add(dsp.MultiplyHigh)
def _multiply_high(e: Emitter, op: dsp.MultiplyHigh) -> str:
    machine, lanes = e.module.machine, lanes_of(op.output.type)
    lhs, fraction = (e.values[operand] for operand in op.operands)
    if not lanes and machine.has("dsp"):
        return _multiply_high_thumb(e, lhs, fraction)
    if not lanes and machine.is_thumb1:
        return _multiply_high_by_halves(e, lhs, fraction)
    if lanes and (machine.has("mve") or machine.has("neon")):
        name = "llvm.arm.mve.vqrdmulh.v4i32" if machine.has("mve") else "llvm.aarch64.neon.sqrdmulh.v4i32"
        type = vector_of(4, "i32")
        return _by_pieces(e, lanes, 4, (lhs, fraction), lambda a, b: e.call(name, type, (type, a), (type, b)))
    if lanes and machine.is_x86:
        width = max(4, 1 << (lanes - 1).bit_length())
        return _by_pieces(e, lanes, width, (lhs, fraction), partial(_multiply_high_x86, e, width))
    return _rounded_product(e, lanes, lhs, fraction, splat(lanes, "i64", 0), 31)
