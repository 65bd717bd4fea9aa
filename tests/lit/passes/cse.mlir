// RUN: ir-opt %s --cse --allow-unregistered-dialect | FileCheck %s

// CHECK-LABEL: func.func @operands_attributes_and_types
// CHECK-NEXT:    %[[SUM:.*]] = arith.addf %arg0, %arg1 : f32 loc(fused["first", "swapped"])
// CHECK-NEXT:    %[[LEFT:.*]] = arith.subf %arg0, %arg1
// CHECK-NEXT:    %[[RIGHT:.*]] = arith.subf %arg1, %arg0
// CHECK-NEXT:    %[[ZERO:.*]] = arith.constant 0.0
// CHECK-NEXT:    %[[MINUS:.*]] = arith.constant -0.0
// CHECK-NEXT:    "toy.use"(%[[SUM]], %[[SUM]], %[[LEFT]], %[[RIGHT]], %[[ZERO]], %[[MINUS]], %[[ZERO]])
func.func @operands_attributes_and_types(%a: f32, %b: f32) {
  %0 = arith.addf %a, %b : f32 loc("first")
  %1 = arith.addf %b, %a : f32 loc("swapped")
  %2 = arith.subf %a, %b : f32
  %3 = arith.subf %b, %a : f32
  %4 = arith.constant 0.0 : f32
  %5 = arith.constant -0.0 : f32
  %6 = arith.constant 0.0 : f32
  %dead = arith.mulf %0, %0 : f32
  "toy.use"(%0, %1, %2, %3, %4, %5, %6) : (f32, f32, f32, f32, f32, f32, f32) -> ()
  return
}

// CHECK-LABEL: func.func @memory
// CHECK-NEXT:    memref.alloc
// CHECK-NEXT:    memref.alloc
// CHECK-NEXT:    %[[BEFORE:.*]] = memref.load
// CHECK-NEXT:    memref.store
// CHECK-NEXT:    %[[AFTER:.*]] = memref.load
// CHECK-NEXT:    return %[[BEFORE]], %[[BEFORE]], %[[AFTER]]
func.func @memory(%m: memref<f32>, %other: memref<f32>, %x: f32) -> (f32, f32, f32, memref<f32>, memref<f32>) {
  %p = memref.alloc() : memref<f32>
  %q = memref.alloc() : memref<f32>
  %0 = memref.load %m[] : memref<f32>
  %1 = memref.load %m[] : memref<f32>
  memref.store %x, %other[] : memref<f32>
  %2 = memref.load %m[] : memref<f32>
  return %0, %1, %2, %p, %q : f32, f32, f32, memref<f32>, memref<f32>
}

// CHECK-LABEL: func.func @regions
// CHECK-NEXT:    %[[OUTER:.*]] = arith.negf
// CHECK-NEXT:    %[[IF:.*]] = scf.if
// CHECK-NEXT:      scf.yield %[[OUTER]]
// CHECK-NEXT:    } else {
// CHECK-NEXT:      math.exp
// CHECK:         %[[OTHER:.*]] = scf.if
// CHECK:           math.log
// CHECK:         %[[LATER:.*]] = math.exp
// CHECK-NEXT:    return %[[IF]], %[[IF]], %[[OTHER]], %[[LATER]]
func.func @regions(%c: i1, %x: f32) -> (f32, f32, f32, f32) {
  %n = arith.negf %x : f32
  %0 = scf.if %c -> f32 { %a = arith.negf %x : f32 scf.yield %a : f32 } else { %b = math.exp %x : f32 scf.yield %b : f32 }
  %1 = scf.if %c -> f32 { scf.yield %n : f32 } else { %b = math.exp %x : f32 scf.yield %b : f32 }
  %2 = scf.if %c -> f32 { scf.yield %n : f32 } else { %b = math.log %x : f32 scf.yield %b : f32 }
  %3 = math.exp %x : f32
  return %0, %1, %2, %3 : f32, f32, f32, f32
}

// CHECK-LABEL: func.func @blocks
// CHECK-NEXT:    %[[ENTRY:.*]] = arith.negf
// CHECK:       ^bb1:
// CHECK-NEXT:    math.exp %[[ENTRY]]
// CHECK:       ^bb2:
// CHECK-NEXT:    math.exp %[[ENTRY]]
func.func @blocks(%x: f32) -> f32 {
  %0 = arith.negf %x : f32
  "toy.branch"()[^left, ^right] : () -> ()
^left:
  %1 = arith.negf %x : f32
  %2 = math.exp %1 : f32
  return %2 : f32
^right:
  %3 = math.exp %0 : f32
  return %3 : f32
}

// CHECK-LABEL: func.func private @region
// CHECK-COUNT-3: nn.relu
func.func private @region(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) attributes {dev.backend = "c"} {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  %2 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
