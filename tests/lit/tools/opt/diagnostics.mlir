// RUN: not ir-opt --split-input-file < %s 2> %t | FileCheck %s --check-prefix=OUT
// RUN: FileCheck %s --strict-whitespace < %t

//      CHECK:<stdin>:9:8: error: 'arith.addf' op expected 2 operands, but found 1
// CHECK-NEXT:  %y = "arith.addf"(%x) : (f32) -> f32
// CHECK-NEXT:{{^}}       ^
// CHECK-NEXT:<stdin>:9:8: note: see current operation: %0 = "arith.addf"(%arg0) : (f32) -> f32
func.func @f(%x: f32) {
  %y = "arith.addf"(%x) : (f32) -> f32
  return
}

// -----

//      CHECK:<unknown>:0: error: node 'relu_2': 'nn.relu' op expected 1 operand, but found 0
// CHECK-NEXT:<stdin>:17:1: note: the op is written here
nn.relu : () -> () loc("relu_2")

// -----

// CHECK:<stdin>:22:1: error: op 'toy.op' belongs to an unregistered dialect{{.*}}--allow-unregistered-dialect
"toy.op"() : () -> ()

// -----

// CHECK:<stdin>:27:22: error: type '!toy.type' belongs to the unregistered dialect 'toy'
func.func private @f(!toy.type)

// -----

// A failure doesn't stop the later parts.
// OUT-COUNT-4: {{^// -----$}}
// OUT: func.func private @last
func.func private @last()
