// Scalar arithmetic at its edges, and how each type prints.

func.func private @powers(%base: vector<6xi32>, %exponent: vector<6xi32>) {
  %whole = math.ipowi %base, %exponent : vector<6xi32>
  vector.print %whole : vector<6xi32>
  %x = arith.sitofp %base : vector<6xi32> to vector<6xf32>
  %real = math.fpowi %x, %exponent : vector<6xf32>, vector<6xi32>
  vector.print %real : vector<6xf32>
  %sum, %carry = arith.addui_extended %base, %exponent : vector<6xi32>, vector<6xi1>
  vector.print %sum : vector<6xi32>
  vector.print %carry : vector<6xi1>
  %down = arith.floordivsi %exponent, %base : vector<6xi32>
  %up = arith.ceildivsi %exponent, %base : vector<6xi32>
  vector.print %down : vector<6xi32>
  vector.print %up : vector<6xi32>
  return
}

func.func private @functions(%x: f64) {
  %sine, %cosine = math.sincos %x : f64
  %e = math.exp %x fastmath<afn> : f64
  %t = math.tanh %x : f64
  %r = math.roundeven %x : f64
  %all = vector.from_elements %sine, %cosine, %e, %t, %r : vector<5xf64>
  vector.print %all : vector<5xf64>
  %half = arith.truncf %x : f64 to f16
  vector.print %half : f16
  return
}

func.func @main() {
  %base = arith.constant dense<[3, -2, -1, 1, 2, 7]> : vector<6xi32>
  %exponent = arith.constant dense<[4, 5, -3, -8, -1, 13]> : vector<6xi32>
  call @powers(%base, %exponent) : (vector<6xi32>, vector<6xi32>) -> ()
  %a = arith.constant -30.5 : f64
  %b = arith.constant 0.1 : f64
  %c = arith.constant 1.0e2 : f64
  call @functions(%a) : (f64) -> ()
  call @functions(%b) : (f64) -> ()
  call @functions(%c) : (f64) -> ()

  %special = arith.constant dense<[0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x80000000]> : vector<5xf32>
  vector.print %special : vector<5xf32>
  %true = arith.constant true
  vector.print %true : i1
  %index = arith.constant -1 : index
  vector.print %index : index
  %byte = arith.constant 255 : i8
  vector.print %byte : i8
  %alone = arith.constant dense<7> : vector<i32>
  vector.print %alone : vector<i32>
  return
}
