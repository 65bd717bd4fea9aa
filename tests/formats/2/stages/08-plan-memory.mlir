module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.memory = {workspace = [["clip", 0, 32, 0, 1, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 32 : i64, size = 32 : i64, sym_name = "workspace"} : () -> ()
  memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64} loc(fused["dense", "flat", "clip"])
  func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
    %0 = memref.get_global @constant : memref<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = mem.place {offset = 0 : i64, pool = @workspace} : () -> memref<8xf32> loc(fused["dense", "flat", "clip"])
    rt.launch %arg0, %0, %1 {callee = @matmul_relu, outs = 1 : i64, work = 264 : i64} : (memref<1x16xf32>, memref<16x8xf32>, memref<8xf32>) -> () loc(fused["dense", "flat", "clip"])
    dev.call %1, %arg1 {callee = @c_region0, outs = 1 : i64} : (memref<8xf32>, memref<8xf32>) -> () loc("square")
    return
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_acb6f4cb66c715e914f9a623768a13ab> : tensor<229xui8>, flags = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h", "stdbool.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
  func.func private @matmul_relu(%arg0: memref<16xf32>, %arg1: memref<128xf32>, %arg2: memref<8xf32>) {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = vector.broadcast %cst : f32 to vector<8xf32>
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
    %1 = scf.for %arg3 = %c0 to %c2 step %c1 iter_args(%arg4 = %0) -> (vector<8xf32>) {
      %2 = arith.muli %arg3, %c8 : index
      %3 = memref.load %arg0[%2] : memref<16xf32>
      %4 = arith.muli %arg3, %c64 : index
      %5 = vector.load %arg1[%4] : memref<128xf32>, vector<8xf32>
      %6 = vector.broadcast %3 : f32 to vector<8xf32>
      %7 = math.fma %6, %5, %arg4 : vector<8xf32>
      %8 = arith.addi %2, %c1 : index
      %9 = memref.load %arg0[%8] : memref<16xf32>
      %10 = arith.addi %4, %c8 : index
      %11 = vector.load %arg1[%10] : memref<128xf32>, vector<8xf32>
      %12 = vector.broadcast %9 : f32 to vector<8xf32>
      %13 = math.fma %12, %11, %7 : vector<8xf32>
      %14 = arith.addi %2, %c2 : index
      %15 = memref.load %arg0[%14] : memref<16xf32>
      %16 = arith.addi %4, %c16 : index
      %17 = vector.load %arg1[%16] : memref<128xf32>, vector<8xf32>
      %18 = vector.broadcast %15 : f32 to vector<8xf32>
      %19 = math.fma %18, %17, %13 : vector<8xf32>
      %20 = arith.addi %2, %c3 : index
      %21 = memref.load %arg0[%20] : memref<16xf32>
      %22 = arith.addi %4, %c24 : index
      %23 = vector.load %arg1[%22] : memref<128xf32>, vector<8xf32>
      %24 = vector.broadcast %21 : f32 to vector<8xf32>
      %25 = math.fma %24, %23, %19 : vector<8xf32>
      %26 = arith.addi %2, %c4 : index
      %27 = memref.load %arg0[%26] : memref<16xf32>
      %28 = arith.addi %4, %c32 : index
      %29 = vector.load %arg1[%28] : memref<128xf32>, vector<8xf32>
      %30 = vector.broadcast %27 : f32 to vector<8xf32>
      %31 = math.fma %30, %29, %25 : vector<8xf32>
      %32 = arith.addi %2, %c5 : index
      %33 = memref.load %arg0[%32] : memref<16xf32>
      %34 = arith.addi %4, %c40 : index
      %35 = vector.load %arg1[%34] : memref<128xf32>, vector<8xf32>
      %36 = vector.broadcast %33 : f32 to vector<8xf32>
      %37 = math.fma %36, %35, %31 : vector<8xf32>
      %38 = arith.addi %2, %c6 : index
      %39 = memref.load %arg0[%38] : memref<16xf32>
      %40 = arith.addi %4, %c48 : index
      %41 = vector.load %arg1[%40] : memref<128xf32>, vector<8xf32>
      %42 = vector.broadcast %39 : f32 to vector<8xf32>
      %43 = math.fma %42, %41, %37 : vector<8xf32>
      %44 = arith.addi %2, %c7 : index
      %45 = memref.load %arg0[%44] : memref<16xf32>
      %46 = arith.addi %4, %c56 : index
      %47 = vector.load %arg1[%46] : memref<128xf32>, vector<8xf32>
      %48 = vector.broadcast %45 : f32 to vector<8xf32>
      %49 = math.fma %48, %47, %43 : vector<8xf32>
      scf.yield %49 : vector<8xf32>
    }
    %50 = arith.cmpf ogt, %0, %1 : vector<8xf32>
    %51 = arith.select %50, %0, %1 : vector<8xi1>, vector<8xf32>
    vector.store %51, %arg2[%c0] : memref<8xf32>, vector<8xf32>
    return
  } loc(fused["dense", "flat", "clip"])
}
