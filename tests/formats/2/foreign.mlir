module attributes {graft.dataflow = {edges = [["x", 0], [0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 6], [5, 7], [5, 8], [7, 9], [9, 10], [2, 11], [10, 11], [11, 12], [2, 12], [12, "y"]], types = ["1x8xf32", "1x8xf32", "8xf32", "8xf32", "8xf32", "distinct_value0_size0_capacityxf32", "i64", "distinct_value0_size0xf32", "i64", "1x1xf32", "f32", "8xf32", "8xf32"]}, graft.dims = [{capacity_of = "distinct_value0_size0", low = 0 : i64, name = "distinct_value0_size0_capacity", typical = 8 : i64}, {capacity_of = "distinct_value2_size0", low = 0 : i64, name = "distinct_value2_size0_capacity", typical = 8 : i64}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{name = "dense", op = "nn.matmul"}, {name = "clip", op = "nn.relu"}, {name = "flat", op = "nn.reshape"}, {name = "z", op = "nn.mul"}, {name = "ones", op = "nn.add"}, {backend = "onnxruntime", declined = [{backend = "llvm", reason = "op com.microsoft.Unique is not supported"}], device = "cpu:0", name = "distinct", op = "nn.foreign", region = "onnxruntime_region0"}, {name = "distinct", op = "nn.reshape"}, {name = "distinct", op = "nn.slice"}, {name = "distinct", op = "nn.reshape"}, {name = "matrix", op = "nn.reshape"}, {backend = "onnxruntime", declined = [{backend = "llvm", reason = "op Det is not supported"}], device = "cpu:0", name = "det", op = "nn.foreign", region = "onnxruntime_region1"}, {name = "s", op = "nn.mul"}, {name = "square", op = "nn.mul"}], graft.stage = "compile-regions", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22onnxruntime\22}]}", graft.threads = 1 : i64, graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.constant {value = dense<0.000000e+00> : tensor<f32>} : () -> tensor<f32>
    %5 = nn.mul %3, %4 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32> loc("z")
    %6 = nn.constant {value = dense<1.000000e+00> : tensor<f32>} : () -> tensor<f32>
    %7 = nn.add %5, %6 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32> loc("ones")
    %8:3 = dev.call %7 {callee = @onnxruntime_region0, sizes = ["distinct_value0_size0_capacity", "distinct_value2_size0_capacity"]} : (tensor<8xf32>) -> (tensor<?xf32, {sizes = ["distinct_value0_size0_capacity"]}>, tensor<1xi64>, tensor<1xi64>) loc("distinct")
    %9 = nn.reshape %8#1 {shape = []} : (tensor<1xi64>) -> tensor<i64> loc("distinct")
    %10 = mem.to_scalar %9 : (tensor<i64>) -> i64 loc("distinct")
    %11 = arith.index_cast %10 : i64 to index loc("distinct")
    size.define %11 {dimension = "distinct_value0_size0", most = "distinct_value0_size0_capacity"} : (index) -> () loc("distinct")
    size.require {condition = "distinct_value0_size0 == 1", message = "cannot reshape [distinct_value0_size0] to [1, 1]"} : () -> () loc("matrix")
    %12 = nn.slice %8#0 {sizes = ["distinct_value0_size0"], starts = [0], steps = [1]} : (tensor<?xf32, {sizes = ["distinct_value0_size0_capacity"]}>) -> tensor<?xf32, {sizes = ["distinct_value0_size0"]}> loc("distinct")
    %13 = nn.reshape %8#2 {shape = []} : (tensor<1xi64>) -> tensor<i64> loc("distinct")
    %14 = mem.to_scalar %13 : (tensor<i64>) -> i64 loc("distinct")
    %15 = arith.index_cast %14 : i64 to index loc("distinct")
    size.define %15 {dimension = "distinct_value2_size0", most = "distinct_value2_size0_capacity"} : (index) -> () loc("distinct")
    %16 = nn.reshape %12 {shape = [1, 1]} : (tensor<?xf32, {sizes = ["distinct_value0_size0"]}>) -> tensor<1x1xf32> loc("matrix")
    %17 = dev.call %16 {callee = @onnxruntime_region1} : (tensor<1x1xf32>) -> tensor<f32> loc("det")
    %18 = nn.mul %3, %17 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32> loc("s")
    %19 = nn.mul %18, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %19 : tensor<8xf32>
  }
  func.func private @onnxruntime_region0(%arg0: tensor<8xf32>) -> (tensor<?xf32, {sizes = ["distinct_value0_size0_capacity"]}>, tensor<1xi64>, tensor<1xi64>) attributes {dev.backend = "onnxruntime", dev.compiled = {alignment = 1 : i64, artifact = {kind = "python"}, scratch = 0 : i64, sizes = ["distinct_value0_size0_capacity", "distinct_value2_size0_capacity"], symbol = "graft_onnxruntime_region0"}} {
    %0:5 = nn.foreign %arg0 {model = dense<"0x080A3A82010A3A0A06302F6F6E65731203302F751203302F691203302F631A0A302F64697374696E63742206556E697175653A0D636F6D2E6D6963726F736F66741207657863657270745A140A06302F6F6E6573120A0A08080112040A020808620B0A03302F7512040A020801620B0A03302F6912040A020807620B0A03302F6312040A02080742110A0D636F6D2E6D6963726F736F66741001"> : tensor<154xui8>, op_type = "com.microsoft.Unique", reason = "op com.microsoft.Unique is not supported", unsized = [0, 2]} : (tensor<8xf32>) -> (tensor<?xf32, {sizes = ["distinct_value0_size0_capacity"]}>, tensor<8xi64>, tensor<?xi64, {sizes = ["distinct_value2_size0_capacity"]}>, tensor<1xi64>, tensor<1xi64>) loc("distinct")
    return %0#0, %0#3, %0#4 : tensor<?xf32, {sizes = ["distinct_value0_size0_capacity"]}>, tensor<1xi64>, tensor<1xi64>
  } loc("distinct")
  func.func private @onnxruntime_region1(%arg0: tensor<1x1xf32>) -> tensor<f32> attributes {dev.backend = "onnxruntime", dev.compiled = {alignment = 1 : i64, artifact = {kind = "python"}, scratch = 0 : i64, symbol = "graft_onnxruntime_region1"}} {
    %0 = nn.foreign %arg0 {model = dense<[8, 10, 58, 81, 10, 29, 10, 8, 49, 47, 109, 97, 116, 114, 105, 120, 18, 3, 49, 47, 100, 26, 5, 49, 47, 100, 101, 116, 34, 3, 68, 101, 116, 58, 0, 18, 7, 101, 120, 99, 101, 114, 112, 116, 90, 26, 10, 8, 49, 47, 109, 97, 116, 114, 105, 120, 18, 14, 10, 12, 8, 1, 18, 8, 10, 2, 8, 1, 10, 2, 8, 1, 98, 11, 10, 3, 49, 47, 100, 18, 4, 10, 2, 8, 1, 66, 4, 10, 0, 16, 11]> : tensor<91xui8>, op_type = "Det", reason = "op Det is not supported"} : (tensor<1x1xf32>) -> tensor<f32> loc("det")
    return %0 : tensor<f32>
  } loc("det")
}
