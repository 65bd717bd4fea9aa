// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{expects an 'scf' op as its parent}}
  scf.yield
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects parent op 'scf.while'}}
  scf.condition(%c)
}

// -----

func.func @f(%a: f32) {
  // expected-error @below {{must be a signless integer or index}}
  scf.for %i = %a to %a step %a : f32 {}
  return
}

// -----

func.func @f(%a: index, %b: i32) {
  // expected-error @below {{requires operands of one type}}
  "scf.for"(%a, %b, %a) ({ ^bb0(%i: index): scf.yield }) : (index, i32, index) -> ()
  return
}

// -----

func.func @f(%a: index) {
  // expected-error @below {{expects its body to take (index), but got (i32)}}
  "scf.for"(%a, %a, %a) ({ ^bb0(%i: i32): scf.yield }) : (index, index, index) -> ()
  return
}

// -----

func.func @f(%a: index, %x: f32) {
  // expected-error @below {{expects its body to yield (f32), but got (index)}}
  %0 = scf.for %i = %a to %a step %a iter_args(%s = %x) -> f32 { scf.yield %i : index }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{must have an else block if defining values}}
  %0 = scf.if %c -> i1 { scf.yield %c : i1 }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its 'else' region to yield (i1), but got ()}}
  %0 = scf.if %c -> i1 { scf.yield %c : i1 } else { scf.yield }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its 'then' region to take (), but got (i1)}}
  "scf.if"(%c) ({ ^bb0(%x: i1): scf.yield }, {}) : (i1) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{expects its 'before' region to end with 'scf.condition'}}
  scf.while : () -> () { scf.yield } do { scf.yield }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its condition to forward (), but got (i1)}}
  scf.while : () -> () { scf.condition(%c) %c : i1 } do { scf.yield }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its 'before' region to take (i1), but got ()}}
  "scf.while"(%c) ({ scf.condition(%c) }, { scf.yield }) : (i1) -> ()
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its 'after' region to take (i1), but got ()}}
  %0 = scf.while : () -> i1 { scf.condition(%c) %c : i1 } do { scf.yield }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{expects its 'after' region to yield (), but got (i1)}}
  scf.while : () -> () { scf.condition(%c) } do { scf.yield %c : i1 }
  return
}
