// RUN: ir-opt %s --plugin %S/../../support/probe_plugin.py '--partition=target=probe:0,probe:1 pin=second=probe:1' \
// RUN:   --unpacked-api 2>/dev/null | FileCheck %s

// The model takes its input and output, the host's pool, the state, and then a handle for each device.
// CHECK-LABEL: func.func private @main
// CHECK-SAME:    ([[X:%[a-z0-9]+]]: !rt.ptr, [[Y:%[a-z0-9]+]]: !rt.ptr, [[POOL:%[a-z0-9]+]]: !rt.ptr, [[STATE:%[a-z0-9]+]]: !rt.ptr,
// CHECK-SAME:    [[FIRST:%[a-z0-9]+]]: !rt.ptr, [[SECOND:%[a-z0-9]+]]: !rt.ptr) -> i32
// CHECK-NOT:     memref<
// CHECK:         rt.call %{{.+}}, [[X]], %{{.+}}, [[FIRST]] {callee = @probe_copy_in}
// CHECK:         rt.call [[FIRST]] {callee = @probe_open}
// CHECK-NEXT:    rt.protect
// CHECK:           rt.call %{{.+}}, [[FIRST]] {callee = @[[CODE:[a-z_0-9]+]], region =
// CHECK-NEXT:    } {
// CHECK-NEXT:      rt.call [[FIRST]] {callee = @probe_close}
// A kernel on the host gets no handle, and the second instance runs the same code as the first.
// CHECK:         rt.call %{{[a-z0-9]+}}, %{{[a-z0-9]+}} {callee = @tanh, work =
// CHECK:         rt.call %{{.+}}, [[SECOND]] {callee = @[[CODE]], region =
// CHECK:         rt.call [[Y]], %{{.+}}, [[SECOND]] {callee = @probe_copy_out}
// CHECK:         rt.call [[SECOND]] {callee = @probe_wait}

// CHECK-LABEL: func.func private @tanh
// CHECK-SAME:    (%{{[a-z0-9]+}}: !rt.ptr, %{{[a-z0-9]+}}: !rt.ptr) -> i32

// CHECK-LABEL: func.func @graft_deinit
// CHECK:         @[[CODE]]_deinit
// CHECK:         @probe_free

// CHECK-LABEL: func.func @graft_init
// CHECK:         rt.protect {on_failure = true}
// CHECK:           @probe_allocate
// CHECK:           @[[CODE]]_init
// CHECK:           @graft_deinit

// CHECK-LABEL: func.func @graft_run
// CHECK:         rt.call [[ONE:%.+]] {callee = @probe_activate}
// CHECK:         rt.call [[OTHER:%.+]] {callee = @probe_activate}
// CHECK:         rt.call %{{.+}}, [[ONE]], [[OTHER]] {callee = @main}
// CHECK:         rt.call [[OTHER]] {callee = @probe_deactivate}
// CHECK:         rt.call [[ONE]] {callee = @probe_deactivate}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = nn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("first")
  %h = nn.tanh %a : (tensor<4xf32>) -> tensor<4xf32>
  %y = nn.add %h, %h : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("second")
  return %y : tensor<4xf32>
}
