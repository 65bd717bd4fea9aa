module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.interface = {deinit = "graft_deinit", devices = [], init = "graft_init", inputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "x", shape = [1, 16], written = false}], outputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "y", shape = [8], written = false}], pools = [{alignment = 64 : i64, bytes = 32 : i64, device = "cpu:0", name = "workspace"}], reentrant = false, run = "graft_run", sites = [{message = "input 'x' is NULL", place = "", status = -1000000000 : i64}, {message = "output 'y' is NULL", place = "", status = -1000000001 : i64}, {message = "the pool 'workspace' is NULL", place = "", status = -1000000002 : i64}, {message = "the struct of pools is NULL, but the model needs it", place = "", status = -1000000003 : i64}, {message = "the struct of outputs is NULL, but the model needs it", place = "", status = -1000000004 : i64}, {message = "the struct of inputs is NULL, but the model needs it", place = "", status = -1000000005 : i64}]}, graft.memory = {workspace = [["clip", 0, 32, 0, 1, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "unpacked-api", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 32 : i64, size = 32 : i64, sym_name = "workspace"} : () -> ()
  memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64} loc(fused["dense", "flat", "clip"])
  func.func private @main(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr) -> i32 {
    %0 = memref.get_global @constant : memref<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = rt.pointer_to %0 : (memref<16x8xf32>) -> !rt.ptr loc(fused["dense", "flat", "clip"])
    rt.call %arg0, %1, %arg2 {callee = @matmul_relu, work = 264 : i64} : (!rt.ptr, !rt.ptr, !rt.ptr) -> () loc(fused["dense", "flat", "clip"])
    rt.call %arg2, %arg1 {callee = @graft_c_region0, region = @c_region0, work = 8 : i64} : (!rt.ptr, !rt.ptr) -> () loc("square")
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_acb6f4cb66c715e914f9a623768a13ab> : tensor<229xui8>, flags = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h", "stdbool.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
  func.func private @matmul_relu(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr) -> i32 {
    %0 = rt.as_memref %arg0 : (!rt.ptr) -> memref<16xf32> loc(fused["dense", "flat", "clip"])
    %1 = rt.as_memref %arg1 : (!rt.ptr) -> memref<128xf32> loc(fused["dense", "flat", "clip"])
    %2 = rt.as_memref %arg2 : (!rt.ptr) -> memref<8xf32> loc(fused["dense", "flat", "clip"])
    %cst = arith.constant 0.000000e+00 : f32
    %3 = vector.broadcast %cst : f32 to vector<8xf32>
    %c8 = arith.constant 8 : index
    %c64 = arith.constant 64 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c16 = arith.constant 16 : index
    %c3 = arith.constant 3 : index
    %c24 = arith.constant 24 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c5 = arith.constant 5 : index
    %c40 = arith.constant 40 : index
    %c6 = arith.constant 6 : index
    %c48 = arith.constant 48 : index
    %c7 = arith.constant 7 : index
    %c56 = arith.constant 56 : index
    %c0 = arith.constant 0 : index
    %4 = scf.for %arg3 = %c0 to %c2 step %c1 iter_args(%arg4 = %3) -> (vector<8xf32>) {
      %5 = arith.muli %arg3, %c8 : index
      %6 = memref.load %0[%5] : memref<16xf32>
      %7 = arith.muli %arg3, %c64 : index
      %8 = vector.load %1[%7] : memref<128xf32>, vector<8xf32>
      %9 = vector.broadcast %6 : f32 to vector<8xf32>
      %10 = math.fma %9, %8, %arg4 : vector<8xf32>
      %11 = arith.addi %5, %c1 : index
      %12 = memref.load %0[%11] : memref<16xf32>
      %13 = arith.addi %7, %c8 : index
      %14 = vector.load %1[%13] : memref<128xf32>, vector<8xf32>
      %15 = vector.broadcast %12 : f32 to vector<8xf32>
      %16 = math.fma %15, %14, %10 : vector<8xf32>
      %17 = arith.addi %5, %c2 : index
      %18 = memref.load %0[%17] : memref<16xf32>
      %19 = arith.addi %7, %c16 : index
      %20 = vector.load %1[%19] : memref<128xf32>, vector<8xf32>
      %21 = vector.broadcast %18 : f32 to vector<8xf32>
      %22 = math.fma %21, %20, %16 : vector<8xf32>
      %23 = arith.addi %5, %c3 : index
      %24 = memref.load %0[%23] : memref<16xf32>
      %25 = arith.addi %7, %c24 : index
      %26 = vector.load %1[%25] : memref<128xf32>, vector<8xf32>
      %27 = vector.broadcast %24 : f32 to vector<8xf32>
      %28 = math.fma %27, %26, %22 : vector<8xf32>
      %29 = arith.addi %5, %c4 : index
      %30 = memref.load %0[%29] : memref<16xf32>
      %31 = arith.addi %7, %c32 : index
      %32 = vector.load %1[%31] : memref<128xf32>, vector<8xf32>
      %33 = vector.broadcast %30 : f32 to vector<8xf32>
      %34 = math.fma %33, %32, %28 : vector<8xf32>
      %35 = arith.addi %5, %c5 : index
      %36 = memref.load %0[%35] : memref<16xf32>
      %37 = arith.addi %7, %c40 : index
      %38 = vector.load %1[%37] : memref<128xf32>, vector<8xf32>
      %39 = vector.broadcast %36 : f32 to vector<8xf32>
      %40 = math.fma %39, %38, %34 : vector<8xf32>
      %41 = arith.addi %5, %c6 : index
      %42 = memref.load %0[%41] : memref<16xf32>
      %43 = arith.addi %7, %c48 : index
      %44 = vector.load %1[%43] : memref<128xf32>, vector<8xf32>
      %45 = vector.broadcast %42 : f32 to vector<8xf32>
      %46 = math.fma %45, %44, %40 : vector<8xf32>
      %47 = arith.addi %5, %c7 : index
      %48 = memref.load %0[%47] : memref<16xf32>
      %49 = arith.addi %7, %c56 : index
      %50 = vector.load %1[%49] : memref<128xf32>, vector<8xf32>
      %51 = vector.broadcast %48 : f32 to vector<8xf32>
      %52 = math.fma %51, %50, %46 : vector<8xf32>
      scf.yield %52 : vector<8xf32>
    }
    %53 = arith.cmpf ogt, %3, %4 : vector<8xf32>
    %54 = arith.select %53, %3, %4 : vector<8xi1>, vector<8xf32>
    vector.store %54, %2[%c0] : memref<8xf32>, vector<8xf32>
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc(fused["dense", "flat", "clip"])
  func.func private @graft_c_region0(!rt.ptr, !rt.ptr) -> i32 attributes {rt.simulates = {offsets = false, own_memory = false}}
  func.func @graft_deinit(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func @graft_init(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func @graft_run(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg2 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of pools is NULL, but the model needs it", status = -1000000003 : i64} : (i1) -> ()
    %2 = rt.is_null %arg1 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %3 = arith.xori %2, %true_0 : i1
    rt.check %3 {message = "the struct of outputs is NULL, but the model needs it", status = -1000000004 : i64} : (i1) -> ()
    %4 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true_1 = arith.constant true
    %5 = arith.xori %4, %true_1 : i1
    rt.check %5 {message = "the struct of inputs is NULL, but the model needs it", status = -1000000005 : i64} : (i1) -> ()
    %6 = rt.load %arg2 : (!rt.ptr) -> !rt.ptr
    %7 = rt.is_null %6 : (!rt.ptr) -> i1
    %true_2 = arith.constant true
    %8 = arith.xori %7, %true_2 : i1
    rt.check %8 {message = "the pool 'workspace' is NULL", status = -1000000002 : i64} : (i1) -> ()
    %9 = rt.load %arg0 : (!rt.ptr) -> !rt.ptr
    %10 = rt.is_null %9 : (!rt.ptr) -> i1
    %true_3 = arith.constant true
    %11 = arith.xori %10, %true_3 : i1
    rt.check %11 {message = "input 'x' is NULL", status = -1000000000 : i64} : (i1) -> ()
    %12 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    %13 = rt.is_null %12 : (!rt.ptr) -> i1
    %true_4 = arith.constant true
    %14 = arith.xori %13, %true_4 : i1
    rt.check %14 {message = "output 'y' is NULL", status = -1000000001 : i64} : (i1) -> ()
    rt.call %9, %12, %6 {callee = @main} : (!rt.ptr, !rt.ptr, !rt.ptr) -> ()
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
}
