module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<?x16xf32, {sizes = ["batch"]}>}], graft.memory = {workspace = [["clip", 0, 2048, 0, 1, ""], ["clip (scratch)", 2048, 1024, 0, 0, ""]]}, graft.outputs = [{name = "y", type = tensor<?xf32, {sizes = ["kept"]}>}], graft.placement = [{name = "dense", op = "nn.matmul"}, {name = "clip", op = "nn.relu"}, {name = "flat", op = "nn.reshape"}, {name = "line 13", op = "mem.view"}, {name = "square", op = "nn.mul"}], graft.stage = "plan-memory", graft.target = "{\22kind\22: \22composite\22, \22host\22: {\22kind\22: \22llvm\22}, \22devices\22: []}", graft.threads = 2 : i64, graft.version = 2 : i64} {
  mem.pool {alignment = 64 : i64, lower_bound = 3072 : i64, size = "32 * batch + 1056", sym_name = "workspace"} : () -> ()
  memref.global "private" constant @constant : memref<16x8xf32> = dense_resource<graft_9f39e21c35f35c14b2c64ef71b1f4f0c> {alignment = 64 : i64} loc(fused["dense", "flat", "clip"])
  func.func @main(%arg0: memref<?x16xf32, {sizes = ["batch"]}>, %arg1: memref<?xf32, {sizes = ["8 * batch"]}>) {
    %0 = memref.get_global @constant : memref<16x8xf32> loc(fused["dense", "flat", "clip"])
    %1 = mem.place {offset = 0 : i64, pool = @workspace} : () -> memref<?xf32, {sizes = ["8 * batch"]}> loc(fused["dense", "flat", "clip"])
    %2 = mem.place {offset = "64 * ((batch + 1) // 2)", pool = @workspace} : () -> memref<1024xi8> loc(fused["dense", "flat", "clip"])
    rt.launch %arg0, %0, %1, %2 {callee = @matmul_relu, outs = 1 : i64, scratch = 512 : i64, sizes = ["batch"], tasks = "(14 * (((batch + 13) // 14 + (batch + 83) // 84 - 1) // ((batch + 83) // 84)) + batch - 1) // (14 * (((batch + 13) // 14 + (batch + 83) // 84 - 1) // ((batch + 83) // 84)))", useful_threads = "max((49 * batch) // 12500, 1)", work = "264 * batch"} : (memref<?x16xf32, {sizes = ["batch"]}>, memref<16x8xf32>, memref<?xf32, {sizes = ["8 * batch"]}>, memref<1024xi8>) -> () loc(fused["dense", "flat", "clip"])
    %3 = size.number {size = "8 * batch"} : () -> index
    size.define %3 {dimension = "kept", most = "8 * batch"} : (index) -> ()
    %4 = mem.view %1 {shape = ["kept"]} : (memref<?xf32, {sizes = ["8 * batch"]}>) -> memref<?xf32, {sizes = ["kept"]}>
    %5 = mem.view %arg1 {shape = ["kept"]} : (memref<?xf32, {sizes = ["8 * batch"]}>) -> memref<?xf32, {sizes = ["kept"]}> loc("square")
    rt.launch %4, %5 {callee = @mul, outs = 1 : i64, overwrites = [0], sizes = ["kept"], tasks = "(kept + 7) // 8", useful_threads = "max((17 * kept) // 100000, 1)", work = "kept"} : (memref<?xf32, {sizes = ["kept"]}>, memref<?xf32, {sizes = ["kept"]}>) -> () loc("square")
    return
  }
  func.func private @matmul_relu(%arg0: memref<?xf32>, %arg1: memref<128xf32>, %arg2: memref<?xf32>, %arg3: memref<512xi8>, %arg4: index, %arg5: index, %arg6: index) {
    %c0 = arith.constant 0 : index
    %0 = memref.view %arg3[%c0][] : memref<512xi8> to memref<1xi64>
    %c1 = arith.constant 1 : index
    %c13 = arith.constant 13 : index
    %1 = arith.addi %arg4, %c13 : index
    %c14 = arith.constant 14 : index
    %2 = arith.floordivsi %1, %c14 : index
    %c83 = arith.constant 83 : index
    %3 = arith.addi %arg4, %c83 : index
    %c84 = arith.constant 84 : index
    %4 = arith.floordivsi %3, %c84 : index
    %5 = arith.addi %2, %4 : index
    %c-1 = arith.constant -1 : index
    %6 = arith.addi %5, %c-1 : index
    %c0_0 = arith.constant 0 : index
    %c1_0 = arith.constant 1 : index
    %7 = arith.cmpi eq, %4, %c0_0 : index
    %8 = arith.select %7, %c1_0, %4 : index
    %9 = arith.floordivsi %6, %8 : index
    %10 = arith.select %7, %c0_0, %9 : index
    %11 = arith.addi %arg4, %c-1 : index
    %12 = arith.muli %10, %c14 : index
    %c112 = arith.constant 112 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c24 = arith.constant 24 : index
    %c32 = arith.constant 32 : index
    %c40 = arith.constant 40 : index
    %c48 = arith.constant 48 : index
    %c56 = arith.constant 56 : index
    %c64 = arith.constant 64 : index
    %c72 = arith.constant 72 : index
    %c80 = arith.constant 80 : index
    %c88 = arith.constant 88 : index
    %c96 = arith.constant 96 : index
    %c104 = arith.constant 104 : index
    %cst = arith.constant 0.000000e+00 : f32
    %13 = vector.broadcast %cst : f32 to vector<8xf32>
    %c4 = arith.constant 4 : index
    %c127 = arith.constant 127 : index
    %c128 = arith.constant 128 : index
    %c2 = arith.constant 2 : index
    %c224 = arith.constant 224 : index
    %c144 = arith.constant 144 : index
    %c160 = arith.constant 160 : index
    %c176 = arith.constant 176 : index
    %c192 = arith.constant 192 : index
    %c208 = arith.constant 208 : index
    %c17 = arith.constant 17 : index
    %c33 = arith.constant 33 : index
    %c49 = arith.constant 49 : index
    %c65 = arith.constant 65 : index
    %c81 = arith.constant 81 : index
    %c97 = arith.constant 97 : index
    %c113 = arith.constant 113 : index
    %c129 = arith.constant 129 : index
    %c145 = arith.constant 145 : index
    %c161 = arith.constant 161 : index
    %c177 = arith.constant 177 : index
    %c193 = arith.constant 193 : index
    %c209 = arith.constant 209 : index
    %c18 = arith.constant 18 : index
    %c34 = arith.constant 34 : index
    %c50 = arith.constant 50 : index
    %c66 = arith.constant 66 : index
    %c82 = arith.constant 82 : index
    %c98 = arith.constant 98 : index
    %c114 = arith.constant 114 : index
    %c130 = arith.constant 130 : index
    %c146 = arith.constant 146 : index
    %c162 = arith.constant 162 : index
    %c178 = arith.constant 178 : index
    %c194 = arith.constant 194 : index
    %c210 = arith.constant 210 : index
    %c3 = arith.constant 3 : index
    %c19 = arith.constant 19 : index
    %c35 = arith.constant 35 : index
    %c51 = arith.constant 51 : index
    %c67 = arith.constant 67 : index
    %c99 = arith.constant 99 : index
    %c115 = arith.constant 115 : index
    %c131 = arith.constant 131 : index
    %c147 = arith.constant 147 : index
    %c163 = arith.constant 163 : index
    %c179 = arith.constant 179 : index
    %c195 = arith.constant 195 : index
    %c211 = arith.constant 211 : index
    %c-14 = arith.constant -14 : index
    %c5 = arith.constant 5 : index
    %c6 = arith.constant 6 : index
    %c7 = arith.constant 7 : index
    %c9 = arith.constant 9 : index
    %c10 = arith.constant 10 : index
    %c11 = arith.constant 11 : index
    %14 = memref.view %arg3[%c64][] : memref<512xi8> to memref<104xf32>
    scf.for %arg7 = %arg5 to %arg6 step %c1 {
      %15 = arith.muli %arg7, %10 : index
      %16 = arith.muli %15, %c14 : index
      %17 = arith.minsi %16, %11 : index
      %18 = arith.muli %17, %c-1 : index
      %19 = arith.addi %18, %arg4 : index
      %20 = arith.minsi %19, %12 : index
      %21 = arith.floordivsi %20, %c14 : index
      %22 = arith.muli %17, %c8 : index
      %23 = arith.addi %20, %c13 : index
      %24 = arith.floordivsi %23, %c14 : index
      %25 = arith.muli %24, %c4 : index
      %26 = arith.addi %25, %c127 : index
      %c0_1 = arith.constant 0 : index
      %c1_1 = arith.constant 1 : index
      %27 = arith.cmpi eq, %25, %c0_1 : index
      %28 = arith.select %27, %c1_1, %25 : index
      %29 = arith.floordivsi %26, %28 : index
      %30 = arith.select %27, %c0_1, %29 : index
      %31 = arith.floordivsi %30, %c2 : index
      %32 = arith.addi %31, %c128 : index
      %33 = arith.muli %17, %c16 : index
      scf.for %arg8 = %c0 to %21 step %c1 {
        %34 = arith.muli %arg8, %c112 : index
        %35 = arith.addi %22, %34 : index
        memref.prefetch %arg2[%35], write, locality<3>, data : memref<?xf32>
        %36 = arith.addi %35, %c8 : index
        memref.prefetch %arg2[%36], write, locality<3>, data : memref<?xf32>
        %37 = arith.addi %35, %c16 : index
        memref.prefetch %arg2[%37], write, locality<3>, data : memref<?xf32>
        %38 = arith.addi %35, %c24 : index
        memref.prefetch %arg2[%38], write, locality<3>, data : memref<?xf32>
        %39 = arith.addi %35, %c32 : index
        memref.prefetch %arg2[%39], write, locality<3>, data : memref<?xf32>
        %40 = arith.addi %35, %c40 : index
        memref.prefetch %arg2[%40], write, locality<3>, data : memref<?xf32>
        %41 = arith.addi %35, %c48 : index
        memref.prefetch %arg2[%41], write, locality<3>, data : memref<?xf32>
        %42 = arith.addi %35, %c56 : index
        memref.prefetch %arg2[%42], write, locality<3>, data : memref<?xf32>
        %43 = arith.addi %35, %c64 : index
        memref.prefetch %arg2[%43], write, locality<3>, data : memref<?xf32>
        %44 = arith.addi %35, %c72 : index
        memref.prefetch %arg2[%44], write, locality<3>, data : memref<?xf32>
        %45 = arith.addi %35, %c80 : index
        memref.prefetch %arg2[%45], write, locality<3>, data : memref<?xf32>
        %46 = arith.addi %35, %c88 : index
        memref.prefetch %arg2[%46], write, locality<3>, data : memref<?xf32>
        %47 = arith.addi %35, %c96 : index
        memref.prefetch %arg2[%47], write, locality<3>, data : memref<?xf32>
        %48 = arith.addi %35, %c104 : index
        memref.prefetch %arg2[%48], write, locality<3>, data : memref<?xf32>
        %49 = arith.muli %arg8, %30 : index
        %50 = arith.muli %49, %c4 : index
        %51 = arith.muli %arg8, %c224 : index
        %52 = arith.addi %33, %51 : index
        %53:14 = scf.for %arg9 = %c0 to %c4 step %c1 iter_args(%arg10 = %13, %arg11 = %13, %arg12 = %13, %arg13 = %13, %arg14 = %13, %arg15 = %13, %arg16 = %13, %arg17 = %13, %arg18 = %13, %arg19 = %13, %arg20 = %13, %arg21 = %13, %arg22 = %13, %arg23 = %13) -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>) {
          %54 = arith.muli %arg9, %30 : index
          %55 = arith.addi %50, %54 : index
          %56 = arith.addi %55, %c128 : index
          memref.prefetch %arg1[%56], read, locality<2>, data : memref<128xf32>
          %57 = arith.addi %55, %32 : index
          memref.prefetch %arg1[%57], read, locality<2>, data : memref<128xf32>
          %58 = arith.muli %arg9, %c4 : index
          %59 = arith.addi %52, %58 : index
          %60 = memref.load %arg0[%59] : memref<?xf32>
          %61 = arith.muli %arg9, %c32 : index
          %62 = vector.load %arg1[%61] : memref<128xf32>, vector<8xf32>
          %63 = vector.broadcast %60 : f32 to vector<8xf32>
          %64 = math.fma %63, %62, %arg10 : vector<8xf32>
          %65 = arith.addi %59, %c16 : index
          %66 = memref.load %arg0[%65] : memref<?xf32>
          %67 = vector.broadcast %66 : f32 to vector<8xf32>
          %68 = math.fma %67, %62, %arg11 : vector<8xf32>
          %69 = arith.addi %59, %c32 : index
          %70 = memref.load %arg0[%69] : memref<?xf32>
          %71 = vector.broadcast %70 : f32 to vector<8xf32>
          %72 = math.fma %71, %62, %arg12 : vector<8xf32>
          %73 = arith.addi %59, %c48 : index
          %74 = memref.load %arg0[%73] : memref<?xf32>
          %75 = vector.broadcast %74 : f32 to vector<8xf32>
          %76 = math.fma %75, %62, %arg13 : vector<8xf32>
          %77 = arith.addi %59, %c64 : index
          %78 = memref.load %arg0[%77] : memref<?xf32>
          %79 = vector.broadcast %78 : f32 to vector<8xf32>
          %80 = math.fma %79, %62, %arg14 : vector<8xf32>
          %81 = arith.addi %59, %c80 : index
          %82 = memref.load %arg0[%81] : memref<?xf32>
          %83 = vector.broadcast %82 : f32 to vector<8xf32>
          %84 = math.fma %83, %62, %arg15 : vector<8xf32>
          %85 = arith.addi %59, %c96 : index
          %86 = memref.load %arg0[%85] : memref<?xf32>
          %87 = vector.broadcast %86 : f32 to vector<8xf32>
          %88 = math.fma %87, %62, %arg16 : vector<8xf32>
          %89 = arith.addi %59, %c112 : index
          %90 = memref.load %arg0[%89] : memref<?xf32>
          %91 = vector.broadcast %90 : f32 to vector<8xf32>
          %92 = math.fma %91, %62, %arg17 : vector<8xf32>
          %93 = arith.addi %59, %c128 : index
          %94 = memref.load %arg0[%93] : memref<?xf32>
          %95 = vector.broadcast %94 : f32 to vector<8xf32>
          %96 = math.fma %95, %62, %arg18 : vector<8xf32>
          %97 = arith.addi %59, %c144 : index
          %98 = memref.load %arg0[%97] : memref<?xf32>
          %99 = vector.broadcast %98 : f32 to vector<8xf32>
          %100 = math.fma %99, %62, %arg19 : vector<8xf32>
          %101 = arith.addi %59, %c160 : index
          %102 = memref.load %arg0[%101] : memref<?xf32>
          %103 = vector.broadcast %102 : f32 to vector<8xf32>
          %104 = math.fma %103, %62, %arg20 : vector<8xf32>
          %105 = arith.addi %59, %c176 : index
          %106 = memref.load %arg0[%105] : memref<?xf32>
          %107 = vector.broadcast %106 : f32 to vector<8xf32>
          %108 = math.fma %107, %62, %arg21 : vector<8xf32>
          %109 = arith.addi %59, %c192 : index
          %110 = memref.load %arg0[%109] : memref<?xf32>
          %111 = vector.broadcast %110 : f32 to vector<8xf32>
          %112 = math.fma %111, %62, %arg22 : vector<8xf32>
          %113 = arith.addi %59, %c208 : index
          %114 = memref.load %arg0[%113] : memref<?xf32>
          %115 = vector.broadcast %114 : f32 to vector<8xf32>
          %116 = math.fma %115, %62, %arg23 : vector<8xf32>
          %117 = arith.addi %59, %c1 : index
          %118 = memref.load %arg0[%117] : memref<?xf32>
          %119 = arith.addi %61, %c8 : index
          %120 = vector.load %arg1[%119] : memref<128xf32>, vector<8xf32>
          %121 = vector.broadcast %118 : f32 to vector<8xf32>
          %122 = math.fma %121, %120, %64 : vector<8xf32>
          %123 = arith.addi %59, %c17 : index
          %124 = memref.load %arg0[%123] : memref<?xf32>
          %125 = vector.broadcast %124 : f32 to vector<8xf32>
          %126 = math.fma %125, %120, %68 : vector<8xf32>
          %127 = arith.addi %59, %c33 : index
          %128 = memref.load %arg0[%127] : memref<?xf32>
          %129 = vector.broadcast %128 : f32 to vector<8xf32>
          %130 = math.fma %129, %120, %72 : vector<8xf32>
          %131 = arith.addi %59, %c49 : index
          %132 = memref.load %arg0[%131] : memref<?xf32>
          %133 = vector.broadcast %132 : f32 to vector<8xf32>
          %134 = math.fma %133, %120, %76 : vector<8xf32>
          %135 = arith.addi %59, %c65 : index
          %136 = memref.load %arg0[%135] : memref<?xf32>
          %137 = vector.broadcast %136 : f32 to vector<8xf32>
          %138 = math.fma %137, %120, %80 : vector<8xf32>
          %139 = arith.addi %59, %c81 : index
          %140 = memref.load %arg0[%139] : memref<?xf32>
          %141 = vector.broadcast %140 : f32 to vector<8xf32>
          %142 = math.fma %141, %120, %84 : vector<8xf32>
          %143 = arith.addi %59, %c97 : index
          %144 = memref.load %arg0[%143] : memref<?xf32>
          %145 = vector.broadcast %144 : f32 to vector<8xf32>
          %146 = math.fma %145, %120, %88 : vector<8xf32>
          %147 = arith.addi %59, %c113 : index
          %148 = memref.load %arg0[%147] : memref<?xf32>
          %149 = vector.broadcast %148 : f32 to vector<8xf32>
          %150 = math.fma %149, %120, %92 : vector<8xf32>
          %151 = arith.addi %59, %c129 : index
          %152 = memref.load %arg0[%151] : memref<?xf32>
          %153 = vector.broadcast %152 : f32 to vector<8xf32>
          %154 = math.fma %153, %120, %96 : vector<8xf32>
          %155 = arith.addi %59, %c145 : index
          %156 = memref.load %arg0[%155] : memref<?xf32>
          %157 = vector.broadcast %156 : f32 to vector<8xf32>
          %158 = math.fma %157, %120, %100 : vector<8xf32>
          %159 = arith.addi %59, %c161 : index
          %160 = memref.load %arg0[%159] : memref<?xf32>
          %161 = vector.broadcast %160 : f32 to vector<8xf32>
          %162 = math.fma %161, %120, %104 : vector<8xf32>
          %163 = arith.addi %59, %c177 : index
          %164 = memref.load %arg0[%163] : memref<?xf32>
          %165 = vector.broadcast %164 : f32 to vector<8xf32>
          %166 = math.fma %165, %120, %108 : vector<8xf32>
          %167 = arith.addi %59, %c193 : index
          %168 = memref.load %arg0[%167] : memref<?xf32>
          %169 = vector.broadcast %168 : f32 to vector<8xf32>
          %170 = math.fma %169, %120, %112 : vector<8xf32>
          %171 = arith.addi %59, %c209 : index
          %172 = memref.load %arg0[%171] : memref<?xf32>
          %173 = vector.broadcast %172 : f32 to vector<8xf32>
          %174 = math.fma %173, %120, %116 : vector<8xf32>
          %175 = arith.addi %59, %c2 : index
          %176 = memref.load %arg0[%175] : memref<?xf32>
          %177 = arith.addi %61, %c16 : index
          %178 = vector.load %arg1[%177] : memref<128xf32>, vector<8xf32>
          %179 = vector.broadcast %176 : f32 to vector<8xf32>
          %180 = math.fma %179, %178, %122 : vector<8xf32>
          %181 = arith.addi %59, %c18 : index
          %182 = memref.load %arg0[%181] : memref<?xf32>
          %183 = vector.broadcast %182 : f32 to vector<8xf32>
          %184 = math.fma %183, %178, %126 : vector<8xf32>
          %185 = arith.addi %59, %c34 : index
          %186 = memref.load %arg0[%185] : memref<?xf32>
          %187 = vector.broadcast %186 : f32 to vector<8xf32>
          %188 = math.fma %187, %178, %130 : vector<8xf32>
          %189 = arith.addi %59, %c50 : index
          %190 = memref.load %arg0[%189] : memref<?xf32>
          %191 = vector.broadcast %190 : f32 to vector<8xf32>
          %192 = math.fma %191, %178, %134 : vector<8xf32>
          %193 = arith.addi %59, %c66 : index
          %194 = memref.load %arg0[%193] : memref<?xf32>
          %195 = vector.broadcast %194 : f32 to vector<8xf32>
          %196 = math.fma %195, %178, %138 : vector<8xf32>
          %197 = arith.addi %59, %c82 : index
          %198 = memref.load %arg0[%197] : memref<?xf32>
          %199 = vector.broadcast %198 : f32 to vector<8xf32>
          %200 = math.fma %199, %178, %142 : vector<8xf32>
          %201 = arith.addi %59, %c98 : index
          %202 = memref.load %arg0[%201] : memref<?xf32>
          %203 = vector.broadcast %202 : f32 to vector<8xf32>
          %204 = math.fma %203, %178, %146 : vector<8xf32>
          %205 = arith.addi %59, %c114 : index
          %206 = memref.load %arg0[%205] : memref<?xf32>
          %207 = vector.broadcast %206 : f32 to vector<8xf32>
          %208 = math.fma %207, %178, %150 : vector<8xf32>
          %209 = arith.addi %59, %c130 : index
          %210 = memref.load %arg0[%209] : memref<?xf32>
          %211 = vector.broadcast %210 : f32 to vector<8xf32>
          %212 = math.fma %211, %178, %154 : vector<8xf32>
          %213 = arith.addi %59, %c146 : index
          %214 = memref.load %arg0[%213] : memref<?xf32>
          %215 = vector.broadcast %214 : f32 to vector<8xf32>
          %216 = math.fma %215, %178, %158 : vector<8xf32>
          %217 = arith.addi %59, %c162 : index
          %218 = memref.load %arg0[%217] : memref<?xf32>
          %219 = vector.broadcast %218 : f32 to vector<8xf32>
          %220 = math.fma %219, %178, %162 : vector<8xf32>
          %221 = arith.addi %59, %c178 : index
          %222 = memref.load %arg0[%221] : memref<?xf32>
          %223 = vector.broadcast %222 : f32 to vector<8xf32>
          %224 = math.fma %223, %178, %166 : vector<8xf32>
          %225 = arith.addi %59, %c194 : index
          %226 = memref.load %arg0[%225] : memref<?xf32>
          %227 = vector.broadcast %226 : f32 to vector<8xf32>
          %228 = math.fma %227, %178, %170 : vector<8xf32>
          %229 = arith.addi %59, %c210 : index
          %230 = memref.load %arg0[%229] : memref<?xf32>
          %231 = vector.broadcast %230 : f32 to vector<8xf32>
          %232 = math.fma %231, %178, %174 : vector<8xf32>
          %233 = arith.addi %59, %c3 : index
          %234 = memref.load %arg0[%233] : memref<?xf32>
          %235 = arith.addi %61, %c24 : index
          %236 = vector.load %arg1[%235] : memref<128xf32>, vector<8xf32>
          %237 = vector.broadcast %234 : f32 to vector<8xf32>
          %238 = math.fma %237, %236, %180 : vector<8xf32>
          %239 = arith.addi %59, %c19 : index
          %240 = memref.load %arg0[%239] : memref<?xf32>
          %241 = vector.broadcast %240 : f32 to vector<8xf32>
          %242 = math.fma %241, %236, %184 : vector<8xf32>
          %243 = arith.addi %59, %c35 : index
          %244 = memref.load %arg0[%243] : memref<?xf32>
          %245 = vector.broadcast %244 : f32 to vector<8xf32>
          %246 = math.fma %245, %236, %188 : vector<8xf32>
          %247 = arith.addi %59, %c51 : index
          %248 = memref.load %arg0[%247] : memref<?xf32>
          %249 = vector.broadcast %248 : f32 to vector<8xf32>
          %250 = math.fma %249, %236, %192 : vector<8xf32>
          %251 = arith.addi %59, %c67 : index
          %252 = memref.load %arg0[%251] : memref<?xf32>
          %253 = vector.broadcast %252 : f32 to vector<8xf32>
          %254 = math.fma %253, %236, %196 : vector<8xf32>
          %255 = arith.addi %59, %c83 : index
          %256 = memref.load %arg0[%255] : memref<?xf32>
          %257 = vector.broadcast %256 : f32 to vector<8xf32>
          %258 = math.fma %257, %236, %200 : vector<8xf32>
          %259 = arith.addi %59, %c99 : index
          %260 = memref.load %arg0[%259] : memref<?xf32>
          %261 = vector.broadcast %260 : f32 to vector<8xf32>
          %262 = math.fma %261, %236, %204 : vector<8xf32>
          %263 = arith.addi %59, %c115 : index
          %264 = memref.load %arg0[%263] : memref<?xf32>
          %265 = vector.broadcast %264 : f32 to vector<8xf32>
          %266 = math.fma %265, %236, %208 : vector<8xf32>
          %267 = arith.addi %59, %c131 : index
          %268 = memref.load %arg0[%267] : memref<?xf32>
          %269 = vector.broadcast %268 : f32 to vector<8xf32>
          %270 = math.fma %269, %236, %212 : vector<8xf32>
          %271 = arith.addi %59, %c147 : index
          %272 = memref.load %arg0[%271] : memref<?xf32>
          %273 = vector.broadcast %272 : f32 to vector<8xf32>
          %274 = math.fma %273, %236, %216 : vector<8xf32>
          %275 = arith.addi %59, %c163 : index
          %276 = memref.load %arg0[%275] : memref<?xf32>
          %277 = vector.broadcast %276 : f32 to vector<8xf32>
          %278 = math.fma %277, %236, %220 : vector<8xf32>
          %279 = arith.addi %59, %c179 : index
          %280 = memref.load %arg0[%279] : memref<?xf32>
          %281 = vector.broadcast %280 : f32 to vector<8xf32>
          %282 = math.fma %281, %236, %224 : vector<8xf32>
          %283 = arith.addi %59, %c195 : index
          %284 = memref.load %arg0[%283] : memref<?xf32>
          %285 = vector.broadcast %284 : f32 to vector<8xf32>
          %286 = math.fma %285, %236, %228 : vector<8xf32>
          %287 = arith.addi %59, %c211 : index
          %288 = memref.load %arg0[%287] : memref<?xf32>
          %289 = vector.broadcast %288 : f32 to vector<8xf32>
          %290 = math.fma %289, %236, %232 : vector<8xf32>
          scf.yield %238, %242, %246, %250, %254, %258, %262, %266, %270, %274, %278, %282, %286, %290 : vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>
        }
        %291 = arith.cmpf ogt, %13, %53#0 : vector<8xf32>
        %292 = arith.select %291, %13, %53#0 : vector<8xi1>, vector<8xf32>
        vector.store %292, %arg2[%35] : memref<?xf32>, vector<8xf32>
        %293 = arith.cmpf ogt, %13, %53#1 : vector<8xf32>
        %294 = arith.select %293, %13, %53#1 : vector<8xi1>, vector<8xf32>
        %295 = arith.addi %35, %c8 : index
        vector.store %294, %arg2[%295] : memref<?xf32>, vector<8xf32>
        %296 = arith.cmpf ogt, %13, %53#2 : vector<8xf32>
        %297 = arith.select %296, %13, %53#2 : vector<8xi1>, vector<8xf32>
        %298 = arith.addi %35, %c16 : index
        vector.store %297, %arg2[%298] : memref<?xf32>, vector<8xf32>
        %299 = arith.cmpf ogt, %13, %53#3 : vector<8xf32>
        %300 = arith.select %299, %13, %53#3 : vector<8xi1>, vector<8xf32>
        %301 = arith.addi %35, %c24 : index
        vector.store %300, %arg2[%301] : memref<?xf32>, vector<8xf32>
        %302 = arith.cmpf ogt, %13, %53#4 : vector<8xf32>
        %303 = arith.select %302, %13, %53#4 : vector<8xi1>, vector<8xf32>
        %304 = arith.addi %35, %c32 : index
        vector.store %303, %arg2[%304] : memref<?xf32>, vector<8xf32>
        %305 = arith.cmpf ogt, %13, %53#5 : vector<8xf32>
        %306 = arith.select %305, %13, %53#5 : vector<8xi1>, vector<8xf32>
        %307 = arith.addi %35, %c40 : index
        vector.store %306, %arg2[%307] : memref<?xf32>, vector<8xf32>
        %308 = arith.cmpf ogt, %13, %53#6 : vector<8xf32>
        %309 = arith.select %308, %13, %53#6 : vector<8xi1>, vector<8xf32>
        %310 = arith.addi %35, %c48 : index
        vector.store %309, %arg2[%310] : memref<?xf32>, vector<8xf32>
        %311 = arith.cmpf ogt, %13, %53#7 : vector<8xf32>
        %312 = arith.select %311, %13, %53#7 : vector<8xi1>, vector<8xf32>
        %313 = arith.addi %35, %c56 : index
        vector.store %312, %arg2[%313] : memref<?xf32>, vector<8xf32>
        %314 = arith.cmpf ogt, %13, %53#8 : vector<8xf32>
        %315 = arith.select %314, %13, %53#8 : vector<8xi1>, vector<8xf32>
        %316 = arith.addi %35, %c64 : index
        vector.store %315, %arg2[%316] : memref<?xf32>, vector<8xf32>
        %317 = arith.cmpf ogt, %13, %53#9 : vector<8xf32>
        %318 = arith.select %317, %13, %53#9 : vector<8xi1>, vector<8xf32>
        %319 = arith.addi %35, %c72 : index
        vector.store %318, %arg2[%319] : memref<?xf32>, vector<8xf32>
        %320 = arith.cmpf ogt, %13, %53#10 : vector<8xf32>
        %321 = arith.select %320, %13, %53#10 : vector<8xi1>, vector<8xf32>
        %322 = arith.addi %35, %c80 : index
        vector.store %321, %arg2[%322] : memref<?xf32>, vector<8xf32>
        %323 = arith.cmpf ogt, %13, %53#11 : vector<8xf32>
        %324 = arith.select %323, %13, %53#11 : vector<8xi1>, vector<8xf32>
        %325 = arith.addi %35, %c88 : index
        vector.store %324, %arg2[%325] : memref<?xf32>, vector<8xf32>
        %326 = arith.cmpf ogt, %13, %53#12 : vector<8xf32>
        %327 = arith.select %326, %13, %53#12 : vector<8xi1>, vector<8xf32>
        %328 = arith.addi %35, %c96 : index
        vector.store %327, %arg2[%328] : memref<?xf32>, vector<8xf32>
        %329 = arith.cmpf ogt, %13, %53#13 : vector<8xf32>
        %330 = arith.select %329, %13, %53#13 : vector<8xi1>, vector<8xf32>
        %331 = arith.addi %35, %c104 : index
        vector.store %330, %arg2[%331] : memref<?xf32>, vector<8xf32>
      }
      %332 = arith.muli %21, %c-14 : index
      %333 = arith.addi %20, %332 : index
      %334 = arith.cmpi slt, %c0, %333 : index
      %335 = arith.addi %20, %c-1 : index
      %336 = arith.muli %21, %c14 : index
      %337 = arith.minsi %335, %336 : index
      %338 = arith.addi %336, %c1 : index
      %339 = arith.minsi %335, %338 : index
      %340 = arith.addi %336, %c2 : index
      %341 = arith.minsi %335, %340 : index
      %342 = arith.addi %336, %c3 : index
      %343 = arith.minsi %335, %342 : index
      %344 = arith.addi %336, %c4 : index
      %345 = arith.minsi %335, %344 : index
      %346 = arith.addi %336, %c5 : index
      %347 = arith.minsi %335, %346 : index
      %348 = arith.addi %336, %c6 : index
      %349 = arith.minsi %335, %348 : index
      %350 = arith.addi %336, %c7 : index
      %351 = arith.minsi %335, %350 : index
      %352 = arith.addi %336, %c8 : index
      %353 = arith.minsi %335, %352 : index
      %354 = arith.addi %336, %c9 : index
      %355 = arith.minsi %335, %354 : index
      %356 = arith.addi %336, %c10 : index
      %357 = arith.minsi %335, %356 : index
      %358 = arith.addi %336, %c11 : index
      %359 = arith.minsi %335, %358 : index
      %360 = arith.muli %21, %30 : index
      %361 = arith.muli %360, %c4 : index
      %362 = arith.addi %361, %c128 : index
      %363 = arith.addi %361, %31 : index
      %364 = arith.addi %363, %c128 : index
      scf.if %334 {
        %365 = arith.muli %337, %c8 : index
        %366 = arith.addi %22, %365 : index
        memref.prefetch %arg2[%366], write, locality<3>, data : memref<?xf32>
        %367 = arith.muli %339, %c8 : index
        %368 = arith.addi %22, %367 : index
        memref.prefetch %arg2[%368], write, locality<3>, data : memref<?xf32>
        %369 = arith.muli %341, %c8 : index
        %370 = arith.addi %22, %369 : index
        memref.prefetch %arg2[%370], write, locality<3>, data : memref<?xf32>
        %371 = arith.muli %343, %c8 : index
        %372 = arith.addi %22, %371 : index
        memref.prefetch %arg2[%372], write, locality<3>, data : memref<?xf32>
        %373 = arith.muli %345, %c8 : index
        %374 = arith.addi %22, %373 : index
        memref.prefetch %arg2[%374], write, locality<3>, data : memref<?xf32>
        %375 = arith.muli %347, %c8 : index
        %376 = arith.addi %22, %375 : index
        memref.prefetch %arg2[%376], write, locality<3>, data : memref<?xf32>
        %377 = arith.muli %349, %c8 : index
        %378 = arith.addi %22, %377 : index
        memref.prefetch %arg2[%378], write, locality<3>, data : memref<?xf32>
        %379 = arith.muli %351, %c8 : index
        %380 = arith.addi %22, %379 : index
        memref.prefetch %arg2[%380], write, locality<3>, data : memref<?xf32>
        %381 = arith.muli %353, %c8 : index
        %382 = arith.addi %22, %381 : index
        memref.prefetch %arg2[%382], write, locality<3>, data : memref<?xf32>
        %383 = arith.muli %355, %c8 : index
        %384 = arith.addi %22, %383 : index
        memref.prefetch %arg2[%384], write, locality<3>, data : memref<?xf32>
        %385 = arith.muli %357, %c8 : index
        %386 = arith.addi %22, %385 : index
        memref.prefetch %arg2[%386], write, locality<3>, data : memref<?xf32>
        %387 = arith.muli %359, %c8 : index
        %388 = arith.addi %22, %387 : index
        memref.prefetch %arg2[%388], write, locality<3>, data : memref<?xf32>
        %389 = arith.muli %335, %c8 : index
        %390 = arith.addi %22, %389 : index
        memref.prefetch %arg2[%390], write, locality<3>, data : memref<?xf32>
        %391 = arith.muli %337, %c16 : index
        %392 = arith.addi %33, %391 : index
        %393 = arith.muli %339, %c16 : index
        %394 = arith.addi %33, %393 : index
        %395 = arith.muli %341, %c16 : index
        %396 = arith.addi %33, %395 : index
        %397 = arith.muli %343, %c16 : index
        %398 = arith.addi %33, %397 : index
        %399 = arith.muli %345, %c16 : index
        %400 = arith.addi %33, %399 : index
        %401 = arith.muli %347, %c16 : index
        %402 = arith.addi %33, %401 : index
        %403 = arith.muli %349, %c16 : index
        %404 = arith.addi %33, %403 : index
        %405 = arith.muli %351, %c16 : index
        %406 = arith.addi %33, %405 : index
        %407 = arith.muli %353, %c16 : index
        %408 = arith.addi %33, %407 : index
        %409 = arith.muli %355, %c16 : index
        %410 = arith.addi %33, %409 : index
        %411 = arith.muli %357, %c16 : index
        %412 = arith.addi %33, %411 : index
        %413 = arith.muli %359, %c16 : index
        %414 = arith.addi %33, %413 : index
        %415 = arith.muli %335, %c16 : index
        %416 = arith.addi %33, %415 : index
        %417:13 = scf.for %arg24 = %c0 to %c4 step %c1 iter_args(%arg25 = %13, %arg26 = %13, %arg27 = %13, %arg28 = %13, %arg29 = %13, %arg30 = %13, %arg31 = %13, %arg32 = %13, %arg33 = %13, %arg34 = %13, %arg35 = %13, %arg36 = %13, %arg37 = %13) -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>) {
          %418 = arith.muli %arg24, %30 : index
          %419 = arith.addi %418, %362 : index
          memref.prefetch %arg1[%419], read, locality<2>, data : memref<128xf32>
          %420 = arith.addi %418, %364 : index
          memref.prefetch %arg1[%420], read, locality<2>, data : memref<128xf32>
          %421 = arith.muli %arg24, %c4 : index
          %422 = arith.addi %392, %421 : index
          %423 = memref.load %arg0[%422] : memref<?xf32>
          %424 = arith.muli %arg24, %c32 : index
          %425 = vector.load %arg1[%424] : memref<128xf32>, vector<8xf32>
          %426 = vector.broadcast %423 : f32 to vector<8xf32>
          %427 = math.fma %426, %425, %arg25 : vector<8xf32>
          %428 = arith.addi %394, %421 : index
          %429 = memref.load %arg0[%428] : memref<?xf32>
          %430 = vector.broadcast %429 : f32 to vector<8xf32>
          %431 = math.fma %430, %425, %arg26 : vector<8xf32>
          %432 = arith.addi %396, %421 : index
          %433 = memref.load %arg0[%432] : memref<?xf32>
          %434 = vector.broadcast %433 : f32 to vector<8xf32>
          %435 = math.fma %434, %425, %arg27 : vector<8xf32>
          %436 = arith.addi %398, %421 : index
          %437 = memref.load %arg0[%436] : memref<?xf32>
          %438 = vector.broadcast %437 : f32 to vector<8xf32>
          %439 = math.fma %438, %425, %arg28 : vector<8xf32>
          %440 = arith.addi %400, %421 : index
          %441 = memref.load %arg0[%440] : memref<?xf32>
          %442 = vector.broadcast %441 : f32 to vector<8xf32>
          %443 = math.fma %442, %425, %arg29 : vector<8xf32>
          %444 = arith.addi %402, %421 : index
          %445 = memref.load %arg0[%444] : memref<?xf32>
          %446 = vector.broadcast %445 : f32 to vector<8xf32>
          %447 = math.fma %446, %425, %arg30 : vector<8xf32>
          %448 = arith.addi %404, %421 : index
          %449 = memref.load %arg0[%448] : memref<?xf32>
          %450 = vector.broadcast %449 : f32 to vector<8xf32>
          %451 = math.fma %450, %425, %arg31 : vector<8xf32>
          %452 = arith.addi %406, %421 : index
          %453 = memref.load %arg0[%452] : memref<?xf32>
          %454 = vector.broadcast %453 : f32 to vector<8xf32>
          %455 = math.fma %454, %425, %arg32 : vector<8xf32>
          %456 = arith.addi %408, %421 : index
          %457 = memref.load %arg0[%456] : memref<?xf32>
          %458 = vector.broadcast %457 : f32 to vector<8xf32>
          %459 = math.fma %458, %425, %arg33 : vector<8xf32>
          %460 = arith.addi %410, %421 : index
          %461 = memref.load %arg0[%460] : memref<?xf32>
          %462 = vector.broadcast %461 : f32 to vector<8xf32>
          %463 = math.fma %462, %425, %arg34 : vector<8xf32>
          %464 = arith.addi %412, %421 : index
          %465 = memref.load %arg0[%464] : memref<?xf32>
          %466 = vector.broadcast %465 : f32 to vector<8xf32>
          %467 = math.fma %466, %425, %arg35 : vector<8xf32>
          %468 = arith.addi %414, %421 : index
          %469 = memref.load %arg0[%468] : memref<?xf32>
          %470 = vector.broadcast %469 : f32 to vector<8xf32>
          %471 = math.fma %470, %425, %arg36 : vector<8xf32>
          %472 = arith.addi %416, %421 : index
          %473 = memref.load %arg0[%472] : memref<?xf32>
          %474 = vector.broadcast %473 : f32 to vector<8xf32>
          %475 = math.fma %474, %425, %arg37 : vector<8xf32>
          %476 = arith.addi %422, %c1 : index
          %477 = memref.load %arg0[%476] : memref<?xf32>
          %478 = arith.addi %424, %c8 : index
          %479 = vector.load %arg1[%478] : memref<128xf32>, vector<8xf32>
          %480 = vector.broadcast %477 : f32 to vector<8xf32>
          %481 = math.fma %480, %479, %427 : vector<8xf32>
          %482 = arith.addi %428, %c1 : index
          %483 = memref.load %arg0[%482] : memref<?xf32>
          %484 = vector.broadcast %483 : f32 to vector<8xf32>
          %485 = math.fma %484, %479, %431 : vector<8xf32>
          %486 = arith.addi %432, %c1 : index
          %487 = memref.load %arg0[%486] : memref<?xf32>
          %488 = vector.broadcast %487 : f32 to vector<8xf32>
          %489 = math.fma %488, %479, %435 : vector<8xf32>
          %490 = arith.addi %436, %c1 : index
          %491 = memref.load %arg0[%490] : memref<?xf32>
          %492 = vector.broadcast %491 : f32 to vector<8xf32>
          %493 = math.fma %492, %479, %439 : vector<8xf32>
          %494 = arith.addi %440, %c1 : index
          %495 = memref.load %arg0[%494] : memref<?xf32>
          %496 = vector.broadcast %495 : f32 to vector<8xf32>
          %497 = math.fma %496, %479, %443 : vector<8xf32>
          %498 = arith.addi %444, %c1 : index
          %499 = memref.load %arg0[%498] : memref<?xf32>
          %500 = vector.broadcast %499 : f32 to vector<8xf32>
          %501 = math.fma %500, %479, %447 : vector<8xf32>
          %502 = arith.addi %448, %c1 : index
          %503 = memref.load %arg0[%502] : memref<?xf32>
          %504 = vector.broadcast %503 : f32 to vector<8xf32>
          %505 = math.fma %504, %479, %451 : vector<8xf32>
          %506 = arith.addi %452, %c1 : index
          %507 = memref.load %arg0[%506] : memref<?xf32>
          %508 = vector.broadcast %507 : f32 to vector<8xf32>
          %509 = math.fma %508, %479, %455 : vector<8xf32>
          %510 = arith.addi %456, %c1 : index
          %511 = memref.load %arg0[%510] : memref<?xf32>
          %512 = vector.broadcast %511 : f32 to vector<8xf32>
          %513 = math.fma %512, %479, %459 : vector<8xf32>
          %514 = arith.addi %460, %c1 : index
          %515 = memref.load %arg0[%514] : memref<?xf32>
          %516 = vector.broadcast %515 : f32 to vector<8xf32>
          %517 = math.fma %516, %479, %463 : vector<8xf32>
          %518 = arith.addi %464, %c1 : index
          %519 = memref.load %arg0[%518] : memref<?xf32>
          %520 = vector.broadcast %519 : f32 to vector<8xf32>
          %521 = math.fma %520, %479, %467 : vector<8xf32>
          %522 = arith.addi %468, %c1 : index
          %523 = memref.load %arg0[%522] : memref<?xf32>
          %524 = vector.broadcast %523 : f32 to vector<8xf32>
          %525 = math.fma %524, %479, %471 : vector<8xf32>
          %526 = arith.addi %472, %c1 : index
          %527 = memref.load %arg0[%526] : memref<?xf32>
          %528 = vector.broadcast %527 : f32 to vector<8xf32>
          %529 = math.fma %528, %479, %475 : vector<8xf32>
          %530 = arith.addi %422, %c2 : index
          %531 = memref.load %arg0[%530] : memref<?xf32>
          %532 = arith.addi %424, %c16 : index
          %533 = vector.load %arg1[%532] : memref<128xf32>, vector<8xf32>
          %534 = vector.broadcast %531 : f32 to vector<8xf32>
          %535 = math.fma %534, %533, %481 : vector<8xf32>
          %536 = arith.addi %428, %c2 : index
          %537 = memref.load %arg0[%536] : memref<?xf32>
          %538 = vector.broadcast %537 : f32 to vector<8xf32>
          %539 = math.fma %538, %533, %485 : vector<8xf32>
          %540 = arith.addi %432, %c2 : index
          %541 = memref.load %arg0[%540] : memref<?xf32>
          %542 = vector.broadcast %541 : f32 to vector<8xf32>
          %543 = math.fma %542, %533, %489 : vector<8xf32>
          %544 = arith.addi %436, %c2 : index
          %545 = memref.load %arg0[%544] : memref<?xf32>
          %546 = vector.broadcast %545 : f32 to vector<8xf32>
          %547 = math.fma %546, %533, %493 : vector<8xf32>
          %548 = arith.addi %440, %c2 : index
          %549 = memref.load %arg0[%548] : memref<?xf32>
          %550 = vector.broadcast %549 : f32 to vector<8xf32>
          %551 = math.fma %550, %533, %497 : vector<8xf32>
          %552 = arith.addi %444, %c2 : index
          %553 = memref.load %arg0[%552] : memref<?xf32>
          %554 = vector.broadcast %553 : f32 to vector<8xf32>
          %555 = math.fma %554, %533, %501 : vector<8xf32>
          %556 = arith.addi %448, %c2 : index
          %557 = memref.load %arg0[%556] : memref<?xf32>
          %558 = vector.broadcast %557 : f32 to vector<8xf32>
          %559 = math.fma %558, %533, %505 : vector<8xf32>
          %560 = arith.addi %452, %c2 : index
          %561 = memref.load %arg0[%560] : memref<?xf32>
          %562 = vector.broadcast %561 : f32 to vector<8xf32>
          %563 = math.fma %562, %533, %509 : vector<8xf32>
          %564 = arith.addi %456, %c2 : index
          %565 = memref.load %arg0[%564] : memref<?xf32>
          %566 = vector.broadcast %565 : f32 to vector<8xf32>
          %567 = math.fma %566, %533, %513 : vector<8xf32>
          %568 = arith.addi %460, %c2 : index
          %569 = memref.load %arg0[%568] : memref<?xf32>
          %570 = vector.broadcast %569 : f32 to vector<8xf32>
          %571 = math.fma %570, %533, %517 : vector<8xf32>
          %572 = arith.addi %464, %c2 : index
          %573 = memref.load %arg0[%572] : memref<?xf32>
          %574 = vector.broadcast %573 : f32 to vector<8xf32>
          %575 = math.fma %574, %533, %521 : vector<8xf32>
          %576 = arith.addi %468, %c2 : index
          %577 = memref.load %arg0[%576] : memref<?xf32>
          %578 = vector.broadcast %577 : f32 to vector<8xf32>
          %579 = math.fma %578, %533, %525 : vector<8xf32>
          %580 = arith.addi %472, %c2 : index
          %581 = memref.load %arg0[%580] : memref<?xf32>
          %582 = vector.broadcast %581 : f32 to vector<8xf32>
          %583 = math.fma %582, %533, %529 : vector<8xf32>
          %584 = arith.addi %422, %c3 : index
          %585 = memref.load %arg0[%584] : memref<?xf32>
          %586 = arith.addi %424, %c24 : index
          %587 = vector.load %arg1[%586] : memref<128xf32>, vector<8xf32>
          %588 = vector.broadcast %585 : f32 to vector<8xf32>
          %589 = math.fma %588, %587, %535 : vector<8xf32>
          %590 = arith.addi %428, %c3 : index
          %591 = memref.load %arg0[%590] : memref<?xf32>
          %592 = vector.broadcast %591 : f32 to vector<8xf32>
          %593 = math.fma %592, %587, %539 : vector<8xf32>
          %594 = arith.addi %432, %c3 : index
          %595 = memref.load %arg0[%594] : memref<?xf32>
          %596 = vector.broadcast %595 : f32 to vector<8xf32>
          %597 = math.fma %596, %587, %543 : vector<8xf32>
          %598 = arith.addi %436, %c3 : index
          %599 = memref.load %arg0[%598] : memref<?xf32>
          %600 = vector.broadcast %599 : f32 to vector<8xf32>
          %601 = math.fma %600, %587, %547 : vector<8xf32>
          %602 = arith.addi %440, %c3 : index
          %603 = memref.load %arg0[%602] : memref<?xf32>
          %604 = vector.broadcast %603 : f32 to vector<8xf32>
          %605 = math.fma %604, %587, %551 : vector<8xf32>
          %606 = arith.addi %444, %c3 : index
          %607 = memref.load %arg0[%606] : memref<?xf32>
          %608 = vector.broadcast %607 : f32 to vector<8xf32>
          %609 = math.fma %608, %587, %555 : vector<8xf32>
          %610 = arith.addi %448, %c3 : index
          %611 = memref.load %arg0[%610] : memref<?xf32>
          %612 = vector.broadcast %611 : f32 to vector<8xf32>
          %613 = math.fma %612, %587, %559 : vector<8xf32>
          %614 = arith.addi %452, %c3 : index
          %615 = memref.load %arg0[%614] : memref<?xf32>
          %616 = vector.broadcast %615 : f32 to vector<8xf32>
          %617 = math.fma %616, %587, %563 : vector<8xf32>
          %618 = arith.addi %456, %c3 : index
          %619 = memref.load %arg0[%618] : memref<?xf32>
          %620 = vector.broadcast %619 : f32 to vector<8xf32>
          %621 = math.fma %620, %587, %567 : vector<8xf32>
          %622 = arith.addi %460, %c3 : index
          %623 = memref.load %arg0[%622] : memref<?xf32>
          %624 = vector.broadcast %623 : f32 to vector<8xf32>
          %625 = math.fma %624, %587, %571 : vector<8xf32>
          %626 = arith.addi %464, %c3 : index
          %627 = memref.load %arg0[%626] : memref<?xf32>
          %628 = vector.broadcast %627 : f32 to vector<8xf32>
          %629 = math.fma %628, %587, %575 : vector<8xf32>
          %630 = arith.addi %468, %c3 : index
          %631 = memref.load %arg0[%630] : memref<?xf32>
          %632 = vector.broadcast %631 : f32 to vector<8xf32>
          %633 = math.fma %632, %587, %579 : vector<8xf32>
          %634 = arith.addi %472, %c3 : index
          %635 = memref.load %arg0[%634] : memref<?xf32>
          %636 = vector.broadcast %635 : f32 to vector<8xf32>
          %637 = math.fma %636, %587, %583 : vector<8xf32>
          scf.yield %589, %593, %597, %601, %605, %609, %613, %617, %621, %625, %629, %633, %637 : vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>
        }
        vector.store %417#0, %14[%c0] : memref<104xf32>, vector<8xf32>
        vector.store %417#1, %14[%c8] : memref<104xf32>, vector<8xf32>
        vector.store %417#2, %14[%c16] : memref<104xf32>, vector<8xf32>
        vector.store %417#3, %14[%c24] : memref<104xf32>, vector<8xf32>
        vector.store %417#4, %14[%c32] : memref<104xf32>, vector<8xf32>
        vector.store %417#5, %14[%c40] : memref<104xf32>, vector<8xf32>
        vector.store %417#6, %14[%c48] : memref<104xf32>, vector<8xf32>
        vector.store %417#7, %14[%c56] : memref<104xf32>, vector<8xf32>
        vector.store %417#8, %14[%c64] : memref<104xf32>, vector<8xf32>
        vector.store %417#9, %14[%c72] : memref<104xf32>, vector<8xf32>
        vector.store %417#10, %14[%c80] : memref<104xf32>, vector<8xf32>
        vector.store %417#11, %14[%c88] : memref<104xf32>, vector<8xf32>
        vector.store %417#12, %14[%c96] : memref<104xf32>, vector<8xf32>
        scf.for %arg38 = %c0 to %333 step %c1 {
          %638 = arith.addi %337, %arg38 : index
          %639 = arith.minsi %638, %335 : index
          %640 = arith.muli %arg38, %c8 : index
          %641 = vector.load %14[%640] : memref<104xf32>, vector<8xf32>
          %642 = arith.cmpf ogt, %13, %641 : vector<8xf32>
          %643 = arith.select %642, %13, %641 : vector<8xi1>, vector<8xf32>
          %644 = arith.muli %639, %c8 : index
          %645 = arith.addi %22, %644 : index
          vector.store %643, %arg2[%645] : memref<?xf32>, vector<8xf32>
        }
      }
    }
    return
  } loc(fused["dense", "flat", "clip"])
  func.func private @mul(%arg0: memref<?xf32>, %arg1: memref<?xf32>, %arg2: index, %arg3: index, %arg4: index) {
    %c0 = arith.constant 0 : index
    %c7 = arith.constant 7 : index
    %0 = arith.addi %arg2, %c7 : index
    %c8 = arith.constant 8 : index
    %1 = arith.floordivsi %0, %c8 : index
    %c-1 = arith.constant -1 : index
    %2 = arith.addi %1, %c-1 : index
    %3 = arith.addi %arg4, %2 : index
    %c1 = arith.constant 1 : index
    %4 = arith.maxsi %1, %c1 : index
    %5 = arith.divui %3, %4 : index
    %6 = arith.floordivsi %arg2, %c8 : index
    %c-8 = arith.constant -8 : index
    %7 = arith.muli %6, %c-8 : index
    %8 = arith.addi %arg2, %7 : index
    %9 = arith.muli %6, %c8 : index
    scf.for %arg5 = %c0 to %5 step %c1 {
      scf.for %arg6 = %arg3 to %arg4 step %c1 {
        %10 = arith.cmpi slt, %arg6, %6 : index
        %11 = arith.muli %arg6, %c8 : index
        scf.if %10 {
          %12 = vector.load %arg0[%11] : memref<?xf32>, vector<8xf32>
          %13 = arith.mulf %12, %12 : vector<8xf32>
          vector.store %13, %arg1[%11] : memref<?xf32>, vector<8xf32>
        } else {
          scf.for %arg7 = %c0 to %8 step %c1 {
            %14 = arith.addi %arg7, %9 : index
            %15 = memref.load %arg0[%14] : memref<?xf32>
            %16 = arith.mulf %15, %15 : f32
            %17 = arith.addi %arg7, %9 : index
            memref.store %16, %arg1[%17] : memref<?xf32>
          }
        }
      }
    }
    return
  } loc("square")
}
