module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.interface = {deinit = "graft_deinit", devices = [], init = "graft_init", inputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "x", shape = [1, 16], written = false}], outputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "y", shape = [8], written = false}], pools = [{alignment = 64 : i64, bytes = 32 : i64, device = "cpu:0", name = "workspace"}], reentrant = false, run = "graft_run", sites = []}, graft.memory = {workspace = [["clip", 0, 32, 0, 1, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "unpacked-api", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 1 : i64} {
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
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_57be219ca2339fcff337d87d30b0436d> : tensor<195xui8>, flags = ["-O3", "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
  func.func private @matmul_relu(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr) -> i32 {
    %0 = rt.as_memref %arg0 : (!rt.ptr) -> memref<16xf32> loc(fused["dense", "flat", "clip"])
    %1 = rt.as_memref %arg1 : (!rt.ptr) -> memref<128xf32> loc(fused["dense", "flat", "clip"])
    %2 = rt.as_memref %arg2 : (!rt.ptr) -> memref<8xf32> loc(fused["dense", "flat", "clip"])
    %cst = arith.constant 0.000000e+00 : f32
    %3 = vector.broadcast %cst : f32 to vector<8xf32>
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %c144 = arith.constant 144 : index
    %c160 = arith.constant 160 : index
    %c176 = arith.constant 176 : index
    %c8 = arith.constant 8 : index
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
      %5 = arith.muli %arg3, %c64 : index
      %6 = arith.addi %5, %c128 : index
      memref.prefetch %1[%6], read, locality<2>, data : memref<128xf32>
      %7 = arith.addi %5, %c144 : index
      memref.prefetch %1[%7], read, locality<2>, data : memref<128xf32>
      %8 = arith.addi %5, %c160 : index
      memref.prefetch %1[%8], read, locality<2>, data : memref<128xf32>
      %9 = arith.addi %5, %c176 : index
      memref.prefetch %1[%9], read, locality<2>, data : memref<128xf32>
      %10 = arith.muli %arg3, %c8 : index
      %11 = memref.load %0[%10] : memref<16xf32>
      %12 = vector.load %1[%5] : memref<128xf32>, vector<8xf32>
      %13 = vector.broadcast %11 : f32 to vector<8xf32>
      %14 = math.fma %13, %12, %arg4 : vector<8xf32>
      %15 = arith.addi %10, %c1 : index
      %16 = memref.load %0[%15] : memref<16xf32>
      %17 = arith.addi %5, %c8 : index
      %18 = vector.load %1[%17] : memref<128xf32>, vector<8xf32>
      %19 = vector.broadcast %16 : f32 to vector<8xf32>
      %20 = math.fma %19, %18, %14 : vector<8xf32>
      %21 = arith.addi %10, %c2 : index
      %22 = memref.load %0[%21] : memref<16xf32>
      %23 = arith.addi %5, %c16 : index
      %24 = vector.load %1[%23] : memref<128xf32>, vector<8xf32>
      %25 = vector.broadcast %22 : f32 to vector<8xf32>
      %26 = math.fma %25, %24, %20 : vector<8xf32>
      %27 = arith.addi %10, %c3 : index
      %28 = memref.load %0[%27] : memref<16xf32>
      %29 = arith.addi %5, %c24 : index
      %30 = vector.load %1[%29] : memref<128xf32>, vector<8xf32>
      %31 = vector.broadcast %28 : f32 to vector<8xf32>
      %32 = math.fma %31, %30, %26 : vector<8xf32>
      %33 = arith.addi %10, %c4 : index
      %34 = memref.load %0[%33] : memref<16xf32>
      %35 = arith.addi %5, %c32 : index
      %36 = vector.load %1[%35] : memref<128xf32>, vector<8xf32>
      %37 = vector.broadcast %34 : f32 to vector<8xf32>
      %38 = math.fma %37, %36, %32 : vector<8xf32>
      %39 = arith.addi %10, %c5 : index
      %40 = memref.load %0[%39] : memref<16xf32>
      %41 = arith.addi %5, %c40 : index
      %42 = vector.load %1[%41] : memref<128xf32>, vector<8xf32>
      %43 = vector.broadcast %40 : f32 to vector<8xf32>
      %44 = math.fma %43, %42, %38 : vector<8xf32>
      %45 = arith.addi %10, %c6 : index
      %46 = memref.load %0[%45] : memref<16xf32>
      %47 = arith.addi %5, %c48 : index
      %48 = vector.load %1[%47] : memref<128xf32>, vector<8xf32>
      %49 = vector.broadcast %46 : f32 to vector<8xf32>
      %50 = math.fma %49, %48, %44 : vector<8xf32>
      %51 = arith.addi %10, %c7 : index
      %52 = memref.load %0[%51] : memref<16xf32>
      %53 = arith.addi %5, %c56 : index
      %54 = vector.load %1[%53] : memref<128xf32>, vector<8xf32>
      %55 = vector.broadcast %52 : f32 to vector<8xf32>
      %56 = math.fma %55, %54, %50 : vector<8xf32>
      scf.yield %56 : vector<8xf32>
    }
    %57 = arith.cmpf ogt, %3, %4 : vector<8xf32>
    %58 = arith.select %57, %3, %4 : vector<8xi1>, vector<8xf32>
    vector.store %58, %2[%c0] : memref<8xf32>, vector<8xf32>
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
    %0 = rt.load %arg2 : (!rt.ptr) -> !rt.ptr
    %1 = rt.load %arg0 : (!rt.ptr) -> !rt.ptr
    %2 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    rt.call %1, %2, %0 {callee = @main} : (!rt.ptr, !rt.ptr, !rt.ptr) -> ()
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
}
