module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.memory = {workspace = [["clip", 0, 32, 0, 1, ""]]}, graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{declined = [{backend = "c", reason = "it is excluded"}], name = "dense", op = "nn.matmul"}, {declined = [{backend = "c", reason = "it is excluded"}], name = "clip", op = "nn.relu"}, {declined = [{backend = "c", reason = "no pattern for nn.reshape"}], name = "flat", op = "nn.reshape"}, {backend = "c", device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22, \22winograd\22: false}, \22devices\22: [{\22kind\22: \22c\22, \22exclude\22: [\22nn.matmul\22]}], \22pins\22: {\22square\22: \22c\22}, \22exclude\22: [\22clip\22]}", graft.threads = 2 : i64, graft.version = 1 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 32 : i64, size = 32 : i64, sym_name = "workspace"} : () -> ()
  memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64} loc(fused["dense", "flat", "clip"])
  func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
    %0 = memref.get_global @constant : memref<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = mem.place {offset = 0 : i64, pool = @workspace} : () -> memref<8xf32> loc(fused["dense", "flat", "clip"])
    rt.launch %arg0, %0, %1 {callee = @matmul_relu, outs = 1 : i64, work = 264 : i64} : (memref<1x16xf32>, memref<16x8xf32>, memref<8xf32>) -> () loc(fused["dense", "flat", "clip"])
    dev.call %1, %arg1 {callee = @c_region0, outs = 1 : i64} : (memref<8xf32>, memref<8xf32>) -> () loc("square")
    return
  }
  func.func private @c_region0(%arg0: tensor<8xf32>) -> tensor<8xf32> attributes {dev.backend = "c", dev.compiled = {alignment = 1 : i64, artifact = {content = dense_resource<graft_57be219ca2339fcff337d87d30b0436d> : tensor<195xui8>, flags = ["-O3", "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"], includes = ["math.h"], kind = "c", libraries = ["m"]}, scratch = 0 : i64, symbol = "graft_c_region0"}} {
    %0 = nn.mul %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  } loc("square")
  func.func private @matmul_relu(%arg0: memref<16xf32>, %arg1: memref<128xf32>, %arg2: memref<8xf32>) {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = vector.broadcast %cst : f32 to vector<8xf32>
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
    %1 = scf.for %arg3 = %c0 to %c2 step %c1 iter_args(%arg4 = %0) -> (vector<8xf32>) {
      %2 = arith.muli %arg3, %c64 : index
      %3 = arith.addi %2, %c128 : index
      memref.prefetch %arg1[%3], read, locality<2>, data : memref<128xf32>
      %4 = arith.addi %2, %c144 : index
      memref.prefetch %arg1[%4], read, locality<2>, data : memref<128xf32>
      %5 = arith.addi %2, %c160 : index
      memref.prefetch %arg1[%5], read, locality<2>, data : memref<128xf32>
      %6 = arith.addi %2, %c176 : index
      memref.prefetch %arg1[%6], read, locality<2>, data : memref<128xf32>
      %7 = arith.muli %arg3, %c8 : index
      %8 = memref.load %arg0[%7] : memref<16xf32>
      %9 = vector.load %arg1[%2] : memref<128xf32>, vector<8xf32>
      %10 = vector.broadcast %8 : f32 to vector<8xf32>
      %11 = math.fma %10, %9, %arg4 : vector<8xf32>
      %12 = arith.addi %7, %c1 : index
      %13 = memref.load %arg0[%12] : memref<16xf32>
      %14 = arith.addi %2, %c8 : index
      %15 = vector.load %arg1[%14] : memref<128xf32>, vector<8xf32>
      %16 = vector.broadcast %13 : f32 to vector<8xf32>
      %17 = math.fma %16, %15, %11 : vector<8xf32>
      %18 = arith.addi %7, %c2 : index
      %19 = memref.load %arg0[%18] : memref<16xf32>
      %20 = arith.addi %2, %c16 : index
      %21 = vector.load %arg1[%20] : memref<128xf32>, vector<8xf32>
      %22 = vector.broadcast %19 : f32 to vector<8xf32>
      %23 = math.fma %22, %21, %17 : vector<8xf32>
      %24 = arith.addi %7, %c3 : index
      %25 = memref.load %arg0[%24] : memref<16xf32>
      %26 = arith.addi %2, %c24 : index
      %27 = vector.load %arg1[%26] : memref<128xf32>, vector<8xf32>
      %28 = vector.broadcast %25 : f32 to vector<8xf32>
      %29 = math.fma %28, %27, %23 : vector<8xf32>
      %30 = arith.addi %7, %c4 : index
      %31 = memref.load %arg0[%30] : memref<16xf32>
      %32 = arith.addi %2, %c32 : index
      %33 = vector.load %arg1[%32] : memref<128xf32>, vector<8xf32>
      %34 = vector.broadcast %31 : f32 to vector<8xf32>
      %35 = math.fma %34, %33, %29 : vector<8xf32>
      %36 = arith.addi %7, %c5 : index
      %37 = memref.load %arg0[%36] : memref<16xf32>
      %38 = arith.addi %2, %c40 : index
      %39 = vector.load %arg1[%38] : memref<128xf32>, vector<8xf32>
      %40 = vector.broadcast %37 : f32 to vector<8xf32>
      %41 = math.fma %40, %39, %35 : vector<8xf32>
      %42 = arith.addi %7, %c6 : index
      %43 = memref.load %arg0[%42] : memref<16xf32>
      %44 = arith.addi %2, %c48 : index
      %45 = vector.load %arg1[%44] : memref<128xf32>, vector<8xf32>
      %46 = vector.broadcast %43 : f32 to vector<8xf32>
      %47 = math.fma %46, %45, %41 : vector<8xf32>
      %48 = arith.addi %7, %c7 : index
      %49 = memref.load %arg0[%48] : memref<16xf32>
      %50 = arith.addi %2, %c56 : index
      %51 = vector.load %arg1[%50] : memref<128xf32>, vector<8xf32>
      %52 = vector.broadcast %49 : f32 to vector<8xf32>
      %53 = math.fma %52, %51, %47 : vector<8xf32>
      scf.yield %53 : vector<8xf32>
    }
    %54 = arith.cmpf ogt, %0, %1 : vector<8xf32>
    %55 = arith.select %54, %0, %1 : vector<8xi1>, vector<8xf32>
    vector.store %55, %arg2[%c0] : memref<8xf32>, vector<8xf32>
    return
  } loc(fused["dense", "flat", "clip"])
}
