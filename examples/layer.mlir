// One dense layer and a softmax: y = softmax(relu(x @ w + b)).
func.func @main(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %w = nn.constant {value = dense<[[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0],
                                   [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 2.0]]> : tensor<4x4xf32>}
    : () -> tensor<4x4xf32>
  %half = nn.constant {value = dense<-0.5> : tensor<4xf32>} : () -> tensor<4xf32>
  %b = nn.add %half, %half : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("bias")
  %m = nn.matmul %x, %w : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32> loc("product")
  %s = nn.add %m, %b : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32> loc("sum")
  %r = nn.relu %s : (tensor<2x4xf32>) -> tensor<2x4xf32> loc("relu")
  %p = nn.softmax %r {axis = 1} : (tensor<2x4xf32>) -> tensor<2x4xf32> loc("softmax")
  %y = nn.reshape %p {shape = [8]} : (tensor<2x4xf32>) -> tensor<8xf32> loc("flatten")
  return %y : tensor<8xf32>
}
