// RUN: ir-opt %s --symbol-dce --allow-unregistered-dialect > %t
// RUN: FileCheck %s < %t
// RUN: not grep dead %t

module attributes {graft.entry = @entry} {
  // CHECK: func.func private @entry
  func.func private @entry() { return }
  func.func private @dead_ping() { call @dead_pong() : () -> () return }
  func.func private @dead_pong() { call @dead_ping() : () -> () return }
  memref.global "private" @dead_global : memref<f32>
  // CHECK: memref.global "private" @table
  memref.global "private" @table : memref<f32>
  // CHECK: func.func private @helper
  func.func private @helper() { %0 = memref.get_global @table : memref<f32> return }
  // CHECK: func.func @public
  func.func @public() { call @helper() : () -> () return }
  // CHECK: func.func private @region
  func.func private @region() attributes {dev.backend = "c"} { return }
  // CHECK: func.func private @named_in_text
  func.func private @named_in_text()
  "toy.op"() {a = #toy.ref<@named_in_text>} : () -> ()
  // CHECK: module @inner
  module @inner {
    func.func private @dead_inner()
    // CHECK: func.func nested @visible
    func.func nested @visible()
  }
}
