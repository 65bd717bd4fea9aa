// RUN: ir-opt %s --lift-cf-to-scf --allow-unregistered-dialect | FileCheck %s
// RUN: not ir-opt %s -p legalize --allow-unregistered-dialect 2>&1 | FileCheck %s --check-prefix=ORDER

// ORDER: pass 'legalize' needs 'lift-cf-to-scf' to run first: it has branches between blocks

// CHECK-LABEL: func.func @returns
// CHECK-NEXT:    %[[R:.+]] = scf.if %arg0 -> (f32) {
// CHECK-NEXT:      scf.yield %arg1
// CHECK-NEXT:    } else {
// CHECK-NEXT:      %[[NEGATED:.+]] = arith.negf %arg1
// CHECK-NEXT:      scf.yield %[[NEGATED]]
// CHECK-NEXT:    }
// CHECK-NEXT:    return %[[R]]
func.func @returns(%c: i1, %x: f32) -> f32 {
  cf.cond_br %c, ^same, ^other
^same:
  return %x : f32
^other:
  %0 = arith.negf %x : f32
  return %0 : f32
}

// CHECK-LABEL: func.func @counting
// CHECK:         %[[R:.+]] = scf.for %[[I:.+]] = %arg0 to %arg1 step %{{.+}} iter_args(%[[T:.+]] = %arg2) -> (tensor<4xf32>) {
// CHECK-NEXT:      %[[NEXT:.+]] = nn.relu %[[T]]
// CHECK-NEXT:      scf.yield %[[NEXT]]
// CHECK-NEXT:    }
// CHECK-NEXT:    return %[[R]]
func.func @counting(%first: index, %bound: index, %x: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  cf.br ^head(%first, %x : index, tensor<4xf32>)
^head(%i: index, %t: tensor<4xf32>):
  %is_below = arith.cmpi slt, %i, %bound : index
  cf.cond_br %is_below, ^body, ^end
^body:
  %0 = nn.relu %t : (tensor<4xf32>) -> tensor<4xf32>
  %next = arith.addi %i, %c1 : index
  cf.br ^head(%next, %0 : index, tensor<4xf32>)
^end:
  return %t : tensor<4xf32>
}

// CHECK-LABEL: func.func @endless
// CHECK:         scf.while
// CHECK:         %[[NONE:.+]] = ub.poison : memref<?xf32>
// CHECK-NEXT:    return %[[NONE]]
func.func @endless() -> memref<?xf32> {
  cf.br ^spin
^spin:
  cf.br ^spin
}

// In C, a buffer would end with the branch that declares it.
// CHECK-LABEL: func.func @stack_buffer_that_leaves_its_branch
// CHECK-NEXT:    memref.alloca
// CHECK-NEXT:    scf.if
func.func @stack_buffer_that_leaves_its_branch(%c: i1, %given: memref<f32>, %x: f32) {
  cf.cond_br %c, ^own, ^end(%given : memref<f32>)
^own:
  %0 = memref.alloca() : memref<f32>
  cf.br ^end(%0 : memref<f32>)
^end(%buffer: memref<f32>):
  memref.store %x, %buffer[] : memref<f32>
  return
}

// CHECK-LABEL: func.func @regions_with_no_terminator
// CHECK-NEXT:    rt.protect
// CHECK-NEXT:      scf.if %arg0 {
// CHECK-NEXT:        cf.assert %arg1
func.func @regions_with_no_terminator(%c: i1, %d: i1) {
  "rt.protect"() ({
    cf.cond_br %c, ^check, ^end
  ^check:
    cf.assert %d, "no"
    cf.br ^end
  ^end:
  }, {
    cf.assert %c, "no"
  }) : () -> ()
  return
}

// CHECK-LABEL: func.func @another_dialects_branch
// CHECK-NEXT:    cf.br
// CHECK:         "toy.br"
func.func @another_dialects_branch() {
  cf.br ^next
^next:
  "toy.br"()[^next] : () -> ()
}
