"""Every elementwise op gives the interpreter's result in machine code, on the values where they could differ."""

import ctypes
import itertools
import platform

import numpy as np
import pytest
from llvmlite import binding
from support.effort import effort

from ir.codegen.llvm.objects import object_code
from ir.codegen.llvm.translate import translate
from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.core.operation import Block, Region
from ir.core.types import BF16, F16, F32, F64, I1, I8, I32, I64, INDEX, FloatType, MemRefType, VectorType
from ir.core.verifier import verify
from ir.dialects import arith, func, math, memref, scf, vector
from ir.interp import Interpreter
from ir.passes.lower_builtin import LowerBuiltin
from ir.target.host import MACHINES, native_machine

FLOATS = (F16, BF16, F32, F64)
INTEGERS = (I1, I8, I32, I64, INDEX)
LANES = 4
SHIFTS = (arith.ShLI, arith.ShRSI, arith.ShRUI)
EXACT_FUNCTIONS = (math.AbsF, math.Ceil, math.Floor, math.Trunc, math.Round, math.RoundEven, math.CopySign, math.Sqrt)
HOSTS = [native_machine()] + ([MACHINES["x86-64"]] if platform.machine() == "x86_64" else [])


def edge_values(element):
    dtype = to_dtype(element)
    if element == I1:
        return np.array([False, True])
    if isinstance(element, FloatType):
        # The last two are a tie in f16, and just past it in a way that rounding to f32 first would hide.
        values = [0, -0.0, 0.5, -1.5, 2.5, 3e-7, 65520, -3e38, np.inf, np.nan, 1 + 2**-11, 1 + 2**-11 + 2**-40]
        with np.errstate(over="ignore"):
            return np.array(values).astype(dtype)
    return np.array([0, 1, -1, 2, 7, -7, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def inputs_for(kind, element, arity):
    columns = [edge_values(element)] * min(arity, 2)
    if kind in SHIFTS:
        columns[1] = np.array([0] if element == I1 else [0, 1, 7], to_dtype(element))
    if kind in (arith.FPToSI, arith.FPToUI):
        columns = [np.array([0, 0.9, 1.5, 100, -0.5 if kind is arith.FPToUI else -100.5]).astype(to_dtype(element))]
    grids = [grid.ravel() for grid in np.meshgrid(*columns)]
    return [np.resize(grid, -(-grid.size // LANES) * LANES) for grid in [*grids, np.roll(grids[0], 1)][:arity]]


def add_function(module, name, kind, source, target, attributes, inputs, lanes):
    """A function that applies the op to each element, or vector, of its inputs."""
    count = inputs[0].size
    targets = [target, I1] if kind is arith.AddUIExtended else [target] * len(kind.result_fields)
    types = [MemRefType((count,), element) for element in [source] * len(inputs) + targets]
    function = module.block.append(func.Func.create(name, types))
    build, body = Builder(function.block), Block([INDEX])
    bounds = [arith.constant(build, bound, INDEX) for bound in (0, count, lanes or 1)]
    build.op(scf.For, *bounds, regions=[Region([body])])
    build.op(func.Return)
    build, buffers = Builder(body), function.block.arguments
    dialect = vector if lanes else memref
    source, *targets = (VectorType((lanes,), element) if lanes else element for element in (source, *targets))
    operands = [build(dialect.Load, buffer, body.arguments, result_types=[source]) for buffer in buffers[: len(inputs)]]
    op = build.op(kind, *operands, result_types=targets, **attributes)
    for result, buffer in zip(op.results, buffers[len(inputs) :], strict=True):
        build.op(dialect.Store, result, buffer, body.arguments)
    build.op(scf.Yield)
    return function


def cases_of(element):
    """(op class, result element, attributes) for all that takes operands of `element`."""
    is_float = isinstance(element, FloatType)
    for kind in (*arith.dialect.ops.values(), *math.dialect.ops.values()):
        if kind in (arith.Constant, arith.Select, math.FPowI) or not kind.operand_fields[0].constraint.accepts(element):
            continue
        if issubclass(kind, arith.Cast):
            for target in FLOATS + INTEGERS:
                fits = kind.result_fields[0].constraint.accepts(target) and kind().converts(element, target)
                if fits and not (target == I1 and is_float):
                    yield kind, target, {}
        elif kind in (arith.CmpI, arith.CmpF):
            yield from ((kind, I1, {"predicate": predicate}) for predicate in kind.predicates)
        else:
            yield kind, I1 if issubclass(kind, math.Classification) else element, {}


def build_module(element, shapes):
    module, checks = ModuleOp.empty(), []
    for (kind, target, attributes), lanes in itertools.product(cases_of(element), shapes):
        inputs = inputs_for(kind, element, len(kind.operand_fields))
        name = f"{kind.name}.{target}.{attributes.get('predicate')}.{lanes}"
        checks.append((kind, add_function(module, name, kind, element, target, attributes, inputs, lanes), inputs))
    verify(module)
    return module, checks


def machine_code(module, machine):
    lowered = module.clone()
    LowerBuiltin().run(lowered)
    return object_code(translate(lowered, machine).text, machine)


def assert_same(kind, name, got, wanted):
    if not isinstance(wanted.flat[0], np.integer | np.bool_):
        precision = {"float64": 1e-15, "float32": 3e-7, "float16": 1e-3, "bfloat16": 8e-3}[wanted.dtype.name]
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        if kind.dialect is math.dialect and kind not in EXACT_FUNCTIONS:
            return np.testing.assert_allclose(got, wanted, rtol=precision, atol=1e-44, err_msg=name)
        if kind not in (arith.MaxNumF, arith.MinNumF):
            np.testing.assert_array_equal(*(np.signbit(values[wanted == 0]) for values in (got, wanted)), name)
    np.testing.assert_array_equal(got, wanted, name)


@pytest.mark.parametrize("machine", HOSTS, ids=lambda machine: machine.cpu)
@pytest.mark.parametrize("element", FLOATS + INTEGERS, ids=str)
def test_machine_code_agrees_with_the_interpreter(element, machine):
    module, checks = build_module(element, (0, LANES) if machine is HOSTS[0] else (LANES,))
    library = binding.JITLibraryBuilder().add_object_img(machine_code(module, machine))
    for _, function, _ in checks:
        library.export_symbol(function.sym_name)
    engine = binding.create_lljit_compiler()
    code = library.add_current_process().link(engine, "ops")
    for kind, function, inputs in checks:
        types = function.function_type.inputs[len(inputs) :]
        got, wanted = ([np.zeros(type.shape, to_dtype(type.element)) for type in types] for _ in range(2))
        Interpreter(module).call(function, inputs + wanted)
        ctypes.CFUNCTYPE(None)(code[function.sym_name])(*(ctypes.c_void_p(array.ctypes.data) for array in inputs + got))
        for pair in zip(got, wanted, strict=True):
            assert_same(kind, function.sym_name, *pair)


@pytest.mark.parametrize(
    ("a", "b", "c", "wanted"),
    [
        (1 + 2**-52, 1 - 2**-52, -1, -(2**-104)),
        (1e308, 2, -1e308, 1e308),
        (1e308, -2, 1, -np.inf),
        (1e308, 2, -np.inf, -np.inf),
        (-1e-300, 1e-300, 0, -0.0),
        (-0.0, 1, -0.0, -0.0),
    ],
)
def test_the_interpreters_f64_fma_rounds_once(a, b, c, wanted):
    assert math.multiply_add(*np.float64([a, b, c])).tobytes() == np.float64(wanted).tobytes()


@pytest.mark.parametrize("cpu", ["aarch64", "cortex-m0", "cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("element", [F16, *effort([], [F32, I8])], ids=str)
def test_other_hosts_need_no_helper_for_half_floats(element, cpu):
    module, _ = build_module(element, (LANES,))
    code = machine_code(module, MACHINES[cpu])
    assert code.startswith(b"\x7fELF")
    for helper in (b"__trunc", b"__extend", b"__gnu_", b"__aeabi_h2f", b"__aeabi_f2h", b"__aeabi_d2h", b"roundevenf\0"):
        assert helper not in code
