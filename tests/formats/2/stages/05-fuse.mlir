module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "fuse", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = nn.fused %arg0, %0 {kernel = "product", schedule = {block = [1, 1], is_frugal = false, is_packed = true, only_shrinks = false, parts = 1 : i64, tile = [1, 1]}, seal = "6390dd92dfb95fad"} : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<8xf32> {
    ^bb0(%arg1: tensor<1x16xf32>, %arg2: tensor<16x8xf32>):
      %2 = nn.unpack %arg2 {permutation = [6, 0, 2, 4, 8, 3, 9, 1, 5, 7], shape = [8, 16], tiles = [1, 8, 1, 1, 1], view = [1, 8, 1, 1, 16]} : (tensor<16x8xf32>) -> tensor<8x16xf32> loc("dense")
      %3 = nn.transpose %2 {permutation = [1, 0]} : (tensor<8x16xf32>) -> tensor<16x8xf32> loc("dense")
      %4 = nn.matmul %arg1, %3 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
      %5 = nn.relu %4 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
      %6 = nn.reshape %5 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
      nn.yield %6 : (tensor<8xf32>) -> () loc(fused["dense", "flat", "clip"])
    } loc(fused["dense", "flat", "clip"])
    %2 = dev.call %1 {callee = @c_region0} : (tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %2 : tensor<8xf32>
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_acb6f4cb66c715e914f9a623768a13ab> : tensor<229xui8>, flags = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h", "stdbool.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
}
