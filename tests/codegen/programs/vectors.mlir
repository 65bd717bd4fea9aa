// Vector algebra. The operands come through a call, so that nothing is folded away.

#matmul = {
  indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}
#transposed = {
  indexing_maps = [affine_map<(k, i, j) -> (i, k)>, affine_map<(k, i, j) -> (j, k)>, affine_map<(k, i, j) -> (j, i)>],
  iterator_types = ["reduction", "parallel", "parallel"]
}
#dot = {
  indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
  iterator_types = ["reduction"]
}

func.func private @floats(%a: vector<2x4xf32>, %b: vector<4x3xf32>) {
  %half = arith.constant 0.5 : f32
  %acc = vector.broadcast %half : f32 to vector<2x3xf32>
  %product = vector.contract #matmul %a, %b, %acc : vector<2x4xf32>, vector<4x3xf32> into vector<2x3xf32>
  vector.print %product : vector<2x3xf32>
  %row = vector.extract %a[1] : vector<4xf32> from vector<2x4xf32>
  %norm = vector.contract #dot %row, %row, %half : vector<4xf32>, vector<4xf32> into f32
  vector.print %norm : f32

  %turned = vector.transpose %b, [1, 0] : vector<4x3xf32> to vector<3x4xf32>
  vector.print %turned : vector<3x4xf32>
  %short = vector.extract %b[2] : vector<3xf32> from vector<4x3xf32>
  %outer = vector.outerproduct %short, %row : vector<3xf32>, vector<4xf32>
  vector.print %outer : vector<3x4xf32>
  %added = vector.outerproduct %short, %row, %turned : vector<3xf32>, vector<4xf32>
  vector.print %added : vector<3x4xf32>
  %most = vector.outerproduct %row, %half, %row {kind = #vector.kind<maxnumf>} : vector<4xf32>, f32
  vector.print %most : vector<4xf32>

  %columns = vector.multi_reduction <add>, %a, %row [0] : vector<2x4xf32> to vector<4xf32>
  vector.print %columns : vector<4xf32>
  %least = vector.multi_reduction #vector.kind<minimumf>, %b, %half [0, 1] : vector<4x3xf32> to f32
  vector.print %least : f32

  %corner = vector.extract_strided_slice %b {offsets = [1, 1], sizes = [2, 2], strides = [1, 1]}
    : vector<4x3xf32> to vector<2x2xf32>
  %pasted = vector.insert_strided_slice %corner, %a {offsets = [0, 1], strides = [1, 1]}
    : vector<2x2xf32> into vector<2x4xf32>
  %lined = vector.insert_strided_slice %short, %pasted {offsets = [1, 0], strides = [1]}
    : vector<3xf32> into vector<2x4xf32>
  vector.print %lined : vector<2x4xf32>
  %even, %odd = vector.deinterleave %row : vector<4xf32> -> vector<2xf32>
  %swapped = vector.interleave %odd, %even : vector<2xf32> -> vector<4xf32>
  %lanes:4 = vector.to_elements %swapped : vector<4xf32>
  %back = vector.from_elements %lanes#3, %lanes#0, %lanes#1 : vector<3xf32>
  vector.print %back : vector<3xf32>
  return
}

func.func private @integers(%a: vector<2x4xi8>, %b: vector<3x4xi8>) {
  %acc = arith.constant dense<1000> : vector<3x2xi32>
  %wide_a = arith.extsi %a : vector<2x4xi8> to vector<2x4xi32>
  %wide_b = arith.extsi %b : vector<3x4xi8> to vector<3x4xi32>
  %product = vector.contract #transposed %wide_a, %wide_b, %acc : vector<2x4xi32>, vector<3x4xi32> into vector<3x2xi32>
  vector.print %product : vector<3x2xi32>
  %zeros = arith.constant dense<0> : vector<3xi8>
  %most = vector.multi_reduction <maxui>, %b, %zeros [1] : vector<3x4xi8> to vector<3xi8>
  vector.print %most : vector<3xi8>
  %cube = vector.shape_cast %b : vector<3x4xi8> to vector<3x2x2xi8>
  %turned = vector.transpose %cube, [2, 0, 1] : vector<3x2x2xi8> to vector<2x3x2xi8>
  vector.print %turned : vector<2x3x2xi8>
  %mask = vector.constant_mask [1, 3] : vector<2x4xi1>
  vector.print %mask : vector<2x4xi1>
  return
}

func.func @main() {
  %a = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [-5.0, 6.0, -7.5, 8.0]]> : vector<2x4xf32>
  %b = arith.constant dense<[[1., 0., 2.], [3., -1., 4.], [0.25, 5., 6.], [7., 8., -9.]]> : vector<4x3xf32>
  call @floats(%a, %b) : (vector<2x4xf32>, vector<4x3xf32>) -> ()
  %c = arith.constant dense<[[127, -128, 3, 4], [5, 6, -7, 8]]> : vector<2x4xi8>
  %d = arith.constant dense<[[127, 127, 1, 2], [-128, 3, 4, 5], [6, 7, 8, 9]]> : vector<3x4xi8>
  call @integers(%c, %d) : (vector<2x4xi8>, vector<3x4xi8>) -> ()
  return
}
