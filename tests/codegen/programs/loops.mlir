// Every kind of loop and branch.

func.func private @collatz(%start: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant 3 : i64
  %last, %steps = scf.while (%n = %start, %count = %c0) : (i64, i64) -> (i64, i64) {
    %more = arith.cmpi ne, %n, %c1 : i64
    scf.condition(%more) %n, %count : i64, i64
  } do {
  ^bb0(%n: i64, %count: i64):
    %odd = arith.trunci %n : i64 to i1
    %next = scf.if %odd -> (i64) {
      %triple = arith.muli %n, %c3 overflow<nsw> : i64
      %up = arith.addi %triple, %c1 : i64
      scf.yield %up : i64
    } else {
      %half = arith.shrui %n, %c1 : i64
      scf.yield %half : i64
    }
    %counted = arith.addi %count, %c1 : i64
    scf.yield %next, %counted : i64, i64
  }
  return %steps : i64
}

func.func private @name(%i: index) -> i32 {
  %r = scf.index_switch %i -> i32
  case 5 {
    %a = arith.constant 50 : i32
    scf.yield %a : i32
  }
  case 0 {
    %a = scf.execute_region -> i32 {
      vector.print str "zero, 100%\n"
      %b = arith.constant 7 : i32
      scf.yield %b : i32
    }
    scf.yield %a : i32
  }
  case 2 {
    %a = arith.constant 20 : i32
    scf.yield %a : i32
  }
  default {
    %a = arith.constant -1 : i32
    scf.yield %a : i32
  }
  return %r : i32
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %seed = arith.constant 27 : i64
  %steps = call @collatz(%seed) : (i64) -> i64
  vector.print %steps : i64

  scf.for %i = %c0 to %c7 step %c1 {
    %n = func.call @name(%i) : (index) -> i32
    vector.print %n : i32 punctuation <comma>
  }
  vector.print punctuation <newline>

  %table = memref.alloc() : memref<3x7xf32>
  scf.forall (%i, %j) in (3, %c7) {
    %k = arith.muli %i, %j : index
    %n = arith.index_cast %k : index to i32
    %x = arith.sitofp %n : i32 to f32
    memref.store %x, %table[%i, %j] : memref<3x7xf32>
  }
  scf.parallel (%i) = (%c0) to (%c3) step (%c1) {
    scf.forall (%j) = (1) to (7) step (%c2) {
      %x = memref.load %table[%i, %j] : memref<3x7xf32>
      %y = arith.negf %x : f32
      memref.store %y, %table[%i, %j] : memref<3x7xf32>
    }
  }
  %zero = arith.constant 0.0 : f32
  %top = arith.constant 0x7F800000 : f32
  %r:2 = scf.parallel (%i, %j) = (%c1, %c0) to (%c3, %c7) step (%c1, %c1) init (%zero, %top) -> (f32, f32) {
    %x = memref.load %table[%i, %j] : memref<3x7xf32>
    scf.reduce(%x, %x : f32, f32) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }, {
    ^bb0(%a: f32, %b: f32):
      %least = arith.minimumf %a, %b : f32
      scf.reduce.return %least : f32
    }
  }
  vector.print %r#0 : f32
  vector.print %r#1 : f32
  memref.dealloc %table : memref<3x7xf32>

  %from = arith.constant -3 : i8
  %to = arith.constant 9 : i8
  %by = arith.constant 5 : i8
  scf.for %i = %from to %to step %by : i8 {
    vector.print %i : i8
  }
  return
}
