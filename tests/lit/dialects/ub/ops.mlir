// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s
// RUN: ir-opt %s --canonicalize | FileCheck %s --check-prefix=FOLDED

// CHECK-LABEL: func.func @poison
func.func @poison() -> (memref<?xf32>, vector<2xi8>) {
  // CHECK-NEXT: ub.poison : memref<?xf32>
  // FOLDED: ub.poison : memref<?xf32>
  %0 = ub.poison : memref<?xf32>
  // CHECK-NEXT: ub.poison {value = #ub.poison} : vector<2xi8>
  // FOLDED-NEXT: arith.constant dense<0> : vector<2xi8>
  %1 = "ub.poison"() <{value = #ub.poison}> : () -> vector<2xi8>
  return %0, %1 : memref<?xf32>, vector<2xi8>
}
