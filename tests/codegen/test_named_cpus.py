"""Code for a named CPU keeps to the extensions that Graft lists for it, which are all that a loader checks for."""

import pytest

from ir.codegen.llvm.objects import assembly
from ir.target.host import MACHINES

SHIFT = """define <32 x i8> @f(<32 x i8> %x) { %y = ashr <32 x i8> %x, splat (i8 3)
  ret <32 x i8> %y }"""
HALVES = """define <16 x half> @f(<16 x half> %x) { %y = fadd <16 x half> %x, %x
  ret <16 x half> %y }"""
STORE = """define void @f(ptr %p, double %x) { store double %x, ptr %p, !nontemporal !{i32 1}
  ret void }"""


@pytest.mark.parametrize(
    ("cpu", "text", "unlisted", "listed"),
    [
        ("icelake-server", SHIFT, "vgf2p8", "vpsrlw"),
        ("sapphirerapids", HALVES, "vaddph", "vaddps"),
        ("znver3", STORE, "movntsd", "vmovsd"),
    ],
)
def test_no_instruction_of_an_unlisted_extension(cpu, text, unlisted, listed):
    code = assembly(text, MACHINES[cpu])
    assert unlisted not in code
    assert listed in code
