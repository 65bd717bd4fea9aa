"""Hand-written programs run by JIT and by interpreter, as written and after each of the last passes."""

import numpy as np
import pytest

import ir

SQUARES = """
func.func @square(%a: f32) -> f32 {
  %r = arith.mulf %a, %a : f32
  return %r : f32
}
func.func @factorial(%n: index) -> index {
  %c1 = arith.constant 1 : index
  %last = arith.cmpi sle, %n, %c1 : index
  %r = scf.if %last -> index {
    scf.yield %c1 : index
  } else {
    %m = arith.subi %n, %c1 : index
    %f = func.call @factorial(%m) : (index) -> index
    %p = arith.muli %f, %n : index
    scf.yield %p : index
  }
  return %r : index
}
func.func @main(%x: memref<?xf32>, %start: f32) -> (memref<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %squares = memref.alloc(%n) : memref<?xf32>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%partial = %start) -> f32 {
    %v = memref.load %x[%i] : memref<?xf32>
    %w = func.call @square(%v) : (f32) -> f32
    memref.store %w, %squares[%i] : memref<?xf32>
    %next = arith.addf %partial, %w : f32
    scf.yield %next : f32
  }
  return %squares, %sum : memref<?xf32>, f32
}"""

IN_PLACE = """
func.func private @bump(%m: memref<3xi32>) {
  %c1 = arith.constant 1 : index
  %v = memref.load %m[%c1] : memref<3xi32>
  %w = arith.addi %v, %v : i32
  memref.store %w, %m[%c1] : memref<3xi32>
  return
}
func.func @main(%m: memref<3xi32>) {
  func.call @bump(%m) : (memref<3xi32>) -> ()
  return
}"""

EVERY_OUTPUT = """
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %y = nn.neg %x : (tensor<2xf32>) -> tensor<2xf32>
  %c = nn.constant {value = dense<[7.0, 8.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  return %y, %y, %x, %c : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}"""

EXTERN = """
func.func private @NAME(f64, f64) -> f64
func.func @main(%a: f64, %b: f64) -> f64 {
  %r = func.call @NAME(%a, %b) : (f64, f64) -> f64
  return %r : f64
}"""

CHECKED = """
func.func private @positive(%n: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %ok = arith.cmpi sgt, %n, %c0 : i32
  rt.check %ok {message = "must be positive"} : (i1) -> () loc("guard")
  return %n : i32
}
func.func @main(%n: i32, %log: memref<i32>) -> i32 {
  rt.protect : () -> () {
    %unused = func.call @positive(%n) : (i32) -> i32
  } {
    memref.store %n, %log[] : memref<i32>
  }
  return %n : i32
}"""


@pytest.fixture(params=[(engine, stage) for engine in ("jit", "interpreter") for stage in (0, 1, 2, 3)], ids=str)
def run(request):
    engine, stage = request.param
    steps = ["fuse,legalize,bufferize", "plan-memory,lower-builtin", "unpacked-api,packed-api"]

    def run(text, *values):
        module = ir.parse(text)
        for step in steps[:stage]:
            module = ir.parse(str(ir.run_passes(module, step)))
        inputs = {f"arg{position}": value for position, value in enumerate(values)}
        outputs = ir.compile(module).run(inputs) if engine == "jit" else ir.interpret(module, inputs)
        return [output.tolist() for output in outputs.values()]

    return run


@pytest.mark.parametrize("size", [0, 4])
def test_scalars_and_sizes_that_only_the_run_knows(run, size):
    squares = [n * n for n in range(size)]
    assert run(SQUARES, np.arange(size, dtype=np.float32), 0.5) == [squares, sum(squares) + 0.5]


def test_a_memref_argument_is_written_in_place(run):
    spaced = np.array([1, 0, 2, 0, 3, 0], np.int32)
    frozen = np.frombuffer(bytes(spaced[:3] + 1), np.int32)
    assert run(IN_PLACE, spaced[::2]) == run(IN_PLACE, frozen) == []
    assert (spaced.tolist(), frozen.tolist()) == ([1, 0, 4, 0, 3, 0], [2, 1, 3])


def test_every_output_is_written(run):
    assert run(EVERY_OUTPUT, [1, 2]) == [[-1, -2], [-1, -2], [1, 2], [7, 8]]


def test_a_failure_unwinds_calls_and_runs_cleanups(run):
    log = np.zeros((), np.int32)
    assert (run(CHECKED, 5, log), log) == ([5], 5)
    with pytest.raises(ir.RunError, match="node 'guard': must be positive"):
        run(CHECKED, -3, log)
    assert log == -3


def test_any_function_can_be_the_entry():
    module = ir.parse(SQUARES)
    assert ir.compile(module, entry="factorial")(10) == 3628800
    assert ir.interpret(module, {"arg0": 10}, entry="factorial")["out0"] == 3628800
    with pytest.raises(ir.Error, match="has been lowered for @main"):
        ir.compile(ir.run_passes(module, "bufferize"), entry="factorial")


def test_an_extern_function_comes_from_the_process():
    assert ir.compile(ir.parse(EXTERN.replace("NAME", "hypot")))(3, 4) == 5
    with pytest.raises(ir.Error, match="nothing defines the external symbol 'no_such_function'"):
        ir.compile(ir.parse(EXTERN.replace("NAME", "no_such_function")))


def test_a_refused_allocation_is_an_error():
    text = """
    func.func @main(%n: index) -> memref<?xi8> {
      %m = memref.alloc(%n) : memref<?xi8>
      return %m : memref<?xi8>
    }"""
    with pytest.raises(ir.RunError, match="3:12: cannot allocate"):
        ir.compile(ir.parse(text))(2**60)


def test_open_shapes_pass_through_a_cast():
    text = """
    func.func @main(%x: tensor<?xf32>) -> tensor<?xi32> {
      %y = arith.fptosi %x : tensor<?xf32> to tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    assert ir.compile(ir.parse(text))(np.array([1.5, -2.5], np.float32)).tolist() == [1, -2]


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_window_has_onnxs_defaults(target):
    text = """
    func.func @main(%x: tensor<1x1x4xf32>, %w: tensor<1x1x2xf32>) -> tensor<1x1x2xf32> {
      %c = nn.conv %x, %w : (tensor<1x1x4xf32>, tensor<1x1x2xf32>) -> tensor<1x1x3xf32>
      %y = nn.max_pool %c {kernel_shape = [2]} : (tensor<1x1x3xf32>) -> tensor<1x1x2xf32>
      return %y : tensor<1x1x2xf32>
    }"""
    assert ir.compile(ir.parse(text), target)([[[1, 2, 3, 4]]], [[[1, 10]]]).tolist() == [[[32, 43]]]
