// RUN: ir-run %s | FileCheck %s
// RUN: ir-run %s --interpret | FileCheck %s

func.func private @fibonacci(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %small = arith.cmpi sle, %n, %one : i32
  %result = scf.if %small -> i32 {
    scf.yield %n : i32
  } else {
    %a = arith.subi %n, %one : i32
    %b = arith.subi %a, %one : i32
    %x = func.call @fibonacci(%a) : (i32) -> i32
    %y = func.call @fibonacci(%b) : (i32) -> i32
    %sum = arith.addi %x, %y : i32
    scf.yield %sum : i32
  }
  return %result : i32
}

// Named like a function of the C library, which it must not replace.
func.func private @free(%a: i64, %b: i64) -> (i64, i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %r:3 = scf.while (%x = %a, %y = %b, %turns = %zero) : (i64, i64, i64) -> (i64, i64, i64) {
    %more = arith.cmpi ne, %y, %zero : i64
    scf.condition(%more) %x, %y, %turns : i64, i64, i64
  } do {
  ^bb0(%x: i64, %y: i64, %turns: i64):
    %rest = arith.remsi %x, %y : i64
    %next = arith.addi %turns, %one : i64
    scf.yield %y, %rest, %next : i64, i64, i64
  }
  return %r#0, %r#2 : i64, i64
}

func.func @main() -> (i32, i64, i64, i8, i8, f32, f32, i32, i32) {
  %ten = arith.constant 10 : i32
  %fibonacci = call @fibonacci(%ten) : (i32) -> i32
  %a = arith.constant 1071 : i64
  %b = arith.constant 462 : i64
  %divisor, %turns = call @free(%a, %b) : (i64, i64) -> (i64, i64)

  // Counters that wrap on their way past the bound.
  %b0 = arith.constant 0 : i8
  %b1 = arith.constant 1 : i8
  %b50 = arith.constant 50 : i8
  %b127 = arith.constant 127 : i8
  %b255 = arith.constant -1 : i8
  %signed = scf.for %i = %b0 to %b127 step %b50 iter_args(%n = %b0) -> i8 : i8 {
    %next = arith.addi %n, %b1 : i8
    scf.yield %next : i8
  }
  %unsigned = scf.for unsigned %i = %b0 to %b255 step %b50 iter_args(%n = %b0) -> i8 : i8 {
    %next = arith.addi %n, %b1 : i8
    scf.yield %next : i8
  }

  // Carried values change all at once, and a loop may not run at all.
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %three = arith.index_cast %turns : i64 to index
  %x = arith.constant 1.5 : f32
  %y = arith.constant -2.0 : f32
  %swapped:2 = scf.for %i = %c0 to %three step %c1 iter_args(%p = %x, %q = %y) -> (f32, f32) {
    scf.yield %q, %p : f32, f32
  }
  %untouched = scf.for %i = %three to %c1 step %c1 iter_args(%p = %x) -> f32 {
    scf.yield %y : f32
  }

  // The two divisions that trap in hardware.
  %least = arith.constant -2147483648 : i32
  %c55 = arith.constant 55 : i32
  %c56 = arith.constant 56 : i32
  %zero = arith.subi %fibonacci, %c55 : i32
  %minus_one = arith.subi %fibonacci, %c56 : i32
  %by_zero = arith.divsi %ten, %zero : i32
  %overflow = arith.divsi %least, %minus_one : i32

  return %fibonacci, %divisor, %turns, %signed, %unsigned, %swapped#0, %untouched, %by_zero, %overflow
      : i32, i64, i64, i8, i8, f32, f32, i32, i32
}

// CHECK: out0: int32[] = 55{{$}}
// CHECK: out1: int64[] = 21{{$}}
// CHECK: out2: int64[] = 3{{$}}
// CHECK: out3: int8[] = 3{{$}}
// CHECK: out4: int8[] = 6{{$}}
// CHECK: out5: float32[] = -2.{{$}}
// CHECK: out6: float32[] = 1.5{{$}}
// CHECK: out7: int32[] = 0{{$}}
// CHECK: out8: int32[] = -2147483648{{$}}
