"""`plan-memory` on whole programs: lifetimes, in-place updates, order, pools, poison, and the caller's buffers."""

import re

import numpy as np
import pytest
from support.guards import guarded
from support.plans import assert_gives, ops_named, planned, pools

import ir
from ir.driver.module import Module, op_of

X = np.arange(64, dtype=np.float32) - 20
T = "tensor<64xf32>"


def main(*steps, results=("%y",), arguments=""):
    """Each step is `RESULT OP OPERANDS...` on `T`, or else text. A view after each op keeps it in its own kernel."""
    lines = []
    for step in steps:
        if "=" in step or "{" in step or "}" in step or ":" in step:
            lines.append(step)
        else:
            result, name, *operands = step.split()
            types = ", ".join([T] * len(operands))
            lines.append(f'{result}_ = nn.{name} {", ".join(operands)} : ({types}) -> {T} loc("{result[1:]}")')
            lines.append(f"{result} = mem.view {result}_ : ({T}) -> {T}")
    types, body = ", ".join([T] * len(results)), "\n".join(lines)
    return f"func.func @main(%x: {T}{arguments}) -> ({types}) {{\n{body}\nreturn {', '.join(results)} : {types}\n}}"


def sizes(module):
    return {name: pool["bytes"] for name, pool in pools(module).items()}


def test_a_chain_is_updated_in_place_but_never_the_input():
    module = planned(main("%a neg %x", "%b abs %a", "%c neg %b", "%y add %c %c"))
    (pool,) = pools(module).values()
    assert (pool["bytes"], pool["lower_bound"]) == (256, 256)
    assert [buffer["reason"] for buffer in pool["buffers"]] == ["", "written over a", "written over b"]
    x = X.copy()
    assert_gives(module, [x], [-2 * abs(X)])
    np.testing.assert_array_equal(x, X)


def test_a_value_that_is_still_needed_is_not_overwritten():
    module = planned(main("%a neg %x", "%b abs %a", "%y add %a %b"))
    assert sizes(module) == {"workspace": 512}
    assert_gives(module, [X], [abs(X) - X])


def test_the_first_conditional_survives_the_second():
    def conditional(result, then, otherwise):
        branches = [[f"%r {op} %x %x", f"scf.yield %r : {T}"] for op in (then, otherwise)]
        return [f"{result} = scf.if %flag -> {T} {{", *branches[0], "} else {", *branches[1], "}"]

    steps = [*conditional("%first", "add", "mul"), *conditional("%second", "mul", "sub"), "%y sub %first %second"]
    module = planned(main(*steps, arguments=", %flag: i1"))
    assert_gives(module, [X, True], [2 * X - X * X])
    assert_gives(module, [X, False], [X * X])


def test_a_switch_on_tensors():
    def case(op):
        return [f"%r {op} %a %x", f"scf.yield %r : {T}", "}"]

    steps = ["%a abs %x", f"%y = scf.index_switch %n -> {T} case 1 {{", *case("add"), "default {", *case("mul")]
    module = planned(main(*steps, arguments=", %n: index"))
    assert_gives(module, [X, 1], [abs(X) + X])
    assert_gives(module, [X, 5], [abs(X) * X])


def test_the_guards_around_a_small_output_are_untouched():
    text = """func.func @main(%x: tensor<64x64xf32>) -> tensor<3xi8> {
      %a = nn.matmul %x, %x : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
      %b = nn.matmul %a, %x : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
      %v = mem.view %b {shape = [3]} : (tensor<64x64xf32>) -> tensor<3xf32>
      %y = nn.cast %v {to = i8} : (tensor<3xf32>) -> tensor<3xi8>
      return %y : tensor<3xi8>
    }"""
    with guarded() as guards:
        assert ir.compile(ir.parse(text))(guards.copy(np.eye(64, dtype=np.float32) * 3)).tolist() == [27, 0, 0]


def test_a_run_allocates_nothing():
    text = main("%a neg %x", f"%b = nn.softmax %a {{axis = 0}} : ({T}) -> {T}", "%y add %a %b")
    lowered = str(ir.run_passes(planned(text, ""), "builtin.module(lower-builtin,unpacked-api)"))
    assert "rt.advance" in lowered
    assert not re.search(r"memref\.alloc\b|malloc", lowered)


def test_independent_ops_are_reordered_to_lower_the_peak():
    wide, narrow = [], []
    for name, rows in (("%a", 16), ("%b", 17), ("%c", 18)):
        flat, table = f"tensor<{rows * 64}xf32>", f"tensor<{rows}x64xf32>"
        parts, types = ", ".join(["%x"] * rows), ", ".join([T] * rows)
        wide.append(f"{name}0 = nn.concat {parts} {{axis = 0}} : ({types}) -> {flat}")
        narrow += [
            f"{name}1 = mem.view {name}0 {{shape = [{rows}, 64]}} : ({flat}) -> {table}",
            f'{name}2 = nn.reduce {name}1 {{kind = "add", axes = [0]}} : ({table}) -> tensor<1x64xf32>',
            f"{name} = mem.view {name}2 {{shape = [64]}} : (tensor<1x64xf32>) -> {T}",
        ]
    text = main(*wide, *narrow, results=("%a", "%b", "%c"))
    assert sizes(planned(text, "reorder=false"))["workspace"] >= (16 + 17 + 18) * 256
    module = planned(text)
    assert sizes(module)["workspace"] < 2 * 16 * 256
    assert_gives(module, [X], [16 * X, 17 * X, 18 * X])


THREE_LIVE = main(
    "%a neg %x", "%b abs %a", "%c add %a %b", "%d mul %c %b", "%e add %d %c", "%f sub %e %b", "%y add %f %a"
)
THREE_LIVE_RESULT = (abs(X) - X) * (abs(X) + 1) - abs(X) - X


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("sram:4096,dram:4096", {"sram": 1024, "dram": 0}),
        ("sram:600,dram:4096", {"sram": 512, "dram": 512}),
        ("sram:100,dram:1024", {"sram": 0, "dram": 1024}),
        ("a:256,b:256,c:512", {"a": 256, "b": 256, "c": 512}),
    ],
)
def test_pools_fill_in_order_of_preference(given, expected):
    module = planned(THREE_LIVE, f"poison pools={given}")
    assert list(sizes(module).items()) == list(expected.items())
    assert_gives(module, [X], [THREE_LIVE_RESULT])


def test_a_plan_that_cannot_fit_names_the_bytes_and_the_buffers():
    with pytest.raises(ir.Error, match="pool 'sram' of 1000 bytes: it needs 1024 bytes") as failure:
        ir.compile(ir.parse(THREE_LIVE), pools="sram:1000")
    assert sorted(re.findall(r"live at the peak: '(\w+)', 256 bytes", str(failure.value))) == ["a", "b", "c", "d"]
    with pytest.raises(ir.Error, match="pool 'dram' of 500 bytes: it needs 512 bytes beyond what earlier pools take"):
        planned(THREE_LIVE, "pools=sram:512,dram:500")


def test_a_back_end_gets_only_pools_that_it_can_reach():
    text = main("%a abs %x", "%b neg %a", "%c add %x %x", "%y add %b %c")
    module = planned(text, "pools=dram:4096,sram:4096", target="sram_only")
    placed = {
        buffer["name"]: (name, buffer["reason"]) for name, pool in pools(module).items() for buffer in pool["buffers"]
    }
    assert placed["a"] == placed["b"] == ("sram", "a user cannot reach dram")
    assert placed["c"] == ("dram", "")
    assert_gives(module, [X], [2 * X - abs(X)])
    with pytest.raises(ir.Error, match=r"no pool can hold the buffer 'a'.*'sram'.*'dram'"):
        planned(text, "pools=dram:4096", target="sram_only")


def test_each_device_has_pools_of_its_own():
    text = main("%a abs %x", "%b sub %a %x", "%y add %b %a")
    module = planned(text, "poison pools=local@late:4096", target="late")
    assert {name: pool["device"] for name, pool in pools(module).items()} == {"local": "late:0", "workspace": "cpu:0"}
    assert_gives(module, [X], [2 * abs(X) - X])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("pools=sram", "'sram' is not a pool: write NAME:BYTES"),
        ("pools=sram:-1", "is not a pool"),
        ("pools=sram:1,sram:2", "given twice"),
        ("pools=main:4096", "has the name of a symbol"),
        ("pools=far@npu:1:64", "is on npu:1, but the devices with memory of their own are cpu:0"),
        ("effort=-1", "must be from 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ir.Error, match=message):
        planned(THREE_LIVE, options)


def test_poison_shows_a_read_after_the_end():
    text = """func.func @main(%x: memref<4xf32>) -> memref<4xf32> {
      %y = memref.alloc() : memref<4xf32>
      %a = memref.alloc() : memref<4xf32>
      memref.copy %x, %a : memref<4xf32> to memref<4xf32>
      memref.copy %a, %y : memref<4xf32> to memref<4xf32>
      return %y : memref<4xf32>
    }"""
    for options, expected in (("", X[:4]), ("poison", [np.nan] * 4)):
        module = op_of(planned(text, options))
        read, end = ops_named(Module(module), "memref.copy")[-1], ops_named(Module(module), "func.return")[0]
        end.parent.insert(read.detach(), end)
        assert_gives(Module(module), [X[:4]], [expected])


def test_poison_reaches_a_device():
    module = op_of(planned(main("%y sub %x %x"), target="late"))
    read = [op for op in module.walk() if op.name == "dev.copy" and op.operands[1].device == "cpu:0"][-1]
    assert_gives(Module(module), [X], [0 * X])
    wait = ops_named(Module(module), "dev.wait")[-1]
    wait.parent.insert(read.detach(), wait)
    assert_gives(Module(module), [X], [np.nan * X])


RECURSIVE = """func.func private @sum(%n: i32) -> i32 {
  %cell = memref.alloc() : memref<i32>
  memref.store %n, %cell[] : memref<i32>
  %one = arith.constant 1 : i32
  %more = arith.cmpi sgt, %n, %one : i32
  %rest = scf.if %more -> i32 {
    %less = arith.subi %n, %one : i32
    %sum = func.call @sum(%less) : (i32) -> i32
    scf.yield %sum : i32
  } else {
    %zero = arith.constant 0 : i32
    scf.yield %zero : i32
  }
  %own = memref.load %cell[] : memref<i32>
  memref.dealloc %cell : memref<i32>
  %total = arith.addi %own, %rest : i32
  return %total : i32
}
func.func @main(%n: i32) -> i32 {
  %sum = func.call @sum(%n) : (i32) -> i32
  return %sum : i32
}"""


def test_a_recursive_function_keeps_to_the_heap():
    with pytest.warns(UserWarning, match="stays on the heap: @sum is recursive"):
        assert_gives(planned(RECURSIVE), [np.int32(4)], [10])
    with pytest.raises(ir.Error, match="cannot be planned: @sum is recursive"):
        planned(RECURSIVE.replace("memref.dealloc %cell : memref<i32>", ""))
