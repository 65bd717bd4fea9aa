module attributes {graft.dataflow = {edges = [["x", 0], [0, 1], [1, 2], [2, 3], [3, "y"]], types = ["1x8xf32", "1x8xf32", "8xf32", "8xf32"]}, graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{name = "dense", op = "nn.matmul"}, {name = "clip", op = "nn.relu"}, {name = "flat", op = "nn.reshape"}, {name = "square", op = "nn.mul"}], graft.stage = "fuse", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: []}", graft.threads = 1 : i64, graft.trade = {added_work = 0.000000e+00 : f64, bytes_after = 64 : i64, bytes_before = 64 : i64, cascades = [{added_work = 0.000000e+00 : f64, layers = ["product"], rolling_bytes = 0 : i64, rows = [1], whole_bytes = 0 : i64}], reordered = false}, graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_2c9c072d35c81ce93837fc1bd98920af> : tensor<16x16xf32>} : () -> tensor<16x16xf32> loc(fused["dense", "square", "flat", "clip"])
    %1 = nn.cascade {rows = [1]} : () -> tensor<8xf32> {
      %2 = nn.fused %arg0, %0 {kernel = "product", schedule = {block = [1, 1], is_frugal = false, is_packed = true, only_shrinks = false, parts = 1 : i64, tile = [1, 1]}} : (tensor<1x16xf32>, tensor<16x16xf32>) -> tensor<8xf32> {
      ^bb0(%arg1: tensor<1x16xf32>, %arg2: tensor<16x16xf32>):
        %3 = nn.unpack %arg2 {permutation = [6, 0, 2, 4, 8, 3, 9, 1, 5, 7], shape = [8, 16], tiles = [1, 16, 1, 1, 1], view = [1, 8, 1, 1, 16]} : (tensor<16x16xf32>) -> tensor<8x16xf32> loc("dense")
        %4 = nn.transpose %3 {permutation = [1, 0]} : (tensor<8x16xf32>) -> tensor<16x8xf32> loc("dense")
        %5 = nn.matmul %arg1, %4 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
        %6 = nn.relu %5 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
        %7 = nn.reshape %6 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
        %8 = nn.mul %7, %7 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
        nn.yield %8 : (tensor<8xf32>) -> () loc(fused["dense", "square", "flat", "clip"])
      } loc(fused["dense", "square", "flat", "clip"])
      nn.yield %2 : (tensor<8xf32>) -> () loc(fused["dense", "square", "flat", "clip"])
    } loc(fused["dense", "square", "flat", "clip"])
    return %1 : tensor<8xf32>
  }
}
