// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @mixed_elements(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{expects operands of one element type, got f32 and i32}}
  %0 = nn.add %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @no_broadcast(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{cannot broadcast shapes [2, 3] and [2]}}
  %0 = nn.mul %a, %b : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @result_type(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{expected result type 'tensor<2x3xf32>', but got 'tensor<2x1xf32>'}}
  %0 = nn.add %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @float_only(%a: tensor<2xi32>) {
  // expected-error @+1 {{operand #0 must be a tensor of floating-point values}}
  %0 = nn.exp %a : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @integer_only(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{operand #0 must be a tensor of integer values}}
  %0 = nn.shift_left %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @predicate(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{attribute 'predicate' must be one of}}
  %0 = nn.compare %a, %b {predicate = "near"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return
}

// -----

func.func @function(%a: tensor<2xf32>) {
  // expected-error @+1 {{attribute 'function' must be one of}}
  %0 = nn.math %a {function = "gamma"} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @select_choices(%a: tensor<2xi1>, %b: tensor<2xf32>, %c: tensor<2xf16>) {
  // expected-error @+1 {{expects choices of one element type, got f32 and f16}}
  %0 = nn.select %a, %b, %c : (tensor<2xi1>, tensor<2xf32>, tensor<2xf16>) -> tensor<2xf32>
  return
}

// -----

func.func @cast_target(%a: tensor<2xf32>) {
  // expected-error @+1 {{cannot cast to tensor<2xi8>}}
  %0 = nn.cast %a {to = tensor<2xi8>} : (tensor<2xf32>) -> tensor<2xi8>
  return
}

// -----

func.func @clamp_nan(%a: tensor<2xf32>) {
  // expected-error @+1 {{expects bounds that are not NaN}}
  %0 = nn.clamp %a {low = 0x7FF8000000000000 : f64, high = 1.0} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @clamp_range(%a: tensor<2xi8>) {
  // expected-error @+1 {{expects a bound that fits i8, got 300.0}}
  %0 = nn.clamp %a {low = 0.0, high = 300.0} : (tensor<2xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @reshape_count(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape [2, 3] to [5]}}
  %0 = nn.reshape %a {shape = [5]} : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @reshape_negative(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape [2, 3] to [-2, -3]}}
  %0 = nn.reshape %a {shape = [-2, -3]} : (tensor<2x3xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @permutation(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{[1, 1] is not a permutation of 2 axes}}
  %0 = nn.transpose %a {permutation = [1, 1]} : (tensor<2x3xf32>) -> tensor<3x3xf32>
  return
}

// -----

func.func @broadcast_shrinks(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast [2, 3] to [3]}}
  %0 = nn.broadcast %a {shape = [3]} : (tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @slice_rank(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects a start, a size and a step for each of 2 axes}}
  %0 = nn.slice %a {starts = [0], sizes = [1], steps = [1]} : (tensor<2x3xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @slice_past_end(%a: tensor<5xf32>) {
  // expected-error @+1 {{reaches outside axis 0, which has size 5}}
  %0 = nn.slice %a {starts = [1], sizes = [3], steps = [2]} : (tensor<5xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @slice_before_start(%a: tensor<5xf32>) {
  // expected-error @+1 {{reaches outside axis 0, which has size 5}}
  %0 = nn.slice %a {starts = [1], sizes = [3], steps = [-1]} : (tensor<5xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+1 {{expects at least one operand}}
  %0 = nn.concat {axis = 0} : () -> tensor<0xf32>
  return
}

// -----

func.func @concat_axis(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{axis 1 is out of range for rank 1}}
  %0 = nn.concat %a, %b {axis = 1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @concat_shapes(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{expects operands that differ only on axis 0}}
  %0 = nn.concat %a, %b {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @pad_negative(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects two amounts that are not negative for each of 1 axes}}
  %0 = nn.pad %a {low = [-1], high = [0]} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @patches_rank(%a: tensor<1x4x2xf32>) {
  // expected-error @+1 {{expects a positive window size, stride and dilation for each of 1 axes}}
  %0 = nn.patches %a {window = [2, 2], strides = [1], dilations = [1]} : (tensor<1x4x2xf32>) -> tensor<1x3x2x2xf32>
  return
}

// -----

func.func @patches_window(%a: tensor<1x4x2xf32>) {
  // expected-error @+1 {{has a window that is larger than its input [4]}}
  %0 = nn.patches %a {window = [3], strides = [1], dilations = [2]} : (tensor<1x4x2xf32>) -> tensor<1x1x3x2xf32>
  return
}

// -----

func.func @pad_value(%a: tensor<4xui8>) {
  // expected-error @+1 {{expects a value that fits ui8, got -1.0}}
  %0 = nn.pad %a {low = [1], high = [0], value = -1.0} : (tensor<4xui8>) -> tensor<5xui8>
  return
}

// -----

func.func @gather_axis(%a: tensor<4xf32>, %b: tensor<2xi64>) {
  // expected-error @+1 {{axis -1 is out of range for rank 1}}
  %0 = nn.gather %a, %b {axis = -1} : (tensor<4xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @matmul_shapes(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @+1 {{cannot multiply shapes [2, 3] and [4, 5]}}
  %0 = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @matmul_elements(%a: tensor<2x3xf32>, %b: tensor<3x5xi8>) {
  // expected-error @+1 {{cannot multiply f32 by i8}}
  %0 = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x5xi8>) -> tensor<2x5xf32>
  return
}

// -----

func.func @matmul_zero_point(%a: tensor<2x3xi8>, %b: tensor<3x5xi8>) {
  // expected-error @+1 {{expects a zero point that fits i8}}
  %0 = nn.matmul %a, %b {zero_point = 200} : (tensor<2x3xi8>, tensor<3x5xi8>) -> tensor<2x5xi32>
  return
}

// -----

func.func @float_zero_point(%a: tensor<2x3xf32>, %b: tensor<3x5xf32>) {
  // expected-error @+1 {{takes a zero point for integers only}}
  %0 = nn.matmul %a, %b {zero_point = 1} : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @attention_shapes(%a: tensor<2x4xf32>, %b: tensor<3x5xf32>, %c: tensor<3x6xf32>) {
  // expected-error @+1 {{cannot combine shapes [2, 4], [3, 5] and [3, 6]}}
  %0 = nn.attention %a, %b, %c : (tensor<2x4xf32>, tensor<3x5xf32>, tensor<3x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @attention_lengths(%a: tensor<2x4xf32>, %b: tensor<2xi64>) {
  // expected-error @+1 {{expects a length for each place on the first of four axes}}
  %0 = nn.attention %a, %a, %a, %b
    : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_window(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{expects a window to be positive, and causal}}
  %0 = nn.attention %a, %a, %a {window = 2}
    : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_masked_band(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{expects a masked band to be causal, with a mask and no lengths}}
  %0 = nn.attention %a, %a, %a {causal = true, masked_band = true}
    : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_causal(%a: tensor<3x4xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot place 3 causal queries among 2 keys}}
  %0 = nn.attention %a, %b, %b {causal = true}
    : (tensor<3x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<3x4xf32>
  return
}

// -----

func.func @rotary_elements(%a: tensor<2x4xf32>, %b: tensor<4xf16>) {
  // expected-error @+1 {{expects operands of one element type}}
  %0 = nn.rotary %a, %b, %b
    : (tensor<2x4xf32>, tensor<4xf16>, tensor<4xf16>) -> tensor<2x4xf32>
  return
}

// -----

func.func @rotary_angles(%a: tensor<4xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{expects cosines and sines that broadcast to [4]}}
  %0 = nn.rotary %a, %b, %b
    : (tensor<4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @rotary_pairs(%a: tensor<3xf32>) {
  // expected-error @+1 {{cannot pair up 3 elements}}
  %0 = nn.rotary %a, %a, %a
    : (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @rms_norm_scale(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{expects a scale of 4 f32 values}}
  %0 = nn.rms_norm %a, %a {epsilon = 0.5}
    : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @append_lengths(%a: tensor<2x4xf32>, %b: tensor<3xi64>) {
  // expected-error @+1 {{expects an i64 length for each place on the first axis, along a later axis}}
  %0 = nn.append %a, %a, %b {axis = 1} : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<3xi64>) -> tensor<2x8xf32>
  return
}

// -----

func.func @append_part(%a: tensor<2x4xf32>, %b: tensor<3x4xf32>, %c: tensor<2xi64>) {
  // expected-error @+1 {{expects a part that differs from its first operand only on axis 1}}
  %0 = nn.append %a, %b, %c {axis = 1} : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<2xi64>) -> tensor<2x8xf32>
  return
}

// -----

func.func @attention_mask(%a: tensor<2x4xf32>, %b: tensor<3x4xf32>, %c: tensor<3x6xf32>, %d: tensor<7x2x3xf32>) {
  // expected-error @+1 {{expects a mask that broadcasts to [2, 3]}}
  %0 = nn.attention %a, %b, %c, %d
    : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x6xf32>, tensor<7x2x3xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @attention_elements(%a: tensor<2x4xf32>, %b: tensor<3x4xf32>, %c: tensor<3x6xf16>) {
  // expected-error @+1 {{expects operands of one element type}}
  %0 = nn.attention %a, %b, %c : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x6xf16>) -> tensor<2x6xf32>
  return
}

// -----

func.func @attention_sinks(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{expects sinks of f32 that broadcast to [1, 1]}}
  %0 = nn.attention %a, %a, %a, %a {has_sinks = true}
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @attention_visible(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{expects only one tensor of i1 after its mask}}
  %0 = nn.attention %a, %a, %a, %a, %a
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @reduce_order(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects axes in rising order}}
  %0 = nn.reduce %a {kind = "add", axes = [1, 0]} : (tensor<2x3xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @reduce_mean(%a: tensor<2xi32>) {
  // expected-error @+1 {{takes the mean of floats only}}
  %0 = nn.reduce %a {kind = "mean", axes = [0]} : (tensor<2xi32>) -> tensor<1xi32>
  return
}

// -----

func.func @softmax_axis(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %0 = nn.softmax %a {axis = 2} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @layer_norm_scale(%a: tensor<2x3xf32>, %b: tensor<2xf32>, %c: tensor<3xf32>) {
  // expected-error @+1 {{expects a scale and a bias of 3 f32 values}}
  %0 = nn.layer_norm %a, %b, %c {epsilon = 1.0e-5} : (tensor<2x3xf32>, tensor<2xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @cumulative_axis(%a: tensor<3xf32>) {
  // expected-error @+1 {{axis 1 is out of range for rank 1}}
  %0 = nn.cumulative %a {kind = "add", axis = 1} : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @scatter_indices(%a: tensor<4xf32>, %b: tensor<1x2xi64>, %c: tensor<2xf32>) {
  // expected-error @+1 {{expects indices of rank 1, got tensor<1x2xi64>}}
  %0 = nn.scatter %a, %b, %c : (tensor<4xf32>, tensor<1x2xi64>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @scatter_updates(%a: tensor<4x3xf32>, %b: tensor<2xi64>, %c: tensor<2xf32>) {
  // expected-error @+1 {{expects updates of type tensor<2x3xf32>, got tensor<2xf32>}}
  %0 = nn.scatter %a, %b, %c : (tensor<4x3xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @scatter_booleans(%a: tensor<4xi1>, %b: tensor<2xi64>, %c: tensor<2xi1>) {
  // expected-error @+1 {{combines numbers only}}
  %0 = nn.scatter %a, %b, %c {kind = "add"} : (tensor<4xi1>, tensor<2xi64>, tensor<2xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @top_k_count(%a: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 5 of 4 elements}}
  %0 = nn.top_k %a {count = 5} : (tensor<4xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @non_zero_rank(%a: tensor<2x2xi1>) {
  // expected-error @+1 {{expects an operand of rank 1}}
  %0:2 = nn.non_zero %a : (tensor<2x2xi1>) -> (tensor<4xi64>, tensor<i64>)
  return
}

// -----

func.func @boxes_and_scores(%a: tensor<1x6x4xf32>, %n: tensor<i64>, %f: tensor<f32>) {
  // expected-error @+1 {{expects an operand of type tensor<1x4x4xf32>}}
  %0:2 = nn.non_max_suppression %a, %a, %n, %f {most = 1}
    : (tensor<1x6x4xf32>, tensor<1x6x4xf32>, tensor<i64>, tensor<f32>) -> (tensor<6xi64>, tensor<i64>)
  return
}

// -----

func.func @box_count(%a: tensor<1x4x4xf32>, %n: tensor<i64>, %f: tensor<f32>) {
  // expected-error @+1 {{cannot take -1 boxes}}
  %0:2 = nn.non_max_suppression %a, %a, %n, %f {most = -1}
    : (tensor<1x4x4xf32>, tensor<1x4x4xf32>, tensor<i64>, tensor<f32>) -> (tensor<0xi64>, tensor<i64>)
  return
}

// -----

func.func @narrow_counter(%a: tensor<i32>) {
  // expected-error @+1 {{expects operands of i64, got i32}}
  %0 = nn.random_bits %a, %a : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @clamp_to_nothing(%a: tensor<0xf32>, %at: tensor<1xi64>) {
  // expected-error @+1 {{cannot clamp to an empty axis}}
  %0 = nn.gather %a, %at {clamps = true} : (tensor<0xf32>, tensor<1xi64>) -> tensor<1xf32>
  return
}

// -----

func.func @window_rank(%a: tensor<1x1x4x4xf32>) {
  // expected-error @+1 {{expects a window size, a stride, a dilation and two pads for each of 2 axes}}
  %0 = nn.max_pool %a {kernel_shape = [2], strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x1x4x4xf32>) -> tensor<1x1x3x3xf32>
  return
}

// -----

func.func @window_stride(%a: tensor<1x1x4xf32>) {
  // expected-error @+1 {{expects positive window sizes, strides and dilations, and no negative pad}}
  %0 = nn.max_pool %a {kernel_shape = [2], strides = [0], dilations = [1], pads = [0, 0]}
    : (tensor<1x1x4xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @window_size(%a: tensor<1x1x4xf32>) {
  // expected-error @+1 {{has a window that is larger than its padded input [4]}}
  %0 = nn.average_pool %a {kernel_shape = [5], strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x1x4xf32>) -> tensor<1x1x1xf32>
  return
}

// -----

func.func @conv_groups(%a: tensor<1x4x4xf32>, %b: tensor<3x2x1xf32>) {
  // expected-error @+1 {{cannot apply weights [3, 2, 1] to 4 channels in 2 groups}}
  %0 = nn.conv %a, %b {groups = 2, strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x4x4xf32>, tensor<3x2x1xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_bias(%a: tensor<1x4x4xi8>, %b: tensor<3x4x1xi8>, %c: tensor<3xi8>) {
  // expected-error @+1 {{expects a bias of 3 i32 values, got tensor<3xi8>}}
  %0 = nn.conv %a, %b, %c {strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x4x4xi8>, tensor<3x4x1xi8>, tensor<3xi8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_zero_point(%a: tensor<1x4x4xui8>, %b: tensor<3x4x1xi8>) {
  // expected-error @+1 {{expects a zero point that fits ui8}}
  %0 = nn.conv %a, %b {zero_point = -1, strides = [1], dilations = [1], pads = [0, 0]}
    : (tensor<1x4x4xui8>, tensor<3x4x1xi8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{expects shape [5], but got [4]}}
  %0 = nn.ensure_shape %x {shape = [5]} : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

// expected-error @below {{cannot count to -2}}
%0 = nn.iota {count = -2} : () -> tensor<0xi64>
