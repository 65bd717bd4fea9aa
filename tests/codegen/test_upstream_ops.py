"""What `mlir-runner` cannot judge: ops that it doesn't lower, and programs that must be refused."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import ir


def both(source, *values):
    """The outputs, once the JIT and the interpreter have agreed on them."""
    module, inputs = ir.parse(source), {f"arg{position}": value for position, value in enumerate(values)}
    compiled, interpreted = ir.compile(module).run(inputs), ir.interpret(module, inputs)
    for name, output in compiled.items():
        np.testing.assert_array_equal(output, interpreted[name], strict=True)
    return list(compiled.values())


@pytest.mark.parametrize("narrow, wide", [("i8", "i32"), ("f16", "f32")])
@pytest.mark.parametrize("formula", ["bik,bkj->bij", "ki,jk->ji", "ikb,kb->i", "ij,ij->"])
def test_contractions_widen_their_factors(formula, narrow, wide):
    sizes, random = {"b": 2, "i": 3, "j": 4, "k": 5}, np.random.default_rng(0)
    axes = formula.replace("->", ",").split(",")
    loops = sorted(set("".join(axes)))
    types, arrays = [], []
    for names, element in zip(axes, (narrow, narrow, wide), strict=True):
        shape = [sizes[name] for name in names]
        types.append(f"vector<{'x'.join(map(str, shape))}x{element}>" if shape else element)
        arrays.append(random.integers(-128, 128, shape).astype(f"{element[0]}{int(element[1:]) // 8}"))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(names)})>" for names in axes)
    kinds = ", ".join('"parallel"' if loop in axes[2] else '"reduction"' for loop in loops)
    source = f"""func.func @main(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}) -> {types[2]} {{
      %d = vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} %a, %b, %c
        : {types[0]}, {types[1]} into {types[2]}
      return %d : {types[2]}
    }}"""
    a, b, c = (array.astype(np.int64) for array in arrays)
    np.testing.assert_array_equal(both(source, *arrays)[0], np.einsum(formula, a, b) + c)


def test_clamp():
    source = """func.func @main(%x: vector<4xf32>) -> vector<4xf32> {
      %low = arith.constant dense<-1.0> : vector<4xf32>
      %high = arith.constant dense<2.5> : vector<4xf32>
      %y = math.clampf %x to [%low, %high] : vector<4xf32>
      return %y : vector<4xf32>
    }"""
    np.testing.assert_array_equal(both(source, np.float32([-30, 0.5, 100, np.nan]))[0], [-1, 0.5, 2.5, np.nan])


def test_masked_and_indexed_lanes_follow_a_stride():
    source = """!odd = memref<4xi32, strided<[2], offset: 1>>
    func.func @main(%m: memref<8xi32>, %at: vector<3xi8>) -> (vector<3xi32>, vector<3xi32>) {
      %c1 = arith.constant 1 : index
      %odd = memref.subview %m[1] [4] [2] : memref<8xi32> to !odd
      %two = vector.constant_mask [2] : vector<3xi1>
      %rest = arith.constant dense<-1> : vector<3xi32>
      %a = vector.maskedload %odd[%c1], %two, %rest : !odd, vector<3xi1>, vector<3xi32> into vector<3xi32>
      %b = vector.gather %odd[%c1] [%at], %two, %rest
        : !odd, vector<3xi8>, vector<3xi1>, vector<3xi32> into vector<3xi32>
      return %a, %b : vector<3xi32>, vector<3xi32>
    }"""
    loaded, gathered = both(source, np.arange(8, dtype=np.int32), np.int8([2, -1, 99]))
    assert (loaded.tolist(), gathered.tolist()) == ([3, 5, -1], [7, 1, -1])


def test_a_switch_on_tensors_with_many_cases():
    cases = "".join(
        f"case {n * n} {{ %c = arith.constant dense<{n}> : tensor<2xi32> scf.yield %c : tensor<2xi32> }}\n"
        for n in range(120)
    )
    model = ir.compile(
        ir.parse(f"""func.func @main(%i: index, %x: tensor<2xi32>) -> tensor<2xi32> {{
          %y = scf.index_switch %i -> tensor<2xi32> {cases} default {{ scf.yield %x : tensor<2xi32> }}
          return %y : tensor<2xi32>
        }}""")
    )
    assert [model(i, np.int32([-7, -7]))[0] for i in (-1, 0, 1, 2, 49, 119**2, 20000)] == [-7, 0, 1, -7, 7, 119, -7]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_external_function_takes_an_unranked_memref(tmp_path):
    (tmp_path / "last.c").write_text("""
    struct matrix { int *allocated, *aligned; long offset, sizes[2], strides[2]; };
    int last_of_unranked(long rank, struct matrix *m) {
        long at = m->offset + (m->sizes[0] - 1) * m->strides[0] + (m->sizes[1] - 1) * m->strides[1];
        return rank == 2 ? m->aligned[at] : -1;
    }""")
    subprocess.run(["cc", "-shared", "-fPIC", "last.c", "-o", "last.so"], cwd=tmp_path, check=True)
    ctypes.CDLL(str(tmp_path / "last.so"), ctypes.RTLD_GLOBAL)
    source = """!part = memref<2x2xi32, strided<[4, 2], offset: 1>>
    func.func private @last_of_unranked(memref<*xi32>) -> i32
    func.func @main(%m: memref<3x4xi32>) -> i32 {
      %part = memref.subview %m[0, 1] [2, 2] [1, 2] : memref<3x4xi32> to !part
      %any = memref.cast %part : !part to memref<*xi32>
      %last = call @last_of_unranked(%any) : (memref<*xi32>) -> i32
      return %last : i32
    }"""
    assert ir.compile(ir.parse(source))(np.arange(12, dtype=np.int32).reshape(3, 4)) == 7


def with_buffer(body):
    return ir.parse(f"func.func @main(%m: memref<8xi32>, %n: index) {{ {body} return }}")


INPUTS = {"arg0": np.zeros(8, np.int32), "arg1": 3}
KEPT = "%c0 = arith.constant 0 : index %x = memref.load %v[%c0, %c0] : !t vector.print %x : i32"


@pytest.mark.parametrize(
    "view, type, message",
    [
        ("expand_shape %m [[0, 1]] output_shape [%n, 2] : memref<8xi32> into", "memref<?x2xi32>", r"shape \[3, 2\]"),
        (
            "reinterpret_cast %m to offset: [0], sizes: [%n, 3], strides: [3, 1] : memref<8xi32> to",
            "memref<?x3xi32>",
            "is out of bounds",
        ),
    ],
    ids=["expand_shape", "reinterpret_cast"],
)
def test_the_interpreter_finds_a_view_that_does_not_fit(view, type, message):
    with pytest.raises(ir.Error, match=message):
        ir.interpret(with_buffer(f"%v = memref.{view} !t {KEPT}".replace("!t", type)), INPUTS)


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
@pytest.mark.parametrize(
    "body, message",
    [
        ("vector.print %m : memref<8xi32>", "only numbers and vectors of them can be printed"),
        (
            "%s = memref.subview %m[4] [4] [1] : memref<8xi32> to memref<4xi32, strided<[1], offset: 4>>"
            " %v = memref.reinterpret_cast %s to offset: [0], sizes: [2, 2], strides: [2, 1]"
            f" : memref<4xi32, strided<[1], offset: 4>> to !t {KEPT}".replace("!t", "memref<2x2xi32>"),
            "it needs a known rank and no layout",
        ),
    ],
    ids=["print", "reinterpret_cast"],
)
def test_what_cannot_run_is_named(body, message, engine):
    module = with_buffer(body)
    with pytest.raises(ir.Error, match=message):
        ir.compile(module) if engine == "jit" else ir.interpret(module, INPUTS)
