"""The most arithmetic that one core can do: a loop of independent multiply-adds on registers."""

from __future__ import annotations

import timeit
from functools import partial

import numpy as np

import ir
from ir.target.host import native_machine

_SUMS = 12
_TURNS = 2_000_000


def peak_flops() -> float:
    lanes = native_machine().vector_bytes // 4
    vector, sums = f"vector<{lanes}xf32>", range(_SUMS)
    buffer, types = f"memref<{_SUMS}x{lanes}xf32>", ", ".join([vector] * _SUMS)
    lines = [
        f"func.func @main(%x: {buffer}) -> {buffer} {{",
        *(f"%c{number} = arith.constant {number} : index" for number in (*sums, _TURNS)),
        f"%half = arith.constant dense<0.5> : {vector}",
        *(f"%first{n} = vector.load %x[%c{n}, %c0] : {buffer}, {vector}" for n in sums),
        f"%last:{_SUMS} = scf.for %turn = %c0 to %c{_TURNS} step %c1",
        f"iter_args({', '.join(f'%sum{n} = %first{n}' for n in sums)}) -> ({types}) {{",
        *(f"%next{n} = vector.fma %sum{n}, %half, %half : {vector}" for n in sums),
        f"scf.yield {', '.join(f'%next{n}' for n in sums)} : {types} }}",
        f"%y = memref.alloc() : {buffer}",
        *(f"vector.store %last#{n}, %y[%c{n}, %c0] : {buffer}, {vector}" for n in sums),
        f"return %y : {buffer} }}",
    ]
    run = partial(ir.compile(ir.parse("\n".join(lines)), threads=1), np.zeros((_SUMS, lanes), np.float32))
    np.testing.assert_allclose(run(), 1)
    return 2 * lanes * _SUMS * _TURNS / min(timeit.repeat(run, number=1, repeat=50))
