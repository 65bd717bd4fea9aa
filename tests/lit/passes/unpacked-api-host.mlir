// RUN: ir-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module(unpacked-api)' | FileCheck %s

// A model that keeps nothing between runs has no state pool. A check gets a status and a site.
// CHECK:       pools = []
// CHECK-SAME:  sites = [{message = "must hold", place = "{{.*}}node 'guard'", status = -1000000000 : i64}, {message = "input 'arg0' is NULL"
// CHECK-LABEL: func.func private @half(%{{.+}}: !rt.ptr, %{{.+}}: memref<?xf32>, %{{.+}}: i1) -> (i32, f32)
// CHECK:         rt.check %{{.+}} {message = "must hold", status = -1000000000 : i64}
// CHECK:         = call @fabsf
// CHECK-LABEL: func.func private @fabsf(f32) -> f32
// CHECK-LABEL: func.func private @main(%{{.+}}: !rt.ptr, %{{.+}}: memref<?xf32>, %{{.+}}: !rt.ptr, %{{.+}}: !rt.ptr) -> i32
// CHECK:         rt.call %{{.+}} {callee = @half} : (!rt.ptr, memref<?xf32>, i1) -> f32
func.func private @half(%m: memref<f32>, %open: memref<?xf32>, %ok: i1) -> f32 {
  rt.check %ok {message = "must hold"} : (i1) -> () loc("guard")
  %v = memref.load %m[] : memref<f32>
  %a = func.call @fabsf(%v) : (f32) -> f32
  return %a : f32
}
func.func private @fabsf(f32) -> f32
func.func @main(%m: memref<f32>, %open: memref<?xf32>, %ok: i1) -> f32 {
  %r = func.call @half(%m, %open, %ok) : (memref<f32>, memref<?xf32>, i1) -> f32
  return %r : f32
}

// -----

// CHECK:       name = "state"
// CHECK-LABEL: func.func private @main
// CHECK:         rt.parallel %{{.+}} {callee = @kernel, tasks = 3 : i64, threads = 3 : i64
// CHECK-LABEL: func.func @graft_deinit
// CHECK:         rt.threads %{{.+}} {action = "stop", count = 3 : i64}
// CHECK-LABEL: func.func @graft_init
// CHECK:         rt.threads %{{.+}} {action = "start", count = 3 : i64}
module attributes {graft.threads = 8} {
  func.func private @kernel(%m: memref<3xf32>, %begin: index, %end: index) {
    return
  }
  func.func @main(%m: memref<3xf32>) {
    rt.launch %m {callee = @kernel, tasks = 3, outs = 1} : (memref<3xf32>) -> ()
    return
  }
}

// -----

func.func @main() {
  // expected-error @below {{uses the device 'npu:0', which no 'dev.device' declares}}
  rt.hook {device = "npu:0", hook = "wait"} : () -> ()
  return
}

// -----

func.func @main(%m: memref<f32, "npu:0">) {
  // expected-error @below {{runs on the host, and cannot reach a device's own memory}}
  %v = memref.load %m[] : memref<f32, "npu:0">
  return
}

// -----

// expected-error @below {{cannot take 'memref<4xf32, strided<[2]>>' from its caller, who passes dense arrays}}
func.func @main(%m: memref<4xf32, strided<[2]>>) {
  return
}
