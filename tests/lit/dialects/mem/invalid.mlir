// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{has a negative offset, -4}}
  %0 = mem.view %x {shape = [4], byte_offset = -4} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{is not aligned to its element: offset 1 is not a multiple of 4, the size of f32}}
  %0 = mem.view %x {shape = [4], byte_offset = 1} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{does not lie inside its operand: 16 bytes at offset 20, in 32 bytes}}
  %0 = mem.view %x {shape = [4], byte_offset = 20} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{does not lie inside its operand: 64 bytes at offset 0, in 32 bytes}}
  %0 = mem.view %x {dtype = f64} : (tensor<8xf32>) -> tensor<8xf64>
  return
}

// -----

// It would lie inside the root, but not inside its immediate operand.
func.func @f(%x: tensor<8xf32>) {
  %half = mem.view %x {shape = [4], byte_offset = 8} : (tensor<8xf32>) -> tensor<4xf32>
  // expected-error @below {{does not lie inside its operand: 16 bytes at offset 4, in 16 bytes}}
  %0 = mem.view %half {byte_offset = 4} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// Offsets add up.
func.func @f(%x: tensor<8xf32>) {
  %bytes = mem.view %x {shape = [16], dtype = i8, byte_offset = 2} : (tensor<8xf32>) -> tensor<16xi8>
  // expected-error @below {{is not aligned to its element: offset 6}}
  %0 = mem.view %bytes {shape = [1], dtype = f32, byte_offset = 4} : (tensor<16xi8>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  %back = arith.constant -8 : index
  // expected-error @below {{has a negative offset, -8}}
  %0 = mem.view %x, %back {shape = [1]} : (tensor<8xf32>, index) -> tensor<1xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %at: index) {
  // expected-error @below {{does not lie inside its operand: 36 bytes, in 32 bytes}}
  %0 = mem.view %x, %at {shape = [9]} : (tensor<8xf32>, index) -> tensor<9xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{shape [-1] has a negative size}}
  %0 = mem.view %x {shape = [-1]} : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{dtype must be an integer or a float type, but got 'tensor<8xf32>'}}
  %0 = mem.view %x {dtype = tensor<8xf32>} : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32, strided<[2]>>) {
  // expected-error @below {{needs a dense source}}
  %0 = mem.view %x {shape = [2]} : (memref<8xf32, strided<[2]>>) -> memref<2xf32, strided<[2]>>
  return
}

// -----

func.func @f(%x: memref<2xvector<4xf32>>) {
  // expected-error @below {{needs a source of integers or floats}}
  %0 = mem.view %x {dtype = f32} : (memref<2xvector<4xf32>>) -> memref<2xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{cannot move data from 'cpu:0' to 'npu:0'}}
  %0 = mem.view %x : (tensor<8xf32>) -> tensor<8xf32, "npu:0">
  return
}

// -----

func.func @f(%x: memref<8xf32>, %spare: memref<4xf32>) {
  // expected-error @below {{needs a spare buffer of type 'memref<8xf32>', but got 'memref<4xf32>'}}
  %0 = mem.ensure_zero_offset %x, %spare : (memref<8xf32>, memref<4xf32>) -> memref<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{cannot move data from 'cpu:0' to 'npu:0'}}
  %0 = mem.ensure_zero_offset %x : (tensor<8xf32>) -> tensor<8xf32, "npu:0">
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs at least one part}}
  %0 = mem.join {shape = [0]} : () -> tensor<0xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %y: tensor<8xi32>) {
  // expected-error @below {{needs static parts of one element type and device, but got 'tensor<8xi32>'}}
  %0 = mem.join %x, %y {shape = [16]} : (tensor<8xf32>, tensor<8xi32>) -> tensor<16xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{cannot give 16 elements the shape [3, 5]}}
  %0 = mem.join %x, %x {shape = [3, 5]} : (tensor<8xf32>, tensor<8xf32>) -> tensor<3x5xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs one element on the host, but got 'tensor<8xf32>'}}
  %0 = mem.to_scalar %x : (tensor<8xf32>) -> f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs a shape of one element, but got [2]}}
  %0 = mem.from_scalar %x {shape = [2]} : (f32) -> tensor<2xf32>
  return
}

// -----

// expected-error @below {{has a negative size, -1}}
mem.pool {sym_name = "p", size = -1, alignment = 64, lower_bound = 0} : () -> ()

// -----

func.func @f() {
  // expected-error @below {{'f' does not reference a pool}}
  %0 = mem.place {pool = @f, offset = 0} : () -> memref<8xf32>
  return
}

// -----

mem.pool {sym_name = "p", size = 64, alignment = 64, lower_bound = 0} : () -> ()
func.func @f() {
  // expected-error @below {{is out of bounds: bytes 48 to 80 of the 64 in @p}}
  %0 = mem.place {pool = @p, offset = 48} : () -> memref<8xf32>
  return
}

// -----

mem.pool {sym_name = "p", device = "npu:0", size = 64, alignment = 64, lower_bound = 0} : () -> ()
func.func @f() {
  // expected-error @below {{puts a buffer of cpu:0 in a pool of npu:0}}
  %0 = mem.place {pool = @p, offset = 0} : () -> memref<8xf32>
  return
}

// -----

mem.pool {sym_name = "p", device = "npu:0", size = 64, alignment = 64, lower_bound = 0} : () -> ()
func.func @f() {
  // expected-error @below {{needs a pool on the host, but @p is on npu:0}}
  mem.poison {pool = @p, offset = 0, size = 8} : () -> ()
  return
}

// -----

// The rest hold for each op that fills buffers.
func.func private @k(memref<8xf32>, memref<8xf32>)
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs `outs` and `scratch` that are not negative}}
  %0 = rt.launch %x {callee = @k, scratch = -1} : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func private @k(memref<8xf32>, memref<8xf32>)
func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{needs no results, and operands for 2 destinations and any scratch space}}
  rt.launch %x {callee = @k, outs = 2} : (memref<8xf32>) -> ()
  return
}

// -----

func.func private @k(memref<8xf32>, memref<8xf32>)
func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{needs tensors and results, or memrefs and destinations}}
  %0 = rt.launch %x {callee = @k} : (memref<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func private @k(memref<8xf32>, memref<8xf32>)
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs an entry in `overwrites` for each of its 1 outputs}}
  %0 = rt.launch %x {callee = @k, overwrites = [0, 0]} : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func private @k(memref<8xf32>, memref<8xf32>)
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{cannot overwrite input #1: there is none of the size of 'tensor<8xf32>'}}
  %0 = rt.launch %x {callee = @k, overwrites = [1]} : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{cannot be the whole of 'tensor<8xf32>'}}
  %0 = mem.view %x {shape = [4], whole} : (tensor<8xf32>) -> tensor<4xf32>
  return
}
