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
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %none = ub.poison : tensor<8xf32>
    %3 = nn.reshape %2 {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    cf.br ^bb1(%c0, %none : i32, tensor<8xf32>)
  ^bb1(%round: i32, %power: tensor<8xf32>):
    %next = arith.addi %round, %c1 : i32
    cf.switch %round : i32, [
      default: ^bb2,
      0: ^bb1(%next, %3 : i32, tensor<8xf32>)
    ]
  ^bb2:
    %4 = nn.mul %power, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    %is_square = arith.cmpi eq, %round, %c1 : i32
    cf.assert %is_square, "one round too many"
    cf.cond_br %is_square weights([1, 0]), ^bb3, ^bb1(%next, %4 : i32, tensor<8xf32>)
  ^bb3:
    return %4 : tensor<8xf32>
  }
}
