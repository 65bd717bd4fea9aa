module attributes {graft.dims = [{high = 4 : i64, low = 1 : i64, name = "batch", sizes = [1, 4], typical = 4 : i64}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<?x16xf32, {sizes = ["batch"]}>}], graft.outputs = [{name = "y", type = tensor<?xf32, {sizes = ["8 * batch"]}>}], graft.shares_weights = true, graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> {
    %0 = size.number {size = "batch"} : () -> index
    %c4 = arith.constant 4 : index
    %1 = arith.cmpi sge, %0, %c4 : index
    %2 = scf.if %1 -> (tensor<?xf32, {sizes = ["8 * batch"]}>) {
      %3 = mem.view %arg0 {shape = [4, 16], whole} : (tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<4x16xf32> loc("x (batch=4)")
      %4 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
      %5 = nn.matmul %3, %4 : (tensor<4x16xf32>, tensor<16x8xf32>) -> tensor<4x8xf32> loc("dense")
      %6 = nn.relu %5 : (tensor<4x8xf32>) -> tensor<4x8xf32> loc("clip")
      %7 = nn.reshape %6 {shape = [32]} : (tensor<4x8xf32>) -> tensor<32xf32> loc("flat")
      %8 = nn.mul %7, %7 : (tensor<32xf32>, tensor<32xf32>) -> tensor<32xf32> loc("square")
      %9 = mem.view %8 {shape = ["8 * batch"], whole} : (tensor<32xf32>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("y (batch=4)")
      scf.yield %9 : tensor<?xf32, {sizes = ["8 * batch"]}>
    } else {
      %10 = mem.view %arg0 {shape = [1, 16], whole} : (tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<1x16xf32> loc("x (batch=1)")
      %11 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
      %12 = nn.matmul %10, %11 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
      %13 = nn.relu %12 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
      %14 = nn.reshape %13 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
      %15 = nn.mul %14, %14 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
      %16 = mem.view %15 {shape = ["8 * batch"], whole} : (tensor<8xf32>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("y (batch=1)")
      scf.yield %16 : tensor<?xf32, {sizes = ["8 * batch"]}>
    }
    return %2 : tensor<?xf32, {sizes = ["8 * batch"]}>
  }
}
