// RUN: ir-opt %s --canonicalize --legalize 2>/dev/null | FileCheck %s

// Lowered this early, they would hide from the planner that %a is still in use.
// CHECK-LABEL: func.func @main
// CHECK:         [[A:%.+]] = rt.launch
// CHECK-NEXT:    [[VIEW:%.+]] = mem.view [[A]] {byte_offset = 16 : i64, shape = [4]} :
// CHECK-NEXT:    [[REBASED:%.+]] = mem.ensure_zero_offset [[VIEW]] :
// CHECK-NEXT:    rt.launch [[REBASED]]
func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
  %a = nn.add %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %v = mem.view %a {shape = [4], byte_offset = 16} : (tensor<8xf32>) -> tensor<4xf32>
  %z = mem.ensure_zero_offset %v : (tensor<4xf32>) -> tensor<4xf32>
  %y = nn.mul %z, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
