// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @integers
func.func @integers(%a: i32) {
  // CHECK: arith.addi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %0 = arith.addi %a, %a : i32
  // CHECK: arith.subi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %1 = arith.subi %a, %a : i32
  // CHECK: arith.muli %{{[^ ]+}}, %{{[^ ]+}} : i32
  %2 = arith.muli %a, %a : i32
  // CHECK: arith.divsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %3 = arith.divsi %a, %a : i32
  // CHECK: arith.divui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %4 = arith.divui %a, %a : i32
  // CHECK: arith.floordivsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %5 = arith.floordivsi %a, %a : i32
  // CHECK: arith.ceildivsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %6 = arith.ceildivsi %a, %a : i32
  // CHECK: arith.ceildivui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %7 = arith.ceildivui %a, %a : i32
  // CHECK: arith.remsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %8 = arith.remsi %a, %a : i32
  // CHECK: arith.remui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %9 = arith.remui %a, %a : i32
  // CHECK: arith.andi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %10 = arith.andi %a, %a : i32
  // CHECK: arith.ori %{{[^ ]+}}, %{{[^ ]+}} : i32
  %11 = arith.ori %a, %a : i32
  // CHECK: arith.xori %{{[^ ]+}}, %{{[^ ]+}} : i32
  %12 = arith.xori %a, %a : i32
  // CHECK: arith.shli %{{[^ ]+}}, %{{[^ ]+}} : i32
  %13 = arith.shli %a, %a : i32
  // CHECK: arith.shrsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %14 = arith.shrsi %a, %a : i32
  // CHECK: arith.shrui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %15 = arith.shrui %a, %a : i32
  // CHECK: arith.maxsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %16 = arith.maxsi %a, %a : i32
  // CHECK: arith.maxui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %17 = arith.maxui %a, %a : i32
  // CHECK: arith.minsi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %18 = arith.minsi %a, %a : i32
  // CHECK: arith.minui %{{[^ ]+}}, %{{[^ ]+}} : i32
  %19 = arith.minui %a, %a : i32
  // CHECK: arith.addi %{{[^ ]+}}, %{{[^ ]+}} overflow<nsw, nuw> : i32
  %20 = arith.addi %a, %a overflow<nsw, nuw> : i32
  // CHECK: arith.divsi %{{[^ ]+}}, %{{[^ ]+}} exact : i32
  %21 = arith.divsi %a, %a exact : i32
  // CHECK: arith.mulsi_extended %{{[^ ]+}}, %{{[^ ]+}} : i32
  %low, %high = arith.mulsi_extended %a, %a : i32
  // CHECK: arith.mului_extended %{{[^ ]+}}, %{{[^ ]+}} : i32
  %l, %h = arith.mului_extended %a, %a : i32
  // CHECK: arith.cmpi ult, %{{[^ ]+}}, %{{[^ ]+}} : i32
  %22 = arith.cmpi ult, %a, %a : i32
  return
}

// CHECK-LABEL: func.func @floats
func.func @floats(%a: vector<2x4xf32>) {
  // CHECK: arith.negf %{{[^ ]+}} : vector<2x4xf32>
  %0 = arith.negf %a : vector<2x4xf32>
  // CHECK: arith.addf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %1 = arith.addf %a, %a : vector<2x4xf32>
  // CHECK: arith.subf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %2 = arith.subf %a, %a : vector<2x4xf32>
  // CHECK: arith.mulf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %3 = arith.mulf %a, %a : vector<2x4xf32>
  // CHECK: arith.divf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %4 = arith.divf %a, %a : vector<2x4xf32>
  // CHECK: arith.remf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %5 = arith.remf %a, %a : vector<2x4xf32>
  // CHECK: arith.maximumf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %6 = arith.maximumf %a, %a : vector<2x4xf32>
  // CHECK: arith.minimumf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %7 = arith.minimumf %a, %a : vector<2x4xf32>
  // CHECK: arith.maxnumf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %8 = arith.maxnumf %a, %a : vector<2x4xf32>
  // CHECK: arith.minnumf %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %9 = arith.minnumf %a, %a : vector<2x4xf32>
  // CHECK: arith.mulf %{{[^ ]+}}, %{{[^ ]+}} fastmath<fast> : vector<2x4xf32>
  %10 = arith.mulf %a, %a fastmath<fast> : vector<2x4xf32>
  // CHECK: arith.cmpf une, %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xf32>
  %c = arith.cmpf une, %a, %a : vector<2x4xf32>
  // CHECK: arith.select %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : vector<2x4xi1>, vector<2x4xf32>
  %11 = arith.select %c, %a, %a : vector<2x4xi1>, vector<2x4xf32>
  return
}

// CHECK-LABEL: func.func @tensors
func.func @tensors(%a: tensor<?xf32>, %u: tensor<*xf32>, %c: i1) {
  // CHECK: arith.addf %{{[^ ]+}}, %{{[^ ]+}} : tensor<?xf32>
  %0 = arith.addf %a, %a : tensor<?xf32>
  // CHECK: arith.addf %{{[^ ]+}}, %{{[^ ]+}} : tensor<*xf32>
  %1 = arith.addf %u, %u : tensor<*xf32>
  // CHECK: arith.select %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : tensor<?xf32>
  %2 = arith.select %c, %a, %a : tensor<?xf32>
  // CHECK: arith.extf %{{[^ ]+}} : tensor<?xf32> to tensor<?xf64>
  %3 = arith.extf %a : tensor<?xf32> to tensor<?xf64>
  return
}

// CHECK-LABEL: func.func @constants
func.func @constants() {
  // CHECK: arith.constant -3 : i8
  %0 = arith.constant -3 : i8
  // CHECK: arith.constant true
  %1 = arith.constant true
  // CHECK: arith.constant 7 : index
  %2 = arith.constant 7 : index
  // CHECK: arith.constant 1.500000e+00 : bf16
  %3 = arith.constant 1.500000e+00 : bf16
  // CHECK: arith.constant dense<[1, 2]> : vector<2xi32>
  %4 = arith.constant dense<[1, 2]> : vector<2xi32>
  return
}

// CHECK-LABEL: func.func @casts
func.func @casts(%i: i32, %f: f32) {
  // CHECK: arith.extsi %{{[^ ]+}} : i32 to i64
  %0 = arith.extsi %i : i32 to i64
  // CHECK: arith.extui %{{[^ ]+}} : i32 to i64
  %1 = arith.extui %i : i32 to i64
  // CHECK: arith.trunci %{{[^ ]+}} : i32 to i1
  %2 = arith.trunci %i : i32 to i1
  // CHECK: arith.extf %{{[^ ]+}} : f32 to f64
  %3 = arith.extf %f : f32 to f64
  // CHECK: arith.truncf %{{[^ ]+}} : f32 to f16
  %4 = arith.truncf %f : f32 to f16
  // CHECK: arith.sitofp %{{[^ ]+}} : i32 to f32
  %5 = arith.sitofp %i : i32 to f32
  // CHECK: arith.uitofp %{{[^ ]+}} : i32 to f64
  %6 = arith.uitofp %i : i32 to f64
  // CHECK: arith.fptosi %{{[^ ]+}} : f32 to i8
  %7 = arith.fptosi %f : f32 to i8
  // CHECK: arith.fptoui %{{[^ ]+}} : f32 to i64
  %8 = arith.fptoui %f : f32 to i64
  // CHECK: arith.index_cast %{{[^ ]+}} : i32 to index
  %9 = arith.index_cast %i : i32 to index
  // CHECK: arith.index_castui %{{[^ ]+}} : i32 to index
  %10 = arith.index_castui %i : i32 to index
  // CHECK: arith.bitcast %{{[^ ]+}} : f32 to i32
  %11 = arith.bitcast %f : f32 to i32
  // CHECK: arith.truncf %{{[^ ]+}} toward_zero : f32 to bf16
  %12 = arith.truncf %f toward_zero : f32 to bf16
  return
}

// CHECK-LABEL: func.func @carry
func.func @carry(%a: i32, %v: vector<4xindex>) {
  // CHECK: arith.addui_extended %{{[^ ]+}}, %{{[^ ]+}} : i32, i1
  %0:2 = arith.addui_extended %a, %a : i32, i1
  // CHECK: arith.addui_extended %{{[^ ]+}}, %{{[^ ]+}} : vector<4xindex>, vector<4xi1>
  %1:2 = arith.addui_extended %v, %v : vector<4xindex>, vector<4xi1>
  return
}

// Only the generic form can say that the types differ.
// CHECK-LABEL: func.func @refined
func.func @refined(%a: tensor<3xf32>, %b: tensor<?xf32>) {
  // CHECK: "arith.addf"(%{{[^ ]+}}, %{{[^ ]+}}) : (tensor<3xf32>, tensor<?xf32>) -> tensor<3xf32>
  %0 = "arith.addf"(%a, %b) : (tensor<3xf32>, tensor<?xf32>) -> tensor<3xf32>
  return
}
