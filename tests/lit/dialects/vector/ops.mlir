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
