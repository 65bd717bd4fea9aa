// RUN: ir-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{custom op 'arith.adf' is unknown; did you mean 'arith.addf'?}}
  %y = arith.adf %x, %x : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{custom op 'addf' is unknown; did you mean 'arith.addf'?}}
  %y = addf %x, %x : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{custom op 'retrun' is unknown; did you mean 'return'?}}
  retrun
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{custom op 'linalg.matmul' is unknown}}
  linalg.matmul
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{dialect 'nn' has no op 'nn.rellu'; did you mean 'nn.relu'?}}
  "nn.rellu"() : () -> ()
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{an op's name cannot be empty}}
  ""() : () -> ()
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{but found '%x'}}
  %y = arith.addf %x, %x %x : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{expected a type, but found 'return'}}
  %y = arith.addf %x, %x :
  return
}

// -----

// expected-error @+1 {{expected an operation or '}', but found the end of the input}}
module {

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{use of undeclared SSA value name '%z'}}
  %y = arith.addf %x, %z : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{redefinition of SSA value '%x'}}
  %x = arith.constant 1.0 : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{use of value '%i' expects different type than prior uses: 'f32' vs 'i32'}}
  %y = arith.addf %x, %i : f32
  return
}

// -----

// expected-error @+1 {{use of value '%late' expects different type than prior uses: 'f32' vs 'i32'}}
"toy.use"(%late) : (f32) -> ()
%late = "toy.def"() : () -> i32

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{there is no '%x#1'}}
  %y = arith.negf %x#1 : f32
  return
}

// -----

// expected-error @+1 {{there is no '%late#2'}}
"toy.use"(%late#2) : (i32) -> ()
%late:2 = "toy.def"() : () -> (i32, i32)

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{operation defines 1 results but was provided 2 to bind}}
  %a, %b = arith.negf %x : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{expected 2 operand types, but found 1}}
  "toy.op"(%x, %x) : (f32) -> ()
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{reference to an undefined block '^nowhere'}}
  "toy.br"()[^nowhere] : () -> ()
  return
}

// -----

// expected-error @+1 {{redefinition of block '^a'}}
"toy.op"() ({ ^a: ^a: }) : () -> ()

// -----

// expected-error @+1 {{an argument's name cannot have a result number}}
"toy.op"() ({ ^a(%x#0: i32): }) : () -> ()

// -----

// expected-error @+1 {{this region's arguments are already named}}
func.func @f(%x: f32) { ^entry: return }

// -----

// expected-error @+1 {{either all of a function's arguments have names, or none has}}
func.func @f(%x: f32, f32) { return }

// -----

// expected-error @+1 {{expected non-empty function body}}
func.func @f() {}

// -----

// expected-error @+1 {{but found 'privat'; did you mean 'private'?}}
func.func privat @f()

// -----

// expected-error @+1 {{attribute 'sym_name' is given twice}}
func.func private @f() attributes {sym_name = "g"}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{the properties of 'arith.negf' must be a dictionary}}
  %y = "arith.negf"(%x) <1> : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{but found 'sltt'; did you mean 'slt'?}}
  %y = arith.cmpi sltt, %i, %i : i32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'arith.addi' does not take 'fastmath'}}
  %y = arith.addi %i, %i fastmath<fast> : i32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{'arith.addf' does not take 'upward'}}
  %y = arith.addf %x, %x upward : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{expected a condition and two values}}
  %y = arith.select %x, %x : f32
  return
}

// -----

#list = [1]
// expected-error @+1 {{a constant needs a value with a type, but got [1]}}
%c = arith.constant #list

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{the loop carries 1 values, but has types for 2}}
  scf.while (%a = %x) : (f32, f32) -> () {} do {}
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{expected a memref, a tensor or a vector with a known rank, but found 'f32'}}
  %y = memref.load %x[] : f32
  return
}

// -----

func.func @f(%x: f32, %i: i32, %m: memref<4xf32>) {
  // expected-error @+1 {{expected read or write, but found 'load'}}
  memref.prefetch %m[], load, locality<3>, data : memref<4xf32>
  return
}

// -----

// expected-error @+1 {{custom op 'arth.addf' is unknown; did you mean 'arith.addf'?}}
%0 = arth.addf %a, %a : f32

// -----

// A real op of another dialect is not a misspelling.
// expected-error @+1 {{custom op 'llvm.br' is unknown; an op that Graft doesn't define needs the generic form}}
llvm.br ^next

// -----

// expected-error @+1 {{did you mean 'memref.dealloc'? An op that Graft doesn't define needs the generic form}}
%0 = memref.realloc %m : memref<4xf32> to memref<8xf32>

// -----

// expected-error @+1 {{a float needs a '.' before its exponent}}
%0 = arith.constant 1e-3 : f32
