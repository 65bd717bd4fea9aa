// RUN: ir-opt %s --inline --split-input-file --allow-unregistered-dialect | FileCheck %s
// RUN: ir-opt %s --inline=max-ops=0 --split-input-file --allow-unregistered-dialect 2>&1 | FileCheck %s --check-prefix=LIMIT

// LIMIT: remark: not inlining @square: the result would be too large
// CHECK-NOT:   private
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[A:.*]] = arith.mulf %arg0, %arg0 : f32 loc("multiply")
// CHECK-NEXT:    %[[B:.*]] = arith.mulf %[[A]], %[[A]]
// CHECK-NEXT:    return %[[B]], %arg0
// CHECK-NOT:   private
func.func @main(%x: f32) -> (f32, f32) {
  %0:2 = call @fourth(%x) : (f32) -> (f32, f32)
  return %0#0, %0#1 : f32, f32
}
func.func private @fourth(%x: f32) -> (f32, f32) {
  %0 = call @square(%x) : (f32) -> f32
  %1 = call @square(%0) : (f32) -> f32
  return %1, %x : f32, f32
}
func.func private @square(%x: f32) -> f32 {
  %0 = arith.mulf %x, %x : f32 loc("multiply")
  return %0 : f32
}

// -----

// CHECK-LABEL: func.func @stays
// CHECK-NEXT:    call @ping
// CHECK-NEXT:    call @declared
// CHECK-NEXT:    call @marked
// CHECK-NEXT:    call @empty() {no_inline}
// CHECK-NEXT:    call @foreign
// CHECK-NEXT:    call @region
// CHECK-NEXT:    return
func.func @stays() {
  call @ping() : () -> ()
  call @declared() : () -> ()
  call @marked() : () -> ()
  call @empty() {no_inline} : () -> ()
  call @empty() : () -> ()
  call @foreign() : () -> ()
  call @region() : () -> ()
  return
}
func.func private @ping() { call @pong() : () -> () return }
func.func private @pong() { call @ping() : () -> () return }
func.func private @declared()
func.func private @marked() attributes {no_inline} { return }
func.func private @empty() { return }
func.func private @foreign() { "toy.frame_address"() : () -> () return }
// CHECK-LABEL: func.func private @region
// CHECK-NEXT:    call @empty
func.func private @region() attributes {dev.backend = "c"} { call @empty() : () -> () return }

// -----

// CHECK-LABEL: func.func @with_branches
// CHECK-NEXT:    cf.br ^bb1
// CHECK-NEXT:  ^bb1:
// CHECK-NEXT:    %[[Y:.*]] = {{(func.)?}}call @either(%arg0, %arg1)
// CHECK-NEXT:    return %[[Y]]
// CHECK-NEXT:  }
func.func @with_branches(%c: i1, %x: f32) -> f32 {
  cf.br ^next
^next:
  %0 = call @same(%x) : (f32) -> f32
  %1 = call @either(%c, %0) : (i1, f32) -> f32
  return %1 : f32
^unreachable:
  %2 = call @same(%2) : (f32) -> f32
  return %2 : f32
}
func.func private @same(%x: f32) -> f32 {
  return %x : f32
}
func.func private @either(%c: i1, %x: f32) -> f32 {
  cf.cond_br %c, ^end(%x : f32), ^end(%x : f32)
^end(%y: f32):
  return %y : f32
}
