// RUN: ir-run %s | FileCheck %s
// RUN: ir-run %s --interpret | FileCheck %s

memref.global "private" constant @table : memref<3x4xi32> = dense<[[0, 1, 2, 3], [10, 11, 12, 13], [20, 21, 22, 23]]>
memref.global "private" constant @sevens : memref<1000xi32> = dense<7>
memref.global "private" @counter : memref<i32> = dense<5>

func.func private @sum(%m: memref<?x?xi32, strided<[?, ?], offset: ?>>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %rows = memref.dim %m, %c0 : memref<?x?xi32, strided<[?, ?], offset: ?>>
  %columns = memref.dim %m, %c1 : memref<?x?xi32, strided<[?, ?], offset: ?>>
  %total = scf.for %i = %c0 to %rows step %c1 iter_args(%outer = %zero) -> i32 {
    %row = scf.for %j = %c0 to %columns step %c1 iter_args(%inner = %outer) -> i32 {
      %element = memref.load %m[%i, %j] : memref<?x?xi32, strided<[?, ?], offset: ?>>
      %next = arith.addi %inner, %element : i32
      scf.yield %next : i32
    }
    scf.yield %row : i32
  }
  return %total : i32
}

func.func @main() -> (i32, i32, i32, i32, i8, i1, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %table = memref.get_global @table : memref<3x4xi32>

  // 1 + 3 + 21 + 23
  %corners = memref.subview %table[0, 1] [2, 2] [2, 2] : memref<3x4xi32> to memref<2x2xi32, strided<[8, 2], offset: 1>>
  %open = memref.cast %corners
      : memref<2x2xi32, strided<[8, 2], offset: 1>> to memref<?x?xi32, strided<[?, ?], offset: ?>>
  %sum = call @sum(%open) : (memref<?x?xi32, strided<[?, ?], offset: ?>>) -> i32

  // A column, copied to the heap.
  %column = memref.subview %table[0, %c2] [3, 1] [1, 1] : memref<3x4xi32> to memref<3xi32, strided<[4], offset: ?>>
  %c45 = arith.constant 45 : i32
  %length = arith.subi %sum, %c45 : i32
  %n = arith.index_cast %length : i32 to index
  %heap = memref.alloc(%n) : memref<?xi32>
  memref.copy %column, %heap : memref<3xi32, strided<[4], offset: ?>> to memref<?xi32>
  memref.prefetch %heap[%c2], read, locality<3>, data : memref<?xi32>
  %last = memref.load %heap[%c2] : memref<?xi32>
  memref.dealloc %heap : memref<?xi32>

  %counter = memref.get_global @counter : memref<i32>
  %before = memref.load %counter[] : memref<i32>
  %doubled = arith.addi %before, %before : i32
  memref.store %doubled, %counter[] : memref<i32>
  %again = memref.get_global @counter : memref<i32>
  %after = memref.load %again[] : memref<i32>

  %sevens = memref.get_global @sevens : memref<1000xi32>
  %c999 = arith.constant 999 : index
  %seven = memref.load %sevens[%c999] : memref<1000xi32>

  // A view shares its source's bytes, and an i1 takes a whole one.
  %bytes = memref.alloca() {alignment = 8} : memref<8xi8>
  %c4 = arith.constant 4 : index
  %word = memref.view %bytes[%c4][] : memref<8xi8> to memref<1xi32>
  %pattern = arith.constant 0x04030100 : i32
  memref.store %pattern, %word[%c0] : memref<1xi32>
  %c6 = arith.constant 6 : index
  %byte = memref.load %bytes[%c6] : memref<8xi8>
  %flags = memref.view %bytes[%c4][] : memref<8xi8> to memref<2xi1>
  %flag = memref.load %flags[%c1] : memref<2xi1>

  // 64 turns of 1 MiB each would overflow the stack if they added up.
  %c64 = arith.constant 64 : index
  %scale = arith.constant 87381 : index
  %large = arith.muli %n, %scale : index
  %total = scf.for %i = %c0 to %c64 step %c1 iter_args(%so_far = %seven) -> i32 {
    %scratch = memref.alloca(%large) : memref<?xi32>
    memref.store %so_far, %scratch[%i] : memref<?xi32>
    %kept = memref.load %scratch[%i] : memref<?xi32>
    %next = arith.addi %kept, %length : i32
    scf.yield %next : i32
  }

  return %sum, %last, %after, %seven, %byte, %flag, %total : i32, i32, i32, i32, i8, i1, i32
}

// CHECK: out0: int32[] = 48{{$}}
// CHECK: out1: int32[] = 22{{$}}
// CHECK: out2: int32[] = 10{{$}}
// CHECK: out3: int32[] = 7{{$}}
// CHECK: out4: int8[] = 3{{$}}
// CHECK: out5: bool[] = True{{$}}
// CHECK: out6: int32[] = 199{{$}}
