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

// -----

func.func @f(%n: index) {
  // expected-error @below {{has 0 case regions but 1 case values}}
  "scf.index_switch"(%n) <{cases = array<i64: 1>}> ({ scf.yield }) : (index) -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{has a duplicate case value among [1, 1]}}
  scf.index_switch %n case 1 { } case 1 { } default { }
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  // expected-error @below {{expects its 'case 3' region to yield (f32), but got ()}}
  %0 = scf.index_switch %n -> f32 case 3 { } default { scf.yield %x : f32 }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{expects its body to yield (i32), but got (f32)}}
  %0 = scf.execute_region -> i32 { scf.yield %x : f32 }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{expected a bound and a step for each of the loop's 2 counters}}
  scf.parallel (%i, %j) = (%n) to (%n) step (%n) { }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs the same number of lower bounds, upper bounds and steps, and at least one}}
  scf.parallel () = () to () step () { }
  return
}

// -----

func.func @f(%n: index) {
  %zero = arith.constant 0 : index
  // expected-error @below {{needs a positive step, but got 0}}
  scf.parallel (%i) = (%n) to (%n) step (%zero) { }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{expects its body to take (index), but got ()}}
  "scf.parallel"(%n, %n, %n) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({ scf.reduce })
    : (index, index, index) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{expects parent op 'scf.parallel'}}
  scf.execute_region { scf.reduce }
  return
}

// -----

func.func @f(%n: index, %x: f32) {
  %0 = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x) -> f32 {
    // expected-error @below {{has 1 operands, but 0 regions to reduce them}}
    "scf.reduce"(%x) : (f32) -> ()
  }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{expects parent op 'scf.reduce'}}
  scf.execute_region { scf.reduce.return %x : f32 }
  return
}

// -----

func.func @f() {
  // expected-error @below {{expected 1 of each bound and step, with an operand for each dynamic one}}
  "scf.forall"() <{staticLowerBound = array<i64>, staticUpperBound = array<i64: 4>, staticStep = array<i64: 1>}> ({
  ^bb0(%i: index):
    "scf.forall.in_parallel"() ({ ^bb0: }) : () -> ()
  }) : () -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{expects parent op 'scf.forall'}}
  scf.execute_region { "scf.forall.in_parallel"() ({ ^bb0: }) : () -> () }
  return
}
