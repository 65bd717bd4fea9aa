module attributes {graft.copies = [{bytes = 64 : i64, from = "cpu:0", to = "vulkan:0", value = "x"}, {bytes = 32 : i64, from = "vulkan:0", to = "cpu:0", value = "square"}], graft.dataflow = {edges = [["x", 0], [0, 1], [1, 2], [2, 3], [3, "y"]], types = ["1x8xf32", "1x8xf32", "8xf32", "8xf32"]}, graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.memory = {workspace_vulkan_0 = [["x", 0, 64, 0, 1, ""], ["square", 256, 32, 1, 2, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "vulkan", device = "vulkan:0", name = "dense", op = "nn.matmul", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "clip", op = "nn.relu", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "flat", op = "nn.reshape", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "square", op = "nn.mul", region = "vulkan_region0"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22vulkan\22, \22index\22: 0}]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  dev.device {alignment = 256 : i64, allocation_limit = 134217728 : i64, artifact = {content = dense_resource<graft_c649217a8e8ce78964bea94ae3f41981> : tensor<87397xui8>, kind = "llvm", libraries = ["libvulkan.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close", "explain"], instance = "vulkan:0", own_memory = true, prefix = "graft_vulkan"} : () -> ()
  mem.pool {alignment = 256 : i64, device = "vulkan:0", lower_bound = 96 : i64, size = 288 : i64, sym_name = "workspace_vulkan_0"} : () -> ()
  func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
    %0 = mem.place {offset = 0 : i64, pool = @workspace_vulkan_0} : () -> memref<1x16xf32, "vulkan:0"> loc("x")
    dev.copy %arg0, %0 {outs = 1 : i64} : (memref<1x16xf32>, memref<1x16xf32, "vulkan:0">) -> () loc("x")
    %1 = mem.place {offset = 256 : i64, pool = @workspace_vulkan_0} : () -> memref<8xf32, "vulkan:0"> loc(fused["dense", "clip", "flat", "square"])
    dev.call %0, %1 {alignment = 256 : i64, callee = @vulkan_region0, device = "vulkan:0", outs = 1 : i64} : (memref<1x16xf32, "vulkan:0">, memref<8xf32, "vulkan:0">) -> () loc(fused["dense", "clip", "flat", "square"])
    dev.copy %1, %arg1 {outs = 1 : i64} : (memref<8xf32, "vulkan:0">, memref<8xf32>) -> () loc("square")
    %2 = dev.wait %arg1 {device = "vulkan:0"} : (memref<8xf32>) -> memref<8xf32>
    return
  }
  func.func private @vulkan_region0(%arg0: tensor<1x16xf32>) -> tensor<8xf32> attributes {dev.backend = "vulkan", dev.compiled = {alignment = 256 : i64, artifact = {content = dense_resource<graft_47421507c603e7d556bcf5fd8a393a20> : tensor<46151xui8>, kind = "llvm"}, constants = [dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>], device = "vulkan:0", keeps_state = true, listings = {".gemm_0.spv" = dense_resource<graft_6b990859c43a1b89ffe68fe7ffb8b334> : tensor<15012xui8>}, scratch = 0 : i64, symbol = "graft_vulkan_region0"}} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  } loc(fused["dense", "clip", "flat", "square"])
}
