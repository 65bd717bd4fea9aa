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
