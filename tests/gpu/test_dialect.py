"""Hand-written kernels in the interpreter."""

import numpy as np
import pytest

import ir

# Each work-group reverses its four elements through shared memory, and thread `t` then doubles its own `t` times.
REVERSE = """
!shared = memref<4xf32, #gpu.address_space<workgroup>>
module attributes {gpu.container_module} {
  "gpu.module"() <{sym_name = "kernels"}> ({
    "gpu.func"() <{function_type = (memref<12xf32>, memref<12xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}> ({
    ^bb0(%x: memref<12xf32>, %y: memref<12xf32>, %shared: !shared):
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %thread = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %group = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
      %size = "gpu.block_dim"() <{dimension = #gpu<dim x>}> : () -> index
      %first = arith.muli %group, %size : index
      %own = arith.addi %first, %thread : index
      %last = arith.subi %size, %c1 : index
      %mirror = arith.subi %last, %thread : index
      %value = memref.load %x[%own] : memref<12xf32>
      memref.store %value, %shared[%thread] : !shared
      "gpu.barrier"() : () -> ()
      %other = memref.load %shared[%mirror] : !shared
      %doubled = scf.for %i = %c0 to %thread step %c1 iter_args(%total = %other) -> f32 {
        %twice = arith.addf %total, %total : f32
        scf.yield %twice : f32
      }
      memref.store %doubled, %y[%own] : memref<12xf32>
      gpu.return
    }) {gpu.kernel, sym_name = "reverse", workgroup_attributions = 1 : i64} : () -> ()
  }) : () -> ()
  func.func @main(%x: memref<12xf32>) -> memref<12xf32> {
    %c1 = arith.constant 1 : index
    %groups = arith.constant 3 : index
    %threads = arith.constant 4 : index
    %y = memref.alloc() : memref<12xf32>
    "gpu.launch_func"(%c1, %groups, %c1, %threads, %c1, %c1, %x, %y) <{kernel = @kernels::@reverse,
      operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 2, 0>}>
      : (index, index, index, index, index, index, memref<12xf32>, memref<12xf32>) -> ()
    return %y : memref<12xf32>
  }
}
"""
BARRIER = '"gpu.barrier"() : () -> ()'
LOOP = REVERSE[REVERSE.index("%doubled = ") : REVERSE.index("memref.store %doubled")]
WHILE = """%steps, %doubled = scf.while (%i = %c0, %total = %other) : (index, f32) -> (index, f32) {
  %more = arith.cmpi ult, %i, %thread : index
  scf.condition(%more) %i, %total : index, f32
} do {
^bb0(%i: index, %total: f32):
  %next = arith.addi %i, %c1 : index
  %twice = arith.addf %total, %total : f32
  scf.yield %next, %twice : index, f32
}
"""
X = np.arange(12, dtype=np.float32)


def run(text):
    (y,) = ir.interpret(ir.parse(text), {"arg0": X}).values()
    return y


@pytest.mark.parametrize("loop", [LOOP, WHILE], ids=["for", "while"])
def test_threads_share_memory_and_loop_apart(loop):
    expected = X.reshape(3, 4)[:, ::-1] * [1, 2, 4, 8]
    np.testing.assert_array_equal(run(REVERSE.replace(LOOP, loop)), expected.ravel())


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        (BARRIER, "", "'memref.load' op races"),
        ("%value, %shared[%thread]", "%value, %shared[%c0]", "'memref.store' op races"),
        ("%doubled, %y[%own] : memref<12xf32>", "%doubled, %shared[%thread] : !shared", "'memref.store' op races"),
        (BARRIER, f"scf.for %i = %c0 to %thread step %c1 {{ {BARRIER} }}", "only some threads"),
        ("%shared[%mirror]", "%shared[%own]", r"out of bounds: index \[4\] in shape \[4\]"),
        ("constant 3 : index", "constant 4 : index", r"out of bounds: index \[12\]"),
        ("constant 4 : index", "constant 2 : index", "was not made"),
        (BARRIER, "%private = memref.alloca() : memref<f32>", "cannot be interpreted in a kernel"),
    ],
)
def test_faults_are_errors(before, after, complaint):
    with pytest.raises(ir.Error, match=complaint):
        run(REVERSE.replace(before, after))
