"""The late pipeline with named sizes: what `run` checks, computes and writes, as C would call it."""

import ctypes
import itertools

import numpy as np
import pytest

import ir
from ir.codegen.llvm.objects import object_code
from ir.codegen.llvm.translate import translate
from ir.core.sizes import parse_size, substitute
from ir.dialects import rt
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options
from ir.runtime.dlpack import DLTensor
from ir.runtime.jit import Linked
from ir.runtime.profile import Profiler
from ir.target.host import native_machine


def tensor(*sizes, element="f32"):
    shape = "".join("?x" if isinstance(size, str) else f"{size}x" for size in sizes)
    names = ", ".join(f'"{size}"' for size in sizes if isinstance(size, str))
    return f"tensor<{shape}{element}" + f", {{sizes = [{names}]}}" * bool(names) + ">"


ROWS = tensor("n", 3)
NEGATE = f"""
func.func @main(%x: {ROWS}) -> {ROWS} {{
  "size.require"() {{condition = "n == 2 * (n // 2)", message = "it is odd"}} : () -> () loc("halve")
  %y = nn.neg %x : ({ROWS}) -> {ROWS} loc("negate")
  return %y : {ROWS}
}}"""


def counting(most, dims="[]"):
    """The numbers below its input."""
    numbers = tensor("count", element="i64")
    return f"""
module attributes {{graft.dims = {dims}}} {{
  func.func @main(%x: tensor<i64>) -> ({numbers}, tensor<1xi64>) {{
    %s = "mem.to_scalar"(%x) : (tensor<i64>) -> i64
    %i = arith.index_cast %s : i64 to index
    "size.define"(%i) {{dimension = "count", most = {most}}} : (index) -> () loc("range")
    %y = "nn.iota"() {{count = "count"}} : () -> {numbers}
    %run = "rt.run_count"() : () -> i64
    %z = "mem.from_scalar"(%run) {{shape = [1]}} : (i64) -> tensor<1xi64>
    return %y, %z : {numbers}, tensor<1xi64>
  }}
}}"""


GROWING = counting('"room"', '[{name = "room", typical = 4, capacity_of = "count"}]')


def lowered(text, dims=None, **options):
    return lower(module_of(ir.parse(text), dims=dims), Options(**options))


def native(module, entry):
    interface = rt.interface_of(module)
    name = getattr(interface, entry)
    linked = Linked([object_code(translate(module).text, native_machine())], {}, (), [name])

    def call(*arguments):
        status = ctypes.CFUNCTYPE(ctypes.c_int32)(linked.addresses[name])(*arguments)
        return str(interface.site_of(status)) if status else None

    return call


def integers(*values):
    return (ctypes.c_int64 * len(values))(*values)


def pointers(*arrays):
    return (ctypes.c_void_p * len(arrays))(*(None if array is None else array.ctypes.data for array in arrays))


def test_each_bad_size_is_a_status_before_any_pointer_is_read():
    run = native(lowered(NEGATE), "run")
    for n, message in (
        (-2, "dimension 'n' must be at least 0"),
        (3, "node 'halve': it is odd"),
        (2**62, "a size would overflow"),
        (2, "is NULL"),
    ):
        assert message in run(integers(n), None, None, None, None)
    assert run(None, None, None, None, None) == "the struct of dims is NULL"
    assert run(integers(2), pointers(None), pointers(None), None, None) == "input 'arg0' is NULL"
    assert run(integers(0), pointers(None), pointers(None), None, None) is None
    bounded = native(lowered(NEGATE, {"n": (2, 8)}), "run")
    assert bounded(integers(10), None, None, None, None) == "dimension 'n' must be at most 8"


def test_the_packed_entry_finds_the_dims():
    def dl(array, rows):
        fields = {"device_type": 1, "rank": 2, "code": 2, "bits": 32, "lanes": 1}
        return ctypes.pointer(DLTensor(data=array.ctypes.data, shape=integers(rows, 3), **fields))

    def call(*rows):
        return packed((ctypes.POINTER(DLTensor) * 2)(*map(dl, (x, y), rows)), 2, None, None)

    packed, x, y = native(lowered(NEGATE), "packed"), np.arange(12, dtype="f"), np.ones(12, "f")
    assert call(4, 2) == "axis 0 of output 'out0' must be n"
    assert "it is odd" in call(3, 3)
    assert call(2, 2) is None
    assert y.tolist() == [*-x[:6], *[1] * 6]


FORMULAS = ["(a - b) // 3", "(a - b) // 4", "(a - 7) // (b - 2)", "max(a * b - 5, b) + min(a, 9223372036854775807)"]


def test_native_code_and_the_loader_compute_sizes_as_the_algebra_does():
    x, y, z = tensor("a", "b"), tensor(len(FORMULAS), element="i64"), tensor("a // (b + 1) + min(a, b)", element="i64")
    model = ir.compile(
        ir.parse(f"""
    func.func @main(%x: {x}) -> ({y}, {z}) {{
      %y = "nn.sizes"() {{values = {str(FORMULAS).replace("'", '"')}}} : () -> {y}
      %z = "nn.iota"() {{count = "a // (b + 1) + min(a, b)"}} : () -> {z}
      return %y, %z : {y}, {z}
    }}""")
    )
    checks = "".join(
        f'%v{at} = "size.number"() {{size = "{formula}"}} : () -> index\n' for at, formula in enumerate(FORMULAS)
    )
    results = ", ".join(f"%v{at}" for at in range(len(FORMULAS))), ", ".join(["index"] * len(FORMULAS))
    host = ir.compile(
        ir.parse(f"func.func @main(%x: {x}) -> ({results[1]}) {{ {checks} return {results[0]} : {results[1]} }}")
    )
    for a, b in itertools.product(range(9), repeat=2):
        wanted, given = [substitute(parse_size(each), {"a": a, "b": b}) for each in FORMULAS], np.empty((a, b), "f")
        sizes, counted = model(given)
        assert sizes.tolist() == list(map(int, host(given))) == wanted
        assert counted.tolist() == list(range(a // (b + 1) + min(a, b)))


def test_a_name_is_solved_from_an_expression():
    a, b = tensor("new"), tensor("new + 2 * past")
    model = ir.compile(
        ir.parse(f"""
    func.func @main(%b: {b}, %a: {a}) -> tensor<1xi64> {{
      %y = "nn.sizes"() {{values = ["past"]}} : () -> tensor<1xi64>
      return %y : tensor<1xi64>
    }}""")
    )
    assert model(np.empty(11, "f"), np.empty(3, "f")).tolist() == [4]
    for length in 10, 1:
        with pytest.raises(ir.Error, match=f"axis 0 of input 'arg0' must be new \\+ 2 \\* past, but is {length}"):
            model(np.empty(length, "f"), np.empty(3, "f"))


def test_a_capacity_is_raised_and_the_run_repeated():
    model = ir.compile(ir.parse(GROWING))
    for run, count in enumerate([3, 0, 100_000, 5]):
        numbers, number = model(count)
        assert numbers.tolist() == list(range(count))
        assert number.tolist() == [run]
    assert numbers.base is None
    with pytest.raises(ir.RunError, match="node 'range': the size 'count' must not be negative, but 'count' is -1"):
        model(-1)
    for count in 2**45, 2**63 - 1:
        with pytest.raises(ir.RunError, match=str(count)):
            model(count)
    assert [each.tolist() for each in model(2)] == [[0, 1], [4]]


def test_a_bound_takes_the_place_of_a_capacity():
    interface = rt.interface_of(lowered(GROWING, {"count": (2, 9)}))
    assert [(each.name, each.role, each.high) for each in interface.dims] == [("count", "output", 9)]
    assert (interface.outputs[0].shape, interface.outputs[0].room) == (("count",), 9)
    model = ir.compile(ir.parse(GROWING), dims={"count": (2, 9)})
    assert model(9)[0].tolist() == list(range(9))
    for count in 1, 10:
        with pytest.raises(ir.RunError, match=f"node 'range'.* but 'count' is {count}"):
            model(count)


@pytest.mark.parametrize("until", ["lower-builtin", "unpacked-api", "packed-api"])
def test_late_stages_run_from_their_text(until):
    x = np.arange(3000, dtype="f").reshape(-1, 3)
    for text, cases in (NEGATE, [(x[:0], x[:0]), (x[:4], -x[:4])]), (GROWING, [(0, []), (9, range(9))]):
        module = ir.parse(str(ir.Module(lower(module_of(ir.parse(text)), Options(threads=2), until))))
        for given, wanted in cases:
            for run in (ir.compile(module).run, lambda inputs, module=module: ir.interpret(module, inputs)):
                np.testing.assert_array_equal(run({"arg0": given})["out0"], wanted)


def test_a_profile_counts_the_work_of_its_run():
    works = []
    for rows in 2, 20:
        profiler = Profiler(lowered(NEGATE), lambda module, until: None)
        profiler.run([np.ones((rows, 3), "f")])
        works += [row["work"] for row in profiler.rows()]
    assert works[1] == 10 * works[0] > 0


def test_a_32_bit_host_checks_against_its_own_index():
    module = lowered(NEGATE, target="cortex-m4")
    messages = [site.message for site in rt.interface_of(module).sites]
    assert f"dimension 'n' must be at most {2**31 - 1}" in messages
    (limit,) = (int(message.split()[-1]) for message in messages if "overflow" in message)
    assert 2**24 < limit < 2**31 // 12
    assert "trunc i64" in translate(module).text


def test_a_kernel_is_not_told_the_length_of_a_buffer():
    text = f"""
    func.func private @kernel(%y: memref<?xi64>) {{
      %c0 = arith.constant 0 : index
      %n = memref.dim %y, %c0 : memref<?xi64>
      %v = arith.index_cast %n : index to i64
      memref.store %v, %y[%c0] : memref<?xi64>
      return
    }}
    func.func @main(%x: {ROWS}) -> {tensor("n", element="i64")} {{
      %y = "rt.launch"() {{callee = @kernel}} : () -> {tensor("n", element="i64")}
      return %y : {tensor("n", element="i64")}
    }}"""
    with pytest.raises(ir.Error, match="which a kernel is not told"):
        lowered(text)
