// RUN: ir-opt %s --packed-api 2>/dev/null | FileCheck %s

// CHECK:       packed = "graft_packed"
// CHECK-LABEL: func.func @graft_packed
// CHECK-SAME:    (%{{.+}}: !rt.ptr, %{{.+}}: i32, [[POOLS:%.+]]: !rt.ptr, [[DEVICES:%.+]]: !rt.ptr) -> i32
// CHECK:         "expected 2 tensors: the inputs, and then the outputs"
// CHECK:         "input 'arg0' must have dtype float32"
// CHECK:         "input 'arg0' must be on cpu:0"
// CHECK:         "input 'arg0' must have shape (2, 3)"
// CHECK:         "input 'arg0' must be dense and row-major"
// CHECK:         "input 'arg0' must be aligned to 4 bytes"
// CHECK:         "output 'out0' must have dtype int8"
// CHECK:         rt.call %{{.+}}, [[POOLS]], [[DEVICES]] {callee = @graft_run}
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xi8> {
  %y = nn.cast %x {to = i8} : (tensor<2x3xf32>) -> tensor<2x3xi8>
  return %y : tensor<2x3xi8>
}
