// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @loops
func.func @loops(%n: index, %m: i32, %t: tensor<4xf32>) {
  // CHECK: scf.for %{{[^ ]+}} = %{{[^ ]+}} to %{{[^ ]+}} step %{{[^ ]+}} iter_args(%{{[^ ]+}} = %{{[^ ]+}}) -> (tensor<4xf32>) {
  %0 = scf.for %i = %n to %n step %n iter_args(%s = %t) -> (tensor<4xf32>) {
    // CHECK: scf.yield %{{[^ ]+}} : tensor<4xf32>
    scf.yield %s : tensor<4xf32>
  }
  // CHECK: scf.for unsigned %{{[^ ]+}} = %{{[^ ]+}} to %{{[^ ]+}} step %{{[^ ]+}} : i32 {
  scf.for unsigned %j = %m to %m step %m : i32 {
  }
  return
}

// CHECK-LABEL: func.func @conditionals
func.func @conditionals(%c: i1, %a: f32) {
  // CHECK: scf.if %{{[^ ]+}} {
  scf.if %c {
  }
  // CHECK: scf.if %{{[^ ]+}} -> (f32) {
  %0 = scf.if %c -> (f32) {
    // CHECK: scf.yield %{{[^ ]+}} : f32
    scf.yield %a : f32
  } else {
    // CHECK: scf.yield %{{[^ ]+}} : f32
    scf.yield %a : f32
  }
  // CHECK: scf.while (%{{[^ ]+}} = %{{[^ ]+}}) : (i1) -> f32 {
  %1 = scf.while (%x = %c) : (i1) -> f32 {
    // CHECK: scf.condition(%{{[^ ]+}}) %{{[^ ]+}} : f32
    scf.condition(%x) %a : f32
  } do {
  ^bb0(%y: f32):
    // CHECK: scf.yield %{{[^ ]+}} : i1
    scf.yield %c : i1
  }
  return
}
