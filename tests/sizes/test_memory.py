"""Memory for named sizes: bounds on sizes, plans with and without bounds, their proof, and the report."""

import itertools
import random
import re
from functools import partial

import numpy as np
import pytest
from support.effort import effort
from support.guards import guarded
from support.plans import ops_named, planned, pools
from support.random_programs import SizedProgram
from support.upstream import mlir_opt, needs_mlir

import ir
from ir.analysis.checker import check_plan
from ir.analysis.html import render
from ir.analysis.report import report_of
from ir.analysis.report_text import explain
from ir.core.sizes import UnknownSize, maximum, minimum, named, parse_size, substitute
from ir.core.sizes.envelopes import above, below
from ir.driver.interpreting import run_entry
from ir.driver.module import op_of
from ir.interp import Interpreter
from ir.text import PrintOptions, to_text

A, B = named("a"), named("b")


def spelled(text, **dimensions):
    """`T[a, 4]` is a tensor of `i32` and `M[a, 4]` a memref. Each of `dimensions` has the fields of its record."""

    def type(match):
        sizes = [size.strip() for size in match[2].split(",")]
        names = ", ".join(f'"{size}"' for size in sizes if not size.isdigit())
        shape = "".join(f"{size if size.isdigit() else '?'}x" for size in sizes)
        return f"{'tensor' if match[1] == 'T' else 'memref'}<{shape}i32{f', {{sizes = [{names}]}}' * bool(names)}>"

    text = re.sub(r"\b([TM])\[(.*?)\]", type, text)
    records = ", ".join(f'{{name = "{name}", {fields}}}' for name, fields in dimensions.items())
    return f"module attributes {{graft.dims = [{records}]}} {{\n{text}\n}}" if dimensions else text


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape) * 7 - 11


def assert_runs(module, cases, expected):
    """Interpreted, and compiled on guarded buffers."""
    with guarded():
        model = ir.compile(module)
        for case in cases:
            inputs = {f"arg{position}": np.asarray(value) for position, value in enumerate(case)}
            for outputs in ir.interpret(module, inputs), model.run(inputs):
                np.testing.assert_equal(list(outputs.values()), list(expected(*case)))


def random_size(generator, depth):
    if not depth:
        return generator.choice([A, B, generator.randint(-3, 9)])
    x, y = (random_size(generator, generator.randrange(depth)) for _ in range(2))
    quotient = x // y if y != 0 else x
    return generator.choice([x + y, x - y, x * y, x // generator.randint(2, 9), quotient, minimum(x, y), maximum(x, y)])


def test_a_size_lies_between_its_envelopes():
    generator = random.Random(0)
    for _ in range(250):
        size = random_size(generator, 4)
        room = above(size).positive()
        multiple = room.rounded().ceiling(64)
        assert below(multiple).covers(room) and multiple % 64 == 0
        for values in ({"a": a, "b": b} for a, b in itertools.product((0, 1, 2, 7, 300), repeat=2)):
            low, high = (each(size).at(lambda factor, at=values: substitute(factor, at)) for each in (below, above))
            assert low <= substitute(size, values) <= high <= substitute(multiple, values), (size, values)


@pytest.mark.parametrize("seed", range(effort(6, 16)))
def test_random_programs(seed):
    device, high = "late:0" if seed % 4 == 3 else None, 40 if seed % 3 == 0 else None
    program = SizedProgram(seed, device, high)
    options = "poison pools=small:256,large:4194304" if seed % 6 == 0 else "poison"
    source, module = ir.parse(program.text), planned(program.text, options, device and "late")
    assert not ops_named(module, "memref.alloc")
    assert high is None or not any("size" in pool for pool in pools(module).values())
    cases = [program.inputs(*case).values() for case in ((0, 0, 0), (3, 1, 1), (1, 0, 40), (2, 13, 5))]
    assert_runs(module, cases, lambda x, y, n: ir.interpret(source, {"arg0": x, "arg1": y, "arg2": n}).values())


@needs_mlir
@pytest.mark.parametrize("seed", range(3))
def test_mlir_passes_each_stage_through(seed):
    program = SizedProgram(seed)
    module, inputs = ir.parse(program.text), program.inputs(2, 9, 4)
    expected = ir.interpret(module, inputs)
    for passes in "fuse,legalize,bufferize", "plan-memory{poison}":
        module = ir.run_passes(module, f"builtin.module({passes})")
        assert str(ir.parse(str(module))) == str(module)
        module = ir.parse(mlir_opt(to_text(op_of(module), PrintOptions(generic=True))))
        np.testing.assert_equal(ir.interpret(module, inputs), expected)


SQUARES = """
func.func @main(%x: T[a, b]) -> T[a, b] {
  %p = nn.mul %x, %x : (T[a, b], T[a, b]) -> T[a, b] loc("square")
  %q = mem.ensure_zero_offset %p : (T[a, b]) -> T[a, b]
  %r = nn.add %q, %x : (T[a, b], T[a, b]) -> T[a, b]
  %s = mem.ensure_zero_offset %r : (T[a, b]) -> T[a, b]
  %y = nn.sub %s, %q : (T[a, b], T[a, b]) -> T[a, b]
  return %y : T[a, b]
}"""


def test_with_bounds_the_plan_is_numbers():
    module = planned(spelled(SQUARES, a="high = 8", b="high = 16"), "")
    assert pools(module)["workspace"]["bytes"] == 2 * 8 * 16 * 4 and "size" not in pools(module)["workspace"]
    assert_runs(module, [[numbers(8, 16)], [numbers(1, 0)], [numbers(3, 5)]], lambda x: [x])


def test_a_huge_bound_is_planned_or_named():
    assert pools(planned(spelled(SQUARES, a=f"high = {2**31}", b="high = 1024"), ""))["workspace"]["bytes"] == 2**44
    with pytest.raises(ir.Error, match=r"too large to plan.*the bounds of 'a', 'b'"):
        planned(spelled(SQUARES, a=f"high = {2**40}", b=f"high = {2**40}"))


def test_the_report_gives_the_size_by_the_names():
    report = report_of(op_of(planned(spelled(SQUARES, a="typical = 2", b="high = 32"), "")))
    (pool,) = report["pools"]
    assert (pool["typical"], pool["lower_bound"]) == ({"a": 2, "b": 32}, 512)
    assert substitute(parse_size(pool["size"]), pool["typical"]) == pool["bytes"] <= 512 + 64
    assert sorted((buffer["offset"], buffer["bytes"]) for buffer in pool["buffers"]) == [(0, 256), (256, 256)]
    for text in explain(report), render(report):
        assert f"at a = 2, b = 32. For any sizes it takes {pool['size']} bytes" in text


KEEPS = """
func.func private @keep(T[a]) attributes {mem.keeps = [0]}
func.func @main(%x: T[a]) -> T[a] {
  func.call @keep(%x) : (T[a]) -> ()
  return %x : T[a]
}"""


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [(SQUARES, "pools=sram:65536", "the pool 'sram' has a limit"), (KEEPS, "", "a function may keep")],
)
def test_what_needs_a_bound_says_so(text, options, reason):
    with pytest.raises(UnknownSize, match=f"dimension 'a' needs an upper bound.*{reason}"):
        planned(spelled(text, b="high = 4"), options)
    assert pools(planned(spelled(text, a="high = 4", b="high = 4"), options))


def test_the_jit_compiles_for_each_shape_where_a_pool_has_a_limit():
    model = ir.compile(ir.parse(spelled(SQUARES)), pools="sram:1024")
    np.testing.assert_array_equal(model(numbers(3, 5)), numbers(3, 5))
    with pytest.raises(ir.Error, match="does not fit in the pool 'sram'"):
        model(numbers(30, 50))


def test_a_device_poisons_a_buffer_of_any_size():
    far = 'tensor<?xi32, {device = "late:0", sizes = ["a"]}>'
    text = f"""
    func.func @main(%x: T[a]) -> T[a] {{
      %there = dev.copy %x : (T[a]) -> {far}
      %back = dev.copy %there : ({far}) -> T[a]
      %y = dev.wait %back {{device = "late:0"}} : (T[a]) -> T[a]
      return %y : T[a]
    }}"""
    module = planned(spelled(text), target="late")
    assert_runs(module, [[numbers(count)] for count in (0, 5, 40000)], lambda x: [x])
    machine = Interpreter(op_of(module))
    run_entry(machine, {"arg0": numbers(40000)})
    (pool,) = ops_named(module, "mem.pool")
    assert machine.state[pool].size >= 160000 and (machine.state[pool] == -1).all()


def test_a_device_with_a_limit_gets_pools_that_hold_it_at_the_typical_sizes():
    far = 'memref<?xi32, {device = "npu:0", sizes = ["a"]}>'
    text = f"""
    dev.device {{instance = "npu:0", prefix = "npu", own_memory = true, allocation_limit = 1500}} : () -> ()
    func.func private @use({far}, {far}) attributes {{mem.writes = [0, 1]}}
    func.func @main(%x: M[a]) {{
      %count = size.number {{size = "a"}} : () -> index
      %p = memref.alloc(%count) : {far}
      %q = memref.alloc(%count) : {far}
      func.call @use(%p, %q) : ({far}, {far}) -> ()
      return
    }}"""
    module = ir.run_passes(ir.parse(spelled(text, a="typical = 256")), "builtin.module(plan-memory)")
    assert [pool["size"] for pool in pools(module).values()] == ["4 * a", "4 * a"]


def doubled_prefix(at, count="%n"):
    """Defines `d{at}`, and `%p{at}` as twice that many elements of `%x`."""
    return f"""
    size.define {count} {{dimension = "d{at}", most = "a"}} : (index) -> ()
    %v{at} = mem.view %x {{shape = ["d{at}"]}} : (T[a]) -> T[d{at}]
    %p{at} = nn.add %v{at}, %v{at} : (T[d{at}], T[d{at}]) -> T[d{at}]"""


def joined_prefixes(count):
    parts, whole = range(count), " + ".join(f"d{at}" for at in range(count))
    return spelled(f"""
    func.func @main(%x: T[a], %n: index) -> (T[{whole}], T[{whole}]) {{
      {"".join(map(doubled_prefix, parts))}
      %j = mem.join {", ".join(f"%p{at}" for at in parts)} {{shape = ["{whole}"]}}
          : ({", ".join(f"T[d{at}]" for at in parts)}) -> T[{whole}]
      %k = mem.join {", ".join(f"%v{at}" for at in parts)} {{shape = ["{whole}"]}}
          : ({", ".join(f"T[d{at}]" for at in parts)}) -> T[{whole}]
      %y = nn.mul %j, %j : (T[{whole}], T[{whole}]) -> T[{whole}]
      return %y, %k : T[{whole}], T[{whole}]
    }}""")


def test_a_join_is_written_in_place_before_its_size_is_defined():
    module = planned(joined_prefixes(3), "")
    assert pools(module)["workspace"]["size"] == "12 * a" and len(ops_named(module, "mem.place")) == 1
    cases = [[numbers(7), 3], [numbers(7), 0], [numbers(1), 1], [numbers(0), 0]]
    assert_runs(module, cases, lambda x, n: [np.tile(2 * x[:n], 3) ** 2, np.tile(x[:n], 3)])


def test_both_branches_may_define_the_size_of_a_result():
    text = f"""
    func.func @main(%x: T[a], %n: index, %c: i1) -> T[d0] {{
      %r = scf.if %c -> T[d0] {{
        {doubled_prefix(0)}
        scf.yield %p0 : T[d0]
      }} else {{
        %twice = size.number {{size = "2 * a"}} : () -> index
        size.define %twice {{dimension = "d0", most = "2 * a"}} : (index) -> ()
        %j = mem.join %x, %x {{shape = ["2 * a"]}} : (T[a], T[a]) -> T[2 * a]
        %v = mem.view %j {{shape = ["d0"]}} : (T[2 * a]) -> T[d0]
        scf.yield %v : T[d0]
      }}
      %y = nn.mul %r, %r : (T[d0], T[d0]) -> T[d0]
      return %y : T[d0]
    }}"""
    cases = [[numbers(50), 3, True], [numbers(50), 3, False], [numbers(0), 0, False]]
    assert_runs(planned(spelled(text)), cases, lambda x, n, c: [(2 * x[:n] if c else np.tile(x, 2)) ** 2])


def test_a_function_may_define_the_size_of_its_result():
    text = f"""
    func.func private @prefix(%x: T[a], %n: index) -> T[d0] {{
      {doubled_prefix(0)}
      return %p0 : T[d0]
    }}
    func.func @main(%x: T[a], %n: index) -> T[d0] {{
      %r = func.call @prefix(%x, %n) : (T[a], index) -> T[d0]
      %y = nn.mul %r, %r : (T[d0], T[d0]) -> T[d0]
      return %y : T[d0]
    }}"""
    assert_runs(planned(spelled(text)), [[numbers(50), 30], [numbers(1), 0]], lambda x, n: [(2 * x[:n]) ** 2])


def test_a_plan_follows_a_capacity_that_grows():
    text = """
    func.func @main(%n: index) -> T[d] {
      size.define %n {dimension = "d", most = "room"} : (index) -> ()
      %i = nn.iota {count = "d"} : () -> WIDE
      %p = nn.cast %i {to = i32} : (WIDE) -> T[d]
      %q = mem.ensure_zero_offset %p : (T[d]) -> T[d]
      %y = nn.mul %q, %q : (T[d], T[d]) -> T[d]
      return %y : T[d]
    }""".replace("WIDE", 'tensor<?xi64, {sizes = ["d"]}>')
    module = planned(spelled(text, room='capacity_of = "d", typical = 4'))
    assert pools(module)["workspace"]["size"] == "4 * room"
    assert_runs(module, [[3], [5000], [0]], lambda n: [np.arange(n) ** 2])


def test_a_hand_written_entry_may_return_a_buffer_of_a_defined_size():
    text = """
    func.func @main(%x: M[a], %n: index) -> M[d] {
      size.define %n {dimension = "d", most = "a"} : (index) -> ()
      %count = size.number {size = "d"} : () -> index
      %y = memref.alloc(%count) : M[d]
      %v = mem.view %x {shape = ["d"]} : (M[a]) -> M[d]
      memref.copy %v, %y : M[d] to M[d]
      return %y : M[d]
    }"""
    assert_runs(planned(spelled(text)), [[numbers(9), 4], [numbers(0), 0]], lambda x, n: [x[:n]])


def test_a_size_that_is_negative_in_a_branch_not_taken_moves_nothing():
    text = """
    func.func @main(%x: T[a], %c: i1) -> T[a] {
      %p = nn.mul %x, %x : (T[a], T[a]) -> T[a]
      %r = scf.if %c -> T[a] {
        %v = mem.view %x {shape = ["a - 50"]} : (T[a]) -> T[a - 50]
        %w = nn.add %v, %v : (T[a - 50], T[a - 50]) -> T[a - 50]
        %h = mem.view %x {shape = [50]} : (T[a]) -> T[50]
        %z = mem.ensure_zero_offset %w : (T[a - 50]) -> T[a - 50]
        %j = mem.join %z, %h {shape = ["a"]} : (T[a - 50], T[50]) -> T[a]
        scf.yield %j : T[a]
      } else {
        scf.yield %x : T[a]
      }
      %y = nn.add %r, %p : (T[a], T[a]) -> T[a]
      return %y : T[a]
    }"""

    def expected(x, c):
        return [(np.concatenate([2 * x[:-50], x[:50]]) if c else x) + x * x]

    assert_runs(planned(spelled(text)), [[numbers(60), True], [numbers(20), False]], expected)


def test_a_buffer_that_a_loop_carries_becomes_a_ring():
    text = """
    func.func @main(%x: M[a], %y: M[a]) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %count = size.number {size = "a"} : () -> index
      %last = scf.for %i = %zero to %count step %one iter_args(%old = %x) -> M[a] {
        %new = memref.alloc(%count) : M[a]
        scf.for %j = %zero to %count step %one {
          %k = arith.addi %j, %one : index
          %wrapped = arith.remui %k, %count : index
          %v = memref.load %old[%wrapped] : M[a]
          %w = arith.addi %v, %v : i32
          memref.store %w, %new[%j] : M[a]
        }
        scf.yield %new : M[a]
      }
      memref.copy %last, %y : M[a] to M[a]
      return
    }"""
    module = planned(spelled(text))
    assert not ops_named(module, "memref.alloc")
    for run, count in itertools.product((ir.compile(module).run, partial(ir.interpret, module)), (0, 1, 19)):
        y = np.zeros(count, np.int32)
        run({"arg0": numbers(count), "arg1": y})
        np.testing.assert_array_equal(y, numbers(count) << count)


@pytest.mark.parametrize(
    ("view", "good", "bad"),
    [
        ('shape = ["b"]', (5, 5), (5, 6)),
        ('shape = ["b"], byte_offset = "4 * a - 16"', (6, 4), (3, 1)),
        ('shape = ["b"], byte_offset = "b"', (40, 8), (40, 6)),
    ],
)
def test_a_view_that_cannot_be_proved_is_checked(view, good, bad):
    text = f"""
    func.func @main(%x: T[a], %y: T[b]) -> T[b] {{
      %v = mem.view %x {{{view}}} : (T[a]) -> T[b]
      return %v : T[b]
    }}"""
    module = ir.parse(spelled(text))
    for run in ir.compile(module).run, partial(ir.interpret, module):
        assert run({"arg0": numbers(good[0]), "arg1": numbers(good[1])})["out0"].shape == good[1:]
        with pytest.raises(ir.Error, match=r"the view (does not lie inside|is not aligned)"):
            run({"arg0": numbers(bad[0]), "arg1": numbers(bad[1])})


def test_a_loop_cannot_carry_a_size_that_it_defines():
    text = """
    func.func @main(%x: T[a], %n: index) -> T[a] {
      %r = scf.for %i = %n to %n step %n iter_args(%c = %x) -> T[a] {
        size.define %i {dimension = "a", most = 4} : (index) -> ()
        scf.yield %c : T[a]
      }
      return %r : T[a]
    }"""
    with pytest.raises(ir.Error, match="its body defines the size 'a'"):
        planned(spelled(text))


def check(first, offset, size, **dimensions):
    """Two buffers that are live together: one of `first` elements at 0, and one of `b` at `offset`."""
    text = f"""
    mem.pool {{sym_name = "p", size = "{size}", alignment = 64, lower_bound = 0}} : () -> ()
    func.func private @use(M[{first}], M[b]) attributes {{mem.writes = [0, 1]}}
    func.func @main(%x: M[a, b], %n: index) {{
      size.define %n {{dimension = "d", most = "2 * a"}} : (index) -> ()
      %p = mem.place {{pool = @p, offset = 0}} : () -> M[{first}]
      %q = mem.place {{pool = @p, offset = "{offset}"}} : () -> M[b]
      func.call @use(%p, %q) : (M[{first}], M[b]) -> ()
      return
    }}"""
    return check_plan(op_of(ir.parse(spelled(text, **dimensions))))


@pytest.mark.parametrize(
    ("first", "good", "bad", "fault"),
    [
        ("16 * a", "64 * a", "64 * b", "may overlap"),
        ("16 * a", "64 * a", "4096", "may overlap"),
        ("a", "64 * ((a + 15) // 16)", "64 * (a // 16)", "may overlap"),
        ("a * a", "64 * a * a", "6400 * a", "may overlap"),
        ("(a + 1) // 2", "64 * (a // 32 + 1)", "64 * ((a + 30) // 32)", "may overlap"),
        ("16 * d", "128 * a", "64 * a", "may overlap"),
        ("16 * d", "128 * a", "64 * d", "known on entry, but the run defines 'd'"),
        ("16 * a - 16", "64 * max(a - 1, 0)", "64 * a - 64", "out of bounds"),
        ("a", "64 * a", "4 * a", "needs alignment 64"),
    ],
)
def test_the_checker_proves_a_plan_for_all_sizes(first, good, bad, fault):
    assert check(first, good, f"{good} + 4 * b")["p"] > 0
    with pytest.raises(ir.Error, match=fault):
        check(first, bad, f"{good} + {bad} + 4 * b + 64")
    with pytest.raises(ir.Error, match="out of bounds"):
        check(first, good, f"{good} + 3 * b + 1000")


def test_the_checker_relies_on_bounds_and_on_no_more():
    assert check("a", 64, 128, a="high = 16", b="high = 16") == {"p": 128}
    with pytest.raises(ir.Error, match="may overlap"):
        check("a", 64, 128, a="high = 17, typical = 1", b="high = 16")
    with pytest.raises(ir.Error, match="may be out of bounds"):
        check("a", 64, 128, a="high = 16", b="typical = 1")


def test_a_tampered_plan_is_refused_or_still_right():
    refused = 0
    for seed in range(8):
        program, generator = SizedProgram(seed), random.Random(seed)
        source, module = ir.parse(program.text), planned(program.text, "")
        places = ops_named(module, "mem.place")
        for place in generator.sample(places, min(len(places), 6)):
            offset = place.offset
            other = generator.choice(places).offset
            place.offset = generator.choice([other, substitute(offset, {"a": B}), substitute(offset, {"a": 20})])
            try:
                check_plan(op_of(module))
            except ir.Error:
                refused += 1
            else:
                for inputs in program.inputs(2, 70, 3), program.inputs(1, 2, 50):
                    np.testing.assert_equal(ir.interpret(module, inputs), ir.interpret(source, inputs))
            place.offset = offset
    assert refused >= 8


def test_offsets_stay_short_however_many_buffers_there_are():
    generator, lines, live = random.Random(0), [], []
    for at in range(120):
        step = 2 ** generator.randrange(6)
        shape = [f"(a + {generator.randrange(step)}) // {step} + 1", f"b // {step} + 1"]
        type = f"M[{shape[0]}, {shape[1]}, {generator.randint(1, 8 * step)}]"
        lines += [f'%s{at}_{axis} = size.number {{size = "{size}"}} : () -> index' for axis, size in enumerate(shape)]
        lines.append(f"%m{at} = memref.alloc(%s{at}_0, %s{at}_1) : {type}")
        live.append(f"memref.store %v, %m{at}[%i, %i, %i] : {type}")
        lines += [live[-1], *([live.pop(generator.randrange(len(live)))] if at >= 12 else [])]
    text = spelled("func.func @main(%x: M[a, b], %v: i32, %i: index) {\n" + "\n".join(lines) + "\nreturn }")
    module = planned(text, "effort=0")
    assert max(len(str(place.offset)) for place in ops_named(module, "mem.place")) < 300
    pool = pools(module)["workspace"]
    assert pool["bytes"] < 1.25 * pool["lower_bound"]
