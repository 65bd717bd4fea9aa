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
    %column = nn.reshape %2 {shape = [8, 1]} : (tensor<1x8xf32>) -> tensor<8x1xf32>
    %ends = nn.extremes %column {axis = 1} : (tensor<8x1xf32>) -> tensor<2x8xf32>
    %greatest = nn.slice %ends {starts = [1, 0], sizes = [1, 8], steps = [1, 1]} : (tensor<2x8xf32>) -> tensor<1x8xf32>
    %flat = nn.reshape %greatest {shape = [8]} : (tensor<1x8xf32>) -> tensor<8xf32> loc("flat")
    %3 = rt.launch %flat {callee = @times_one} : (tensor<8xf32>) -> tensor<8xf32>
    %4 = nn.mul %3, %3 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32> loc("square")
    return %4 : tensor<8xf32>
  }
  func.func private @times_one(%x: memref<8xf32>, %y: memref<8xf32>) {
    %c0 = arith.constant 0 : index
    %table = arith.constant dense<[9, 1, 9, 9, 9, 1, 9, 9, 9, 9, 9, 9, 9, 9, 9, 1]> : vector<16xi8>
    %indices = arith.constant dense<[1, 5, 15, 17, 37, 127, -1, -127]> : vector<8xi8>
    %bytes = dsp.look_up %table, %indices : (vector<16xi8>, vector<8xi8>) -> vector<8xi8>
    %ones = arith.sitofp %bytes : vector<8xi8> to vector<8xf32>
    %0 = vector.load %x[%c0] : memref<8xf32>, vector<8xf32>
    %1 = arith.mulf %0, %ones : vector<8xf32>
    vector.store %1, %y[%c0] : memref<8xf32>, vector<8xf32>
    return
  }
}
