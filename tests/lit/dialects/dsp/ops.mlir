// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @instructions
func.func @instructions(%word: i32, %words: vector<8xi32>, %bytes: vector<4xi8>, %table: vector<32xi8>) {
  // CHECK: dsp.dot %{{.*}} : (i32, i32, i32) -> i32
  %0 = dsp.dot %word, %word, %word : (i32, i32, i32) -> i32
  // CHECK: dsp.dot %{{.*}} {bits = 8 : i64, unsigned = true}
  %1 = dsp.dot %words, %words, %words {bits = 8, unsigned = true}
    : (vector<8xi32>, vector<8xi32>, vector<8xi32>) -> vector<8xi32>
  // CHECK: dsp.widen %{{.*}} {odd = true} : (vector<4xi8>) -> i32
  %2 = dsp.widen %bytes {odd = true} : (vector<4xi8>) -> i32
  // CHECK: dsp.multiply_high %{{.*}} : (i32, i32) -> i32
  %3 = dsp.multiply_high %word, %word : (i32, i32) -> i32
  // CHECK: dsp.dot_halves %{{.*}} : (i32, i32, i32) -> i32
  %4 = dsp.dot_halves %word, %word, %word : (i32, i32, i32) -> i32
  // CHECK: dsp.look_up %{{.*}} : (vector<32xi8>, vector<4xi8>) -> vector<4xi8>
  %5 = dsp.look_up %table, %bytes : (vector<32xi8>, vector<4xi8>) -> vector<4xi8>
  return
}

// CHECK-LABEL: func.func @floats
func.func @floats(%sums: vector<4xf32>, %pairs: vector<4xi32>) {
  // CHECK: dsp.dot_bf16 %{{.*}} : (vector<4xf32>, vector<4xi32>, vector<4xi32>) -> vector<4xf32>
  %0 = dsp.dot_bf16 %sums, %pairs, %pairs : (vector<4xf32>, vector<4xi32>, vector<4xi32>) -> vector<4xf32>
  return
}
