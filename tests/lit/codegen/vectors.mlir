// RUN: ir-run %s | FileCheck %s
// RUN: ir-run %s --interpret | FileCheck %s

memref.global "private" constant @table : memref<3x4xi32> = dense<[[0, 1, 2, 3], [10, 11, 12, 13], [20, 21, 22, 23]]>

func.func @main() -> (vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<6xi32>,
                      vector<4xi32>, vector<4xi32>, vector<4xi8>, i32, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %pad = arith.constant -1 : i32
  %pads = vector.broadcast %pad : i32 to vector<4xi32>
  %table = memref.get_global @table : memref<3x4xi32>

  %two = vector.create_mask %c2 : vector<4xi1>
  %tail = vector.maskedload %table[%c2, %c2], %two, %pads
      : memref<3x4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %padded = vector.transfer_read %table[%c1, %c1], %pad : memref<3x4xi32>, vector<4xi32>
  %column = vector.transfer_read %table[%c0, %c1], %pad {permutation_map = affine_map<(d0, d1) -> (d0)>}
      : memref<3x4xi32>, vector<4xi32>

  %tile = vector.load %table[%c1, %c1] : memref<3x4xi32>, vector<2x2xi32>
  %row = vector.extract %tile[1] : vector<2xi32> from vector<2x2xi32>
  %changed = vector.insert %row, %tile[0] : vector<2xi32> into vector<2x2xi32>
  %moved = vector.insert %pad, %changed[%c1, 0] : i32 into vector<2x2xi32>
  %flat = vector.shape_cast %moved : vector<2x2xi32> to vector<4xi32>
  %mixed = vector.shuffle %row, %column [3, 0, 4, 1] : vector<2xi32>, vector<4xi32>

  // A transposed write that hangs over the edge, then a masked one.
  %memory = memref.alloca() : memref<2x3xi32>
  %zeros = arith.constant dense<0> : vector<2x3xi32>
  vector.store %zeros, %memory[%c0, %c0] : memref<2x3xi32>, vector<2x3xi32>
  vector.transfer_write %tile, %memory[%c0, %c2] {permutation_map = affine_map<(d0, d1) -> (d1, d0)>}
      : vector<2x2xi32>, memref<2x3xi32>
  vector.maskedstore %memory[%c1, %c0], %two, %tail : memref<2x3xi32>, vector<4xi1>, vector<4xi32>
  %written = vector.load %memory[%c0, %c0] : memref<2x3xi32>, vector<2x3xi32>
  %all = vector.shape_cast %written : vector<2x3xi32> to vector<6xi32>

  %corner = vector.create_mask %c1, %c2 : vector<2x2xi1>
  %rows = vector.broadcast %row : vector<2xi32> to vector<2x2xi32>
  %chosen = arith.select %corner, %tile, %rows : vector<2x2xi1>, vector<2x2xi32>
  %picked = vector.shape_cast %chosen : vector<2x2xi32> to vector<4xi32>

  %steps = vector.step : vector<4xindex>
  %counted = arith.index_cast %steps : vector<4xindex> to vector<4xi32>
  %pattern = arith.constant 0x04030201 : i32
  %word = vector.from_elements %pattern : vector<1xi32>
  %bytes = vector.bitcast %word : vector<1xi32> to vector<4xi8>
  %least = vector.reduction <minui>, %tail : vector<4xi32> into i32

  // 0.5 + the sum of i * i + i.
  %floats = arith.sitofp %counted : vector<4xi32> to vector<4xf32>
  %terms = vector.fma %floats, %floats, %floats : vector<4xf32>
  %half = arith.constant 0.5 : f32
  %sum = vector.reduction <add>, %terms, %half : vector<4xf32> into f32

  return %tail, %padded, %column, %flat, %mixed, %all, %picked, %counted, %bytes, %least, %sum
      : vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<4xi32>, vector<6xi32>,
        vector<4xi32>, vector<4xi32>, vector<4xi8>, i32, f32
}

// CHECK: out0: int32[4] = [22, 23, -1, -1]{{$}}
// CHECK: out1: int32[4] = [11, 12, 13, -1]{{$}}
// CHECK: out2: int32[4] = [ 1, 11, 21, -1]{{$}}
// CHECK: out3: int32[4] = [21, 22, -1, 22]{{$}}
// CHECK: out4: int32[4] = [11, 21, 21, 22]{{$}}
// CHECK: out5: int32[6] = [ 0,  0, 11, 22, 23, 12]{{$}}
// CHECK: out6: int32[4] = [11, 12, 21, 22]{{$}}
// CHECK: out7: int32[4] = [0, 1, 2, 3]{{$}}
// CHECK: out8: int8[4] = [1, 2, 3, 4]{{$}}
// CHECK: out9: int32[] = 22{{$}}
// CHECK: out10: float32[] = 20.5{{$}}
