// RUN: ir-opt %s --verify-roundtrip | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC

!shared = memref<4xf32, #gpu.address_space<workgroup>>

module attributes {gpu.container_module} {
  // CHECK-LABEL: gpu.module @empty {
  gpu.module @empty {}

  // CHECK-LABEL: gpu.module @kernels {
  gpu.module @kernels {
    // CHECK: gpu.func @kernel(%{{.*}}: memref<4xf32>) workgroup(%{{.*}}: memref<4xf32, #gpu.address_space<workgroup>>)
    // CHECK-SAME: kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
    // GENERIC: "gpu.func"() <{function_type = (memref<4xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}>
    gpu.func @kernel(%x: memref<4xf32>) workgroup(%shared : !shared)
        kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
      // CHECK: gpu.thread_id x
      // GENERIC: "gpu.thread_id"() <{dimension = #gpu<dim x>}>
      %thread = gpu.thread_id x
      // CHECK: gpu.block_id y upper_bound 4
      // GENERIC: "gpu.block_id"() <{dimension = #gpu<dim y>, upper_bound = 4 : index}>
      %group = gpu.block_id y upper_bound 4
      // CHECK: gpu.block_dim z {toy.note}
      %threads = gpu.block_dim z {toy.note}
      // CHECK: gpu.grid_dim x
      %groups = gpu.grid_dim x
      // CHECK: gpu.barrier
      gpu.barrier
      gpu.return
    // GENERIC: {gpu.kernel, sym_name = "kernel", workgroup_attributions = 1 : i64}
    }

    // CHECK: gpu.func @helper(%{{.*}}: f32) -> f32 attributes {arg_attrs = [{toy.in}], res_attrs = [{toy.out}]}
    gpu.func @helper(%x: f32 {toy.in}) -> (f32 {toy.out}) {
      gpu.return %x : f32
    }

    // CHECK: "gpu.func"() <{function_type = () -> ()}>
    // CHECK: private_attrib_attrs = [{toy.own}], sym_name = "private", workgroup_attrib_attrs = [{toy.all}],
    // CHECK-SAME: workgroup_attributions = 1 : i64
    gpu.func @private() workgroup(%shared : !shared {toy.all}) private(%own : memref<1xf32, 5> {toy.own}) kernel {
      gpu.return
    }
  }

  // CHECK-LABEL: func.func @launch
  // CHECK-SAME: (%[[X:.*]]: memref<4xf32>, %[[N:.*]]: index, %[[M:.*]]: index)
  func.func @launch(%x: memref<4xf32>, %n: index, %m: index) {
    // CHECK: gpu.launch_func @kernels::@kernel blocks in (%[[N]], %[[M]], %[[N]]) threads in (%[[M]], %[[N]], %[[N]])
    // CHECK-SAME: args(%[[X]] : memref<4xf32>)
    // GENERIC: <{kernel = @kernels::@kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}>
    gpu.launch_func @kernels::@kernel blocks in (%n, %m, %n) threads in (%m, %n, %n) args(%x : memref<4xf32>)
    return
  }

  // CHECK-LABEL: func.func @rarer_launches
  func.func @rarer_launches(%n: index, %i: i32) {
    // CHECK: array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}> : (i32, i32, i32, i32, i32, i32) -> ()
    gpu.launch_func @kernels::@private blocks in (%i, %i, %i) threads in (%i, %i, %i) : i32
    // CHECK: array<i32: 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0>}> : ({{.*}}, i32) -> !gpu.async.token
    %done = gpu.launch_func async @kernels::@private clusters in (%n, %n, %n)
        blocks in (%n, %n, %n) threads in (%n, %n, %n) dynamic_shared_memory_size %i
    // CHECK: array<i32: 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}> : (!gpu.async.token, {{.*}}) -> ()
    gpu.launch_func [%done] @kernels::@private blocks in (%n, %n, %n) threads in (%n, %n, %n)
    // CHECK: array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1>}> : ({{.*}}, i32) -> ()
    gpu.launch_func <%i : i32> @kernels::@private blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
}
