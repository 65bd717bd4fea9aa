// RUN: ir-opt %s --plugin %S/Inputs/card.py --split-input-file --verify-diagnostics --pass-pipeline='builtin.module(partition{target=card})' | FileCheck %s

// A host op between two claimed ones splits them, and the reason is on record.
// CHECK:       graft.placement = {{.*}}{declined = [{backend = "card", reason = "no pattern for nn.tanh"}], name = "h", op = "nn.tanh"}
// CHECK:       dev.device {{.*}}instance = "card:0", own_memory = true
// CHECK-LABEL: func.func @no_cycle
// CHECK-NEXT:    [[A:%.+]] = dev.call %arg0 {callee = @card_region0, device = "card:0"}
// CHECK-NEXT:    [[H:%.+]] = nn.tanh [[A]]
// CHECK-NEXT:    dev.call [[A]], [[H]] {callee = @card_region1, device = "card:0"}
// CHECK:       func.func private @card_region0({{.*}} attributes {dev.backend = "card"}
// CHECK-NEXT:    nn.add
// CHECK:       func.func private @card_region1
// CHECK-NEXT:    nn.mul
!t = tensor<4xf32>
func.func @no_cycle(%x: !t) -> !t {
  %a = nn.add %x, %x : (!t, !t) -> !t
  %h = nn.tanh %a : (!t) -> !t loc("h")
  %y = nn.mul %a, %h : (!t, !t) -> !t
  return %y : !t
}

// -----

// A region has as many outputs as are read outside it, and its constants move in.
// CHECK-LABEL: func.func @two_outputs
// CHECK-NEXT:    [[OUT:%.+]]:2 = dev.call %arg0 {callee = @card_region0
// CHECK-NEXT:    return [[OUT]]#1, [[OUT]]#0
// CHECK:       func.func private @card_region0
// CHECK-NEXT:    nn.constant
// CHECK-NEXT:    nn.mul
// CHECK-NEXT:    nn.add
!t = tensor<4xf32>
func.func @two_outputs(%x: !t) -> (!t, !t) {
  %w = nn.constant {value = dense<2.0> : !t} : () -> !t
  %a = nn.mul %x, %w : (!t, !t) -> !t
  %b = nn.add %a, %x : (!t, !t) -> !t
  return %b, %a : !t, !t
}

// -----

// A pattern is refused where its inside is needed outside, and so is what a check declines.
// CHECK:       reason = "the result of nn.matmul is also used outside pattern 'gemm_relu'"
// CHECK-SAME:  reason = "only f32"
// CHECK-LABEL: func.func @refused
// CHECK-NOT:     dev.call
// CHECK:         return
!t = tensor<2x2xf32>
func.func @refused(%x: !t, %i: tensor<4xi32>) -> (!t, !t, tensor<4xi32>) {
  %m = nn.matmul %x, %x : (!t, !t) -> !t
  %r = nn.relu %m : (!t) -> !t
  %s = nn.add %i, %i : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %m, %r, %s : !t, !t, tensor<4xi32>
}

// -----

// CHECK:       reason = "it is pinned to llvm"
// CHECK-LABEL: func.func @pinned
// CHECK-NEXT:    [[A:%.+]] = nn.add
// CHECK-NEXT:    dev.call [[A]]
!t = tensor<4xf32>
func.func @pinned(%x: !t) -> !t {
  %a = nn.add %x, %x : (!t, !t) -> !t
  %p = dev.pin %a {to = "llvm"} : (!t) -> !t
  %y = nn.mul %p, %p : (!t, !t) -> !t
  return %y : !t
}

// -----

!t = tensor<4xf32>
func.func @pin_is_declined(%x: !t) -> !t {
  // expected-error @below {{nn.tanh is pinned to card, which declined it}}
  %a = nn.tanh %x : (!t) -> !t
  %p = dev.pin %a {to = "card"} : (!t) -> !t
  return %p : !t
}

// -----

!t = tensor<4xf32>
func.func @pin_outside_the_target(%x: !t) -> !t {
  %a = nn.tanh %x : (!t) -> !t
  // expected-error @below {{cannot pin to 'npu', which is not in the target: card:0, llvm}}
  %p = dev.pin %a {to = "npu"} : (!t) -> !t
  return %p : !t
}

// -----

!t = tensor<4xf32>
func.func @pin_on_an_input(%x: !t) -> !t {
  // expected-error @below {{needs the result of an op that a back end could run}}
  %p = dev.pin %x {to = "card"} : (!t) -> !t
  return %p : !t
}
