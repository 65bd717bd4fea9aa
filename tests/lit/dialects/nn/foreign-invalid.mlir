// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @model(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects its model as a list of ui8, got tensor<2xi32>}}
  %y = nn.foreign %x {model = dense<8> : tensor<2xi32>, op_type = "Odd", reason = ""} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @positions(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects 'unsized' to list positions of outputs, in rising order}}
  %y = nn.foreign %x {model = dense<8> : tensor<2xui8>, op_type = "Odd", reason = "", unsized = [0]} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @shape(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects a list for the unsized output 0, and a list of i64 for its shape}}
  %y:2 = nn.foreign %x {model = dense<8> : tensor<2xui8>, op_type = "Odd", reason = "", unsized = [0]} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<2xi32>)
  return
}
