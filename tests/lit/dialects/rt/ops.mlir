// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

mem.pool {sym_name = "work", size = 64, alignment = 64, lower_bound = 16} : () -> ()
func.func private @kernel(memref<4xf32>, memref<4xf32>, index, index)
func.func private @bare(!rt.ptr, index, index) -> i32
func.func private @pair(f32) -> (i32, f32)
func.func private @region(tensor<4xf32>) -> tensor<4xf32>

// CHECK-LABEL: func.func @on_memrefs
func.func @on_memrefs(%t: tensor<4xf32>, %x: memref<4xf32>, %far: memref<4xf32, "npu:0">, %i: index, %ok: i1) {
  // CHECK: rt.launch %{{.+}} {callee = @kernel, tasks = 2 : i64, work = 8 : i64} : (tensor<4xf32>) -> tensor<4xf32>
  %0 = rt.launch %t {callee = @kernel, tasks = 2, work = 8} : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK: [[POOL:%.+]] = rt.pool_bytes {pool = @work} : () -> memref<64xi8>
  %1 = rt.pool_bytes {pool = @work} : () -> memref<64xi8>
  // CHECK: [[VIEW:%.+]] = rt.view [[POOL]], %{{.+}} {byte_offset = 16 : i64} : (memref<64xi8>, index) -> memref<4xf32>
  %2 = rt.view %1, %i {byte_offset = 16} : (memref<64xi8>, index) -> memref<4xf32>
  // CHECK: rt.fill [[VIEW]] {byte = 255 : i64}
  rt.fill %2 {byte = 255} : (memref<4xf32>) -> ()
  // CHECK: rt.copy %{{.+}} : (memref<4xf32>, memref<4xf32, "npu:0">) -> ()
  rt.copy %x, %far : (memref<4xf32>, memref<4xf32, "npu:0">) -> ()
  // CHECK:      rt.protect {on_failure = true} : () -> () {
  // CHECK-NEXT:   rt.offload %{{.+}} {callee = @region, outs = 1 : i64}
  // CHECK-NEXT:   rt.check %{{.+}} {message = "no"}
  // CHECK-NEXT: } {
  // CHECK-NEXT:   rt.hook {device = "npu:0", hook = "wait"}
  rt.protect {on_failure = true} : () -> () {
    rt.offload %x, %2 {callee = @region, outs = 1} : (memref<4xf32>, memref<4xf32>) -> ()
    rt.check %ok {message = "no"} : (i1) -> ()
  } {
    rt.hook {device = "npu:0", hook = "wait"} : () -> ()
  }
  return
}

// CHECK-LABEL: func.func @on_pointers
func.func @on_pointers(%p: !rt.ptr, %n: index) {
  // CHECK: [[NULL:%.+]] = rt.null : () -> !rt.ptr
  %0 = rt.null : () -> !rt.ptr
  // CHECK: rt.is_null [[NULL]] : (!rt.ptr) -> i1
  %1 = rt.is_null %0 : (!rt.ptr) -> i1
  // CHECK: [[NEXT:%.+]] = rt.advance %{{.+}} {byte_offset = 8 : i64} : (!rt.ptr, index) -> !rt.ptr
  %2 = rt.advance %p, %n {byte_offset = 8} : (!rt.ptr, index) -> !rt.ptr
  // CHECK: rt.is_aligned [[NEXT]] {alignment = 8 : i64}
  %3 = rt.is_aligned %2 {alignment = 8} : (!rt.ptr) -> i1
  // CHECK: [[READ:%.+]] = rt.load [[NEXT]] {byte_offset = 4 : i64} : (!rt.ptr) -> f32
  %4 = rt.load %2 {byte_offset = 4} : (!rt.ptr) -> f32
  // CHECK: [[GIVEN:%.+]] = rt.call [[READ]] {callee = @pair} : (f32) -> f32
  %5 = rt.call %4 {callee = @pair} : (f32) -> f32
  // CHECK: rt.store [[GIVEN]], [[NEXT]] : (f32, !rt.ptr) -> ()
  rt.store %5, %2 : (f32, !rt.ptr) -> ()
  // CHECK: [[BUFFER:%.+]] = rt.as_memref %{{.+}} : (!rt.ptr, index) -> memref<?xf32>
  %6 = rt.as_memref %p, %n : (!rt.ptr, index) -> memref<?xf32>
  // CHECK: rt.pointer_to [[BUFFER]]
  %7 = rt.pointer_to %6 : (memref<?xf32>) -> !rt.ptr
  // CHECK: rt.threads %{{.+}} {action = "start", count = 2 : i64}
  rt.threads %p {action = "start", count = 2} : (!rt.ptr) -> ()
  // CHECK: rt.parallel %{{.+}} {callee = @bare, tasks = 8 : i64, threads = 2 : i64}
  rt.parallel %p, %7 {callee = @bare, tasks = 8, threads = 2} : (!rt.ptr, !rt.ptr) -> ()
  return
}
