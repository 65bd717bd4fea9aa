// RUN: ir-opt %s --canonicalize | FileCheck %s

!wide = tensor<2x3xf32>
!tall = tensor<3x2xf32>

// CHECK-LABEL: func.func @transposes_meet_and_cancel
// CHECK-NEXT:    %[[SUM:.*]] = nn.add %arg0, %arg1
// CHECK-NEXT:    %[[PADDED:.*]] = nn.pad %[[SUM]] {high = [0, 0], low = [0, 1]}
// CHECK-NEXT:    return %[[PADDED]]
func.func @transposes_meet_and_cancel(%a: !wide, %b: !wide) -> tensor<2x4xf32> {
  %0 = nn.transpose %a {permutation = [1, 0]} : (!wide) -> !tall
  %1 = nn.transpose %b {permutation = [1, 0]} : (!wide) -> !tall
  %2 = nn.add %0, %1 : (!tall, !tall) -> !tall
  %3 = nn.pad %2 {low = [1, 0], high = [0, 0]} : (!tall) -> tensor<4x2xf32>
  %4 = nn.transpose %3 {permutation = [1, 0]} : (tensor<4x2xf32>) -> tensor<2x4xf32>
  return %4 : tensor<2x4xf32>
}

// Sinking this one would need a transpose of the other operand.
// CHECK-LABEL: func.func @transpose_stays
// CHECK-NEXT:    %[[T:.*]] = nn.transpose %arg0
// CHECK-NEXT:    nn.add %[[T]], %arg1
func.func @transpose_stays(%a: !wide, %b: !tall) -> !tall {
  %0 = nn.transpose %a {permutation = [1, 0]} : (!wide) -> !tall
  %1 = nn.add %0, %b : (!tall, !tall) -> !tall
  return %1 : !tall
}

// CHECK-LABEL: func.func @chain_of_moves
// CHECK-NEXT:    %[[Y:.*]] = nn.transpose %arg0 {permutation = [1, 2, 0]}
// CHECK-NEXT:    return %[[Y]]
func.func @chain_of_moves(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = nn.reshape %x {shape = [2, 12]} : (tensor<2x3x4xf32>) -> tensor<2x12xf32>
  %1 = nn.transpose %0 {permutation = [1, 0]} : (tensor<2x12xf32>) -> tensor<12x2xf32>
  %2 = nn.reshape %1 {shape = [3, 4, 2]} : (tensor<12x2xf32>) -> tensor<3x4x2xf32>
  return %2 : tensor<3x4x2xf32>
}

// CHECK-LABEL: func.func @transpose_of_a_unit_axis
// CHECK-NEXT:    nn.reshape %arg0 {shape = [5, 1]}
func.func @transpose_of_a_unit_axis(%x: tensor<1x5xf32>) -> tensor<5x1xf32> {
  %0 = nn.transpose %x {permutation = [1, 0]} : (tensor<1x5xf32>) -> tensor<5x1xf32>
  return %0 : tensor<5x1xf32>
}

// CHECK-LABEL: func.func @gather_of_a_slice
// CHECK-NEXT:    %[[Y:.*]] = nn.slice %arg0 {sizes = [3], starts = [9], steps = [-4]}
// CHECK-NEXT:    return %[[Y]]
func.func @gather_of_a_slice(%x: tensor<10xf32>) -> tensor<3xf32> {
  %at = nn.constant {value = dense<[-1, 2, 0]> : tensor<3xi64>} : () -> tensor<3xi64>
  %0 = nn.slice %x {starts = [1], sizes = [5], steps = [2]} : (tensor<10xf32>) -> tensor<5xf32>
  %1 = nn.gather %0, %at : (tensor<5xf32>, tensor<3xi64>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: func.func @nested_concats
// CHECK-NEXT:    %[[Y:.*]] = nn.concat %arg0, %arg1, %arg0 {axis = 0 : i64}
// CHECK-NEXT:    return %[[Y]]
func.func @nested_concats(%a: tensor<1xi8>, %b: tensor<2xi8>, %nothing: tensor<0xi8>) -> tensor<4xi8> {
  %0 = nn.concat %a, %b {axis = 0} : (tensor<1xi8>, tensor<2xi8>) -> tensor<3xi8>
  %1 = nn.concat %0, %nothing, %a {axis = 0} : (tensor<3xi8>, tensor<0xi8>, tensor<1xi8>) -> tensor<4xi8>
  return %1 : tensor<4xi8>
}
