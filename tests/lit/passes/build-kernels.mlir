// RUN: ir-opt %s --partition=target=cuda --build-kernels | ir-opt --mlir-print-op-generic | FileCheck %s
// RUN: ir-opt %s --partition=target=cuda --build-kernels | ir-opt --compile-regions | FileCheck %s --check-prefix=COMPILED

// The two softmaxes share a kernel, the ReLU is the product's epilogue, and two intermediates are planned.
// CHECK: dev.kernels = @[[MODULE:[a-z_0-9]+]]
// CHECK: "builtin.module"() <{sym_name = "[[MODULE]]"}>
// CHECK: "gpu.module"
// CHECK: "gpu.barrier"
// CHECK: sym_name = "softmax_0"
// CHECK: #gpu.address_space<workgroup>
// CHECK: math.fma
// CHECK: sym_name = "gemm_1"
// CHECK-NOT: "gpu.func"
// CHECK: "mem.place"() {alignment = 128 : i64, offset = {{0|256}} :
// CHECK: "gpu.launch_func"{{.*}} @kernels::@softmax_0
// CHECK: "mem.place"() {alignment = 128 : i64, offset = {{0|256}} :
// CHECK: "gpu.launch_func"{{.*}} @kernels::@gemm_1
// CHECK: "gpu.launch_func"{{.*}} @kernels::@softmax_0
// CHECK: gpu.container_module

// COMPILED-NOT: dev.kernels
// COMPILED: dev.compiled
// COMPILED-NOT: gpu.module
!matrix = tensor<8x8xf32>
func.func @main(%x: !matrix, %w: !matrix) -> !matrix {
  %a = nn.softmax %x {axis = 1} : (!matrix) -> !matrix
  %b = nn.matmul %a, %w : (!matrix, !matrix) -> !matrix
  %c = nn.relu %b : (!matrix) -> !matrix
  %d = nn.softmax %c {axis = 1} : (!matrix) -> !matrix
  return %d : !matrix
}
