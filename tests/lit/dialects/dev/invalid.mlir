// RUN: ir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expects a device such as "npu:0", but got "npu"}}
dev.device {instance = "npu", prefix = "npu"} : () -> ()

// -----

// expected-error @below {{alignment must be a power of two, but got 24}}
dev.device {instance = "npu:0", prefix = "npu", alignment = 24} : () -> ()

// -----

func.func @f() {
  // expected-error @below {{expects parent op 'builtin.module'}}
  dev.device {instance = "npu:0", prefix = "npu"} : () -> ()
  return
}

// -----

// expected-error @below {{cannot declare cpu:0, which is the host}}
dev.device {instance = "cpu:0", prefix = "npu"} : () -> ()

// -----

// expected-error @below {{prefix "a-b" is not a C identifier}}
dev.device {instance = "npu:0", prefix = "a-b"} : () -> ()

// -----

// expected-error @below {{has an unknown hook 'wake'; the hooks are create, destroy}}
dev.device {instance = "npu:0", prefix = "npu", hooks = ["wake"]} : () -> ()

// -----

// expected-error @below {{declares npu:0 twice}}
dev.device {instance = "npu:0", prefix = "npu"} : () -> ()
dev.device {instance = "npu:0", prefix = "npu"} : () -> ()

// -----

func.func private @plain(tensor<4xf32>) -> tensor<4xf32>
func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{calls @plain, which is not a region: it needs a body and a 'dev.backend'}}
  %0 = dev.call %x {callee = @plain} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu"} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<5xf32>) {
  // expected-error @below {{takes (tensor<5xf32>), but @region takes (tensor<4xf32>)}}
  %0 = dev.call %x {callee = @region} : (tensor<5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu"} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{gives (tensor<4xi32>), but @region gives (tensor<4xf32>)}}
  %0 = dev.call %x {callee = @region} : (tensor<4xf32>) -> tensor<4xi32>
  return
}

// -----

// expected-error @below {{attribute 'dev.compiled' needs a symbol, an artifact, a scratch size and an alignment}}
func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu", dev.compiled = {symbol = "s"}} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<4xf32>) {
  %0 = dev.call %x {callee = @region} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{expects one source and one destination}}
  %0 = dev.copy %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{cannot copy 'tensor<4xf32>' to 'tensor<2x2xf32>': only the device may differ}}
  %0 = dev.copy %x : (tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32, "npu:0">) {
  // expected-error @below {{cannot copy from npu:0 straight to npu:1; go through the host}}
  %0 = dev.copy %x : (tensor<4xf32, "npu:0">) -> tensor<4xf32, "npu:1">
  return
}

// -----

func.func @f() {
  // expected-error @below {{expects a device such as "npu:0", but got ""}}
  dev.wait {device = ""} : () -> ()
  return
}

// -----

// expected-error @below {{attribute 'dev.kernels' must reference a module, but got @absent}}
func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "cuda", dev.kernels = @absent} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<4xf32>) {
  %y = dev.call %x {callee = @region} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "cuda", dev.kernels = @built} {
  return %x : tensor<4xf32>
}
// expected-error @below {{needs a @main that takes (memref<4xf32>, memref<4xf32>), and returns nothing}}
module @built {}
func.func @f(%x: tensor<4xf32>) {
  %y = dev.call %x {callee = @region} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (memref<4xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}> ({
  ^bb0(%y: memref<4xf32>):
    gpu.return
  }) {gpu.kernel, sym_name = "fill"} : () -> ()
}) : () -> ()
// expected-error @below {{needs at least one work-group, and a kernel with a `known_block_size`}}
%y = dev.launch {kernel = @kernels::@fill, groups = 0} : () -> tensor<4xf32>

// -----

"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (memref<4xf32>) -> (), known_block_size = array<i32: 4, 1, 1>}> ({
  ^bb0(%y: memref<4xf32>):
    gpu.return
  }) {gpu.kernel, sym_name = "fill"} : () -> ()
}) : () -> ()
// expected-error @below {{passes buffers of [20] bytes, but @kernels::@fill takes (memref<4xf32>)}}
%y = dev.launch {kernel = @kernels::@fill, groups = 1} : () -> tensor<5xf32>

// -----

!row = tensor<?xf32, {sizes = ["n"]}>
func.func private @region(%x: !row) -> !row attributes {dev.backend = "npu"} {
  return %x : !row
}
func.func @f(%x: !row) {
  // expected-error @below {{needs `sizes` = ['n'], the names that @region mentions}}
  %0 = dev.call %x {callee = @region} : (!row) -> !row
  return
}

// -----

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu"} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{needs `temporaries` that are not negative, and `labels` for all of them or none}}
  %y = dev.call %x {callee = @region, temporaries = [16, 16], labels = ["a"]} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu"} {
  return %x : tensor<4xf32>
}
func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{needs `lifetimes` with a first and a last step for each of its 3 buffers}}
  %y = dev.call %x {callee = @region, temporaries = [16], lifetimes = [0, 0, 1, 1]} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{does not describe a layout of 1 axes}}
  %0 = dev.pack %x {innermost = [1]} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4xf32>) {
  // expected-error @below {{expects [5] to be stored as [2, 4], got [1, 4]}}
  %0 = dev.unpack %x {shape = [5], tiled_axes = [0], tiles = [4]} : (tensor<1x4xf32>) -> tensor<5xf32>
  return
}
