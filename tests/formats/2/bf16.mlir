module attributes {graft.entry = @main, graft.inputs = [{name = "x", type = tensor<1x16xf32>}], graft.outputs = [{name = "y", type = tensor<8xf32>}], graft.stage = "import", graft.version = 2 : i64} {
  func.func @main(%arg0: tensor<1x16xf32>) -> tensor<8xf32> {
    %codes = nn.constant {value = dense<"0x6587A95B7698BA65087698BA6587A95B760887A95B7698BA65870898BA6587A95B769808A95B7698BA6587A908BA6587A95B7698BA085B7698BA6587A95B086587A95B7698BA6508"> : tensor<8x1x9xui8>} : () -> tensor<8x1x9xui8>
    %scales = nn.constant {value = dense<2.500000e-01> : tensor<8x1xf32>} : () -> tensor<8x1xf32>
    %rows = nn.dequantize_blocks %codes, %scales {bits = 4 : i64, block = 17 : i64, size = 17 : i64} : (tensor<8x1x9xui8>, tensor<8x1xf32>) -> tensor<8x17xf32>
    %weights = nn.transpose %rows {permutation = [1, 0]} : (tensor<8x17xf32>) -> tensor<17x8xf32>
    %padded = nn.pad %arg0 {low = [0, 0], high = [0, 1], value = 1.270000e+02 : f64} : (tensor<1x16xf32>) -> tensor<1x17xf32>
    %0 = nn.round_blocks %padded {block = 17 : i64} : (tensor<1x17xf32>) -> tensor<1x17xf32>
    %1 = nn.matmul %0, %weights : (tensor<1x17xf32>, tensor<17x8xf32>) -> tensor<1x8xf32> loc("dense")
    %2 = nn.relu %1 : (tensor<1x8xf32>) -> tensor<1x8xf32> loc("clip")
    %flat = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %3 = rt.launch %flat {callee = @add_nothing} : (tensor<8xf32>) -> tensor<8xf32>
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  }
  func.func private @add_nothing(%x: memref<8xf32>, %y: memref<8xf32>) {
    %c0 = arith.constant 0 : index
    %two_and_one = arith.constant dense<1073758080> : vector<8xi32>
    %one_and_minus_two = arith.constant dense<1065402368> : vector<8xi32>
    %0 = vector.load %x[%c0] : memref<8xf32>, vector<8xf32>
    %1 = dsp.dot_bf16 %0, %two_and_one, %one_and_minus_two : (vector<8xf32>, vector<8xi32>, vector<8xi32>) -> vector<8xf32>
    vector.store %1, %y[%c0] : memref<8xf32>, vector<8xf32>
    return
  }
}
