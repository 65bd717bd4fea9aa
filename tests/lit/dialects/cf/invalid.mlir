// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected 1 successor, but found 2}}
  "cf.br"()[^a, ^a] : () -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected 1 successor, but found 0}}
  "cf.br"() : () -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{passes () to successor #0, which takes (i32)}}
  cf.br ^b
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{passes (i1) to successor #1, which takes (i32)}}
  cf.cond_br %c, ^a, ^b(%c : i1)
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{passes (i32, i32) to successor #2, which takes (i32)}}
  cf.switch %i : i32, [default: ^a, 1: ^a, 2: ^b(%i, %i : i32, i32)]
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{operand #0 must be i1, but got 'i32'}}
  "cf.cond_br"(%i)[^a, ^a] : (i32) -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{requires an attribute 'operandSegmentSizes' that divides its operands}}
  "cf.cond_br"(%c)[^a, ^b] : (i1) -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected 2 branch weights, but found 3}}
  cf.cond_br %c weights([1, 2, 3]), ^a, ^a
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{requires an attribute 'case_operand_segments' that divides the cases' operands}}
  "cf.switch"(%i)[^a, ^a] <{case_operand_segments = array<i32: 1>, case_values = dense<1> : vector<1xi32>}> : (i32) -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected case values of type vector<1xi32>, but got vector<1xi64>}}
  "cf.switch"(%i)[^a, ^a] <{case_values = dense<1> : vector<1xi64>}> : (i32) -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected case values of type vector<1xi32>, but got none}}
  "cf.switch"(%i)[^a, ^a] : (i32) -> ()
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{expected an integer type, but found 'index'}}
  cf.switch %n : index, [default: ^a]
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{out of range}}
  cf.switch %i : i32, [default: ^a, 4294967296: ^a]
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{reference to an undefined block '^nowhere'}}
  cf.br ^nowhere
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{must be the last operation in the parent block}}
  cf.br ^a
  return
^a:
  return
^b(%x: i32):
  return
}

// -----

func.func @f(%c: i1, %i: i32, %n: index) {
  // expected-error @below {{requires attribute 'msg'}}
  "cf.assert"(%c) : (i1) -> ()
  return
^a:
  return
^b(%x: i32):
  return
}

// -----

"func.func"() <{sym_name = "f", function_type = () -> ()}> ({
^entry:
  // expected-error @below {{must branch to a block of its own region, and not to the entry block}}
  cf.br ^entry
}) : () -> ()

// -----

func.func @f(%c: i1) -> i1 {
  cf.cond_br %c, ^a, ^b
^a:
  // expected-note @below {{operand defined here}}
  %x = arith.xori %c, %c : i1
  cf.br ^b
^b:
  // expected-error @below {{operand #0 does not dominate this use}}
  return %x : i1
}

// -----

// expected-error @below {{has a block with no terminator}}
func.func @f(%c: i1) {
  cf.br ^a
^a:
  cf.assert %c, "it goes on"
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{region 'then_region' must have one block}}
  scf.if %c {
    cf.br ^a
  ^a:
    scf.yield
  }
  return
}
