// Reads a line of 13 capital letters from a noisy picture, by comparing each place with a font.
// A letter is 5 x 7 pixels, and may stand anywhere in its cell of 6 x 11. examples/demo.py runs it.
module attributes {
  graft.entry = @main,
  graft.inputs = [{name = "picture", type = tensor<1x1x11x78xf32>}],
  graft.outputs = [{name = "letters", type = tensor<13x1xi64>}, {name = "redrawn", type = tensor<13x35xf32>},
                   {name = "font", type = tensor<27x1x7x5xf32>}]
} {
  func.func @main(%picture: tensor<1x1x11x78xf32>) -> (tensor<13x1xi64>, tensor<13x35xf32>, tensor<27x1x7x5xf32>) {
    // The font: a space, and then A to Z. Each number is a row of five pixels.
    %rows = nn.constant {value = dense<[
      [ 0,  0,  0,  0,  0,  0,  0], [14, 17, 17, 31, 17, 17, 17], [30, 17, 17, 30, 17, 17, 30],
      [15, 16, 16, 16, 16, 16, 15], [28, 18, 17, 17, 17, 18, 28], [31, 16, 16, 30, 16, 16, 31],
      [31, 16, 16, 28, 16, 16, 16], [15, 16, 16, 19, 17, 17, 14], [17, 17, 17, 31, 17, 17, 17],
      [31,  4,  4,  4,  4,  4, 31], [ 7,  1,  1,  1,  1, 17, 14], [17, 18, 20, 24, 20, 18, 17],
      [16, 16, 16, 16, 16, 16, 31], [17, 27, 31, 21, 17, 17, 17], [17, 25, 25, 21, 19, 19, 17],
      [14, 17, 17, 17, 17, 17, 14], [30, 17, 17, 30, 16, 16, 16], [14, 17, 17, 17, 21, 18, 13],
      [30, 17, 17, 30, 20, 18, 17], [15, 16, 16, 14,  1,  1, 30], [31,  4,  4,  4,  4,  4,  4],
      [17, 17, 17, 17, 17, 17, 31], [17, 17, 17, 10, 10,  4,  4], [17, 17, 17, 21, 31, 27, 17],
      [17, 17, 10,  4, 10, 17, 17], [17, 17, 10,  4,  4,  4,  4], [31,  1,  2,  4,  8, 16, 31]
    ]> : tensor<27x7xi32>} : () -> tensor<27x7xi32>
    %masks = nn.constant {value = dense<[16, 8, 4, 2, 1]> : tensor<5xi32>} : () -> tensor<5xi32>
    %column = nn.reshape %rows {shape = [27, 1, 7, 1]} : (tensor<27x7xi32>) -> tensor<27x1x7x1xi32>
    %bits = nn.and %column, %masks : (tensor<27x1x7x1xi32>, tensor<5xi32>) -> tensor<27x1x7x5xi32>
    %inked = nn.cast %bits {to = i1} : (tensor<27x1x7x5xi32>) -> tensor<27x1x7x5xi1>
    %font = nn.cast %inked {to = f32} : (tensor<27x1x7x5xi1>) -> tensor<27x1x7x5xf32>

    // Ink counts for a letter that has a pixel there, and paper counts against it.
    %half = nn.constant {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
    %gain = nn.constant {value = dense<8.0> : tensor<f32>} : () -> tensor<f32>
    %signed = nn.sub %picture, %half : (tensor<1x1x11x78xf32>, tensor<f32>) -> tensor<1x1x11x78xf32> loc("centre")
    %filters = nn.mul %font, %gain : (tensor<27x1x7x5xf32>, tensor<f32>) -> tensor<27x1x7x5xf32>
    %scores = nn.conv %signed, %filters {strides = [1, 1], dilations = [1, 1], pads = [0, 0, 0, 0]}
      : (tensor<1x1x11x78xf32>, tensor<27x1x7x5xf32>) -> tensor<1x27x5x74xf32> loc("compare")
    %evidence = nn.clamp %scores {low = -8.0, high = 128.0}
      : (tensor<1x27x5x74xf32>) -> tensor<1x27x5x74xf32> loc("limit")

    // Each letter's best place in each cell, and then each cell's best letter.
    %best = nn.max_pool %evidence {kernel_shape = [5, 2], strides = [1, 6], dilations = [1, 1], pads = [0, 0, 0, 0]}
      : (tensor<1x27x5x74xf32>) -> tensor<1x27x1x13xf32> loc("best_place")
    %table = nn.reshape %best {shape = [27, 13]} : (tensor<1x27x1x13xf32>) -> tensor<27x13xf32> loc("table")
    %cells = nn.transpose %table {permutation = [1, 0]} : (tensor<27x13xf32>) -> tensor<13x27xf32> loc("by_cell")
    %letters = nn.top_k %cells {count = 1} : (tensor<13x27xf32>) -> tensor<13x1xi64> loc("best_letter")

    // The letters again, each as dark as it is likely.
    %chances = nn.softmax %cells {axis = 1} : (tensor<13x27xf32>) -> tensor<13x27xf32> loc("chances")
    %pixels = nn.reshape %font {shape = [27, 35]} : (tensor<27x1x7x5xf32>) -> tensor<27x35xf32>
    %redrawn = nn.matmul %chances, %pixels : (tensor<13x27xf32>, tensor<27x35xf32>) -> tensor<13x35xf32> loc("redraw")
    return %letters, %redrawn, %font : tensor<13x1xi64>, tensor<13x35xf32>, tensor<27x1x7x5xf32>
  }
}
