// A group without a valid seal is fused again, whatever its kernel and schedule say.
// RUN: ir-opt %s --legalize 2>&1 | FileCheck %s
// RUN: ir-run %s --input 'arg0=[[1,2],[3,4]]' | FileCheck %s --check-prefix=VALUE

// CHECK: remark: fusing 1 of 1 groups again
// CHECK: rt.launch {{.*}}callee = @matmul
// VALUE: 7{{.*}}10
// VALUE: 15{{.*}}22
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = nn.fused %x {kernel = "winograd", schedule = {band = 99}} : (tensor<2x2xf32>) -> tensor<2x2xf32> {
  ^bb0(%a: tensor<2x2xf32>):
    %m = nn.matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    nn.yield %m : (tensor<2x2xf32>) -> ()
  }
  return %y : tensor<2x2xf32>
}
