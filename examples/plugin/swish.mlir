func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %steep = demo.swish %x {beta = 2.0} : (tensor<4xf32>) -> tensor<4xf32>
  %gate = nn.sigmoid %x : (tensor<4xf32>) -> tensor<4xf32>
  %plain = nn.mul %x, %gate : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %steep, %plain : tensor<4xf32>, tensor<4xf32>
}
