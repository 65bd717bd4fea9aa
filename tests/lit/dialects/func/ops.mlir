// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func private @declared
func.func private @declared(i32 {test.unit}) -> (f32, f32)

// CHECK-LABEL: func.func @calls
func.func @calls(%a: i32) -> f32 attributes {test.note = "kept"} {
  // CHECK: call @declared(%{{[^ ]+}}) : (i32) -> (f32, f32)
  %0:2 = func.call @declared(%a) : (i32) -> (f32, f32)
  // CHECK: return %{{[^ ]+}} : f32
  return %0#1 : f32
}
