// RUN: ir-opt %s --split-input-file --partition=target=haswell --legalize 2>&1 | FileCheck %s

// CHECK-LABEL: func.func @equal_kernels_are_made_once
// CHECK:     rt.launch {{.*}}callee = @matmul
// CHECK:     mem.view
// CHECK:     rt.launch {{.*}}callee = @matmul,
// CHECK:     func.func private @matmul(
// CHECK:       math.fma {{.*}} : vector<8xf32>
// CHECK-NOT: func.func private
func.func @equal_kernels_are_made_once(%a: tensor<8x8xf32>, %b: tensor<16x8xf32>) -> tensor<8x8xf32> {
  %m = nn.matmul %a, %a : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %v = mem.view %b {shape = [8, 8], byte_offset = 256} : (tensor<16x8xf32>) -> tensor<8x8xf32>
  %z = mem.ensure_zero_offset %v : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %t = nn.matmul %z, %z : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  "func.call"(%m) {callee = @keep} : (tensor<8x8xf32>) -> ()
  return %t : tensor<8x8xf32>
}
func.func nested @keep(tensor<8x8xf32>)
