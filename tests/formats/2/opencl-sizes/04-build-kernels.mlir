module attributes {graft.copies = [{bytes = 4096 : i64, from = "cpu:0", size = "64 * batch", to = "opencl:0", value = "x"}, {bytes = 2048 : i64, from = "opencl:0", size = "32 * batch", to = "cpu:0", value = "flat"}], graft.dims = [{low = 0 : i64, name = "batch", typical = 64 : i64}], graft.entry = @main, graft.inputs = [{name = "x", type = tensor<?x16xf32, {sizes = ["batch"]}>}], graft.outputs = [{name = "y", type = tensor<?xf32, {sizes = ["8 * batch"]}>}], graft.placement = [{backend = "opencl", device = "opencl:0", name = "dense", op = "nn.matmul", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "clip", op = "nn.relu", region = "opencl_region0"}, {backend = "opencl", device = "opencl:0", name = "flat", op = "nn.reshape", region = "opencl_region0"}, {backend = "c", declined = [{backend = "opencl", reason = "it is pinned to c"}], device = "cpu:0", name = "square", op = "nn.mul", region = "c_region0"}], graft.stage = "place-devices", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22opencl\22, \22index\22: 0}, {\22kind\22: \22c\22}], \22pins\22: {\22square\22: \22c\22}}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  dev.device {alignment = 16 : i64, allocation_limit = 134217728 : i64, artifact = {content = dense_resource<graft_05f01bf724c8d0f0eb4beea76909eed1> : tensor<21315xui8>, kind = "llvm", libraries = ["libOpenCL.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close", "explain"], instance = "opencl:0", own_memory = true, prefix = "graft_opencl"} : () -> ()
  func.func @main(%arg0: tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> {
    size.require {assumed = true, condition = "67108856 >= batch", message = "the GPU kernels count elements in 31 bits"} : () -> () loc(fused["dense", "flat", "clip"])
    %0 = dev.copy %arg0 : (tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<?x16xf32, {device = "opencl:0", sizes = ["batch"]}> loc("x")
    %1 = dev.call %0 {callee = @opencl_region0, device = "opencl:0", sizes = ["batch"]} : (tensor<?x16xf32, {device = "opencl:0", sizes = ["batch"]}>) -> tensor<?xf32, {device = "opencl:0", sizes = ["8 * batch"]}> loc(fused["dense", "clip", "flat"])
    %2 = dev.copy %1 : (tensor<?xf32, {device = "opencl:0", sizes = ["8 * batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("flat")
    %3 = dev.wait %2 {device = "opencl:0"} : (tensor<?xf32, {sizes = ["8 * batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}>
    %4 = dev.call %3 {callee = @c_region0, sizes = ["batch"]} : (tensor<?xf32, {sizes = ["8 * batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("square")
    return %4 : tensor<?xf32, {sizes = ["8 * batch"]}>
  }
  func.func private @opencl_region0(%arg0: tensor<?x16xf32, {sizes = ["batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> attributes {dev.backend = "opencl", dev.kernels = @opencl_region0_kernels} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<?x16xf32, {sizes = ["batch"]}>, tensor<16x8xf32>) -> tensor<?x8xf32, {sizes = ["batch"]}> loc("dense")
    %2 = nn.relu %1 : (tensor<?x8xf32, {sizes = ["batch"]}>) -> tensor<?x8xf32, {sizes = ["batch"]}> loc("clip")
    %3 = nn.reshape %2 {shape = ["8 * batch"]} : (tensor<?x8xf32, {sizes = ["batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("flat")
    return %3 : tensor<?xf32, {sizes = ["8 * batch"]}>
  } loc(fused["dense", "clip", "flat"])
  module @opencl_region0_kernels attributes {gpu.container_module, graft.dims = [{low = 0 : i64, name = "batch", typical = 64 : i64}], graft.entry = @main, graft.gpu = {allocation_limit = 0 : i64, local_memory = 32768 : i64, multiprocessors = 128 : i64, work_group_size = 256 : i64}, graft.inputs = [{name = "arg0", type = tensor<?x16xf32, {sizes = ["batch"]}>}], graft.outputs = [{name = "out0", type = tensor<?xf32, {sizes = ["8 * batch"]}>}], graft.stage = "plan-memory", graft.version = 2 : i64} {
    gpu.module @kernels {
      gpu.func @gemm_0(%arg0: memref<?xf32, {sizes = ["16 * batch"]}>, %arg1: memref<128xf32>, %arg2: memref<?xf32, {sizes = ["8 * batch"]}>, %arg3: index) workgroup(%arg4: memref<1152xf32, #gpu.address_space<workgroup>>, %arg5: memref<1152xf32, #gpu.address_space<workgroup>>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
        %0 = gpu.thread_id x
        %1 = gpu.block_id x
        %c0 = arith.constant 0 : index
        %c16 = arith.constant 16 : index
        %2 = arith.divui %0, %c16 : index
        %3 = arith.remui %0, %c16 : index
        %cst = arith.constant 0.000000e+00 : f32
        %c32 = arith.constant 32 : index
        %4 = arith.muli %1, %c32 : index
        %5 = arith.addi %2, %4 : index
        %6 = arith.index_cast %5 : index to i32
        %c-1 = arith.constant -1 : index
        %7 = arith.addi %arg3, %c-1 : index
        %8 = arith.index_cast %7 : index to i32
        %9 = arith.minui %6, %8 : i32
        %10 = arith.index_castui %9 : i32 to index
        %11 = arith.muli %10, %c16 : index
        %12 = arith.addi %3, %11 : index
        %13 = memref.load %arg0[%12] : memref<?xf32, {sizes = ["16 * batch"]}>
        %c8 = arith.constant 8 : index
        %14 = arith.addi %5, %c8 : index
        %15 = arith.index_cast %14 : index to i32
        %16 = arith.minui %15, %8 : i32
        %17 = arith.index_castui %16 : i32 to index
        %18 = arith.muli %17, %c16 : index
        %19 = arith.addi %3, %18 : index
        %20 = memref.load %arg0[%19] : memref<?xf32, {sizes = ["16 * batch"]}>
        %21 = arith.addi %5, %c16 : index
        %22 = arith.index_cast %21 : index to i32
        %23 = arith.minui %22, %8 : i32
        %24 = arith.index_castui %23 : i32 to index
        %25 = arith.muli %24, %c16 : index
        %26 = arith.addi %3, %25 : index
        %27 = memref.load %arg0[%26] : memref<?xf32, {sizes = ["16 * batch"]}>
        %c24 = arith.constant 24 : index
        %28 = arith.addi %5, %c24 : index
        %29 = arith.index_cast %28 : index to i32
        %30 = arith.minui %29, %8 : i32
        %31 = arith.index_castui %30 : i32 to index
        %32 = arith.muli %31, %c16 : index
        %33 = arith.addi %3, %32 : index
        %34 = memref.load %arg0[%33] : memref<?xf32, {sizes = ["16 * batch"]}>
        %35 = arith.remui %0, %c32 : index
        %36 = arith.index_cast %35 : index to i32
        %c7_i32 = arith.constant 7 : i32
        %37 = arith.minui %36, %c7_i32 : i32
        %38 = arith.index_castui %37 : i32 to index
        %39 = arith.divui %0, %c32 : index
        %40 = arith.muli %39, %c8 : index
        %41 = arith.addi %40, %38 : index
        %42 = memref.load %arg1[%41] : memref<128xf32>
        %43 = arith.addi %41, %c32 : index
        %44 = memref.load %arg1[%43] : memref<128xf32>
        %c64 = arith.constant 64 : index
        %45 = arith.addi %41, %c64 : index
        %46 = memref.load %arg1[%45] : memref<128xf32>
        %c96 = arith.constant 96 : index
        %47 = arith.addi %41, %c96 : index
        %48 = memref.load %arg1[%47] : memref<128xf32>
        %c-575 = arith.constant -575 : index
        %49 = arith.muli %2, %c-575 : index
        %c36 = arith.constant 36 : index
        %50 = arith.muli %0, %c36 : index
        %51 = arith.addi %50, %49 : index
        memref.store %13, %arg4[%51] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %52 = arith.addi %51, %c8 : index
        memref.store %20, %arg4[%52] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %53 = arith.addi %51, %c16 : index
        memref.store %27, %arg4[%53] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %54 = arith.addi %51, %c24 : index
        memref.store %34, %arg4[%54] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %55 = arith.divui %35, %c16 : index
        %c-31 = arith.constant -31 : index
        %56 = arith.muli %55, %c-31 : index
        %c-28 = arith.constant -28 : index
        %57 = arith.muli %39, %c-28 : index
        %c2 = arith.constant 2 : index
        %58 = arith.muli %0, %c2 : index
        %59 = arith.addi %58, %57 : index
        %60 = arith.addi %59, %56 : index
        memref.store %42, %arg5[%60] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c144 = arith.constant 144 : index
        %61 = arith.addi %60, %c144 : index
        memref.store %44, %arg5[%61] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c288 = arith.constant 288 : index
        %62 = arith.addi %60, %c288 : index
        memref.store %46, %arg5[%62] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c432 = arith.constant 432 : index
        %63 = arith.addi %60, %c432 : index
        memref.store %48, %arg5[%63] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        gpu.barrier
        %c4 = arith.constant 4 : index
        %64 = arith.muli %2, %c4 : index
        %65 = memref.load %arg4[%64] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c1 = arith.constant 1 : index
        %66 = arith.addi %64, %c1 : index
        %67 = memref.load %arg4[%66] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %68 = arith.addi %64, %c2 : index
        %69 = memref.load %arg4[%68] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c3 = arith.constant 3 : index
        %70 = arith.addi %64, %c3 : index
        %71 = memref.load %arg4[%70] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %72 = arith.muli %3, %c2 : index
        %73 = memref.load %arg5[%72] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %74 = arith.addi %72, %c1 : index
        %75 = memref.load %arg5[%74] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %76 = math.fma %65, %73, %cst : f32
        %77 = math.fma %65, %75, %cst : f32
        %78 = math.fma %67, %73, %cst : f32
        %79 = math.fma %67, %75, %cst : f32
        %80 = math.fma %69, %73, %cst : f32
        %81 = math.fma %69, %75, %cst : f32
        %82 = math.fma %71, %73, %cst : f32
        %83 = math.fma %71, %75, %cst : f32
        %84 = arith.addi %64, %c36 : index
        %85 = memref.load %arg4[%84] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c37 = arith.constant 37 : index
        %86 = arith.addi %64, %c37 : index
        %87 = memref.load %arg4[%86] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c38 = arith.constant 38 : index
        %88 = arith.addi %64, %c38 : index
        %89 = memref.load %arg4[%88] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c39 = arith.constant 39 : index
        %90 = arith.addi %64, %c39 : index
        %91 = memref.load %arg4[%90] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %92 = arith.addi %72, %c36 : index
        %93 = memref.load %arg5[%92] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %94 = arith.addi %72, %c37 : index
        %95 = memref.load %arg5[%94] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %96 = math.fma %85, %93, %76 : f32
        %97 = math.fma %85, %95, %77 : f32
        %98 = math.fma %87, %93, %78 : f32
        %99 = math.fma %87, %95, %79 : f32
        %100 = math.fma %89, %93, %80 : f32
        %101 = math.fma %89, %95, %81 : f32
        %102 = math.fma %91, %93, %82 : f32
        %103 = math.fma %91, %95, %83 : f32
        %c72 = arith.constant 72 : index
        %104 = arith.addi %64, %c72 : index
        %105 = memref.load %arg4[%104] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c73 = arith.constant 73 : index
        %106 = arith.addi %64, %c73 : index
        %107 = memref.load %arg4[%106] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c74 = arith.constant 74 : index
        %108 = arith.addi %64, %c74 : index
        %109 = memref.load %arg4[%108] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c75 = arith.constant 75 : index
        %110 = arith.addi %64, %c75 : index
        %111 = memref.load %arg4[%110] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %112 = arith.addi %72, %c72 : index
        %113 = memref.load %arg5[%112] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %114 = arith.addi %72, %c73 : index
        %115 = memref.load %arg5[%114] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %116 = math.fma %105, %113, %96 : f32
        %117 = math.fma %105, %115, %97 : f32
        %118 = math.fma %107, %113, %98 : f32
        %119 = math.fma %107, %115, %99 : f32
        %120 = math.fma %109, %113, %100 : f32
        %121 = math.fma %109, %115, %101 : f32
        %122 = math.fma %111, %113, %102 : f32
        %123 = math.fma %111, %115, %103 : f32
        %c108 = arith.constant 108 : index
        %124 = arith.addi %64, %c108 : index
        %125 = memref.load %arg4[%124] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c109 = arith.constant 109 : index
        %126 = arith.addi %64, %c109 : index
        %127 = memref.load %arg4[%126] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c110 = arith.constant 110 : index
        %128 = arith.addi %64, %c110 : index
        %129 = memref.load %arg4[%128] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c111 = arith.constant 111 : index
        %130 = arith.addi %64, %c111 : index
        %131 = memref.load %arg4[%130] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %132 = arith.addi %72, %c108 : index
        %133 = memref.load %arg5[%132] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %134 = arith.addi %72, %c109 : index
        %135 = memref.load %arg5[%134] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %136 = math.fma %125, %133, %116 : f32
        %137 = math.fma %125, %135, %117 : f32
        %138 = math.fma %127, %133, %118 : f32
        %139 = math.fma %127, %135, %119 : f32
        %140 = math.fma %129, %133, %120 : f32
        %141 = math.fma %129, %135, %121 : f32
        %142 = math.fma %131, %133, %122 : f32
        %143 = math.fma %131, %135, %123 : f32
        %144 = arith.addi %64, %c144 : index
        %145 = memref.load %arg4[%144] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c145 = arith.constant 145 : index
        %146 = arith.addi %64, %c145 : index
        %147 = memref.load %arg4[%146] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c146 = arith.constant 146 : index
        %148 = arith.addi %64, %c146 : index
        %149 = memref.load %arg4[%148] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c147 = arith.constant 147 : index
        %150 = arith.addi %64, %c147 : index
        %151 = memref.load %arg4[%150] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %152 = arith.addi %72, %c144 : index
        %153 = memref.load %arg5[%152] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %154 = arith.addi %72, %c145 : index
        %155 = memref.load %arg5[%154] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %156 = math.fma %145, %153, %136 : f32
        %157 = math.fma %145, %155, %137 : f32
        %158 = math.fma %147, %153, %138 : f32
        %159 = math.fma %147, %155, %139 : f32
        %160 = math.fma %149, %153, %140 : f32
        %161 = math.fma %149, %155, %141 : f32
        %162 = math.fma %151, %153, %142 : f32
        %163 = math.fma %151, %155, %143 : f32
        %c180 = arith.constant 180 : index
        %164 = arith.addi %64, %c180 : index
        %165 = memref.load %arg4[%164] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c181 = arith.constant 181 : index
        %166 = arith.addi %64, %c181 : index
        %167 = memref.load %arg4[%166] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c182 = arith.constant 182 : index
        %168 = arith.addi %64, %c182 : index
        %169 = memref.load %arg4[%168] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c183 = arith.constant 183 : index
        %170 = arith.addi %64, %c183 : index
        %171 = memref.load %arg4[%170] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %172 = arith.addi %72, %c180 : index
        %173 = memref.load %arg5[%172] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %174 = arith.addi %72, %c181 : index
        %175 = memref.load %arg5[%174] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %176 = math.fma %165, %173, %156 : f32
        %177 = math.fma %165, %175, %157 : f32
        %178 = math.fma %167, %173, %158 : f32
        %179 = math.fma %167, %175, %159 : f32
        %180 = math.fma %169, %173, %160 : f32
        %181 = math.fma %169, %175, %161 : f32
        %182 = math.fma %171, %173, %162 : f32
        %183 = math.fma %171, %175, %163 : f32
        %c216 = arith.constant 216 : index
        %184 = arith.addi %64, %c216 : index
        %185 = memref.load %arg4[%184] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c217 = arith.constant 217 : index
        %186 = arith.addi %64, %c217 : index
        %187 = memref.load %arg4[%186] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c218 = arith.constant 218 : index
        %188 = arith.addi %64, %c218 : index
        %189 = memref.load %arg4[%188] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c219 = arith.constant 219 : index
        %190 = arith.addi %64, %c219 : index
        %191 = memref.load %arg4[%190] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %192 = arith.addi %72, %c216 : index
        %193 = memref.load %arg5[%192] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %194 = arith.addi %72, %c217 : index
        %195 = memref.load %arg5[%194] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %196 = math.fma %185, %193, %176 : f32
        %197 = math.fma %185, %195, %177 : f32
        %198 = math.fma %187, %193, %178 : f32
        %199 = math.fma %187, %195, %179 : f32
        %200 = math.fma %189, %193, %180 : f32
        %201 = math.fma %189, %195, %181 : f32
        %202 = math.fma %191, %193, %182 : f32
        %203 = math.fma %191, %195, %183 : f32
        %c252 = arith.constant 252 : index
        %204 = arith.addi %64, %c252 : index
        %205 = memref.load %arg4[%204] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c253 = arith.constant 253 : index
        %206 = arith.addi %64, %c253 : index
        %207 = memref.load %arg4[%206] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c254 = arith.constant 254 : index
        %208 = arith.addi %64, %c254 : index
        %209 = memref.load %arg4[%208] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c255 = arith.constant 255 : index
        %210 = arith.addi %64, %c255 : index
        %211 = memref.load %arg4[%210] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %212 = arith.addi %72, %c252 : index
        %213 = memref.load %arg5[%212] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %214 = arith.addi %72, %c253 : index
        %215 = memref.load %arg5[%214] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %216 = math.fma %205, %213, %196 : f32
        %217 = math.fma %205, %215, %197 : f32
        %218 = math.fma %207, %213, %198 : f32
        %219 = math.fma %207, %215, %199 : f32
        %220 = math.fma %209, %213, %200 : f32
        %221 = math.fma %209, %215, %201 : f32
        %222 = math.fma %211, %213, %202 : f32
        %223 = math.fma %211, %215, %203 : f32
        %224 = arith.addi %64, %c288 : index
        %225 = memref.load %arg4[%224] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c289 = arith.constant 289 : index
        %226 = arith.addi %64, %c289 : index
        %227 = memref.load %arg4[%226] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c290 = arith.constant 290 : index
        %228 = arith.addi %64, %c290 : index
        %229 = memref.load %arg4[%228] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c291 = arith.constant 291 : index
        %230 = arith.addi %64, %c291 : index
        %231 = memref.load %arg4[%230] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %232 = arith.addi %72, %c288 : index
        %233 = memref.load %arg5[%232] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %234 = arith.addi %72, %c289 : index
        %235 = memref.load %arg5[%234] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %236 = math.fma %225, %233, %216 : f32
        %237 = math.fma %225, %235, %217 : f32
        %238 = math.fma %227, %233, %218 : f32
        %239 = math.fma %227, %235, %219 : f32
        %240 = math.fma %229, %233, %220 : f32
        %241 = math.fma %229, %235, %221 : f32
        %242 = math.fma %231, %233, %222 : f32
        %243 = math.fma %231, %235, %223 : f32
        %c324 = arith.constant 324 : index
        %244 = arith.addi %64, %c324 : index
        %245 = memref.load %arg4[%244] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c325 = arith.constant 325 : index
        %246 = arith.addi %64, %c325 : index
        %247 = memref.load %arg4[%246] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c326 = arith.constant 326 : index
        %248 = arith.addi %64, %c326 : index
        %249 = memref.load %arg4[%248] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c327 = arith.constant 327 : index
        %250 = arith.addi %64, %c327 : index
        %251 = memref.load %arg4[%250] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %252 = arith.addi %72, %c324 : index
        %253 = memref.load %arg5[%252] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %254 = arith.addi %72, %c325 : index
        %255 = memref.load %arg5[%254] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %256 = math.fma %245, %253, %236 : f32
        %257 = math.fma %245, %255, %237 : f32
        %258 = math.fma %247, %253, %238 : f32
        %259 = math.fma %247, %255, %239 : f32
        %260 = math.fma %249, %253, %240 : f32
        %261 = math.fma %249, %255, %241 : f32
        %262 = math.fma %251, %253, %242 : f32
        %263 = math.fma %251, %255, %243 : f32
        %c360 = arith.constant 360 : index
        %264 = arith.addi %64, %c360 : index
        %265 = memref.load %arg4[%264] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c361 = arith.constant 361 : index
        %266 = arith.addi %64, %c361 : index
        %267 = memref.load %arg4[%266] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c362 = arith.constant 362 : index
        %268 = arith.addi %64, %c362 : index
        %269 = memref.load %arg4[%268] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c363 = arith.constant 363 : index
        %270 = arith.addi %64, %c363 : index
        %271 = memref.load %arg4[%270] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %272 = arith.addi %72, %c360 : index
        %273 = memref.load %arg5[%272] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %274 = arith.addi %72, %c361 : index
        %275 = memref.load %arg5[%274] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %276 = math.fma %265, %273, %256 : f32
        %277 = math.fma %265, %275, %257 : f32
        %278 = math.fma %267, %273, %258 : f32
        %279 = math.fma %267, %275, %259 : f32
        %280 = math.fma %269, %273, %260 : f32
        %281 = math.fma %269, %275, %261 : f32
        %282 = math.fma %271, %273, %262 : f32
        %283 = math.fma %271, %275, %263 : f32
        %c396 = arith.constant 396 : index
        %284 = arith.addi %64, %c396 : index
        %285 = memref.load %arg4[%284] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c397 = arith.constant 397 : index
        %286 = arith.addi %64, %c397 : index
        %287 = memref.load %arg4[%286] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c398 = arith.constant 398 : index
        %288 = arith.addi %64, %c398 : index
        %289 = memref.load %arg4[%288] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c399 = arith.constant 399 : index
        %290 = arith.addi %64, %c399 : index
        %291 = memref.load %arg4[%290] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %292 = arith.addi %72, %c396 : index
        %293 = memref.load %arg5[%292] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %294 = arith.addi %72, %c397 : index
        %295 = memref.load %arg5[%294] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %296 = math.fma %285, %293, %276 : f32
        %297 = math.fma %285, %295, %277 : f32
        %298 = math.fma %287, %293, %278 : f32
        %299 = math.fma %287, %295, %279 : f32
        %300 = math.fma %289, %293, %280 : f32
        %301 = math.fma %289, %295, %281 : f32
        %302 = math.fma %291, %293, %282 : f32
        %303 = math.fma %291, %295, %283 : f32
        %304 = arith.addi %64, %c432 : index
        %305 = memref.load %arg4[%304] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c433 = arith.constant 433 : index
        %306 = arith.addi %64, %c433 : index
        %307 = memref.load %arg4[%306] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c434 = arith.constant 434 : index
        %308 = arith.addi %64, %c434 : index
        %309 = memref.load %arg4[%308] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c435 = arith.constant 435 : index
        %310 = arith.addi %64, %c435 : index
        %311 = memref.load %arg4[%310] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %312 = arith.addi %72, %c432 : index
        %313 = memref.load %arg5[%312] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %314 = arith.addi %72, %c433 : index
        %315 = memref.load %arg5[%314] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %316 = math.fma %305, %313, %296 : f32
        %317 = math.fma %305, %315, %297 : f32
        %318 = math.fma %307, %313, %298 : f32
        %319 = math.fma %307, %315, %299 : f32
        %320 = math.fma %309, %313, %300 : f32
        %321 = math.fma %309, %315, %301 : f32
        %322 = math.fma %311, %313, %302 : f32
        %323 = math.fma %311, %315, %303 : f32
        %c468 = arith.constant 468 : index
        %324 = arith.addi %64, %c468 : index
        %325 = memref.load %arg4[%324] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c469 = arith.constant 469 : index
        %326 = arith.addi %64, %c469 : index
        %327 = memref.load %arg4[%326] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c470 = arith.constant 470 : index
        %328 = arith.addi %64, %c470 : index
        %329 = memref.load %arg4[%328] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c471 = arith.constant 471 : index
        %330 = arith.addi %64, %c471 : index
        %331 = memref.load %arg4[%330] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %332 = arith.addi %72, %c468 : index
        %333 = memref.load %arg5[%332] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %334 = arith.addi %72, %c469 : index
        %335 = memref.load %arg5[%334] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %336 = math.fma %325, %333, %316 : f32
        %337 = math.fma %325, %335, %317 : f32
        %338 = math.fma %327, %333, %318 : f32
        %339 = math.fma %327, %335, %319 : f32
        %340 = math.fma %329, %333, %320 : f32
        %341 = math.fma %329, %335, %321 : f32
        %342 = math.fma %331, %333, %322 : f32
        %343 = math.fma %331, %335, %323 : f32
        %c504 = arith.constant 504 : index
        %344 = arith.addi %64, %c504 : index
        %345 = memref.load %arg4[%344] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c505 = arith.constant 505 : index
        %346 = arith.addi %64, %c505 : index
        %347 = memref.load %arg4[%346] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c506 = arith.constant 506 : index
        %348 = arith.addi %64, %c506 : index
        %349 = memref.load %arg4[%348] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c507 = arith.constant 507 : index
        %350 = arith.addi %64, %c507 : index
        %351 = memref.load %arg4[%350] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %352 = arith.addi %72, %c504 : index
        %353 = memref.load %arg5[%352] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %354 = arith.addi %72, %c505 : index
        %355 = memref.load %arg5[%354] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %356 = math.fma %345, %353, %336 : f32
        %357 = math.fma %345, %355, %337 : f32
        %358 = math.fma %347, %353, %338 : f32
        %359 = math.fma %347, %355, %339 : f32
        %360 = math.fma %349, %353, %340 : f32
        %361 = math.fma %349, %355, %341 : f32
        %362 = math.fma %351, %353, %342 : f32
        %363 = math.fma %351, %355, %343 : f32
        %c540 = arith.constant 540 : index
        %364 = arith.addi %64, %c540 : index
        %365 = memref.load %arg4[%364] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c541 = arith.constant 541 : index
        %366 = arith.addi %64, %c541 : index
        %367 = memref.load %arg4[%366] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c542 = arith.constant 542 : index
        %368 = arith.addi %64, %c542 : index
        %369 = memref.load %arg4[%368] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c543 = arith.constant 543 : index
        %370 = arith.addi %64, %c543 : index
        %371 = memref.load %arg4[%370] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %372 = arith.addi %72, %c540 : index
        %373 = memref.load %arg5[%372] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %374 = arith.addi %72, %c541 : index
        %375 = memref.load %arg5[%374] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %376 = math.fma %365, %373, %356 : f32
        %377 = math.fma %365, %375, %357 : f32
        %378 = math.fma %367, %373, %358 : f32
        %379 = math.fma %367, %375, %359 : f32
        %380 = math.fma %369, %373, %360 : f32
        %381 = math.fma %369, %375, %361 : f32
        %382 = math.fma %371, %373, %362 : f32
        %383 = math.fma %371, %375, %363 : f32
        %384 = arith.index_cast %3 : index to i32
        %c8_i32 = arith.constant 8 : i32
        %385 = arith.cmpi ult, %384, %c8_i32 : i32
        %386 = arith.addi %4, %64 : index
        %387 = arith.index_cast %386 : index to i32
        %388 = arith.index_cast %arg3 : index to i32
        %389 = arith.cmpi ult, %387, %388 : i32
        %390 = arith.cmpf ogt, %cst, %376 : f32
        %391 = arith.select %390, %cst, %376 : f32
        %392 = arith.muli %2, %c32 : index
        %c256 = arith.constant 256 : index
        %393 = arith.muli %1, %c256 : index
        %394 = arith.addi %393, %392 : index
        %395 = arith.addi %394, %3 : index
        %396 = arith.addi %386, %c1 : index
        %397 = arith.index_cast %396 : index to i32
        %398 = arith.cmpi ult, %397, %388 : i32
        %399 = arith.cmpf ogt, %cst, %378 : f32
        %400 = arith.select %399, %cst, %378 : f32
        %401 = arith.addi %395, %c8 : index
        %402 = arith.addi %386, %c2 : index
        %403 = arith.index_cast %402 : index to i32
        %404 = arith.cmpi ult, %403, %388 : i32
        %405 = arith.cmpf ogt, %cst, %380 : f32
        %406 = arith.select %405, %cst, %380 : f32
        %407 = arith.addi %395, %c16 : index
        %408 = arith.addi %386, %c3 : index
        %409 = arith.index_cast %408 : index to i32
        %410 = arith.cmpi ult, %409, %388 : i32
        %411 = arith.cmpf ogt, %cst, %382 : f32
        %412 = arith.select %411, %cst, %382 : f32
        %413 = arith.addi %395, %c24 : index
        scf.if %385 {
          scf.if %389 {
            memref.store %391, %arg2[%395] : memref<?xf32, {sizes = ["8 * batch"]}>
          }
          scf.if %398 {
            memref.store %400, %arg2[%401] : memref<?xf32, {sizes = ["8 * batch"]}>
          }
          scf.if %404 {
            memref.store %406, %arg2[%407] : memref<?xf32, {sizes = ["8 * batch"]}>
          }
          scf.if %410 {
            memref.store %412, %arg2[%413] : memref<?xf32, {sizes = ["8 * batch"]}>
          }
        }
        gpu.return
      } loc(fused["dense", "flat", "clip"])
    }
    memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64}
    func.func @main(%arg0: memref<?x16xf32, {sizes = ["batch"]}>, %arg1: memref<?xf32, {sizes = ["8 * batch"]}>) {
      %0 = memref.get_global @constant : memref<16x8xf32>
      %1 = size.number {size = "(batch + 31) // 32"} : () -> index loc(fused["dense", "flat", "clip"])
      %c1 = arith.constant 1 : index loc(fused["dense", "flat", "clip"])
      %c128 = arith.constant 128 : index loc(fused["dense", "flat", "clip"])
      %2 = size.number {size = "batch"} : () -> index loc(fused["dense", "flat", "clip"])
      %3 = mem.view %arg0 {dtype = f32, shape = ["16 * batch"]} : (memref<?x16xf32, {sizes = ["batch"]}>) -> memref<?xf32, {sizes = ["16 * batch"]}> loc(fused["dense", "flat", "clip"])
      %4 = mem.view %0 {dtype = f32, shape = [128]} : (memref<16x8xf32>) -> memref<128xf32> loc(fused["dense", "flat", "clip"])
      %c0 = arith.constant 0 : index loc(fused["dense", "flat", "clip"])
      %5 = arith.cmpi sgt, %1, %c0 : index loc(fused["dense", "flat", "clip"])
      scf.if %5 {
        gpu.launch_func @kernels::@gemm_0 blocks in (%1, %c1, %c1) threads in (%c128, %c1, %c1) args(%3 : memref<?xf32, {sizes = ["16 * batch"]}>, %4 : memref<128xf32>, %arg1 : memref<?xf32, {sizes = ["8 * batch"]}>, %2 : index) loc(fused["dense", "flat", "clip"])
      } loc(fused["dense", "flat", "clip"])
      return
    }
  }
  func.func private @c_region0(%arg0: tensor<?xf32, {sizes = ["8 * batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> attributes {dev.backend = "c"} {
    %0 = nn.mul %arg0, %arg0 : (tensor<?xf32, {sizes = ["8 * batch"]}>, tensor<?xf32, {sizes = ["8 * batch"]}>) -> tensor<?xf32, {sizes = ["8 * batch"]}> loc("square")
    return %0 : tensor<?xf32, {sizes = ["8 * batch"]}>
  } loc("square")
}
