// RUN: ir-opt %s --split-input-file --plan-memory | FileCheck %s
// RUN: ir-opt %s --split-input-file --plan-memory='pools=sram:64,dram:4096 poison' | FileCheck %s --check-prefix=POOLS
// RUN: not ir-opt %s --split-input-file --lower-builtin --plan-memory 2>&1 | FileCheck %s --check-prefix=LATE

// LATE: error: pass 'plan-memory' comes too late: it must run before 'lower-builtin'

// A buffer lives from its first use to its last, views included; where it is allocated and freed does not matter.
// CHECK:       mem.pool {alignment = 64 : i64, lower_bound = 128 : i64, size = 128 : i64, sym_name = "workspace"}
// CHECK-LABEL: func.func @chain
// CHECK-NEXT:    mem.place {offset = 0 : i64, pool = @workspace}
// CHECK-NEXT:    mem.place {offset = 64 : i64, pool = @workspace}
// CHECK-NEXT:    mem.place {offset = 0 : i64, pool = @workspace}
// CHECK-NOT:     memref.dealloc
// POOLS-LABEL: func.func @chain
// POOLS-NEXT:    [[A:%.+]] = mem.place {offset = 0 : i64, pool = @sram}
// POOLS-NEXT:    [[B:%.+]] = mem.place {offset = 0 : i64, pool = @dram}
// POOLS:         memref.copy %{{.+}}, [[B]]
// POOLS-NEXT:    mem.poison {offset = 0 : i64, pool = @sram, size = 64 : i64}
func.func @chain(%x: memref<16xf32>) {
  %a = memref.alloc() : memref<16xf32>
  %b = memref.alloc() : memref<16xf32>
  %c = memref.alloc() : memref<16xf32>
  %v = mem.view %a : (memref<16xf32>) -> memref<16xf32>
  memref.copy %x, %a : memref<16xf32> to memref<16xf32>
  memref.copy %v, %b : memref<16xf32> to memref<16xf32>
  memref.copy %b, %c : memref<16xf32> to memref<16xf32>
  memref.copy %c, %x : memref<16xf32> to memref<16xf32>
  memref.dealloc %a : memref<16xf32>
  return
}

// -----

// A size that is a constant counts as known. One that is not stays on the heap, and an unused buffer goes.
// CHECK:       mem.pool {alignment = 256 : i64, lower_bound = 32 : i64, size = 32 : i64
// CHECK-LABEL: func.func @sizes
// CHECK-NOT:     memref<99xf32>
// CHECK:         mem.place {alignment = 256 : i64, offset = 0 : i64, pool = @workspace} : () -> memref<8xf32>
// CHECK:         [[OPEN:%.+]] = memref.alloc(%{{.+}}) : memref<?xf32>
// CHECK:         memref.dealloc [[OPEN]]
func.func @sizes(%n: index) {
  %unused = memref.alloc() : memref<99xf32>
  %c8 = arith.constant 8 : index
  %known = memref.alloc(%c8) {alignment = 256} : memref<?xf32>
  %open = memref.alloc(%n) : memref<?xf32>
  memref.copy %known, %open : memref<?xf32> to memref<?xf32>
  memref.dealloc %open : memref<?xf32>
  return
}

// -----

// A buffer that the next turn reads becomes a ring of two.
// CHECK-LABEL: func.func @carried
// CHECK:         [[RING:%.+]] = mem.place {{.+}} -> memref<128xi8>
// CHECK:         scf.for
// CHECK:           mem.view [[RING]], %{{.+}} {dtype = f32, shape = [16]}
func.func @carried(%x: memref<16xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c1 to %n step %c1 iter_args(%old = %x) -> memref<16xf32> {
    %new = memref.alloc() : memref<16xf32>
    memref.copy %old, %new : memref<16xf32> to memref<16xf32>
    scf.yield %new : memref<16xf32>
  }
  memref.copy %last, %x : memref<16xf32> to memref<16xf32>
  return
}

// -----

// The source of a copy that a device may put off lives until the wait. The device's buffer is in a pool of its own.
// CHECK:       mem.pool {{.+}} size = 128 : i64, sym_name = "workspace"
// CHECK:       mem.pool {{.+}}device = "npu:0", {{.+}} size = 64 : i64, sym_name = "workspace_npu_0"
// CHECK-LABEL: func.func @pending
func.func @pending(%x: memref<16xf32>) {
  %source = memref.alloc() : memref<16xf32>
  %far = memref.alloc() : memref<16xf32, "npu:0">
  %next = memref.alloc() : memref<16xf32>
  memref.copy %x, %source : memref<16xf32> to memref<16xf32>
  dev.copy %source, %far {outs = 1} : (memref<16xf32>, memref<16xf32, "npu:0">) -> ()
  memref.copy %x, %next : memref<16xf32> to memref<16xf32>
  dev.wait {device = "npu:0"} : () -> ()
  return
}
