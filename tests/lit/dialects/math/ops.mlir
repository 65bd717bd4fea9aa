// RUN: ir-opt %s | ir-opt | FileCheck %s
// RUN: ir-opt %s --mlir-print-op-generic | ir-opt | FileCheck %s

// CHECK-LABEL: func.func @floats
func.func @floats(%a: f32) {
  // CHECK: math.absf %{{[^ ]+}} : f32
  %0 = math.absf %a : f32
  // CHECK: math.ceil %{{[^ ]+}} : f32
  %1 = math.ceil %a : f32
  // CHECK: math.floor %{{[^ ]+}} : f32
  %2 = math.floor %a : f32
  // CHECK: math.trunc %{{[^ ]+}} : f32
  %3 = math.trunc %a : f32
  // CHECK: math.roundeven %{{[^ ]+}} : f32
  %4 = math.roundeven %a : f32
  // CHECK: math.sqrt %{{[^ ]+}} : f32
  %5 = math.sqrt %a : f32
  // CHECK: math.cbrt %{{[^ ]+}} : f32
  %6 = math.cbrt %a : f32
  // CHECK: math.exp %{{[^ ]+}} : f32
  %7 = math.exp %a : f32
  // CHECK: math.exp2 %{{[^ ]+}} : f32
  %8 = math.exp2 %a : f32
  // CHECK: math.expm1 %{{[^ ]+}} : f32
  %9 = math.expm1 %a : f32
  // CHECK: math.log %{{[^ ]+}} : f32
  %10 = math.log %a : f32
  // CHECK: math.log2 %{{[^ ]+}} : f32
  %11 = math.log2 %a : f32
  // CHECK: math.log10 %{{[^ ]+}} : f32
  %12 = math.log10 %a : f32
  // CHECK: math.log1p %{{[^ ]+}} : f32
  %13 = math.log1p %a : f32
  // CHECK: math.sin %{{[^ ]+}} : f32
  %14 = math.sin %a : f32
  // CHECK: math.asin %{{[^ ]+}} : f32
  %15 = math.asin %a : f32
  // CHECK: math.sinh %{{[^ ]+}} : f32
  %16 = math.sinh %a : f32
  // CHECK: math.asinh %{{[^ ]+}} : f32
  %17 = math.asinh %a : f32
  // CHECK: math.cos %{{[^ ]+}} : f32
  %18 = math.cos %a : f32
  // CHECK: math.acos %{{[^ ]+}} : f32
  %19 = math.acos %a : f32
  // CHECK: math.cosh %{{[^ ]+}} : f32
  %20 = math.cosh %a : f32
  // CHECK: math.acosh %{{[^ ]+}} : f32
  %21 = math.acosh %a : f32
  // CHECK: math.tan %{{[^ ]+}} : f32
  %22 = math.tan %a : f32
  // CHECK: math.atan %{{[^ ]+}} : f32
  %23 = math.atan %a : f32
  // CHECK: math.tanh %{{[^ ]+}} : f32
  %24 = math.tanh %a : f32
  // CHECK: math.atanh %{{[^ ]+}} : f32
  %25 = math.atanh %a : f32
  // CHECK: math.powf %{{[^ ]+}}, %{{[^ ]+}} : f32
  %26 = math.powf %a, %a : f32
  // CHECK: math.atan2 %{{[^ ]+}}, %{{[^ ]+}} : f32
  %27 = math.atan2 %a, %a : f32
  // CHECK: math.copysign %{{[^ ]+}}, %{{[^ ]+}} : f32
  %28 = math.copysign %a, %a : f32
  // CHECK: math.rsqrt %{{[^ ]+}} : f32
  %29 = math.rsqrt %a : f32
  // CHECK: math.erf %{{[^ ]+}} : f32
  %30 = math.erf %a : f32
  // CHECK: math.erfc %{{[^ ]+}} : f32
  %31 = math.erfc %a : f32
  // CHECK: math.round %{{[^ ]+}} : f32
  %32 = math.round %a : f32
  // CHECK: math.fma %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : f32
  %33 = math.fma %a, %a, %a : f32
  // CHECK: math.isnan %{{[^ ]+}} : f32
  %34 = math.isnan %a : f32
  // CHECK: math.isinf %{{[^ ]+}} : f32
  %35 = math.isinf %a : f32
  // CHECK: math.isfinite %{{[^ ]+}} : f32
  %36 = math.isfinite %a : f32
  // CHECK: math.exp %{{[^ ]+}} fastmath<afn> : f32
  %37 = math.exp %a fastmath<afn> : f32
  return
}

// CHECK-LABEL: func.func @integers
func.func @integers(%a: vector<4xi16>) {
  // CHECK: math.absi %{{[^ ]+}} : vector<4xi16>
  %0 = math.absi %a : vector<4xi16>
  // CHECK: math.ctlz %{{[^ ]+}} : vector<4xi16>
  %1 = math.ctlz %a : vector<4xi16>
  // CHECK: math.cttz %{{[^ ]+}} : vector<4xi16>
  %2 = math.cttz %a : vector<4xi16>
  // CHECK: math.ctpop %{{[^ ]+}} : vector<4xi16>
  %3 = math.ctpop %a : vector<4xi16>
  return
}

// CHECK-LABEL: func.func @compound
func.func @compound(%x: f32, %n: i32) {
  // CHECK: math.fpowi %{{[^ ]+}}, %{{[^ ]+}} fastmath<fast> : f32, i32
  %0 = math.fpowi %x, %n fastmath<fast> : f32, i32
  // CHECK: math.ipowi %{{[^ ]+}}, %{{[^ ]+}} : i32
  %1 = math.ipowi %n, %n : i32
  // CHECK: math.clampf %{{[^ ]+}} to [%{{[^ ]+}}, %{{[^ ]+}}] fastmath<nnan> : f32
  %2 = math.clampf %x to [%x, %x] fastmath<nnan> : f32
  // CHECK: math.sincos %{{[^ ]+}} : f32
  %3:2 = math.sincos %x : f32
  return
}
