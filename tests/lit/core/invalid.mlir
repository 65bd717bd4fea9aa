// RUN: ir-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'arith.addf' op expected 2 operands, but found 1}}
  %y = "arith.addf"(%x) : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'memref.load' op expected 1 or more operands, but found 0}}
  %y = "memref.load"() : () -> f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'vector.reduction' op expected 1 or 2 operands, but found 0}}
  %y = "vector.reduction"() <{kind = #vector.kind<add>}> : () -> f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'arith.negf' op expected 1 result, but found 0}}
  "arith.negf"(%x) : (f32) -> ()
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op operand #1 must be floating-point-like, but got 'i32'}}
  %y = "arith.addf"(%x, %i) : (f32, i32) -> f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op result #0 must be floating-point-like, but got 'i32'}}
  %y = "arith.negf"(%x) : (f32) -> i32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op expected result type 'f32', but got 'f64'}}
  %y = "arith.negf"(%x) : (f32) -> f64
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op requires attribute 'predicate'}}
  %y = "arith.cmpi"(%i, %i) : (i32, i32) -> i1
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op attribute 'callee' must be a symbol reference, but got "f"}}
  "func.call"() <{callee = "f"}> : () -> ()
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op requires an attribute 'operandSegmentSizes' that divides its operands}}
  %y = "memref.alloc"() <{operandSegmentSizes = array<i32: 1, 0>}> : () -> memref<4xf32>
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op expected 0 regions, but found 1}}
  %y = "arith.negf"(%x) ({}) : (f32) -> f32
  return
}

// -----

// expected-error @+1 {{op region 'body' must not be empty}}
"builtin.module"() ({}) : () -> ()

// -----

// expected-error @+1 {{op region 'body' must have one block}}
"builtin.module"() ({ ^a: ^b: }) : () -> ()

// -----

// expected-error @+1 {{op region should have no arguments}}
"builtin.module"() ({ ^a(%x: f32): }) : () -> ()

// -----

// expected-error @+1 {{op region 'body' has a block with no terminator}}
func.func @f() {
  %c = arith.constant 1 : i32
}

// -----

// expected-error @+1 {{op region #0 has a block with no terminator}}
"toy.op"() ({ ^a: ^b: }) : () -> ()

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'func.return' op must be the last operation in the parent block}}
  return
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'func.return' op takes no successors}}
  "func.return"()[^next] : () -> ()
^next:
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{op has successors, so it must be the last operation in its block}}
  "toy.br"()[^next] : () -> ()
  return
^next:
  return
}

// -----

// expected-error @+1 {{must branch to a block of its own region, and not to the entry block}}
"toy.op"() ({ ^entry: "toy.br"()[^entry] : () -> () }) : () -> ()

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{operand #0 does not dominate this use}}
  %y = arith.negf %z : f32
  // expected-note @+1 {{operand defined here}}
  %z = arith.negf %x : f32
  return
}

// -----

// One arm of a diamond doesn't dominate the join.
func.func @diamond() {
  "toy.branch"()[^left, ^right] : () -> ()
^left:
  // expected-note @+1 {{operand defined here}}
  %one = arith.constant 1.0 : f32
  "toy.br"()[^join] : () -> ()
^right:
  "toy.br"()[^join] : () -> ()
^join:
  // expected-error @+1 {{operand #0 does not dominate this use}}
  %y = arith.negf %one : f32
  return
}

// -----

func.func @loop() {
  "toy.br"()[^head] : () -> ()
^head:
  // expected-error @+1 {{operand #0 does not dominate this use}}
  "toy.br"(%x)[^body] : (f32) -> ()
// expected-note @+1 {{operand defined here}}
^body(%x: f32):
  "toy.br"()[^head] : () -> ()
}

// -----

// No fault: nothing is asked of a block that can't be reached, or of the order in a module.
func.func @unreachable() {
  return
^never:
  %a = arith.negf %b : f32
  %b = arith.negf %a : f32
  return
}
%early = arith.negf %late : f32
%late = arith.constant 1.0 : f32

// -----

func.func @inside_out() {
  // expected-error @+1 {{operand #0 does not dominate this use}}
  "toy.use"(%inner) : (f32) -> ()
  "toy.op"() ({
    // expected-note @+1 {{operand defined here}}
    %inner = arith.constant 1.0 : f32
  }) : () -> ()
  return
}

// -----

%outside = arith.constant 1.0 : f32
// expected-note @+1 {{required by region isolation constraints}}
"func.func"() <{sym_name = "f", function_type = () -> f32}> ({
  // expected-error @+1 {{'func.return' op using value defined outside the region}}
  return %outside : f32
}) : () -> ()

// -----

// expected-note @+1 {{see existing symbol definition here}}
func.func private @f()
// expected-error @+1 {{redefinition of symbol named 'f'}}
func.func private @f()

// -----

// expected-error @+1 {{this module has format version 99}}
module attributes {graft.version = 99} {}

// -----

// expected-error @+1 {{module attribute 'graft.version' has the wrong form}}
module attributes {graft.version = "1"} {}

// -----

func.func @misspelt_attribute(%x: tensor<8xf32>) {
  // expected-error @+1 {{op has no attribute 'offset'; did you mean 'byte_offset'?}}
  %v = mem.view %x {shape = [4], offset = 16} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @shortened_attribute(%x: tensor<2x2xf32>) {
  %fine = nn.gelu %x {note = "kept", my.approx} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  // expected-error @+1 {{op has no attribute 'approx'; did you mean 'approximate'?}}
  %y = nn.gelu %x {approx = true} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}
