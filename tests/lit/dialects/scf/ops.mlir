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

// CHECK-LABEL: func.func @grids
func.func @grids(%n: index, %x: f32) {
  // CHECK: scf.parallel (%{{[^ ]+}}, %{{[^ ]+}}) = (%{{[^ ]+}}, %{{[^ ]+}}) to (%{{[^ ]+}}, %{{[^ ]+}}) step (%{{[^ ]+}}, %{{[^ ]+}}) init (%{{[^ ]+}}) -> (f32) {
  %0 = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%x) -> (f32) {
    // CHECK: scf.reduce(%{{[^ ]+}} : f32) {
    scf.reduce(%x : f32) {
    ^bb0(%a: f32, %b: f32):
      // CHECK: scf.reduce.return %{{[^ ]+}} : f32
      scf.reduce.return %b : f32
    }
  }
  // CHECK: scf.parallel (%{{[^ ]+}}) = (%{{[^ ]+}}) to (%{{[^ ]+}}) step (%{{[^ ]+}}) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
  // CHECK: scf.reduce
  }
  // CHECK: scf.forall (%{{[^ ]+}}, %{{[^ ]+}}) in (4, %{{[^ ]+}}) {
  scf.forall (%i, %j) in (4, %n) {
  }
  // CHECK: scf.forall (%{{[^ ]+}}) = (1) to (%{{[^ ]+}}) step (2) {
  scf.forall (%i) = (1) to (%n) step (2) {
  }
  return
}

// CHECK-LABEL: func.func @switches
func.func @switches(%n: index, %x: f32) {
  // CHECK: scf.execute_region -> (f32) no_inline {
  %0 = scf.execute_region -> (f32) no_inline {
    scf.yield %x : f32
  }
  // CHECK: scf.index_switch %{{[^ ]+}} {note} -> f32
  %1 = scf.index_switch %n {note} -> f32
  // CHECK: case -5 {
  case -5 {
    scf.yield %x : f32
  }
  // CHECK: default {
  default {
    scf.yield %x : f32
  }
  // CHECK: scf.index_switch %{{[^ ]+}}
  scf.index_switch %n
  default {
  }
  return
}
