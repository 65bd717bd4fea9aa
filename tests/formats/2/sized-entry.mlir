module attributes {graft.dims = [{low = 0 : i64, name = "batch", typical = 1 : i64}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<?x16xf32, {sizes = ["batch"]}>}], graft.interface = {deinit = "graft_deinit", devices = [], dims = [{formula = "'#0.0'", low = 0 : i64, name = "batch", role = "input", typical = 1 : i64}, {formula = "8 * batch", low = 0 : i64, name = "count", role = "output", typical = 0 : i64}], init = "graft_init", inputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "x", shape = ["batch", 16], written = false}], outputs = [{alignment = 4 : i64, device = "cpu:0", dtype = "float32", name = "y", room = "8 * batch", shape = ["count"], written = false}], pools = [{alignment = 64 : i64, bytes = "104 * batch + 64", device = "cpu:0", largest = "node 'compress'", name = "workspace"}, {alignment = 64 : i64, bytes = 768 : i64, device = "cpu:0", name = "state"}], reentrant = true, run = "graft_run_sized", sites = [{message = "the size 'count' must be from 0 to 8 * batch", names = ["count", "batch"], place = "node 'compress'", status = -1000000000 : i64}, {message = "a size would overflow: it needs count <= 2305843009213693951", names = ["count"], place = "node 'compress'", status = -1000000001 : i64}, {message = "a size would overflow: it needs batch <= 288230376151711743", names = ["batch"], place = "node 'compress'", status = -1000000002 : i64}, {message = "an index is out of range for an axis of size 0: it needs max(-count, 8 * batch - 1) >= 0", names = ["batch", "count"], place = "node 'compress'", status = -1000000003 : i64}, {message = "a size would overflow: it needs batch <= 96076792050570581", names = ["batch"], place = "node 'compress'", status = -1000000004 : i64}, {message = "a size would overflow: it needs count <= 768614336404564650", names = ["count"], place = "node 'compress'", status = -1000000005 : i64}, {message = "the view does not lie inside its operand: it needs 32 * batch >= 4 * count", names = ["batch", "count"], place = "node 'compress'", status = -1000000006 : i64}, {message = "the pool 'state' is NULL", place = "", status = -1000000007 : i64}, {message = "the struct of pools is NULL, but the model needs it", place = "", status = -1000000008 : i64}, {message = "the struct of dims is NULL", place = "", status = -1000000009 : i64}, {message = "dimension 'batch' must be at least 0", names = ["batch"], place = "", status = -1000000010 : i64}, {message = "dimension 'batch' must be at most 9223372036854775807", names = ["batch"], place = "", status = -1000000011 : i64}, {condition = "29562089861714025 // (max(1, batch)) >= 1", message = "a size would overflow: it needs batch <= 29562089861714025", names = ["batch"], place = "node 'greaterorequal'", status = -1000000012 : i64}, {message = "input 'x' is NULL", place = "", status = -1000000013 : i64}, {message = "output 'y' is NULL", place = "", status = -1000000014 : i64}, {message = "the pool 'workspace' is NULL", place = "", status = -1000000015 : i64}, {message = "the struct of outputs is NULL, but the model needs it", place = "", status = -1000000016 : i64}, {message = "the struct of inputs is NULL, but the model needs it", place = "", status = -1000000017 : i64}]}, graft.memory = {workspace = [["unsqueeze", 64, 32, 0, 1, ""], ["reducesum", 64, 32, 1, 5, "written over unsqueeze"], ["reshape", 128, 8, 2, 3, ""], ["compress", 0, 64, 3, 5, ""], ["compress", 96, 8, 3, 4, ""]]}, graft.outputs = [{name = "y", type = tensor<?xf32, {sizes = ["count"]}>}], graft.placement = [{name = "unsqueeze", op = "nn.reshape"}, {name = "mul", op = "nn.mul"}, {name = "reducesum", op = "nn.reduce"}, {name = "reducesum", op = "nn.reshape"}, {name = "relu", op = "nn.relu"}, {name = "mul", op = "nn.mul"}, {name = "reshape", op = "nn.reshape"}, {name = "greaterorequal", op = "nn.compare"}, {name = "compress", op = "nn.non_zero"}, {name = "compress", op = "nn.slice"}, {name = "compress", op = "nn.gather"}], graft.stage = "unpacked-api", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: []}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 112 : i64, size = "104 * batch + 64", sym_name = "workspace"} : () -> ()
  memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64}
  func.func private @main(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: !rt.ptr, %arg4: !rt.ptr) -> i32 {
    rt.size_table %arg4 {defined = ["count"], names = ["batch", "count"]} : (!rt.ptr) -> ()
    %0 = memref.get_global @constant : memref<16x8xf32>
    %1 = rt.pointer_to %0 : (memref<16x8xf32>) -> !rt.ptr loc(fused["reducesum", "mul", "unsqueeze"])
    %2 = rt.advance %arg2 {byte_offset = "64 * batch"} : (!rt.ptr) -> !rt.ptr loc(fused["reducesum", "mul", "unsqueeze"])
    %3 = size.number {size = "8 * batch"} : () -> index loc(fused["reducesum", "mul", "unsqueeze"])
    %c0 = arith.constant 0 : index loc(fused["reducesum", "mul", "unsqueeze"])
    %4 = arith.cmpi sgt, %3, %c0 : index loc(fused["reducesum", "mul", "unsqueeze"])
    scf.if %4 {
      rt.parallel %arg3, %arg0, %1, %2 {callee = @mul_reduce, tasks = "batch", threads = 2 : i64, useful_threads = "max((12 * batch) // 3125, 1)", work = "256 * batch"} : (!rt.ptr, !rt.ptr, !rt.ptr, !rt.ptr) -> () loc(fused["reducesum", "mul", "unsqueeze"])
    } loc(fused["reducesum", "mul", "unsqueeze"])
    %5 = rt.advance %arg2 {byte_offset = "64 * batch"} : (!rt.ptr) -> !rt.ptr loc(fused["mul", "relu", "reducesum"])
    %6 = rt.advance %arg2 {byte_offset = "64 * batch"} : (!rt.ptr) -> !rt.ptr loc(fused["mul", "relu", "reducesum"])
    %7 = size.number {size = "8 * batch"} : () -> index loc(fused["mul", "relu", "reducesum"])
    %c0_0 = arith.constant 0 : index loc(fused["mul", "relu", "reducesum"])
    %8 = arith.cmpi sgt, %7, %c0_0 : index loc(fused["mul", "relu", "reducesum"])
    scf.if %8 {
      rt.parallel %arg3, %5, %6 {callee = @relu_mul, sizes = ["batch"], tasks = "batch", threads = 2 : i64, useful_threads = "max((9 * batch) // 6250, 1)", work = "16 * batch"} : (!rt.ptr, !rt.ptr, !rt.ptr) -> () loc(fused["mul", "relu", "reducesum"])
    } loc(fused["mul", "relu", "reducesum"])
    %9 = rt.advance %arg2 {byte_offset = "64 * batch"} : (!rt.ptr) -> !rt.ptr loc(fused["greaterorequal", "reshape"])
    %10 = rt.advance %arg2 {byte_offset = "64 * ((3 * batch) // 2) + 64"} : (!rt.ptr) -> !rt.ptr loc(fused["greaterorequal", "reshape"])
    %11 = size.number {size = "8 * batch"} : () -> index loc(fused["greaterorequal", "reshape"])
    %c0_1 = arith.constant 0 : index loc(fused["greaterorequal", "reshape"])
    %12 = arith.cmpi sgt, %11, %c0_1 : index loc(fused["greaterorequal", "reshape"])
    scf.if %12 {
      rt.parallel %arg3, %9, %10 {callee = @compare, sizes = ["batch"], tasks = "batch", threads = 2 : i64, useful_threads = "max((17 * batch) // 12500, 1)", work = "8 * batch"} : (!rt.ptr, !rt.ptr, !rt.ptr) -> () loc(fused["greaterorequal", "reshape"])
    } loc(fused["greaterorequal", "reshape"])
    %13 = rt.advance %arg2 {byte_offset = "96 * batch"} : (!rt.ptr) -> !rt.ptr loc("compress")
    %14 = rt.as_memref %13 : (!rt.ptr) -> memref<i64> loc("compress")
    %15 = rt.advance %arg2 {byte_offset = "64 * ((3 * batch) // 2) + 64"} : (!rt.ptr) -> !rt.ptr loc("compress")
    %16 = rt.advance %arg2 {byte_offset = "96 * batch"} : (!rt.ptr) -> !rt.ptr loc("compress")
    %17 = size.number {size = "batch"} : () -> index loc("compress")
    rt.call %15, %arg2, %16, %17 {callee = @non_zero, work = "8 * batch + 1"} : (!rt.ptr, !rt.ptr, !rt.ptr, index) -> () loc("compress")
    %18 = memref.load %14[] : memref<i64> loc("compress")
    %19 = arith.index_cast %18 : i64 to index loc("compress")
    %20 = arith.index_cast %19 : index to i64 loc("compress")
    rt.store %20, %arg4 {byte_offset = 8 : i64} : (i64, !rt.ptr) -> () loc("compress")
    size.define %19 {dimension = "count", most = "8 * batch", status = -1000000000 : i64} : (index) -> () loc("compress")
    %21 = size.number {size = "2305843009213693951 // (max(1, count))"} : () -> index loc("compress")
    %c0_2 = arith.constant 0 : index loc("compress")
    %22 = arith.cmpi sgt, %21, %c0_2 : index loc("compress")
    rt.check %22 {message = "a size would overflow: it needs count <= 2305843009213693951", status = -1000000001 : i64} : (i1) -> () loc("compress")
    %23 = size.number {size = "288230376151711743 // (max(1, batch))"} : () -> index loc("compress")
    %c0_3 = arith.constant 0 : index loc("compress")
    %24 = arith.cmpi sgt, %23, %c0_3 : index loc("compress")
    rt.check %24 {message = "a size would overflow: it needs batch <= 288230376151711743", status = -1000000002 : i64} : (i1) -> () loc("compress")
    size.require {condition = "max(-count, 8 * batch - 1) >= 0", message = "an index is out of range for an axis of size 0", status = -1000000003 : i64} : () -> () loc("compress")
    %25 = size.number {size = "96076792050570581 // (max(1, batch))"} : () -> index loc(fused["compress", "reshape"])
    %c0_4 = arith.constant 0 : index loc(fused["compress", "reshape"])
    %26 = arith.cmpi sgt, %25, %c0_4 : index loc(fused["compress", "reshape"])
    rt.check %26 {message = "a size would overflow: it needs batch <= 96076792050570581", status = -1000000004 : i64} : (i1) -> () loc(fused["compress", "reshape"])
    %27 = size.number {size = "768614336404564650 // (max(1, count))"} : () -> index loc(fused["compress", "reshape"])
    %c0_5 = arith.constant 0 : index loc(fused["compress", "reshape"])
    %28 = arith.cmpi sgt, %27, %c0_5 : index loc(fused["compress", "reshape"])
    rt.check %28 {message = "a size would overflow: it needs count <= 768614336404564650", status = -1000000005 : i64} : (i1) -> () loc(fused["compress", "reshape"])
    size.require {condition = "32 * batch >= 4 * count", message = "the view does not lie inside its operand", status = -1000000006 : i64} : () -> () loc(fused["compress", "reshape"])
    %29 = rt.advance %arg2 {byte_offset = "64 * batch"} : (!rt.ptr) -> !rt.ptr loc(fused["compress", "reshape"])
    %30 = size.number {size = "count"} : () -> index loc(fused["compress", "reshape"])
    %c0_6 = arith.constant 0 : index loc(fused["compress", "reshape"])
    %31 = arith.cmpi sgt, %30, %c0_6 : index loc(fused["compress", "reshape"])
    scf.if %31 {
      rt.parallel %arg3, %29, %arg2, %arg1 {callee = @gather, sizes = ["count", "batch"], tasks = "(count + 3) // 4", threads = 2 : i64, useful_threads = "max((17 * count) // 100000, 1)", work = "count"} : (!rt.ptr, !rt.ptr, !rt.ptr, !rt.ptr) -> () loc(fused["compress", "reshape"])
    } loc(fused["compress", "reshape"])
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func private @mul_reduce(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: index, %arg4: index) -> i32 {
    %0 = rt.as_memref %arg0 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["reducesum", "mul", "unsqueeze"])
    %1 = rt.as_memref %arg1 : (!rt.ptr) -> memref<128xf32> loc(fused["reducesum", "mul", "unsqueeze"])
    %2 = rt.as_memref %arg2 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["reducesum", "mul", "unsqueeze"])
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %cst = arith.constant 0.000000e+00 : f32
    %3 = vector.broadcast %cst : f32 to vector<8xf32>
    %c16 = arith.constant 16 : index
    %c8 = arith.constant 8 : index
    scf.for %arg5 = %arg3 to %arg4 step %c1 {
      %4 = arith.muli %arg5, %c16 : index
      %5 = scf.for %arg6 = %c0 to %c16 step %c1 iter_args(%arg7 = %3) -> (vector<8xf32>) {
        %6 = arith.addi %4, %arg6 : index
        %7 = memref.load %0[%6] : memref<?xf32>
        %8 = arith.muli %arg6, %c8 : index
        %9 = vector.load %1[%8] : memref<128xf32>, vector<8xf32>
        %10 = vector.broadcast %7 : f32 to vector<8xf32>
        %11 = arith.mulf %10, %9 : vector<8xf32>
        %12 = arith.addf %arg7, %11 : vector<8xf32>
        scf.yield %12 : vector<8xf32>
      }
      %13 = arith.muli %arg5, %c8 : index
      vector.store %5, %2[%13] : memref<?xf32>, vector<8xf32>
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc(fused["reducesum", "mul", "unsqueeze"])
  func.func private @relu_mul(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: index, %arg3: index, %arg4: index) -> i32 {
    %0 = rt.as_memref %arg0 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["mul", "relu", "reducesum"])
    %1 = rt.as_memref %arg1 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["mul", "relu", "reducesum"])
    %c0 = arith.constant 0 : index
    %c-1 = arith.constant -1 : index
    %2 = arith.addi %arg2, %c-1 : index
    %3 = arith.addi %arg4, %2 : index
    %c1 = arith.constant 1 : index
    %4 = arith.maxsi %c1, %arg2 : index
    %5 = arith.divui %3, %4 : index
    %c8 = arith.constant 8 : index
    %cst = arith.constant 0.000000e+00 : f32
    %6 = vector.broadcast %cst : f32 to vector<8xf32>
    scf.for %arg5 = %c0 to %5 step %c1 {
      scf.for %arg6 = %arg3 to %arg4 step %c1 {
        %7 = arith.muli %arg6, %c8 : index
        %8 = vector.load %0[%7] : memref<?xf32>, vector<8xf32>
        %9 = arith.cmpf ogt, %6, %8 : vector<8xf32>
        %10 = arith.select %9, %6, %8 : vector<8xi1>, vector<8xf32>
        %11 = arith.mulf %10, %10 : vector<8xf32>
        vector.store %11, %1[%7] : memref<?xf32>, vector<8xf32>
      }
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc(fused["mul", "relu", "reducesum"])
  func.func private @compare(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: index, %arg3: index, %arg4: index) -> i32 {
    %0 = rt.as_memref %arg0 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["greaterorequal", "reshape"])
    %1 = rt.as_memref %arg1 {endless = true} : (!rt.ptr) -> memref<?xi8> loc(fused["greaterorequal", "reshape"])
    %c0 = arith.constant 0 : index
    %c-1 = arith.constant -1 : index
    %2 = arith.addi %arg2, %c-1 : index
    %3 = arith.addi %arg4, %2 : index
    %c1 = arith.constant 1 : index
    %4 = arith.maxsi %c1, %arg2 : index
    %5 = arith.divui %3, %4 : index
    %c8 = arith.constant 8 : index
    %cst = arith.constant 0.000000e+00 : f32
    %6 = vector.broadcast %cst : f32 to vector<8xf32>
    scf.for %arg5 = %c0 to %5 step %c1 {
      scf.for %arg6 = %arg3 to %arg4 step %c1 {
        %7 = arith.muli %arg6, %c8 : index
        %8 = vector.load %0[%7] : memref<?xf32>, vector<8xf32>
        %9 = arith.cmpf oge, %8, %6 : vector<8xf32>
        %10 = arith.extui %9 : vector<8xi1> to vector<8xi8>
        vector.store %10, %1[%7] : memref<?xi8>, vector<8xi8>
      }
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc(fused["greaterorequal", "reshape"])
  func.func private @non_zero(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: index) -> i32 {
    %0 = rt.as_memref %arg0 {endless = true} : (!rt.ptr) -> memref<?xi8> loc("compress")
    %1 = rt.as_memref %arg1 {endless = true} : (!rt.ptr) -> memref<?xi64> loc("compress")
    %2 = rt.as_memref %arg2 : (!rt.ptr) -> memref<1xi64> loc("compress")
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c0_i64 = arith.constant 0 : i64
    %3 = vector.broadcast %c0_i64 : i64 to vector<8xi64>
    %c8 = arith.constant 8 : index
    scf.for %arg4 = %c0 to %arg3 step %c1 {
      %4 = arith.muli %arg4, %c8 : index
      vector.store %3, %1[%4] : memref<?xi64>, vector<8xi64>
    }
    %c0_i8 = arith.constant 0 : i8
    %5 = arith.muli %arg3, %c8 : index
    %6 = scf.for %arg5 = %c0 to %5 step %c1 iter_args(%arg6 = %c0_i64) -> (i64) {
      %7 = memref.load %0[%arg5] : memref<?xi8>
      %8 = arith.cmpi ne, %7, %c0_i8 : i8
      %9 = arith.extui %8 : i1 to i64
      %10 = arith.index_cast %arg5 : index to i64
      %11 = arith.muli %10, %9 : i64
      %12 = arith.index_cast %arg6 : i64 to index
      memref.store %11, %1[%12] : memref<?xi64>
      %13 = arith.addi %arg6, %9 : i64
      scf.yield %13 : i64
    }
    memref.store %6, %2[%c0] : memref<1xi64>
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc("compress")
  func.func private @gather(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: index, %arg4: index, %arg5: index, %arg6: index) -> i32 {
    %0 = rt.as_memref %arg0 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["compress", "reshape"])
    %1 = rt.as_memref %arg1 {endless = true} : (!rt.ptr) -> memref<?xi64> loc(fused["compress", "reshape"])
    %2 = rt.as_memref %arg2 {endless = true} : (!rt.ptr) -> memref<?xf32> loc(fused["compress", "reshape"])
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %3 = arith.addi %arg3, %c3 : index
    %c4 = arith.constant 4 : index
    %c2 = arith.constant 2 : index
    %4 = arith.shrsi %3, %c2 : index
    %c-1 = arith.constant -1 : index
    %5 = arith.addi %4, %c-1 : index
    %6 = arith.addi %arg6, %5 : index
    %c1 = arith.constant 1 : index
    %7 = arith.maxsi %4, %c1 : index
    %8 = arith.divui %6, %7 : index
    %c2_0 = arith.constant 2 : index
    %9 = arith.shrsi %arg3, %c2_0 : index
    %c0_i64 = arith.constant 0 : i64
    %10 = vector.broadcast %c0_i64 : i64 to vector<4xi64>
    %c8 = arith.constant 8 : index
    %11 = arith.muli %arg4, %c8 : index
    %12 = arith.addi %11, %c-1 : index
    %c2_1 = arith.constant 2 : index
    %c-4 = arith.constant -4 : index
    %13 = arith.muli %9, %c-4 : index
    %14 = arith.addi %arg3, %13 : index
    %15 = arith.muli %9, %c4 : index
    scf.for %arg7 = %c0 to %8 step %c1 {
      scf.for %arg8 = %arg5 to %arg6 step %c1 {
        %16 = arith.cmpi slt, %arg8, %9 : index
        %17 = arith.muli %arg8, %c4 : index
        scf.if %16 {
          %18 = vector.load %1[%17] : memref<?xi64>, vector<4xi64>
          %19 = arith.maxsi %18, %10 : vector<4xi64>
          %20 = arith.index_cast %12 : index to i64
          %21 = vector.broadcast %20 : i64 to vector<4xi64>
          %22 = arith.minsi %19, %21 : vector<4xi64>
          %23 = memref.load %1[%17] : memref<?xi64>
          %24 = arith.maxsi %23, %c0_i64 : i64
          %25 = arith.index_cast %12 : index to i64
          %26 = arith.minsi %24, %25 : i64
          %27 = arith.index_cast %26 : i64 to index
          %28 = memref.load %0[%27] : memref<?xf32>
          %29 = arith.addi %17, %c1 : index
          %30 = memref.load %1[%29] : memref<?xi64>
          %31 = arith.maxsi %30, %c0_i64 : i64
          %32 = arith.index_cast %12 : index to i64
          %33 = arith.minsi %31, %32 : i64
          %34 = arith.index_cast %33 : i64 to index
          %35 = memref.load %0[%34] : memref<?xf32>
          %36 = arith.addi %17, %c2_1 : index
          %37 = memref.load %1[%36] : memref<?xi64>
          %38 = arith.maxsi %37, %c0_i64 : i64
          %39 = arith.index_cast %12 : index to i64
          %40 = arith.minsi %38, %39 : i64
          %41 = arith.index_cast %40 : i64 to index
          %42 = memref.load %0[%41] : memref<?xf32>
          %43 = arith.addi %17, %c3 : index
          %44 = memref.load %1[%43] : memref<?xi64>
          %45 = arith.maxsi %44, %c0_i64 : i64
          %46 = arith.index_cast %12 : index to i64
          %47 = arith.minsi %45, %46 : i64
          %48 = arith.index_cast %47 : i64 to index
          %49 = memref.load %0[%48] : memref<?xf32>
          %50 = vector.from_elements %28, %35, %42, %49 : vector<4xf32>
          vector.store %50, %2[%17] : memref<?xf32>, vector<4xf32>
        } else {
          scf.for %arg9 = %c0 to %14 step %c1 {
            %51 = arith.addi %arg9, %15 : index
            %52 = memref.load %1[%51] : memref<?xi64>
            %53 = arith.maxsi %52, %c0_i64 : i64
            %54 = arith.index_cast %12 : index to i64
            %55 = arith.minsi %53, %54 : i64
            %56 = arith.index_cast %55 : i64 to index
            %57 = memref.load %0[%56] : memref<?xf32>
            %58 = arith.addi %arg9, %15 : index
            memref.store %57, %2[%58] : memref<?xf32>
          }
        }
      }
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  } loc(fused["compress", "reshape"])
  func.func @graft_deinit(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of pools is NULL, but the model needs it", status = -1000000008 : i64} : (i1) -> ()
    %2 = rt.load %arg0 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %3 = rt.is_null %2 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %4 = arith.xori %3, %true_0 : i1
    rt.check %4 {message = "the pool 'state' is NULL", status = -1000000007 : i64} : (i1) -> ()
    rt.threads %2 {action = "stop", count = 2 : i64} : (!rt.ptr) -> ()
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func @graft_init(%arg0: !rt.ptr, %arg1: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of pools is NULL, but the model needs it", status = -1000000008 : i64} : (i1) -> ()
    %2 = rt.load %arg0 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %3 = rt.is_null %2 : (!rt.ptr) -> i1
    %true_0 = arith.constant true
    %4 = arith.xori %3, %true_0 : i1
    rt.check %4 {message = "the pool 'state' is NULL", status = -1000000007 : i64} : (i1) -> ()
    rt.threads %2 {action = "start", count = 2 : i64} : (!rt.ptr) -> ()
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
  func.func @graft_run_sized(%arg0: !rt.ptr, %arg1: !rt.ptr, %arg2: !rt.ptr, %arg3: !rt.ptr, %arg4: !rt.ptr) -> i32 {
    %0 = rt.is_null %arg0 : (!rt.ptr) -> i1
    %true = arith.constant true
    %1 = arith.xori %0, %true : i1
    rt.check %1 {message = "the struct of dims is NULL", status = -1000000009 : i64} : (i1) -> ()
    %c0_i64 = arith.constant 0 : i64
    %alloca = memref.alloca() {alignment = 8 : i64} : memref<16xi8>
    %2 = rt.pointer_to %alloca : (memref<16xi8>) -> !rt.ptr
    %3 = rt.load %arg0 : (!rt.ptr) -> i64
    %c0_i64_0 = arith.constant 0 : i64
    %4 = arith.cmpi sge, %3, %c0_i64_0 : i64
    rt.check %4 {message = "dimension 'batch' must be at least 0", status = -1000000010 : i64} : (i1) -> ()
    %c9223372036854775807_i64 = arith.constant 9223372036854775807 : i64
    %5 = arith.cmpi sle, %3, %c9223372036854775807_i64 : i64
    rt.check %5 {message = "dimension 'batch' must be at most 9223372036854775807", status = -1000000011 : i64} : (i1) -> ()
    rt.store %3, %2 : (i64, !rt.ptr) -> ()
    rt.store %c0_i64, %2 {byte_offset = 8 : i64} : (i64, !rt.ptr) -> ()
    rt.size_table %2 {names = ["batch", "count"], volatile = ["count"]} : (!rt.ptr) -> ()
    %6 = size.number {size = "29562089861714025 // (max(1, batch))"} : () -> index loc(fused["greaterorequal", "reshape"])
    %c0 = arith.constant 0 : index loc(fused["greaterorequal", "reshape"])
    %7 = arith.cmpi sgt, %6, %c0 : index loc(fused["greaterorequal", "reshape"])
    rt.check %7 {message = "a size would overflow: it needs batch <= 29562089861714025", status = -1000000012 : i64} : (i1) -> () loc(fused["greaterorequal", "reshape"])
    %8 = rt.is_null %arg3 : (!rt.ptr) -> i1 loc(fused["greaterorequal", "reshape"])
    %true_0 = arith.constant true loc(fused["greaterorequal", "reshape"])
    %9 = arith.xori %8, %true_0 : i1 loc(fused["greaterorequal", "reshape"])
    rt.check %9 {message = "the struct of pools is NULL, but the model needs it", status = -1000000008 : i64} : (i1) -> () loc(fused["greaterorequal", "reshape"])
    %10 = rt.is_null %arg2 : (!rt.ptr) -> i1 loc(fused["greaterorequal", "reshape"])
    %true_1 = arith.constant true loc(fused["greaterorequal", "reshape"])
    %11 = arith.xori %10, %true_1 : i1 loc(fused["greaterorequal", "reshape"])
    rt.check %11 {message = "the struct of outputs is NULL, but the model needs it", status = -1000000016 : i64} : (i1) -> () loc(fused["greaterorequal", "reshape"])
    %12 = rt.is_null %arg1 : (!rt.ptr) -> i1 loc(fused["greaterorequal", "reshape"])
    %true_2 = arith.constant true loc(fused["greaterorequal", "reshape"])
    %13 = arith.xori %12, %true_2 : i1 loc(fused["greaterorequal", "reshape"])
    rt.check %13 {message = "the struct of inputs is NULL, but the model needs it", status = -1000000017 : i64} : (i1) -> () loc(fused["greaterorequal", "reshape"])
    %14 = rt.load %arg3 : (!rt.ptr) -> !rt.ptr
    %15 = rt.is_null %14 : (!rt.ptr) -> i1
    %true_3 = arith.constant true
    %16 = arith.xori %15, %true_3 : i1
    rt.check %16 {message = "the pool 'workspace' is NULL", status = -1000000015 : i64} : (i1) -> ()
    %17 = rt.load %arg3 {byte_offset = 8 : i64} : (!rt.ptr) -> !rt.ptr
    %18 = rt.is_null %17 : (!rt.ptr) -> i1
    %true_4 = arith.constant true
    %19 = arith.xori %18, %true_4 : i1
    rt.check %19 {message = "the pool 'state' is NULL", status = -1000000007 : i64} : (i1) -> ()
    %20 = rt.load %arg1 : (!rt.ptr) -> !rt.ptr
    %21 = size.number {size = "64 * batch"} : () -> index
    %c0_0 = arith.constant 0 : index
    %22 = arith.cmpi sgt, %21, %c0_0 : index
    scf.if %22 {
      %23 = rt.is_null %20 : (!rt.ptr) -> i1
      %true_5 = arith.constant true
      %24 = arith.xori %23, %true_5 : i1
      rt.check %24 {message = "input 'x' is NULL", status = -1000000013 : i64} : (i1) -> ()
    }
    %25 = rt.load %arg2 : (!rt.ptr) -> !rt.ptr
    %26 = size.number {size = "32 * batch"} : () -> index
    %c0_1 = arith.constant 0 : index
    %27 = arith.cmpi sgt, %26, %c0_1 : index
    scf.if %27 {
      %28 = rt.is_null %25 : (!rt.ptr) -> i1
      %true_6 = arith.constant true
      %29 = arith.xori %28, %true_6 : i1
      rt.check %29 {message = "output 'y' is NULL", status = -1000000014 : i64} : (i1) -> ()
    }
    rt.threads %17 {action = "resume", count = 2 : i64} : (!rt.ptr) -> ()
    rt.protect : () -> () {
      rt.call %20, %25, %14, %17, %2 {callee = @main} : (!rt.ptr, !rt.ptr, !rt.ptr, !rt.ptr, !rt.ptr) -> ()
    } {
      %30 = rt.load %2 {byte_offset = 8 : i64} : (!rt.ptr) -> i64
      rt.store %30, %arg0 {byte_offset = 8 : i64} : (i64, !rt.ptr) -> ()
    }
    %c0_i32 = arith.constant 0 : i32
    return %c0_i32 : i32
  }
}
