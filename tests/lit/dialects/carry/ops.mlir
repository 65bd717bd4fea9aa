// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s
// RUN: ir-opt %s --bufferize | FileCheck %s --check-prefix=BUFFERS

// CHECK: carry.length {after = "n + 1", capacity = 8 : i64, dimension = "n"}
carry.length {dimension = "n", after = "n + 1", capacity = 8} : () -> ()
// CHECK: carry.value {axis = 1 : i64, input = "rows"
carry.value {sym_name = "rows", input = "rows", axis = 1, type = tensor<2x?xf32, {sizes = ["n"]}>} : () -> ()
// CHECK: carry.value {initial = dense<1.000000e+00> : tensor<2x1xf32>
carry.value {sym_name = "last", input = "last", type = tensor<2x1xf32>, initial = dense<1.0> : tensor<2x1xf32>} : () -> ()

// The room is updated where it lies. The other value is stored after all else.
// BUFFERS-LABEL: func.func @main
// BUFFERS-SAME: (%[[X:.*]]: memref<2x1xf32>)
// BUFFERS: %[[ROOM:.*]] = carry.read {symbol = @rows} : () -> memref<2x8xf32>
// BUFFERS-NOT: memref.copy
// BUFFERS: rt.launch %[[ROOM]], %{{.*}}, %[[ROOM]] {{.*}}updates = true
// BUFFERS: %[[LAST:.*]] = carry.read {symbol = @last}
// BUFFERS-NEXT: memref.copy %[[X]], %[[LAST]]
// BUFFERS-NEXT: return
func.func @main(%x: tensor<2x1xf32>) {
  // CHECK: %[[ROOM:.*]] = carry.read {symbol = @rows}
  %room = carry.read {symbol = @rows} : () -> tensor<2x8xf32>
  %last = carry.read {symbol = @last} : () -> tensor<2x1xf32>
  // CHECK: %[[MORE:.*]] = nn.update %[[ROOM]], %{{.*}} {starts = [0, "n"]}
  %more = nn.update %room, %last {starts = [0, "n"]} : (tensor<2x8xf32>, tensor<2x1xf32>) -> tensor<2x8xf32>
  // CHECK: carry.write %[[MORE]] {in_place = true, symbol = @rows}
  carry.write %more {symbol = @rows, in_place = true} : (tensor<2x8xf32>) -> ()
  carry.write %x {symbol = @last} : (tensor<2x1xf32>) -> ()
  return
}
