module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "partition", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = dev.call %3 {callee = @c_region0} : (tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c"} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
}
