// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @branches
// CHECK-SAME: (%[[C:.+]]: i1, %[[A:.+]]: i32, %[[T:.+]]: tensor<4xf32>)
func.func @branches(%c: i1, %a: i32, %t: tensor<4xf32>) -> i32 {
  // CHECK-NEXT: cf.assert %[[C]], "a \22quoted\22 reason" {toy.note}
  cf.assert %c, "a \"quoted\" reason" {toy.note}
  // CHECK-NEXT: cf.cond_br %[[C]] weights([9, 1]), ^bb1(%[[A]], %[[T]] : i32, tensor<4xf32>), ^bb2 {toy.note}
  cf.cond_br %c weights([9, 1]), ^again(%a, %t : i32, tensor<4xf32>), ^last {toy.note}
// CHECK-NEXT: ^bb1(%[[X:.+]]: i32, %[[Y:.+]]: tensor<4xf32>):
^again(%x: i32, %y: tensor<4xf32>):
  // CHECK-NEXT: cf.cond_br %[[C]], ^bb3(%[[X]] : i32), ^bb3(%[[A]] : i32)
  cf.cond_br %c, ^end(%x : i32), ^end(%a : i32)
^last:
  // CHECK: cf.br ^bb3(%[[A]] : i32) {toy.note}
  cf.br ^end(%a : i32) {toy.note}
^end(%r: i32):
  return %r : i32
}

// CHECK-LABEL: func.func @switches
// CHECK-SAME: (%[[C:.+]]: i1, %[[I:.+]]: i32, %[[U:.+]]: ui8, %[[L:.+]]: i64)
func.func @switches(%c: i1, %i: i32, %u: ui8, %l: i64) {
  // CHECK-NEXT: cf.switch %[[I]] : i32, [
  // CHECK-NEXT:   default: ^bb1,
  // CHECK-NEXT:   -1: ^bb4(%[[I]], %[[C]] : i32, i1),
  // CHECK-NEXT:   -2: ^bb2,
  // CHECK-NEXT:   7: ^bb4(%[[I]], %[[C]] : i32, i1)
  // CHECK-NEXT: ] {toy.note}
  cf.switch %i : i32, [default: ^a, -1: ^d(%i, %c : i32, i1), 4294967294: ^b, 7: ^d(%i, %c : i32, i1)] {toy.note}
^a:
  // CHECK: cf.switch %[[U]] : ui8, [
  // CHECK-NEXT:   default: ^bb2,
  // CHECK-NEXT:   200: ^bb3,
  // CHECK-NEXT:   200: ^bb2
  cf.switch %u : ui8, [default: ^b, 200: ^c, 200: ^b]
^b:
  // CHECK: cf.switch %[[C]] : i1, [
  // CHECK-NEXT:   default: ^bb3,
  // CHECK-NEXT:   1: ^bb1
  cf.switch %c : i1, [default: ^c, 1: ^a]
^c:
  // CHECK: cf.switch %[[L]] : i64, [
  // CHECK-NEXT:   default: ^bb5
  // CHECK-NEXT: ]
  cf.switch %l : i64, [default: ^e]
^d(%x: i32, %y: i1):
  // CHECK: -9223372036854775808: ^bb1
  cf.switch %l : i64, [default: ^e, -9223372036854775808: ^a]
^e:
  return
}

// CHECK-LABEL: func.func @used_above_its_definition
func.func @used_above_its_definition() -> f32 {
  cf.br ^first
^second:
  // CHECK: return %[[V:.+]] : f32
  return %v : f32
^first:
  // CHECK: %[[V]] = arith.constant
  %v = arith.constant 1.0 : f32
  cf.br ^second
}
