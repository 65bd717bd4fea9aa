"""`mem.view`: its meaning, its checks when the program runs, and the ops that become views."""

import numpy as np
import pytest
from support.plans import assert_gives, ops_named, planned, pools

import ir

X = np.arange(8, dtype=np.float32) + 1
BYTES = np.arange(16, dtype=np.int8)


def assert_always_gives(text, inputs, expected):
    for module in (ir.parse(text), planned(text)):
        assert_gives(module, inputs, expected)


def test_a_view_keeps_its_source_alive():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %a = nn.add %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %v = mem.view %a : (tensor<8xf32>) -> tensor<8xf32>
      %square = nn.mul %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %b = mem.view %square {byte_offset = 0} : (tensor<8xf32>) -> tensor<8xf32>
      %y = nn.add %v, %b : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    assert_always_gives(text, [X], [2 * X + X * X])


def test_offsets_add_up_and_types_change():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<2x2xi16> {
      %a = nn.neg %x : (tensor<8xf32>) -> tensor<8xf32>
      %tail = mem.view %a {shape = [6], byte_offset = 8} : (tensor<8xf32>) -> tensor<6xf32>
      %y = mem.view %tail {shape = [2, 2], dtype = i16, byte_offset = 6} : (tensor<6xf32>) -> tensor<2x2xi16>
      return %y : tensor<2x2xi16>
    }"""
    assert_always_gives(text, [X], [(-X).view(np.int16)[7:11].reshape(2, 2)])


def test_an_omitted_field_follows_a_change_of_the_operand():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
      %a = nn.neg %x : (tensor<8xf32>) -> tensor<8xf32>
      %v = mem.view %a {shape = [4]} : (tensor<8xf32>) -> tensor<4xf32>
      %y = nn.neg %v : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    (view,) = ops_named(planned(text), "mem.view")
    assert set(view.attributes) == {"shape"}
    assert_always_gives(text.replace("f32", "i16"), [X.astype(np.int16)], [X[:4]])


SHIFTING = """func.func @main(%x: tensor<8xf32>, %at: index) -> tensor<2xf32> {
  %half = mem.view %x {shape = [4], byte_offset = 8} : (tensor<8xf32>) -> tensor<4xf32>
  %v = mem.view %half, %at {shape = [2]} : (tensor<4xf32>, index) -> tensor<2xf32> loc("window")
  %y = nn.neg %v : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}"""


@pytest.mark.parametrize("offset", [0, 4, 8])
def test_a_run_time_offset(offset):
    assert_always_gives(SHIFTING, [X, offset], [-X[2 + offset // 4 :][:2]])


@pytest.mark.parametrize(
    ("offset", "message"),
    [(-4, "not lie inside"), (12, "not lie inside"), (2**63 - 4, "not lie inside"), (2, "not aligned")],
)
def test_a_bad_run_time_offset_is_an_error(offset, message):
    module, inputs = ir.parse(SHIFTING), {"arg0": X, "arg1": np.array(offset)}
    with pytest.raises(ir.RunError, match=f"window.*{message}"):
        ir.compile(module).run(inputs)
    with pytest.raises(ir.Error, match=message):
        ir.interpret(module, inputs)


def test_a_view_of_a_buffer_that_is_handed_in_is_checked_by_its_address():
    text = """func.func private @word(%bytes: memref<4xi8>) -> i32 {
      %word = mem.view %bytes {shape = [], dtype = i32} : (memref<4xi8>) -> memref<i32>
      %value = memref.load %word[] : memref<i32>
      return %value : i32
    }
    func.func @main(%x: memref<16xi8>, %at: index) -> i32 {
      %copy = memref.alloc() : memref<16xi8>
      memref.copy %x, %copy : memref<16xi8> to memref<16xi8>
      %bytes = mem.view %copy, %at {shape = [4]} : (memref<16xi8>, index) -> memref<4xi8>
      %value = func.call @word(%bytes) : (memref<4xi8>) -> i32
      return %value : i32
    }"""
    assert_always_gives(text, [BYTES, 4], [BYTES.view(np.int32)[1]])
    module = ir.parse(text)
    for run in (ir.compile(module).run, lambda inputs: ir.interpret(module, inputs)):
        with pytest.raises(ir.Error, match="not aligned to its element"):
            run({"arg0": BYTES, "arg1": np.array(5)})


@pytest.mark.parametrize(
    "words",
    [
        "mem.view %odd {shape = [2], dtype = i32} : (tensor<8xi8>) -> tensor<2xi32>",
        "func.call @words(%odd) : (tensor<8xi8>) -> tensor<2xi32>",
    ],
    ids=["view", "call"],
)
def test_a_tensor_is_aligned_wherever_it_is_stored(words):
    text = f"""func.func private @words(%bytes: tensor<8xi8>) -> tensor<2xi32> {{
      %words = mem.view %bytes {{shape = [2], dtype = i32}} : (tensor<8xi8>) -> tensor<2xi32>
      return %words : tensor<2xi32>
    }}
    func.func @main(%x: tensor<16xi8>) -> tensor<2xi32> {{
      %odd = nn.slice %x {{starts = [1], sizes = [8], steps = [1]}} : (tensor<16xi8>) -> tensor<8xi8>
      %y = {words}
      return %y : tensor<2xi32>
    }}"""
    assert_always_gives(text, [BYTES], [BYTES[1:9].view(np.int32)])


def copies(module):
    return len(ops_named(module, "memref.copy")), len(ops_named(module, "rt.launch"))


def test_reshapes_and_contiguous_slices_cost_no_copy():
    text = """func.func @main(%x: tensor<4x16xf32>) -> (tensor<32xf32>, tensor<1x16xf32>) {
      %a = nn.softmax %x {axis = 1} : (tensor<4x16xf32>) -> tensor<4x16xf32>
      %top = nn.slice %a {starts = [0, 0], sizes = [2, 16], steps = [1, 1]} : (tensor<4x16xf32>) -> tensor<2x16xf32>
      %flat = nn.reshape %top {shape = [32]} : (tensor<2x16xf32>) -> tensor<32xf32>
      %row = nn.slice %a {starts = [3, 0], sizes = [1, 16], steps = [1, 1]} : (tensor<4x16xf32>) -> tensor<1x16xf32>
      %y = nn.softmax %flat {axis = 0} : (tensor<32xf32>) -> tensor<32xf32>
      %z = nn.softmax %row {axis = 1} : (tensor<1x16xf32>) -> tensor<1x16xf32>
      return %y, %z : tensor<32xf32>, tensor<1x16xf32>
    }"""
    module = planned(text)
    assert copies(module) == (0, 3)
    buffers = pools(module)["workspace"]["buffers"]
    assert [buffer["bytes"] for buffer in buffers if "scratch" not in buffer["name"]] == [4 * 16 * 4]


def test_producers_write_straight_into_a_concatenation():
    text = """func.func @main(%x: tensor<8xf32>) -> tensor<24xf32> {
      %a = nn.add %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %b = nn.mul %a, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %c = nn.sub %b, %a : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
      %y = nn.concat %c, %a, %b {axis = 0} : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<24xf32>
      return %y : tensor<24xf32>
    }"""
    module = planned(text)
    assert copies(module) == (0, 3)
    assert not pools(module)
    assert_gives(module, [X], [np.concatenate([2 * X * X - 2 * X, 2 * X, 2 * X * X])])
