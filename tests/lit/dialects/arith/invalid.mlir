// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: f32) {
  // expected-error @below {{operand #0 must be signless-integer-like}}
  %0 = arith.addi %a, %a : f32
  return
}

// -----

func.func @f(%a: ui8) {
  // expected-error @below {{operand #0 must be signless-integer-like}}
  %0 = arith.addi %a, %a : ui8
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{operand #0 must be floating-point-like}}
  %0 = arith.addf %a, %a : i32
  return
}

// -----

func.func @f(%a: i32, %b: i8) {
  // expected-error @below {{requires operands of one type, but got 'i32' and 'i8'}}
  %0 = "arith.muli"(%a, %b) : (i32, i8) -> i32
  return
}

// -----

func.func @f(%a: f32) {
  // expected-error @below {{with flags from reassoc}}
  %0 = "arith.negf"(%a) <{fastmath = #arith.fastmath<quick>}> : (f32) -> f32
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{must be an integer from 0 to 9}}
  %0 = "arith.cmpi"(%a, %a) <{predicate = 10}> : (i32, i32) -> i1
  return
}

// -----

func.func @f() {
  // expected-error @below {{integer return type must be signless}}
  %0 = arith.constant 1 : ui8
  return
}

// -----

func.func @f() {
  // expected-error @below {{value must be an integer, float, or elements attribute}}
  %0 = "arith.constant"() <{value = "one"}> : () -> i32
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected result type 'i8', but got 'i32'}}
  %0 = "arith.constant"() <{value = 1 : i8}> : () -> i32
  return
}

// -----

func.func @f(%c: vector<2xi1>, %v: vector<4xf32>) {
  // expected-error @below {{expected a condition of the shape of 'vector<4xf32>'}}
  %0 = arith.select %c, %v, %v : vector<2xi1>, vector<4xf32>
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{operand type 'i32' and result type 'i8' are cast incompatible}}
  %0 = arith.extsi %a : i32 to i8
  return
}

// -----

func.func @f(%a: f16) {
  // expected-error @below {{are cast incompatible}}
  %0 = arith.truncf %a : f16 to f32
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{are cast incompatible}}
  %0 = arith.index_cast %a : i32 to i64
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{are cast incompatible}}
  %0 = arith.bitcast %a : i32 to f64
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{are cast incompatible}}
  %0 = arith.fptosi %v : vector<4xf32> to vector<2xi32>
  return
}
