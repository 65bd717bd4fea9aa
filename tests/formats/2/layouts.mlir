module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.reshape %arg0 {shape = [1, 8, 2]} : (tensor<1x16xf32>) -> tensor<1x8x2xf32>
    %1 = nn.patches %0 {dilations = [1], strides = [2], window = [2]} : (tensor<1x8x2xf32>) -> tensor<1x4x2x2xf32>
    %2 = nn.reshape %1 {shape = [1, 16]} : (tensor<1x4x2x2xf32>) -> tensor<1x16xf32>
    %3 = dev.pack %2 {innermost = [0], tiled_axes = [1], tiles = [5]} : (tensor<1x16xf32>) -> tensor<4x1x5xf32>
    %4 = dev.unpack %3 {innermost = [0], shape = [1, 16], tiled_axes = [1], tiles = [5]} : (tensor<4x1x5xf32>) -> tensor<1x16xf32>
    %5 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %6 = nn.matmul %4, %5 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %7 = nn.relu %6 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %8 = nn.reshape %7 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %9 = nn.mul %8, %8 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %9 : tensor<8xf32>
  }
}
