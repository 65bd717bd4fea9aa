// RUN: ir-opt %s --packed-api 2>/dev/null | FileCheck %s

// CHECK:       packed = "graft_packed"
// CHECK-SAME:    "input 'arg0' must have dtype float32"
// CHECK-SAME:    "input 'arg0' must be on cpu:0"
// CHECK-SAME:    "input 'arg0' must have shape (2, 3)"
// CHECK-SAME:    "input 'arg0' must be dense and row-major"
// CHECK-SAME:    "input 'arg0' must be aligned to 4 bytes"
// CHECK-SAME:    "output 'out0' must have dtype int8"
// CHECK-LABEL: func.func @graft_packed
// CHECK-SAME:    (%{{.+}}: !rt.ptr, %{{.+}}: i32, [[POOLS:%.+]]: !rt.ptr, [[DEVICES:%.+]]: !rt.ptr) -> i32
// CHECK:         "expected 2 tensors: the inputs, and then the outputs"
// CHECK:         call @graft_check_tensor(
// CHECK:         rt.call %{{.+}}, [[POOLS]], [[DEVICES]] {callee = @graft_run}
// CHECK:       func.func private @graft_check_tensor(
// CHECK:         "a tensor must have dtype float32"
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xi8> {
  %y = nn.cast %x {to = i8} : (tensor<2x3xf32>) -> tensor<2x3xi8>
  return %y : tensor<2x3xi8>
}
