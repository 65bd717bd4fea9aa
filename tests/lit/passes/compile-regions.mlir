// RUN: ir-opt %s --pass-pipeline='builtin.module(partition{target=c exclude=nn.tanh},compile-regions)' | FileCheck %s --check-prefix=C
// RUN: ir-opt %s --plugin %S/Inputs/card.py --pass-pipeline='builtin.module(partition{target=card},place-devices,compile-regions)' | FileCheck %s --check-prefix=CARD

// Regions that differ only in their constants share their code, and each keeps its body for the interpreter.
// C-LABEL: func.func private @c_region0
// C-SAME:    artifact = {content = dense_resource<[[CODE:[a-z0-9_]+]]>
// C-SAME:    kind = "c"
// C-SAME:    constants = [dense<2.000000e+00> : tensor<4xf32>], scratch = 0 : i64, symbol = "graft_c_region0"
// C:         nn.mul
// C-LABEL: func.func private @c_region1
// C-SAME:    artifact = {content = dense_resource<[[CODE]]>
// C-SAME:    constants = [dense<3.000000e+00> : tensor<4xf32>], scratch = 0 : i64, symbol = "graft_c_region0"

// A call learns the alignment, the pools and the scratch space that its region needs.
// CARD-LABEL: func.func @main
// CARD:         dev.call %{{.+}} {alignment = 32 : i64, callee = @card_region0, device = "card:0", pools = ["sram"], scratch = 16 : i64}
// CARD-LABEL: func.func private @card_region0
// CARD-SAME:    artifact = {kind = "python"}
// CARD-SAME:    device = "card:0", scratch = 16 : i64, symbol = "graft_card_region0"
!t = tensor<4xf32>
func.func @main(%x: !t) -> !t {
  %two = nn.constant {value = dense<2.0> : !t} : () -> !t
  %three = nn.constant {value = dense<3.0> : !t} : () -> !t
  %a = nn.mul %x, %two : (!t, !t) -> !t
  %b = nn.add %a, %x : (!t, !t) -> !t
  %h = nn.tanh %b : (!t) -> !t
  %c = nn.mul %h, %three : (!t, !t) -> !t
  %d = nn.add %c, %h : (!t, !t) -> !t
  return %d : !t
}
