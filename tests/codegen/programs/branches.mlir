// Graphs of blocks that no `scf` op is lowered to.

// An irreducible loop: either of its blocks may be the first.
func.func @two_entries(%start: i32, %from_even: i1) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  cf.cond_br %from_even weights([9, 1]), ^even(%start, %zero : i32, i32), ^odd(%start, %one : i32, i32)
^even(%n: i32, %total: i32):
  %half = arith.shrui %n, %one : i32
  %sum = arith.addi %total, %n : i32
  %spent = arith.cmpi eq, %half, %zero : i32
  cf.cond_br %spent, ^end(%sum : i32), ^odd(%half, %sum : i32, i32)
^odd(%m: i32, %product: i32):
  %less = arith.subi %m, %one : i32
  %tripled = arith.muli %product, %three : i32
  %goes_on = arith.cmpi sgt, %less, %zero : i32
  cf.cond_br %goes_on, ^even(%less, %tripled : i32, i32), ^end(%tripled : i32)
^end(%result: i32):
  return %result : i32
}

// The arguments change places, and the blocks stand above those that dominate them.
func.func @swapped(%rounds: index) -> (vector<2xf32>, vector<2xf32>, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %x = arith.constant dense<[1.0, 2.0]> : vector<2xf32>
  %y = arith.constant dense<[3.0, 4.0]> : vector<2xf32>
  cf.br ^head(%c0, %x, %y : index, vector<2xf32>, vector<2xf32>)
^end:
  return %a, %b, %i : vector<2xf32>, vector<2xf32>, index
^body:
  %next = arith.addi %i, %c2 : index
  cf.br ^head(%next, %b, %a : index, vector<2xf32>, vector<2xf32>)
^unreachable:
  %itself = arith.addi %itself, %c0 : index
  cf.br ^head(%itself, %a, %a : index, vector<2xf32>, vector<2xf32>)
^head(%i: index, %a: vector<2xf32>, %b: vector<2xf32>):
  %is_below = arith.cmpi slt, %i, %rounds : index
  cf.cond_br %is_below, ^body, ^end
}

func.func @both_edges(%first: i1, %a: f32, %b: f32) -> f32 {
  cf.cond_br %first, ^end(%a, %b : f32, f32), ^end(%b, %a : f32, f32)
^end(%x: f32, %y: f32):
  %difference = arith.subf %x, %y : f32
  return %difference : f32
}

// A case that falls into the next, two with one block, and several returns.
func.func @cases(%flag: i8) -> i8 {
  %ten = arith.constant 10 : i8
  cf.switch %flag : i8, [default: ^other, -128: ^twice(%ten : i8), -1: ^add(%ten : i8), 0: ^add(%flag : i8), 1: ^same]
^twice(%x: i8):
  %doubled = arith.addi %x, %x : i8
  cf.br ^add(%doubled : i8)
^add(%y: i8):
  %sum = arith.addi %y, %ten : i8
  return %sum : i8
^same:
  return %flag : i8
^other:
  %negated = arith.subi %ten, %flag : i8
  return %negated : i8
}

// Leaves two loops at once, with a view that only that way out has.
func.func @first_row_with(%table: memref<3x2xi32>, %wanted: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  cf.br ^rows(%c0 : index)
^rows(%i: index):
  %has_row = arith.cmpi slt, %i, %c3 : index
  cf.cond_br %has_row, ^row, ^missing
^row:
  %row = memref.subview %table[%i, 0] [1, 2] [1, 1] : memref<3x2xi32> to memref<2xi32, strided<[1], offset: ?>>
  cf.br ^columns(%c0 : index)
^columns(%j: index):
  %element = memref.load %row[%j] : memref<2xi32, strided<[1], offset: ?>>
  %is_it = arith.cmpi eq, %element, %wanted : i32
  cf.cond_br %is_it, ^found, ^next
^next:
  %is_last = arith.cmpi eq, %j, %c1 : index
  %below = arith.addi %i, %c1 : index
  cf.cond_br %is_last, ^rows(%below : index), ^columns(%c1 : index)
^found:
  %first = memref.load %row[%c0] : memref<2xi32, strided<[1], offset: ?>>
  return %first : i32
^missing:
  %none = arith.constant -1 : i32
  return %none : i32
}

// Each round has a buffer of its own, and reads the last round's after it has written that.
func.func @stack_chain(%rounds: i32) -> i32 {
  %one = arith.constant 1 : i32
  %start = memref.alloca() : memref<i32>
  memref.store %one, %start[] : memref<i32>
  cf.br ^round(%start, %one : memref<i32>, i32)
^round(%last: memref<i32>, %count: i32):
  %own = memref.alloca() : memref<i32>
  memref.store %count, %own[] : memref<i32>
  %earlier = memref.load %last[] : memref<i32>
  %next = arith.addi %count, %one : i32
  %goes_on = arith.cmpi slt, %count, %rounds : i32
  cf.cond_br %goes_on, ^round(%own, %next : memref<i32>, i32), ^end
^end:
  return %earlier : i32
}

func.func @factorial(%n: i64) -> i64 {
  %one = arith.constant 1 : i64
  %is_positive = arith.cmpi sge, %n, %one : i64
  cf.assert %is_positive, "a factorial of nothing"
  %result = scf.execute_region -> i64 {
    cf.switch %n : i64, [default: ^deeper, 1: ^done]
  ^done:
    scf.yield %one : i64
  ^deeper:
    %less = arith.subi %n, %one : i64
    %rest = func.call @factorial(%less) : (i64) -> i64
    %product = arith.muli %n, %rest : i64
    scf.yield %product : i64
  }
  return %result : i64
}

memref.global "private" constant @table : memref<3x2xi32> = dense<[[7, 1], [8, 4], [2, 9]]>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %flags = arith.constant dense<[-128, -1, 0, 1, 2, 127]> : vector<6xi8>
  %table = memref.get_global @table : memref<3x2xi32>
  %half = arith.constant 0.5 : f32
  %many = arith.constant 41 : i32
  scf.for %i = %c0 to %c6 step %c1 {
    %n = arith.index_cast %i : index to i32
    %is_odd = arith.trunci %n : i32 to i1
    %start = arith.muli %n, %many : i32
    %total = func.call @two_entries(%start, %is_odd) : (i32, i1) -> i32
    vector.print %total : i32
    %a, %b, %count = func.call @swapped(%i) : (index) -> (vector<2xf32>, vector<2xf32>, index)
    vector.print %a : vector<2xf32>
    vector.print %b : vector<2xf32>
    vector.print %count : index
    %real = arith.sitofp %n : i32 to f32
    %difference = func.call @both_edges(%is_odd, %real, %half) : (i1, f32, f32) -> f32
    vector.print %difference : f32
    %flag = vector.extract %flags[%i] : i8 from vector<6xi8>
    %case = func.call @cases(%flag) : (i8) -> i8
    vector.print %case : i8
    %first = func.call @first_row_with(%table, %n) : (memref<3x2xi32>, i32) -> i32
    vector.print %first : i32
    %earlier = func.call @stack_chain(%n) : (i32) -> i32
    vector.print %earlier : i32
  }
  %twenty = arith.constant 20 : i64
  %large = func.call @factorial(%twenty) : (i64) -> i64
  vector.print %large : i64
  return
}
