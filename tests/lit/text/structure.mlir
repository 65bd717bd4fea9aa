// RUN: ir-opt %s --allow-unregistered-dialect --verify-roundtrip | FileCheck %s

// An alias stays only where another dialect's text names it.
// CHECK:     #inner = 1 : i8
// CHECK-NOT: #unused
#inner = 1 : i8
#unused = 2 : i8
"toy.holder"() {a = #toy.wrap<#inner>} : () -> ()

// CHECK-LABEL: func.func @blocks
// CHECK-NEXT:    "toy.cond_br"(%arg0)[^bb2, ^bb1] <{weights = array<i32: 1, 3>}> : (i1) -> ()
// CHECK-NEXT:  ^bb1:
// CHECK-NEXT:    "toy.br"()[^bb2]
// CHECK-NEXT:  ^bb2:
// CHECK-NEXT:    "toy.br"()[^bb4]
// CHECK-NEXT:  ^bb3(%[[ARGUMENT:.*]]: i32):
// CHECK-NEXT:    "toy.use"(%[[ARGUMENT]], %[[LATER:.*]]#1)
// CHECK-NEXT:    return
// CHECK-NEXT:  ^bb4:
// CHECK-NEXT:    %[[LATER]]:3 = "toy.three"()
func.func @blocks(%flag: i1) {
  "toy.cond_br"(%flag)[^join, ^side] <{weights = array<i32: 1, 3>}> : (i1) -> ()
^side:
  "toy.br"()[^join] : () -> ()
^join:
  "toy.br"()[^defines] : () -> ()
^uses(%x: i32):
  "toy.use"(%x, %pair#1) : (i32, f32) -> ()
  return
^defines:
  %pair:2, %last = "toy.three"() : () -> (i32, f32, i8)
  "toy.br"(%pair#0)[^uses] : (i32) -> ()
}

// CHECK-LABEL: "toy.graph"() ({
// CHECK-NEXT:    %[[A:.*]] = "toy.node"(%[[B:.*]]) :
// CHECK-NEXT:    %[[B]] = "toy.node"(%[[A]]) :
// CHECK-NEXT:  }, {
// CHECK-NEXT:  }, {
// CHECK-NEXT:  ^bb0:
// CHECK-NEXT:  }) {after = "regions"} : () -> ()
"toy.graph"() ({
  %a = "toy.node"(%b) : (i32) -> i32
  %b = "toy.node"(%a) : (i32) -> i32
}, {}, {^empty:}) {after = "regions"} : () -> ()

// CHECK-LABEL: module @"outer module" attributes {sym_visibility = "private", toy.tag} {
// CHECK-NEXT:    func.func private @"a\22b"(i1 {toy.x = 1 : i8}) -> (() -> ())
// CHECK:         builtin.module {
module @"outer module" attributes {toy.tag, sym_visibility = "private"} {
  func.func private @"a\"b"(i1 {toy.x = 1 : i8}) -> (() -> ())
  "toy.wrapper"() ({ module {} }) : () -> ()
}

// Ops that Graft doesn't model are kept, even in a dialect that it has.
// CHECK-LABEL: func.func @unmodelled
// CHECK-NEXT:    "memref.realloc"(%arg0) <{alignment = 8 : i64}> : (memref<2xf32>) -> memref<4xf32>
// CHECK-NEXT:    "toy.odd name\0A"() <[1, 2]> : () -> ()
func.func @unmodelled(%m: memref<2xf32>) {
  %0 = "memref.realloc"(%m) <{alignment = 8 : i64}> : (memref<2xf32>) -> memref<4xf32>
  "toy.odd name\n"() <[1, 2]> : () -> ()
  return
}

// What MLIR lets the generic form spell out or leave out.
// CHECK-LABEL: func.func @defaults
// CHECK-NEXT:    arith.negf %arg0 : f32
// CHECK-NEXT:    arith.negf %arg0 fastmath<nnan,nsz> : f32
// CHECK-NEXT:    arith.extf %arg0 fastmath<none> : f32 to f64
// CHECK-NEXT:    memref.alloc() : memref<f32>
func.func @defaults(%x: f32) {
  %0 = "arith.negf"(%x) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
  %1 = "arith.negf"(%x) {fastmath = #arith.fastmath<nnan, nsz>} : (f32) -> f32
  %2 = "arith.extf"(%x) <{fastmath = #arith.fastmath<none>}> : (f32) -> f64
  %3 = "memref.alloc"() : () -> memref<f32>
  return
}
