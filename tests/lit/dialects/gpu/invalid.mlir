// RUN: ir-opt %s --split-input-file --verify-diagnostics

"gpu.module"() <{sym_name = "m"}> ({
  // expected-error @below {{requires attribute 'sym_name'}}
  "gpu.func"() <{function_type = () -> ()}> ({
    gpu.return
  }) {gpu.kernel} : () -> ()
}) : () -> ()

// -----

"gpu.module"() <{sym_name = "m"}> ({
  // expected-error @below {{entry block takes (), but the signature says (f32)}}
  "gpu.func"() <{function_type = (f32) -> ()}> ({
    gpu.return
  }) {gpu.kernel, sym_name = "k"} : () -> ()
}) : () -> ()

// -----

"gpu.module"() <{sym_name = "m"}> ({
  // expected-error @below {{is a kernel, so it cannot have results}}
  "gpu.func"() <{function_type = (f32) -> f32}> ({
  ^bb0(%x: f32):
    gpu.return %x : f32
  }) {gpu.kernel, sym_name = "k"} : () -> ()
}) : () -> ()

// -----

"gpu.module"() <{sym_name = "m"}> ({
  // expected-error @below {{expects memrefs after its parameters, but got 'f32'}}
  "gpu.func"() <{function_type = () -> ()}> ({
  ^bb0(%x: f32):
    gpu.return
  }) {gpu.kernel, sym_name = "k"} : () -> ()
}) : () -> ()

// -----

"gpu.module"() <{sym_name = "m"}> ({
  // expected-error @below {{expects a known size to have three entries}}
  "gpu.func"() <{function_type = () -> (), known_block_size = array<i32: 4>}> ({
    gpu.return
  }) {gpu.kernel, sym_name = "k"} : () -> ()
}) : () -> ()

// -----

"gpu.module"() <{sym_name = "m"}> ({
  "gpu.func"() <{function_type = (f32) -> ()}> ({
  ^bb0(%x: f32):
    // expected-error @below {{returns (f32), but @k returns ()}}
    gpu.return %x : f32
  }) {gpu.kernel, sym_name = "k"} : () -> ()
}) : () -> ()

// -----

func.func @f() {
  // expected-error @below {{expects parent op 'gpu.func'}}
  gpu.return
}

// -----

// expected-error @below {{attribute 'dimension' must be one of}}
%0 = "gpu.thread_id"() <{dimension = #gpu<dim w>}> : () -> index

// -----

module {
  "gpu.module"() <{sym_name = "m"}> ({
    "gpu.func"() <{function_type = () -> ()}> ({
      gpu.return
    }) {gpu.kernel, sym_name = "k"} : () -> ()
  }) : () -> ()
  func.func @f(%n: index) {
    // expected-error @below {{expects the module around it to have the attribute 'gpu.container_module'}}
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n) <{kernel = @m::@k,
      operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}>
      : (index, index, index, index, index, index) -> ()
    return
  }
}

// -----

module attributes {gpu.container_module} {
  "gpu.module"() <{sym_name = "m"}> ({
    "gpu.func"() <{function_type = () -> ()}> ({
      gpu.return
    }) {gpu.kernel, sym_name = "k"} : () -> ()
  }) : () -> ()
  func.func @f(%n: index) {
    // expected-error @below {{'@m::@other' does not reference a kernel}}
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n) <{kernel = @m::@other,
      operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}>
      : (index, index, index, index, index, index) -> ()
    return
  }
}

// -----

module attributes {gpu.container_module} {
  "gpu.module"() <{sym_name = "m"}> ({
    "gpu.func"() <{function_type = (f32) -> ()}> ({
    ^bb0(%x: f32):
      gpu.return
    }) {gpu.kernel, sym_name = "k"} : () -> ()
  }) : () -> ()
  func.func @f(%n: index) {
    // expected-error @below {{passes (), but @m::@k takes (f32)}}
    "gpu.launch_func"(%n, %n, %n, %n, %n, %n) <{kernel = @m::@k,
      operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0>}>
      : (index, index, index, index, index, index) -> ()
    return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{'gpu.func' needs a name for each of its arguments}}
  gpu.func @k(f32) kernel { gpu.return }
}

// -----

gpu.module @m {
  // expected-error @below {{either all of a function's arguments have names, or none has}}
  gpu.func @k(%x: f32) workgroup(memref<4xf32, 3>) kernel { gpu.return }
}

// -----

// expected-error @below {{expected x or y or z, but found 'w'}}
%0 = gpu.thread_id w

// -----

func.func @f(%n: index) {
  // expected-error @below {{expected sizes for x, y and z, but found 2}}
  gpu.launch_func @m::@k blocks in (%n, %n) threads in (%n, %n, %n)
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{expected 'threads', but found 'thread'; did you mean 'threads'?}}
  gpu.launch_func @m::@k blocks in (%n, %n, %n) thread in (%n, %n, %n)
  return
}
