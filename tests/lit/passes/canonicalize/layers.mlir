// RUN: ir-opt %s --canonicalize | FileCheck %s

// One spelling of each layer. tests/onnx_import/test_canonical_form.py runs the others, and the near misses.

!s = tensor<f32>
!row = tensor<8xf32>
!column = tensor<4x1xf32>
!x = tensor<4x8xf32>
!scores = tensor<4x4xf32>

// CHECK-LABEL: func.func @layer_norm
// CHECK-NEXT:    %[[Y:.*]] = nn.layer_norm %arg0, %arg1, %arg2 {epsilon = 2.5
// CHECK-NEXT:    return %[[Y]]
func.func @layer_norm(%x: !x, %scale: !row, %bias: !row) -> !x {
  %epsilon = nn.constant {value = dense<0.25> : !s} : () -> !s
  %mean = nn.reduce %x {kind = "mean", axes = [1]} : (!x) -> !column
  %centred = nn.sub %x, %mean : (!x, !column) -> !x
  %squares = nn.mul %centred, %centred : (!x, !x) -> !x
  %variance = nn.reduce %squares {kind = "mean", axes = [1]} : (!x) -> !column
  %0 = nn.add %variance, %epsilon : (!column, !s) -> !column
  %1 = nn.sqrt %0 : (!column) -> !column
  %2 = nn.div %centred, %1 : (!x, !column) -> !x
  %3 = nn.mul %2, %scale : (!x, !row) -> !x
  %4 = nn.add %3, %bias : (!x, !row) -> !x
  return %4 : !x
}

// CHECK-LABEL: func.func @gelu
// CHECK-NEXT:    %[[Y:.*]] = nn.gelu %arg0 :
// CHECK-NEXT:    return %[[Y]]
func.func @gelu(%x: !x) -> !x {
  %root = nn.constant {value = dense<1.41421356> : !s} : () -> !s
  %one = nn.constant {value = dense<1.0> : !s} : () -> !s
  %half = nn.constant {value = dense<0.5> : !s} : () -> !s
  %0 = nn.div %x, %root : (!x, !s) -> !x
  %1 = nn.erf %0 : (!x) -> !x
  %2 = nn.add %1, %one : (!x, !s) -> !x
  %3 = nn.mul %x, %2 : (!x, !x) -> !x
  %4 = nn.mul %3, %half : (!x, !s) -> !x
  return %4 : !x
}

// CHECK-LABEL: func.func @attention
// CHECK-NEXT:    %[[Y:.*]] = nn.attention %arg0, %arg1, %arg2, %arg3 {scale = 2.500000e-01
// CHECK-NEXT:    return %[[Y]]
func.func @attention(%query: !x, %key: !x, %value: !x, %mask: tensor<4xf32>) -> !x {
  %four = nn.constant {value = dense<4.0> : !s} : () -> !s
  %0 = nn.transpose %key {permutation = [1, 0]} : (!x) -> tensor<8x4xf32>
  %1 = nn.matmul %query, %0 : (!x, tensor<8x4xf32>) -> !scores
  %2 = nn.div %1, %four : (!scores, !s) -> !scores
  %3 = nn.add %2, %mask : (!scores, tensor<4xf32>) -> !scores
  %4 = nn.softmax %3 {axis = 1} : (!scores) -> !scores
  %5 = nn.matmul %4, %value : (!scores, !x) -> !x
  return %5 : !x
}

// CHECK-LABEL: func.func @log_softmax
// CHECK-NOT:     nn.log
// CHECK:         %[[Y:.*]] = nn.math {{.*}} {function = "log1p"}
// CHECK-NEXT:    return %[[Y]]
func.func @log_softmax(%x: !x) -> !column {
  %0 = nn.reduce %x {kind = "max", axes = [1]} : (!x) -> !column
  %1 = nn.sub %x, %0 : (!x, !column) -> !x
  %2 = nn.exp %1 : (!x) -> !x
  %3 = nn.reduce %2 {kind = "add", axes = [1]} : (!x) -> !column
  %4 = nn.log %3 : (!column) -> !column
  return %4 : !column
}
