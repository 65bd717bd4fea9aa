// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @scale_type(%a: tensor<f32>, %b: tensor<f16>, %c: tensor<i8>) {
  // expected-error @+1 {{expects a scale of f32 values, got f16}}
  %0 = nn.quantize %a, %b, %c
    : (tensor<f32>, tensor<f16>, tensor<i8>) -> tensor<i8>
  return
}

// -----

func.func @zero_point_type(%a: tensor<i8>, %b: tensor<f32>, %c: tensor<ui8>) {
  // expected-error @+1 {{expects a zero point of i8 values, got ui8}}
  %0 = nn.dequantize %a, %b, %c
    : (tensor<i8>, tensor<f32>, tensor<ui8>) -> tensor<f32>
  return
}

// -----

func.func @result_type(%a: tensor<i32>, %b: tensor<f32>) {
  // expected-error @+1 {{expects 'to' to be i8, ui8, i16, ui16 or i32, got f32}}
  %0 = nn.requantize %a, %b {to = f32}
    : (tensor<i32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @no_shift(%a: tensor<i32>, %b: tensor<i32>) {
  // expected-error @+1 {{expects an i32 scale and a shift}}
  %0 = nn.requantize %a, %b {to = i8, rounding = "double"}
    : (tensor<i32>, tensor<i32>) -> tensor<i8>
  return
}

// -----

func.func @bounds(%a: tensor<i32>, %b: tensor<f32>) {
  // expected-error @+1 {{expects a zero point and ordered bounds that fit i8}}
  %0 = nn.requantize %a, %b {to = i8, high = 200}
    : (tensor<i32>, tensor<f32>) -> tensor<i8>
  return
}

// -----

func.func @input_zero_point(%a: tensor<ui8>, %b: tensor<f32>) {
  // expected-error @+1 {{expects an input zero point that fits ui8}}
  %0 = nn.requantize %a, %b {to = i8, input_zero_point = -1}
    : (tensor<ui8>, tensor<f32>) -> tensor<i8>
  return
}

// -----

func.func @negative_scale(%a: tensor<i32>, %c: tensor<i32>) {
  %b = nn.constant {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  // expected-error @+1 {{expects a scale that is not negative}}
  %0 = nn.requantize %a, %b, %c {to = i8, rounding = "double"}
    : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i8>
  return
}

// -----

func.func @long_shift(%a: tensor<i32>, %b: tensor<i32>) {
  %c = nn.constant {value = dense<-32> : tensor<i32>} : () -> tensor<i32>
  // expected-error @+1 {{expects shifts from -31 to 30}}
  %0 = nn.requantize %a, %b, %c {to = i8, rounding = "double"}
    : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i8>
  return
}

// -----

func.func @zero_scale(%a: tensor<i8>, %b: tensor<i8>) {
  // expected-error @+1 {{expects positive scales}}
  %0 = nn.quantized_add %a, %b {a_scale = 0.0, b_scale = 1.0, scale = 1.0}
    : (tensor<i8>, tensor<i8>) -> tensor<i8>
  return
}

// -----

func.func @tiny_scale(%a: tensor<i8>, %b: tensor<i8>) {
  // expected-error @+1 {{has a result scale that is too small}}
  %0 = nn.quantized_add %a, %b {a_scale = 1.0, b_scale = 1.0, scale = 1.0e-7}
    : (tensor<i8>, tensor<i8>) -> tensor<i8>
  return
}

// -----

func.func @operand_zero_point(%a: tensor<i8>, %b: tensor<i8>) {
  // expected-error @+1 {{expects zero points that fit i8}}
  %0 = nn.quantized_add %a, %b {a_scale = 1.0, b_scale = 1.0, b_zero_point = 128, scale = 1.0}
    : (tensor<i8>, tensor<i8>) -> tensor<i8>
  return
}

// -----

func.func @short_table(%a: tensor<4xi8>, %b: tensor<255xi32>) {
  // expected-error @+1 {{expects 256 powers}}
  %0 = nn.quantized_softmax %a, %b
    : (tensor<4xi8>, tensor<255xi32>) -> tensor<4xi8>
  return
}

// -----

func.func @statistics_range(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects a finite range, with its low end first}}
  nn.statistics %a {low = 1.0, high = 0.0} : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @statistics_channels(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects a mean and a reach that broadcast to [4]}}
  nn.statistics %a {low = 0.0, high = 1.0, mean = dense<0.5> : tensor<3xf32>} : (tensor<4xf32>) -> ()
  return
}
