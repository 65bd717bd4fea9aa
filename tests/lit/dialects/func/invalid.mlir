// RUN: ir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{symbol declaration cannot have public visibility}}
func.func @f()

// -----

// expected-error @below {{has 1 arguments, but attributes for 2}}
"func.func"() <{sym_name = "f", sym_visibility = "private", function_type = (i32) -> (), arg_attrs = [{}, {}]}> ({}) : () -> ()

// -----

// expected-error @below {{entry block takes (), but the signature says (i32)}}
"func.func"() <{sym_name = "f", function_type = (i32) -> ()}> ({ func.return }) : () -> ()

// -----

// expected-error @below {{must be a function type}}
"func.func"() <{sym_name = "f", function_type = i32}> ({}) : () -> ()

// -----

func.func @f() {
  // expected-error @below {{'g' does not reference a valid function}}
  call @g() : () -> ()
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{has type () -> (), but @f has type (i32) -> ()}}
  call @f() : () -> ()
  return
}

// -----

func.func @f(%a: i32) {
  // expected-error @below {{returns (i32), but @f returns ()}}
  return %a : i32
}

// -----

func.func @f(%c: i1) {
  scf.while : () -> () {
    scf.condition(%c)
  } do {
  // expected-error @below {{expects parent op 'func.func'}}
  func.return
  }
  return
}
