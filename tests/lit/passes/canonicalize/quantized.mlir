// RUN: ir-opt %s --canonicalize | FileCheck %s

!s = tensor<f32>
!byte = tensor<ui8>
!bytes = tensor<2x2xui8>
!floats = tensor<2x2xf32>

// CHECK-LABEL: func.func @round_trip
// CHECK-NEXT:    %[[Y:.*]] = nn.transpose %arg0 {{.*}} -> tensor<2x2xui8>
// CHECK-NEXT:    return %[[Y]]
func.func @round_trip(%x: !bytes) -> !bytes {
  %scale = nn.constant {value = dense<0.5> : !s} : () -> !s
  %zero = nn.constant {value = dense<100> : !byte} : () -> !byte
  %0 = nn.dequantize %x, %scale, %zero : (!bytes, !s, !byte) -> !floats
  %1 = nn.transpose %0 {permutation = [1, 0]} : (!floats) -> !floats
  %2 = nn.quantize %1, %scale, %zero : (!floats, !s, !byte) -> !bytes
  return %2 : !bytes
}

// CHECK-LABEL: func.func @another_scale
// CHECK:         %[[Y:.*]] = nn.requantize %arg0, {{.*}}input_zero_point = 100
// CHECK-NEXT:    return %[[Y]]
func.func @another_scale(%x: !bytes) -> !bytes {
  %scale = nn.constant {value = dense<0.5> : !s} : () -> !s
  %other = nn.constant {value = dense<0.75> : !s} : () -> !s
  %zero = nn.constant {value = dense<100> : !byte} : () -> !byte
  %0 = nn.dequantize %x, %scale, %zero : (!bytes, !s, !byte) -> !floats
  %1 = nn.quantize %0, %other, %zero : (!floats, !s, !byte) -> !bytes
  return %1 : !bytes
}

// CHECK-LABEL: func.func @sum_with_an_activation
// CHECK-NEXT:    %[[FACTOR:.*]] = nn.constant {value = dense<2.500000e-01>
// CHECK-NEXT:    %[[Y:.*]] = nn.requantize %arg0, %[[FACTOR]] {high = 112 : i64, low = 100 : i64, to = ui8, zero_point = 100 : i64}
// CHECK-NEXT:    return %[[Y]]
func.func @sum_with_an_activation(%sum: tensor<2x2xi32>) -> !bytes {
  %sum_scale = nn.constant {value = dense<0.125> : !s} : () -> !s
  %sum_zero = nn.constant {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %scale = nn.constant {value = dense<0.5> : !s} : () -> !s
  %zero = nn.constant {value = dense<100> : !byte} : () -> !byte
  %0 = nn.dequantize %sum, %sum_scale, %sum_zero : (tensor<2x2xi32>, !s, tensor<i32>) -> !floats
  %1 = nn.clamp %0 {low = 0.0, high = 6.0} : (!floats) -> !floats
  %2 = nn.quantize %1, %scale, %zero : (!floats, !s, !byte) -> !bytes
  return %2 : !bytes
}
