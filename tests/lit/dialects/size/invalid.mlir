// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @f(%count: index) {
  // expected-error @below {{uses the size 'n' before its definition}}
  %0 = nn.iota {count = "n"} : () -> tensor<?xi64, {sizes = ["n"]}>
  size.define %count {dimension = "n", most = 8} : (index) -> ()
  return
}

// -----

func.func @f(%count: index) {
  size.define %count {dimension = "n", most = 8} : (index) -> ()
  // expected-error @below {{defines the size 'n' again}}
  size.define %count {dimension = "n", most = 8} : (index) -> ()
  return
}

// -----

// expected-error @below {{attribute 'condition' must be a string with two sizes}}
size.require {condition = "n < 2", message = ""} : () -> ()

// -----

// expected-error @below {{`sizes` needs a string for each '?'}}
func.func private @f(tensor<?x?xf32, {sizes = ["n"]}>)

// -----

// expected-error @below {{`sizes` needs a string for each '?'}}
func.func private @f(tensor<?xf32, {sizes = ["n / 2"]}>)
