module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  }
}
