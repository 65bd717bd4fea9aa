// RUN: ir-opt %s --pass-pipeline='builtin.module(fuse,legalize)' | FileCheck %s
// RUN: ir-run %s --input 'arg0=[[1,4],[9,-16]]' --input arg1=false --check | FileCheck %s --check-prefix=RESULT

// Each arith or math op on tensors becomes a loop around the same op on scalars.
// CHECK-LABEL: func.func @main
// CHECK:         rt.launch %{{.+}} {callee = @absf
// CHECK-LABEL: func.func private @absf(%{{.+}}: memref<4xf32>, %{{.+}}: memref<4xf32>)
// CHECK:         scf.for
// CHECK:           math.absf %{{.+}} : f32

// RESULT:      check passed
// RESULT:      out0: int32[2, 2] =
// RESULT-NEXT: 1, 6
// RESULT-NEXT: 12, -16
!t = tensor<2x2xf32>
func.func @main(%x: !t, %keep: i1) -> tensor<2x2xi32> {
  %two = arith.constant dense<2.0> : !t
  %size = math.absf %x : !t
  %root = math.sqrt %size : !t
  %sum = nn.add %root, %x : (!t, !t) -> !t
  %large = arith.cmpf ogt, %x, %two : !t
  %mixed = arith.select %large, %sum, %x : tensor<2x2xi1>, !t
  %chosen = arith.select %keep, %x, %mixed : !t
  %whole = arith.fptosi %chosen : !t to tensor<2x2xi32>
  return %whole : tensor<2x2xi32>
}
