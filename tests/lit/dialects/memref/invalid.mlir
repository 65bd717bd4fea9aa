// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{requires 1 indices for 'memref<4xf32>', but got 2}}
  %0 = memref.load %m[%i, %i] : memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{must be a power of two}}
  %0 = memref.load %m[%i] {alignment = 3} : memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{cannot store a value of type 'index' in 'memref<4xf32>'}}
  "memref.store"(%i, %m, %i) : (index, memref<4xf32>, index) -> ()
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %n: memref<5xf32>) {
  // expected-error @below {{requires one shape and element type}}
  memref.copy %m, %n : memref<4xf32> to memref<5xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{must be an i32 from 0 to 3}}
  memref.prefetch %m[%i], read, locality<4>, data : memref<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{requires 1 dynamic sizes for 'memref<?xf32>', but got 0}}
  %0 = memref.alloc() : memref<?xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{requires 1 symbols for}}
  %0 = memref.alloc() : memref<4xf32, strided<[?]>>
  return
}

// -----

func.func @f() {
  // expected-error @below {{requires an alignment that is not negative}}
  %0 = memref.alloca() {alignment = -8} : memref<4xf32>
  return
}

// -----

// expected-error @below {{type should be static shaped memref}}
memref.global @g : memref<?xf32>

// -----

// expected-error @below {{initial value of type 'tensor<2xf32>' does not fit 'memref<4xf32>'}}
"memref.global"() <{sym_name = "g", type = memref<4xf32>, initial_value = dense<1.0> : tensor<2xf32>}> : () -> ()

// -----

// expected-error @below {{initial value should be a unit or elements attribute}}
"memref.global"() <{sym_name = "g", type = memref<4xf32>, initial_value = 1}> : () -> ()

// -----

func.func @f() {
  // expected-error @below {{'f' does not reference a valid global memref}}
  %0 = memref.get_global @f : memref<4xf32>
  return
}

// -----

memref.global @g : memref<2xf32> = uninitialized
func.func @f() {
  // expected-error @below {{does not match 'memref<2xf32>' of @g}}
  %0 = memref.get_global @g : memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{requires a 1-D memref of i8}}
  %0 = memref.view %m[%i][] : memref<4xf32> to memref<2xf32>
  return
}

// -----

func.func @f(%m: memref<64xi8>, %i: index) {
  // expected-error @below {{requires the identity layout}}
  %0 = memref.view %m[%i][] : memref<64xi8> to memref<2xf32, strided<[2]>>
  return
}

// -----

func.func @f(%m: memref<64xi8>, %i: index) {
  // expected-error @below {{cannot change the memory space}}
  %0 = memref.view %m[%i][] : memref<64xi8> to memref<2xf32, 1>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{expected result type 'memref<2xf32, strided<[1], offset: 1>>' or a rank-reduced version}}
  %0 = memref.subview %m[1][2][1] : memref<4xf32> to memref<2xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{expected 1 offsets, with an operand for each dynamic one}}
  %0 = memref.subview %m[0, 0][2][1] : memref<4xf32> to memref<2xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{expected offsets and sizes that are not negative}}
  %0 = memref.subview %m[-1][2][1] : memref<4xf32> to memref<2xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{runs out of bounds along axis 0}}
  %0 = memref.subview %m[0][3][2] : memref<4xf32> to memref<3xf32, strided<[2]>>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{are cast incompatible}}
  %0 = memref.cast %m : memref<4xf32> to memref<5xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{are cast incompatible}}
  %0 = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[2]>>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{cannot change the element type or the memory space of 'memref<4x8xf32>'}}
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xi32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{expected the axes of 'memref<4x8xf32>' in order, in 1 groups}}
  %0 = memref.collapse_shape %m [[1, 0]] : memref<4x8xf32> into memref<32xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{cannot regroup the sizes [4, 8] as 12}}
  %0 = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<12xf32>
  return
}

// -----

func.func @f(%s: memref<4x8xf32, strided<[9, 1]>>) {
  // expected-error @below {{cannot collapse the axes [0, 1] of 'memref<4x8xf32, strided<[9, 1]>>', which are not contiguous}}
  %0 = memref.collapse_shape %s [[0, 1]] : memref<4x8xf32, strided<[9, 1]>> into memref<32xf32, strided<[1]>>
  return
}

// -----

func.func @f(%s: memref<4x8xf32, strided<[9, 1]>>) {
  // expected-error @below {{expected the layout strided<[18, 9, 1]>, but got 'memref<2x2x8xf32>'}}
  %0 = memref.expand_shape %s [[0, 1], [2]] output_shape [2, 2, 8]
    : memref<4x8xf32, strided<[9, 1]>> into memref<2x2x8xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{expected an output shape that fits 'memref<2x2x8xf32>'}}
  %0 = memref.expand_shape %m [[0, 1], [2]] output_shape [4, 1, 8] : memref<4x8xf32> into memref<2x2x8xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{'memref.expand_shape' needs 'output_shape [...]'}}
  %0 = memref.expand_shape %m [[0, 1], [2]] : memref<4x8xf32> into memref<2x2x8xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>, %n: index) {
  // expected-error @below {{expected an integer, but found the value '%n'}}
  %0 = memref.collapse_shape %m [[0, %n]] : memref<4x8xf32> into memref<32xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{expected a permutation of 2 axes}}
  %0 = memref.transpose %m (i, j) -> (j, j) : memref<4x8xf32> to memref<8x8xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{expected the shape of 'memref<8x4xf32>', but got 'memref<4x8xf32>'}}
  %0 = memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to memref<4x8xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{expected an offset, 1 sizes and as many strides, with their operands}}
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [4, 8], strides: [1] : memref<4x8xf32> to memref<32xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>) {
  // expected-error @below {{is given other sizes than those of 'memref<32xf32>'}}
  %0 = memref.reinterpret_cast %m to offset: [0], sizes: [16], strides: [1] : memref<4x8xf32> to memref<32xf32>
  return
}

// -----

func.func @f(%m: memref<4x8xf32>, %n: index) {
  // expected-error @below {{is given another offset or other strides than those of 'memref<16xf32>'}}
  %0 = memref.reinterpret_cast %m to offset: [%n], sizes: [16], strides: [1] : memref<4x8xf32> to memref<16xf32>
  return
}
