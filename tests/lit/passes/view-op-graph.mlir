// RUN: ir-opt %s --view-op-graph -o %t 2>&1 | FileCheck %s

// CHECK:     digraph G {
// CHECK-DAG:   [[CALL:v[0-9]+]] [label="dev.call\ntensor<4xf32>\ncallee = @region", fillcolor="[[C:#[0-9a-f]+]]"];
// CHECK-DAG:   [[TANH:v[0-9]+]] [label="nn.tanh\nsay \"hi\"\ntensor<4xf32>", fillcolor="#e8e8e8"];
// CHECK:       [label="nn.relu\ntensor<4xf32>", fillcolor="[[C]]"];
// CHECK:       [[CALL]] -> [[TANH]];
// CHECK:       [label="llvm", fillcolor="#e8e8e8"];
// CHECK-NEXT:  [label="c", fillcolor="[[C]]"];
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = dev.call %x {callee = @region} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.tanh %0 : (tensor<4xf32>) -> tensor<4xf32> loc("say \"hi\"")
  return %1 : tensor<4xf32>
}
func.func private @region(%x: tensor<4xf32>) -> tensor<4xf32> attributes {dev.backend = "c"} {
  %0 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
