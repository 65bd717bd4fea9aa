// RUN: ir-opt %s --plugin %S/Inputs/demanding.py --split-input-file --pass-pipeline='builtin.module(partition{target=matrix,images})' | FileCheck %s

// The weights are transposed and converted at compile time, and the ReLU joins the product.
// CHECK-LABEL: func.func @opened
// CHECK:         nn.patches
// CHECK:         [[ROWS:%.+]] = nn.cast {{.*}} -> tensor<3x4xbf16>
// CHECK-NEXT:    [[SUMS:%.+]] = dev.call [[ROWS]]
// CHECK-NEXT:    nn.cast [[SUMS]] {to = f32}
// CHECK:       func.func private @matrix_region0
// CHECK-NEXT:    nn.constant {{.*}} -> tensor<4x1xbf16>
// CHECK-NEXT:    nn.matmul
// CHECK-NEXT:    nn.relu
func.func @opened(%x: tensor<1x2x4xf32>) -> tensor<1x1x3xf32> {
  %w = nn.constant {value = dense<[[[1.0, 2.0], [3.0, 4.0]]]> : tensor<1x2x2xf32>} : () -> tensor<1x2x2xf32>
  %c = nn.conv %x, %w : (tensor<1x2x4xf32>, tensor<1x2x2xf32>) -> tensor<1x1x3xf32>
  %y = nn.relu %c : (tensor<1x1x3xf32>) -> tensor<1x1x3xf32>
  return %y : tensor<1x1x3xf32>
}

// -----

// What is declined is as it was.
// CHECK:       reason = "it would become nn.matmul, which is declined: too wide"
// CHECK-LABEL: func.func @declined
// CHECK-NEXT:    [[Y:%.+]] = nn.conv %arg0, %arg1
// CHECK-NEXT:    return [[Y]]
func.func @declined(%x: tensor<1x2x4xf32>, %w: tensor<9x2x2xf32>) -> tensor<1x9x3xf32> {
  %y = nn.conv %x, %w : (tensor<1x2x4xf32>, tensor<9x2x2xf32>) -> tensor<1x9x3xf32>
  return %y : tensor<1x9x3xf32>
}

// -----

// A layout is kept between steps.
// CHECK-LABEL: func.func @layouts
// CHECK-NEXT:    [[IN:%.+]] = nn.transpose %arg0 {permutation = [0, 2, 1]}
// CHECK-NEXT:    [[OUT:%.+]] = dev.call [[IN]]
// CHECK-NEXT:    nn.transpose [[OUT]] {permutation = [0, 2, 1]}
// CHECK:       func.func private @images_region0
// CHECK-NEXT:    dev.unpack %arg0 {innermost = [1]
// CHECK-NEXT:    nn.max_pool
// CHECK-NEXT:    [[KEPT:%.+]] = dev.pack
// CHECK-NEXT:    dev.unpack [[KEPT]]
func.func @layouts(%x: tensor<1x2x5xf32>) -> tensor<1x2x3xf32> {
  %a = nn.max_pool %x {kernel_shape = [2]} : (tensor<1x2x5xf32>) -> tensor<1x2x4xf32>
  %y = nn.max_pool %a {kernel_shape = [2]} : (tensor<1x2x4xf32>) -> tensor<1x2x3xf32>
  return %y : tensor<1x2x3xf32>
}

// -----

// A reshape between two steps is a view inside their region.
// CHECK-LABEL: func.func @reshape
// CHECK:       func.func private @images_region0
// CHECK-NEXT:    nn.exp
// CHECK-NEXT:    mem.view
// CHECK-NEXT:    nn.exp
func.func @reshape(%x: tensor<4xf32>) -> tensor<2x2xf32> {
  %a = nn.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  %r = nn.reshape %a {shape = [2, 2]} : (tensor<4xf32>) -> tensor<2x2xf32>
  %y = nn.exp %r : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
