module attributes {graft.copies = [{bytes = 64 : i64, from = "cpu:0", to = "vulkan:0", value = "x"}, {bytes = 32 : i64, from = "vulkan:0", to = "cpu:0", value = "square"}], graft.dataflow = {edges = [["x", 0], [0, 1], [1, 2], [2, 3], [3, "y"]], types = ["1x8xf32", "1x8xf32", "8xf32", "8xf32"]}, graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.placement = [{backend = "vulkan", device = "vulkan:0", name = "dense", op = "nn.matmul", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "clip", op = "nn.relu", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "flat", op = "nn.reshape", region = "vulkan_region0"}, {backend = "vulkan", device = "vulkan:0", name = "square", op = "nn.mul", region = "vulkan_region0"}], graft.stage = "place-devices", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: [{\22kind\22: \22vulkan\22, \22index\22: 0}]}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  dev.device {alignment = 256 : i64, allocation_limit = 134217728 : i64, artifact = {content = dense_resource<graft_c649217a8e8ce78964bea94ae3f41981> : tensor<87397xui8>, kind = "llvm", libraries = ["libvulkan.so.1"]}, hooks = ["create", "destroy", "allocate", "free", "copy_in", "copy_out", "copy", "wait", "open", "close", "explain"], instance = "vulkan:0", own_memory = true, prefix = "graft_vulkan"} : () -> ()
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %0 = dev.copy %arg0 : (tensor<1x16xf32>) -> tensor<1x16xf32, "vulkan:0"> loc("x")
    %1 = dev.call %0 {callee = @vulkan_region0, device = "vulkan:0"} : (tensor<1x16xf32, "vulkan:0">) -> tensor<8xf32, "vulkan:0"> loc(fused["dense", "clip", "flat", "square"])
    %2 = dev.copy %1 : (tensor<8xf32, "vulkan:0">) -> tensor<8xf32> loc("square")
    %3 = dev.wait %2 {device = "vulkan:0"} : (tensor<8xf32>) -> tensor<8xf32>
    return %3 : tensor<8xf32>
  }
  func.func private @vulkan_region0(%arg0: tensor<1x16xf32>) -> tensor<8xf32> attributes {dev.backend = "vulkan", dev.kernels = @vulkan_region0_kernels} {
    %0 = nn.constant {value = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> : tensor<16x8xf32>} : () -> tensor<16x8xf32>
    %1 = nn.matmul %arg0, %0 : (tensor<1x16xf32>, tensor<16x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  } loc(fused["dense", "clip", "flat", "square"])
  module @vulkan_region0_kernels attributes {gpu.container_module, graft.entry = @main, graft.gpu = {alignment = 256 : i64, allocation_limit = 134217728 : i64, local_memory = 32768 : i64, most_inputs = 29 : i64, most_sizes = 31 : i64, multiprocessors = 128 : i64, work_group_size = 256 : i64}, graft.inputs = [{name = "arg0", type = tensor<1x16xf32>}], graft.outputs = [{name = "out0", type = tensor<8xf32>}], graft.stage = "plan-memory", graft.version = 2 : i64} {
    gpu.module @kernels {
      gpu.func @gemm_0(%arg0: memref<16xf32>, %arg1: memref<128xf32>, %arg2: memref<8xf32>) workgroup(%arg3: memref<1152xf32, #gpu.address_space<workgroup>>, %arg4: memref<1152xf32, #gpu.address_space<workgroup>>) kernel attributes {known_block_size = array<i32: 128, 1, 1>, known_grid_size = array<i32: 1, 1, 1>} {
        %0 = gpu.thread_id x
        %1 = gpu.block_id x
        %c0 = arith.constant 0 : index
        %c16 = arith.constant 16 : index
        %2 = arith.divui %0, %c16 : index
        %3 = arith.remui %0, %c16 : index
        %cst = arith.constant 0.000000e+00 : f32
        %4 = arith.index_cast %2 : index to i32
        %c0_i32 = arith.constant 0 : i32
        %5 = arith.minui %4, %c0_i32 : i32
        %6 = arith.index_castui %5 : i32 to index
        %7 = memref.load %arg0[%3] : memref<16xf32>
        %c8 = arith.constant 8 : index
        %8 = arith.addi %2, %c8 : index
        %9 = arith.index_cast %8 : index to i32
        %10 = arith.minui %9, %c0_i32 : i32
        %11 = arith.index_castui %10 : i32 to index
        %12 = arith.addi %2, %c16 : index
        %13 = arith.index_cast %12 : index to i32
        %14 = arith.minui %13, %c0_i32 : i32
        %15 = arith.index_castui %14 : i32 to index
        %c24 = arith.constant 24 : index
        %16 = arith.addi %2, %c24 : index
        %17 = arith.index_cast %16 : index to i32
        %18 = arith.minui %17, %c0_i32 : i32
        %19 = arith.index_castui %18 : i32 to index
        %c32 = arith.constant 32 : index
        %20 = arith.remui %0, %c32 : index
        %21 = arith.index_cast %20 : index to i32
        %c7_i32 = arith.constant 7 : i32
        %22 = arith.minui %21, %c7_i32 : i32
        %23 = arith.index_castui %22 : i32 to index
        %24 = arith.divui %0, %c32 : index
        %25 = arith.muli %24, %c8 : index
        %26 = arith.addi %25, %23 : index
        %27 = memref.load %arg1[%26] : memref<128xf32>
        %28 = arith.addi %26, %c32 : index
        %29 = memref.load %arg1[%28] : memref<128xf32>
        %c64 = arith.constant 64 : index
        %30 = arith.addi %26, %c64 : index
        %31 = memref.load %arg1[%30] : memref<128xf32>
        %c96 = arith.constant 96 : index
        %32 = arith.addi %26, %c96 : index
        %33 = memref.load %arg1[%32] : memref<128xf32>
        %c-575 = arith.constant -575 : index
        %34 = arith.muli %2, %c-575 : index
        %c36 = arith.constant 36 : index
        %35 = arith.muli %0, %c36 : index
        %36 = arith.addi %35, %34 : index
        memref.store %7, %arg3[%36] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %37 = arith.addi %36, %c8 : index
        memref.store %7, %arg3[%37] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %38 = arith.addi %36, %c16 : index
        memref.store %7, %arg3[%38] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %39 = arith.addi %36, %c24 : index
        memref.store %7, %arg3[%39] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %40 = arith.divui %20, %c16 : index
        %c-31 = arith.constant -31 : index
        %41 = arith.muli %40, %c-31 : index
        %c-28 = arith.constant -28 : index
        %42 = arith.muli %24, %c-28 : index
        %c2 = arith.constant 2 : index
        %43 = arith.muli %0, %c2 : index
        %44 = arith.addi %43, %42 : index
        %45 = arith.addi %44, %41 : index
        memref.store %27, %arg4[%45] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c144 = arith.constant 144 : index
        %46 = arith.addi %45, %c144 : index
        memref.store %29, %arg4[%46] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c288 = arith.constant 288 : index
        %47 = arith.addi %45, %c288 : index
        memref.store %31, %arg4[%47] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c432 = arith.constant 432 : index
        %48 = arith.addi %45, %c432 : index
        memref.store %33, %arg4[%48] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        gpu.barrier
        %c4 = arith.constant 4 : index
        %49 = arith.muli %2, %c4 : index
        %50 = memref.load %arg3[%49] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c1 = arith.constant 1 : index
        %51 = arith.addi %49, %c1 : index
        %52 = memref.load %arg3[%51] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %53 = arith.addi %49, %c2 : index
        %54 = memref.load %arg3[%53] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c3 = arith.constant 3 : index
        %55 = arith.addi %49, %c3 : index
        %56 = memref.load %arg3[%55] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %57 = arith.muli %3, %c2 : index
        %58 = memref.load %arg4[%57] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %59 = arith.addi %57, %c1 : index
        %60 = memref.load %arg4[%59] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %61 = math.fma %50, %58, %cst : f32
        %62 = math.fma %50, %60, %cst : f32
        %63 = math.fma %52, %58, %cst : f32
        %64 = math.fma %52, %60, %cst : f32
        %65 = math.fma %54, %58, %cst : f32
        %66 = math.fma %54, %60, %cst : f32
        %67 = math.fma %56, %58, %cst : f32
        %68 = math.fma %56, %60, %cst : f32
        %69 = arith.addi %49, %c36 : index
        %70 = memref.load %arg3[%69] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c37 = arith.constant 37 : index
        %71 = arith.addi %49, %c37 : index
        %72 = memref.load %arg3[%71] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c38 = arith.constant 38 : index
        %73 = arith.addi %49, %c38 : index
        %74 = memref.load %arg3[%73] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c39 = arith.constant 39 : index
        %75 = arith.addi %49, %c39 : index
        %76 = memref.load %arg3[%75] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %77 = arith.addi %57, %c36 : index
        %78 = memref.load %arg4[%77] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %79 = arith.addi %57, %c37 : index
        %80 = memref.load %arg4[%79] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %81 = math.fma %70, %78, %61 : f32
        %82 = math.fma %70, %80, %62 : f32
        %83 = math.fma %72, %78, %63 : f32
        %84 = math.fma %72, %80, %64 : f32
        %85 = math.fma %74, %78, %65 : f32
        %86 = math.fma %74, %80, %66 : f32
        %87 = math.fma %76, %78, %67 : f32
        %88 = math.fma %76, %80, %68 : f32
        %c72 = arith.constant 72 : index
        %89 = arith.addi %49, %c72 : index
        %90 = memref.load %arg3[%89] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c73 = arith.constant 73 : index
        %91 = arith.addi %49, %c73 : index
        %92 = memref.load %arg3[%91] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c74 = arith.constant 74 : index
        %93 = arith.addi %49, %c74 : index
        %94 = memref.load %arg3[%93] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c75 = arith.constant 75 : index
        %95 = arith.addi %49, %c75 : index
        %96 = memref.load %arg3[%95] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %97 = arith.addi %57, %c72 : index
        %98 = memref.load %arg4[%97] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %99 = arith.addi %57, %c73 : index
        %100 = memref.load %arg4[%99] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %101 = math.fma %90, %98, %81 : f32
        %102 = math.fma %90, %100, %82 : f32
        %103 = math.fma %92, %98, %83 : f32
        %104 = math.fma %92, %100, %84 : f32
        %105 = math.fma %94, %98, %85 : f32
        %106 = math.fma %94, %100, %86 : f32
        %107 = math.fma %96, %98, %87 : f32
        %108 = math.fma %96, %100, %88 : f32
        %c108 = arith.constant 108 : index
        %109 = arith.addi %49, %c108 : index
        %110 = memref.load %arg3[%109] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c109 = arith.constant 109 : index
        %111 = arith.addi %49, %c109 : index
        %112 = memref.load %arg3[%111] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c110 = arith.constant 110 : index
        %113 = arith.addi %49, %c110 : index
        %114 = memref.load %arg3[%113] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c111 = arith.constant 111 : index
        %115 = arith.addi %49, %c111 : index
        %116 = memref.load %arg3[%115] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %117 = arith.addi %57, %c108 : index
        %118 = memref.load %arg4[%117] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %119 = arith.addi %57, %c109 : index
        %120 = memref.load %arg4[%119] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %121 = math.fma %110, %118, %101 : f32
        %122 = math.fma %110, %120, %102 : f32
        %123 = math.fma %112, %118, %103 : f32
        %124 = math.fma %112, %120, %104 : f32
        %125 = math.fma %114, %118, %105 : f32
        %126 = math.fma %114, %120, %106 : f32
        %127 = math.fma %116, %118, %107 : f32
        %128 = math.fma %116, %120, %108 : f32
        %129 = arith.addi %49, %c144 : index
        %130 = memref.load %arg3[%129] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c145 = arith.constant 145 : index
        %131 = arith.addi %49, %c145 : index
        %132 = memref.load %arg3[%131] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c146 = arith.constant 146 : index
        %133 = arith.addi %49, %c146 : index
        %134 = memref.load %arg3[%133] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c147 = arith.constant 147 : index
        %135 = arith.addi %49, %c147 : index
        %136 = memref.load %arg3[%135] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %137 = arith.addi %57, %c144 : index
        %138 = memref.load %arg4[%137] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %139 = arith.addi %57, %c145 : index
        %140 = memref.load %arg4[%139] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %141 = math.fma %130, %138, %121 : f32
        %142 = math.fma %130, %140, %122 : f32
        %143 = math.fma %132, %138, %123 : f32
        %144 = math.fma %132, %140, %124 : f32
        %145 = math.fma %134, %138, %125 : f32
        %146 = math.fma %134, %140, %126 : f32
        %147 = math.fma %136, %138, %127 : f32
        %148 = math.fma %136, %140, %128 : f32
        %c180 = arith.constant 180 : index
        %149 = arith.addi %49, %c180 : index
        %150 = memref.load %arg3[%149] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c181 = arith.constant 181 : index
        %151 = arith.addi %49, %c181 : index
        %152 = memref.load %arg3[%151] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c182 = arith.constant 182 : index
        %153 = arith.addi %49, %c182 : index
        %154 = memref.load %arg3[%153] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c183 = arith.constant 183 : index
        %155 = arith.addi %49, %c183 : index
        %156 = memref.load %arg3[%155] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %157 = arith.addi %57, %c180 : index
        %158 = memref.load %arg4[%157] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %159 = arith.addi %57, %c181 : index
        %160 = memref.load %arg4[%159] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %161 = math.fma %150, %158, %141 : f32
        %162 = math.fma %150, %160, %142 : f32
        %163 = math.fma %152, %158, %143 : f32
        %164 = math.fma %152, %160, %144 : f32
        %165 = math.fma %154, %158, %145 : f32
        %166 = math.fma %154, %160, %146 : f32
        %167 = math.fma %156, %158, %147 : f32
        %168 = math.fma %156, %160, %148 : f32
        %c216 = arith.constant 216 : index
        %169 = arith.addi %49, %c216 : index
        %170 = memref.load %arg3[%169] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c217 = arith.constant 217 : index
        %171 = arith.addi %49, %c217 : index
        %172 = memref.load %arg3[%171] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c218 = arith.constant 218 : index
        %173 = arith.addi %49, %c218 : index
        %174 = memref.load %arg3[%173] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c219 = arith.constant 219 : index
        %175 = arith.addi %49, %c219 : index
        %176 = memref.load %arg3[%175] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %177 = arith.addi %57, %c216 : index
        %178 = memref.load %arg4[%177] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %179 = arith.addi %57, %c217 : index
        %180 = memref.load %arg4[%179] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %181 = math.fma %170, %178, %161 : f32
        %182 = math.fma %170, %180, %162 : f32
        %183 = math.fma %172, %178, %163 : f32
        %184 = math.fma %172, %180, %164 : f32
        %185 = math.fma %174, %178, %165 : f32
        %186 = math.fma %174, %180, %166 : f32
        %187 = math.fma %176, %178, %167 : f32
        %188 = math.fma %176, %180, %168 : f32
        %c252 = arith.constant 252 : index
        %189 = arith.addi %49, %c252 : index
        %190 = memref.load %arg3[%189] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c253 = arith.constant 253 : index
        %191 = arith.addi %49, %c253 : index
        %192 = memref.load %arg3[%191] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c254 = arith.constant 254 : index
        %193 = arith.addi %49, %c254 : index
        %194 = memref.load %arg3[%193] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c255 = arith.constant 255 : index
        %195 = arith.addi %49, %c255 : index
        %196 = memref.load %arg3[%195] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %197 = arith.addi %57, %c252 : index
        %198 = memref.load %arg4[%197] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %199 = arith.addi %57, %c253 : index
        %200 = memref.load %arg4[%199] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %201 = math.fma %190, %198, %181 : f32
        %202 = math.fma %190, %200, %182 : f32
        %203 = math.fma %192, %198, %183 : f32
        %204 = math.fma %192, %200, %184 : f32
        %205 = math.fma %194, %198, %185 : f32
        %206 = math.fma %194, %200, %186 : f32
        %207 = math.fma %196, %198, %187 : f32
        %208 = math.fma %196, %200, %188 : f32
        %209 = arith.addi %49, %c288 : index
        %210 = memref.load %arg3[%209] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c289 = arith.constant 289 : index
        %211 = arith.addi %49, %c289 : index
        %212 = memref.load %arg3[%211] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c290 = arith.constant 290 : index
        %213 = arith.addi %49, %c290 : index
        %214 = memref.load %arg3[%213] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c291 = arith.constant 291 : index
        %215 = arith.addi %49, %c291 : index
        %216 = memref.load %arg3[%215] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %217 = arith.addi %57, %c288 : index
        %218 = memref.load %arg4[%217] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %219 = arith.addi %57, %c289 : index
        %220 = memref.load %arg4[%219] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %221 = math.fma %210, %218, %201 : f32
        %222 = math.fma %210, %220, %202 : f32
        %223 = math.fma %212, %218, %203 : f32
        %224 = math.fma %212, %220, %204 : f32
        %225 = math.fma %214, %218, %205 : f32
        %226 = math.fma %214, %220, %206 : f32
        %227 = math.fma %216, %218, %207 : f32
        %228 = math.fma %216, %220, %208 : f32
        %c324 = arith.constant 324 : index
        %229 = arith.addi %49, %c324 : index
        %230 = memref.load %arg3[%229] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c325 = arith.constant 325 : index
        %231 = arith.addi %49, %c325 : index
        %232 = memref.load %arg3[%231] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c326 = arith.constant 326 : index
        %233 = arith.addi %49, %c326 : index
        %234 = memref.load %arg3[%233] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c327 = arith.constant 327 : index
        %235 = arith.addi %49, %c327 : index
        %236 = memref.load %arg3[%235] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %237 = arith.addi %57, %c324 : index
        %238 = memref.load %arg4[%237] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %239 = arith.addi %57, %c325 : index
        %240 = memref.load %arg4[%239] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %241 = math.fma %230, %238, %221 : f32
        %242 = math.fma %230, %240, %222 : f32
        %243 = math.fma %232, %238, %223 : f32
        %244 = math.fma %232, %240, %224 : f32
        %245 = math.fma %234, %238, %225 : f32
        %246 = math.fma %234, %240, %226 : f32
        %247 = math.fma %236, %238, %227 : f32
        %248 = math.fma %236, %240, %228 : f32
        %c360 = arith.constant 360 : index
        %249 = arith.addi %49, %c360 : index
        %250 = memref.load %arg3[%249] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c361 = arith.constant 361 : index
        %251 = arith.addi %49, %c361 : index
        %252 = memref.load %arg3[%251] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c362 = arith.constant 362 : index
        %253 = arith.addi %49, %c362 : index
        %254 = memref.load %arg3[%253] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c363 = arith.constant 363 : index
        %255 = arith.addi %49, %c363 : index
        %256 = memref.load %arg3[%255] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %257 = arith.addi %57, %c360 : index
        %258 = memref.load %arg4[%257] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %259 = arith.addi %57, %c361 : index
        %260 = memref.load %arg4[%259] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %261 = math.fma %250, %258, %241 : f32
        %262 = math.fma %250, %260, %242 : f32
        %263 = math.fma %252, %258, %243 : f32
        %264 = math.fma %252, %260, %244 : f32
        %265 = math.fma %254, %258, %245 : f32
        %266 = math.fma %254, %260, %246 : f32
        %267 = math.fma %256, %258, %247 : f32
        %268 = math.fma %256, %260, %248 : f32
        %c396 = arith.constant 396 : index
        %269 = arith.addi %49, %c396 : index
        %270 = memref.load %arg3[%269] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c397 = arith.constant 397 : index
        %271 = arith.addi %49, %c397 : index
        %272 = memref.load %arg3[%271] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c398 = arith.constant 398 : index
        %273 = arith.addi %49, %c398 : index
        %274 = memref.load %arg3[%273] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c399 = arith.constant 399 : index
        %275 = arith.addi %49, %c399 : index
        %276 = memref.load %arg3[%275] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %277 = arith.addi %57, %c396 : index
        %278 = memref.load %arg4[%277] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %279 = arith.addi %57, %c397 : index
        %280 = memref.load %arg4[%279] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %281 = math.fma %270, %278, %261 : f32
        %282 = math.fma %270, %280, %262 : f32
        %283 = math.fma %272, %278, %263 : f32
        %284 = math.fma %272, %280, %264 : f32
        %285 = math.fma %274, %278, %265 : f32
        %286 = math.fma %274, %280, %266 : f32
        %287 = math.fma %276, %278, %267 : f32
        %288 = math.fma %276, %280, %268 : f32
        %289 = arith.addi %49, %c432 : index
        %290 = memref.load %arg3[%289] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c433 = arith.constant 433 : index
        %291 = arith.addi %49, %c433 : index
        %292 = memref.load %arg3[%291] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c434 = arith.constant 434 : index
        %293 = arith.addi %49, %c434 : index
        %294 = memref.load %arg3[%293] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c435 = arith.constant 435 : index
        %295 = arith.addi %49, %c435 : index
        %296 = memref.load %arg3[%295] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %297 = arith.addi %57, %c432 : index
        %298 = memref.load %arg4[%297] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %299 = arith.addi %57, %c433 : index
        %300 = memref.load %arg4[%299] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %301 = math.fma %290, %298, %281 : f32
        %302 = math.fma %290, %300, %282 : f32
        %303 = math.fma %292, %298, %283 : f32
        %304 = math.fma %292, %300, %284 : f32
        %305 = math.fma %294, %298, %285 : f32
        %306 = math.fma %294, %300, %286 : f32
        %307 = math.fma %296, %298, %287 : f32
        %308 = math.fma %296, %300, %288 : f32
        %c468 = arith.constant 468 : index
        %309 = arith.addi %49, %c468 : index
        %310 = memref.load %arg3[%309] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c469 = arith.constant 469 : index
        %311 = arith.addi %49, %c469 : index
        %312 = memref.load %arg3[%311] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c470 = arith.constant 470 : index
        %313 = arith.addi %49, %c470 : index
        %314 = memref.load %arg3[%313] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c471 = arith.constant 471 : index
        %315 = arith.addi %49, %c471 : index
        %316 = memref.load %arg3[%315] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %317 = arith.addi %57, %c468 : index
        %318 = memref.load %arg4[%317] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %319 = arith.addi %57, %c469 : index
        %320 = memref.load %arg4[%319] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %321 = math.fma %310, %318, %301 : f32
        %322 = math.fma %310, %320, %302 : f32
        %323 = math.fma %312, %318, %303 : f32
        %324 = math.fma %312, %320, %304 : f32
        %325 = math.fma %314, %318, %305 : f32
        %326 = math.fma %314, %320, %306 : f32
        %327 = math.fma %316, %318, %307 : f32
        %328 = math.fma %316, %320, %308 : f32
        %c504 = arith.constant 504 : index
        %329 = arith.addi %49, %c504 : index
        %330 = memref.load %arg3[%329] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c505 = arith.constant 505 : index
        %331 = arith.addi %49, %c505 : index
        %332 = memref.load %arg3[%331] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c506 = arith.constant 506 : index
        %333 = arith.addi %49, %c506 : index
        %334 = memref.load %arg3[%333] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c507 = arith.constant 507 : index
        %335 = arith.addi %49, %c507 : index
        %336 = memref.load %arg3[%335] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %337 = arith.addi %57, %c504 : index
        %338 = memref.load %arg4[%337] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %339 = arith.addi %57, %c505 : index
        %340 = memref.load %arg4[%339] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %341 = math.fma %330, %338, %321 : f32
        %342 = math.fma %330, %340, %322 : f32
        %343 = math.fma %332, %338, %323 : f32
        %344 = math.fma %332, %340, %324 : f32
        %345 = math.fma %334, %338, %325 : f32
        %346 = math.fma %334, %340, %326 : f32
        %347 = math.fma %336, %338, %327 : f32
        %348 = math.fma %336, %340, %328 : f32
        %c540 = arith.constant 540 : index
        %349 = arith.addi %49, %c540 : index
        %350 = memref.load %arg3[%349] {alignment = 16 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c541 = arith.constant 541 : index
        %351 = arith.addi %49, %c541 : index
        %352 = memref.load %arg3[%351] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c542 = arith.constant 542 : index
        %353 = arith.addi %49, %c542 : index
        %354 = memref.load %arg3[%353] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %c543 = arith.constant 543 : index
        %355 = arith.addi %49, %c543 : index
        %356 = memref.load %arg3[%355] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %357 = arith.addi %57, %c540 : index
        %358 = memref.load %arg4[%357] {alignment = 8 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %359 = arith.addi %57, %c541 : index
        %360 = memref.load %arg4[%359] {alignment = 4 : i64} : memref<1152xf32, #gpu.address_space<workgroup>>
        %361 = math.fma %350, %358, %341 : f32
        %362 = math.fma %350, %360, %342 : f32
        %363 = math.fma %352, %358, %343 : f32
        %364 = math.fma %352, %360, %344 : f32
        %365 = math.fma %354, %358, %345 : f32
        %366 = math.fma %354, %360, %346 : f32
        %367 = math.fma %356, %358, %347 : f32
        %368 = math.fma %356, %360, %348 : f32
        %369 = arith.index_cast %3 : index to i32
        %c8_i32 = arith.constant 8 : i32
        %370 = arith.cmpi ult, %369, %c8_i32 : i32
        %371 = arith.index_cast %49 : index to i32
        %c1_i32 = arith.constant 1 : i32
        %372 = arith.cmpi ult, %371, %c1_i32 : i32
        %373 = arith.cmpf ogt, %cst, %361 : f32
        %374 = arith.select %373, %cst, %361 : f32
        %375 = arith.mulf %374, %374 : f32
        scf.if %370 {
          scf.if %372 {
            memref.store %375, %arg2[%3] : memref<8xf32>
          }
        }
        gpu.return
      } loc(fused["dense", "square", "flat", "clip"])
    }
    memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64}
    func.func @main(%arg0: memref<1x16xf32>, %arg1: memref<8xf32>) {
      %0 = memref.get_global @constant : memref<16x8xf32>
      %c1 = arith.constant 1 : index loc(fused["dense", "square", "flat", "clip"])
      %c128 = arith.constant 128 : index loc(fused["dense", "square", "flat", "clip"])
      %1 = mem.view %arg0 {dtype = f32, shape = [16]} : (memref<1x16xf32>) -> memref<16xf32> loc(fused["dense", "square", "flat", "clip"])
      %2 = mem.view %0 {dtype = f32, shape = [128]} : (memref<16x8xf32>) -> memref<128xf32> loc(fused["dense", "square", "flat", "clip"])
      gpu.launch_func @kernels::@gemm_0 blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1) args(%1 : memref<16xf32>, %2 : memref<128xf32>, %arg1 : memref<8xf32>) loc(fused["dense", "square", "flat", "clip"])
      return
    }
  }
}
