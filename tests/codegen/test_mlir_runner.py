"""The JIT, the interpreter and MLIR's own runner agree, on hand-written programs and on generated kernels."""

from pathlib import Path

import numpy as np
import pytest
from support import kernel_cases
from support.upstream import GENERIC, mlir_opt, mlir_runner, needs_mlir

import ir
from ir import text
from ir.core.attribute_base import quote
from ir.dialects import func, mem, memref, rt
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options

PROGRAMS = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "programs").glob("*.mlir"))}


def printed(capfd, run):
    assert run() == {}
    return capfd.readouterr().out


@needs_mlir
@pytest.mark.parametrize("name", PROGRAMS)
def test_hand_written_program(name, capfd):
    wanted, module = mlir_runner(PROGRAMS[name]), ir.parse(PROGRAMS[name])
    assert len(wanted) > 50
    assert printed(capfd, lambda: ir.interpret(module, {})) == wanted
    assert printed(capfd, lambda: ir.compile(module).run({})) == wanted
    # Folded by `canonicalize` wherever the calls hid constants.
    folded = ir.run_passes(module, "inline,canonicalize")
    assert printed(capfd, lambda: ir.compile(folded).run({})) == wanted
    lowered = str(ir.run_passes(module, "lift-cf-to-scf,legalize,bufferize,plan-memory,lower-builtin,unpacked-api"))
    assert printed(capfd, lambda: ir.interpret(ir.parse(lowered), {})) == wanted


@needs_mlir
@pytest.mark.parametrize("name", PROGRAMS)
def test_both_tools_read_and_write_the_custom_syntax(name):
    wanted = mlir_opt(PROGRAMS[name])
    for source in (PROGRAMS[name], wanted, mlir_opt(PROGRAMS[name], GENERIC)):
        for generic in (False, True):
            assert mlir_opt(text.to_text(text.parse(source), text.PrintOptions(generic=generic))) == wanted


def as_upstream_program(module, inputs):
    """The kernels of a bufferized module, and a `main` that calls them as the entry does and prints its output."""
    entry, *kernels = sorted(module.find_all(func.Func), key=lambda function: not function.is_public)
    top = [text.to_text(kernel, text.PrintOptions(generic=True, local_scope=True)) for kernel in kernels]
    lines, places = [], {}

    def index(number):
        lines.append(f"%n{len(lines)} = arith.constant {number} : index")
        return f"%n{len(lines) - 1}"

    def define(value, array=None):
        name, size = f"buffer{len(places)}", value.type.byte_size
        content = "uninitialized" if array is None else f"dense<{quote('0x' + array.tobytes().hex())}>"
        top.append(f'memref.global "private" @{name} : memref<{size}xi8> = {content} {{alignment = 64}}')
        lines.append(f"%{name} = memref.get_global @{name} : memref<{size}xi8>")
        places[value] = f"%{name}", f"memref<{size}xi8>", 0

    def view(value, type):
        name, bytes, offset = places[value]
        shift = index(offset)
        lines.append(f"%v{len(lines)} = memref.view {name}[{shift}][] : {bytes} to {type}")
        return f"%v{len(lines) - 1}"

    *arguments, output = entry.block.arguments
    for value, array in zip([*arguments, output], [*inputs.values(), None], strict=True):
        define(value, array)
    for op in entry.block:
        if isinstance(op, rt.Launch):
            types = op.kernel.function_type
            operands = [view(value, type) for value, type in zip(op.operands, types.inputs, strict=False)]
            operands += [index(0), index(op.tasks)] if op.tasks > 1 else []
            lines.append(f"func.call @{op.callee}({', '.join(operands)}) : {types}")
        elif isinstance(op, mem.View):
            *buffer, offset = places[op.source]
            places[op.result] = *buffer, offset + op.byte_offset
        elif isinstance(op, memref.Alloc | memref.GetGlobal):
            define(op.result, op.definition.contents() if isinstance(op, memref.GetGlobal) else None)
        else:
            assert isinstance(op, func.Return), op
    bytes = f"memref<{output.type.byte_size}xi8>"
    result, bounds = view(output, bytes), f"{index(0)} to {index(output.type.byte_size)} step {index(1)}"
    lines.append(f"scf.for %i = {bounds} {{ %x = memref.load {result}[%i] : {bytes} vector.print %x : i8 }}")
    return "\n".join([*top, "func.func @main() {", *lines, "return }"])


def run_upstream(source, inputs):
    """The result from `mlir-runner`, and from the JIT."""
    module = lower(module_of(source), Options(threads=1), until="bufferize")
    (ours,) = ir.compile(source, threads=1).run(inputs).values()
    theirs = np.array(mlir_runner(as_upstream_program(module, inputs)).split(), np.int8)
    return theirs.view(ours.dtype).reshape(ours.shape), ours


@needs_mlir
@pytest.mark.parametrize("name", ["batched matmul", "tall matmul", "uneven window", "depthwise", "winograd"])
def test_generated_float_kernels(name):
    network = kernel_cases.network(name)
    theirs, ours = run_upstream(network.module, network.inputs)
    assert ours.std() > 0.1
    # LLVM may or may not fuse the two halves of a `vector.fma`.
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=2e-5 * abs(ours).max())
