// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK: memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {alignment = 16 : i64}
memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {alignment = 16 : i64}

// CHECK: memref.global @counter : memref<i64> = uninitialized
memref.global @counter : memref<i64> = uninitialized

// CHECK-LABEL: func.func @storage
func.func @storage(%n: index) {
  // CHECK: memref.alloc(%{{[^ ]+}}) {alignment = 64 : i64} : memref<?x4xf32>
  %m = memref.alloc(%n) {alignment = 64 : i64} : memref<?x4xf32>
  // CHECK: memref.alloc()[%{{[^ ]+}}] : memref<4xf32, strided<[?]>>
  %0 = memref.alloc()[%n] : memref<4xf32, strided<[?]>>
  // CHECK: memref.alloca() : memref<2x4xf32>
  %s = memref.alloca() : memref<2x4xf32>
  // CHECK: memref.get_global @table : memref<2xi32>
  %1 = memref.get_global @table : memref<2xi32>
  // CHECK: memref.load %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}] : memref<?x4xf32>
  %v = memref.load %m[%n, %n] : memref<?x4xf32>
  // CHECK: memref.store %{{[^ ]+}}, %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}] {nontemporal = true} : memref<?x4xf32>
  memref.store %v, %m[%n, %n] {nontemporal = true} : memref<?x4xf32>
  // CHECK: memref.prefetch %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}], write, locality<1>, data : memref<?x4xf32>
  memref.prefetch %m[%n, %n], write, locality<1>, data : memref<?x4xf32>
  // CHECK: memref.dim %{{[^ ]+}}, %{{[^ ]+}} : memref<?x4xf32>
  %2 = memref.dim %m, %n : memref<?x4xf32>
  // CHECK: memref.copy %{{[^ ]+}}, %{{[^ ]+}} : memref<?x4xf32> to memref<2x4xf32>
  memref.copy %m, %s : memref<?x4xf32> to memref<2x4xf32>
  // CHECK: memref.dealloc %{{[^ ]+}} : memref<?x4xf32>
  memref.dealloc %m : memref<?x4xf32>
  return
}

// CHECK-LABEL: func.func @views
func.func @views(%b: memref<64xi8>, %m: memref<8x8xf32>, %n: index) {
  // CHECK: memref.view %{{[^ ]+}}[%{{[^ ]+}}][%{{[^ ]+}}] : memref<64xi8> to memref<?x2xf32>
  %0 = memref.view %b[%n][%n] : memref<64xi8> to memref<?x2xf32>
  // CHECK: memref.subview %{{[^ ]+}}[%{{[^ ]+}}, 2] [2, %{{[^ ]+}}] [2, 1] : memref<8x8xf32> to memref<2x?xf32, strided<[16, 1], offset: ?>>
  %1 = memref.subview %m[%n, 2] [2, %n] [2, 1] : memref<8x8xf32> to memref<2x?xf32, strided<[16, 1], offset: ?>>
  // CHECK: memref.subview %{{[^ ]+}}[0, 3] [8, 1] [1, 1] : memref<8x8xf32> to memref<8xf32, strided<[8], offset: 3>>
  %2 = memref.subview %m[0, 3] [8, 1] [1, 1] : memref<8x8xf32> to memref<8xf32, strided<[8], offset: 3>>
  // CHECK: memref.subview %{{[^ ]+}}[0, 0] [2, 8] [1, 1] : memref<8x8xf32> to memref<2x8xf32>
  %3 = memref.subview %m[0, 0] [2, 8] [1, 1] : memref<8x8xf32> to memref<2x8xf32>
  // CHECK: memref.cast %{{[^ ]+}} : memref<8x8xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  %4 = memref.cast %m : memref<8x8xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  // CHECK: memref.cast %{{[^ ]+}} : memref<8x8xf32> to memref<*xf32>
  %5 = memref.cast %m : memref<8x8xf32> to memref<*xf32>
  return
}

// CHECK-LABEL: func.func @reshapes
func.func @reshapes(%m: memref<4x8xf32>, %d: memref<?x?xf32>, %one: memref<1x1xf32>, %n: index) {
  // CHECK: memref.collapse_shape %{{[^ ]+}} {{\[\[}}0, 1]] : memref<4x8xf32> into memref<32xf32>
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>
  // CHECK: memref.collapse_shape %{{[^ ]+}} [] : memref<1x1xf32> into memref<f32>
  %1 = memref.collapse_shape %one [] : memref<1x1xf32> into memref<f32>
  // CHECK: memref.expand_shape %{{[^ ]+}} {{\[\[}}0, 1], [2]] output_shape [%{{[^ ]+}}, 2, %{{[^ ]+}}] : memref<?x?xf32> into memref<?x2x?xf32>
  %2 = memref.expand_shape %d [[0, 1], [2]] output_shape [%n, 2, %n] : memref<?x?xf32> into memref<?x2x?xf32>
  // CHECK: memref.reinterpret_cast %{{[^ ]+}} to offset: [0], sizes: [%{{[^ ]+}}], strides: [2] : memref<4x8xf32> to memref<?xf32, strided<[2]>>
  %3 = memref.reinterpret_cast %m to offset: [0], sizes: [%n], strides: [2] : memref<4x8xf32> to memref<?xf32, strided<[2]>>
  // CHECK: memref.transpose %{{[^ ]+}} (d0, d1) -> (d1, d0) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  %4 = memref.transpose %m (d0, d1) -> (d1, d0) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  // CHECK: memref.assume_alignment %{{[^ ]+}}, 16 : memref<4x8xf32>
  %5 = memref.assume_alignment %m, 16 : memref<4x8xf32>
  // CHECK: memref.rank %{{[^ ]+}} : memref<4x8xf32>
  %6 = memref.rank %m : memref<4x8xf32>
  return
}
