// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @bits(%codes: tensor<2x3xui8>, %scales: tensor<2xf32>) {
  // expected-error @+1 {{expects codes of 2, 4 or 8 bits, not 3}}
  %0 = nn.dequantize_blocks %codes, %scales {bits = 3, block = 8, size = 16} : (tensor<2x3xui8>, tensor<2xf32>) -> tensor<16xf32>
  return
}

// -----

func.func @codes(%codes: tensor<2x3xui8>, %scales: tensor<2xf32>) {
  // expected-error @+1 {{expects codes of shape [2, 4], got [2, 3]}}
  %0 = nn.dequantize_blocks %codes, %scales {bits = 4, block = 8, size = 16} : (tensor<2x3xui8>, tensor<2xf32>) -> tensor<16xf32>
  return
}

// -----

func.func @zero_points(%codes: tensor<2x4xui8>, %scales: tensor<2xf32>, %zeros: tensor<1xui8>) {
  // expected-error @+1 {{expects zero points of shape [2], got [1]}}
  %0 = nn.dequantize_blocks %codes, %scales, %zeros {bits = 4, block = 8, size = 16} : (tensor<2x4xui8>, tensor<2xf32>, tensor<1xui8>) -> tensor<16xf32>
  return
}

// -----

func.func @block(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot cut an axis of size 8 into blocks of 0}}
  %0 = nn.round_blocks %x {block = 0} : (tensor<8xf32>) -> tensor<8xf32>
  return
}
