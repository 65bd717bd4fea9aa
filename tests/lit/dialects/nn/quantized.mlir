// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @conversions
func.func @conversions(%x: tensor<2x3xf32>, %scale: tensor<3xf32>, %zero: tensor<ui8>, %factor: tensor<3xi32>) {
  // CHECK: %[[Q:.*]] = nn.quantize %{{.*}} {rounding = "half_away"} : {{.*}} -> tensor<2x3xui8>
  %q = nn.quantize %x, %scale, %zero {rounding = "half_away"}
    : (tensor<2x3xf32>, tensor<3xf32>, tensor<ui8>) -> tensor<2x3xui8>
  // CHECK: nn.dequantize %[[Q]], {{.*}} -> tensor<2x3xf32>
  %y = nn.dequantize %q, %scale, %zero : (tensor<2x3xui8>, tensor<3xf32>, tensor<ui8>) -> tensor<2x3xf32>
  // CHECK: nn.requantize %[[Q]], {{.*}}rounding = "double"{{.*}} -> tensor<2x3xi8>
  %r = nn.requantize %q, %factor, %factor {to = i8, rounding = "double", input_zero_point = 200, low = -5}
    : (tensor<2x3xui8>, tensor<3xi32>, tensor<3xi32>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: func.func @layers
func.func @layers(%x: tensor<1x2x6xi8>, %powers: tensor<256xi32>) {
  // CHECK: nn.quantized_add {{.*}}subtract = true
  %0 = nn.quantized_add %x, %x {a_scale = 0.5, b_scale = 0.25, scale = 1.0, subtract = true}
    : (tensor<1x2x6xi8>, tensor<1x2x6xi8>) -> tensor<1x2x6xi8>
  // CHECK: nn.quantized_average_pool {{.*}} -> tensor<1x2x3xi8>
  %1 = nn.quantized_average_pool %x {kernel_shape = [2], strides = [2], dilations = [1], pads = [0, 0]}
    : (tensor<1x2x6xi8>) -> tensor<1x2x3xi8>
  // CHECK: nn.quantized_softmax {{.*}} -> tensor<1x2x6xi8>
  %2 = nn.quantized_softmax %x, %powers : (tensor<1x2x6xi8>, tensor<256xi32>) -> tensor<1x2x6xi8>
  return
}

// CHECK-LABEL: func.func @blocks
func.func @blocks(%x: tensor<2x20xf16>, %codes: tensor<5x2x8xui8>, %scales: tensor<5x2xf16>, %zeros: tensor<5x2xui8>) {
  // CHECK: nn.dequantize_blocks {{.*}} {bits = 4 : i64, block = 16 : i64, size = 20 : i64} : {{.*}} -> tensor<5x20xf16>
  %0 = nn.dequantize_blocks %codes, %scales, %zeros {bits = 4, block = 16, size = 20}
    : (tensor<5x2x8xui8>, tensor<5x2xf16>, tensor<5x2xui8>) -> tensor<5x20xf16>
  // CHECK: nn.round_blocks %{{.*}} {block = 16 : i64} : {{.*}} -> tensor<2x20xf16>
  %1 = nn.round_blocks %x {block = 16} : (tensor<2x20xf16>) -> tensor<2x20xf16>
  return
}
