// One dense layer, on any number of rows: y = relu(x @ w).
!input = tensor<?x4xf32, {sizes = ["rows"]}>
!output = tensor<?x2xf32, {sizes = ["rows"]}>

func.func @main(%x: !input) -> !output {
  %w = nn.constant {value = dense<[[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]> : tensor<4x2xf32>}
    : () -> tensor<4x2xf32>
  %m = nn.matmul %x, %w : (!input, tensor<4x2xf32>) -> !output loc("product")
  %y = nn.relu %m : (!output) -> !output loc("relu")
  return %y : !output
}
