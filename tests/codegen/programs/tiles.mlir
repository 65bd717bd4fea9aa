// Buffers whose elements are vectors.

func.func private @scaled(%m: memref<?xvector<3xf32>>, %i: index) -> vector<3xf32> {
  %v = memref.load %m[%i] : memref<?xvector<3xf32>>
  %w = vector.fma %v, %v, %v : vector<3xf32>
  return %w : vector<3xf32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %rows = memref.alloc() : memref<4xvector<3xf32>>
  %first = arith.constant dense<[1.0, 2.0, 3.0]> : vector<3xf32>
  %last = scf.for %i = %c0 to %c4 step %c1 iter_args(%v = %first) -> vector<3xf32> {
    memref.store %v, %rows[%i] : memref<4xvector<3xf32>>
    %next = arith.addf %v, %first : vector<3xf32>
    scf.yield %next : vector<3xf32>
  }
  %copy = memref.alloca() : memref<4xvector<3xf32>>
  memref.copy %rows, %copy : memref<4xvector<3xf32>> to memref<4xvector<3xf32>>
  vector.store %last, %copy[%c1] : memref<4xvector<3xf32>>, vector<3xf32>
  %open = memref.cast %copy : memref<4xvector<3xf32>> to memref<?xvector<3xf32>>
  scf.for %i = %c0 to %c4 step %c1 {
    %v = func.call @scaled(%open, %i) : (memref<?xvector<3xf32>>, index) -> vector<3xf32>
    vector.print %v : vector<3xf32>
  }
  memref.dealloc %rows : memref<4xvector<3xf32>>
  return
}
