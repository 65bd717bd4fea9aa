module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "fuse", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 1 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = nn.fused %arg0, %0 {kernel = "product", schedule = {band = 1 : i64, parts = 1 : i64, tile = [1, 1]}, seal = "9a7c983ef98af891"} : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<8xf32> {
    ^bb0(%arg1: tensor<1x16xf32>, %arg2: tensor<16x8xf32>):
      %2 = nn.unpack %arg2 {permutation = [0, 2, 1, 3], shape = [16, 8], tiles = [16, 8], view = [16, 8]} : (tensor<16x8xf32>) -> tensor<16x8xf32> loc("dense")
      %3 = nn.matmul %arg1, %2 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
      %4 = nn.relu %3 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
      %5 = nn.reshape %4 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
      nn.yield %5 : (tensor<8xf32>) -> () loc(fused["dense", "flat", "clip"])
    } loc(fused["dense", "flat", "clip"])
    %2 = dev.call %1 {callee = @c_region0} : (tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %2 : tensor<8xf32>
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_57be219ca2339fcff337d87d30b0436d> : tensor<195xui8>, flags = ["-O3", "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
}
