module attributes {graft.dims = [{low = 0 : i64, name = "n", typical = 64 : i64}, {low = 0 : i64, name = "n_capacity", typical = 256 : i64}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  carry.length {after = "n + 1", capacity = "n_capacity", dimension = "n"} : () -> ()
  carry.value {axis = 0 : i64, input = "past", sym_name = "carried", type = tensor<?x16xf32, {sizes = ["n"]}>} : () -> () loc("past")
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    size.require {condition = "n_capacity >= n", message = "the carried state is full"} : () -> ()
    size.require {condition = "n_capacity >= n + 1", message = "the carried state is full"} : () -> ()
    %0 = carry.read {symbol = @carried} : () -> tensor<?x16xf32, {sizes = ["n_capacity"]}> loc("past")
    %1 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %2 = nn.matmul %arg0, %1 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %3 = nn.relu %2 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %4 = nn.reshape %3 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %5 = nn.mul %4, %4 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    %6 = nn.update %0, %arg0 {starts = ["n", 0]} : (tensor<?x16xf32, {sizes = ["n_capacity"]}>, tensor<1x16xf32>) -> tensor<?x16xf32, {sizes = ["n_capacity"]}> loc("keep")
    carry.write %6 {in_place = true, symbol = @carried} : (tensor<?x16xf32, {sizes = ["n_capacity"]}>) -> () loc("present")
    return %5 : tensor<8xf32>
  }
}
