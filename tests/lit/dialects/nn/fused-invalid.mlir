// RUN: ir-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect

func.func @no_yield(%x: tensor<4xf32>) {
  // expected-error @below {{expects its body to end with 'nn.yield'}}
  %y = nn.fused %x {kernel = "loops"} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    "other.end"(%a) : (tensor<4xf32>) -> ()
  }
  return
}

// -----

func.func @other_arguments(%x: tensor<4xf32>) {
  // expected-error @below {{expects its body to take (tensor<4xf32>)}}
  %y = nn.fused %x {kernel = "loops"} : (tensor<4xf32>) -> tensor<5xf32> {
  ^bb0(%a: tensor<5xf32>):
    nn.yield %a : (tensor<5xf32>) -> ()
  }
  return
}

// -----

func.func @other_results(%x: tensor<4xf32>) {
  // expected-error @below {{expects its body to yield (tensor<5xf32>)}}
  %y = nn.fused %x {kernel = "loops"} : (tensor<4xf32>) -> tensor<5xf32> {
  ^bb0(%a: tensor<4xf32>):
    nn.yield %a : (tensor<4xf32>) -> ()
  }
  return
}

// -----

func.func @too_small(%x: tensor<6xf32>) {
  // expected-error @below {{does not describe a packing of [6] as [6]}}
  %y = nn.unpack %x {shape = [6], view = [6], tiles = [4], permutation = [0, 1]} : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func private @kernel(%out: memref<4xf32>) {
  return
}

func.func @no_room_for_a_mark() {
  // expected-error @below {{needs at least 8 bytes of scratch space to resume}}
  %y = rt.launch {callee = @kernel, resumes = true} : () -> tensor<4xf32>
  return
}

// -----

func.func @not_a_group(%x: tensor<4xf32>) {
  // expected-error @below {{expects a body with no arguments, of 'nn.fused' ops and an 'nn.yield'}}
  %y = nn.cascade {rows = [1]} : () -> tensor<4xf32> {
    %a = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
    nn.yield %a : (tensor<4xf32>) -> ()
  }
  return
}

// -----

func.func @no_rows(%x: tensor<4xf32>) {
  // expected-error @below {{expects a positive number of rows for each of its 1 groups}}
  %y = nn.cascade {rows = [0]} : () -> tensor<4xf32> {
    %z = nn.fused %x {kernel = "loops"} : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%a: tensor<4xf32>):
      nn.yield %a : (tensor<4xf32>) -> ()
    }
    nn.yield %z : (tensor<4xf32>) -> ()
  }
  return
}

// -----

func.func @yields_an_input(%x: tensor<4xf32>) {
  // expected-error @below {{expects its body to yield distinct results of its groups, of its own results' types}}
  %y = nn.cascade {rows = [1]} : () -> tensor<4xf32> {
    %z = nn.fused %x {kernel = "loops"} : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%a: tensor<4xf32>):
      nn.yield %a : (tensor<4xf32>) -> ()
    }
    nn.yield %x : (tensor<4xf32>) -> ()
  }
  return
}
