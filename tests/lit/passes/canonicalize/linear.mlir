// RUN: ir-opt %s --canonicalize | FileCheck %s

!x = tensor<1x1x4xf32>
!w = tensor<2x1x1xf32>
!y = tensor<1x2x4xf32>
!channels = tensor<2x1xf32>

// CHECK-LABEL: func.func @batch_norm
// CHECK-DAG:     %[[W:.*]] = nn.constant {value = dense<{{\[\[\[}}3.0{{.*}}8.0{{.*}} : tensor<2x1x1xf32>}
// CHECK-DAG:     %[[B:.*]] = nn.constant {value = dense<[3.0{{.*}}, 4.0{{.*}} : tensor<2xf32>}
// CHECK:         %[[Y:.*]] = nn.conv %arg0, %[[W]], %[[B]] {{.*}} loc(fused["conv", "scale", "shift"])
// CHECK-NEXT:    return %[[Y]]
func.func @batch_norm(%x: !x) -> !y {
  %w = nn.constant {value = dense<[[[1.0]], [[2.0]]]> : !w} : () -> !w
  %c = nn.constant {value = dense<[[3.0], [4.0]]> : !channels} : () -> !channels
  %0 = nn.conv %x, %w {strides = [1], dilations = [1], pads = [0, 0]} : (!x, !w) -> !y loc("conv")
  %1 = nn.mul %0, %c : (!y, !channels) -> !y loc("scale")
  %2 = nn.add %1, %c : (!y, !channels) -> !y loc("shift")
  return %2 : !y
}

// CHECK-LABEL: func.func @shared_result
// CHECK:         %[[Y:.*]] = nn.conv
// CHECK-NEXT:    nn.mul %[[Y]]
func.func @shared_result(%x: !x) -> (!y, !y) {
  %w = nn.constant {value = dense<2.0> : !w} : () -> !w
  %c = nn.constant {value = dense<[[3.0], [4.0]]> : !channels} : () -> !channels
  %0 = nn.conv %x, %w {strides = [1], dilations = [1], pads = [0, 0]} : (!x, !w) -> !y
  %1 = nn.mul %0, %c : (!y, !channels) -> !y
  return %0, %1 : !y, !y
}

// CHECK-LABEL: func.func @weights_would_overflow
// CHECK:         %[[Y:.*]] = nn.conv
// CHECK-NEXT:    nn.mul %[[Y]]
func.func @weights_would_overflow(%x: !x) -> !y {
  %w = nn.constant {value = dense<1.0e30> : !w} : () -> !w
  %c = nn.constant {value = dense<[[1.0], [1.0e30]]> : !channels} : () -> !channels
  %0 = nn.conv %x, %w {strides = [1], dilations = [1], pads = [0, 0]} : (!x, !w) -> !y
  %1 = nn.mul %0, %c : (!y, !channels) -> !y
  return %1 : !y
}

// Only padding with zeros is a convolution's own.
// CHECK-LABEL: func.func @padding
// CHECK-NEXT:    %[[ONES:.*]] = nn.pad %arg0 {{.*}}value = 1.0
// CHECK-NEXT:    nn.conv %[[ONES]], %arg1 {{.*}}pads = [1, 1]
func.func @padding(%x: tensor<1x1x1xf32>, %w: !w) -> !y {
  %0 = nn.pad %x {low = [0, 0, 1], high = [0, 0, 0], value = 1.0} : (tensor<1x1x1xf32>) -> tensor<1x1x2xf32>
  %1 = nn.pad %0 {low = [0, 0, 0], high = [0, 0, 1]} : (tensor<1x1x2xf32>) -> tensor<1x1x3xf32>
  %2 = nn.conv %1, %w {strides = [1], dilations = [1], pads = [1, 0]} : (tensor<1x1x3xf32>, !w) -> !y
  return %2 : !y
}

// CHECK-LABEL: func.func @dense_layer
// CHECK-DAG:     %[[W:.*]] = nn.constant {value = dense<{{\[\[}}3.0{{.*}}, 8.0{{.*}} : tensor<1x2xf32>}
// CHECK-DAG:     %[[B:.*]] = nn.constant {value = dense<[9.0{{.*}}, 1.6{{.*}} : tensor<2xf32>}
// CHECK-DAG:     %[[P:.*]] = nn.matmul %arg0, %[[W]]
// CHECK:         %[[Y:.*]] = nn.add %[[P]], %[[B]]
// CHECK-NEXT:    return %[[Y]]
func.func @dense_layer(%x: tensor<5x3x1xf32>) -> tensor<5x3x2xf32> {
  %w = nn.constant {value = dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32>} : () -> tensor<1x1x2xf32>
  %c = nn.constant {value = dense<[3.0, 4.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = nn.matmul %x, %w : (tensor<5x3x1xf32>, tensor<1x1x2xf32>) -> tensor<5x3x2xf32>
  %1 = nn.add %0, %c : (tensor<5x3x2xf32>, tensor<2xf32>) -> tensor<5x3x2xf32>
  %2 = nn.mul %1, %c : (tensor<5x3x2xf32>, tensor<2xf32>) -> tensor<5x3x2xf32>
  return %2 : tensor<5x3x2xf32>
}
