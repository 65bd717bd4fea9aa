// Finds the edges in the int8 pictures of two cameras. Neither half needs the other, so each can have an NPU.
module attributes {
  graft.entry = @main,
  graft.inputs = [{name = "left", type = tensor<1x1x16x32xi8>}, {name = "right", type = tensor<1x1x16x32xi8>}],
  graft.outputs = [{name = "left_edges", type = tensor<1x1x14x30xi8>},
                   {name = "right_edges", type = tensor<1x1x14x30xi8>}]
} {
  func.func @main(%left: tensor<1x1x16x32xi8>, %right: tensor<1x1x16x32xi8>)
      -> (tensor<1x1x14x30xi8>, tensor<1x1x14x30xi8>) {
    // Sobel's filters, facing each of four ways. Requantising divides by 4 and drops what is negative.
    %sobel = nn.constant {value = dense<[
      [[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]], [[[1, 0, -1], [2, 0, -2], [1, 0, -1]]],
      [[[-1, -2, -1], [0, 0, 0], [1, 2, 1]]], [[[1, 2, 1], [0, 0, 0], [-1, -2, -1]]]
    ]> : tensor<4x1x3x3xi8>} : () -> tensor<4x1x3x3xi8>
    %half = nn.constant {value = dense<1073741824> : tensor<i32>} : () -> tensor<i32>
    %shift = nn.constant {value = dense<-1> : tensor<i32>} : () -> tensor<i32>

    %left_sums = nn.conv %left, %sobel {strides = [1, 1], dilations = [1, 1], pads = [0, 0, 0, 0]}
      : (tensor<1x1x16x32xi8>, tensor<4x1x3x3xi8>) -> tensor<1x4x14x30xi32> loc("left_sobel")
    %left_slopes = nn.requantize %left_sums, %half, %shift {to = i8, rounding = "double", low = 0}
      : (tensor<1x4x14x30xi32>, tensor<i32>, tensor<i32>) -> tensor<1x4x14x30xi8> loc("left_slopes")
    %left_edges = nn.reduce %left_slopes {kind = "max", axes = [1]}
      : (tensor<1x4x14x30xi8>) -> tensor<1x1x14x30xi8> loc("left_steepest")

    %right_sums = nn.conv %right, %sobel {strides = [1, 1], dilations = [1, 1], pads = [0, 0, 0, 0]}
      : (tensor<1x1x16x32xi8>, tensor<4x1x3x3xi8>) -> tensor<1x4x14x30xi32> loc("right_sobel")
    %right_slopes = nn.requantize %right_sums, %half, %shift {to = i8, rounding = "double", low = 0}
      : (tensor<1x4x14x30xi32>, tensor<i32>, tensor<i32>) -> tensor<1x4x14x30xi8> loc("right_slopes")
    %right_edges = nn.reduce %right_slopes {kind = "max", axes = [1]}
      : (tensor<1x4x14x30xi8>) -> tensor<1x1x14x30xi8> loc("right_steepest")
    return %left_edges, %right_edges : tensor<1x1x14x30xi8>, tensor<1x1x14x30xi8>
  }
}
