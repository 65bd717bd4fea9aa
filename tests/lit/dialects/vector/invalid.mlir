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

// -----

func.func @f(%w: vector<2x4xf32>) {
  // expected-error @below {{expected a permutation of 2 axes, but got [1, 1]}}
  %0 = vector.transpose %w, [1, 1] : vector<2x4xf32> to vector<4x4xf32>
  return
}

// -----

func.func @f(%w: vector<2x4xf32>) {
  // expected-error @below {{expected result type 'vector<4x2xf32>', but got 'vector<2x4xf32>'}}
  %0 = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<2x4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{expected an offset, a size and a stride of 1 for each of at most 1 axes}}
  %0 = vector.extract_strided_slice %v {offsets = [0], sizes = [2], strides = [2]} : vector<4xf32> to vector<2xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{takes [2] lanes at [3], which is outside [4]}}
  %0 = vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %w: vector<2x4xf32>) {
  // expected-error @below {{expected an offset for each axis of 'vector<2x4xf32>', and a stride of 1 for each of 'vector<4xf32>'}}
  %0 = vector.insert_strided_slice %v, %w {offsets = [0], strides = [1]} : vector<4xf32> into vector<2x4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %at: vector<4xi32>) {
  // expected-error @below {{requires operands of one element type}}
  %0 = vector.insert_strided_slice %at, %v {offsets = [0], strides = [1]} : vector<4xi32> into vector<4xf32>
  return
}

// -----

func.func @f(%u: vector<3xf32>) {
  // expected-error @below {{requires an even number of lanes along the last axis of 'vector<3xf32>'}}
  %0:2 = vector.deinterleave %u : vector<3xf32> -> vector<1xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{requires a vector of i1, and a bound within each of its axes}}
  %0 = vector.constant_mask [5] : vector<4xi1>
  return
}

// -----

func.func @f(%huge: vector<100000xi1>) {
  // expected-error @below {{cannot have more than 65536 results}}
  vector.to_elements %huge : vector<100000xi1>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %w: vector<2x4xf32>) {
  // expected-error @below {{cannot reduce 'vector<2x4xf32>' along [1] into 'vector<4xf32>'}}
  %0 = vector.multi_reduction <add>, %w, %v [1] : vector<2x4xf32> to vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %w: vector<2x4xf32>) {
  // expected-error @below {{expected 1-D vectors, or one and a scalar, of one type}}
  %0 = vector.outerproduct %w, %v : vector<2x4xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %w: vector<2x4xf32>) {
  // expected-error @below {{expected an accumulator of type 'vector<4x4xf32>', but got 'vector<2x4xf32>'}}
  %0 = vector.outerproduct %v, %v, %w : vector<4xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%a: f32, %v: vector<4xf32>) {
  // expected-error @below {{expected an indexing map for each of its three operands}}
  %0 = vector.contract {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["reduction"]} %v, %v, %a : vector<4xf32>, vector<4xf32> into f32
  return
}

// -----

func.func @f(%a: f32, %v: vector<4xf32>) {
  // expected-error @below {{expected affine_map<(d0) -> (d0)> to pick one of 1 loops for each axis of 'f32'}}
  %0 = vector.contract {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["reduction"]} %v, %v, %a : vector<4xf32>, vector<4xf32> into f32
  return
}

// -----

func.func @f(%a: f32, %v: vector<4xf32>, %u: vector<3xf32>) {
  // expected-error @below {{has the sizes 4 and 3 along the loop d0}}
  %0 = vector.contract {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
    iterator_types = ["reduction"]} %v, %u, %a : vector<4xf32>, vector<3xf32> into f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{cannot index its accumulator with a reduction loop}}
  %0 = vector.contract {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["reduction"]} %v, %v, %v : vector<4xf32>, vector<4xf32> into vector<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>, %m: memref<8xf32>, %i: index, %on: vector<4xi1>) {
  // expected-error @below {{expected integers in the shape of 'vector<4xf32>', but got 'vector<4xf32>'}}
  vector.scatter %m[%i] [%v], %on, %v : memref<8xf32>, vector<4xf32>, vector<4xi1>, vector<4xf32>
  return
}

// -----

func.func @f(%m: memref<8xf32>, %i: index, %on: vector<4xi1>, %at: vector<4xi32>) {
  // expected-error @below {{requires one element type, but got 'memref<8xf32>' and 'vector<4xi32>'}}
  vector.scatter %m[%i] [%at], %on, %at : memref<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{'str' and 'punctuation' may each be given once}}
  vector.print str "a" str "b"
  return
}
