// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: i32) {
  // expected-error @below {{operand #0 must be floating-point-like}}
  %0 = math.exp %a : i32
  return
}

// -----

func.func @f(%a: f32) {
  // expected-error @below {{operand #0 must be signless-integer-like}}
  %0 = math.ctlz %a : f32
  return
}

// -----

func.func @f(%a: f32, %b: f64) {
  // expected-error @below {{requires operands of one type}}
  %0 = "math.fma"(%a, %a, %b) : (f32, f32, f64) -> f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{expected result type 'vector<4xi1>', but got 'i1'}}
  %0 = "math.isnan"(%v) : (vector<4xf32>) -> i1
  return
}

// -----

func.func @f(%x: f32, %n: vector<4xi32>) {
  // expected-error @below {{requires operands of one shape, but got 'f32' and 'vector<4xi32>'}}
  %0 = math.fpowi %x, %n : f32, vector<4xi32>
  return
}
