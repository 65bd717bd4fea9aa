// Every custom form, as it is printed.
// RUN: grep -v '^//' %s > %t
// RUN: ir-opt %s --verify-roundtrip | diff - %t
module {
  memref.global "private" constant @g : memref<2xf32> = dense<[1.000000e+00, 2.000000e+00]> {alignment = 64 : i64}
  memref.global @u : memref<2xf32> = uninitialized
  func.func private @decl(f32 {a.b}, i32) -> (f32 {x.y = 1 : i64}, i1)
  func.func @f(%arg0: f32, %arg1: memref<4x8xf32>, %arg2: index, %arg3: memref<64xi8>, %arg4: tensor<8xf32>) -> f32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c-3_i32 = arith.constant -3 : i32
    %cst = arith.constant dense<1.500000e+00> : vector<8xf32>
    %0 = arith.addf %arg0, %arg0 fastmath<nnan,nsz> : f32 loc("n1")
    %1 = arith.addi %c-3_i32, %c-3_i32 overflow<nsw> : i32
    %2 = arith.divsi %c-3_i32, %1 exact : i32
    %3:2 = arith.mulsi_extended %c-3_i32, %1 : i32
    %4 = arith.cmpi slt, %3#0, %3#1 : i32
    %5 = arith.cmpf true, %arg0, %0 : f32
    %6 = arith.select %4, %arg0, %0 : f32
    %7 = arith.truncf %6 downward : f32 to f16
    %8 = math.isnan %6 : f32
    %9:2 = scf.for %arg5 = %c0 to %arg2 step %c1 iter_args(%arg6 = %arg0, %arg7 = %0) -> (f32, f32) {
      scf.if %4 {
        memref.store %arg6, %arg1[%arg5, %arg5] : memref<4x8xf32>
      }
      %10 = scf.if %5 -> (f32) {
        scf.yield %arg6 : f32
      } else {
        scf.yield %arg7 : f32
      }
      scf.yield %10, %arg6 : f32, f32
    }
    %11 = scf.while (%arg8 = %c-3_i32) : (i32) -> i32 {
      scf.condition(%4) %arg8 : i32
    } do {
    ^bb0(%arg9: i32):
      scf.yield %arg9 : i32
    }
    %alloc = memref.alloc(%arg2) {alignment = 64 : i64} : memref<?xf32>
    %12 = memref.dim %alloc, %c0 : memref<?xf32>
    memref.copy %alloc, %alloc : memref<?xf32> to memref<?xf32>
    %13 = memref.load %alloc[%c0] : memref<?xf32>
    memref.prefetch %alloc[%c0], read, locality<3>, data : memref<?xf32>
    %14 = memref.get_global @g : memref<2xf32>
    %15 = memref.view %arg3[%c0][] : memref<64xi8> to memref<4xf32>
    %16 = memref.subview %arg1[%c1, 0] [2, 4] [1, 1] : memref<4x8xf32> to memref<2x4xf32, strided<[8, 1], offset: ?>>
    %17 = vector.load %alloc[%c0] : memref<?xf32>, vector<8xf32>
    vector.store %17, %alloc[%c0] : memref<?xf32>, vector<8xf32>
    %18 = vector.create_mask %arg2 : vector<8xi1>
    %19 = vector.maskedload %alloc[%c0], %18, %cst : memref<?xf32>, vector<8xi1>, vector<8xf32> into vector<8xf32>
    vector.maskedstore %alloc[%c0], %18, %cst : memref<?xf32>, vector<8xi1>, vector<8xf32>
    %20 = vector.transfer_read %arg1[%c0, %c0], %arg0, %18 : memref<4x8xf32>, vector<8xf32>
    %21 = vector.transfer_read %arg1[%c0, %c0], %arg0 {in_bounds = [true, false], permutation_map = affine_map<(d0, d1) -> (d1, d0)>} : memref<4x8xf32>, vector<8x4xf32>
    vector.transfer_write %20, %arg1[%c0, %c0] {in_bounds = [true]} : vector<8xf32>, memref<4x8xf32>
    %22 = vector.extract %21[%c0, 1] : f32 from vector<8x4xf32>
    %23 = vector.insert %22, %20 [3] : f32 into vector<8xf32>
    %24 = vector.shuffle %23, %cst [0, 9, -1] : vector<8xf32>, vector<8xf32>
    %25 = vector.reduction <add>, %23, %arg0 fastmath<reassoc> : vector<8xf32> into f32
    %26 = vector.step : vector<8xindex>
    %27 = vector.from_elements %arg0, %0 : vector<2xf32>
    %28:2 = call @decl(%arg0, %c-3_i32) : (f32, i32) -> (f32, i1)
    memref.dealloc %alloc : memref<?xf32>
    return %9#1 : f32
  }
}
