// RUN: ir-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @known_targets
// CHECK-NEXT:    return %arg1
func.func @known_targets(%a: f32, %b: f32, %c: i1) -> f32 {
  %true = arith.constant true
  %flag = arith.constant -1 : i8
  cf.assert %true, "never"
  cf.cond_br %true, ^switch(%b : f32), ^end(%a : f32)
^switch(%x: f32):
  cf.switch %flag : i8, [default: ^end(%a : f32), 255: ^either]
^either:
  cf.cond_br %c, ^end(%x : f32), ^end(%x : f32)
^end(%y: f32):
  return %y : f32
^unreachable:
  %itself = arith.addf %itself, %a : f32
  cf.br ^end(%itself : f32)
}

// CHECK-LABEL: func.func @what_stays
// CHECK:         cf.assert %false, "always"
// CHECK-NEXT:    cf.cond_br %arg2, ^bb1(%arg0 : f32), ^bb1(%arg1 : f32)
// CHECK-NEXT:  ^bb1(%[[X:.+]]: f32):
// CHECK-NEXT:    cf.br ^bb1(%[[X]] : f32)
func.func @what_stays(%a: f32, %b: f32, %c: i1) {
  %false = arith.constant false
  cf.assert %false, "always"
  cf.cond_br %c, ^spin(%a : f32), ^spin(%b : f32)
^spin(%x: f32):
  cf.br ^spin(%x : f32)
}

// Trying to fold it ends.
// CHECK-LABEL: func.func @endless_on_constants
// CHECK:         scf.execute_region
func.func @endless_on_constants() -> tensor<2xf32> {
  %0 = scf.execute_region -> tensor<2xf32> {
    cf.br ^spin
  ^spin:
    cf.br ^spin
  }
  return %0 : tensor<2xf32>
}

// CHECK-LABEL:   func.func @regions_that_differ_in_their_successors
// CHECK-COUNT-2:   scf.execute_region
func.func @regions_that_differ_in_their_successors(%c: i1, %a: f32, %b: f32) -> (f32, f32) {
  %0 = scf.execute_region -> f32 {
    cf.cond_br %c, ^first, ^second
  ^first:
    scf.yield %a : f32
  ^second:
    scf.yield %b : f32
  }
  %1 = scf.execute_region -> f32 {
    cf.cond_br %c, ^second, ^first
  ^first:
    scf.yield %a : f32
  ^second:
    scf.yield %b : f32
  }
  return %0, %1 : f32, f32
}
