// A tiled product with ragged edges, as a tutorial would write it.

func.func private @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %pad = arith.constant 0.0 : f32
  %m = memref.dim %a, %c0 : memref<?x?xf32>
  %k = memref.dim %a, %c1 : memref<?x?xf32>
  %n = memref.dim %b, %c1 : memref<?x?xf32>
  %zero = arith.constant dense<0.0> : vector<2x4xf32>
  scf.parallel (%i, %j) = (%c0, %c0) to (%m, %n) step (%c2, %c4) {
    %tile = scf.for %p = %c0 to %k step %c1 iter_args(%acc = %zero) -> vector<2x4xf32> {
      %column = vector.transfer_read %a[%i, %p], %pad {permutation_map = affine_map<(d0, d1) -> (d0)>}
        : memref<?x?xf32>, vector<2xf32>
      %row = vector.transfer_read %b[%p, %j], %pad : memref<?x?xf32>, vector<4xf32>
      %next = vector.outerproduct %column, %row, %acc : vector<2xf32>, vector<4xf32>
      scf.yield %next : vector<2x4xf32>
    }
    vector.transfer_write %tile, %c[%i, %j] : vector<2x4xf32>, memref<?x?xf32>
    scf.reduce
  }
  return
}

func.func private @ramp(%rows: index, %columns: index) -> memref<?x?xf32> {
  %m = memref.alloc(%rows, %columns) : memref<?x?xf32>
  scf.forall (%i, %j) in (%rows, %columns) {
    %d = arith.subi %j, %i : index
    %n = arith.index_cast %d : index to i32
    %x = arith.sitofp %n : i32 to f32
    memref.store %x, %m[%i, %j] : memref<?x?xf32>
  }
  return %m : memref<?x?xf32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  %a = call @ramp(%c3, %c7) : (index, index) -> memref<?x?xf32>
  %b = call @ramp(%c7, %c5) : (index, index) -> memref<?x?xf32>
  %c = memref.alloc(%c3, %c5) : memref<?x?xf32>
  call @matmul(%a, %b, %c) : (memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> ()
  %pad = arith.constant -1.0 : f32
  %all = vector.transfer_read %c[%c0, %c0], %pad : memref<?x?xf32>, vector<4x6xf32>
  vector.print %all : vector<4x6xf32>
  memref.dealloc %a : memref<?x?xf32>
  memref.dealloc %b : memref<?x?xf32>
  memref.dealloc %c : memref<?x?xf32>
  return
}
