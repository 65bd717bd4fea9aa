module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    %5 = nn.reshape %4 {shape = [1, 1, 1, 8]} : (tensor<8xf32>) -> tensor<1x1x1x8xf32>
    %6 = nn.constant {value = dense<1.000000e+00> : tensor<8xf32>} : () -> tensor<8xf32>
    %7 = nn.constant {value = dense<0.000000e+00> : tensor<f32>} : () -> tensor<f32>
    %8 = nn.constant {value = dense<1.000000e+00> : tensor<1x1x3x8xf32>} : () -> tensor<1x1x3x8xf32>
    %9 = nn.constant {value = dense<1> : tensor<1xi64>} : () -> tensor<1xi64>
    %10 = nn.rotary %5, %6, %7 {interleaved = true} : (tensor<1x1x1x8xf32>, tensor<8xf32>, tensor<f32>) -> tensor<1x1x1x8xf32>
    %11 = nn.append %8, %10, %9 {axis = 2 : i64} : (tensor<1x1x3x8xf32>, tensor<1x1x1x8xf32>, tensor<1xi64>) -> tensor<1x1x4x8xf32>
    %12 = nn.rms_norm %5, %6 {epsilon = 5.000000e-01 : f64} : (tensor<1x1x1x8xf32>, tensor<8xf32>) -> tensor<1x1x1x8xf32>
    %13 = nn.add %9, %9 : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
    %14 = nn.attention %12, %11, %11, %13 {causal = true, drops_nan = true, softcap = 2.000000e+00 : f64, window = 1 : i64} : (tensor<1x1x1x8xf32>, tensor<1x1x4x8xf32>, tensor<1x1x4x8xf32>, tensor<1xi64>) -> tensor<1x1x1x8xf32> loc("attend")
    %15 = nn.constant {value = dense<0xFF800000> : tensor<f32>} : () -> tensor<f32>
    %16 = nn.attention %14, %14, %14, %15 {has_sinks = true} : (tensor<1x1x1x8xf32>, tensor<1x1x1x8xf32>, tensor<1x1x1x8xf32>, tensor<f32>) -> tensor<1x1x1x8xf32>
    %17 = nn.reshape %16 {shape = [8]} : (tensor<1x1x1x8xf32>) -> tensor<8xf32>
    return %17 : tensor<8xf32>
  }
}
