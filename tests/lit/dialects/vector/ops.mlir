// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @lanes
func.func @lanes(%a: f32, %v: vector<4xf32>, %i: index) {
  // CHECK: vector.broadcast %{{[^ ]+}} : vector<4xf32> to vector<2x4xf32>
  %w = vector.broadcast %v : vector<4xf32> to vector<2x4xf32>
  // CHECK: vector.broadcast %{{[^ ]+}} : f32 to vector<[4]xf32>
  %0 = vector.broadcast %a : f32 to vector<[4]xf32>
  // CHECK: vector.fma %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : vector<4xf32>
  %1 = vector.fma %v, %v, %v : vector<4xf32>
  // CHECK: vector.extract %{{[^ ]+}}[1, %{{[^ ]+}}] : f32 from vector<2x4xf32>
  %2 = vector.extract %w[1, %i] : f32 from vector<2x4xf32>
  // CHECK: vector.insert %{{[^ ]+}}, %{{[^ ]+}} [0] : vector<4xf32> into vector<2x4xf32>
  %3 = vector.insert %v, %w [0] : vector<4xf32> into vector<2x4xf32>
  // CHECK: vector.shuffle %{{[^ ]+}}, %{{[^ ]+}} [7, -1, 0] : vector<4xf32>, vector<4xf32>
  %4 = vector.shuffle %v, %v [7, -1, 0] : vector<4xf32>, vector<4xf32>
  // CHECK: vector.reduction <maximumf>, %{{[^ ]+}}, %{{[^ ]+}} : vector<4xf32> into f32
  %5 = vector.reduction <maximumf>, %v, %a : vector<4xf32> into f32
  // CHECK: vector.bitcast %{{[^ ]+}} : vector<4xf32> to vector<16xi8>
  %6 = vector.bitcast %v : vector<4xf32> to vector<16xi8>
  // CHECK: vector.shape_cast %{{[^ ]+}} : vector<2x4xf32> to vector<8xf32>
  %7 = vector.shape_cast %w : vector<2x4xf32> to vector<8xf32>
  // CHECK: vector.create_mask %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xi1>
  %8 = vector.create_mask %i, %i : vector<2x4xi1>
  // CHECK: vector.step : vector<4xindex>
  %9 = vector.step : vector<4xindex>
  // CHECK: vector.from_elements %{{[^ ]+}}, %{{[^ ]+}} : vector<2xf32>
  %10 = vector.from_elements %a, %a : vector<2xf32>
  return
}

// CHECK-LABEL: func.func @memory
func.func @memory(%m: memref<?x8xf32>, %t: tensor<8xf32>, %i: index, %a: f32, %k: vector<4xi1>) {
  // CHECK: vector.load %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}] : memref<?x8xf32>, vector<4xf32>
  %v = vector.load %m[%i, %i] : memref<?x8xf32>, vector<4xf32>
  // CHECK: vector.store %{{[^ ]+}}, %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}] : memref<?x8xf32>, vector<4xf32>
  vector.store %v, %m[%i, %i] : memref<?x8xf32>, vector<4xf32>
  // CHECK: vector.maskedload %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} : memref<?x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %0 = vector.maskedload %m[%i, %i], %k, %v : memref<?x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK: vector.maskedstore %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} : memref<?x8xf32>, vector<4xi1>, vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %v : memref<?x8xf32>, vector<4xi1>, vector<4xf32>
  // CHECK: vector.transfer_read %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} {permutation_map = {{.+}}} : memref<?x8xf32>, vector<4xf32>
  %1 = vector.transfer_read %m[%i, %i], %a, %k {permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x8xf32>, vector<4xf32>
  // CHECK: vector.transfer_write %{{[^ ]+}}, %{{[^ ]+}}[%{{[^ ]+}}, %{{[^ ]+}}] {in_bounds = [true]} : vector<4xf32>, memref<?x8xf32>
  vector.transfer_write %v, %m[%i, %i] {in_bounds = [true]} : vector<4xf32>, memref<?x8xf32>
  // CHECK: vector.transfer_write %{{[^ ]+}}, %{{[^ ]+}}[%{{[^ ]+}}] : vector<4xf32>, tensor<8xf32>
  %2 = vector.transfer_write %v, %t[%i] : vector<4xf32>, tensor<8xf32>
  return
}

// CHECK-LABEL: func.func @algebra
func.func @algebra(%a: f32, %v: vector<4xf32>, %w: vector<2x4xf32>, %s: vector<[4]xf32>) {
  // CHECK: vector.transpose %{{[^ ]+}}, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %0 = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  // CHECK: vector.extract_strided_slice %{{[^ ]+}} {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %1 = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  // CHECK: vector.insert_strided_slice %{{[^ ]+}}, %{{[^ ]+}} {offsets = [0, 1], strides = [1]} : vector<2xf32> into vector<2x4xf32>
  %2 = vector.insert_strided_slice %1, %w {offsets = [0, 1], strides = [1]} : vector<2xf32> into vector<2x4xf32>
  // CHECK: vector.interleave %{{[^ ]+}}, %{{[^ ]+}} : vector<[4]xf32> -> vector<[8]xf32>
  %3 = vector.interleave %s, %s : vector<[4]xf32> -> vector<[8]xf32>
  // CHECK: vector.deinterleave %{{[^ ]+}} : vector<4xf32> -> vector<2xf32>
  %4:2 = vector.deinterleave %v : vector<4xf32> -> vector<2xf32>
  // CHECK: vector.to_elements %{{[^ ]+}} : vector<4xf32>
  %5:4 = vector.to_elements %v : vector<4xf32>
  // CHECK: vector.constant_mask [1, 3] : vector<2x4xi1>
  %6 = vector.constant_mask [1, 3] : vector<2x4xi1>
  // CHECK: vector.multi_reduction <add>, %{{[^ ]+}}, %{{[^ ]+}} [0] : vector<2x4xf32> to vector<4xf32>
  %7 = vector.multi_reduction <add>, %w, %v [0] : vector<2x4xf32> to vector<4xf32>
  // CHECK: vector.outerproduct %{{[^ ]+}}, %{{[^ ]+}} : vector<4xf32>, vector<[4]xf32>
  %8 = vector.outerproduct %v, %s : vector<4xf32>, vector<[4]xf32>
  // CHECK: vector.outerproduct %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} {kind = #vector.kind<maxnumf>} : vector<4xf32>, f32
  %9 = vector.outerproduct %v, %a, %v {kind = #vector.kind<maxnumf>} : vector<4xf32>, f32
  // CHECK: vector.contract {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : vector<4xf32>, vector<4xf32> into f32
  %10 = vector.contract {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} %v, %v, %a : vector<4xf32>, vector<4xf32> into f32
  // CHECK: vector.print %{{[^ ]+}} : vector<4xf32> punctuation <comma>
  vector.print %v : vector<4xf32> punctuation <comma>
  // CHECK: vector.print str "text"
  vector.print str "text"
  // CHECK: vector.print punctuation <newline>
  vector.print punctuation <newline>
  return
}

// CHECK-LABEL: func.func @indexed
func.func @indexed(%m: memref<?xf32>, %t: tensor<8xf32>, %i: index, %at: vector<4xi32>, %on: vector<4xi1>, %v: vector<4xf32>) {
  // CHECK: vector.gather %{{[^ ]+}}[%{{[^ ]+}}] [%{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %0 = vector.gather %m[%i] [%at], %on, %v : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK: vector.scatter %{{[^ ]+}}[%{{[^ ]+}}] [%{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  vector.scatter %m[%i] [%at], %on, %v : memref<?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  // CHECK: vector.scatter %{{[^ ]+}}[%{{[^ ]+}}] [%{{[^ ]+}}], %{{[^ ]+}}, %{{[^ ]+}} : tensor<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8xf32>
  %1 = vector.scatter %t[%i] [%at], %on, %v : tensor<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8xf32>
  return
}
