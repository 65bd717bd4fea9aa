// RUN: ir-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs a number or a name for its capacity, but got 2 * m}}
carry.length {dimension = "n", after = "n", capacity = "2 * m"} : () -> ()

// -----

// expected-error @below {{needs a tensor type of known shape, but got 'f32'}}
carry.value {sym_name = "v", input = "v", type = f32} : () -> ()

// -----

// expected-error @below {{is a 'tensor<2xf32>', but its initial value is a 'tensor<1xf32>'}}
carry.value {sym_name = "v", input = "v", type = tensor<2xf32>, initial = dense<1.0> : tensor<1xf32>} : () -> ()

// -----

// expected-error @below {{needs an `axis` to lie on npu:0}}
carry.value {sym_name = "v", input = "v", type = tensor<2xf32, "npu:0">} : () -> ()

// -----

// expected-error @below {{needs a 'carry.length' for axis 0}}
carry.value {sym_name = "v", input = "v", type = tensor<2xf32>, axis = 0} : () -> ()

// -----

// expected-error @below {{'v' does not reference a 'carry.value'}}
%0 = carry.read {symbol = @v} : () -> tensor<2xf32>

// -----

carry.value {sym_name = "v", input = "v", type = tensor<2xf32>} : () -> ()
func.func @f(%x: tensor<3xf32>, %y: tensor<2xi32>) {
  // expected-error @below {{has the type 'tensor<3xf32>', but @v needs 'tensor<2xf32>'}}
  carry.write %x {symbol = @v} : (tensor<3xf32>) -> ()
  return
}

// -----

func.func @f(%x: tensor<3xf32>, %y: tensor<2xi32>) {
  // expected-error @below {{expects a part of f32 with 1 axes, and a start for each}}
  %0 = nn.update %x, %y {starts = [0]} : (tensor<3xf32>, tensor<2xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>, %y: tensor<2xi32>) {
  // expected-error @below {{reaches outside axis 0, which has size 3}}
  %0 = nn.update %x, %x {starts = [1]} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}
