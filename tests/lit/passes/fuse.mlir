// RUN: ir-opt %s --split-input-file --partition=target=haswell --fuse | FileCheck %s

// CHECK-LABEL: @epilogue
// CHECK:      nn.fused {{.*}}kernel = "product"
// CHECK:        nn.unpack
// CHECK-NEXT:   %[[W:.*]] = nn.transpose
// CHECK-NEXT:   nn.matmul %{{.*}}, %[[W]]
// CHECK-NEXT:   nn.add
// CHECK-NEXT:   nn.relu
// CHECK-NOT:  nn.fused
func.func @epilogue(%x: tensor<8x2xf32>, %skip: tensor<8x2xf32>) -> tensor<8x2xf32> {
  %w = nn.constant {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %m = nn.matmul %x, %w : (tensor<8x2xf32>, tensor<2x2xf32>) -> tensor<8x2xf32>
  %s = nn.add %m, %skip : (tensor<8x2xf32>, tensor<8x2xf32>) -> tensor<8x2xf32>
  %y = nn.relu %s : (tensor<8x2xf32>) -> tensor<8x2xf32>
  return %y : tensor<8x2xf32>
}

// -----

// CHECK-LABEL: @shared_value_is_computed_once
// CHECK:     nn.exp
// CHECK-NOT: nn.exp
func.func @shared_value_is_computed_once(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %e = nn.exp %x : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %a = nn.softmax %e {axis = 1} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %b = nn.tanh %e : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %a, %b : tensor<4x8xf32>, tensor<4x8xf32>
}

// -----

// CHECK-LABEL: @transpose_joins_its_reader
// CHECK:      nn.fused {{.*}}kernel = "product"
// CHECK:        nn.transpose
// CHECK-NEXT:   nn.matmul
// CHECK-NOT:  nn.fused
func.func @transpose_joins_its_reader(%a: tensor<4x8xf32>, %b: tensor<6x8xf32>) -> tensor<4x6xf32> {
  %t = nn.transpose %b {permutation = [1, 0]} : (tensor<6x8xf32>) -> tensor<8x6xf32>
  %y = nn.matmul %a, %t : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}

// -----

// CHECK-LABEL: @contiguous_slice_is_a_view
// CHECK-NEXT: mem.view {{.*}}byte_offset = 32
// CHECK-NEXT: return
func.func @contiguous_slice_is_a_view(%x: tensor<4x8xf32>) -> tensor<2x8xf32> {
  %y = nn.slice %x {starts = [1, 0], sizes = [2, 8], steps = [1, 1]} : (tensor<4x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
