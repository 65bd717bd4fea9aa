// RUN: ir-run %s --input arg0=[1,2,3] --input arg1=10 --check | FileCheck %s
// RUN: ir-run %s --entry clear --input arg0=[5,6] --interpret | FileCheck %s --check-prefix=CLEAR
// RUN: ir-opt %s | ir-run - --input arg0=[1,2,3] --input arg1=10 --check | FileCheck %s
// RUN: not ir-run %s --entry sun 2>&1 | FileCheck %s --check-prefix=MISSPELT

// CHECK: check passed against the interpreter on the module as written
// CHECK: out0: int32[] = 16
func.func @main(%m: memref<?xi32>, %start: i32) -> i32 {
  %s = func.call @sum(%m, %start) : (memref<?xi32>, i32) -> i32
  return %s : i32
}

// MISSPELT: ir-run: error: the module has no function 'sun'; did you mean 'sum'?
func.func @sum(%m: memref<?xi32>, %start: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %m, %c0 : memref<?xi32>
  %s = scf.for %i = %c0 to %n step %c1 iter_args(%partial = %start) -> i32 {
    %v = memref.load %m[%i] : memref<?xi32>
    %next = arith.addi %partial, %v : i32
    scf.yield %next : i32
  }
  return %s : i32
}

// A program with no results shows its arguments.
// CLEAR: arg0: int32[2] = [0, 6]
func.func @clear(%m: memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  memref.store %zero, %m[%c0] : memref<2xi32>
  return
}
