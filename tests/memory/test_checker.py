"""The checker refuses each kind of bad plan, and accepts the plan that differs only in the fault."""

import pytest
from support.plans import planned

import ir
from ir.analysis.checker import check_plan
from ir.driver.module import op_of

TYPE = "memref<16xf32>"
PRELUDE = f"""
mem.pool {{sym_name = "p", size = 256, alignment = 64, lower_bound = 0}} : () -> ()
func.func private @use({TYPE}) attributes {{mem.reads = [0], mem.writes = [0]}}
func.func private @same({TYPE}) -> {TYPE} attributes {{mem.returns = [0]}}
func.func private @unknown({TYPE})
func.func private @kernel(%a: {TYPE}, %b: {TYPE}) {{ return }}
"""


def place(name, offset="OFFSET"):
    return f"{name} = mem.place {{pool = @p, offset = {offset}}} : () -> {TYPE}\n"


def use(name, function="use"):
    return f"func.call @{function}({name}) : ({TYPE}) -> ()\n"


def launch(attributes=""):
    return f"rt.launch %a, %b {{callee = @kernel, outs = 1{attributes}}} : ({TYPE}, {TYPE}) -> ()\n"


def loop(body):
    return f"scf.for %i = %n to %n step %n {{\n{body}}}\n"


def check(body, offset, helpers=""):
    arguments = f'%n: index, %flag: i1, %x: {TYPE}, %far: memref<16xf32, "npu:0">'
    text = f"{PRELUDE}{helpers}func.func @main({arguments}) {{\n{body}return\n}}"
    return check_plan(op_of(ir.parse(text.replace("OFFSET", str(offset)))))


A, B = place("%a", 0) + use("%a"), place("%b") + use("%b")
SEND = f'dev.copy %a, %far {{outs = 1}} : ({TYPE}, memref<16xf32, "npu:0">) -> ()\n'
WAIT = 'dev.wait {device = "npu:0"} : () -> ()\n'

# In each, %a is at offset 0 and is live while %b is used.
CLASHES = {
    "plain": A + B + use("%a"),
    "view": A + f"%v = mem.view %a : ({TYPE}) -> {TYPE}\n" + B + use("%v"),
    "rebased": A + f"%v = mem.ensure_zero_offset %a : ({TYPE}) -> {TYPE}\n" + B + use("%v"),
    "returned": A + f"%v = func.call @same(%a) : ({TYPE}) -> {TYPE}\n" + B + use("%v"),
    "selected": A + f"%v = arith.select %flag, %a, %x : {TYPE}\n" + B + use("%v"),
    "kept": place("%a", 0) + use("%a", "unknown") + B,
    "kept in an earlier run": B + place("%a", 0) + use("%a", "unknown"),
    "yielded": f"%v = scf.if %flag -> {TYPE} {{ {A} scf.yield %a : {TYPE} }} else {{ scf.yield %x : {TYPE} }}\n"
    + B
    + use("%v"),
    "next turn": A + loop(use("%a") + B),
    "pending copy": A + SEND + B + WAIT,
    "in place with no leave": A + place("%b") + launch() + use("%b"),
    "in place too early": A + place("%b") + launch(", overwrites = [0]") + use("%a"),
}
SAFE = {
    "in turn": A + B,
    "two branches": f"scf.if %flag {{ {A} }} else {{ {B} }}\n",
    "within a turn": loop(A + B),
    "awaited copy": A + SEND + WAIT + B,
    "in place": A + place("%b") + launch(", overwrites = [0]") + use("%b"),
    "freed after it was kept": place("%a", 0) + use("%a", "unknown") + f"mem.release %a : ({TYPE}) -> ()\n" + B,
}


@pytest.mark.parametrize("case", CLASHES)
def test_live_buffers_may_not_overlap(case):
    assert check(CLASHES[case], 64) == {"p": 128}
    with pytest.raises(ir.Error, match="overlaps a live buffer: bytes 0 to 64 of @p meet bytes 0 to 64"):
        check(CLASHES[case], 0)


@pytest.mark.parametrize("case", SAFE)
def test_dead_buffers_may(case):
    assert check(SAFE[case], 0) == {"p": 64}


def test_an_overlap_of_one_byte():
    byte = "%b = mem.place {pool = @p, offset = OFFSET} : () -> memref<1xi8>\n"
    body = A + byte + "%v = memref.load %b[%n] : memref<1xi8>\n" + use("%a")
    assert check(body, 64) == {"p": 65}
    with pytest.raises(ir.Error, match="bytes 63 to 64 of @p meet bytes 0 to 64"):
        check(body, 63)


def test_a_callee_shares_the_pool():
    helper = f"func.func private @helper() {{\n{B}return\n}}\n"
    body = A + "func.call @helper() : () -> ()\n" + use("%a")
    assert check(body, 64, helper) == {"p": 128}
    with pytest.raises(ir.Error, match="overlaps a live buffer"):
        check(body, 0, helper)


def test_a_buffer_that_a_loop_carries_meets_itself():
    turn = place("%b") + use("%b") + use("%old") + f"scf.yield %b : {TYPE}"
    with pytest.raises(ir.Error, match="its own from an earlier iteration"):
        check(f"%r = scf.for %i = %n to %n step %n iter_args(%old = %x) -> {TYPE} {{ {turn} }}\n", 0)


def test_a_copy_must_be_awaited():
    with pytest.raises(ir.Error, match="no wait follows it"):
        check(A + SEND, 0)


def test_poison_may_not_touch_a_live_buffer():
    body = A + "mem.poison {pool = @p, offset = OFFSET, size = 4} : () -> ()\n" + use("%a")
    assert check(body, 64) == {"p": 64}
    with pytest.raises(ir.Error, match="overlaps a live buffer"):
        check(body, 60)


def test_alignment():
    with pytest.raises(ir.Error, match="needs alignment 64, but is at offset 32"):
        check(B, 32)
    with pytest.raises(ir.Error, match="needs alignment 128, but is at offset 128 of a pool aligned to 64"):
        check(B.replace("offset", "alignment = 128, offset"), 128)


def test_bounds():
    module = op_of(ir.parse(f"{PRELUDE}func.func @main() {{\n{place('%a', 192)}return\n}}"))
    module.block.first.size = 255
    with pytest.raises(ir.Error, match="out of bounds: bytes 192 to 256"):
        check_plan(module)


def test_a_back_end_must_reach_its_pools():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %a = nn.add %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %y = nn.neg %a : (tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    module = op_of(planned(text, "pools=sram:256", target="sram_only"))
    (call,) = (op for op in module.walk() if op.name == "dev.call")
    call.pools = ("flash",)
    with pytest.raises(ir.Error, match="cannot reach @sram"):
        check_plan(module)


def test_the_pass_checks_its_own_plan_by_default(monkeypatch):
    text = f"{PRELUDE}func.func @main() {{\n%a = memref.alloc() : {TYPE}\n%b = memref.alloc() : {TYPE}\n"
    text += use("%a") + use("%b") + use("%a") + "return\n}"
    monkeypatch.setattr("ir.analysis.pools.pack", lambda problem, capacity, effort: problem.size * 0)
    planned(text, "check=false")
    with pytest.raises(ir.Error, match="overlaps a live buffer"):
        planned(text, "")
