// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// Sizes print in their canonical form.
// CHECK-LABEL: @names
// CHECK-SAME: tensor<?x?x4xf32, {sizes = ["'p2o.0'", "(n + 1) // 2"]}>
// CHECK-SAME: memref<?x?xi8, {device = "npu:0", sizes = ["?", "2 * n"]}>
func.func @names(%x: tensor<?x?x4xf32, {sizes = ["'p2o.0'", "(n-1)//2 + 1"]}>,
                 %y: memref<?x?xi8, {device = "npu:0", sizes = ["?", "n + n"]}>) {
  // CHECK: size.require {assumed{{.*}}condition = "n >= 2", message = "too short"}
  size.require {condition = "n >= 2", message = "too short", assumed = true} : () -> ()
  // CHECK: %[[HALF:.*]] = size.number {size = "n // 2"}
  %half = size.number {size = "n // 2"} : () -> index
  // CHECK: size.define %[[HALF]] {dimension = "kept", most = "n"}
  size.define %half {dimension = "kept", most = "n"} : (index) -> ()
  // CHECK: nn.iota {count = "kept"}
  %0 = nn.iota {count = "kept"} : () -> tensor<?xi64, {sizes = ["kept"]}>
  return
}
