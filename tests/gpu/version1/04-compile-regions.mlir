module attributes {graft.copies = [{bytes = 64 : i64, from = "cpu:0", to = "opencl:0", value = "x"}, {bytes = 32 : i64, from = "opencl:0", to = "cpu:0", value = "square"}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "opencl", device = "opencl:0", name = "dense", op = "nn.matmul", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "clip", op = "nn.relu", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "flat", op = "nn.reshape", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "square", op = "nn.mul", region = "opencl_region0"}], graft.stage = "compile-regions", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22opencl\22, \22index\22: 0}]}", graft.threads = 2 : i64, graft.version = 1 : i64} {
  dev.device {alignment = 16 : i64, artifact = {content = dense_resource<graft_ede31784aa9e7e0bee556d0028c98287> : tensor<16709xui8>, kind = "llvm", libraries = ["libOpenCL.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close"], instance = "opencl:0", own_memory = true, prefix = "graft_opencl"} : () -> ()
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = dev.copy %arg0 : (tensor<1x16xf32>) -> tensor<1x16xf32, "opencl:0"> loc("x")
    %1 = dev.call %0 {alignment = 16 : i64, callee = @opencl_region0, device = "opencl:0"} : (tensor<1x16xf32, "opencl:0">) -> tensor<8xf32, "opencl:0"> loc(fused["dense", "clip", "flat", "square"])
    %2 = dev.copy %1 : (tensor<8xf32, "opencl:0">) -> tensor<8xf32> loc("square")
    %3 = dev.wait %2 {device = "opencl:0"} : (tensor<8xf32>) -> tensor<8xf32>
    return %3 : tensor<8xf32>
  }
  func.func private @opencl_region0(%arg0: tensor<1x16xf32>) -> tensor<8xf32> attributes {dev.backend = "opencl", dev.compiled = {alignment = 16 : i64, artifact = {content = dense_resource<graft_537351e8bde17126fd5a721866c16474> : tensor<13119xui8>, kind = "llvm"}, constants = [dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>], device = "opencl:0", keeps_state = true, listings = {".cl" = dense_resource<graft_86c13465566ec4fdf63f6f8383568ea9> : tensor<10857xui8>}, scratch = 0 : i64, symbol = "graft_opencl_region0"}} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  } loc(fused["dense", "clip", "flat", "square"])
}
