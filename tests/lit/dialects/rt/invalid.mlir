// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{'absent' does not reference a valid function}}
  %0 = rt.launch %t {callee = @absent} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @kernel(memref<4xf32>, memref<4xf32>)
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{needs at least one task, but got 0}}
  %0 = rt.launch %t {callee = @kernel, tasks = 0} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @kernel(memref<4xf32>, memref<4xf32>)
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{needs a kernel that takes 2 memrefs of known shape and two indices and returns nothing}}
  %0 = rt.launch %t {callee = @kernel, tasks = 2} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @kernel(memref<4xf32>, memref<4xf32>)
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{gives 8 bytes to the kernel's argument #1}}
  %0 = rt.launch %t {callee = @kernel} : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{'absent' does not reference a pool}}
  %0 = rt.pool_bytes {pool = @absent} : () -> memref<8xi8>
  return
}

// -----

mem.pool {sym_name = "work", size = 4, alignment = 4, lower_bound = 4} : () -> ()
func.func @f() {
  // expected-error @below {{must give the 4 bytes of @work}}
  %0 = rt.pool_bytes {pool = @work} : () -> memref<8xi8>
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{cannot view memory of cpu:0 as memory of npu:0}}
  %0 = rt.view %m : (memref<4xf32>) -> memref<4xf32, "npu:0">
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{is out of bounds: bytes 4 to 20 of 16}}
  %0 = rt.view %m {byte_offset = 4} : (memref<4xf32>) -> memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %n: memref<3xf32>) {
  // expected-error @below {{which has another size}}
  rt.copy %m, %n : (memref<4xf32>, memref<3xf32>) -> ()
  return
}

// -----

func.func @f(%m: memref<f32, "npu:0">, %n: memref<f32, "npu:1">) {
  // expected-error @below {{cannot copy from npu:0 straight to npu:1}}
  rt.copy %m, %n : (memref<f32, "npu:0">, memref<f32, "npu:1">) -> ()
  return
}

// -----

func.func @f(%m: memref<?xf32>) {
  // expected-error @below {{needs a known shape}}
  rt.fill %m {byte = 0} : (memref<?xf32>) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{attribute 'hook' must be one of}}
  rt.hook {device = "npu:0", hook = "copy"} : () -> ()
  return
}

// -----

func.func private @region(tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{needs a memref for each argument and result of @region}}
  rt.offload %m, %m {callee = @region, outs = 1} : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{regions take no arguments}}
  rt.protect : () -> () {
  ^bb0(%a: i32):
  } {
  ^bb0:
  }
  return
}

// -----

func.func private @plain()
func.func @f() {
  // expected-error @below {{calls @plain with type () -> i32, but it has type () -> ()}}
  rt.call {callee = @plain} : () -> ()
  return
}

// -----

func.func private @bare(index, index) -> i32
func.func @f(%p: !rt.ptr) {
  // expected-error @below {{cannot share 2 tasks among 3 threads}}
  rt.parallel %p {callee = @bare, tasks = 2, threads = 3} : (!rt.ptr) -> ()
  return
}

// -----

func.func private @bare(index, index) -> i32
func.func @f(%p: !rt.ptr) {
  // expected-error @below {{needs an argument for its scratch space}}
  rt.parallel %p {callee = @bare, tasks = 2, threads = 2, scratch = 8} : (!rt.ptr) -> ()
  return
}

// -----

func.func @f(%p: !rt.ptr) {
  // expected-error @below {{needs from 1 to 65535 threads, but got 0}}
  rt.threads %p {action = "start", count = 0} : (!rt.ptr) -> ()
  return
}

// -----

func.func @f(%p: !rt.ptr) {
  // expected-error @below {{requires 1 dynamic sizes}}
  %0 = rt.as_memref %p : (!rt.ptr) -> memref<?xf32>
  return
}

// -----

func.func private @kernel(memref<4xf32>, memref<4xf32>)
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{needs an output that overwrites an input, to update}}
  %0 = rt.launch %t {callee = @kernel, updates = true} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%p: !rt.ptr) {
  // expected-error @below {{is endless, so it needs one `?` and no sizes}}
  %0 = rt.as_memref %p {endless = true} : (!rt.ptr) -> memref<4xf32>
  return
}

// -----

func.func @f(%p: !rt.ptr, %c: i1) {
  scf.if %c {
    // expected-error @below {{must be directly in a function}}
    rt.size_table %p {names = ["n"]} : (!rt.ptr) -> ()
  }
  return
}
