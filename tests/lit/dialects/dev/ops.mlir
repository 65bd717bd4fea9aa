// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK: dev.device {alignment = 64 : i64, hooks = ["open", "wait"], instance = "npu:0", own_memory = true, prefix = "npu", statuses = {"-5" = "too hot"}}
dev.device {instance = "npu:0", prefix = "npu", hooks = ["open", "wait"], own_memory = true, alignment = 64, statuses = {"-5" = "too hot"}} : () -> ()

func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "npu"} {
  %y = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @on_tensors
func.func @on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: [[PINNED:%.+]] = dev.pin %{{.+}} {to = "llvm"} : (tensor<4xf32>) -> tensor<4xf32>
  %0 = dev.pin %x {to = "llvm"} : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK: [[FAR:%.+]] = dev.copy [[PINNED]] : (tensor<4xf32>) -> tensor<4xf32, "npu:0">
  %1 = dev.copy %0 : (tensor<4xf32>) -> tensor<4xf32, "npu:0">
  // CHECK: [[MADE:%.+]] = dev.call [[FAR]] {callee = @region, device = "npu:0"} : (tensor<4xf32, "npu:0">) -> tensor<4xf32, "npu:0">
  %2 = dev.call %1 {callee = @region, device = "npu:0"} : (tensor<4xf32, "npu:0">) -> tensor<4xf32, "npu:0">
  // CHECK: [[BACK:%.+]] = dev.copy [[MADE]]
  %3 = dev.copy %2 : (tensor<4xf32, "npu:0">) -> tensor<4xf32>
  // CHECK: dev.wait [[BACK]] {device = "npu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  %4 = dev.wait %3 {device = "npu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// CHECK-LABEL: func.func @on_memrefs
func.func @on_memrefs(%x: memref<4xf32>, %a: memref<4xf32, "npu:0">, %b: memref<4xf32, "npu:0">, %s: memref<8xi8, "npu:0">) {
  // CHECK: dev.copy %{{.+}}, %{{.+}} {outs = 1 : i64} : (memref<4xf32>, memref<4xf32, "npu:0">) -> ()
  dev.copy %x, %a {outs = 1} : (memref<4xf32>, memref<4xf32, "npu:0">) -> ()
  // CHECK: dev.call %{{.+}} {alignment = 64 : i64, callee = @region, device = "npu:0", outs = 1 : i64, pools = ["sram"], scratch = 8 : i64}
  dev.call %a, %b, %s {callee = @region, device = "npu:0", outs = 1, scratch = 8, alignment = 64, pools = ["sram"]}
      : (memref<4xf32, "npu:0">, memref<4xf32, "npu:0">, memref<8xi8, "npu:0">) -> ()
  // CHECK: dev.wait {device = "npu:0"} : () -> ()
  dev.wait {device = "npu:0"} : () -> ()
  return
}

// CHECK-LABEL: func.func @layouts
func.func @layouts(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {
  // CHECK: [[STORED:%.+]] = dev.pack %{{.+}} {innermost = [0], tiled_axes = [0], tiles = [4]} : {{.*}} -> tensor<3x2x4xf32>
  %0 = dev.pack %x {innermost = [0], tiled_axes = [0], tiles = [4]} : (tensor<5x3xf32>) -> tensor<3x2x4xf32>
  // CHECK: dev.unpack [[STORED]] {innermost = [0], shape = [5, 3], tiled_axes = [0], tiles = [4]}
  %1 = dev.unpack %0 {innermost = [0], shape = [5, 3], tiled_axes = [0], tiles = [4]} : (tensor<3x2x4xf32>) -> tensor<5x3xf32>
  return %1 : tensor<5x3xf32>
}
