// RUN: ir-opt %s --split-input-file --bufferize --verify-diagnostics=only-expected 2>/dev/null | FileCheck %s

// A kernel writes straight into the caller's output. A second use of the value, an input and a constant are copied.
// CHECK:       memref.global "private" constant @[[CONSTANT:.+]] : memref<4xf32>
// CHECK-LABEL: func.func @main
// CHECK-SAME:  ([[X:%[a-z0-9]+]]: memref<4xf32>, [[A:%[a-z0-9]+]]: memref<4xf32>, [[B:%[a-z0-9]+]]: memref<4xf32>, [[C:%[a-z0-9]+]]: memref<4xf32>, [[D:%[a-z0-9]+]]: memref<4xf32>) {
// CHECK-NOT:     memref.alloc
// CHECK:         rt.launch [[X]], [[A]] {
// CHECK:         memref.copy [[A]], [[B]]
// CHECK:         memref.copy [[X]], [[C]]
// CHECK:         memref.copy %{{.+}}, [[D]]
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %y = nn.neg %x : (tensor<4xf32>) -> tensor<4xf32>
  %c = nn.constant {value = dense<1.0> : tensor<4xf32>} : () -> tensor<4xf32>
  return %y, %y, %x, %c : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// -----

// Scratch space is an allocation like any other, with a part for each thread.
// CHECK-LABEL: func.func @scratch
// CHECK:         [[SCRATCH:%.+]] = memref.alloc() : memref<128xi8>
// CHECK:         rt.launch %{{.+}}, %{{.+}}, [[SCRATCH]] {callee = @kernel, outs = 1 : i64, scratch = 64 : i64
module attributes {graft.threads = 2} {
  func.func private @kernel(memref<4xf32>, memref<4xf32>, memref<64xi8>, index, index)
  func.func @scratch(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = rt.launch %x {callee = @kernel, scratch = 64, tasks = 4} : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

// -----

// A part that a kernel makes is written in place; another is copied.
// CHECK-LABEL: func.func @join
// CHECK-SAME:  ([[X:%[a-z0-9]+]]: memref<4xf32>, [[Y:%[a-z0-9]+]]: memref<8xf32>)
// CHECK:         [[TAIL:%.+]] = mem.view [[Y]] {byte_offset = 16 : i64, shape = [4]}
// CHECK:         rt.launch [[X]], [[TAIL]] {
// CHECK:         [[HEAD:%.+]] = mem.view [[Y]] {shape = [4]}
// CHECK:         memref.copy [[X]], [[HEAD]]
func.func @join(%x: tensor<4xf32>) -> tensor<8xf32> {
  %a = nn.neg %x : (tensor<4xf32>) -> tensor<4xf32>
  %y = mem.join %x, %a {shape = [8]} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// Only a rebase that may copy gets a spare buffer.
// CHECK-LABEL: func.func @rebase
// CHECK:         mem.ensure_zero_offset %{{[a-z0-9]+}} :
// CHECK:         [[SPARE:%.+]] = memref.alloc() : memref<4xf32>
// CHECK:         mem.ensure_zero_offset %{{.+}}, [[SPARE]] :
func.func @rebase(%x: tensor<8xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %head = mem.view %x {shape = [4]} : (tensor<8xf32>) -> tensor<4xf32>
  %tail = mem.view %x {shape = [4], byte_offset = 16} : (tensor<8xf32>) -> tensor<4xf32>
  %a = mem.ensure_zero_offset %head : (tensor<4xf32>) -> tensor<4xf32>
  %b = mem.ensure_zero_offset %tail : (tensor<4xf32>) -> tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// -----

// A loop updates what it carries in place, here in the output. A scalar travels in a memref of rank 0.
// CHECK-LABEL: func.func @loop
// CHECK-SAME:  ([[X:%[a-z0-9]+]]: memref<4xf32>, %{{[a-z0-9]+}}: memref<index>, [[Y:%[a-z0-9]+]]: memref<4xf32>)
// CHECK:         memref.copy [[X]], [[Y]]
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      rt.launch [[Y]], [[Y]] {
// CHECK-NEXT:    }
func.func @loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%old = %x) -> tensor<4xf32> {
    %new = nn.neg %old : (tensor<4xf32>) -> tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{has the type 'tensor<?xf32>', but memory can be planned only for known shapes}}
func.func @open(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
