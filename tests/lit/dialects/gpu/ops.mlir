// RUN: ir-opt %s | ir-opt --mlir-print-op-generic | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt --mlir-print-op-generic | FileCheck %s

!shared = memref<4xf32, #gpu.address_space<workgroup>>

module attributes {gpu.container_module} {
  // CHECK: "gpu.module"() <{sym_name = "kernels"}>
  "gpu.module"() <{sym_name = "kernels"}> ({
    // CHECK: "gpu.func"() <{function_type = (memref<4xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}>
    "gpu.func"() <{function_type = (memref<4xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}> ({
    ^bb0(%x: memref<4xf32>, %shared: !shared):
      // CHECK: "gpu.thread_id"() <{dimension = #gpu<dim x>}>
      %thread = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      // CHECK: "gpu.block_id"() <{dimension = #gpu<dim y>, upper_bound = 4 : index}>
      %group = "gpu.block_id"() <{dimension = #gpu<dim y>, upper_bound = 4 : index}> : () -> index
      // CHECK: "gpu.block_dim"() <{dimension = #gpu<dim z>}>
      %threads = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
      // CHECK: "gpu.grid_dim"() <{dimension = #gpu<dim x>}>
      %groups = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
      // CHECK: "gpu.barrier"()
      "gpu.barrier"() : () -> ()
      gpu.return
    // CHECK: {gpu.kernel, sym_name = "kernel", workgroup_attributions = 1 : i64}
    }) {gpu.kernel, sym_name = "kernel", workgroup_attributions = 1 : i64} : () -> ()
  }) : () -> ()

  func.func @launch(%x: memref<4xf32>, %n: index) {
    // CHECK: "gpu.launch_func"({{.*}}) <{kernel = @kernels::@kernel, operandSegmentSizes
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n, %x) <{kernel = @kernels::@kernel,
      operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}>
      : (index, index, index, index, index, index, memref<4xf32>) -> ()
    return
  }
}
