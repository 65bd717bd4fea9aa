// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @constants
func.func @constants() {
  // CHECK: nn.constant {value = dense<[1.500000e+00, -2.000000e+00]> : tensor<2xf32>}
  %0 = nn.constant {value = dense<[1.5, -2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  // CHECK: nn.constant {value = dense<200> : tensor<64x64xui8>}
  %1 = nn.constant {value = dense<200> : tensor<64x64xui8>} : () -> tensor<64x64xui8>
  return
}

// CHECK-LABEL: func.func @binary
func.func @binary(%a: tensor<2x1xf32>, %b: tensor<3xf32>, %i: tensor<3xui8>) {
  // CHECK-NEXT: nn.add %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %add = nn.add %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.sub %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %sub = nn.sub %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.mul %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %mul = nn.mul %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.div %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %div = nn.div %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.rem %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %rem = nn.rem %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.pow %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %pow = nn.pow %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.maximum %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %maximum = nn.maximum %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.minimum %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %minimum = nn.minimum %a, %b : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: nn.and %arg2, %arg2 : {{.*}} -> tensor<3xui8>
  %and = nn.and %i, %i : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  // CHECK-NEXT: nn.or %arg2, %arg2 : {{.*}} -> tensor<3xui8>
  %or = nn.or %i, %i : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  // CHECK-NEXT: nn.xor %arg2, %arg2 : {{.*}} -> tensor<3xui8>
  %xor = nn.xor %i, %i : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  // CHECK-NEXT: nn.shift_left %arg2, %arg2 : {{.*}} -> tensor<3xui8>
  %shift_left = nn.shift_left %i, %i : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  // CHECK-NEXT: nn.shift_right %arg2, %arg2 : {{.*}} -> tensor<3xui8>
  %shift_right = nn.shift_right %i, %i : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  // CHECK-NEXT: %[[LESS:.*]] = nn.compare %arg0, %arg1 {predicate = "lt"} : {{.*}} -> tensor<2x3xi1>
  %less = nn.compare %a, %b {predicate = "lt"} : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xi1>
  // CHECK-NEXT: nn.select %[[LESS]], %arg0, %arg1 : {{.*}} -> tensor<2x3xf32>
  %select = nn.select %less, %a, %b : (tensor<2x3xi1>, tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: func.func @unary
func.func @unary(%x: tensor<4xbf16>) {
  // CHECK-NEXT: nn.abs %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %abs = nn.abs %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.neg %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %neg = nn.neg %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.exp %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %exp = nn.exp %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.log %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %log = nn.log %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.sqrt %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %sqrt = nn.sqrt %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.tanh %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %tanh = nn.tanh %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.erf %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %erf = nn.erf %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.relu %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %relu = nn.relu %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.sigmoid %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %sigmoid = nn.sigmoid %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.gelu %arg0 : (tensor<4xbf16>) -> tensor<4xbf16>
  %gelu = nn.gelu %x : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.gelu %arg0 {approximate = true}
  %approximate = nn.gelu %x {approximate = true} : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.math %arg0 {function = "atanh"}
  %math = nn.math %x {function = "atanh"} : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.clamp %arg0 {high = 6.0{{.*}}, low = -5.000000e-01{{.*}}}
  %clamp = nn.clamp %x {low = -0.5, high = 6.0} : (tensor<4xbf16>) -> tensor<4xbf16>
  // CHECK-NEXT: nn.cast %arg0 {to = ui16} : (tensor<4xbf16>) -> tensor<4xui16>
  %cast = nn.cast %x {to = ui16} : (tensor<4xbf16>) -> tensor<4xui16>
  return
}

// CHECK-LABEL: func.func @movement
func.func @movement(%x: tensor<2x3xi16>, %at: tensor<5x4xi64>) {
  // CHECK-NEXT: nn.reshape %arg0 {shape = [6, 1]} : {{.*}} -> tensor<6x1xi16>
  %0 = nn.reshape %x {shape = [6, 1]} : (tensor<2x3xi16>) -> tensor<6x1xi16>
  // CHECK-NEXT: nn.transpose %arg0 {permutation = [1, 0]} : {{.*}} -> tensor<3x2xi16>
  %1 = nn.transpose %x {permutation = [1, 0]} : (tensor<2x3xi16>) -> tensor<3x2xi16>
  // CHECK-NEXT: nn.broadcast %arg0 {shape = [7, 2, 3]} : {{.*}} -> tensor<7x2x3xi16>
  %2 = nn.broadcast %x {shape = [7, 2, 3]} : (tensor<2x3xi16>) -> tensor<7x2x3xi16>
  // CHECK-NEXT: nn.slice %arg0 {sizes = [0, 2], starts = [0, 2], steps = [1, -2]} : {{.*}} -> tensor<0x2xi16>
  %3 = nn.slice %x {starts = [0, 2], sizes = [0, 2], steps = [1, -2]} : (tensor<2x3xi16>) -> tensor<0x2xi16>
  // CHECK-NEXT: nn.concat %arg0, %arg0 {axis = 1 : i64} : {{.*}} -> tensor<2x6xi16>
  %4 = nn.concat %x, %x {axis = 1} : (tensor<2x3xi16>, tensor<2x3xi16>) -> tensor<2x6xi16>
  // CHECK-NEXT: nn.pad %arg0 {high = [0, 2], low = [1, 0], value = -7.0{{.*}}} : {{.*}} -> tensor<3x5xi16>
  %5 = nn.pad %x {low = [1, 0], high = [0, 2], value = -7.0} : (tensor<2x3xi16>) -> tensor<3x5xi16>
  // CHECK-NEXT: nn.gather %arg0, %arg1 {axis = 1 : i64} : {{.*}} -> tensor<2x5x4xi16>
  %6 = nn.gather %x, %at {axis = 1} : (tensor<2x3xi16>, tensor<5x4xi64>) -> tensor<2x5x4xi16>
  return
}

// CHECK-LABEL: func.func @patches
func.func @patches(%x: tensor<1x7x2xf32>) {
  // CHECK-NEXT: nn.patches %arg0 {dilations = [2], strides = [3], window = [2]} : {{.*}} -> tensor<1x2x2x2xf32>
  %0 = nn.patches %x {window = [2], strides = [3], dilations = [2]} : (tensor<1x7x2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// CHECK-LABEL: func.func @products
func.func @products(%a: tensor<5x1x2x3xui8>, %b: tensor<4x3x6xi8>, %q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>,
                    %mask: tensor<5xf32>) {
  // CHECK-NEXT: nn.matmul %arg0, %arg1 {zero_point = 128 : i64} : {{.*}} -> tensor<5x4x2x6xi32>
  %0 = nn.matmul %a, %b {zero_point = 128} : (tensor<5x1x2x3xui8>, tensor<4x3x6xi8>) -> tensor<5x4x2x6xi32>
  // CHECK-NEXT: nn.attention %arg2, %arg3, %arg3 : {{.*}} -> tensor<2x4x8xf32>
  %1 = nn.attention %q, %k, %k : (tensor<2x4x8xf32>, tensor<2x5x8xf32>, tensor<2x5x8xf32>) -> tensor<2x4x8xf32>
  // CHECK-NEXT: nn.attention %arg2, %arg3, %arg3, %arg4 {scale = 2.500000e-01{{.*}}}
  %2 = nn.attention %q, %k, %k, %mask {scale = 0.25}
    : (tensor<2x4x8xf32>, tensor<2x5x8xf32>, tensor<2x5x8xf32>, tensor<5xf32>) -> tensor<2x4x8xf32>
  return
}

// CHECK-LABEL: func.func @along_axes
func.func @along_axes(%x: tensor<2x3xf64>, %row: tensor<3xf64>, %at: tensor<2xi32>) {
  // CHECK-NEXT: nn.reduce %arg0 {axes = [0], kind = "mean"} : {{.*}} -> tensor<1x3xf64>
  %0 = nn.reduce %x {kind = "mean", axes = [0]} : (tensor<2x3xf64>) -> tensor<1x3xf64>
  // CHECK-NEXT: nn.extremes %arg0 {axis = 0 : i64} : {{.*}} -> tensor<2xf64>
  %ends = nn.extremes %x {axis = 0} : (tensor<2x3xf64>) -> tensor<2xf64>
  // CHECK-NEXT: nn.softmax %arg0 {axis = 0 : i64}
  %1 = nn.softmax %x {axis = 0} : (tensor<2x3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: nn.layer_norm %arg0, %arg1, %arg1 {epsilon = 1.250000e-01{{.*}}}
  %2 = nn.layer_norm %x, %row, %row {epsilon = 0.125}
    : (tensor<2x3xf64>, tensor<3xf64>, tensor<3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: nn.cumulative %arg0 {axis = 1 : i64, kind = "mul"}
  %3 = nn.cumulative %x {kind = "mul", axis = 1} : (tensor<2x3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: nn.scatter %arg0, %arg2, %arg0 {kind = "max"}
  %4 = nn.scatter %x, %at, %x {kind = "max"} : (tensor<2x3xf64>, tensor<2xi32>, tensor<2x3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: nn.top_k %arg0 {count = 2 : i64, smallest = true} : {{.*}} -> tensor<2x2xi64>
  %5 = nn.top_k %x {count = 2, smallest = true} : (tensor<2x3xf64>) -> tensor<2x2xi64>
  return
}

// CHECK-LABEL: func.func @selections
func.func @selections(%mask: tensor<6xi1>, %boxes: tensor<1x6x4xf32>, %scores: tensor<1x2x6xf32>, %f: tensor<f32>) {
  // CHECK-NEXT: nn.non_zero %arg0 : {{.*}} -> (tensor<6xi64>, tensor<i64>)
  %at, %n = nn.non_zero %mask : (tensor<6xi1>) -> (tensor<6xi64>, tensor<i64>)
  // CHECK-NEXT: nn.non_max_suppression {{.*}} {most = 5 : i64} : {{.*}} -> (tensor<10xi64>, tensor<i64>)
  %0:2 = nn.non_max_suppression %boxes, %scores, %n, %f {most = 5}
    : (tensor<1x6x4xf32>, tensor<1x2x6xf32>, tensor<i64>, tensor<f32>) -> (tensor<10xi64>, tensor<i64>)
  // CHECK-NEXT: nn.random_bits {{.*}} -> tensor<6xi64>
  %1 = nn.random_bits %n, %at : (tensor<i64>, tensor<6xi64>) -> tensor<6xi64>
  // CHECK-NEXT: nn.gather {{.*}} {clamps = true}
  %2 = nn.gather %mask, %at {clamps = true} : (tensor<6xi1>, tensor<6xi64>) -> tensor<6xi1>
  return
}

// CHECK-LABEL: func.func @windows
func.func @windows(%x: tensor<1x4x9x8xf32>, %weights: tensor<6x2x3x2xf32>, %bias: tensor<6xf32>) {
  // CHECK-NEXT: nn.conv %arg0, %arg1, %arg2 {dilations = [1, 3], groups = 2 : i64, pads = [1, 0, 0, 2], strides = [2, 1]}
  %0 = nn.conv %x, %weights, %bias {groups = 2, strides = [2, 1], dilations = [1, 3], pads = [1, 0, 0, 2]}
    : (tensor<1x4x9x8xf32>, tensor<6x2x3x2xf32>, tensor<6xf32>) -> tensor<1x6x4x7xf32>
  // CHECK-NEXT: nn.max_pool %arg0 {{.*}}kernel_shape = [3, 3]{{.*}} -> tensor<1x4x5x4xf32>
  %1 = nn.max_pool %x {kernel_shape = [3, 3], strides = [2, 2], dilations = [1, 1], pads = [1, 1, 1, 1]}
    : (tensor<1x4x9x8xf32>) -> tensor<1x4x5x4xf32>
  // CHECK-NEXT: nn.average_pool %arg0 {count_include_pad = true, {{.*}} -> tensor<1x4x9x8xf32>
  %2 = nn.average_pool %x
    {kernel_shape = [2, 1], strides = [1, 1], dilations = [1, 1], pads = [1, 0, 0, 0], count_include_pad = true}
    : (tensor<1x4x9x8xf32>) -> tensor<1x4x9x8xf32>
  return
}

// Shapes are inferred, and checked, once they are known.
// CHECK-LABEL: func.func @open_dimensions
func.func @open_dimensions(%x: tensor<?x3xf32>) {
  // CHECK-NEXT: nn.relu %arg0 : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %0 = nn.relu %x : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return
}

// CHECK-LABEL: func.func @foreign
func.func @foreign(%x: tensor<4xf32>) {
  // CHECK-NEXT: nn.foreign %arg0 {model = dense<[8, 10]> : tensor<2xui8>, op_type = "Odd", reason = "it is odd", unsized = [1]}
  %y, %list, %shape = nn.foreign %x {model = dense<[8, 10]> : tensor<2xui8>, op_type = "Odd", reason = "it is odd", unsized = [1]} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<64xi32>, tensor<2xi64>)
  return
}
