// RUN: ir-opt %s --split-input-file --lower-builtin 2>/dev/null | FileCheck %s

// Views and planned buffers become offsets.
// CHECK-LABEL: func.func @main
// CHECK:         [[POOL:%.+]] = rt.pool_bytes {pool = @workspace}
// CHECK:         [[SUM:%.+]] = rt.view [[POOL]] : ({{.+}}) -> memref<8xf32>
// CHECK:         rt.launch %{{.+}}, [[SUM]] {
// CHECK-NOT:     mem.
// CHECK:         [[HALF:%.+]] = rt.view [[SUM]] {byte_offset = 16 : i64} : (memref<8xf32>) -> memref<4xf32>
// CHECK-NOT:     mem.
// CHECK:         return
func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
  %a = nn.add %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %v = mem.view %a {shape = [4], byte_offset = 16} : (tensor<8xf32>) -> tensor<4xf32>
  %z = mem.ensure_zero_offset %v : (tensor<4xf32>) -> tensor<4xf32>
  %y = nn.mul %z, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// Ops inside loops are lowered too.
// CHECK-LABEL: func.func @nested
// CHECK:         scf.for
// CHECK-NEXT:      rt.view %{{.+}} {byte_offset = 4 : i64} : (memref<2xf32>) -> memref<f32>
func.func @nested(%m: memref<2xf32>, %n: index, %value: f32) {
  scf.for %i = %n to %n step %n {
    %v = mem.view %m {shape = [], byte_offset = 4} : (memref<2xf32>) -> memref<f32>
    memref.store %value, %v[] : memref<f32>
  }
  return
}
