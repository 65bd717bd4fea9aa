// RUN: ir-opt %s --canonicalize | FileCheck %s
// RUN: not ir-opt %s --canonicalize=max-iterations=0 2>&1 | FileCheck %s --check-prefix=OPTION

// OPTION: option 'max-iterations' of pass 'canonicalize' must be positive or -1

// CHECK-LABEL: func.func @constants
// CHECK-NEXT:    %[[Y:.*]] = nn.constant {value = dense<{{\[\[}}2], [4], [6]]> : tensor<3x1xi64>}
// CHECK-NEXT:    return %[[Y]]
func.func @constants() -> tensor<3x1xi64> {
  %c = nn.constant {value = dense<[1, 2, 3]> : tensor<3xi64>} : () -> tensor<3xi64>
  %0 = nn.add %c, %c : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi64>
  %1 = nn.reshape %0 {shape = [3, 1]} : (tensor<3xi64>) -> tensor<3x1xi64>
  return %1 : tensor<3x1xi64>
}

// CHECK-LABEL: func.func @scalars
// CHECK-NEXT:    %[[Y:.*]] = arith.constant 9 : i32
// CHECK-NEXT:    return %[[Y]]
func.func @scalars() -> i32 {
  %c = arith.constant 3 : i32
  %0 = arith.muli %c, %c : i32
  return %0 : i32
}

// CHECK-LABEL: func.func @dead_and_repeated
// CHECK-NEXT:    %[[E:.*]] = nn.exp %arg0
// CHECK-NEXT:    return %[[E]], %[[E]]
func.func @dead_and_repeated(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = nn.exp %x : (tensor<2xf32>) -> tensor<2xf32>
  %1 = nn.exp %x : (tensor<2xf32>) -> tensor<2xf32>
  %2 = nn.log %1 : (tensor<2xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// One number stays one number, however large its tensor; two would have to be stored a million times.
// CHECK-LABEL: func.func @large_results
// CHECK:         nn.constant {value = dense<7> : tensor<1000000x2xi8>}
// CHECK-NEXT:    nn.broadcast
func.func @large_results() -> (tensor<1000000x2xi8>, tensor<1000000x2xi8>) {
  %one = nn.constant {value = dense<7> : tensor<i8>} : () -> tensor<i8>
  %two = nn.constant {value = dense<[7, 8]> : tensor<2xi8>} : () -> tensor<2xi8>
  %0 = nn.broadcast %one {shape = [1000000, 2]} : (tensor<i8>) -> tensor<1000000x2xi8>
  %1 = nn.broadcast %two {shape = [1000000, 2]} : (tensor<2xi8>) -> tensor<1000000x2xi8>
  return %0, %1 : tensor<1000000x2xi8>, tensor<1000000x2xi8>
}

// CHECK-LABEL: func.func @empty_operand
// CHECK-NEXT:    %[[Y:.*]] = nn.constant {value = dense<1> : tensor<1xi32>}
// CHECK-NEXT:    return %[[Y]]
func.func @empty_operand(%x: tensor<0xi32>) -> tensor<1xi32> {
  %0 = nn.reduce %x {kind = "mul", axes = [0]} : (tensor<0xi32>) -> tensor<1xi32>
  return %0 : tensor<1xi32>
}

// It is an error only if it runs.
// CHECK-LABEL: func.func @index_out_of_range
// CHECK:         nn.gather
func.func @index_out_of_range() -> tensor<2xi64> {
  %c = nn.constant {value = dense<[0, 2]> : tensor<2xi64>} : () -> tensor<2xi64>
  %0 = nn.gather %c, %c : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: func.func @open_dimensions
// CHECK-COUNT-2: nn.relu
func.func @open_dimensions(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = nn.relu %x : (tensor<?xf32>) -> tensor<?xf32>
  %1 = nn.relu %0 : (tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
