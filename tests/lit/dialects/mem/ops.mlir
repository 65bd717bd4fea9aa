// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK: mem.pool {alignment = 64 : i64, lower_bound = 32 : i64, size = 96 : i64, sym_name = "sram"}
mem.pool {sym_name = "sram", size = 96, alignment = 64, lower_bound = 32} : () -> ()

// CHECK-LABEL: func.func @on_tensors
func.func @on_tensors(%x: tensor<8xf32>, %at: index, %one: tensor<1x1xi1>) {
  // An omitted field stays omitted.
  // CHECK: mem.view %{{[^ ]+}} : (tensor<8xf32>) -> tensor<8xf32>
  %0 = mem.view %x : (tensor<8xf32>) -> tensor<8xf32>
  // CHECK: mem.view %{{.+}} {dtype = i32} : (tensor<8xf32>) -> tensor<8xi32>
  %1 = mem.view %x {dtype = i32} : (tensor<8xf32>) -> tensor<8xi32>
  // CHECK: [[HALF:%.+]] = mem.view %{{.+}} {byte_offset = 16 : i64, shape = [2, 2]} : (tensor<8xf32>) -> tensor<2x2xf32>
  %2 = mem.view %x {shape = [2, 2], byte_offset = 16} : (tensor<8xf32>) -> tensor<2x2xf32>
  // CHECK: mem.view [[HALF]], %{{.+}} {shape = []} : (tensor<2x2xf32>, index) -> tensor<f32>
  %3 = mem.view %2, %at {shape = []} : (tensor<2x2xf32>, index) -> tensor<f32>
  // CHECK: mem.ensure_zero_offset [[HALF]] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %4 = mem.ensure_zero_offset %2 : (tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: mem.join %{{.+}}, [[HALF]] {shape = [3, 4]} : (tensor<8xf32>, tensor<2x2xf32>) -> tensor<3x4xf32>
  %5 = mem.join %x, %2 {shape = [3, 4]} : (tensor<8xf32>, tensor<2x2xf32>) -> tensor<3x4xf32>
  // CHECK: [[BIT:%.+]] = mem.to_scalar %{{.+}} : (tensor<1x1xi1>) -> i1
  %6 = mem.to_scalar %one : (tensor<1x1xi1>) -> i1
  // CHECK: mem.from_scalar [[BIT]] {shape = [1]} : (i1) -> tensor<1xi1>
  %7 = mem.from_scalar %6 {shape = [1]} : (i1) -> tensor<1xi1>
  return
}

// CHECK-LABEL: func.func @on_memrefs
func.func @on_memrefs(%far: memref<8xf32, "npu:0">) {
  // CHECK: mem.view %{{.+}} {shape = [4]} : (memref<8xf32, "npu:0">) -> memref<4xf32, "npu:0">
  %0 = mem.view %far {shape = [4]} : (memref<8xf32, "npu:0">) -> memref<4xf32, "npu:0">
  // CHECK: [[BUFFER:%.+]] = mem.place {offset = 64 : i64, pool = @sram} : () -> memref<8xf32>
  %1 = mem.place {pool = @sram, offset = 64} : () -> memref<8xf32>
  // CHECK: [[SPARE:%.+]] = mem.place {alignment = 32 : i64, offset = 0 : i64, pool = @sram}
  %2 = mem.place {pool = @sram, offset = 0, alignment = 32} : () -> memref<8xf32>
  // CHECK: mem.ensure_zero_offset [[BUFFER]], [[SPARE]] {alignment = 128 : i64}
  %3 = mem.ensure_zero_offset %1, %2 {alignment = 128} : (memref<8xf32>, memref<8xf32>) -> memref<8xf32>
  // CHECK: mem.release [[BUFFER]] : (memref<8xf32>) -> ()
  mem.release %1 : (memref<8xf32>) -> ()
  // CHECK: mem.poison {offset = 64 : i64, pool = @sram, size = 32 : i64}
  mem.poison {pool = @sram, offset = 64, size = 32} : () -> ()
  return
}
