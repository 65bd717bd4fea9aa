module attributes {graft.copies = [{bytes = 64 : i64, from = "cpu:0", to = "opencl:0", value = "x"}, {bytes = 32 : i64, from = "opencl:0", to = "cpu:0", value = "square"}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.memory = {workspace_opencl_0 = [["x", 0, 64, 0, 1, ""], ["square", 64, 32, 1, 2, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "opencl", device = "opencl:0", name = "dense", op = "nn.matmul", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "clip", op = "nn.relu", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "flat", op = "nn.reshape", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "square", op = "nn.mul", region = "opencl_region0"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22opencl\22, \22index\22: 0}]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  dev.device {alignment = 16 : i64, allocation_limit = 134217728 : i64, artifact = {content = dense_resource<graft_dc917b848bc08d1678425492c73ccb0d> : tensor<20868xui8>, kind = "llvm", libraries = ["libOpenCL.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close", "explain"], instance = "opencl:0", own_memory = true, prefix = "graft_opencl"} : () -> ()
  mem.pool {alignment = 16 : i64, device = "opencl:0", lower_bound = 96 : i64, size = 96 : i64, sym_name = "workspace_opencl_0"} : () -> ()
  func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
    %0 = mem.place {offset = 0 : i64, pool = @workspace_opencl_0} : () -> memref<1x16xf32, "opencl:0"> loc("x")
    dev.copy %arg0, %0 {outs = 1 : i64} : (memref<1x16xf32>, memref<1x16xf32, "opencl:0">) -> () loc("x")
    %1 = mem.place {offset = 64 : i64, pool = @workspace_opencl_0} : () -> memref<8xf32, "opencl:0"> loc(fused["dense", "clip", "flat", "square"])
    dev.call %0, %1 {alignment = 16 : i64, callee = @opencl_region0, device = "opencl:0", outs = 1 : i64} : (memref<1x16xf32, "opencl:0">, memref<8xf32, "opencl:0">) -> () loc(fused["dense", "clip", "flat", "square"])
    dev.copy %1, %arg1 {outs = 1 : i64} : (memref<8xf32, "opencl:0">, memref<8xf32>) -> () loc("square")
    %2 = dev.wait %arg1 {device = "opencl:0"} : (memref<8xf32>) -> memref<8xf32>
    return
  }
  func.func private @opencl_region0(%arg0: tensor<1x16xf32>) -> tensor<8xf32> attributes {dev.backend = "opencl", dev.compiled = {alignment = 16 : i64, artifact = {content = dense_resource<graft_e6ff900587ad9323309e0e4ca70aae9b> : tensor<18645xui8>, kind = "llvm"}, constants = [dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>], device = "opencl:0", keeps_state = true, listings = {".cl" = dense_resource<graft_2147396da51bb97490bd2cb165132b61> : tensor<16044xui8>}, scratch = 0 : i64, symbol = "graft_opencl_region0"}} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  } loc(fused["dense", "clip", "flat", "square"])
}
