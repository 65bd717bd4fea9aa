module attributes {graft.dataflow = {edges = [["x", 0], [0, 1], [1, 2], [2, 3], [3, "y"]], types = ["1x8xf32", "1x8xf32", "8xf32", "8xf32"]}, graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "keeper", reason = "no pattern for nn.matmul"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "keeper", reason = "no pattern for nn.relu"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "keeper", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "keeper", device = "cpu:0", name = "square", op = "nn.mul", region = "keeper_region0"}], graft.stage = "compile-regions", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22keeper\22}]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = dev.call %3 {callee = @keeper_region0} : (tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  }
  func.func private @keeper_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "keeper", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_dbc1b4c900ffe48d575b5da5c6380401> : tensor<1xui8>, kind = "python"}, scratch = 0 : i64, symbol = "graft_keeper_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
}
