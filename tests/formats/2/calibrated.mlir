module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %one = nn.constant {value = dense<1.000000e+00> : tensor<f32>} : () -> tensor<f32>
    %zero = nn.constant {value = dense<0> : tensor<i8>} : () -> tensor<i8>
    %bytes = nn.quantize %arg0, %one, %zero : (tensor<1x16xf32>, tensor<f32>, tensor<i8>) -> tensor<1x16xi8>
    %twice = nn.quantized_add %bytes, %bytes {a_scale = 5.000000e-01 : f64, b_scale = 5.000000e-01 : f64, half_even = true, scale = 1.000000e+00 : f64} : (tensor<1x16xi8>, tensor<1x16xi8>) -> tensor<1x16xi8>
    %x = nn.dequantize %twice, %one, %zero : (tensor<1x16xi8>, tensor<f32>, tensor<i8>) -> tensor<1x16xf32>
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %x, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    nn.statistics %x {high = 1.000000e+01 : f64, low = -5.000000e+00 : f64, mean = dense<2.500000e+00> : tensor<16xf32>, reach = dense<1.000000e+00> : tensor<16xf32>} : (tensor<1x16xf32>) -> ()
    return %4 : tensor<8xf32>
  }
}
