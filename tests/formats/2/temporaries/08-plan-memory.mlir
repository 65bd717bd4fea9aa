module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.memory = {workspace = [["dense", 2048, 32, 0, 1, ""], ["dense (scratch)", 0, 2048, 0, 0, ""], ["clip", 0, 32, 1, 2, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "c", device = "cpu:0", name = "dense", op = "nn.matmul", region = "c_region0"}, {backend = "c", device = "cpu:0", name = "clip", op = "nn.relu", region = "c_region0"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region1"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22c\22}]}", graft.threads = 1 : i64, graft.version = 2 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 2080 : i64, size = 2080 : i64, sym_name = "workspace"} : () -> ()
  func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
    %0 = mem.place {offset = 0 : i64, pool = @workspace} : () -> memref<1x8xf32> loc(fused["dense", "clip"])
    %1 = mem.place {alignment = 8 : i64, offset = 2048 : i64, pool = @workspace} : () -> memref<32xi8> loc("dense")
    %2 = mem.place {alignment = 8 : i64, offset = 0 : i64, pool = @workspace} : () -> memref<2048xi8> loc("dense (scratch)")
    dev.call %arg0, %0, %1, %2 {callee = @c_region0, labels = ["dense", "dense (scratch)"], lifetimes = [0, 0, 1, 1, 0, 1, 0, 0], outs = 1 : i64, temporaries = [32, 2048]} : (memref<1x16xf32>, memref<1x8xf32>, memref<32xi8>, memref<2048xi8>) -> () loc(fused["dense", "clip"])
    %3 = mem.view %0 {shape = [8]} : (memref<1x8xf32>) -> memref<8xf32> loc("flat")
    dev.call %3, %arg1 {callee = @c_region1, outs = 1 : i64} : (memref<8xf32>, memref<8xf32>) -> () loc("square")
    return
  }
  func.func private @c_region0(%arg0: tensor<1x16xf32>) -> tensor<1x8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_d73ba0b25bd6aa17a7b8f2ad6ae61af0> : tensor<1480xui8>, flags = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h", "stdbool.h"], kind = "c", libraries = ["m"], needs = [{content = dense_resource<graft_e25b5e8a088ee2b719fe7175806895d6> : tensor<9389xui8>, flags = ["-O3", "-DLANES=16", "-DDEPTH=256"], includes = ["string.h"], kind = "c"}]}, constants = [dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>], scratch = 0 : i64, symbol = "graft_c_region0", temporaries = [32, 2048]}} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    return %2 : tensor<1x8xf32>
  } loc(fused["dense", "clip"])
  func.func private @c_region1(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_9ea39178e730134f8fef6e7661a07de7> : tensor<229xui8>, flags = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h", "stdbool.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region1"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
}
