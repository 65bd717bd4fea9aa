// RUN: ir-opt %s --plugin %S/Inputs/card.py --split-input-file --pass-pipeline='builtin.module(partition{target=card},place-devices)' | FileCheck %s

// A value crosses once, however many read it, and the host waits before it reads.
// CHECK:       graft.copies = [{bytes = 16 : i64, from = "cpu:0", to = "card:0", value = "arg0"}, {bytes = 16 : i64, from = "card:0", to = "cpu:0", value = "a"}]
// CHECK-LABEL: func.func @three_readers
// CHECK-NEXT:    [[X:%.+]] = dev.copy %arg0 : (tensor<4xf32>) -> tensor<4xf32, "card:0">
// CHECK-NEXT:    [[A:%.+]] = dev.call [[X]] {{.*}} -> tensor<4xf32, "card:0">
// CHECK-NEXT:    [[BACK:%.+]] = dev.copy [[A]] : (tensor<4xf32, "card:0">) -> tensor<4xf32>
// CHECK-NEXT:    [[READY:%.+]] = dev.wait [[BACK]] {device = "card:0"}
// CHECK-NEXT:    nn.tanh [[READY]]
// CHECK-NEXT:    nn.exp [[READY]]
// CHECK-NEXT:    return {{.*}}, [[READY]] :
!t = tensor<4xf32>
func.func @three_readers(%x: !t) -> (!t, !t, !t) {
  %a = nn.add %x, %x : (!t, !t) -> !t loc("a")
  %b = nn.tanh %a : (!t) -> !t
  %c = nn.exp %a : (!t) -> !t
  return %b, %c, %a : !t, !t, !t
}

// -----

// Host work that doesn't need the device's result comes before the wait.
// CHECK-LABEL: func.func @overlap
// CHECK:         dev.call
// CHECK:         nn.tanh %arg0
// CHECK-NEXT:    dev.wait
// CHECK-NEXT:    nn.sub
!t = tensor<4xf32>
func.func @overlap(%x: !t) -> !t {
  %a = nn.add %x, %x : (!t, !t) -> !t
  %h = nn.tanh %x : (!t) -> !t
  %y = nn.sub %a, %h : (!t, !t) -> !t
  return %y : !t
}

// -----

// A reshape of a value on the device is a view there. This one is in no region, since the caller reads it too.
// CHECK-LABEL: func.func @reshape
// CHECK:         [[A:%.+]] = dev.call
// CHECK:         [[VIEW:%.+]] = mem.view [[A]] {{.*}} -> tensor<2x2xf32, "card:0">
// CHECK-NEXT:    dev.call [[VIEW]]
func.func @reshape(%x: tensor<4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %a = nn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %r = nn.reshape %a {shape = [2, 2]} : (tensor<4xf32>) -> tensor<2x2xf32>
  %y = nn.mul %r, %r : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y, %r : tensor<2x2xf32>, tensor<2x2xf32>
}

// -----

// What a loop reads from outside is copied before it.
// CHECK-LABEL: func.func @loop
// CHECK:         [[X:%.+]] = dev.copy %arg0
// CHECK:         scf.for
// CHECK-NEXT:      [[SUM:%.+]] = dev.copy
// CHECK-NEXT:      dev.call [[SUM]], [[X]]
// CHECK-NEXT:      dev.copy
// CHECK-NEXT:      [[READY:%.+]] = dev.wait
// CHECK-NEXT:      scf.yield [[READY]]
!t = tensor<4xf32>
func.func @loop(%x: !t, %n: index) -> !t {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %y = scf.for %i = %0 to %n step %1 iter_args(%sum = %x) -> (!t) {
    %next = nn.add %sum, %x : (!t, !t) -> !t
    scf.yield %next : !t
  }
  return %y : !t
}

// -----

// A caller's tensors may be on the device already.
// CHECK-LABEL: func.func @resident
// CHECK-NEXT:    [[A:%.+]] = dev.call %arg0
// CHECK-NEXT:    [[READY:%.+]] = dev.wait [[A]]
// CHECK-NEXT:    return [[READY]] : tensor<4xf32, "card:0">
!t = tensor<4xf32, "card:0">
func.func @resident(%x: !t) -> !t {
  %a = nn.add %x, %x : (!t, !t) -> !t
  return %a : !t
}
