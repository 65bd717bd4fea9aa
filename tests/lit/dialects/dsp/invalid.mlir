// RUN: ir-opt %s --split-input-file --verify-diagnostics

func.func @bits(%x: i32) {
  // expected-error @+1 {{packs integers of 8 or 16 bits, not 4}}
  %0 = dsp.dot %x, %x, %x {bits = 4} : (i32, i32, i32) -> i32
  return
}

// -----

func.func @not_words(%x: i64) {
  // expected-error @+1 {{i32 or a 1-D vector of i32}}
  %0 = dsp.multiply_high %x, %x : (i64, i64) -> i64
  return
}

// -----

func.func @lanes(%sums: vector<4xf32>, %pairs: vector<8xi32>) {
  // expected-error @+1 {{expects a word of each factor for each lane of the sum}}
  %0 = dsp.dot_bf16 %sums, %pairs, %pairs : (vector<4xf32>, vector<8xi32>, vector<8xi32>) -> vector<4xf32>
  return
}

// -----

func.func @table(%x: vector<4xi8>) {
  // expected-error @+1 {{expects a table of 16, 32, 64, 128 or 256 bytes, got vector<4xi8>}}
  %0 = dsp.look_up %x, %x : (vector<4xi8>, vector<4xi8>) -> vector<4xi8>
  return
}
