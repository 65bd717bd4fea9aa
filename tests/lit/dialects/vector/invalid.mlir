// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{cannot broadcast 'vector<4xf32>' to 'vector<8xf32>'}}
  %0 = vector.broadcast %v : vector<4xf32> to vector<8xf32>
  return
}

// -----

func.func @f(%v: vector<4xi32>) {
  // expected-error @below {{requires floating-point lanes}}
  %0 = vector.fma %v, %v, %v : vector<4xi32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{expected at most 1 positions}}
  %0 = vector.extract %v[0, 0] : f32 from vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{position 4 is outside 'vector<4xf32>'}}
  %0 = vector.extract %v[4] : f32 from vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %a: i32) {
  // expected-error @below {{expected a value of type 'f32', but got 'i32'}}
  %0 = vector.insert %a, %v[0] : i32 into vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %w: vector<4xi32>) {
  // expected-error @below {{cannot shuffle 'vector<4xf32>' with 'vector<4xi32>'}}
  %0 = vector.shuffle %v, %w [0] : vector<4xf32>, vector<4xi32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{requires a mask of one or more indices below 8}}
  %0 = vector.shuffle %v, %v [8] : vector<4xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<2x2xf32>) {
  // expected-error @below {{unsupported reduction rank: 2}}
  %0 = vector.reduction <add>, %v : vector<2x2xf32> into f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{unsupported reduction type 'f32' for kind 'xor'}}
  %0 = vector.reduction <xor>, %v : vector<4xf32> into f32
  return
}

// -----

func.func @f(%v: vector<4xf32>, %a: i32) {
  // expected-error @below {{expected an accumulator of type 'f32'}}
  %0 = "vector.reduction"(%v, %a) <{kind = #vector.kind<add>}> : (vector<4xf32>, i32) -> f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{the last axes must hold the same number of bits}}
  %0 = vector.bitcast %v : vector<4xf32> to vector<4xi8>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{they must have the same lanes}}
  %0 = vector.shape_cast %v : vector<4xf32> to vector<2x3xf32>
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{requires a vector of i1, and an operand for each of its axes}}
  %0 = vector.create_mask %i : vector<2x2xi1>
  return
}

// -----

func.func @f() {
  // expected-error @below {{result must be a 1-D vector of index}}
  %0 = vector.step : vector<4xi32>
  return
}

// -----

func.func @f(%a: f32) {
  // expected-error @below {{requires 2 operands of type 'f32'}}
  %0 = "vector.from_elements"(%a) : (f32) -> vector<2xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{requires one element type}}
  %0 = vector.load %m[%i] : memref<4xf32>, vector<4xi32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{which has a higher rank}}
  %0 = vector.load %m[%i] : memref<4xf32>, vector<2x2xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32, strided<[2]>>, %i: index, %v: vector<4xf32>) {
  // expected-error @below {{most minor memref dim must have unit stride}}
  vector.store %v, %m[%i] : memref<4xf32, strided<[2]>>, vector<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %k: vector<2xi1>, %v: vector<4xf32>) {
  // expected-error @below {{expected a mask of i1 in the shape of 'vector<4xf32>'}}
  vector.maskedstore %m[%i], %k, %v : memref<4xf32>, vector<2xi1>, vector<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %v: vector<4xf32>) {
  // expected-error @below {{requires a permutation_map that picks distinct axes out of 1, or 0}}
  vector.transfer_write %v, %m[%i] {permutation_map = affine_map<(d0) -> (d0 + 1)>} : vector<4xf32>, memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %v: vector<4xf32>) {
  // expected-error @below {{an in_bounds for each axis of 'vector<4xf32>'}}
  vector.transfer_write %v, %m[%i] {in_bounds = [true, true]} : vector<4xf32>, memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %v: vector<4xf32>) {
  // expected-error @below {{should not have broadcast dimensions}}
  vector.transfer_write %v, %m[%i] {permutation_map = affine_map<(d0) -> (0)>} : vector<4xf32>, memref<4xf32>
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index, %k: vector<2xi1>, %v: vector<4xf32>) {
  // expected-error @below {{expected a mask of type 'vector<4xi1>'}}
  "vector.transfer_write"(%v, %m, %i, %k) <{in_bounds = [true], permutation_map = affine_map<(d0) -> (d0)>, operandSegmentSizes = array<i32: 1, 1, 1, 1>}> : (vector<4xf32>, memref<4xf32>, index, vector<2xi1>) -> ()
  return
}

// -----

func.func @f(%m: memref<4xf32>, %i: index) {
  // expected-error @below {{expected padding of type 'f32', but got 'index'}}
  %0 = "vector.transfer_read"(%m, %i, %i) <{in_bounds = [true], permutation_map = affine_map<(d0) -> (d0)>, operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (memref<4xf32>, index, index) -> vector<4xf32>
  return
}
