"""Branches between blocks. The interpreter follows them, so it is the oracle for what they are lifted to."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import Library, missing_tool
from support.random_branches import MEMREF, TENSOR, VECTOR, random_branches
from support.random_programs import BufferProgram, SizedProgram, TensorProgram
from support.upstream import as_branches, mlir_opt, needs_mlir

import ir
from ir.driver.module import op_of
from ir.tools.run import main as ir_run

pytestmark = pytest.mark.filterwarnings("ignore:.*stays on the heap")

PROGRAMS = Path(__file__).parent / "programs"
FORMATS = Path(__file__).parents[1] / "formats"


def lifted(module):
    """Printed and parsed back."""
    result = ir.parse(str(ir.run_passes(module, "lift-cf-to-scf")))
    assert all(len(region.blocks) < 2 for op in op_of(result).walk() for region in op.regions)
    return result


def runners(module):
    return [lambda inputs: ir.interpret(module, inputs), ir.compile(module, threads=1).run]


def assert_gives(source, expected):
    """For a function from an `i32` to an `i32`."""
    module = ir.parse(source)
    for run in (*runners(module), runners(lifted(module))[0]):
        assert {x: int(run({"arg0": np.int32(x)})["out0"]) for x in expected} == expected


def random_inputs(number):
    return {"arg0": np.int32(number * 7919), "arg1": np.arange(4, dtype=np.int32)}


@pytest.mark.parametrize("seed", range(24))
def test_random_branches(seed):
    module = ir.parse(random_branches(seed, [VECTOR, MEMREF, TENSOR][seed % 3], blocks=3 + seed // 3))
    others = [lifted(module), ir.run_passes(module, "canonicalize,cse")]
    compiled = ir.compile(module, threads=1)
    for number in range(3):
        expected = ir.interpret(module, random_inputs(number))
        np.testing.assert_equal(compiled.run(random_inputs(number)), expected)
        for other in others:
            np.testing.assert_equal(ir.interpret(other, random_inputs(number)), expected)


@pytest.mark.parametrize(("cpu", "payload"), [("c99", TENSOR), ("cortex-m4", TENSOR), ("c99", VECTOR)])
def test_random_branches_in_a_library(cpu, payload, tmp_path):
    if reason := missing_tool(cpu):
        pytest.skip(reason)
    (path := tmp_path / "model.mlir").write_text(random_branches(4, payload, blocks=4))
    assert payload != TENSOR or "ub.poison" in str(lifted(ir.load(path)))
    found = Library(path, tmp_path, cpu).run(*random_inputs(1).values()).outputs
    np.testing.assert_equal(found, tuple(ir.interpret(path, random_inputs(1)).values()))


@needs_mlir
@pytest.mark.parametrize("flags", [(), ("--canonicalize",)], ids=["plain", "canonical"])
@pytest.mark.parametrize("name", ["loops", "matmul"])
def test_what_mlir_opt_makes_of_a_program(name, flags, capfd):
    source = (PROGRAMS / f"{name}.mlir").read_text()
    ir.interpret(ir.parse(source), {})
    expected = capfd.readouterr().out
    for run in runners(ir.parse(mlir_opt(source, "--convert-scf-to-cf", *flags))):
        run({})
        assert capfd.readouterr().out == expected


@needs_mlir
@pytest.mark.parametrize(
    ("program", "sizes"), [(TensorProgram(0), ()), (BufferProgram(5), ()), (SizedProgram(10), (5, 3))], ids="tbs"
)
def test_what_mlir_opt_makes_of_loops_on_tensors_and_buffers(program, sizes):
    module = ir.parse(program.text)
    for run in runners(as_branches(op_of(module))):
        for rounds in (0, 3):
            expected = ir.interpret(module, program.inputs(rounds, *sizes))
            np.testing.assert_equal(run(program.inputs(rounds, *sizes)), expected)


@needs_mlir
@pytest.mark.parametrize("name", ["1/stages/10-unpacked-api", "2/sized-plan", "2/opencl/04-build-kernels"])
def test_a_stage_gets_its_loops_and_conditionals_back(name):
    def control_ops(module):
        return Counter(op.name for op in op_of(module).walk() if op.name.startswith(("scf.", "ub.")))

    module, inputs = ir.load(FORMATS / f"{name}.mlir"), {"x": np.arange(16, dtype=np.float32).reshape(1, 16)}
    branches, expected = as_branches(op_of(module)), ir.interpret(module, inputs)
    assert control_ops(lifted(branches)) == control_ops(module)
    np.testing.assert_equal(ir.interpret(branches, inputs), expected)
    if "opencl" not in name:
        np.testing.assert_equal(ir.compile(branches).run(inputs), expected)


def test_a_check_by_layers_sees_no_fault_in_a_tensor_that_nothing_reads(capsys):
    assert ir_run([str(FORMATS / "2" / "branches.mlir"), "--random-inputs", "--check", "--per-layer"]) == 0
    assert "poison" in "".join(capsys.readouterr())


def function(blocks):
    return f"""func.func @main(%x: i32) -> i32 {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      {blocks}
    }}"""


def test_a_long_loop():
    module = ir.parse(
        function("""cf.br ^loop(%zero : i32)
        ^loop(%i: i32):
          %next = arith.addi %i, %one : i32
          cf.switch %next : i32, [default: ^loop(%next : i32), 0: ^end, 20000: ^end]
        ^end:
          return %i : i32""")
    )
    assert [int(run({"arg0": np.int32(0)})["out0"]) for run in runners(module)] == [19999] * 2


def test_more_early_returns_than_regions_can_nest():
    tests = "".join(
        f"""^b{n}: %k{n} = arith.constant {n} : i32
          %is{n} = arith.cmpi sle, %x, %k{n} : i32
          cf.cond_br %is{n}, ^r{n}, ^b{n + 1}
        ^r{n}: %y{n} = arith.muli %k{n}, %k{n} : i32
          return %y{n} : i32
        """
        for n in range(110)
    )
    assert_gives(function(f"cf.br ^b0 {tests} ^b110: return %one : i32"), {-1: 0, 7: 49, 109: 109**2, 110: 1})


def test_more_nested_loops_than_regions_can_nest():
    """A walk along a row of blocks, which turns back once: at block `x`."""
    row = "".join(
        f"""^b{n}(%steps{n}: i32, %back{n}: i1):
          %k{n} = arith.constant {n} : i32
          %more{n} = arith.addi %steps{n}, %one : i32
          %here{n} = arith.cmpi eq, %x, %k{n} : i32
          %turn{n} = arith.ori %back{n}, %here{n} : i1
          cf.cond_br %turn{n}, ^b{n - 1}(%more{n}, %turn{n} : i32, i1), ^b{n + 1}(%more{n}, %turn{n} : i32, i1)
        """
        for n in range(1, 111)
    )
    ends = "^b0(%r: i32, %u: i1): return %r : i32 ^b111(%s: i32, %v: i1): return %zero : i32"
    start = "%no = arith.constant false cf.br ^b1(%zero, %no : i32, i1)"
    assert_gives(function(f"{start} {row} {ends}"), {1: 1, 30: 59, 110: 219, 111: 0})


def test_a_long_row_of_loops_that_count_on_from_each_other():
    row = "".join(
        f"""^b{n}(%i{n}: i32): %next{n} = arith.addi %i{n}, %one : i32
          %is_negative{n} = arith.cmpi slt, %next{n}, %zero : i32
          cf.cond_br %is_negative{n}, ^b{n}(%next{n} : i32), ^b{n + 1}(%next{n} : i32)
        """
        for n in range(80)
    )
    assert_gives(function(f"cf.br ^b0(%x : i32) {row} ^b80(%y: i32): return %y : i32"), {-9: 79, 3: 83})


def test_the_first_of_equal_cases_is_taken():
    switch = "cf.switch %x : i32, [default: ^end(%x : i32), 5: ^end(%one : i32), 5: ^end(%zero : i32)]"
    assert_gives(function(f"{switch} ^end(%y: i32): return %y : i32"), {4: 4, 5: 1, 6: 6})


SIGNED_SWITCHES = """func.func @main(%u: ui8, %s: si16) -> (i32, ui16, ui8, index) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  cf.switch %u : ui8, [default: ^signed, 200: ^end(%one : i32), 3: ^end(%two : i32)]
^signed:
  cf.switch %s : si16, [default: ^end(%zero : i32), 300: ^end(%one : i32), -300: ^end(%two : i32)]
^end(%y: i32):
  %pair = vector.broadcast %u : ui8 to vector<2xui8>
  %joined = vector.bitcast %pair : vector<2xui8> to vector<1xui16>
  %twice = vector.extract %joined[0] : ui16 from vector<1xui16>
  %sum = vector.reduction <add>, %pair : vector<2xui8> into ui8
  %steps = vector.step : vector<4xindex>
  %six = vector.reduction <add>, %steps : vector<4xindex> into index
  return %y, %twice, %sum, %six : i32, ui16, ui8, index
}"""


@pytest.mark.parametrize("cpu", [None, "c99"])
def test_switches_and_vectors_of_integers_that_have_a_signedness(cpu, tmp_path):
    if cpu and (reason := missing_tool(cpu)):
        pytest.skip(reason)
    (path := tmp_path / "model.mlir").write_text(SIGNED_SWITCHES)
    compiled = Library(path, tmp_path, cpu) if cpu else ir.compile(path)
    for u, s, taken in [(200, 0, 1), (3, 300, 2), (255, 300, 1), (4, -300, 2), (4, -1, 0)]:
        u, s = np.array(u, np.uint8), np.array(s, np.int16)
        found = compiled.run(u, s).outputs if cpu else compiled.run({"arg0": u, "arg1": s}).values()
        assert list(map(int, found)) == [taken, 257 * int(u), 2 * int(u) % 256, 6]


def test_a_counter_that_wraps_past_its_bound():
    loop = """%step = arith.constant 100 : i8
          %bound = arith.constant 120 : i8
          %first = arith.trunci %x : i32 to i8
          cf.br ^head(%first, %zero : i8, i32)
        ^head(%i: i8, %rounds: i32):
          %is_below = arith.cmpi slt, %i, %bound : i8
          cf.cond_br %is_below, ^body, ^end
        ^body:
          %next = arith.addi %i, %step : i8
          %more = arith.addi %rounds, %one : i32
          cf.br ^head(%next, %more : i8, i32)
        ^end:
          return %rounds : i32"""
    assert_gives(function(loop), {20: 1, 76: 3, 125: 0})


@pytest.mark.parametrize(("type", "sizes"), [("memref<1xi32>", ""), ("memref<?xi32>", "%size")])
def test_stack_buffers_that_a_loop_hands_to_its_next_round(type, sizes):
    fibonacci = f"""%c0 = arith.constant 0 : index
          %size = arith.index_cast %x : i32 to index
          %first = memref.alloca({sizes}) : {type}
          memref.store %one, %first[%c0] : {type}
          cf.br ^head(%zero, %first, %first : i32, {type}, {type})
        ^head(%i: i32, %older: {type}, %old: {type}):
          %a = memref.load %older[%c0] : {type}
          %goes_on = arith.cmpi slt, %i, %x : i32
          cf.cond_br %goes_on, ^body, ^end
        ^body:
          %new = memref.alloca({sizes}) : {type}
          memref.store %zero, %new[%c0] : {type}
          %b = memref.load %old[%c0] : {type}
          %sum = arith.addi %a, %b : i32
          memref.store %sum, %new[%c0] : {type}
          %next = arith.addi %i, %one : i32
          cf.br ^head(%next, %old, %new : i32, {type}, {type})
        ^end:
          return %a : i32"""
    assert_gives(function(fibonacci), {1: 1, 2: 2, 10: 89})


def test_a_failed_assertion():
    source = function("""%is_set = arith.cmpi ne, %x, %zero : i32
          cf.assert %is_set, "x must not be zero"
          return %x : i32""")
    for run in runners(ir.parse(source)):
        assert run({"arg0": np.int32(3)})["out0"] == 3
        with pytest.raises(ir.RunError, match="x must not be zero"):
            run({"arg0": np.int32(0)})


def test_open_dimensions_are_fixed_through_branches():
    source = """func.func @main(%x: tensor<?xf32>, %c: i1) -> tensor<?xf32> {
      cf.br ^next(%x : tensor<?xf32>)
    ^next(%y: tensor<?xf32>):
      %z = arith.addf %y, %y : tensor<?xf32>
      return %z : tensor<?xf32>
    }"""
    for run in runners(ir.parse(source)):
        assert run({"arg0": np.ones(3, np.float32), "arg1": np.array(True)})["out0"].tolist() == [2, 2, 2]


COUNTED = 'tensor<?xi64, {sizes = ["count"]}>'
COUNT_UP = f"""size.define %n {{dimension = "count", most = 8}} : (index) -> ()
      %x = nn.iota {{count = "count"}} : () -> {COUNTED}"""


def test_an_early_return_of_a_tensor_whose_size_depends_on_data():
    source = f"""func.func @main(%n: index, %rounds: index) -> {COUNTED} {{
      %one = arith.constant 1 : index
      {COUNT_UP}
      cf.br ^head(%one, %x : index, {COUNTED})
    ^head(%i: index, %t: {COUNTED}):
      %goes_on = arith.cmpi sle, %i, %n : index
      cf.cond_br %goes_on, ^body, ^end(%t : {COUNTED})
    ^body:
      %sum = nn.add %t, %x : ({COUNTED}, {COUNTED}) -> {COUNTED}
      %next = arith.addi %i, %one : index
      %is_early = arith.cmpi eq, %i, %rounds : index
      cf.cond_br %is_early, ^square, ^head(%next, %sum : index, {COUNTED})
    ^square:
      %square = nn.mul %sum, %sum : ({COUNTED}, {COUNTED}) -> {COUNTED}
      cf.br ^end(%square : {COUNTED})
    ^end(%y: {COUNTED}):
      return %y : {COUNTED}
    }}"""
    assert "ub.poison" in str(lifted(ir.parse(source)))
    for run in runners(ir.parse(source)):
        for n, rounds, expected in [(3, 2, [0, 9, 36]), (4, 9, [0, 5, 10, 15]), (0, 1, [])]:
            assert run({"arg0": np.int64(n), "arg1": np.int64(rounds)})["out0"].tolist() == expected


def test_a_tensor_is_not_made_up_where_its_size_has_no_value():
    source = f"""func.func @main(%n: index, %c: i1) -> {COUNTED} {{
      %y = scf.if %c -> {COUNTED} {{
        {COUNT_UP}
        scf.yield %x : {COUNTED}
      }} else {{
        %any = ub.poison : {COUNTED}
        scf.yield %any : {COUNTED}
      }}
      return %y : {COUNTED}
    }}"""
    with pytest.raises(ir.Error, match="on a path where the size 'count' may have no value"):
        ir.compile(ir.parse(source))


def test_branches_that_version_1_kept_as_unknown_ops():
    """It asked for no attribute that divides their operands."""
    blocks = """%is_zero = arith.cmpi eq, %x, %zero : i32
          "cf.cond_br"(%is_zero, %one)[^end, ^other] : (i1, i32) -> ()
        ^other:
          "cf.switch"(%x, %x)[^five, ^end] {case_values = dense<2> : vector<1xi32>} : (i32, i32) -> ()
        ^five:
          %five = arith.constant 5 : i32
          "cf.br"(%five)[^end] : (i32) -> ()
        ^end(%y: i32):
          return %y : i32"""
    assert_gives(function(blocks), {0: 1, 2: 2, 3: 5})
