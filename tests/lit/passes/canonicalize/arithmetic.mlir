// RUN: ir-opt %s --canonicalize | FileCheck %s

!v = tensor<4xf32>
!s = tensor<f32>

// -0.0 + 0.0 is 0.0, so only the second sum is needless.
// CHECK-LABEL: func.func @neutral_operands
// CHECK-NEXT:    %[[ZERO:.*]] = nn.constant {value = dense<0.0
// CHECK-NEXT:    %[[Y:.*]] = nn.add %arg0, %[[ZERO]]
// CHECK-NEXT:    return %[[Y]]
func.func @neutral_operands(%x: !v) -> !v {
  %zero = nn.constant {value = dense<0.0> : !s} : () -> !s
  %minus_zero = nn.constant {value = dense<-0.0> : !s} : () -> !s
  %one = nn.constant {value = dense<1.0> : !s} : () -> !s
  %0 = nn.add %zero, %x : (!s, !v) -> !v
  %1 = nn.add %0, %minus_zero : (!v, !s) -> !v
  %2 = nn.mul %one, %1 : (!s, !v) -> !v
  %3 = nn.div %2, %one : (!v, !s) -> !v
  return %3 : !v
}

// CHECK-LABEL: func.func @subtraction_and_square
// CHECK:         %[[MINUS:.*]] = nn.constant {value = dense<-2.0
// CHECK-NEXT:    %[[D:.*]] = nn.add %arg0, %[[MINUS]]
// CHECK-NEXT:    %[[Y:.*]] = nn.mul %[[D]], %[[D]]
// CHECK-NEXT:    return %[[Y]]
func.func @subtraction_and_square(%x: !v) -> !v {
  %two = nn.constant {value = dense<2.0> : !s} : () -> !s
  %0 = nn.sub %x, %two : (!v, !s) -> !v
  %1 = nn.pow %0, %two : (!v, !s) -> !v
  return %1 : !v
}

// CHECK-LABEL: func.func @broadcast_goes_last
// CHECK-NEXT:    %[[E:.*]] = nn.exp %arg0
// CHECK-NEXT:    nn.broadcast %[[E]]
func.func @broadcast_goes_last(%x: !s) -> !v {
  %0 = nn.broadcast %x {shape = [4]} : (!s) -> !v
  %1 = nn.exp %0 : (!v) -> !v
  return %1 : !v
}

// CHECK-LABEL: func.func @bounds
// CHECK-NEXT:    %[[CLAMPED:.*]] = nn.clamp %arg0 {high = 6.0{{.*}}, low = 0.0
// CHECK-NEXT:    %[[POSITIVE:.*]] = nn.relu %arg1
// CHECK-NEXT:    return %[[CLAMPED]], %[[POSITIVE]]
func.func @bounds(%x: !v, %y: !v) -> (!v, !v) {
  %zero = nn.constant {value = dense<0.0> : !s} : () -> !s
  %six = nn.constant {value = dense<6.0> : !s} : () -> !s
  %0 = nn.maximum %x, %zero : (!v, !s) -> !v
  %1 = nn.minimum %0, %six : (!v, !s) -> !v
  %2 = nn.clamp %y {low = 0.0, high = 0x7FF0000000000000 : f64} : (!v) -> !v
  %3 = nn.relu %2 : (!v) -> !v
  return %1, %3 : !v, !v
}

// Widening and back changes nothing; narrowing and back rounds.
// CHECK-LABEL: func.func @casts
// CHECK-NEXT:    %[[HALF:.*]] = nn.cast %arg0 {to = f16}
// CHECK-NEXT:    %[[ROUNDED:.*]] = nn.cast %[[HALF]] {to = f32}
// CHECK-NEXT:    return %arg0, %[[ROUNDED]]
func.func @casts(%x: !v) -> (!v, !v) {
  %0 = nn.cast %x {to = f64} : (!v) -> tensor<4xf64>
  %1 = nn.cast %0 {to = f32} : (tensor<4xf64>) -> !v
  %2 = nn.cast %x {to = f16} : (!v) -> tensor<4xf16>
  %3 = nn.cast %2 {to = f32} : (tensor<4xf16>) -> !v
  return %1, %3 : !v, !v
}

// CHECK-LABEL: func.func @known_condition
// CHECK-NEXT:    return %arg2
func.func @known_condition(%flags: tensor<4xi1>, %a: !v, %b: !v) -> !v {
  %no = nn.constant {value = dense<false> : tensor<i1>} : () -> tensor<i1>
  %0 = nn.and %flags, %no : (tensor<4xi1>, tensor<i1>) -> tensor<4xi1>
  %1 = nn.select %0, %a, %b : (tensor<4xi1>, !v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: func.func @global_pool
// CHECK-NEXT:    %[[Y:.*]] = nn.reduce %arg0 {axes = [2], kind = "mean"}
// CHECK-NEXT:    return %[[Y]]
func.func @global_pool(%x: tensor<1x2x7xf32>) -> tensor<1x2x1xf32> {
  %0 = nn.average_pool %x {kernel_shape = [7], strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x2x7xf32>) -> tensor<1x2x1xf32>
  %1 = nn.reduce %0 {kind = "max", axes = [0, 2]} : (tensor<1x2x1xf32>) -> tensor<1x2x1xf32>
  return %1 : tensor<1x2x1xf32>
}
