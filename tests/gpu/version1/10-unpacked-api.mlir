module attributes {graft.copies = [{bytes = 64 : i64, from = "cpu:0", to = "opencl:0", value = "x"}, {bytes = 32 : i64, from = "opencl:0", to = "cpu:0", value = "square"}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.interface = {deinit = "graft_deinit", devices = [{dlpack_type = 12 : i64, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close"], instance = "opencl:0", pointer_arithmetic = false, prefix = "graft_opencl"}], init = "graft_init", inputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "x", shape = [1, 16], written = false}], outputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "y", shape = [8], written = false}], pools = [{alignment = 16 : i64, bytes = 96 : i64, device = "opencl:0", name = "workspace_opencl_0"}, {alignment = 64 : i64, bytes = 40 : i64, device = "cpu:0", name = "state"}], reentrant = false, run = "graft_run", sites = [{message = "the pool 'state' is NULL", place = "", status = -1000000000 : i64}, {message = "the struct of devices is NULL, but the model needs it", place = "", status = -1000000001 : i64}, {message = "the struct of pools is NULL, but the model needs it", place = "", status = -1000000002 : i64}, {message = "input 'x' is NULL", place = "", status = -1000000003 : i64}, {message = "output 'y' is NULL", place = "", status = -1000000004 : i64}, {message = "the struct of outputs is NULL, but the model needs it", place = "", status = -1000000005 : i64}, {message = "the struct of inputs is NULL, but the model needs it", place = "", status = -1000000006 : i64}]}, graft.memory = {workspace_opencl_0 = [["x", 0, 64, 0, 1, ""], ["square", 64, 32, 1, 2, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "opencl", device = "opencl:0", name = "dense", op = "nn.matmul", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "clip", op = "nn.relu", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "flat", op = "nn.reshape", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "square", op = "nn.mul", region = "opencl_region0"}], graft.stage = "unpacked-api", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22opencl\22, \22index\22: 0}]}", graft.threads = 2 : i64, graft.version = 1 : i64} {
  dev.device {alignment = 16 : i64, artifact = {content = dense_resource<graft_ede31784aa9e7e0bee556d0028c98287> : tensor<16709xui8>, kind = "llvm", libraries = ["libOpenCL.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close"], instance = "opencl:0", own_memory = true, prefix = "graft_opencl"} : () -> ()
  mem.pool {alignment = 16 : i64, device = "opencl:0", lower_bound = 96 : i64, size = 96 : i64, sym_name = "workspace_opencl_0"} : () -> ()
  func.func private @main(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: !rt.ptr) -> i32 {
    %0 = rt.load %arg2 : (!rt.ptr) -> !rt.ptr loc("x")
    %c0 = arith.constant 0 : index loc("x")
    %c64 = arith.constant 64 : index loc("x")
    rt.call %0, %c0, %arg0, %c64, %arg3 {callee = @graft_opencl_copy_in} : (!rt.ptr, index, !rt.ptr, index, !rt.ptr) -> () loc("x")
    %1 = rt.load %arg2 : (!rt.ptr) -> !rt.ptr loc(fused["dense", "clip", "flat", "square"])
    rt.call %arg3 {callee = @graft_opencl_open} : (!rt.ptr) -> () loc(fused["dense", "clip", "flat", "square"])
    rt.protect : () -> () {
      %c0_0 = arith.constant 0 : index loc(fused["dense", "clip", "flat", "square"])
      %c64_0 = arith.constant 64 : index loc(fused["dense", "clip", "flat", "square"])
      %2 = rt.load %arg2 {byte_offset = 32 : i64} : (!rt.ptr) -> !rt.ptr loc(fused["dense", "clip", "flat", "square"])
      %c0_1 = arith.constant 0 : index loc(fused["dense", "clip", "flat", "square"])
      %3 = rt.load %arg2 {byte_offset = 16 : i64} : (!rt.ptr) -> !rt.ptr loc(fused["dense", "clip", "flat", "square"])
      rt.call %0, %c0_0, %1, %c64_0, %2, %c0_1, %3, %arg3 {callee = @graft_opencl_region0, region = @opencl_region0} : (!rt.ptr, index, !rt.ptr, index, !rt.ptr, index, !rt.ptr, !rt.ptr) -> () loc(fused["dense", "clip", "flat", "square"])
    } {
      rt.call %arg3 {callee = @graft_opencl_close} : (!rt.ptr) -> () loc(fused["dense", "clip", "flat", "square"])
    } loc(fused["dense", "clip", "flat", "square"])
    %c64_1 = arith.constant 64 : index loc("square")
    %c32 = arith.constant 32 : index loc("square")
    rt.call %arg1, %1, %c64_1, %c32, %arg3 {callee = @graft_opencl_copy_out} : (!rt.ptr, !rt.ptr, index, index, !rt.ptr) -> () loc("square")
    rt.call %arg3 {callee = @graft_opencl_wait} : (!rt.ptr) -> ()
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func private @opencl_region0(%arg0: tensor<1x16xf32>) -> tensor<8xf32> attributes {dev.backend = "opencl", dev.compiled = {alignment = 16 : i64, artifact = {content = dense_resource<graft_537351e8bde17126fd5a721866c16474> : tensor<13119xui8>, kind = "llvm"}, constants = [dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>], device = "opencl:0", keeps_state = true, listings = {".cl" = dense_resource<graft_86c13465566ec4fdf63f6f8383568ea9> : tensor<10857xui8>}, scratch = 0 : i64, symbol = "graft_opencl_region0"}} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  } loc(fused["dense", "clip", "flat", "square"])
  memref.global "private" constant @region_constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 16 : i64}
  func.func private @graft_opencl_copy_in(!rt.ptr, index, !rt.ptr, index, !rt.ptr) -> i32 attributes {rt.simulates = {hook = "copy_in"}}
  func.func private @graft_opencl_open(!rt.ptr) -> i32 attributes {rt.simulates = {hook = "open"}}
  func.func private @graft_opencl_region0(!rt.ptr, index, !rt.ptr, index, !rt.ptr, index, !rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {offsets = true, own_memory = true}}
  func.func private @graft_opencl_close(!rt.ptr) -> i32 attributes {rt.simulates = {hook = "close"}}
  func.func private @graft_opencl_copy_out(!rt.ptr, !rt.ptr, index, index, !rt.ptr) -> i32 attributes {rt.simulates = {hook = "copy_out"}}
  func.func private @graft_opencl_wait(!rt.ptr) -> i32 attributes {rt.simulates = {hook = "wait"}}
  func.func @graft_deinit(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg1 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of devices is NULL, but the model needs it", status = -1000000001 : i64} : (i1) -> ()
    %2 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %3 = arith.xori %2, %true_0 : i1
    rt.check %3 {message = "the struct of pools is NULL, but the model needs it", status = -1000000002 : i64} : (i1) -> ()
    %4 = rt.load %arg0 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %5 = rt.is_null %4 : (!rt.ptr) -> i1
    %true_1 = arith.constant true
    %6 = arith.xori %5, %true_1 : i1
    rt.check %6 {message = "the pool 'state' is NULL", status = -1000000000 : i64} : (i1) -> ()
    %7 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    rt.protect {on_failure = true} : () -> () {
      rt.protect : () -> () {
      ^bb0:
      } {
        %8 = rt.load %4 {byte_offset = 24 : i64} : (!rt.ptr) -> !rt.ptr
        %9 = rt.is_null %8 : (!rt.ptr) -> i1
        %true_2 = arith.constant true
        %10 = arith.xori %9, %true_2 : i1
        scf.if %10 {
          %11 = rt.null : () -> !rt.ptr
          rt.store %11, %4 {byte_offset = 24 : i64} : (!rt.ptr, !rt.ptr) -> ()
          %12 = rt.load %4 {byte_offset = 16 : i64} : (!rt.ptr) -> !rt.ptr
          rt.call %12, %7 {callee = @graft_opencl_region0_deinit} : (!rt.ptr, !rt.ptr) -> ()
        }
        %13 = rt.load %4 {byte_offset = 32 : i64} : (!rt.ptr) -> !rt.ptr
        %14 = rt.is_null %13 : (!rt.ptr) -> i1
        %true_3 = arith.constant true
        %15 = arith.xori %14, %true_3 : i1
        scf.if %15 {
          %16 = rt.null : () -> !rt.ptr
          rt.store %16, %4 {byte_offset = 32 : i64} : (!rt.ptr, !rt.ptr) -> ()
          rt.call %13, %7 {callee = @graft_opencl_free} : (!rt.ptr, !rt.ptr) -> ()
        }
        %17 = rt.load %4 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
        %18 = rt.is_null %17 : (!rt.ptr) -> i1
        %true_4 = arith.constant true
        %19 = arith.xori %18, %true_4 : i1
        scf.if %19 {
          %20 = rt.null : () -> !rt.ptr
          rt.store %20, %4 {byte_offset = 8 : i64} : (!rt.ptr, !rt.ptr) -> ()
          rt.call %17, %7 {callee = @graft_opencl_free} : (!rt.ptr, !rt.ptr) -> ()
        }
      }
    } {
      rt.call %7 {callee = @graft_opencl_wait} : (!rt.ptr) -> ()
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func private @graft_opencl_region0_deinit(!rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {}}
  func.func private @graft_opencl_free(!rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {hook = "free"}}
  func.func @graft_init(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg1 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of devices is NULL, but the model needs it", status = -1000000001 : i64} : (i1) -> ()
    %2 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %3 = arith.xori %2, %true_0 : i1
    rt.check %3 {message = "the struct of pools is NULL, but the model needs it", status = -1000000002 : i64} : (i1) -> ()
    %4 = rt.load %arg0 : (!rt.ptr) -> !rt.ptr
    %5 = rt.load %arg0 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %6 = rt.is_null %5 : (!rt.ptr) -> i1
    %true_1 = arith.constant true
    %7 = arith.xori %6, %true_1 : i1
    rt.check %7 {message = "the pool 'state' is NULL", status = -1000000000 : i64} : (i1) -> ()
    %8 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    %9 = rt.null : () -> !rt.ptr
    rt.store %9, %5 : (!rt.ptr, !rt.ptr) -> ()
    rt.store %9, %5 {byte_offset = 8 : i64} : (!rt.ptr, !rt.ptr) -> ()
    rt.store %9, %5 {byte_offset = 16 : i64} : (!rt.ptr, !rt.ptr) -> ()
    rt.store %9, %5 {byte_offset = 24 : i64} : (!rt.ptr, !rt.ptr) -> ()
    rt.store %9, %5 {byte_offset = 32 : i64} : (!rt.ptr, !rt.ptr) -> ()
    rt.protect {on_failure = true} : () -> () {
      rt.protect {on_failure = true} : () -> () {
        rt.store %4, %5 : (!rt.ptr, !rt.ptr) -> ()
        %10 = rt.is_null %4 : (!rt.ptr) -> i1
        scf.if %10 {
          %11 = rt.advance %5 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
          %c96 = arith.constant 96 : index
          rt.call %c96, %11, %8 {callee = @graft_opencl_allocate} : (index, !rt.ptr, !rt.ptr) -> ()
          %12 = rt.load %5 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
          rt.store %12, %5 : (!rt.ptr, !rt.ptr) -> ()
        }
        %13 = rt.advance %5 {byte_offset = 32 : i64} : (!rt.ptr) -> !rt.ptr
        %c512 = arith.constant 512 : index
        rt.call %c512, %13, %8 {callee = @graft_opencl_allocate} : (index, !rt.ptr, !rt.ptr) -> ()
        %14 = rt.load %5 {byte_offset = 32 : i64} : (!rt.ptr) -> !rt.ptr
        %15 = memref.get_global @region_constant : memref<16x8xf32>
        %16 = rt.pointer_to %15 : (memref<16x8xf32>) -> !rt.ptr
        %c0 = arith.constant 0 : index
        %c512_0 = arith.constant 512 : index
        rt.call %14, %c0, %16, %c512_0, %8 {callee = @graft_opencl_copy_in} : (!rt.ptr, index, !rt.ptr, index, !rt.ptr) -> ()
        rt.call %8 {callee = @graft_opencl_wait} : (!rt.ptr) -> ()
        %17 = rt.load %5 {byte_offset = 32 : i64} : (!rt.ptr) -> !rt.ptr
        %c0_0 = arith.constant 0 : index
        %18 = rt.advance %5 {byte_offset = 16 : i64} : (!rt.ptr) -> !rt.ptr
        rt.call %17, %c0_0, %18, %8 {callee = @graft_opencl_region0_init} : (!rt.ptr, index, !rt.ptr, !rt.ptr) -> ()
        rt.store %5, %5 {byte_offset = 24 : i64} : (!rt.ptr, !rt.ptr) -> ()
      } {
        rt.call %8 {callee = @graft_opencl_wait} : (!rt.ptr) -> ()
      }
    } {
      rt.call %arg0, %arg1 {callee = @graft_deinit} : (!rt.ptr, !rt.ptr) -> ()
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func private @graft_opencl_allocate(index, !rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {hook = "allocate"}}
  func.func private @graft_opencl_region0_init(!rt.ptr, index, !rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {}}
  func.func @graft_run(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg3 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of devices is NULL, but the model needs it", status = -1000000001 : i64} : (i1) -> ()
    %2 = rt.is_null %arg2 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %3 = arith.xori %2, %true_0 : i1
    rt.check %3 {message = "the struct of pools is NULL, but the model needs it", status = -1000000002 : i64} : (i1) -> ()
    %4 = rt.is_null %arg1 : (!rt.ptr) -> i1
    %true_1 = arith.constant true
    %5 = arith.xori %4, %true_1 : i1
    rt.check %5 {message = "the struct of outputs is NULL, but the model needs it", status = -1000000005 : i64} : (i1) -> ()
    %6 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true_2 = arith.constant true
    %7 = arith.xori %6, %true_2 : i1
    rt.check %7 {message = "the struct of inputs is NULL, but the model needs it", status = -1000000006 : i64} : (i1) -> ()
    %8 = rt.load %arg2 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %9 = rt.is_null %8 : (!rt.ptr) -> i1
    %true_3 = arith.constant true
    %10 = arith.xori %9, %true_3 : i1
    rt.check %10 {message = "the pool 'state' is NULL", status = -1000000000 : i64} : (i1) -> ()
    %11 = rt.load %arg3 : (!rt.ptr) -> !rt.ptr
    %12 = rt.load %arg0 : (!rt.ptr) -> !rt.ptr
    %13 = rt.is_null %12 : (!rt.ptr) -> i1
    %true_4 = arith.constant true
    %14 = arith.xori %13, %true_4 : i1
    rt.check %14 {message = "input 'x' is NULL", status = -1000000003 : i64} : (i1) -> ()
    %15 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    %16 = rt.is_null %15 : (!rt.ptr) -> i1
    %true_5 = arith.constant true
    %17 = arith.xori %16, %true_5 : i1
    rt.check %17 {message = "output 'y' is NULL", status = -1000000004 : i64} : (i1) -> ()
    rt.protect {on_failure = true} : () -> () {
      rt.call %12, %15, %8, %11 {callee = @main} : (!rt.ptr, !rt.ptr, !rt.ptr, !rt.ptr) -> ()
    } {
      rt.call %11 {callee = @graft_opencl_wait} : (!rt.ptr) -> ()
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
}
