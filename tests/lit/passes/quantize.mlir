// RUN: ir-opt %s --quantize | FileCheck %s
// RUN: ir-opt %s --quantize=constraints=symmetric | FileCheck %s --check-prefix=SYMMETRIC
// RUN: ir-opt %s --partition | FileCheck %s --check-prefix=FLOAT

// CHECK-LABEL: func.func @main
// CHECK-DAG:     %[[ZERO:.*]] = nn.constant {value = dense<-64> : tensor<i8>}
// CHECK-DAG:     %[[WEIGHTS:.*]] = nn.constant {value = dense<{{\[\[}}127, -32], [-64, 127]]> : tensor<2x2xi8>}
// CHECK-DAG:     %[[X:.*]] = nn.quantize %arg0, %{{.*}}, %[[ZERO]]
// CHECK:         %[[SUMS:.*]] = nn.matmul %[[X]], %[[WEIGHTS]] {zero_point = -64 : i64}
// CHECK:         %[[Y:.*]] = nn.dequantize %[[SUMS]]
// CHECK-NEXT:    return %[[Y]]

// SYMMETRIC:     nn.matmul %{{[0-9]+}}, %{{[0-9]+}} : (tensor<1x2xi8>, tensor<2x2xi8>)

// FLOAT:         %[[Y:.*]] = nn.matmul %arg0
// FLOAT-NEXT:    return %[[Y]]
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = nn.constant {value = dense<[[127.0, -64.0], [-64.0, 254.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %y = nn.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  nn.statistics %x {low = -1.0, high = 3.0} : (tensor<1x2xf32>) -> ()
  return %y : tensor<1x2xf32>
}
