"""Passes that erase an op with regions must forget the ops inside it."""

import numpy as np
import pytest
from support.effort import effort
from support.random_programs import DecidedBufferProgram, DecidedProgram

import ir

PIPELINES = ("canonicalize", "canonicalize{top-down=false}", "inline,cse,canonicalize{max-iterations=1},symbol-dce")


@pytest.mark.parametrize(
    "outer",
    ["scf.if %false", "scf.for %i = %zero to %zero step %one"],
)
def test_a_loop_that_is_never_reached(outer):
    module = ir.parse(f"""
        func.func @main(%buffer: memref<1xindex>) {{
          %false = arith.constant false
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          {outer} {{
            scf.for %j = %zero to %one step %one {{
              memref.store %j, %buffer[%j] : memref<1xindex>
            }}
          }}
          return
        }}""")
    assert "scf." not in str(ir.run_passes(module, "builtin.module(canonicalize)"))


@pytest.mark.parametrize("kind", [DecidedProgram, DecidedBufferProgram])
@pytest.mark.parametrize("seed", range(effort(5, 15)))
def test_random_programs_keep_their_results(seed, kind):
    program = kind(seed)
    source = ir.parse(program.text)
    simplified = ir.run_passes(ir.parse(program.text), f"builtin.module({PIPELINES[seed % len(PIPELINES)]})")
    printed = ir.parse(str(simplified))
    for steps in (0, 1, 2):
        expected = ir.interpret(source, program.inputs(steps))
        np.testing.assert_equal(ir.interpret(printed, program.inputs(steps)), expected)
    if seed < 3:
        np.testing.assert_equal(ir.compile(source).run(program.inputs(steps)), expected)
